"""Attitude detection as a benchmark: its rows, metrics and baselines."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any, ClassVar

from cqgen.domain.records import Value
from cqgen.domain.scales import neutral_of, side_of
from cqgen.domain.text import statement_key
from cqgen.eval.benchmark import Ask, likeliest, scored, status_of
from cqgen.eval.benchmarks.stories.story_tasks import StoryTask, control_row
from cqgen.reader.hypotheses import premise
from cqgen.reader.reader import Query, Reader
from cqgen.stats.intervals import Metric, Tally, average, estimate, exactly
from cqgen.store.storage import Row
from cqgen.tasks import attitude

# In fewer clusters, a scale's commonest option would simply be those items' answer.
_COMMON_SCALE = 5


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
        yield (
            row["cluster"],
            "merged",
            sum(share for one, share in _answers(row) if one in row["same_side"]),
            1,
        )


def _sided(rows: Sequence[Row]) -> list[Row]:
    """The rows whose gold takes a side. Spotting neutrals earns nothing on them."""
    return [row for row in rows if row["neutral_gold"] == "no"]


def _distance(rows: Sequence[Row]) -> Iterator[Tally]:
    """Steps from gold as a share of the scale. No answer is the farthest one, so silence cannot pay."""
    for row in rows:
        options = row["options"]
        gold, last = options.index(row["gold"]), len(options) - 1
        steps = sum(
            share * (max(gold, last - gold) if answer is None else abs(options.index(answer) - gold))
            for answer, share in _answers(row)
        )
        yield row["cluster"], "distance", steps / last, 1


def _twins(rows: Sequence[Row]) -> list[list[Row]]:
    """The rows of each statement whose attitude differs within a pair, and so does the letter of it."""
    groups = defaultdict(list)
    for row in rows:
        groups[row.get("pair", row["cluster"]), statement_key(row["statement"]), row["speaker"]].append(row)
    return [
        group
        for group in groups.values()
        if len({row["story"] for row in group}) > 1
        and len({row["gold"] for row in group}) > 1
        # Twins with scales of their own may have both answers at A, which a fixed reply would get right.
        and len({row["shown"].index(row["gold"]) for row in group}) > 1
    ]


def _both_twins(rows: Sequence[Row]) -> Iterator[Tally]:
    for group in _twins(rows):
        yield group[0]["cluster"], "twins", math.prod(row["score"] for row in group), 1


class AttitudeDetection(StoryTask):
    name = "ad"
    metrics: ClassVar = {
        "f1": average("score"),
        "macro_f1": Metric(_by_option),
        "merged_f1": Metric(_same_side),
        "side_accuracy": Metric(lambda rows: _same_side(_sided(rows))),
        "twin_accuracy": Metric(_both_twins),
        "ordinal_distance": Metric(_distance),
    }
    headline = "f1"
    slices = (*StoryTask.slices, "scale", "neutral_gold")
    identity = ("story", "cluster", "speaker", "statement", "options", "gold", "same_side")
    tokens = (64, 1024)

    def asks(self) -> Iterator[Ask]:
        seed, words = self.settings.seed, self.settings.word_labels
        items = (item for story in self.stories.values() for item in attitude.items(story, seed, words))
        for item in attitude.aligned(items):
            yield from self._asks(item)

    def _asks(self, item: attitude.Item) -> Iterator[Ask]:
        value = item.value
        side = side_of(value, value.attitude)
        row = self.row(item.id, item.story, value.speaker) | {
            "category": item.story.category or value.category,
            "statement": value.statement,
            "options": list(value.options),
            "shown": list(item.shown),
            "gold": value.attitude,
            "same_side": [option for option in value.options if side_of(value, option) == side],
            "scale": " | ".join(value.options),
            "neutral_gold": "yes" if value.attitude == neutral_of(value) else "no",
        }
        row |= {"words": list(item.words)} if item.words else {}
        labels = item.labels if self.mode == "score" else ()
        yield from self.with_controls(
            row, item.story, [value.statement], lambda who: self._question(item, who), labels, value
        )
        if self.settings.every_order:
            turned = replace(item, shown=item.shown[::-1])
            row = control_row(row, "reversed") | {"shown": list(turned.shown)}
            row |= self.excerpt_of(item.story, value.speaker, value)
            yield self.ask(row, item.story, self._question(turned, value.speaker), labels)

    def _question(self, item: attitude.Item, speaker: str | None) -> str:
        item = replace(item, value=item.value.model_copy(update={"speaker": speaker}))
        return attitude.question(
            item, self.mode, self.prompts, free_form=self.settings.free_form, example=self.settings.shots > 0
        )

    def by_reader(self, rows: Sequence[Row], reader: Reader) -> Iterator[Row]:
        queries = [Query(self.story_shown(row), row["statement"], self.speaker_shown(row)) for row in rows]
        whole = [tuple(range(len(query.story.turns))) for query in queries]
        passages = whole if self.settings.excerpts else reader.find(queries)
        asked = [
            (premise(q.story, p), self._value(row)) for row, q, p in zip(rows, queries, passages, strict=True)
        ]
        for row, passage, chances in zip(rows, passages, reader.attitudes(asked), strict=True):
            logprobs = [math.log(chances[o]) if chances and chances[o] else None for o in row["options"]]
            yield row | {
                "reply": None,
                "finish": "stop" if chances else "too_long",
                "logprobs": logprobs,
                "read_from": row.get("excerpt", list(passage)),
            }

    def _value(self, row: Row) -> Value:
        held = self.stories[row["story"]].values
        return next(v for v in held if (v.statement, v.speaker) == (row["statement"], row["speaker"]))

    def grade(self, row: Row) -> Row:
        if "logprobs" in row:
            answers = [row["options"][place] for place in likeliest(row["logprobs"])]
        else:
            value = Value(
                statement=row["statement"],
                options=row["options"],
                attitude=row["gold"],
                speaker=row["speaker"],
            )
            item = attitude.Item(
                row["id"], self.story_shown(row), value, tuple(row["shown"]), tuple(row.get("words", ()))
            )
            answer = attitude.read(item, row["reply"])
            answers = [] if answer is None else [answer]
        status = status_of(row, answers or None)
        graded = _answered(row, answers if status == "ok" else []) | {"status": status}
        return graded | {"score": None} if status == "too_long" else graded

    def baselines(self, rows: Sequence[Row]) -> dict[str, Any]:
        guessed = [_answered(row, row["options"]) for row in rows]
        chance = {name: estimate(metric, guessed) for name, metric in self.metrics.items()}
        # On these three, a blind answer that is chosen well beats one that is chosen at random.
        values = [self._value(row) for row in rows]
        sided = [value for value in values if value.attitude != neutral_of(value)]
        best = {
            "merged_f1": [_largest_side(value, value.options) for value in values],
            "side_accuracy": [_largest_side(v, [o for o in v.options if o != neutral_of(v)]) for v in sided],
            "ordinal_distance": [_from_the_middle(len(value.options)) for value in values],
        }
        commonest = _answer_commonest(rows)
        return {
            "chance": {name: found and exactly(found["value"]) for name, found in chance.items()}
            | {name: exactly(fmean(scores)) for name, scores in best.items() if scores},
            "commonest": {name: estimate(metric, commonest) for name, metric in self.metrics.items()},
        }

    def details(self, rows: Sequence[Row], controls: Sequence[Row]) -> dict[str, Any]:
        details: dict[str, Any] = {"twins": len(_twins(rows)), "confusion": _confusion(rows)}
        turned = {row["item"]: row for row in scored(controls) if row["control"] == "reversed"}
        if both := [_in_both_orders(row, turned[row["id"]]) for row in rows if row["id"] in turned]:
            names = ("f1", "both_right", "same_answer")
            details["orders"] = {name: estimate(average(name), both) for name in names}
        return details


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


def _answer_commonest(rows: Sequence[Row]) -> list[Row]:
    """The rows of a model that knows which option of each scale is most often gold, and nothing else."""
    clusters = Counter(scale for scale, _ in {(row["scale"], row["cluster"]) for row in rows})
    kinds = [row["scale"] if clusters[row["scale"]] >= _COMMON_SCALE else len(row["options"]) for row in rows]
    places: dict[str | int, Counter[int]] = defaultdict(Counter)
    for kind, row in zip(kinds, rows, strict=True):
        places[kind][row["options"].index(row["gold"])] += 1
    answers = [
        row["options"][places[kind].most_common(1)[0][0]] for kind, row in zip(kinds, rows, strict=True)
    ]
    return [_answered(row, [answer]) for row, answer in zip(rows, answers, strict=True)]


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
