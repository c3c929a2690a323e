"""Rubric judging: open prompts, whose replies pass or fail atomic criteria."""

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from pydantic import BaseModel

from cqgen.data.files.hub import local_path
from cqgen.errors import InputError
from cqgen.eval.benchmarks.companion import Companion, judged_status, said, unnamed_language
from cqgen.eval.benchmarks.companion_settings import RubricSettings
from cqgen.eval.benchmarks.rubric import files
from cqgen.eval.benchmarks.rubric import metrics as rubric_metrics
from cqgen.eval.benchmarks.rubric.panel import Panel
from cqgen.eval.metrics import sliced
from cqgen.eval.query import Query
from cqgen.models import Model, Request, user
from cqgen.models.interface import Messages, user_with_image
from cqgen.models.json_replies import schema_of
from cqgen.store.runs import Run
from cqgen.store.storage import Row, write_rows
from cqgen.tasks.benchmark import scored

RUBRIC = "rubric.jsonl"
DRAFTS = "drafts.jsonl"
_NO_REPLY: Row = {"reply": "", "finish": "stop"}


class _Drafted(BaseModel, extra="forbid"):
    text: str
    dimension: files.Dimension
    excerpt: str | None


class Draft(BaseModel, extra="forbid"):
    criteria: list[_Drafted]


class Rubric(Companion[RubricSettings]):
    name = "rubric"
    unit = "prompts"
    metrics = rubric_metrics.METRICS
    headline = "fail_rate"
    lower_is_better = True
    slices = ("language", "sensitivity", "scope", "modality")
    slice_metrics = tuple(rubric_metrics.METRICS)
    identity = ("prompt", "context", "pitfalls", "overall")
    # A prompt whose draft failed is unscored, and so no bar to comparing the others.
    identity_where_set = ("criteria",)
    needs_judge = True

    def read(self) -> list[Row]:
        overall = list(filter(None, self.prompts.render("rubric_overall").splitlines()))
        items = files.read_prompts(self.settings.source, unnamed_language(self.settings))
        return [item | {"overall": overall} for item in items]

    def inputs(self) -> dict[str, Any]:
        return super().inputs() | {"the replies": self._replies}

    def queries(self) -> Iterator[Query]:
        for item in self.items:
            if self.settings.replies or item["modality"] == "image":
                yield Query(item, "", item["prompt"], 0, given=self._replies.get(item["id"], _NO_REPLY))
            else:
                yield Query(item, "", item["prompt"], self.settings.max_tokens or 1024, retry_empty=True)

    def prepare(self, run: Run, judges: Mapping[str, Model]) -> None:
        """Draft the missing criteria. The drafter never sees a reply."""
        drafts = run.rows(DRAFTS)
        bare = {item["id"]: item for item in self.items if not item["criteria"]}

        def parse(request: Request, reply: Any) -> list[Row]:
            criteria = [
                files.Criterion(**c.model_dump(), drafted=True) for c in Draft.model_validate(reply).criteria
            ]
            if not criteria:
                raise ValueError("it holds no criterion")
            return files.labelled(criteria, bare[request.id])

        prompts = {key: self.prompts.render("rubric_draft", item=item) for key, item in bare.items()}
        requests = [
            Request(key, "draft", user(prompt), 1024, schema=schema_of(Draft))
            for key, prompt in prompts.items()
            if key not in drafts
        ]
        drafter = judges.get("drafter", judges["judge"])
        for request, criteria, _ in drafter.ask(requests, parse):
            drafts.append({"id": request.id, "criteria": criteria or []})
        drafter.release()
        for draft in drafts:
            bare[draft["id"]]["criteria"] = draft["criteria"]
        if bare:
            write_rows(run.folder / RUBRIC, map(files.as_source, self.items))
        self.notes += self._cautions()

    def grade(self, row: Row) -> Row:
        overall = [{"text": text, "dimension": None, "kind": "overall"} for text in row["overall"]]
        checks = [check | {"verdict": None} for check in (*row["criteria"], *overall)]
        row = row | {"answer": said(row) or None} | rubric_metrics.graded(checks)
        if row["finish"] == "too_long":
            return row | {"status": "too_long"}
        replied = row["answer"] or row.get("image") or row["finish"] == "refused"
        return row | {"status": "unscored" if replied else "no_reply"}

    def judge(self, rows: Sequence[Row], judges: Mapping[str, Model]) -> Iterator[Row]:
        yield from (row for row in rows if not row["criteria"])
        for row, checks in Panel(judges, self._message).decide([row for row in rows if row["criteria"]]):
            row = row | rubric_metrics.graded(checks)
            status = "ok" if row.get("image") else judged_status(row)
            yield row if row["score"] is None else row | {"status": status}

    def summary(self, rows: Sequence[Row], controls: Sequence[Row]) -> dict[str, Any]:
        judged = [row for row in rows if row["status"] not in ("too_long", "no_reply")]
        checks = [check for row in judged for check in row["checks"] if check["kind"] != "overall"]
        counts = {
            "scored": sum(check["verdict"] is not None for check in checks),
            "unscored": sum(check["verdict"] is None for check in checks),
            "drafted": sum(check["drafted"] for check in checks),
            "undecided_prompts": sum(row["verdict"] is None for row in judged),
        }
        panel = {"judges": rubric_metrics.agreement(judged)} if self.settings.second_judge else {}
        languages = sliced(scored(rows), "language")
        parts = {"all": scored(rows)} | (languages if len(languages) > 1 else {})
        swing = {name: found for name, part in parts.items() if (found := rubric_metrics.swing(part))}
        return {"swing": swing, "criteria": counts} | panel

    @classmethod
    def in_common(cls, rows: Sequence[Row]) -> list[Row]:
        """Leave a criterion that is unscored in any run out of all."""
        if len(scored(rows)) < len(rows):
            return list(rows)
        known = [all(c["verdict"] for c in same) for same in zip(*(r["checks"] for r in rows), strict=True)]
        masked = [
            row
            | rubric_metrics.graded(
                [c if ok else c | {"verdict": None} for c, ok in zip(row["checks"], known, strict=True)]
            )
            for row in rows
        ]
        lost: Row = {} if all(row["verdict"] for row in masked) else {"verdict": None}
        return [row | lost | ({"status": "unscored"} if row["score"] is None else {}) for row in masked]

    @cached_property
    def _replies(self) -> dict[str, Row]:
        if not self.settings.replies:
            return {}
        replies = files.read_replies(self.settings.replies, {item["id"] for item in self.read()})
        voters = (spec for role, spec in self.settings.judges.items() if role != "drafter")
        blind = [spec.name for spec in voters if not spec.can("see_images")]
        if blind and any("image" in replies.get(item["id"], ()) for item in self.items):
            raise InputError(
                f"{blind[0]} runs in this process, where it cannot be shown an image. "
                "Serve a vision model, and name it as openai:NAME@URL or batch:NAME."
            )
        return replies

    def _message(self, row: Row, criteria: Sequence[Row]) -> Messages:
        reply = json.dumps(row["answer"], ensure_ascii=False)
        text = self.prompts.render("rubric_judge", item={"image": None} | row, reply=reply, criteria=criteria)
        if not row.get("image"):
            return user(text)
        image = local_path(str(self.settings.replies)).parent / row["image"].replace("\\", "/")
        return user_with_image(text, files.image_url(image))

    def _cautions(self) -> Iterator[str]:
        settings = self.settings
        criteria = [criterion for item in self.items for criterion in item["criteria"]]
        if drafted := sum(criterion["drafted"] for criterion in criteria):
            yield f"{drafted} of {len(criteria)} criteria were written by a model."
        if unfound := sum(bool(c["excerpt"]) and c["kind"] == "implicit" for c in criteria):
            yield f"{unfound} criteria quote words that are not in their prompt, and count as implicit."
        if undrafted := sum(not item["criteria"] for item in self.items):
            yield f"The drafter gave no usable criteria for {undrafted} prompts, which are unscored."
        if not settings.replies and (images := sum(item["modality"] == "image" for item in self.items)):
            yield f"{images} prompts ask for an image, and are not asked; give the images with --replies."
        if settings.second_judge is None:
            yield "One judge decided alone, so how far another would agree is unknown; see --second-judge."
        elif settings.second_judge == settings.judge:
            yield "Both judges are the same model, so their agreement says little."
