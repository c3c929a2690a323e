"""Attitude detection (AD): given a statement and its options, say which one the story shows.

Statement: Work is a duty towards society.
Which attitude to it do the speakers show?
A. agree
B. neither agree nor disagree
C. disagree
Reply with the letter alone.                    ->  A
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from statistics import fmean
from string import ascii_uppercase
from typing import Any, ClassVar

from cqgen.domain.records import NOT_SHOWN, Mode, Story, Value
from cqgen.domain.scales import neutral_of, offers_not_shown, side_of, sides_of
from cqgen.domain.text import statement_key
from cqgen.errors import InputError
from cqgen.stats.baseline import commonest
from cqgen.stats.intervals import Metric, Tally, average, estimate, exactly
from cqgen.store.hashing import rng_for
from cqgen.store.storage import Row
from cqgen.tasks.benchmark import likeliest, scored, status_of
from cqgen.tasks.parsing.choices import read_choice
from cqgen.tasks.story import transcript
from cqgen.tasks.task import Reads, Task

_EXAMPLE_OPTIONS = 5
_WORDS = {1: ("Yes", "Always"), 0: ("Maybe",), -1: ("No", "Never")}
"""By leaning, mildest first."""
_NOT_SHOWN_WORD = "Unknown"


def _scale(options: Sequence[str]) -> list[str]:
    return [option for option in options if option != NOT_SHOWN]


def _answers(row: Row) -> list[tuple[str | None, float]]:
    """The row's answer, None if it has none, or each tied option with its share."""
    if tied := row.get("tied"):
        return [(option, 1 / len(tied)) for option in tied]
    return [(row["answer"], 1)]


def _by_option(rows: Sequence[Row]) -> Iterator[Tally]:
    """An option's F1 is twice its hits over the times that it is gold plus the times that it is answered."""
    for row in rows:
        yield row["cluster"], row["gold"], 2 * row["score"], 1
        for answer, share in _answers(row):
            if answer is not None:
                yield row["cluster"], answer, 0, share


def _same_side(rows: Sequence[Row]) -> Iterator[Tally]:
    for row in rows:
        right = sum(share for answer, share in _answers(row) if answer in row["same_side"])
        yield row["cluster"], "merged", right, 1


def _distance(rows: Sequence[Row]) -> Iterator[Tally]:
    """Steps from gold as a share of the scale. An answer off it is the farthest, so silence cannot pay."""
    for row in rows:
        if row["gold"] == NOT_SHOWN:
            continue
        options = _scale(row["options"])
        gold, last = options.index(row["gold"]), len(options) - 1
        steps = sum(
            share * (abs(options.index(answer) - gold) if answer in options else max(gold, last - gold))
            for answer, share in _answers(row)
        )
        yield row["cluster"], "distance", steps / last, 1


def twin_rows(rows: Sequence[Row]) -> list[list[Row]]:
    """Group the rows that ask the same about the stories of one pair."""
    groups = defaultdict(list)
    for row in rows:
        groups[row.get("pair", row["cluster"]), statement_key(row["statement"]), row["speaker"]].append(row)
    return list(groups.values())


def _twins(rows: Sequence[Row]) -> list[list[Row]]:
    """The rows of each statement whose attitude differs within a pair, and so does the letter of it.

    An attitude that twins share is left out: one answer, given blindly to both, could get it right.
    """
    return [
        group
        for group in twin_rows(rows)
        if len({row["story"] for row in group}) > 1
        and len({row["gold"] for row in group}) > 1
        # Twins with scales of their own may have both answers at A, which a fixed reply would get right.
        and len({row["shown"].index(row["gold"]) for row in group}) > 1
    ]


def _both_twins(rows: Sequence[Row]) -> Iterator[Tally]:
    for group in _twins(rows):
        yield group[0]["cluster"], "twins", math.prod(row["score"] for row in group), 1


class AttitudeDetection(Task):
    """A row has its `options`, the order in which they are `shown`, and the `gold` one.

    Where the set offers `not shown`, that follows the scale in both lists.
    """

    name = "ad"
    metrics: ClassVar = {
        "f1": average("score"),
        "macro_f1": Metric(_by_option),
        "merged_f1": Metric(_same_side),
        # Spotting neutrals, or what is not shown, earns nothing here.
        "side_accuracy": Metric(lambda rows: _same_side([r for r in rows if r["neutral_gold"] == "no"])),
        "twin_accuracy": Metric(_both_twins),
        "ordinal_distance": Metric(_distance),
    }
    headline = "f1"
    slices = (*Task.slices, "scale", "neutral_gold")
    identity = ("story", "cluster", "speaker", "statement", "options", "gold", "same_side")
    has_labels = has_reader = True
    # A distillation may keep only stories that would not offer it by themselves.
    traced_settings: ClassVar = {"not_shown": False}
    review_instruction = (
        "Read each conversation. For each statement under it, choose the attitude that the speakers show. "
        "Nobody states it outright: infer it from what they say, whatever your own view is."
    )

    @cached_property
    def _off_scale(self) -> list[str]:
        return [NOT_SHOWN] if self.settings.get("not_shown") or offers_not_shown(self.source) else []

    def items(self, story: Story) -> list[Row]:
        """Return one item a value. With `word_labels`, a scale with sides is answered Yes, Maybe or No."""
        rows = []
        for number, value in enumerate(story.values):
            words = _words(value) if self.settings.get("word_labels") else {}
            options, side = [*value.options, *self._off_scale], side_of(value, value.attitude)
            if len(options) > len(ascii_uppercase):
                raise InputError(
                    f"story {story.id!r}: {value.statement!r} has so many options that no letter is left "
                    f"for {NOT_SHOWN!r}. Give it at most {len(ascii_uppercase) - 1}."
                )
            row = self.row(story, number, value.speaker) | {
                "category": story.category or value.category,
                "statement": value.statement,
                "options": options,
                "shown": [*(words or self._order(story, value)), *self._off_scale],
                "gold": value.attitude,
                "same_side": [option for option in options if side_of(value, option) == side],
                "scale": " | ".join(value.options),
                "neutral_gold": {neutral_of(value): "yes", NOT_SHOWN: NOT_SHOWN}.get(value.attitude, "no"),
            }
            if words:
                row["words"] = [*words.values(), *(_NOT_SHOWN_WORD for _ in self._off_scale)]
            if value.majority:
                row["majority"] = value.majority
            if self.settings.get("translated") and (own := value.translation(story.language)):
                texts = dict(zip(value.options, own.options, strict=True))
                row["translation"] = {"statement": own.statement, "options": texts}
            rows.append(row)
        return rows

    def _order(self, story: Story, value: Value) -> Sequence[str]:
        # A shuffled scale would test reading of the list, not of the story.
        reverse = rng_for("ad order", self.settings["seed"], story.cluster, value.statement).random() < 0.5
        return _own_order(value.options) or (value.options[::-1] if reverse else value.options)

    def all_items(self) -> Iterator[Row]:
        """Return the items with twins' options in the first one's order, however each story lists them."""
        orders: dict[tuple[str, str, frozenset[str]], list[str]] = {}
        for row in super().all_items():
            key = row["cluster"], statement_key(row["statement"]), frozenset(row["shown"])
            yield row | {"shown": orders.setdefault(key, row["shown"])}

    def reordered(self, row: Row, always: bool = False) -> Row | None:
        fixed = "words" in row or _own_order(_scale(row["options"]))
        turned = [*reversed(_scale(row["shown"])), *self._off_scale]
        return row | {"shown": turned} if always or not fixed else None

    def labels(self, row: Row) -> tuple[str, ...]:
        return tuple(row.get("words") or ascii_uppercase[: len(row["shown"])])

    def question(self, row: Row, mode: Mode) -> str:
        labels, free_form = self.labels(row), bool(self.settings.get("free_form"))
        asked = self.prompts.render(
            "words_question" if "words" in row else "ad_question",
            statement=row.get("translation", row)["statement"],
            speaker=self.speaker_shown(row),
            options=list(zip(labels, _as_asked(row), strict=True)),
            mode=mode,
            free_form=free_form,
        )
        if not self.settings.get("shots"):
            return asked
        size = min(len(labels), _EXAMPLE_OPTIONS)
        position = rng_for("ad example", row["cluster"], row["statement"]).randrange(size)
        worked = self.prompts.render(
            "ad_example", labels=labels, size=size, position=position, mode=mode, free_form=free_form
        )
        return f"{worked}\n{asked}"

    def right_reply(self, row: Row) -> str:
        return self.labels(row)[row["shown"].index(row["gold"])]

    def parse(self, row: Row, reply: str | None) -> str | None:
        """Return the text of the option that the reply picks."""
        if "words" in row:
            options = dict(zip(map(str.casefold, row["words"]), row["shown"], strict=True))
            return options.get((reply or "").strip().removesuffix(".").casefold())
        index = read_choice(reply, _as_asked(row), transcript(self.story_shown(row)))
        return None if index is None else row["shown"][index]

    def score(self, row: Row, answer: str | None) -> Row:
        return {"score": float(answer == row["gold"])}

    def grade(self, row: Row) -> Row:
        """Grade a reply, or log-probabilities, among which several options may tie."""
        if "logprobs" in row:
            answers = [row["options"][place] for place in likeliest(row["logprobs"])]
        else:
            answer = self.parse(row, row["reply"])
            answers = [] if answer is None else [answer]
        status = status_of(row, answers or None)
        graded = _answered(row, answers if status == "ok" else []) | {"status": status}
        return graded | {"score": None} if status == "too_long" else graded

    def by_reader(self, rows: Sequence[Row], reader: Reads) -> Iterator[Row]:
        asked = [(self.story_shown(row), self.values(row)[0], self.speaker_shown(row)) for row in rows]
        found = reader.read(asked, whole=self.settings["excerpts"], not_shown=bool(self._off_scale))
        for row, (passage, chances) in zip(rows, found, strict=True):
            logprobs = [math.log(chances[o]) if chances and chances[o] else None for o in row["options"]]
            yield row | {
                "reply": None,
                "finish": "stop" if chances else "too_long",
                "logprobs": logprobs,
                "read_from": row.get("excerpt", list(passage)),
            }

    def summary(self, rows: Sequence[Row], controls: Sequence[Row]) -> dict[str, Any]:
        rows = scored(rows)
        found: dict[str, Any] = {"twins": len(_twins(rows)), "confusion": _confusion(rows)}
        turned = {row["item"]: row for row in scored(controls) if row["control"] == "reversed"}
        if both := [_in_both_orders(row, turned[row["id"]]) for row in rows if row["id"] in turned]:
            names = ("f1", "both_right", "same_answer")
            found["orders"] = {name: estimate(average(name), both) for name in names}
        if rows:
            blind = [_answered(row, [answer]) for row, answer in zip(rows, commonest(rows), strict=True)]
            found["controls"] = {"chance": self._chance(rows), "commonest": self.estimates(blind)}
        return found

    def _chance(self, rows: Sequence[Row]) -> dict[str, Any]:
        guessed = self.estimates([_answered(row, row["options"]) for row in rows])
        # On these three, a blind answer that is chosen well beats one that is chosen at random.
        every = [self.values(row)[0] for row in rows]
        values = [value for value in every if value.shown]
        sided = [value for value in values if value.attitude != neutral_of(value)]
        largest_side = [_largest_side(value, value.options) if value.shown else 0.0 for value in every]
        never_shown = [float(not value.shown) for value in every]
        best = {
            "merged_f1": max(largest_side, never_shown, key=sum),
            "side_accuracy": [_largest_side(v, [o for o in v.options if o != neutral_of(v)]) for v in sided],
            "ordinal_distance": [_from_the_middle(len(value.options)) for value in values],
        }
        chance = {name: found and exactly(found["value"]) for name, found in guessed.items()}
        return chance | {name: exactly(fmean(scores)) for name, scores in best.items() if scores}


def _as_asked(row: Row) -> tuple[str, ...]:
    """The options in the order and the language of the prompt."""
    texts = row["translation"]["options"] if "translation" in row else {}
    return tuple(texts.get(option, option) for option in row["shown"])


def _words(value: Value) -> dict[str, str]:
    """A word for each option, from for to against. Empty where the scale has no sides, or too many grades."""
    sides = sides_of(value)
    if any(len(options) > len(_WORDS[side]) for side, options in sides.items()):
        return {}
    named = {side: list(zip(options, _WORDS[side], strict=False)) for side, options in sides.items()}
    return dict([*reversed(named.get(1, [])), *named.get(0, []), *named.get(-1, [])])


def _own_order(options: Sequence[str]) -> Sequence[str]:
    """The order of options that bring their own letters. In "A. B: Growth", either letter could be meant."""
    own = [option[0] if option[1:3] in (": ", ". ", ") ") else "" for option in options]
    for step in (1, -1):
        if any(letter == label for letter, label in zip(own[::step], ascii_uppercase, strict=False)):
            return options[::step]
    return ()


def _answered(row: Row, answers: Sequence[str]) -> Row:
    """The row with no answer, one, or several that are tied and share the score."""
    said = {"answer": " / ".join(answers) or None, "score": answers.count(row["gold"]) / max(len(answers), 1)}
    plain = {key: entry for key, entry in row.items() if key != "tied"} | said
    return plain | {"tied": list(answers)} if len(answers) > 1 else plain


def _largest_side(value: Value, options: Sequence[str]) -> float:
    """The share of `options` that lie on the side with most of them."""
    return max(Counter(side_of(value, option) for option in options).values()) / len(options)


def _from_the_middle(size: int) -> float:
    """The mean distance from a scale's middle option to each of its options."""
    return fmean(abs(place - size // 2) for place in range(size)) / (size - 1)


def _confusion(rows: Sequence[Row]) -> list[dict[str, Any]]:
    """One matrix a scale, commonest first: a row a gold option, a column an answer, the last for none."""
    counts: dict[tuple[str, ...], dict[tuple[str, str | None], float]] = defaultdict(lambda: defaultdict(int))
    for row in rows:
        for answer, share in _answers(row):
            counts[tuple(row["options"])][row["gold"], answer] += share
    return [
        {
            "options": list(options),
            "counts": [[seen[gold, to] for to in (*options, None)] for gold in options],
        }
        for options, seen in sorted(counts.items(), key=lambda entry: -sum(entry[1].values()))
    ]


def _in_both_orders(row: Row, turned: Row) -> Row:
    theirs = dict(_answers(turned))
    return {
        "cluster": row["cluster"],
        "f1": (row["score"] + turned["score"]) / 2,
        "both_right": row["score"] * turned["score"],
        "same_answer": sum(share * theirs.get(one, 0) for one, share in _answers(row) if one is not None),
    }
