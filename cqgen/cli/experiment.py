"""`run`."""

from typing import Annotated

import typer

from cqgen.cli.common import DryRun, OutUnlessDry, Seed, Set, folder_or_forecast, merged

app = typer.Typer()


@app.command()
def run(
    config: Annotated[
        str, typer.Argument(metavar="[CONFIG]", help="A YAML file, or quickstart, gpu or paper.")
    ] = "quickstart",
    out: OutUnlessDry = None,
    dry_run: DryRun = False,
    seed: Seed = None,
    changes: Set = None,
) -> None:
    """Run a whole experiment: generate, evaluate, distil, train, evaluate again and compare."""
    from cqgen.experiment.settings import ExperimentSettings, read_config
    from cqgen.experiment.stages import run_experiment
    from cqgen.report.render.terminal import show_summary

    data = merged(read_config(config), changes, {"seed": seed})
    settings = ExperimentSettings.parse(data, config)
    out = folder_or_forecast(settings, out, dry_run)
    run_experiment(settings, out)
    show_summary(out)
    print(f"Report: {out / 'report.html'}")
