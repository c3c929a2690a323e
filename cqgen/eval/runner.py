"""`cqgen eval`: ask a model a benchmark's questions, and write its predictions, metrics and report."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from cqgen.console import note
from cqgen.eval import cautions
from cqgen.eval.answers import CONTROLS, Answers
from cqgen.eval.benchmarks.companion import Companion
from cqgen.eval.benchmarks.companion_settings import CompanionSettings
from cqgen.eval.metrics import summarise
from cqgen.eval.plan import plan_for
from cqgen.eval.settings import EvalSettings
from cqgen.models import open_model
from cqgen.models.scale_out.cluster import open_cluster
from cqgen.models.spec import FINDER, ModelSpec, sharing_the_gpu
from cqgen.prompts import Prompts
from cqgen.reader.reader import open_reader
from cqgen.report.render.html import write_report
from cqgen.store.runs import MANIFEST, Run, open_run, read_manifest
from cqgen.store.storage import Row, read_rows, write_json, write_rows
from cqgen.tasks.benchmark import Benchmark

STORIES = "stories.jsonl"
METRICS = "metrics.json"
_CONTROL_SETTINGS = {
    "controls": ("no_story", "wrong_story"),
    "every_order": ("reversed",),
    "calibration": ("confidence",),
    "samples": ("sample",),
}


def evaluate(settings: EvalSettings | CompanionSettings, out: Path) -> dict[str, Any]:
    """Run or resume an evaluation in `out`, and return the content of its metrics.json."""
    settings = settings.model_copy(update={"mode": settings.chosen_mode})
    settings = _with_finished_controls(settings, out)
    plan = plan_for(settings)
    specs = ({"model": settings.model} if settings.model else {}) | plan.judges
    # A judged companion has no such setting: whatever it replies is its answer.
    ask_again = Prompts(settings.prompts) if getattr(settings, "ask_again", False) else None
    inputs = dict(plan.inputs)
    if ask_again and (own := ask_again.fingerprint("ask_again")) != Prompts().fingerprint("ask_again"):
        inputs["the follow-up prompt"] = own
    with open_run(out, "eval", settings, inputs) as run, ExitStack() as stack:
        cluster = stack.enter_context(open_cluster(settings.ray, specs))
        # Opening a model loads no weights. It does refuse one that is not the model of the earlier rows.
        models = {
            role: stack.enter_context(open_model(spec, run, role, settings.seed, cluster))
            for role, spec in sharing_the_gpu(specs).items()
        }
        judges = {role: models[role] for role in plan.judges}
        extra = sum("control" in query.row for query in plan.queries.values())
        controls = f" and {extra} controls" if extra else ""
        stories = f" on {len(plan.stories)} stories" if plan.stories else ""
        note(f"eval: {len(plan.queries) - extra} items{controls}{stories}, in mode {settings.mode}")
        run.warn(*plan.notes)
        for task in plan.tasks.values():
            if isinstance(task, Companion):
                task.prepare(run, judges)
            run.warn(*task.notes)
        answers = Answers(run, plan, ask_again)
        if isinstance(settings, EvalSettings) and settings.model.can("judge_entailment"):
            answers.read(open_reader(models["model"], settings.finder or ModelSpec(name=FINDER), run))
        else:
            answers.collect(models.get("model"), judges)
        if plan.stories:
            write_rows(out / STORIES, plan.stories)
        metrics = write_metrics(run, plan.tasks, *answers.finish())
    write_report(out)
    return metrics


def _with_finished_controls(
    settings: EvalSettings | CompanionSettings, out: Path
) -> EvalSettings | CompanionSettings:
    """Controls that are paid for stay in the results. Unfinished ones go on only if they are asked for."""
    if not (out / MANIFEST).is_file() or not (out / CONTROLS).is_file():
        return settings
    earlier = read_manifest(out).config
    done = {row.get("id") for row in read_rows(out / CONTROLS)}
    for name, control in _CONTROL_SETTINGS.items():
        if earlier.get(name) and name in type(settings).model_fields and not getattr(settings, name):
            wider = settings.model_copy(update={name: earlier[name]})
            queries = plan_for(wider).queries
            if all(key in done for key, query in queries.items() if query.row.get("control") in control):
                settings = wider
    return settings


def write_metrics(
    run: Run, tasks: Mapping[str, Benchmark], rows: Sequence[Row], controls: Sequence[Row]
) -> dict[str, Any]:
    """Write metrics.json, warn about what it shows, and return its content."""
    metrics = {
        name: summarise(task, *([row for row in part if row["task"] == name] for part in (rows, controls)))
        for name, task in tasks.items()
    }
    write_json(run.folder / METRICS, metrics)
    run.warn(*cautions.about_results(metrics))
    return metrics
