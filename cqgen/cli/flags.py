"""Turns declared settings into a command's flags, and the flags that were given into settings."""

import re
from collections.abc import Callable, Sequence
from inspect import Parameter, Signature, signature
from pkgutil import resolve_name
from typing import Any, Literal, NamedTuple, get_args, get_origin

import typer
from pydantic.fields import FieldInfo

from cqgen.cli.common import Config, Job, Set, merged
from cqgen.data.files.tables import read_mapping
from cqgen.errors import InputError
from cqgen.models.scale_out.settings import ScalableSettings
from cqgen.models.spec import ModelSpec
from cqgen.settings import Flag, Settings

_MODELS = "MODEL is NAME_OR_DIR, hf:NAME_OR_DIR, vllm:NAME_OR_DIR, openai:NAME[@URL] or batch:NAME."
_ADDRESS = re.compile(r"auto|local|\S+:\d+|\w+://\S+")


class Declared(NamedTuple):
    key: str
    """The dotted key that the flag sets."""
    field: FieldInfo
    flag: Flag


def flags_of(shape: type[Settings]) -> dict[str, Declared]:
    """Return the flags and arguments of a settings class, by their names on the command line."""
    found = {}
    for name, flag in shape.marked(Flag).items():
        field = shape.model_fields[name]
        inner = getattr(value_type(field.annotation), "model_fields", {})
        key = f"{name}.{next(iter(inner))}" if inner else name
        found[flag.name or f"--{name.replace('_', '-')}"] = Declared(key, field, flag)
        found |= {f"--{key}": Declared(f"{name}.{key}", inner[key], Flag()) for key in flag.also}
    return found


def place(key: str, field: FieldInfo) -> tuple[bool, bool]:
    """Return a sort key that puts required settings first, and those of every stage last."""
    return not field.is_required(), key.partition(".")[0] in ScalableSettings.model_fields


def value_type(annotation: Any) -> Any:
    """Return the type of one value, without the tuple, `| None` or `Annotated` around it."""
    inner = get_args(annotation)
    return value_type(inner[0]) if inner and get_origin(annotation) is not Literal else annotation


def read_settings(
    shape: type[Settings], given: dict[str, Any], config: Config = None, changes: Set = None
) -> Any:
    """Return the settings from the config file, the flags in `given` and each `--set`. Later ones win."""
    data = read_mapping(config) if config else {}
    return shape.parse(with_flags(data, shape, given, changes or []), str(config or "settings"))


def with_flags(data: dict[str, Any], shape: type[Settings], given: dict[str, Any], changes: list[str]) -> Any:
    """Lay the flags in `given` over a config's `data`, then each `--set`, and return it."""
    flags = flags_of(shape)
    values = {flags[name].key: _value(name, flags[name].flag, value) for name, value in given.items()}
    values = {key: value for key, value in values.items() if not key.endswith(".concurrency")}  # Set below.
    data = merged(data, changes, values)
    for name, (key, field, _) in flags.items():
        if field.is_required() and (key := key.partition(".")[0]) not in data:
            raise InputError(f"{name} is missing. Give it, or set {key} in a config.")
    # One --concurrency serves the command's own models, where they are in use, and any that a flag names.
    concurrency = {
        f"{role}.concurrency": given.get("--concurrency")
        for role, flag in shape.marked(Flag).items()
        if f"{role}.name" in values
        or ("concurrency" in flag.also and (data.get(role) or shape.model_fields[role].default))
    }
    return merged(data, [change for change in changes if ".concurrency=" in change], concurrency)


def _value(name: str, flag: Flag, given: Any) -> Any:
    if flag.once and len(set(given)) > 1:
        raise InputError(
            f"a run takes one {name}, not {' and '.join(given)}. Generate each into a folder of its own; "
            "`cqgen export` joins them."
        )
    return given[0] if flag.once else given if flag.sets is None else flag.sets


def command_for(job: Job, names: Sequence[str], read: Callable[..., Any]) -> Any:
    """Build the command that `with_settings` describes. A name may stand for a dict of classes."""
    found = map(resolve_name, names)
    shapes = [shape for one in found for shape in (one.values() if isinstance(one, dict) else [one])]
    flags: dict[str, list[Declared]] = {}
    for shape in shapes:
        for name, declared in flags_of(shape).items():
            flags.setdefault(name, []).append(declared)
    order = sorted(flags, key=lambda name: place(flags[name][0].key, flags[name][0].field))
    parameters = {name: _parameter(name, flags[name]) for name in order}
    of_job = list(signature(job).parameters.values())[1:]
    of_read = list(signature(read).parameters.values())[2:]

    def run(**values: Any) -> None:
        given = {name: values[p.name] for name, p in parameters.items() if values[p.name] is not None}
        settings = read(shapes[0], given, **{p.name: values[p.name] for p in of_read})
        job(settings, **{p.name: values[p.name] for p in of_job})

    # An option of `read` takes the place of the flag of the same name, as eval's --model that may repeat.
    listed = {p.name: p.replace(kind=p.KEYWORD_ONLY) for p in (*of_job, *parameters.values(), *of_read)}
    run.__signature__ = Signature(list(listed.values()))  # type: ignore[attr-defined]
    run.__annotations__ = {}
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    takes_models = any(p.default.metavar == "MODEL" for p in parameters.values())
    app.command(help=job.__doc__, epilog=_MODELS if takes_models else None)(run)
    return typer.main.get_command(app)


def _parameter(name: str, uses: list[Declared]) -> Parameter:
    """Describe a flag to typer. Its default is None, so that a flag that is left out overrides nothing."""
    _, field, flag = uses[0]
    identifier, kind, metavar = name.strip("-.").lower().replace("-", "_"), value_type(field.annotation), None
    if flag.sets is not None:
        kind = bool
    elif get_origin(kind) is Literal:
        kind, metavar = type(get_args(kind)[0]), "|".join(map(str, get_args(kind)))
    elif issubclass(kind, Settings):
        kind, metavar = str, "MODEL" if kind is ModelSpec else None
    elif kind is bool and field.default:
        name = f"{name}/--no-{name[2:]}"
    text = flag.help or " ".join(dict.fromkeys(_help(use.field) for use in uses))
    many = _is_tuple(field.annotation)
    if name.startswith("--"):
        info = typer.Option(None, name, metavar=flag.metavar or metavar, help=text + " May repeat." * many)
    else:
        info = typer.Argument(..., metavar=name, help=text)
    annotation = list[kind] if many or flag.once else kind  # type: ignore[valid-type]
    return Parameter(identifier, Parameter.KEYWORD_ONLY, default=info, annotation=annotation)


def _is_tuple(annotation: Any) -> bool:
    return get_origin(annotation) is tuple or any(map(_is_tuple, get_args(annotation)))


def _help(field: FieldInfo) -> str:
    text = (field.description or "").partition("\n")[0].replace("`", "")
    default = None if field.is_required() else field.get_default(call_default_factory=True)
    if default is False or default in (None, (), {}):
        return text
    shown = ", ".join(default) if isinstance(default, tuple) else getattr(default, "name", default)
    return f"{text} Default: {'on' if shown is True else shown}."


def with_ray_address(args: list[str]) -> list[str]:
    """Give a bare `--ray` an empty address, since typer has no option whose value may be left out."""
    pairs = zip(args, [*args[1:], ""], strict=False)
    return ["--ray=" if word == "--ray" and not _ADDRESS.fullmatch(after) else word for word, after in pairs]
