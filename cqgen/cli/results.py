"""`report`."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def report(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="Any run folder.")],
    full: Annotated[bool, typer.Option("--full", help="Print every slice and confusion matrix too.")] = False,
    csv: Annotated[Path | None, typer.Option(metavar="DIR", help="Write each table as a CSV file.")] = None,
    markdown: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write all tables as Markdown.")
    ] = None,
    latex: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write all tables and the methods as LaTeX.")
    ] = None,
    figures: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Draw scores and training curves as PDF and PNG.")
    ] = None,
) -> None:
    """Print a run's tables, and write its report.html."""
    from cqgen.report.render.export import write_csv, write_figures, write_latex, write_markdown
    from cqgen.report.render.pages import write_page
    from cqgen.report.render.terminal import show

    show(run, full=full)
    print(f"\nReport: {write_page(run)}")
    if csv:
        print(f"CSV: {len(write_csv(run, csv))} files in {csv}")
    if markdown:
        print(f"Markdown: {write_markdown(run, markdown)}")
    if latex:
        print(f"LaTeX: {write_latex(run, latex)}")
    if figures:
        print(f"Figures: {len(write_figures(run, figures))} files in {figures}")
