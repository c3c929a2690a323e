"""Options that several commands share, and the merging of flags into settings."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer
from typer.core import TyperCommand

from cqgen.errors import InputError

if TYPE_CHECKING:
    from cqgen.settings import Settings

S = TypeVar("S", bound="Settings")

STORIES_HELP = "A file, a run folder, a hub data set, or starter:train, starter:validation, starter:test."
MODEL_HELP = "NAME_OR_DIR, hf:NAME_OR_DIR, vllm:NAME_OR_DIR, openai:NAME[@URL] or batch:NAME."

Out = Annotated[Path, typer.Option(help="The run folder. The same command resumes it.", show_default=False)]
OutUnlessDry = Annotated[Path | None, typer.Option(help="The run folder. The same command resumes it.")]
DryRun = Annotated[
    bool, typer.Option("--dry-run", help="Print calls, tokens, price, steps and memory; do nothing.")
]
StoriesSource = Annotated[str, typer.Argument(metavar="STORIES", help=STORIES_HELP, show_default=False)]
ModelName = Annotated[str | None, typer.Option(metavar="MODEL", help=MODEL_HELP)]
Adapter = Annotated[Path | None, typer.Option(help="A PEFT adapter folder to put on the model.")]
Concurrency = Annotated[int | None, typer.Option(help="Requests in flight to a server. Default: 8.")]
Limit = Annotated[int | None, typer.Option(help="Use a seeded subset of this many stories, pairs whole.")]
Excerpts = Annotated[bool, typer.Option("--excerpts", help="Show only each item's evidence turns.")]
Seed = Annotated[int | None, typer.Option(help="Decides every random choice. Default: 0.")]
Config = Annotated[Path | None, typer.Option(help="A YAML file of this command's settings. Flags win.")]
Set = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Any setting, such as model.timeout=60. May repeat."),
]
Ray = Annotated[
    str | None,
    typer.Option(metavar="[ADDRESS]", help="Run the models on Ray: at HOST:PORT or auto, else locally."),
]

_ADDRESS = re.compile(r"auto|local|\S+:\d+|\w+://\S+")


class TakesRay(TyperCommand):
    """typer has no option whose value may be left out."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        following = [*args[1:], ""]
        filled = [
            "--ray=" if word == "--ray" and not _ADDRESS.fullmatch(after) else word
            for word, after in zip(args, following, strict=False)
        ]
        return super().parse_args(ctx, filled)


def settings_from(shape: type[S], config: Path | None, changes: list[str] | None, flags: dict[str, Any]) -> S:
    from cqgen.data.files.tables import read_mapping

    data = merged(read_mapping(config) if config else {}, changes, flags)
    return shape.parse(data, str(config) if config else "settings")


def merged(data: dict[str, Any], changes: list[str] | None, flags: dict[str, Any]) -> dict[str, Any]:
    """Lay the flags that were given over `data`, then each `--set`. Keys may be dotted."""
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
    """The folder to run in. A dry run prints the forecast instead, and ends the command."""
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
