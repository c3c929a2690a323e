"""`values`, `generate`, `check` and `calibrate`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from cqgen.cli.common import Out, report, with_settings
from cqgen.errors import InputError

app = typer.Typer()

SOURCE_HELP = "A survey file, a hub data set, bank or bank:CATEGORY."


@app.command()
def values(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help=SOURCE_HELP)] = "bank",
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON list.")] = False,
) -> None:
    """Show how a survey is read."""
    from cqgen.data.surveys import load_statements

    statements = load_statements(source)
    if as_json:
        rows = [
            statement.model_dump(include={"statement", "options", "category"}) for statement in statements
        ]
        print(json.dumps(rows, ensure_ascii=False, indent=2))
        return
    for statement in statements:
        category = f"[{statement.category}] " if statement.category else ""
        print(f"{category}{statement.statement}\n    {' | '.join(statement.options)}")
    print(f"\n{len(statements)} statements")


@with_settings(app, "cqgen.generate.settings:GenerateSettings")
def generate(
    settings: Any,
    out: Annotated[Path | None, typer.Option(help="The run folder. The same command resumes it.")] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show prompts and estimates; ask no model.")
    ] = False,
) -> None:
    """Write stories that hold survey values, and keep the labels that pass the checks."""
    if dry_run:
        from cqgen.generate.preview import preview

        print(preview(settings))
        return
    if out is None:
        raise InputError("name a folder for the stories with --out DIR.")
    from cqgen.generate import pipeline

    pipeline.generate(settings, out)
    report(out)


@with_settings(app, "cqgen.generate.settings:CheckSettings")
def check(settings: Any, out: Out) -> None:
    """Run the checks on stories, and write every value back with its verdicts."""
    from cqgen.generate.check import check

    check(settings, out)
    report(out)


@with_settings(app, "cqgen.generate.settings:CalibrateSettings")
def calibrate(settings: Any, out: Out) -> None:
    """Plant defects in sound stories, and measure a checker's catch and false-alarm rates."""
    from cqgen.generate.calibration.calibrate import calibrate

    calibrate(settings, out)
    report(out)
