"""What the commands share: options that are no settings, and the merging of flags into a config."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from cqgen.errors import InputError

Job = Callable[..., None]

Out = Annotated[Path, typer.Option(help="The run folder. The same command resumes it.", show_default=False)]
OutUnlessDry = Annotated[Path | None, typer.Option(help="The run folder. The same command resumes it.")]
DryRun = Annotated[
    bool, typer.Option("--dry-run", help="Print calls, tokens, price, steps and memory; do nothing.")
]
Config = Annotated[Path | None, typer.Option(help="A YAML file of this command's settings. Flags win.")]
Set = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Any setting, such as model.timeout=60. May repeat."),
]


def with_settings(
    app: typer.Typer, *shapes: str, read: Callable[..., Any] | None = None
) -> Callable[[Job], Job]:
    """Add a function to `app` as a command, with the flags that its settings classes declare.

    `shapes` names the classes, as `MODULE:NAME`. The function gets the settings as its first argument, and
    its other parameters are typer options as usual. `read` takes the place of `flags.read_settings`.
    """

    def add(job: Job) -> Job:
        # Built only when it is called, so that `cqgen --help` need not import the settings.
        class Lazy(TyperCommand):
            def make_context(self, info_name: str | None, args: list[str], *rest: Any, **extra: Any) -> Any:
                from cqgen.cli import flags

                command = flags.command_for(job, shapes, read or flags.read_settings)
                return command.make_context(info_name, flags.with_ray_address(args), *rest, **extra)

        app.command(job.__name__.rstrip("_"), cls=Lazy, help=job.__doc__)(lambda: None)
        return job

    return add


def merged(data: dict[str, Any], changes: list[str] | None, flags: dict[str, Any]) -> dict[str, Any]:
    """Lay `flags` over `data`, then each `--set` of `changes`, and return it. Keys may be dotted."""
    from cqgen.data.files.documents import yaml_documents

    given = [(key, value) for key, value in flags.items() if value is not None]
    for change in changes or []:
        key, equals, text = change.partition("=")
        try:
            # A config file's rules, under which `no` is Norwegian and `1e-4` is a number.
            values, _ = yaml_documents(text, Path("--set"))
        except InputError:
            equals = ""
        if not equals or len(values) > 1:
            raise InputError(f"--set takes KEY=VALUE with a YAML value, not {change!r}.")
        given.append((key.strip(), values[0] if values else None))
    for key, value in given:
        _assign(data, key, value)
    return data


def _assign(data: dict[str, Any], key: str, value: Any) -> None:
    *sections, last = key.split(".")
    for section in sections:
        inner = data.get(section)
        # A model given as a bare string becomes a mapping once one of its keys is set.
        data[section] = inner if isinstance(inner, dict) else {} if inner is None else {"name": inner}
        data = data[section]
    data[last] = value


def folder_or_forecast(settings: Any, out: Path | None, dry_run: bool) -> Path:
    """Return the folder to run in. A dry run prints the forecast instead, and ends the command."""
    if dry_run:
        from cqgen.experiment.forecast.show import show_forecast

        show_forecast(settings, out)
        raise typer.Exit
    if out is None:
        raise InputError("name a run folder with --out DIR, or ask for a forecast with --dry-run.")
    return out


def report(folder: Path) -> None:
    """Print a run's tables, and where its page is."""
    from cqgen.report.render.terminal import show

    show(folder)
    print(f"\nReport: {folder / 'report.html'}")
