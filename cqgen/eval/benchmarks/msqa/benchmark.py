"""MSQA: short answers about a culture, in its language. A judge calls each CO, NA or IN."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, Literal

from pydantic import BaseModel

from cqgen.data.files.hub import source_rows
from cqgen.eval.benchmarks.companion import (
    Companion,
    filled,
    judged_status,
    refuse_repeats,
    said,
    unnamed_language,
)
from cqgen.eval.benchmarks.companion_settings import MsqaSettings
from cqgen.eval.benchmarks.msqa import diagnostics
from cqgen.eval.benchmarks.msqa.retrieval import Passages
from cqgen.eval.metrics import sliced
from cqgen.eval.query import Query, control_row
from cqgen.models import Model, Request, user
from cqgen.models.json_replies import schema_of
from cqgen.stats.intervals import Metric
from cqgen.store.storage import Row
from cqgen.tasks.benchmark import ask_judge, scored

_VERDICTS = {"correct": "CO", "not_attempted": "NA", "incorrect": "IN"}


class Judgement(BaseModel, extra="forbid"):
    verdict: Literal["correct", "not_attempted", "incorrect"]
    error: Literal["other_culture", "near_miss", "too_general", "invented", "off_topic"] | None


_SCHEMA = schema_of(Judgement)


def _share(verdict: str, among: Sequence[str] = ("CO", "NA", "IN")) -> Metric:
    return Metric(
        lambda rows: ((r["cluster"], "", r["verdict"] == verdict, 1) for r in rows if r["verdict"] in among)
    )


# The harmonic mean of CO / all and CO / attempted is 2 CO / (all + attempted).
_F = Metric(
    lambda rows: ((r["cluster"], "", 2 * (r["verdict"] == "CO"), 1 + (r["verdict"] != "NA")) for r in rows)
)


class Msqa(Companion[MsqaSettings]):
    name = "msqa"
    metrics: ClassVar = {
        "f": _F,
        "co": _share("CO"),
        "na": _share("NA"),
        "in": _share("IN"),
        "cga": _share("CO", among=("CO", "IN")),
    }
    headline = "f"
    slices = ("language", "dimension", "difficulty")
    slice_metrics = ("co", "cga")
    identity = ("statement", "gold")
    needs_judge = True

    def read(self) -> list[Row]:
        optional = {"language": (), "category": ("dimension",), "difficulty": ()}
        rows = source_rows(self.settings.source, ("id", "question", "answer"), optional)
        refuse_repeats(rows, [filled(row, "id") for row in rows])
        return [
            {
                "id": row.text("id"),
                "cluster": row.text("id"),
                "language": row.text("language") or unnamed_language(self.settings),
                "dimension": row.text("category") or None,
                "difficulty": row.text("difficulty") or None,
                "statement": filled(row, "question"),
                "gold": filled(row, "answer"),
            }
            for row in rows
        ]

    def inputs(self) -> dict[str, Any]:
        return super().inputs() | {"the passages": self._passages and self._passages.texts}

    def queries(self) -> Iterator[Query]:
        settings, limit = self.settings, self.settings.max_tokens or 512
        for item in self.items:
            question = item["statement"]
            yield Query(item, "", question, limit)
            if settings.calibration:
                asked = self.prompts.render("msqa_confidence", question=question)
                yield Query(control_row(item, "confidence"), "", asked, limit)
            for number in range(settings.samples):
                row = control_row(item, f"sample/{number}") | {"control": "sample"}
                yield Query(row, "", question, limit, temperature=settings.temperature)
            if self._passages:
                found = self._passages.best(question, settings.top_k)
                asked = self.prompts.render("msqa_retrieval", question=question, passages=found)
                yield Query(control_row(item, "retrieval") | {"passages": found}, "", asked, limit)

    def grade(self, row: Row) -> Row:
        answer = said(row)
        if row.get("control") == "confidence":
            # A judge that saw the confidence might be swayed by it.
            answer, confidence = diagnostics.split_confidence(answer)
            # The cut may have fallen between two digits.
            row = row | {"confidence": None if row["finish"] == "length" else confidence}
        row = row | {"answer": answer or None, "verdict": None, "error": None, "score": None}
        if row["finish"] == "too_long":
            return row | {"status": "too_long"}
        if not answer:
            return self._judged(row, {"verdict": "not_attempted"})
        return row | {"status": "unscored"}

    def judge(self, rows: Sequence[Row], judges: Mapping[str, Model]) -> Iterator[Row]:
        return ask_judge(judges["judge"], rows, self._judge_request, self._judged)

    def _judge_request(self, row: Row) -> Request:
        reply = json.dumps(row["answer"], ensure_ascii=False)
        prompt = self.prompts.render("msqa_judge", question=row["statement"], gold=row["gold"], reply=reply)
        return Request(row["id"], "judge", user(prompt), 128, schema=_SCHEMA)

    def _judged(self, row: Row, judgement: Any) -> Row:
        valid = Judgement.model_validate({"error": None} | judgement)
        verdict = _VERDICTS[valid.verdict]
        error = (valid.error or "unsorted") if verdict == "IN" else None
        grades = {"verdict": verdict, "error": error, "score": float(verdict == "CO")}
        return row | grades | {"status": judged_status(row)}

    def summary(self, rows: Sequence[Row], controls: Sequence[Row]) -> dict[str, Any]:
        rows = scored(rows)
        details: dict[str, Any] = {"errors": Counter(r["error"] for r in rows if r["error"]).most_common()}
        asked = sliced(controls, "control")
        if "confidence" in asked:
            details["calibration"] = diagnostics.calibration(asked["confidence"])
        if "sample" in asked:
            details["sampling"] = diagnostics.best_and_worst(asked["sample"])
        if "retrieval" in asked:
            details["retrieval"] = diagnostics.retrieval(rows, asked["retrieval"])
        return details

    @cached_property
    def _passages(self) -> Passages | None:
        return Passages(self.settings.passages) if self.settings.passages else None
