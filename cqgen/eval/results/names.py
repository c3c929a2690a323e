"""What runs and arms are called in a comparison."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path

from cqgen.errors import InputError
from cqgen.models.spec import READER, ModelSpec


def from_folders(runs: Sequence[Path]) -> list[str]:
    """Name the runs by the shortest ends of their paths that tell them apart."""
    paths = [folder.resolve().parts for folder in runs]
    for depth in range(1, max(map(len, paths))):
        names = ["/".join(parts[-depth:]) for parts in paths]
        if len(set(names)) == len(names):
            return names
    return [f"{parts[-1]} ({number})" for number, parts in enumerate(paths, 1)]


def from_models(models: Sequence[ModelSpec]) -> list[str]:
    """Give each model the shortest name that no earlier one has, so that adding a model renames none."""
    names: dict[str, str] = {}
    for model in models:
        name = next(name for name in _candidates(model) if folder_name(name).casefold() not in names)
        names[folder_name(name).casefold()] = name
    return list(names.values())


def _candidates(model: ModelSpec) -> Iterator[str]:
    target, adapter = ("reader", None) if model.name == READER else (model.target, model.adapter)
    # Training writes every adapter to RUN/adapter, so it is the run that tells them apart.
    tuned = f"+{(adapter.parent if adapter.name == 'adapter' else adapter).resolve().name}" if adapter else ""
    parts = re.findall(r"[^/\\]*\w[^/\\]*", target) or ["model"]
    yield from ("/".join(parts[-depth:]) + tuned for depth in (1, 2))
    prefix, colon, _ = model.name.partition(":")
    if colon:
        yield f"{prefix}:{parts[-1]}{tuned}"
    yield from (f"{parts[-1]}{tuned} ({number})" for number in count(2))


def folder_name(name: str) -> str:
    """Return a run's name as one part of a path."""
    return re.sub(r"[^\w.+-]+", "-", name).strip("-.")


def check(names: Sequence[str], runs: int, arms: Mapping[str, Sequence[str]]) -> None:
    """Raise InputError unless each run has a name of its own, and each arm is two or more of those runs."""
    if len(names) != runs:
        raise InputError(f"give one --name for each of the {runs} runs, in their order, not {len(names)}.")
    every = [*names, *arms]
    for name in every:
        if not name.strip() or not name.isprintable():
            raise InputError(f"{name!r} cannot be a name. Use printable characters.")
        if every.count(name) > 1:
            raise InputError(f"the name {name!r} is used twice. Give each run and arm its own.")
    members = [run for runs_of_arm in arms.values() for run in runs_of_arm]
    for arm, own in arms.items():
        if unknown := [run for run in own if run not in names]:
            raise InputError(
                f"arm {arm} lists {unknown[0]!r}, which is no run. The runs: {', '.join(names)}."
            )
        if len(own) < 2:
            raise InputError(f"arm {arm} needs two runs or more, as in --arm {arm}=RUN,RUN.")
        if twice := [run for run in own if members.count(run) > 1]:
            raise InputError(f"{twice[0]} is listed twice in the arms. A run is one seed of one arm.")
