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


def _by_option(rows: Sequence[Row]) -> Iterator[Tally]:
    """An option's F1 is twice its hits over the times that it is gold plus the times that it is answered."""
    for row in rows:
        yield row["cluster"], row["gold"], 2 * row["score"], 1
        if row["answer"] is not None:
            yield row["cluster"], row["answer"], 0, 1


def _same_side(rows: Sequence[Row]) -> Iterator[Tally]:
    return ((row["cluster"], "merged", row["answer"] in row["same_side"], 1) for row in rows)


def _sided(rows: Sequence[Row]) -> list[Row]:
    """The rows whose gold takes a side. Spotting neutrals earns nothing on them."""
    return [row for row in rows if row["neutral_gold"] == "no"]


def _side_chance(rows: Sequence[Row]) -> dict[str, Any] | None:
    return exactly(fmean(len(row["same_side"]) / len(row["options"]) for row in rows)) if rows else None


def _distance(rows: Sequence[Row]) -> Iterator[Tally]:
    """Steps from gold as a share of the scale. No answer is the farthest one, so silence cannot pay."""
    for row in rows:
        options = row["options"]
        gold, last = options.index(row["gold"]), len(options) - 1
        steps = max(gold, last - gold) if row["answer"] is None else abs(options.index(row["answer"]) - gold)
        yield row["cluster"], "distance", steps / last, 1


def _twins(rows: Sequence[Row]) -> list[list[Row]]:
    """The rows of each statement whose attitude differs within a pair."""
    groups = defaultdict(list)
    for row in rows:
        groups[row["cluster"], statement_key(row["statement"]), row["speaker"]].append(row)
    return [
        group
        for group in groups.values()
        if len({row["gold"] for row in group}) > 1 and len({row["story"] for row in group}) > 1
    ]


def _both_twins(rows: Sequence[Row]) -> Iterator[Tally]:
    return ((group[0]["cluster"], "twins", all(row["score"] for row in group), 1) for group in _twins(rows))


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
        for story in self.stories.values():
            for item in attitude.items(story, self.settings.seed, self.settings.word_labels):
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

    def read(self, rows: Sequence[Row], reader: Reader) -> Iterator[Row]:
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
            best = likeliest(row["logprobs"])
            answer = None if best is None else row["options"][best]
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
        status = status_of(row, answer)
        answer = answer if status == "ok" else None
        score = None if status == "too_long" else float(answer == row["gold"])
        return row | {"answer": answer, "status": status, "score": score}

    def baselines(self, rows: Sequence[Row]) -> dict[str, Any]:
        twins = [math.prod(1 / len(row["options"]) for row in group) for group in _twins(rows)]
        commonest = _answer_commonest(rows)
        return {
            "chance": {
                "f1": exactly(fmean(1 / len(row["options"]) for row in rows)),
                "merged_f1": _side_chance(rows),
                "side_accuracy": _side_chance(_sided(rows)),
                "twin_accuracy": exactly(fmean(twins)) if twins else None,
            },
            "commonest": {name: estimate(metric, commonest) for name, metric in self.metrics.items()},
        }

    def details(self, rows: Sequence[Row], controls: Sequence[Row]) -> dict[str, Any]:
        details: dict[str, Any] = {"twins": len(_twins(rows)), "confusion": _confusion(rows)}
        turned = {row["item"]: row for row in scored(controls) if row["control"] == "reversed"}
        if both := [_in_both_orders(row, turned[row["id"]]) for row in rows if row["id"] in turned]:
            names = ("f1", "both_right", "same_answer")
            details["orders"] = {name: estimate(average(name), both) for name in names}
        return details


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
    return [
        row | {"answer": answer, "score": float(answer == row["gold"])}
        for row, answer in zip(rows, answers, strict=True)
    ]


def _confusion(rows: Sequence[Row]) -> list[dict[str, Any]]:
    """One matrix a scale, commonest first: a row a gold option, a column an answer, the last for none."""
    counts: dict[tuple[str, ...], Counter[tuple[str, str | None]]] = defaultdict(Counter)
    for row in rows:
        counts[tuple(row["options"])][row["gold"], row["answer"]] += 1
    return [
        {
            "options": list(options),
            "counts": [[seen[gold, to] for to in (*options, None)] for gold in options],
        }
        for options, seen in sorted(counts.items(), key=lambda entry: -entry[1].total())
    ]


def _in_both_orders(row: Row, turned: Row) -> Row:
    return {
        "cluster": row["cluster"],
        "f1": (row["score"] + turned["score"]) / 2,
        "both_right": row["score"] * turned["score"],
        "same_answer": row["answer"] is not None and row["answer"] == turned["answer"],
    }
