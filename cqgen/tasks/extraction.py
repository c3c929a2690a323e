"""Value extraction (VE): name a story's values unprompted. A judge matches them to the true ones.

Which cultural values do the speakers hold? [...]
List at most 10, each as one sentence that takes a stance.
Reply with the list alone, starting each line with "- ".      ->  - Everyone who can work ought to.
"""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal

from pydantic import BaseModel

from cqgen.domain.records import Mode, Story
from cqgen.models import Model, Request, user
from cqgen.models.json_replies import schema_of
from cqgen.store.storage import Row
from cqgen.tasks.benchmark import ask_judge, scored
from cqgen.tasks.parsing.lists import read_list
from cqgen.tasks.story import held_by_speaker
from cqgen.tasks.task import SET_METRICS, Task, set_scores

LIMIT = 10
CREDIT = {"same": 1.0, "topic": 0.5, "opposite": 0.0, "missing": 0.0}


class Match(BaseModel, frozen=True, extra="forbid"):
    """A true value and the closest extracted one, both counted from 1."""

    value: int
    extracted: int | None
    verdict: Literal["same", "topic", "opposite", "missing"]


class Judgement(BaseModel, frozen=True, extra="forbid"):
    matches: list[Match]


_SCHEMA = schema_of(Judgement)


class ValueExtraction(Task):
    """A row's `gold` lists the true values. A readable reply is unscored until a judge has matched it."""

    name = "ve"
    metrics = SET_METRICS
    headline = "recall"
    tokens = (768, 1536)
    needs_judge = True

    def items(self, story: Story) -> list[Row]:
        """Return one item a story, or one a character where characters hold values of their own."""
        return [
            self.row(story, number, speaker)
            | {"gold": [{"statement": value.statement, "attitude": value.attitude} for value in held]}
            for number, (speaker, held) in enumerate(held_by_speaker(story).items())
        ]

    def all_items(self) -> list[Row]:
        rows = list(super().all_items())
        if crowded := sum(len(row["gold"]) > LIMIT for row in rows):
            self.notes.append(
                f"VE: {crowded} of {len(rows)} items have more than {LIMIT} true values, but "
                f"only {LIMIT} may be named, so even a perfect reader may not reach a recall of 1."
            )
        return rows

    def statements(self, row: Row) -> list[str]:
        return [value["statement"] for value in row["gold"]]

    def question(self, row: Row, mode: Mode) -> str:
        mode = "reason" if mode == "reason" else "direct"
        return self.prompts.render("ve_question", speaker=self.speaker_shown(row), limit=LIMIT, mode=mode)

    def parse(self, row: Row, reply: str | None) -> list[str] | None:
        """Return the first ten distinct values that the reply lists."""
        return list(read_list(reply)[:LIMIT]) or None

    def score(self, row: Row, answer: Sequence[str] | None) -> Row:
        """Return zeros for no list. A list waits for the judge, unless the row has its judgement."""
        if answer is None:
            return {"judgement": None} | set_scores(0.0, 0.0)
        # A saved judgement refers to the list by number, and so holds only for the very same list.
        if row.get("judgement") and row["answer"] == answer:
            with suppress(ValueError):
                return self.judged(row, row["judgement"])
        return {"status": "unscored", "judgement": None, "precision": None, "recall": None, "score": None}

    def judge(self, rows: Sequence[Row], judges: Mapping[str, Model]) -> Iterator[Row]:
        return ask_judge(judges["judge"], rows, self.judge_request, self.judged)

    def judge_request(self, row: Row) -> Request:
        """Return the request to compare the two lists. The judge does not see the story."""
        prompt = self.prompts.render("ve_judge", gold=row["gold"], extracted=row["answer"])
        return Request(row["id"], "judge", user(prompt), 256 + 64 * len(row["gold"]), schema=_SCHEMA)

    def judged(self, row: Row, judgement: Any) -> Row:
        """Return the row scored by the judge's JSON, or raise a ValueError that tells the judge its mistake.

        Precision is a lower bound, since a story may show values that nobody labelled.
        """
        valid = Judgement.model_validate(judgement)
        true, listed = len(row["gold"]), min(len(row["answer"]), LIMIT)
        if sorted(match.value for match in valid.matches) != list(range(1, true + 1)):
            raise ValueError(f"matches must hold each true value from 1 to {true} exactly once")
        for match in valid.matches:
            if (match.extracted is None) != (match.verdict == "missing"):
                raise ValueError(
                    f"true value {match.value}: extracted is null if, and only if, it is missing"
                )
            if match.extracted is not None and not 1 <= match.extracted <= listed:
                raise ValueError(f"true value {match.value}: extracted must lie between 1 and {listed}")
        earned = credit((match.extracted, match.verdict) for match in valid.matches)
        scores = {"precision": earned / listed, "recall": earned / true, "score": earned / true}
        return row | {"status": "ok", "judgement": valid.model_dump()} | scores

    def summary(self, rows: Sequence[Row], controls: Sequence[Row]) -> dict[str, Any]:
        # A list has no exact chance. This is one value that touches every topic and takes no stance.
        earned = CREDIT["topic"]
        vague = [row | set_scores(earned, earned / len(row["gold"])) for row in scored(rows)]
        return {"controls": {"vague_value": self.estimates(vague)}} if vague else {}


def credit(verdicts: Iterable[tuple[Hashable, str]]) -> float:
    """Sum the credit of (extracted value, verdict) pairs. An extracted value counts once, at its best."""
    best: dict[Hashable, float] = {}
    for extracted, verdict in verdicts:
        best[extracted] = max(best.get(extracted, 0.0), CREDIT[verdict])
    return sum(best.values())
