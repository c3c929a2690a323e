"""The held-out rows that choose a training run's best checkpoint."""

from cqgen.errors import InputError
from cqgen.tasks.story import transcript
from cqgen.train.data.corpus import Corpus, MakeCorpus, gather, story_of
from cqgen.train.settings import TrainSettings


def validation_of(settings: TrainSettings, read: MakeCorpus, trained: Corpus) -> Corpus:
    """Read the validation stories, if there are any, and refuse one that is also trained on."""
    if not settings.validation:
        return Corpus()
    try:
        held_out = gather([settings.validation], read, settings.validation_limit, settings.seed, "validation")
    except InputError as error:
        raise InputError(f"validation: {error}") from None
    seen = {transcript(story_of(examples)) for examples in trained.stories}
    for story in map(story_of, held_out.stories):
        if transcript(story) in seen:
            raise InputError(
                f"the validation story {story.id!r} is also trained on, so its score would flatter. "
                "Give validation stories of its own, such as starter:validation."
            )
    trained.notes += held_out.notes
    return held_out
