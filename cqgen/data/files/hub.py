"""Sources that name a data set on the Hugging Face hub instead of a file."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cqgen.data.files.tables import Columns, Names, Row, read_rows
from cqgen.errors import InputError

_HUB_NAME = re.compile(r"(?P<owner>[A-Za-z0-9][\w.-]*)/(?P<name>\w[\w.-]*)(?::(?P<split>[\w.-]+))?", re.ASCII)
# Any short alphabetic ending, so that a mistyped extension is still a file; `corpus-v1.5` is not.
_EXTENSION = re.compile(r"\.([a-z]{2,6}|parquet)$", re.IGNORECASE)
_USUAL_FOLDERS = {"configs", "data", "datasets", "out", "output", "outputs", "results", "run", "runs", "tmp"}


def local_path(source: str) -> Path:
    # Path.expanduser raises on an unknown user, where this leaves a path that does not exist.
    return Path(os.path.expanduser(source))  # noqa: PTH111


def is_hub_name(source: str) -> bool:
    """Whether `source` is `owner/name[:split]` and shows no sign of being meant as a path."""
    match = _HUB_NAME.fullmatch(source)
    return bool(
        match
        and not _EXTENSION.search(match["name"])
        and match["owner"] not in _USUAL_FOLDERS
        and not os.path.lexists(match["owner"])
    )


@contextmanager
def hub_errors(source: str, to_check: str = "the name") -> Iterator[None]:
    """Turn any failure to load `source` from the hub into an InputError that says what to check."""
    try:
        yield
    except Exception as error:  # The hub, the network and each file format fail in their own ways.
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"{source}: no such file, and no data set of that name could be loaded from the hub ({cause}); "
            f"check {to_check} and the connection, or download it and give its path"
        ) from None


def source_rows(source: str, required: Names, optional: Names = ()) -> list[Row]:
    """Read the rows of a file or of a hub data set. A data set with several splits needs `:split`."""
    if not is_hub_name(source):
        return read_rows(local_path(source), required, optional)

    import datasets

    name, _, split = source.partition(":")
    with hub_errors(source):
        splits = datasets.load_dataset(name)
    if not split and len(splits) == 1:
        (split,) = splits
    if split not in splits:
        raise InputError(f"{source}: name one of its splits: {', '.join(f'{name}:{s}' for s in splits)}")
    rows = Columns(required, optional).rows(source, splits[split])
    if not rows:
        raise InputError(f"{source} has no rows; name another split")
    return rows
