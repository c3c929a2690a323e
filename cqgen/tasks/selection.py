"""Value selection (VS): pick the values that a story holds from a list of candidates.

Statements, each with an attitude:
1. Work is a duty towards society. — agree
2. Most people can be trusted. — disagree
3. Children should be obedient. — agree
Which 2 of these do the speakers hold?
Reply with the numbers alone, separated by commas.      ->  1, 3
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from statistics import fmean
from typing import Any, ClassVar

from cqgen.data.bank import load_bank
from cqgen.domain.records import Candidate, Mode, Statement, Story, Value
from cqgen.stats.intervals import exactly
from cqgen.store.hashing import digest
from cqgen.store.storage import Row
from cqgen.tasks.benchmark import scored
from cqgen.tasks.distractors import CANDIDATES, Pool, matched, uniform
from cqgen.tasks.parsing.picks import read_picks
from cqgen.tasks.story import held_by_speaker, transcript
from cqgen.tasks.task import SET_METRICS, Reads, Task, set_scores

_FEW_DISTRACTORS = 5
_AGREEMENT = ("agree", "neither agree nor disagree", "disagree")
_OTHER = "something else"


class ValueSelection(Task):
    """A row has the `candidates`, and as `gold` the numbers of the held ones, counted from 1."""

    name = "vs"
    metrics = SET_METRICS
    headline = "f1"
    identity = ("story", "cluster", "speaker", "candidates", "gold")
    traced_settings: ClassVar = {"distractors": "paper"}
    tokens = (128, 1536)
    rollout_tokens = 48
    has_reader = True
    review_instruction = (
        "Read each conversation. Under it are statements, each with an attitude. Answer yes to those that "
        "are held in the conversation, whatever your own view is. You are told how many there are. Once you "
        "have chosen that many, you may leave the rest of that list blank: they count as no."
    )

    def items(self, story: Story, extra: Sequence[Statement] = ()) -> list[Row]:
        """Return one item a story, or one a character where characters hold values of their own.

        `extra` statements join the paper's draw of distractors.
        """
        rows = []
        for number, speaker in enumerate(held_by_speaker(story)):
            listed = self._candidates(story, speaker, extra)
            gold = [place for place, candidate in enumerate(listed, 1) if candidate.held]
            if 0 < len(gold) < len(listed):
                shown = [{"statement": one.statement, "attitude": one.attitude} for one in listed]
                row = self.row(story, number, speaker) | {"candidates": shown, "gold": gold}
                rows.append(row | self._translation(listed, story.language))
        return rows

    def _translation(self, listed: Sequence[Candidate], language: str) -> Row:
        """A list is translated whole or not at all, so that no candidate stands out by its language."""
        if not self.settings.get("translated"):
            return {}
        asked = []
        for one in listed:
            value = self._translated_values.get((language, one.statement, one.attitude))
            if not value or not (own := value.translation(language)):
                return {}
            asked.append(
                {"statement": own.statement, "attitude": own.options[value.options.index(one.attitude)]}
            )
        return {"translation": asked}

    @cached_property
    def _translated_values(self) -> dict[tuple[str, str, str], Value]:
        """By language, statement and option."""
        return {
            (story.language, value.statement, option): value
            for story in self.source
            for value in story.values
            if value.translation(story.language)
            for option in value.options
        }

    def _candidates(
        self, story: Story, speaker: str | None, extra: Sequence[Statement] = ()
    ) -> list[Candidate]:
        """Candidates that came with the story are kept as given, if they include distractors."""
        given = [one for one in story.candidates if not one.speaker or one.speaker == speaker]
        if not all(one.held for one in given):
            return given
        held, seed = held_by_speaker(story)[speaker], self.settings["seed"]
        if self.settings.get("distractors") == "paper":
            return uniform(story, held, [*self._pool.statements, *extra], seed)
        return matched(story, held, self._pool, seed, bool(self.settings.get("hard_distractors")))

    @cached_property
    def _pool(self) -> Pool:
        return Pool(self.source)

    def hashes(self, rows: Sequence[Row]) -> dict[str, str]:
        drawn = [self._candidates(self.stories[row["story"]], row["speaker"]) for row in rows]
        return {"the VS candidates": digest(drawn)} if drawn else {}

    def all_items(self) -> Iterator[Row]:
        """Return the items. The paper's draw borrows from the bank where the set has too few statements."""
        paper = self.settings.get("distractors") == "paper"
        topped_up = unasked = thin = own = 0
        for story in self.stories.values():
            rows = self.items(story)
            if paper and min((len(row["candidates"]) for row in rows), default=0) < CANDIDATES:
                fuller = self.items(story, load_bank())
                topped_up += fuller != rows
                rows = fuller
            unasked += len(rows) < max(len(held_by_speaker(story)), 1)
            thin += any(len(row["candidates"]) - len(row["gold"]) < _FEW_DISTRACTORS for row in rows)
            own += any(not candidate.held for candidate in story.candidates)
            yield from rows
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
        if own and self.settings.get("hard_distractors"):
            self.notes.append(
                f"The setting hard_distractors has no effect on {own} {of}: they bring their own candidates."
            )
        if topped_up:
            self.notes.append(
                f"The set has too few statements for the paper's {CANDIDATES} VS candidates, so {topped_up} "
                f"{of} also draw distractors from the built-in bank, which gives them away. "
                "--distractors matched does not."
            )

    def statements(self, row: Row) -> list[str]:
        return [row["candidates"][number - 1]["statement"] for number in row["gold"]]

    def quoted(self, row: Row) -> list[str]:
        return [one["statement"] for one in row["candidates"]]

    def question(self, row: Row, mode: Mode) -> str:
        return self.prompts.render(
            "vs_question",
            candidates=row.get("translation") or row["candidates"],
            speaker=self.speaker_shown(row),
            count=None if self.settings.get("hide_count") else len(row["gold"]),
            mode="reason" if mode == "reason" else "direct",
        )

    def right_reply(self, row: Row) -> str:
        return ", ".join(map(str, row["gold"]))

    def parse(self, row: Row, reply: str | None) -> list[int] | None:
        """Return the distinct numbers that the reply picks, or the reader ranks first, in ascending order."""
        if "chances" in row:
            picks = self._ranked_first(row)
        else:
            asked = row.get("translation") or row["candidates"]
            listed = [Candidate(**one, held=n in row["gold"]) for n, one in enumerate(asked, 1)]
            picks = read_picks(reply, listed, transcript(self.story_shown(row)))
        return None if picks is None else [index + 1 for index in picks]

    def score(self, row: Row, answer: Sequence[int] | None) -> Row:
        """Return precision, recall and F1. No picks earn 0.

        Too many picks get the recall that the right number of them, kept at random, would have. By the
        paper's formula, picking every candidate has a recall of 1.
        """
        if not answer:
            return set_scores(0.0, 0.0)
        held, hits = len(row["gold"]), len(set(answer) & set(row["gold"]))
        most = held if self.settings.get("vs_formula") == "paper" else max(len(answer), held)
        return set_scores(hits / len(answer), hits / most)

    def reward(self, row: Row, reply: str | None) -> float:
        """Return precision, but 0 for the wrong number of picks, so that one safe pick earns nothing."""
        picks = self.parse(row, reply) or []
        return float(self.score(row, picks)["precision"]) if len(picks) == len(row["gold"]) else 0.0

    def summary(self, rows: Sequence[Row], controls: Sequence[Row]) -> dict[str, Any]:
        rows = scored(rows)
        found = {"too_many_picks": sum(len(row["answer"] or ()) > len(row["gold"]) for row in rows)}
        if not rows:
            return found
        # Picking the right number at random has the same expected precision and recall.
        chance = exactly(fmean(len(row["gold"]) / len(row["candidates"]) for row in rows))
        every = self.estimates([row | self.score(row, range(1, len(row["candidates"]) + 1)) for row in rows])
        return found | {"controls": {"chance": dict.fromkeys(self.metrics, chance), "every_candidate": every}}

    def by_reader(self, rows: Sequence[Row], reader: Reads) -> Iterator[Row]:
        """Give each candidate a chance: that its topic comes up, times that of its attitude there."""
        offered = [(row, one) for row in rows for one in row["candidates"]]
        asked = [(self.story_shown(row), self._scale(**one), self.speaker_shown(row)) for row, one in offered]
        found = zip(offered, reader.read(asked, topic=True), strict=True)
        chances = (options[one["attitude"]] if options else None for (_, one), (_, options) in found)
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
        count = sum(chance > 0.5 for chance in chances) if self.settings["hide_count"] else len(row["gold"])
        return tuple(sorted(ranked[:count]))
