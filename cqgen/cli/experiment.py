"""`run`."""

from typing import Annotated, Any

import typer

from cqgen.cli.common import DryRun, OutUnlessDry, Set, folder_or_forecast, with_settings

app = typer.Typer()

ConfigName = Annotated[
    str, typer.Argument(metavar="[CONFIG]", help="A YAML file, or quickstart, gpu, gpu-24gb or paper.")
]


def _read(shape: Any, given: dict[str, Any], config: ConfigName = "quickstart", changes: Set = None) -> Any:
    from cqgen.cli.flags import with_flags
    from cqgen.experiment.settings import read_config

    return shape.parse(with_flags(read_config(config), shape, given, changes or []), config)


@with_settings(app, "cqgen.experiment.settings:ExperimentSettings", read=_read)
def run(settings: Any, out: OutUnlessDry = None, dry_run: DryRun = False) -> None:
    """Run a whole experiment: generate, evaluate, distil, train, evaluate again and compare."""
    from cqgen.experiment.stages import run_experiment
    from cqgen.report.render.terminal import show_summary

    out = folder_or_forecast(settings, out, dry_run)
    run_experiment(settings, out)
    show_summary(out)
    print(f"Report: {out / 'report.html'}")
