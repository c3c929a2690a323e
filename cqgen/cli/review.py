"""`review export`, `review score`, `review apply` and `export`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from cqgen.cli.common import with_settings
from cqgen.errors import InputError

STORIES_HELP = "A file, a run folder, a hub data set, or starter:train, starter:validation, starter:test."

app = typer.Typer()
review = typer.Typer(
    help="Have people label blind sheets; score and apply their answers.", no_args_is_help=True
)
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
    language: Annotated[str | None, typer.Option(metavar="TAG", help="Show only this language.")] = None,
) -> None:
    """Write a blind sheet, as xlsx and CSV, and its answer key."""
    from cqgen.review.key import KEY
    from cqgen.review.prepare import SHEETS, prepare

    key = prepare(source, out, task, limit, seed, both_twins, language)
    print(f"{len(key.questions)} questions on {len(key.stories)} stories.")
    print(f"Give each person a copy of {out / SHEETS[0]} or {out / SHEETS[1]}, but not {out / KEY}.")
    print(f"Then: cqgen review score {out} SHEET...")


@review.command("score")
def review_score(
    key: Annotated[Path, typer.Argument(metavar="KEY", help="The folder of `review export`, or its key.")],
    sheets: Annotated[list[Path], typer.Argument(metavar="SHEET...", help="One filled sheet a person.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")] = False,
) -> None:
    """Give people's scores and agreement, the labels that they answered against, and their comments."""
    from cqgen.review.score import score
    from cqgen.review.tables import show

    result = score(key, sheets)
    if as_json:
        print(json.dumps(result, indent=2, allow_nan=False))
    else:
        show(result, key)


@review.command("apply")
def review_apply(
    key: Annotated[Path, typer.Argument(metavar="REVIEW", help="The folder of `review export`, or its key.")],
    sheets: Annotated[list[Path], typer.Argument(metavar="SHEET...", help="One filled sheet a reviewer.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="A new JSONL file for the corrected set.")],
    stories: Annotated[
        str | None,
        typer.Option(metavar="SOURCE", help="The reviewed set, if it has moved, or a corrected copy of it."),
    ] = None,
    min_votes: Annotated[int, typer.Option(help="Leave a label as it is if fewer reviewers answered.")] = 1,
    drop_only: Annotated[
        bool, typer.Option("--drop-only", help="Drop labels instead of correcting.")
    ] = False,
    people: Annotated[
        bool, typer.Option("--people", help="People filled in the sheets that do not say who did.")
    ] = False,
) -> None:
    """Write the set with its labels corrected or dropped, and a log of who said what.

    More than half of those who answered on a label decide: it is confirmed, corrected to their answer, or
    rejected and dropped. With no such majority it is dropped.
    """
    from cqgen.review.apply import apply
    from cqgen.review.rule import Rule
    from cqgen.review.tables import show_applied

    show_applied(apply(key, sheets, out, Rule(min_votes, drop_only), stories, people), out)


@with_settings(app, "cqgen.eval.export.settings:ExportSettings")
def export(
    settings: Any,
    out: Annotated[Path, typer.Option(help="A new file for jsonl and inspect (.py), else a new folder.")],
    form: Annotated[
        str,
        typer.Option(
            "--format",
            metavar="jsonl|hf|cqbench|trl|lm-eval|inspect",
            help="The stories: one JSONL file, a Hugging Face data set with a card, or CQ-Bench's files. "
            "Or eval's prompts: data for TRL, or tasks for lm-evaluation-harness or inspect_ai.",
        ),
    ] = "jsonl",
) -> None:
    """Write stories, or the prompts that eval makes of them, in a form that other tools read."""
    from cqgen.data.export.formats import FORMATS, export
    from cqgen.eval.export.tools import TOOLS, export_for
    from cqgen.review.items import items_by_story

    if form in TOOLS:
        written = export_for(form, settings, out)
        print(f"Wrote {written.items} items to {out}.\n{written.usage}")
    elif form in FORMATS:
        settings.refuse(settings.model_fields_set - {"stories", "seed"}, form)
        stories = export(settings.stories, form, out, lambda some: items_by_story("vs", some, settings.seed))
        print(f"Wrote {len(stories)} stories to {out}.")
    else:
        raise InputError(f"--format {form} is unknown. Choose one of {', '.join([*FORMATS, *TOOLS])}.")
