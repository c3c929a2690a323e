"""`eval`, `regrade` and `compare`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from cqgen.cli.common import Config, DryRun, Out, OutUnlessDry, Set, folder_or_forecast, report, with_settings
from cqgen.errors import InputError, WaitingForBatch

app = typer.Typer()


Models = Annotated[
    list[str] | None,
    typer.Option("--model", metavar="MODEL", help="The model to evaluate. Repeat it to rank several."),
]
Adapters = Annotated[
    list[Path] | None,
    typer.Option("--adapter", metavar="DIR", help="A PEFT adapter folder to put on the one model."),
]
Names = Annotated[
    list[str] | None,
    typer.Option("--name", metavar="NAME", help="What to call a run. Give one for each, in their order."),
]
Arms = Annotated[
    list[str] | None,
    typer.Option(
        "--arm", metavar="NAME=RUN,RUN", help="Rank these runs, by name, as seeds of one recipe. May repeat."
    ),
]


def _read(
    shape: Any,
    given: dict[str, Any],
    model: Models = None,
    adapter: Adapters = None,
    names: Names = None,
    arms: Arms = None,
    config: Config = None,
    changes: Set = None,
) -> Any:
    """Read the settings of one model, or a `Board` of several."""
    from cqgen.cli.flags import with_flags
    from cqgen.cli.several_models import arms_of, read_each
    from cqgen.data.files.tables import read_mapping

    data, source = read_mapping(config) if config else {}, str(config or "settings")
    shape, changes = _shape_of_task(shape, given, data, changes or [])
    if adapter:
        if len(set(adapter)) > 1:
            raise InputError(
                "--adapter takes one folder. To rank several, list them under `models` in a config."
            )
        given["--adapter"] = adapter[0]
    if len(model or ()) > 1 or "models" in data:
        from cqgen.eval.results.leaderboard import board_of

        runs, called = read_each(shape, data, given, changes, source)
        return board_of(runs, names or called, arms_of(arms))
    if names or arms:
        raise InputError("--name and --arm are for several models. Repeat --model, or leave them out.")
    if model:
        given["--model"] = model[0]
    return shape.parse(with_flags(data, shape, given, changes), source)


def _shape_of_task(
    shape: Any, given: dict[str, Any], data: dict[str, Any], changes: list[str]
) -> tuple[Any, list[str]]:
    """Return the settings class and the changes: a companion benchmark has its own in place of `shape`."""
    from cqgen.cli.flags import flags_of
    from cqgen.eval.benchmarks.companion_settings import SHAPES
    from cqgen.tasks import TASKS

    tasks = given.get("--task", [])
    if not tasks and (named := str(data.get("task"))) in SHAPES:
        tasks = [named]
    if unknown := [name for name in tasks if name not in TASKS and name not in SHAPES]:
        raise InputError(f"--task {unknown[0]} is unknown. The tasks: {', '.join([*TASKS, *SHAPES])}.")
    companion = next((name for name in tasks if name in SHAPES), None)
    if companion and len(set(tasks)) > 1:
        raise InputError(f"task {companion} has a source of its own. Run it by itself, with its own --out.")
    if companion:
        given.pop("--task", None)
        shape, changes = SHAPES[companion], [f"task={companion}", *changes]
    if stray := [flag for flag in given if flag not in flags_of(shape)]:
        raise InputError(
            f"{stray[0]} does not apply to task {', '.join(tasks) or 'ad'}. Leave it out, or change --task."
        )
    return shape, changes


@with_settings(
    app, "cqgen.eval.settings:EvalSettings", "cqgen.eval.benchmarks.companion_settings:SHAPES", read=_read
)
def eval_(settings: Any, out: OutUnlessDry = None, dry_run: DryRun = False) -> None:
    """Score a model, or rank several, on stories or a companion benchmark, with intervals and controls."""
    from cqgen.eval.results.leaderboard import Board
    from cqgen.eval.runner import evaluate

    if isinstance(settings, Board):
        _rank(settings, out, dry_run)
        return
    out = folder_or_forecast(settings, out, dry_run)
    evaluate(settings, out)
    report(out)


def _rank(board: Any, out: Path | None, dry_run: bool) -> None:
    from cqgen.eval.results.compare import COMPARISON
    from cqgen.eval.results.leaderboard import ModelsFailed, leaderboard
    from cqgen.eval.results.names import folder_name

    if dry_run:
        from cqgen.experiment.forecast.show import show_forecast

        for name, settings in board.runs.items():
            print(f"\n== {name}")
            show_forecast(settings, out and out / folder_name(name))
        return
    out = folder_or_forecast(board, out, dry_run)
    try:
        leaderboard(board, out)
    except (ModelsFailed, WaitingForBatch):
        if (out / COMPARISON).is_file():
            report(out)
        raise
    report(out)


@app.command()
def regrade(run: Annotated[Path, typer.Argument(metavar="RUN", help="An eval folder.")], out: Out) -> None:
    """Grade an evaluation's saved replies again, with no model."""
    from cqgen.eval.results.regrade import regrade

    regrade(run, out)
    report(out)


@app.command()
def compare(
    runs: Annotated[
        list[Path], typer.Argument(metavar="RUN RUN...", help="Eval folders, any baseline first.")
    ],
    out: Out,
    ranks: Annotated[
        str | None,
        typer.Option(
            metavar="FILE", help="Set the runs' ranks against another benchmark's: columns run, score."
        ),
    ] = None,
    names: Names = None,
    arms: Arms = None,
) -> None:
    """Rank evaluations of the same items, and say whether they differ by more than noise."""
    from cqgen.cli.several_models import arms_of
    from cqgen.eval.results.compare import compare

    compare(runs, out, ranks, names, arms_of(arms))
    report(out)
