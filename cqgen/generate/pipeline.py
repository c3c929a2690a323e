"""`cqgen generate`: from a survey to a folder of checked stories."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from cqgen.data.splits import split_of
from cqgen.domain.records import Dropped, Story
from cqgen.errors import CqgenError
from cqgen.generate.calibration import calibrations
from cqgen.generate.checks.checkers import open_checker
from cqgen.generate.checks.findings import Checker
from cqgen.generate.chunks import in_chunks
from cqgen.generate.funnel import cautions, cost, funnel
from cqgen.generate.identity import Namer, plan_id
from cqgen.generate.loop import Loop
from cqgen.generate.plan import CASTS, Plan, plan
from cqgen.generate.planning.names import with_names
from cqgen.generate.planning.veils import VEILS
from cqgen.generate.prepare import Prepared, prepare
from cqgen.generate.settings import GenerateSettings
from cqgen.generate.writers.interface import Writer
from cqgen.generate.writers.turns import TurnWriter
from cqgen.generate.writers.veiled import VeiledWriter
from cqgen.generate.writers.whole import WholeWriter
from cqgen.models import Model, ModelSpec, open_model
from cqgen.models.local import runtime
from cqgen.models.scale_out.cluster import Cluster, open_cluster
from cqgen.prompts import Prompts
from cqgen.report.render.html import write_report
from cqgen.stats.shortcuts import audit
from cqgen.store.hashing import digest, file_digest
from cqgen.store.runs import Changed, Run, open_run
from cqgen.store.storage import read_rows, write_json, write_rows

_CHUNK = 128
"""Pairs in one pass of the loop, for each worker."""
_WHOLE_TEMPLATES = ("write_edits", "write_repair", "write_rules", "write_story", "write_twin")
_AS_STORED = {
    "93d452edc8c259e4e7a1f4e40f65716b9ce87f8c91fccee3dc2394f39c46dcbc": (
        "226a65f1855579d4e46c5ee6f47e4e8bf6165f8a29fa44e472e37914a01a2558"
    )
}
"""Runs of format 1 name the built-in whole-story templates by a hash that took in the turn writer's too."""


def generate(settings: GenerateSettings, out: Path) -> dict[str, Any]:
    """Write and check stories into `out`, and return the content of its metrics.json."""
    with open_cluster(settings.ray, {"writer": settings.writer, "checker": settings.checker}) as cluster:
        prepared = prepare(settings, cluster)
        settings, prompts = prepared.settings, Prompts(settings.prompts)
        inputs = {
            "values": digest(prepared.statements),
            "prompts": _prompts_hash(settings, prompts),
            "casts": file_digest(CASTS),
        }
        if settings.level == "veiled":
            inputs["veils"] = file_digest(VEILS)
        with open_run(out, "generate", settings, inputs) as run:
            run.warn(*prepared.notes)
            plans = _keeping_splits(prepared, run)
            _write_missing(plans, settings, prompts, run, cluster)
            metrics = _finish(plans, settings, prompts, run)
    write_report(out)
    return metrics


def _keeping_splits(prepared: Prepared, run: Run) -> Sequence[Plan]:
    """The plans, with each statement kept in the split in which this run already has a story on it."""
    settings = prepared.settings
    used = {
        value["statement"]: row["split"]
        for row in (read_rows(run.folder / "stories.jsonl") if settings.splits else ())
        for value in (*row["values"], *row.get("dropped", ()))
    }
    if all(
        used[s.statement] == split_of(s, settings.splits) for s in prepared.statements if s.statement in used
    ):
        return prepared.plans
    declared = [
        s.model_copy(update={"split": used[s.statement]}) if s.statement in used else s
        for s in prepared.statements
    ]
    return plan(declared, settings)


def _prompts_hash(settings: GenerateSettings, prompts: Prompts) -> str:
    """Hash only this method's templates, so that a run still resumes when the other method's change."""
    if settings.level == "veiled":
        return prompts.fingerprint("veiled_", "check_turns")
    found = prompts.fingerprint(*(_WHOLE_TEMPLATES if settings.method == "whole" else ["write_"]), "check_")
    return _AS_STORED.get(found, found)


def _write_missing(
    plans: Sequence[Plan], settings: GenerateSettings, prompts: Prompts, run: Run, cluster: Cluster | None
) -> None:
    stories, failures = run.rows("stories.jsonl"), run.rows("unwritten.jsonl")
    done = {plan_id(row["id"]) for rows in (stories, failures) for row in rows}
    if extra := len(done.difference(key for one in plans for key in one.planned)):
        raise Changed(
            f"{run.folder} holds {extra} stories beyond --stories {settings.stories}; a run can only grow."
        )
    left = [one for one in plans if not done.issuperset(one.planned)]
    origin = f"model-written by {settings.writer.target}, model-labelled by {settings.checker.target}"
    size = _CHUNK * (cluster.placement.workers if cluster else 1)
    with (
        open_model(
            settings.writer if cluster else _sampling(settings, run), run, "writer", settings.seed, cluster
        ) as model,
        open_checker(settings, run, prompts, cluster) as checker,
        closing(Namer(run, stories)) as namer,
    ):
        loop = Loop(_writer(model, checker, prompts, settings), checker, settings, run.rows("history.jsonl"))

        def write(chunk: Sequence[Plan]) -> dict[str, Story | None]:
            written = loop.run(chunk)
            return {key: written.get(key) for one in chunk for key in one.planned}

        def save(written: dict[str, Story | None]) -> None:
            for key, story in namer.named(written).items():
                if key in done:
                    continue
                if story:
                    stories.append(story.model_copy(update={"origin": origin}))
                else:
                    failures.append({"id": key})

        named = with_names(left, model, prompts, settings.seed)
        in_chunks(named, write, save, [settings.writer, settings.checker], size)


def _sampling(settings: GenerateSettings, run: Run) -> ModelSpec:
    """The writer, in bfloat16 where it is faster for single lines. A run keeps the dtype that it began in."""
    spec = settings.writer
    if settings.method != "turns" or not spec.can("load_weights") or spec.dtype != "auto":
        return spec
    begun = run.manifest.models.get("writer", {}).get("dtype")
    dtype = begun or ("bfloat16" if runtime.bfloat16_is_faster(spec) else "auto")
    return spec.model_copy(update={"dtype": dtype})


def _writer(model: Model, checker: Checker, prompts: Prompts, settings: GenerateSettings) -> Writer:
    if settings.method == "turns":
        return TurnWriter(model, checker, prompts, settings)
    return (VeiledWriter if settings.level == "veiled" else WholeWriter)(model, prompts, settings)


def _finish(plans: Sequence[Plan], settings: GenerateSettings, prompts: Prompts, run: Run) -> dict[str, Any]:
    rows = list(read_rows(run.folder / "stories.jsonl"))
    for split in settings.splits:
        write_rows(run.folder / f"{split}.jsonl", (row for row in rows if row.get("split") == split))
    stories = [Story.model_validate(row) for row in rows]
    written, labelled = len(stories), sum(bool(story.values) for story in stories)
    stored = {plan_id(story.id) for story in stories}
    unwritten = [v for one in plans for key in one.planned if key not in stored for v in one.planned[key]]
    judged = [(v, not isinstance(v, Dropped)) for story in stories for v in (*story.values, *story.dropped)]
    found = funnel(judged, unwritten)
    planned = sum(len(one.planned) for one in plans)
    counts = {"planned": planned, "written": written, "with labels": labelled}
    metrics = {
        "generate": {
            "stories": counts,
            **found,
            "cost": cost(run, written),
            # Calibration measures the checks of shown stories, which veiled ones do not get.
            "calibration": calibrations.recall(run, prompts) if settings.level == "shown" else None,
            "shortcuts": audit(stories),
        }
    }
    write_json(run.folder / "metrics.json", metrics)
    if not written:
        raise CqgenError(
            f"{settings.writer.name} wrote no usable story; see {run.folder / 'history.jsonl'}. "
            "Use a more capable writer, or --set method=turns, in a new folder."
        )
    if lost := planned - written:
        run.warn(f"{lost} of {planned} stories could not be written; history.jsonl says why.")
    run.warn(*cautions(judged))
    if not found["labels"]:
        count = found["funnel"][0]["values"]
        run.warn(f"None of the {count} planned labels survived; each story's `dropped` says why.")
    return metrics
