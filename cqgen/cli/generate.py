"""`values`, `generate`, `check` and `calibrate`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from cqgen.cli.common import (
    MODEL_HELP,
    Concurrency,
    Config,
    Limit,
    Out,
    Ray,
    Seed,
    Set,
    StoriesSource,
    TakesRay,
    report,
    settings_from,
)
from cqgen.errors import InputError

app = typer.Typer()

SOURCE_HELP = "A survey file, a hub data set, bank or bank:CATEGORY."
Writer = Annotated[str | None, typer.Option(metavar="MODEL", help=MODEL_HELP)]
Checker = Annotated[str | None, typer.Option(metavar="MODEL", help="As a writer, or nli:NAME_OR_DIR.")]
Votes = Annotated[int | None, typer.Option(help="Votes on each check. Default: 3; in calibrate, 1.")]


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


def _only(flag: str, given: list[str] | None) -> str | None:
    """The one value of a flag that people may repeat, and whose last value would then win in silence."""
    if given and len(set(given)) > 1:
        raise InputError(
            f"a run takes one {flag}, not {' and '.join(given)}. Generate each into a folder of its own; "
            "`cqgen export` joins them."
        )
    return given[0] if given else None


@app.command(cls=TakesRay)
def generate(
    out: Annotated[Path | None, typer.Option(help="The run folder. The same command resumes it.")] = None,
    stories: Annotated[int | None, typer.Option(help="How many, twins included. More extends a run.")] = None,
    source: Annotated[list[str] | None, typer.Option("--values", metavar="SOURCE", help=SOURCE_HELP)] = None,
    regime: Annotated[
        list[str] | None,
        typer.Option(metavar="random|category|multiple", help="Default: random. May repeat."),
    ] = None,
    language: Annotated[
        list[str] | None, typer.Option(help="A tag such as zh or en-NG. Default: en.")
    ] = None,
    writer: Writer = None,
    checker: Checker = None,
    votes: Votes = None,
    split: Annotated[bool, typer.Option("--split", help="Split 60/10/30, with statements apart.")] = False,
    twins: Annotated[bool | None, typer.Option("--twins/--no-twins", help="Default: twins.")] = None,
    keep: Annotated[
        bool, typer.Option("--keep-unrecovered", help="Keep labels that fail only the blind reading.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show prompts and estimates; ask no model.")
    ] = False,
    concurrency: Concurrency = None,
    ray: Ray = None,
    seed: Seed = None,
    config: Config = None,
    changes: Set = None,
) -> None:
    """Write stories that hold survey values, and keep the labels that pass the checks."""
    from cqgen.generate.settings import SPLITS, GenerateSettings

    if stories is None and not (config or changes):
        raise InputError("say how many stories to write with --stories N.")
    flags = {
        "stories": stories,
        "values": _only("--values", source),
        "regime": regime or None,
        "language": _only("--language", language),
        "writer.name": writer,
        "checker.name": checker,
        "votes": votes,
        "splits": dict(SPLITS) if split else None,
        "twins": twins,
        "require_recovered": False if keep else None,
        "seed": seed,
        "ray.address": ray,
    }
    settings = settings_from(GenerateSettings, config, changes, flags).with_concurrency(concurrency)
    if dry_run:
        from cqgen.generate.preview import preview

        print(preview(settings))
        return
    if out is None:
        raise InputError("name a folder for the stories with --out DIR.")
    from cqgen.generate import pipeline

    pipeline.generate(settings, out)
    report(out)


@app.command()
def check(
    stories: StoriesSource,
    out: Out,
    checker: Checker = None,
    votes: Votes = None,
    concurrency: Concurrency = None,
    limit: Limit = None,
    seed: Seed = None,
    config: Config = None,
    changes: Set = None,
) -> None:
    """Run the checks on stories, and write every value back with its verdicts."""
    from cqgen.generate.check import check
    from cqgen.generate.settings import CheckSettings

    flags = {"stories": stories, "checker.name": checker, "votes": votes, "limit": limit, "seed": seed}
    check(settings_from(CheckSettings, config, changes, flags).with_concurrency(concurrency), out)
    report(out)


@app.command()
def calibrate(
    out: Out,
    checker: Checker = None,
    stories: Annotated[
        list[str] | None,
        typer.Option(metavar="STORIES", help="Sound twins to plant in. Default: the starter's."),
    ] = None,
    writer: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Words the explicit defects; needed with --stories.")
    ] = None,
    defects: Annotated[int | None, typer.Option(help="How many of each kind. Default: 40.")] = None,
    votes: Votes = None,
    concurrency: Concurrency = None,
    seed: Seed = None,
    config: Config = None,
    changes: Set = None,
) -> None:
    """Plant defects in sound stories, and measure a checker's catch and false-alarm rates."""
    from cqgen.generate.calibration.calibrate import calibrate
    from cqgen.generate.settings import CalibrateSettings

    flags = {
        "checker.name": checker,
        "stories": stories or None,
        "writer.name": writer,
        "defects": defects,
        "votes": votes,
        "seed": seed,
    }
    calibrate(settings_from(CalibrateSettings, config, changes, flags).with_concurrency(concurrency), out)
    report(out)
