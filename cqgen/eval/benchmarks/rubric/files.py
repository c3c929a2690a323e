"""A rubric's prompts and criteria, and replies that were made elsewhere."""

import base64
import json
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, get_args

from pydantic import Field, field_validator

from cqgen.data.files import documents, tables
from cqgen.data.files.hub import local_path, source_rows
from cqgen.domain.text import units
from cqgen.errors import InputError
from cqgen.eval.benchmarks.companion import filled, one_of, refuse_repeats
from cqgen.settings import Settings
from cqgen.store.hashing import digest, file_digest
from cqgen.store.storage import Row

Dimension = Literal["knowledge", "reasoning", "safety", "language", "helpfulness", "visual"]
DIMENSIONS: tuple[str, ...] = get_args(Dimension)
EXAMPLE = "starter:rubric"
_OPTIONAL = {
    "context": ("cultural context", "key cultural context"),
    "pitfalls": ("common pitfalls",),
    "language": ("language variety",),
    **dict.fromkeys(("id", "sensitivity", "scope", "modality", "criteria"), ()),
}
_IMAGES = {"png": rb"\x89PNG", "jpeg": rb"\xff\xd8\xff", "gif": rb"GIF8", "webp": rb"(?s)RIFF....WEBP"}


class Criterion(Settings):
    text: str = Field(pattern=r"\S")
    dimension: Dimension
    excerpt: str | None = None
    drafted: bool = False
    """Whether a model wrote it."""

    @field_validator("dimension", mode="before")
    @classmethod
    def _any_case(cls, name: Any) -> Any:
        return name.strip().lower().removesuffix(" fidelity") if isinstance(name, str) else name


class _Criteria(Settings):
    criteria: tuple[Criterion, ...]


def labelled(criteria: Sequence[Criterion], item: Row) -> list[Row]:
    """Give each criterion its `kind`: explicit only if its excerpt is in the prompt, word for word."""
    if item["modality"] != "image" and any(criterion.dimension == "visual" for criterion in criteria):
        raise ValueError("the dimension visual is only for prompts whose modality is image")
    return [
        criterion.model_dump()
        | {"kind": "explicit" if _quotes(criterion.excerpt or "", item["prompt"]) else "implicit"}
        for criterion in criteria
    ]


def _quotes(excerpt: str, prompt: str) -> bool:
    def plain(text: str) -> str:
        return " ".join(unicodedata.normalize("NFC", text).split())

    # "art" is in "party", but is no excerpt of it.
    whole_words = f" {' '.join(units(excerpt))} " in f" {' '.join(units(prompt))} "
    return bool(units(excerpt)) and whole_words and plain(excerpt) in plain(prompt)


def read_prompts(source: str, language: str) -> list[Row]:
    """Read a rubric's prompts. `language` is for the rows that name none."""
    source = str(Path(__file__).with_name("rubric_example.yaml")) if source == EXAMPLE else source
    rows = source_rows(source, ("prompt",), _OPTIONAL)
    items = [_item(row, language) for row in rows]
    refuse_repeats(rows, [item["id"] for item in items])
    return items


def _item(row: tables.Row, language: str) -> Row:
    prompt = filled(row, "prompt")
    key = row.text("id") or digest(prompt)[:12]
    item: Row = {
        "id": key,
        "cluster": key,
        "language": row.text("language") or language,
        "prompt": prompt,
        "context": _prose(row, "context"),
        "pitfalls": _prose(row, "pitfalls"),
        "sensitivity": one_of(row, "sensitivity", ("high", "medium", "low")),
        "scope": one_of(row, "scope", ("nation", "region")),
        "modality": one_of(row, "modality", ("text", "image")) or "text",
    }
    given = row.cells.get("criteria") or ()
    try:
        criteria = row.build(_Criteria, {"criteria": json.loads(given) if isinstance(given, str) else given})
        return item | {"criteria": labelled(criteria.criteria, item)}
    except json.JSONDecodeError:
        raise row.error('criteria must be a list such as [{"text": "…", "dimension": "knowledge"}]') from None
    except ValueError as error:
        raise row.error(f"{error}; change one of them") from None


def _prose(row: tables.Row, column: str) -> str:
    cell = row.cells.get(column)
    return " ".join(map(tables.cell_text, cell)) if isinstance(cell, list) else row.text(column)


def as_source(item: Row) -> Row:
    """Return an item as `read_prompts` reads it."""
    criteria = [{key: one[key] for key in Criterion.model_fields} for one in item["criteria"]]
    return {key: item[key] for key in ("id", "prompt", *_OPTIONAL)} | {"criteria": criteria}


def read_replies(source: str, ids: set[str]) -> dict[str, Row]:
    """Read replies that were made elsewhere, by prompt id. Raises InputError for an id not in `ids`."""
    path = local_path(source)
    rows = tables.read_rows(path, ("id",), {"reply": ("response", "output"), "image": (), "refused": ()})
    refuse_repeats(rows, [filled(row, "id") for row in rows])
    if not any({"reply", "image"} & row.cells.keys() for row in rows):
        raise InputError(f"{path} has no `reply` or `image` column; add or rename it")
    replies = {}
    for row in rows:
        if row.text("id") not in ids:
            raise row.error(f"no prompt has the id {row.text('id')!r}; correct it, or delete the row")
        refused = one_of(row, "refused", ("true", "yes", "1", "false", "no", "0")) in ("true", "yes", "1")
        reply: Row = {"reply": row.text("reply"), "finish": "refused" if refused else "stop"}
        if name := row.text("image"):
            image = (path.parent / name.replace("\\", "/")).resolve()
            # The file goes to the judge's server, so a row must not be able to name just any file.
            if not image.is_relative_to(path.parent.resolve()):
                raise row.error(f"the image {name} lies outside {path.parent}; move it in there")
            image_url(image)
            reply |= {"image": name, "image_digest": file_digest(image)}
        replies[row.text("id")] = reply
    return replies


def image_url(path: Path) -> str:
    """Return an image file as a data URL."""
    data = documents.read_bytes(path)
    kind = next((kind for kind, start in _IMAGES.items() if re.match(start, data)), None)
    if kind is None:
        raise InputError(f"{path} is not a PNG, JPEG, GIF or WebP image. Convert it to one.")
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"
