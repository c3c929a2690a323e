"""Supervised fine-tuning of a LoRA adapter, on traces or on bare answers, or for the reader."""

from pathlib import Path

from cqgen.prompts import Prompts
from cqgen.reader.lessons import Lesson, lessons_from
from cqgen.store.hashing import digest
from cqgen.tasks import DEFAULT_TASKS, trainable
from cqgen.train.data.corpus import Corpus, answers, gather, traces
from cqgen.train.data.validation import validation_of
from cqgen.train.job import Job, carry_out
from cqgen.train.settings import SftSettings


def train_sft(settings: SftSettings, out: Path) -> Path:
    """Train, resume or find the finished adapter, and return its folder."""
    job = job_of(settings, out)
    inputs = {"data": job.corpus.digest(), "validation": job.validation.digest()}
    if settings.model.can("judge_entailment"):
        return _train_reader(job, settings, inputs)

    def train() -> None:
        from cqgen.train.trl import sft_trainer

        sft_trainer.train(job, settings)

    return carry_out(job, inputs, train)


def job_of(settings: SftSettings, out: Path) -> Job:
    """Read the rows to train and validate on."""
    if settings.answers_only:
        read = answers(settings.tasks or DEFAULT_TASKS, "score", settings)
    else:
        read = traces(settings.tasks or trainable(), Prompts(settings.prompts), settings.with_answers)
    corpus = gather(settings.data, read, settings.limit, settings.seed)
    mode = "score" if settings.answers_only else "both" if settings.with_answers else "reason"
    return Job("sft", settings, settings.data, corpus, mode, out, validation_of(settings, read, corpus))


def _train_reader(job: Job, settings: SftSettings, inputs: dict[str, str]) -> Path:
    learnt, checks = (lessons(corpus, settings) for corpus in (job.corpus, job.validation))

    def train() -> None:
        from cqgen.train import reader_trainer

        reader_trainer.train(job, settings, learnt, checks)

    return carry_out(job, inputs | {"lessons": digest(learnt, checks)}, train)


def lessons(corpus: Corpus, settings: SftSettings) -> list[Lesson]:
    """What the reader learns from these rows."""
    questions = (example.question for story in corpus.stories for example in story)
    return lessons_from(
        [(q.story, q.value) for q in questions if q.value], settings.topic_share, settings.seed
    )
