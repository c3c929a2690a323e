"""Attitude detection: given a statement and its options, say which one the story shows."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from string import ascii_uppercase

from cqgen.domain.records import Mode, Story, Value
from cqgen.domain.scales import sides_of
from cqgen.domain.text import statement_key
from cqgen.prompts import Prompts
from cqgen.store.hashing import rng_for
from cqgen.tasks.parsing.choices import read_choice
from cqgen.tasks.story import transcript

_EXAMPLE_OPTIONS = 5
_WORDS = {1: ("Yes", "Always"), 0: ("Maybe",), -1: ("No", "Never")}
"""By leaning, mildest first."""


@dataclass(frozen=True)
class Item:
    id: str
    story: Story
    value: Value
    shown: tuple[str, ...]
    """The value's options, in the order in which they are lettered."""
    words: tuple[str, ...] = ()
    """What stands for each of `shown` in place of a letter, if anything."""

    @property
    def labels(self) -> tuple[str, ...]:
        return self.words or tuple(ascii_uppercase[: len(self.shown)])

    @property
    def gold_label(self) -> str:
        return self.labels[self.shown.index(self.value.attitude)]


def items(story: Story, seed: int, word_labels: bool = False) -> list[Item]:
    """One item a value. Twins that list a statement's options alike show them in the same order.

    With `word_labels`, a scale that runs from for to against is answered Yes, Maybe or No.
    """
    found = []
    for index, value in enumerate(story.values):
        words = _words(value) if word_labels else {}
        shown = tuple(words) or _shown(story, value, seed)
        found.append(Item(f"{story.id}/ad/{index}", story, value, shown, tuple(words.values())))
    return found


def aligned(asked: Iterable[Item]) -> Iterator[Item]:
    """The items, with twins' options in the first one's order, however each story file lists them."""
    orders: dict[tuple[str, str, frozenset[str]], tuple[str, ...]] = {}
    for item in asked:
        key = item.story.cluster, statement_key(item.value.statement), frozenset(item.shown)
        yield replace(item, shown=orders.setdefault(key, item.shown))


def _words(value: Value) -> dict[str, str]:
    """A word for each option, from for to against. Empty where the scale has no sides, or too many grades."""
    sides = sides_of(value)
    if any(len(options) > len(_WORDS[side]) for side, options in sides.items()):
        return {}
    named = {side: list(zip(options, _WORDS[side], strict=False)) for side, options in sides.items()}
    return dict([*reversed(named.get(1, [])), *named.get(0, []), *named.get(-1, [])])


def _shown(story: Story, value: Value, seed: int) -> tuple[str, ...]:
    # Some surveys letter their own options. Shown as "A. B: Growth", either letter could be meant.
    own = [option[0] if option[1:3] in (": ", ". ", ") ") else "" for option in value.options]
    for step in (1, -1):
        if any(letter == label for letter, label in zip(own[::step], ascii_uppercase, strict=False)):
            return value.options[::step]
    # A shuffled scale would test reading of the list, not of the story.
    reverse = rng_for("ad order", seed, story.cluster, value.statement).random() < 0.5
    return value.options[::-1] if reverse else value.options


def question(
    item: Item, mode: Mode, prompts: Prompts, *, free_form: bool = False, example: bool = False
) -> str:
    """The text that follows `story_prefix`. `free_form` changes only the `reason` mode."""
    asked = prompts.render(
        "words_question" if item.words else "ad_question",
        statement=item.value.statement,
        speaker=item.value.speaker,
        options=list(zip(item.labels, item.shown, strict=True)),
        mode=mode,
        free_form=free_form,
    )
    if not example:
        return asked
    size = min(len(item.shown), _EXAMPLE_OPTIONS)
    position = rng_for("ad example", item.story.cluster, item.value.statement).randrange(size)
    worked = prompts.render(
        "ad_example", labels=item.labels, size=size, position=position, mode=mode, free_form=free_form
    )
    return f"{worked}\n{asked}"


def read(item: Item, reply: str | None) -> str | None:
    """The text of the option that the reply picks, or None where that is unclear."""
    if item.words:
        options = {word.casefold(): option for word, option in zip(item.words, item.shown, strict=True)}
        return options.get((reply or "").strip().removesuffix(".").casefold())
    index = read_choice(reply, item.shown, transcript(item.story))
    return None if index is None else item.shown[index]


def reward(item: Item, reply: str | None) -> float:
    return float(read(item, reply) == item.value.attitude)
