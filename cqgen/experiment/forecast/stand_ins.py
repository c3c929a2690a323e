"""Stories and traces that stand in for those which a run has yet to write, made of the starter set's text."""

from collections.abc import Sequence
from functools import cache
from itertools import cycle
from pathlib import Path

from cqgen.data.stories import load_stories, load_traces
from cqgen.domain.records import Story, Turn, Value
from cqgen.domain.text import word_count
from cqgen.generate.plan import Plan
from cqgen.generate.prepare import prepare
from cqgen.generate.settings import GenerateSettings
from cqgen.store.hashing import rng_for
from cqgen.store.storage import write_rows
from cqgen.train.distill import items_of, trace_of
from cqgen.train.settings import DistillSettings

_SOURCE = "starter:train"
_EVIDENCE_TURNS = 2


def write_stories(settings: GenerateSettings, folder: Path) -> None:
    """Write the files of `cqgen generate`: every planned story and label, at the middle of `words`."""
    words = sum(settings.words) // 2
    stories = [
        _story(plan, key, values, words)
        for plan in prepare(settings).plans
        for key, values in plan.planned.items()
    ]
    folder.mkdir()
    write_rows(folder / "stories.jsonl", stories)
    for split in settings.splits:
        write_rows(folder / f"{split}.jsonl", [story for story in stories if story.split == split])


def write_traces(settings: DistillSettings, folder: Path) -> None:
    """Write the files of `cqgen distill`: for each item, a starter trace with the right answer."""
    stories, questions, _ = items_of(settings)
    reasoning = cycle([trace.reply.rpartition("Answer:")[0] for trace in load_traces(_SOURCE)])

    def reply(answer: str) -> str:
        # A starter trace is about one value, and a VS answer lists several.
        return "".join(next(reasoning) for _ in answer.split(",")) + f"Answer: {answer}"

    traces = [trace_of(question, reply(question.answer), settings) for question in questions]
    folder.mkdir()
    write_rows(folder / "stories.jsonl", stories)
    write_rows(folder / "traces.jsonl", traces)


def lines(count: int) -> list[str]:
    """Return distinct sentences of a statement's length, for a stand-in reply."""
    return list(dict.fromkeys(value.statement for story in _starter() for value in story.values))[:count]


def _story(plan: Plan, key: str, values: Sequence[Value], words: int) -> Story:
    # Each story gets turns of its own: copies would be asked about only once.
    rng = rng_for("stand-in", key)
    turns: list[Turn] = []
    while words > 0 or len(turns) < len(plan.cast):
        text = rng.choice(rng.choice(_starter()).turns).text
        turns.append(Turn(speaker=plan.cast[len(turns) % len(plan.cast)], text=text))
        words -= word_count(text)
    shown = [
        value.model_copy(update={"evidence": tuple(sorted(rng.sample(range(len(turns)), _EVIDENCE_TURNS)))})
        if value.shown
        else value
        for value in values
    ]
    return plan.story(turns, shown, twin=key == plan.twin_id)


@cache
def _starter() -> list[Story]:
    return load_stories(_SOURCE)
