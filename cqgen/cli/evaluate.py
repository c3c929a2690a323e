"""`eval`, `regrade` and `compare`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from cqgen.cli.common import Config, DryRun, Out, OutUnlessDry, Set, folder_or_forecast, report, with_settings
from cqgen.errors import InputError

app = typer.Typer()


def _read(shape: Any, given: dict[str, Any], config: Config = None, changes: Set = None) -> Any:
    """Read the settings of the task: a companion benchmark has a class of its own, in place of `shape`."""
    from cqgen.cli.flags import flags_of, read_settings
    from cqgen.data.files.tables import read_mapping
    from cqgen.eval.benchmarks.companion_settings import SHAPES
    from cqgen.tasks import TASKS

    tasks = given.get("--task", [])
    if not tasks and config and (named := str(read_mapping(config).get("task"))) in SHAPES:
        tasks = [named]
    if unknown := [name for name in tasks if name not in TASKS and name not in SHAPES]:
        raise InputError(f"--task {unknown[0]} is unknown. The tasks: {', '.join([*TASKS, *SHAPES])}.")
    companion = next((name for name in tasks if name in SHAPES), None)
    if companion and len(set(tasks)) > 1:
        raise InputError(f"task {companion} has a source of its own. Run it by itself, with its own --out.")
    if companion:
        given.pop("--task", None)
        shape, changes = SHAPES[companion], [f"task={companion}", *(changes or [])]
    if stray := [flag for flag in given if flag not in flags_of(shape)]:
        raise InputError(
            f"{stray[0]} does not apply to task {', '.join(tasks) or 'ad'}. Leave it out, or change --task."
        )
    return read_settings(shape, given, config, changes)


@with_settings(
    app, "cqgen.eval.settings:EvalSettings", "cqgen.eval.benchmarks.companion_settings:SHAPES", read=_read
)
def eval_(settings: Any, out: OutUnlessDry = None, dry_run: DryRun = False) -> None:
    """Score a model on stories or on a companion benchmark, with intervals and controls."""
    from cqgen.eval.runner import evaluate

    out = folder_or_forecast(settings, out, dry_run)
    evaluate(settings, out)
    report(out)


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
