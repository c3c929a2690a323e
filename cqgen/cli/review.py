"""`review export`, `review score` and `export`."""

import json
from pathlib import Path
from typing import Annotated

import typer

STORIES_HELP = "A file, a run folder, a hub data set, or starter:train, starter:validation, starter:test."

app = typer.Typer()
review = typer.Typer(help="Have people label blind sheets, and score their answers.", no_args_is_help=True)
app.add_typer(review, name="review")


@review.command("export")
def review_export(
    source: Annotated[
        str, typer.Argument(metavar="SOURCE", help=f"{STORIES_HELP} For judge and rubric, an eval run.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder for the sheet and its key.")],
    task: Annotated[
        str,
        typer.Option(
            metavar="ad|vs|checks|judge|rubric",
            help="Attitude detection, value selection, a checker's three checks, a VE judge's "
            "decisions, or a rubric's verdicts.",
        ),
    ] = "ad",
    limit: Annotated[int | None, typer.Option(help="Show a seeded subset of this many stories.")] = None,
    both_twins: Annotated[bool, typer.Option("--both-twins", help="Show both stories of a pair.")] = False,
    seed: Annotated[int, typer.Option(help="Decides every random choice.")] = 0,
) -> None:
    """Write a blind sheet, as xlsx and CSV, and its answer key."""
    from cqgen.review.key import KEY
    from cqgen.review.prepare import SHEETS, prepare

    key = prepare(source, out, task, limit, seed, both_twins)
    print(f"{len(key.questions)} questions on {len(key.stories)} stories.")
    print(f"Give each person a copy of {out / SHEETS[0]} or {out / SHEETS[1]}, but not {out / KEY}.")
    print(f"Then: cqgen review score {out} SHEET...")


@review.command("score")
def review_score(
    key: Annotated[Path, typer.Argument(metavar="KEY", help="The folder of `review export`, or its key.")],
    sheets: Annotated[list[Path], typer.Argument(metavar="SHEET...", help="One filled sheet a person.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")] = False,
) -> None:
    """Give people's own scores, and their agreement with each other and with the key."""
    from cqgen.review.score import score
    from cqgen.review.tables import show

    result = score(key, sheets)
    if as_json:
        print(json.dumps(result, indent=2, allow_nan=False))
    else:
        show(result, key)


@app.command()
def export(
    sources: Annotated[list[str], typer.Argument(metavar="STORIES...", help=STORIES_HELP)],
    out: Annotated[Path, typer.Option(help="A new file for jsonl, else a new folder.")],
    form: Annotated[
        str,
        typer.Option(
            "--format",
            metavar="jsonl|hf|cqbench",
            help="One JSONL file, a Hugging Face data set with a card, or CQ-Bench's files.",
        ),
    ] = "jsonl",
    seed: Annotated[int, typer.Option(help="cqbench: draws the candidates of value selection.")] = 0,
) -> None:
    """Write stories in a form that other tools read."""
    from cqgen.data.export.formats import export
    from cqgen.review.items import items_by_story

    stories = export(sources, form, out, lambda stories: items_by_story("vs", stories, seed))
    print(f"Wrote {len(stories)} stories to {out}.")
