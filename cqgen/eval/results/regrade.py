"""`cqgen regrade`: read a finished run's saved replies again, with no model."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from cqgen.console import note
from cqgen.errors import InputError
from cqgen.eval import cautions
from cqgen.eval.answers import CONTROLS, PREDICTIONS, grade
from cqgen.eval.benchmarks.companion_settings import GlobalMmluSettings
from cqgen.eval.benchmarks.global_mmlu.benchmark import GlobalMmlu
from cqgen.eval.catalogue import tasks_for
from cqgen.eval.results.finished import Finished, read_finished
from cqgen.eval.runner import STORIES, write_metrics
from cqgen.eval.settings import EvalSettings
from cqgen.prompts import Prompts
from cqgen.report.render.html import write_report
from cqgen.settings import Settings
from cqgen.store.hashing import digest
from cqgen.store.runs import MANIFEST, open_run, read_manifest
from cqgen.store.storage import Row, write_rows
from cqgen.tasks.benchmark import Benchmark


def regrade(source: Path, out: Path) -> dict[str, Any]:
    """Write a new evaluation folder from the replies in `source`, and return its metrics."""
    old = read_finished(source)
    if out.resolve() == source.resolve() or (
        (out / MANIFEST).exists() and "replies" not in read_manifest(out).inputs
    ):
        raise InputError(f"{out} holds a run that regrading would overwrite. Choose a new --out.")
    settings, tasks = _graders(old)
    wanted = [
        row
        for row in old.controls
        if old.manifest.config["every_order" if row["control"] == "reversed" else "controls"]
    ]
    rows, controls = ([grade(tasks[row["task"]], row) for row in part] for part in (old.rows, wanted))
    changed = sum(
        (was["answer"], was["status"]) != (now["answer"], now["status"])
        for was, now in zip(old.rows, rows, strict=True)
    )
    with open_run(out, "eval", settings, old.manifest.inputs | {"replies": digest(old.rows)}) as run:
        stale = set(cautions.about_results(old.metrics))
        run.manifest.models = old.manifest.models
        run.manifest.notes = [message for message in old.manifest.notes if message not in stale]
        summary = (
            f"Graded again from the replies in {source}: {changed} of {len(rows)} items read differently."
        )
        note(summary)
        run.note(summary)
        for kind, before, after in (("items", old.rows, rows), ("controls", wanted, controls)):
            if lost := _lost_readings(before, after):
                run.warn(
                    f"{lost} of {len(after)} {kind} had an answer in {source} and now have no clear one, so "
                    "they count as wrong. To have them asked again, repeat `cqgen eval` with a new --out."
                )
        if old.stories:
            write_rows(out / STORIES, old.stories)
        write_rows(out / PREDICTIONS, rows)
        if controls:
            write_rows(out / CONTROLS, controls)
        metrics = write_metrics(run, tasks, rows, controls)
    write_report(out)
    return metrics


def _lost_readings(before: Sequence[Row], after: Sequence[Row]) -> int:
    pairs = zip(before, after, strict=True)
    return sum(was["answer"] is not None and now["answer"] is None for was, now in pairs)


def _graders(run: Finished) -> tuple[Settings, Mapping[str, Benchmark]]:
    # A run that does not record the setting asked no follow-up, and regrading asks none.
    config, where = {"ask_again": False} | run.manifest.config, str(run.folder / MANIFEST)
    if "task" not in config:
        settings = EvalSettings.parse({"distractors": "paper"} | config, where)
        return settings, tasks_for(run.stories, run.stories, settings, Prompts())
    if config["task"] != GlobalMmlu.name:
        raise InputError(
            f"a judge graded {run.folder}, so there is no parser to run again. For another judge, repeat "
            "`cqgen eval` with a new --out."
        )
    task = GlobalMmlu(GlobalMmluSettings.parse(config, where), Prompts())
    return task.settings, {task.name: task}
