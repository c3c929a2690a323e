"""`infer`."""

from typing import Any

import typer

from cqgen.cli.common import Out, report, with_settings

app = typer.Typer()


@with_settings(app, "cqgen.infer.settings:InferSettings")
def infer(settings: Any, out: Out) -> None:
    """Read the attitudes in conversations that have no labels."""
    from cqgen.infer.runner import infer

    infer(settings, out)
    report(out)
    print(f"Attitudes: {out / 'attitudes.jsonl'} and {out / 'attitudes.csv'}")
