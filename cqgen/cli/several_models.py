"""What the flags and the config of `eval` mean when they name several models."""

from copy import deepcopy
from typing import Any

from cqgen.cli.common import merged
from cqgen.cli.flags import with_flags
from cqgen.errors import InputError
from cqgen.settings import Settings

_OF_ONE_MODEL = ("adapter", "revision")
_FIX = "Give each model its own under `models` in a --config."


def read_each(
    shape: type[Settings], data: dict[str, Any], given: dict[str, Any], changes: list[str], source: str
) -> tuple[list[Any], list[str]]:
    """Return each model's settings, and their names if the config gives any.

    The models are the repeated `--model` in `given`, or the mapping `models` of the config's `data`.
    Every other setting applies to each.
    """
    models, names = given.pop("--model", []), []
    if "models" in data:
        listed = data.pop("models")
        if models:
            raise InputError(f"{source} lists models, and so does --model. Leave one of them out.")
        if not isinstance(listed, dict) or not all(isinstance(one, str | dict) for one in listed.values()):
            raise InputError(
                f"{source}: models must map each run's name to its model, as in `base: hf:NAME`."
            )
        models, names = list(listed.values()), list(map(str, listed))
    overriding = _section(merged({}, changes, {"model.adapter": given.get("--adapter")}).get("model"))
    if "name" in overriding:
        raise InputError("--set would make one model of them all. Name each with --model, or under `models`.")
    shared = _section(data.get("model"))
    if own := [key for key in _OF_ONE_MODEL if (shared | overriding).get(key)]:
        raise InputError(f"with several models, it is not clear whose {own[0]} this is. {_FIX}")
    shared.pop("name", None)
    runs: list[Any] = [
        shape.parse(
            with_flags(deepcopy(data | {"model": shared | _section(one)}), shape, given, changes), source
        )
        for one in models
    ]
    if key := (shared | overriding).get("api_key_env"):
        servers = [run.model for run in runs if run.model.can("call_server")]
        if len({model.url for model in servers if model.api_key_env == key}) > 1:
            raise InputError(f"api_key_env would send one key to several servers. {_FIX}")
    return runs, names


def _section(model: Any) -> dict[str, Any]:
    return dict(model) if isinstance(model, dict) else {} if model is None else {"name": model}


def arms_of(given: list[str] | None) -> dict[str, list[str]]:
    """Read each `--arm NAME=RUN,RUN`."""
    arms: dict[str, list[str]] = {}
    for arm in given or ():
        name, equals, members = arm.partition("=")
        if not equals or name in arms:
            raise InputError(f"--arm takes NAME=RUN,RUN, with a new NAME each time, not {arm!r}.")
        arms[name] = [member.strip() for member in members.split(",")]
    return arms
