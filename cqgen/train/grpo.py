"""GRPO on a LoRA adapter, rewarded by evaluation's own graders."""

from pathlib import Path

from cqgen.errors import InputError
from cqgen.tasks import task_class
from cqgen.train.adapters.provenance import read_training
from cqgen.train.data.corpus import answers, gather
from cqgen.train.job import Job, carry_out
from cqgen.train.settings import GrpoSettings


def train_grpo(settings: GrpoSettings, out: Path) -> Path:
    """Train, resume or find the finished adapter, and return its folder. May raise `NoSignal`."""
    earlier = read_training(settings.model.adapter).get("mode")
    mode = settings.mode or ("reason" if earlier == "reason" else "direct")
    if settings.word_labels and mode == "reason":
        raise InputError("word_labels asks for one word; use --mode direct.")
    read = answers(settings.tasks, mode, settings)
    corpus = gather(settings.stories, read, settings.limit, settings.seed)
    # `direct` and `score` send the same prompt.
    job = Job("grpo", settings, settings.stories, corpus, "reason" if mode == "reason" else "score", out)
    if earlier not in (None, "both", job.mode):
        corpus.notes.append(f"The adapter was trained on the {earlier} prompt, and GRPO uses the {mode} one.")
    direct = max(task_class(name).rollout_tokens for name in settings.tasks)
    max_tokens = settings.max_tokens or (512 if mode == "reason" else direct)

    def train() -> None:
        from cqgen.train.trl import grpo_trainer

        grpo_trainer.train(job, settings, max_tokens)

    return carry_out(job, {"stories": corpus.digest()}, train)
