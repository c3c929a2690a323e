"""`eval`, `regrade` and `compare`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from cqgen.cli.common import (
    STORIES_HELP,
    Adapter,
    Concurrency,
    Config,
    Excerpts,
    Limit,
    ModelName,
    Out,
    Ray,
    Seed,
    Set,
    TakesRay,
    report,
    settings_from,
)
from cqgen.errors import InputError

app = typer.Typer()


def _switch(name: str, text: str) -> Any:
    return typer.Option(name, help=text, show_default=False)


def _extra(metavar: str | None, text: str, *name: str) -> Any:
    return typer.Option(*name, metavar=metavar, help=text, show_default=False)


@app.command("eval", cls=TakesRay)
def evaluate(
    source: Annotated[
        str,
        typer.Argument(metavar="SOURCE", help=f"{STORIES_HELP} Or a companion benchmark's file or data set."),
    ],
    out: Out,
    model: ModelName = None,
    adapter: Adapter = None,
    task: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TASK",
            help="On stories: ad (default), vs, ve; these may repeat. Or one of global-mmlu, msqa, rubric.",
        ),
    ] = None,
    mode: Annotated[
        str | None,
        typer.Option(metavar="score|direct|reason", help="Default: score in process, reason on a server."),
    ] = None,
    judge: Annotated[
        str | None, typer.Option(metavar="MODEL", help="The model that grades ve, msqa or rubric.")
    ] = None,
    controls: Annotated[bool, _switch("--controls", "Also ask with no story and the wrong story.")] = False,
    excerpts: Excerpts = False,
    shots: Annotated[
        int | None, typer.Option(help="Worked examples. AD: 0 (default) or 1. Global-MMLU: 5 by default.")
    ] = None,
    free_form: Annotated[bool, _switch("--free-form", "AD: reason freely, with no set form.")] = False,
    every_order: Annotated[bool, _switch("--every-order", "AD: also ask with the scale reversed.")] = False,
    distractors: Annotated[str | None, _extra("matched|paper", "VS: the draw. Default: matched.")] = None,
    vs_formula: Annotated[
        str | None, _extra("capped|paper", "VS: the paper's recall pays for extra picks. Default: capped.")
    ] = None,
    hard: Annotated[bool, _switch("--hard-distractors", "VS: list rival attitudes too.")] = False,
    hide_count: Annotated[bool, _switch("--hide-count", "VS: do not say how many are held.")] = False,
    max_tokens: Annotated[
        int | None, typer.Option(help="The longest reply. Default: by task and mode.")
    ] = None,
    language: Annotated[list[str] | None, _extra("CODE", "Keep only this language. May repeat.")] = None,
    template: Annotated[
        str | None, _extra("chat|harness", "Global-MMLU: harness is lm-evaluation-harness's prompt.")
    ] = None,
    dev: Annotated[str | None, _extra("SOURCE", "Global-MMLU: where the worked examples are.")] = None,
    calibration: Annotated[bool, _extra(None, "MSQA: also ask with a confidence.", "--calibration")] = False,
    samples: Annotated[int | None, _extra("N", "MSQA: also draw N replies, for best and worst of N.")] = None,
    passages: Annotated[
        str | None, _extra("FILE", "MSQA: also ask with passages retrieved from these.")
    ] = None,
    second_judge: Annotated[str | None, _extra("MODEL", "Rubric: votes beside --judge.")] = None,
    arbiter: Annotated[str | None, _extra("MODEL", "Rubric: votes where the two judges differ.")] = None,
    drafter: Annotated[
        str | None, _extra("MODEL", "Rubric: writes missing criteria. Default: the judge.")
    ] = None,
    replies: Annotated[str | None, _extra("FILE", "Rubric: judge these, in place of --model.")] = None,
    concurrency: Concurrency = None,
    ray: Ray = None,
    limit: Limit = None,
    seed: Seed = None,
    config: Config = None,
    changes: Set = None,
) -> None:
    """Score a model on stories or on a companion benchmark, with intervals and controls."""
    from cqgen.eval import runner

    if not (model or replies or config or changes):
        raise InputError("name the model to evaluate with --model MODEL.")
    judges = {"judge": judge, "second_judge": second_judge, "arbiter": arbiter, "drafter": drafter}
    flags = {
        "model.name": model,
        "model.adapter": adapter,
        "model.concurrency": None if replies else concurrency,
        **{f"{role}.name": name for role, name in judges.items()},
        **{f"{role}.concurrency": concurrency for role, name in judges.items() if name},
        "mode": mode,
        "controls": controls or None,
        "excerpts": excerpts or None,
        "shots": shots,
        "free_form": free_form or None,
        "every_order": every_order or None,
        "distractors": distractors,
        "vs_formula": vs_formula,
        "hard_distractors": hard or None,
        "hide_count": hide_count or None,
        "max_tokens": max_tokens,
        "limit": limit,
        "seed": seed,
        "ray.address": ray,
        "languages": language or None,
        "template": template,
        "dev": dev,
        "calibration": calibration or None,
        "samples": samples,
        "passages": passages,
        "replies": replies,
    }
    runner.evaluate(_settings(source, task or [], config, changes, flags), out)
    report(out)


def _settings(
    source: str, tasks: list[str], config: Path | None, changes: list[str] | None, flags: dict[str, Any]
) -> Any:
    """The task decides which settings there are."""
    from cqgen.data.files.tables import read_mapping
    from cqgen.eval.benchmarks.companion_settings import SHAPES
    from cqgen.eval.settings import EvalSettings
    from cqgen.tasks import TASKS

    if not tasks and config and (named := str(read_mapping(config).get("task"))) in SHAPES:
        tasks = [named]
    if unknown := [name for name in tasks if name not in TASKS and name not in SHAPES]:
        raise InputError(f"--task {unknown[0]} is unknown. The tasks: {', '.join([*TASKS, *SHAPES])}.")
    companion = next((name for name in tasks if name in SHAPES), None)
    if companion and len(set(tasks)) > 1:
        raise InputError(f"task {companion} has a source of its own. Run it by itself, with its own --out.")
    shape: Any = SHAPES[companion] if companion else EvalSettings
    for key, value in flags.items():
        if value is not None and (field := key.partition(".")[0]) not in shape.model_fields:
            flag = "language" if field == "languages" else field.replace("_", "-")
            raise InputError(
                f"--{flag} does not apply to task {', '.join(tasks) or 'ad'}. Leave it out, or change --task."
            )
    own = {"source": source, "task": companion} if companion else {"stories": source, "tasks": tasks or None}
    return settings_from(shape, config, changes, flags | own)


@app.command()
def regrade(run: Annotated[Path, typer.Argument(metavar="RUN", help="An eval folder.")], out: Out) -> None:
    """Grade an evaluation's saved replies again, with no model."""
    from cqgen.eval.results.regrade import regrade

    regrade(run, out)
    report(out)


@app.command()
def compare(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN RUN...", help="Eval folders, 'before' first.")],
    out: Out,
    ranks: Annotated[
        str | None,
        typer.Option(
            metavar="FILE", help="Set the runs' ranks against another benchmark's: columns run, score."
        ),
    ] = None,
) -> None:
    """Say whether evaluations of the same items differ by more than noise."""
    from cqgen.eval.results.compare import compare

    compare(runs, out, ranks)
    report(out)
