"""Value selection as a benchmark."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from statistics import fmean
from typing import Any

from cqgen.data.bank import load_bank
from cqgen.domain.records import Candidate, Statement
from cqgen.eval.benchmark import Ask, status_of
from cqgen.eval.benchmarks.stories import sets
from cqgen.eval.benchmarks.stories.story_tasks import StoryTask
from cqgen.reader.hypotheses import premise
from cqgen.reader.reader import Query, Reader
from cqgen.stats.intervals import estimate, exactly
from cqgen.store.storage import Row
from cqgen.tasks import selection
from cqgen.tasks.distractors import CANDIDATES, Pool
from cqgen.tasks.story import held_by_speaker

_FEW_DISTRACTORS = 5
_AGREEMENT = ("agree", "neither agree nor disagree", "disagree")
_OTHER = "something else"


class ValueSelection(StoryTask):
    name = "vs"
    metrics = sets.METRICS
    headline = "f1"
    identity = ("story", "cluster", "speaker", "candidates", "gold")
    tokens = (128, 1536)

    def asks(self) -> Iterator[Ask]:
        for item in self._items():
            yield from self._asks(item)

    @cached_property
    def _pool(self) -> Pool:
        return selection.pool_of(self.source)

    def _items(self) -> Iterator[selection.Item]:
        seed, draw, hard = self.settings.seed, self.settings.distractors, self.settings.hard_distractors
        topped_up = unasked = thin = own = 0
        for story in self.stories.values():
            items = selection.items(story, self._pool, seed, draw, hard=hard)
            if draw == "paper" and min((len(item.candidates) for item in items), default=0) < CANDIDATES:
                fuller = selection.items(story, self._pool, seed, draw, extra=load_bank())
                topped_up += fuller != items
                items = fuller
            unasked += len(items) < max(len(held_by_speaker(story)), 1)
            thin += any(len(item.candidates) - len(item.gold) < _FEW_DISTRACTORS for item in items)
            own += any(not candidate.held for candidate in story.candidates)
            yield from items
        of = f"of {len(self.stories)} stories"
        if unasked:
            self.notes.append(
                f"VS: {unasked} {of} get no item, or none for one of their characters. An item needs a "
                "held value, and room for a distractor that the set can supply."
            )
        if thin:
            self.notes.append(
                f"VS: {thin} {of} have an item with fewer than {_FEW_DISTRACTORS} distractors, where "
                "guessing scores high. Read the score against chance."
            )
        if hard and own:
            self.notes.append(
                f"The setting hard_distractors has no effect on {own} {of}: they bring their own candidates."
            )
        if topped_up:
            self.notes.append(
                f"The set has too few statements for the paper's {CANDIDATES} VS candidates, so {topped_up} "
                f"{of} also draw distractors from the built-in bank, which gives them away. "
                "--distractors matched does not."
            )

    def _asks(self, item: selection.Item) -> Iterator[Ask]:
        def question(speaker: str | None) -> str:
            asked = replace(item, speaker=speaker)
            return selection.question(asked, self.mode, self.prompts, hide_count=self.settings.hide_count)

        row = self.row(item.id, item.story, item.speaker) | {
            "candidates": [{"statement": one.statement, "attitude": one.attitude} for one in item.candidates],
            "gold": [index + 1 for index in item.gold],
        }
        return self.with_controls(
            row, item.story, [one.statement for one in item.candidates if one.held], question
        )

    def by_reader(self, rows: Sequence[Row], reader: Reader) -> Iterator[Row]:
        """A candidate's chance is that its topic comes up, times that of its attitude there."""
        offered = [(row, one) for row in rows for one in row["candidates"]]
        queries = [
            Query(self.story_shown(row), one["statement"], self.speaker_shown(row)) for row, one in offered
        ]
        texts = [premise(q.story, passage) for q, passage in zip(queries, reader.find(queries), strict=True)]
        topics = reader.topics([(text, q.statement) for text, q in zip(texts, queries, strict=True)])
        asked = [(text, self._scale(**one)) for text, (_, one) in zip(texts, offered, strict=True)]
        chances = (
            None if topic is None or options is None else topic * options[one["attitude"]]
            for (_, one), topic, options in zip(offered, topics, reader.attitudes(asked), strict=True)
        )
        for row in rows:
            own = list(islice(chances, len(row["candidates"])))
            yield row | {"reply": None, "finish": "too_long" if None in own else "stop", "chances": own}

    @cached_property
    def _scales(self) -> dict[str, Statement]:
        return {one.statement: one for one in (*load_bank(), *self._pool.statements)}

    def _scale(self, statement: str, attitude: str) -> Statement:
        """The candidate's scale. Where its source gave none, its attitude is set against any other."""
        known = self._scales.get(statement)
        if known and attitude in known.options:
            return known
        return Statement(
            statement=statement, options=_AGREEMENT if attitude in _AGREEMENT else (attitude, _OTHER)
        )

    def _ranked_first(self, row: Row) -> tuple[int, ...] | None:
        chances = row["chances"]
        if None in chances:
            return None
        ranked = sorted(range(len(chances)), key=lambda index: -chances[index])
        count = sum(chance > 0.5 for chance in chances) if self.settings.hide_count else len(row["gold"])
        return tuple(sorted(ranked[:count]))

    def _item(self, row: Row) -> selection.Item:
        candidates = (Candidate(**one, held=n in row["gold"]) for n, one in enumerate(row["candidates"], 1))
        return selection.Item(row["id"], self.story_shown(row), row["speaker"], tuple(candidates))

    def _grades(self, item: selection.Item, picks: Sequence[int] | None) -> Row:
        return sets.graded(*selection.grade(item, picks, capped=self.settings.vs_formula == "capped"))

    def grade(self, row: Row) -> Row:
        item = self._item(row)
        picks = self._ranked_first(row) if "chances" in row else selection.read(item, row["reply"])
        status = status_of(row, picks)
        picks = picks if status == "ok" else None
        grades = sets.UNGRADED if status == "too_long" else self._grades(item, picks)
        answer = None if picks is None else [index + 1 for index in picks]
        return row | {"answer": answer, "status": status} | grades

    def baselines(self, rows: Sequence[Row]) -> dict[str, Any]:
        # Picking the right number at random has the same expected precision and recall.
        chance = exactly(fmean(len(row["gold"]) / len(row["candidates"]) for row in rows))
        everything = [row | self._grades(self._item(row), range(len(row["candidates"]))) for row in rows]
        return {
            "chance": dict.fromkeys(self.metrics, chance),
            "every_candidate": {name: estimate(metric, everything) for name, metric in self.metrics.items()},
        }

    def details(self, rows: Sequence[Row], controls: Sequence[Row]) -> dict[str, Any]:
        return {"too_many_picks": sum(len(row["answer"] or ()) > len(row["gold"]) for row in rows)}
