"""A Hugging Face data set folder: one Parquet file a split, and a card."""

from collections.abc import Iterator, Mapping, Sequence, Set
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
    every = [story for stories in splits.values() for story in stories]
    values = [value for story in every for value in (*story.values, *story.dropped)]
    written = {key for record in (*every, *values) for key in record.model_dump()}
    languages = sorted({language for value in values for language in value.translations})
    schema = pyarrow.schema(_arrow_type(Story, written, languages))
    files = {split: f"data/{split}.parquet" for split in splits}
    (folder / "data").mkdir(parents=True)
    for split, stories in splits.items():
        rows = [story.model_dump(mode="json") for story in stories]
        parquet.write_table(pyarrow.Table.from_pylist(rows, schema), folder / files[split])
    write_text(folder / "README.md", card(splits, files, sources))
    if extra := sorted({key for stories in splits.values() for key in _unknown_keys(tuple(stories))}):
        warn(f"the data set has no column for your own keys {', '.join(extra)}; --format jsonl keeps them")


def _arrow_type(kind: Any, written: Set[str], languages: Sequence[str]) -> Any:
    """A key that is left out at its default has a column only if it is `written` somewhere in the set."""

    def of(part: Any) -> Any:
        return _arrow_type(part, written, languages)

    origin, inner = get_origin(kind), [one for one in get_args(kind) if one is not NoneType]
    if origin in (Annotated, Union, UnionType):
        return of(inner[0])
    if origin is Literal:
        return of(type(inner[0]))
    if origin is tuple:
        return pyarrow.list_(of(inner[0]))
    if origin is dict:
        return pyarrow.struct(dict.fromkeys(languages, of(inner[1])))
    if issubclass(kind, BaseModel):
        fields = kind.model_fields.items()
        return pyarrow.struct({n: of(f.annotation) for n, f in fields if n in written or not f.exclude_if})
    plain = {str: pyarrow.string(), int: pyarrow.int64(), float: pyarrow.float64(), bool: pyarrow.bool_()}
    return plain[kind]


def _unknown_keys(value: Any) -> Iterator[str]:
    if isinstance(value, BaseModel):
        yield from value.model_extra or ()
        yield from _unknown_keys(tuple(vars(value).values()))
    elif isinstance(value, tuple):
        for inner in value:
            yield from _unknown_keys(inner)
