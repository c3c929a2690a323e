"""The command line: parse, call one function, print. Commands import what they need when they run."""

import atexit
import gc
import os
import sys
from typing import Annotated

import typer

from cqgen.cli import evaluate, experiment, generate, infer, results, review, train
from cqgen.errors import CqgenError

app = typer.Typer(
    help="Generate, evaluate and train on conversations whose values nobody states.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _group in (experiment, generate, evaluate, train, infer, results, review):
    app.add_typer(_group.app)


@app.callback(invoke_without_command=True)
def _options(version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False) -> None:
    if version:
        from importlib import metadata

        print(f"cqgen {metadata.version('cqgen')}")
        raise typer.Exit


def main() -> None:
    """Run the command line. A known failure prints one line, and exits with its status."""
    # On shared cores, torch's waiting threads otherwise spin, and a step can take ten times as long.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    atexit.register(_skip_garbage_collection)
    try:
        app(prog_name="cqgen")
    except CqgenError as error:
        print(error if error.exit_status == 75 else f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
    except OSError as error:
        print(f"error: {error}. Finished rows are kept: mend that, and repeat the command.", file=sys.stderr)
        sys.exit(1)


def _skip_garbage_collection() -> None:
    """Save up to a second at exit. Not with torch, whose Triton would report what is left as leaks."""
    if "torch" not in sys.modules:
        gc.freeze()
