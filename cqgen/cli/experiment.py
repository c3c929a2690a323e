"""`run`."""

from typing import Annotated

import typer

from cqgen.cli.common import Out, Seed, Set, merged

app = typer.Typer()


@app.command()
def run(
    out: Out,
    config: Annotated[
        str, typer.Argument(metavar="[CONFIG]", help="A YAML file, or quickstart, gpu or paper.")
    ] = "quickstart",
    seed: Seed = None,
    changes: Set = None,
) -> None:
    """Run a whole experiment: generate, evaluate, distil, train, evaluate again and compare."""
    from cqgen.experiment.settings import ExperimentSettings, read_config
    from cqgen.experiment.stages import run_experiment
    from cqgen.report.render.terminal import show_summary

    data = merged(read_config(config), changes, {"seed": seed})
    run_experiment(ExperimentSettings.parse(data, config), out)
    show_summary(out)
    print(f"Report: {out / 'report.html'}")
