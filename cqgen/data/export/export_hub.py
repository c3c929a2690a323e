"""A Hugging Face data set folder: one Parquet file a split, and a card."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import pyarrow
from pyarrow import parquet
from pydantic import BaseModel

from cqgen.console import warn
from cqgen.data.export.card import card
from cqgen.domain.records import Story
from cqgen.store.storage import write_text


def write_data_set(folder: Path, splits: Mapping[str, Sequence[Story]], sources: Sequence[str]) -> None:
    """Write a Parquet file for each split, and the card, into `folder`."""
    # Inferred types would differ between splits wherever one of them has only nulls or empty lists.
    schema = pyarrow.schema(_arrow_type(Story))
    files = {split: f"data/{split}.parquet" for split in splits}
    (folder / "data").mkdir(parents=True)
    for split, stories in splits.items():
        rows = [story.model_dump(mode="json") for story in stories]
        parquet.write_table(pyarrow.Table.from_pylist(rows, schema), folder / files[split])
    write_text(folder / "README.md", card(splits, files, sources))
    if extra := sorted({key for stories in splits.values() for key in _unknown_keys(tuple(stories))}):
        warn(f"the data set has no column for your own keys {', '.join(extra)}; --format jsonl keeps them")


def _arrow_type(kind: Any) -> Any:
    origin, inner = get_origin(kind), [one for one in get_args(kind) if one is not NoneType]
    if origin in (Annotated, Union, UnionType):
        return _arrow_type(inner[0])
    if origin is Literal:
        return _arrow_type(type(inner[0]))
    if origin is tuple:
        return pyarrow.list_(_arrow_type(inner[0]))
    if issubclass(kind, BaseModel):
        return pyarrow.struct({n: _arrow_type(f.annotation) for n, f in kind.model_fields.items()})
    plain = {str: pyarrow.string(), int: pyarrow.int64(), float: pyarrow.float64(), bool: pyarrow.bool_()}
    return plain[kind]


def _unknown_keys(value: Any) -> Iterator[str]:
    if isinstance(value, BaseModel):
        yield from value.model_extra or ()
        yield from _unknown_keys(tuple(vars(value).values()))
    elif isinstance(value, tuple):
        for inner in value:
            yield from _unknown_keys(inner)
