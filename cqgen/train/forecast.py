"""What a training run would take, without loading weights or writing anything."""

from pathlib import Path

from cqgen.models.memory import Device
from cqgen.train import grpo, sft
from cqgen.train.memory import Budget, Forecast
from cqgen.train.settings import GrpoSettings, SftSettings


def forecast_training(settings: SftSettings | GrpoSettings, device: Device | None = None) -> Forecast:
    """Plan the run on its real data, for `device` or this machine."""
    from cqgen.train import reader_trainer
    from cqgen.train.trl import grpo_trainer, sft_trainer

    budget = Budget.of(settings, device or Device.for_model(settings.model))
    if isinstance(settings, GrpoSettings):
        return grpo_trainer.forecast(grpo.job_of(settings, Path()), settings, budget)
    job = sft.job_of(settings, Path())
    if settings.model.can("judge_entailment"):
        return reader_trainer.forecast(settings, sft.lessons(job.corpus, settings), budget)
    return sft_trainer.forecast(job, settings, budget)
