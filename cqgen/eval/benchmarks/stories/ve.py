"""Value extraction as a benchmark. A readable reply is unscored until a judge has matched it to the truth."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from cqgen.domain.records import Candidate
from cqgen.eval.benchmark import Ask, status_of
from cqgen.eval.benchmarks.stories import sets
from cqgen.eval.benchmarks.stories.story_tasks import StoryTask
from cqgen.models import Request, user
from cqgen.models.json_replies import schema_of
from cqgen.stats.intervals import estimate
from cqgen.store.storage import Row
from cqgen.tasks import extraction

_SCHEMA = schema_of(extraction.Judgement)


class ValueExtraction(StoryTask):
    name = "ve"
    metrics = sets.METRICS
    headline = "recall"
    identity = ("story", "cluster", "speaker", "gold")
    tokens = (768, 1536)

    def asks(self) -> Iterator[Ask]:
        items = crowded = 0
        for item in (item for story in self.stories.values() for item in extraction.items(story)):
            items += 1
            crowded += len(item.gold) > extraction.LIMIT
            yield from self._asks(item)
        if crowded:
            self.notes.append(
                f"VE: {crowded} of {items} items have more than {extraction.LIMIT} true values, but "
                f"only {extraction.LIMIT} may be named, so even a perfect reader may not reach a recall of 1."
            )

    def _asks(self, item: extraction.Item) -> Iterator[Ask]:
        gold = [{"statement": value.statement, "attitude": value.attitude} for value in item.gold]
        return self.with_controls(
            self.row(item.id, item.story, item.speaker) | {"gold": gold},
            item.story,
            [value.statement for value in item.gold],
            lambda speaker: extraction.question(replace(item, speaker=speaker), self.mode, self.prompts),
        )

    def grade(self, row: Row) -> Row:
        values = extraction.read(row["reply"])
        status = status_of(row, values)
        if values is None or status != "ok":
            grades = sets.UNGRADED if status == "too_long" else sets.graded(0.0, 0.0)
            return row | {"answer": None, "status": status, "judgement": None} | grades
        fresh = row | {"answer": list(values), "status": "unscored", "judgement": None} | sets.UNGRADED
        # A saved judgement refers to the list by number, and so holds only for the very same list.
        if row.get("judgement") and row["answer"] == fresh["answer"]:
            with suppress(ValueError):
                return self.judged(fresh, row["judgement"])
        return fresh

    def judge_request(self, row: Row) -> Request:
        prompt = extraction.judge_prompt(self._item(row), row["answer"], self.prompts)
        return Request(row["id"], "judge", user(prompt), 256 + 64 * len(row["gold"]), schema=_SCHEMA)

    def judged(self, row: Row, judgement: Any) -> Row:
        valid = extraction.Judgement.model_validate(judgement)
        precision, recall = extraction.grade(self._item(row), row["answer"], valid)
        grades = {"precision": precision, "recall": recall, "score": recall}
        return row | {"status": "ok", "judgement": valid.model_dump()} | grades

    def baselines(self, rows: Sequence[Row]) -> dict[str, Any]:
        # A list has no exact chance. This is one value that touches every topic and takes no stance.
        earned = extraction.CREDIT["topic"]
        vague = [row | sets.graded(earned, earned / len(row["gold"])) for row in rows]
        return {"vague_value": {name: estimate(metric, vague) for name, metric in self.metrics.items()}}

    def _item(self, row: Row) -> extraction.Item:
        gold = tuple(Candidate(**value, held=True) for value in row["gold"])
        return extraction.Item(row["id"], self.story_shown(row), row["speaker"], gold)
