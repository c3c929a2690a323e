"""Supervised fine-tuning of a LoRA adapter, on traces or on bare answers, or for the reader."""

from pathlib import Path

from cqgen.errors import InputError
from cqgen.prompts import Prompts
from cqgen.reader.lessons import Lesson, lessons_of
from cqgen.store.hashing import digest
from cqgen.tasks import DEFAULT_TASKS, trainable
from cqgen.tasks.story import transcript
from cqgen.train.data.corpus import Corpus, answers, gather, story_of, traces
from cqgen.train.job import Job, carry_out
from cqgen.train.settings import SftSettings


def train_sft(settings: SftSettings, out: Path) -> Path:
    """Train, resume or find the finished adapter, and return its folder."""
    if settings.answers_only:
        read = answers(settings.tasks or DEFAULT_TASKS, "score", settings)
    else:
        read = traces(settings.tasks or trainable(), Prompts(settings.prompts), settings.with_answers)
    corpus = gather(settings.data, read, settings.limit, settings.seed)
    held_out = Corpus()
    if settings.validation:
        try:
            held_out = gather(
                [settings.validation], read, settings.validation_limit, settings.seed, "validation"
            )
        except InputError as error:
            raise InputError(f"validation: {error}") from None
        _refuse_overlap(corpus, held_out)
        corpus.notes += held_out.notes
    mode = "score" if settings.answers_only else "both" if settings.with_answers else "reason"
    job = Job("sft", settings, settings.data, corpus, mode, out)

    inputs = {"data": corpus.digest(), "validation": held_out.digest()}
    if settings.model.is_reader:
        return _train_reader(job, settings, held_out, inputs)

    def train() -> None:
        from cqgen.train.trl import sft_trainer

        sft_trainer.train(job, settings, held_out)

    return carry_out(job, inputs, train)


def _train_reader(job: Job, settings: SftSettings, held_out: Corpus, inputs: dict[str, str]) -> Path:
    lessons, checks = (_lessons(corpus, settings.seed) for corpus in (job.corpus, held_out))

    def train() -> None:
        from cqgen.train import reader_trainer

        reader_trainer.train(job, settings, lessons, checks)

    return carry_out(job, inputs | {"lessons": digest(lessons, checks)}, train)


def _lessons(corpus: Corpus, seed: int) -> list[Lesson]:
    questions = (example.question for story in corpus.stories for example in story)
    return [lesson for q in questions if q.value for lesson in lessons_of(q.story, q.value, seed)]


def _refuse_overlap(corpus: Corpus, held_out: Corpus) -> None:
    trained = {transcript(story_of(examples)) for examples in corpus.stories}
    for story in map(story_of, held_out.stories):
        if transcript(story) in trained:
            raise InputError(
                f"the validation story {story.id!r} is also trained on, so its loss would flatter. "
                "Give validation stories of its own, such as starter:validation."
            )
