"""The card of an exported data set. Its figures are counted from the stories, or copied from their run."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from cqgen.data.export.reviewed import reviewed
from cqgen.data.stories import story_file
from cqgen.domain.error_rates import named_rates
from cqgen.domain.records import Checks, Story
from cqgen.domain.text import printable
from cqgen.errors import InputError
from cqgen.store.storage import read_json

_MARKUP = re.compile(r"[\\`*_\[\]<>|&~#$]|:(?=//)|(?<=www)\.")
_RUN_FILES = ("stories.jsonl", "train.jsonl", "validation.jsonl", "test.jsonl")


class _Quoted(str):
    """Markdown that needs no more escaping."""


def card(splits: Mapping[str, Sequence[Story]], files: Mapping[str, str], sources: Sequence[str]) -> str:
    """Return the card as Markdown. `files` holds each split's path; `sources` may hold error rates."""
    stories = [story for part in splits.values() for story in part]
    values = [value for story in stories for value in story.values]
    data_files = [{"split": split, "path": path} for split, path in files.items()]
    header = {
        "language": sorted({printable(story.language) for story in stories}),
        "task_categories": ["multiple-choice"],
        "tags": ["synthetic", "cqgen", "cultural-values"],
        "configs": [{"config_name": "default", "data_files": data_files}],
    }
    calibrations = [_calibration(source) for source in sources]
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
        finalize=_as_text,
    )
    environment.filters["quoted"] = _quoted
    body = environment.get_template("card.jinja").render(
        review=reviewed(stories),
        splits={split: _counts(part) for split, part in splits.items()},
        tallies={
            field: Counter(getattr(story, field) or "not recorded" for story in stories).most_common()
            for field in ("category", "regime", "language", "origin")
        },
        attitudes=Counter(value.attitude for value in values).most_common(),
        checks={
            check: Counter(getattr(value.checks, check, None) for value in values)
            for check in Checks.model_fields
        },
        calibrations=[one for at, one in enumerate(calibrations) if one and one not in calibrations[:at]],
        uncalibrated=calibrations.count(None),
    )
    return f"---\n{yaml.safe_dump(header, sort_keys=False)}---\n\n{body}"


def _as_text(value: Any) -> str:
    """A story file must not be able to add links, HTML or table cells to the card."""
    if isinstance(value, _Quoted):
        return value
    return _MARKUP.sub(r"\\\g<0>", " ".join(_without_address(printable(str(value))).split()))


def _quoted(text: str) -> _Quoted:
    """Free text as a code span, in which no renderer finds links, mail addresses or formulas."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return _Quoted(f"{fence} {' '.join(printable(text).split())} {fence}")


def _without_address(text: str) -> str:
    """A model's name may end in its server's URL, which is not for publishing."""
    return re.sub(r"@https?://[^\s,]+", "", text)


def _counts(stories: Sequence[Story]) -> list[int]:
    values = [value for story in stories for value in story.values]
    pairs = sum(size > 1 for size in Counter(story.twins for story in stories).values())
    statements = {value.statement for value in values}
    return [len(stories), pairs, len(values), len(statements), sum(len(s.dropped) for s in stories)]


def _calibration(source: str) -> dict[str, Any] | None:
    path = story_file(source)
    if not path or path.name not in _RUN_FILES or not (file := path.with_name("metrics.json")).is_file():
        return None
    try:
        metrics = read_json(file)
        found = (metrics.get("generate") or metrics.get("check") or {}).get("calibration")
        if not found:
            return None
        return {"checker": found["checker"], "rates": [_rate(*entry) for entry in named_rates(found).items()]}
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"{file} is not as cqgen writes it ({error!r}). Repeat the command that made the run."
        ) from None


def _rate(name: str, rate: Mapping[str, Any] | None) -> list[Any]:
    if not rate:
        return [name, 0, "–", "–"]
    return [name, rate.get("n", "–"), f"{rate['value']:.3f}", f"{rate['low']:.3f} to {rate['high']:.3f}"]
