"""Conversations from files and folders, each under a name of its own."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from cqgen.console import warn
from cqgen.data.files import documents
from cqgen.data.files.hub import local_path, source_rows
from cqgen.data.files.tables import Row, read_rows
from cqgen.data.stories import TURNS, story_file, turns_in
from cqgen.domain.records import Story
from cqgen.errors import InputError
from cqgen.store.runs import read_manifest

_RECORDS = (".json", ".jsonl", ".ndjson", ".yaml", ".yml", ".csv", ".tsv", ".xlsx", ".parquet")
_TRANSCRIPTS = (".txt", ".md", ".vtt", ".srt")
_ENDINGS = ", ".join([*_TRANSCRIPTS, *_RECORDS])
_TABBED_HEADER = re.compile(rf"(?i)(?=.*\t)(.*\t)?({'|'.join(['turns', *TURNS['turns']])})[\t\n]")
"""A spreadsheet saves "Unicode text" as a table in a .txt file."""


def load_conversations(sources: Sequence[str], survey: str = "") -> list[Story]:
    """Read every conversation of `sources`, without labels. A folder may hold the file `survey` too.

    A conversation's `id` is its record's, or its file's stem; its `origin` says where it was read.
    """
    places = [place for source in sources for place in _places(source, local_path(survey))]
    distinct = {place.resolve() if isinstance(place, Path) else place: place for place in places}
    found = [(place, story) for place in distinct.values() for story in _read(place)]
    if narrated := [story for _, story in found if len(story.turns) > 1 and not story.speakers]:
        warn(
            f"{len(narrated)} conversations have no speaker and are read as narration, the first in "
            f"{narrated[0].origin}; write speech as `Name: speech`"
        )
    return _named_apart(found)


def _places(source: str, survey: Path) -> list[Path | str]:
    """The files that a source stands for, or the name of its hub data set."""
    folder = local_path(source)
    if not source.strip() or not folder.is_dir() or _is_run(folder):
        return [story_file(source) or source]
    files = [path for path in _files_under(folder) if path.resolve() != survey.resolve()]
    known = [path for path in files if path.suffix.lower() in (*_TRANSCRIPTS, *_RECORDS)]
    if not known:
        raise InputError(f"{folder} holds no conversations. Its files must end in {_ENDINGS}.")
    if others := sorted(set(files) - set(known)):
        warn(f"{len(others)} files are passed over, such as {others[0]}: only {_ENDINGS} are read")
    return [*known]


def _files_under(folder: Path) -> Iterator[Path]:
    """Every file, but for hidden ones, Office's lock files, a README, and those of runs such as this one."""
    for path in sorted(folder.iterdir()):
        if path.name.startswith((".", "~$", "README")) or _is_run(path):
            continue
        yield from _files_under(path) if path.is_dir() and not path.is_symlink() else [path]


def _is_run(folder: Path) -> bool:
    try:
        read_manifest(folder)
    except InputError:
        return False
    return True


def _read(place: Path | str) -> Iterator[Story]:
    rows = _rows(place) if isinstance(place, Path) else source_rows(place, TURNS, ["id"])
    stem = place.stem if isinstance(place, Path) else place
    for number, row in enumerate(rows, 1):
        name = row.text("id") or (f"{stem}#{number}" if len(rows) > 1 else stem)
        if not (turns := turns_in(row)):
            raise row.error("this conversation has no turns; remove it")
        yield row.build(Story, {"id": name, "origin": row.where, "turns": turns, "values": ()})


def _rows(path: Path) -> list[Row]:
    # Content cannot settle this: a transcript's title may read as a header, and its lines as YAML.
    if path.suffix.lower() not in _RECORDS:
        text = documents.decode(documents.read_bytes(path), path)
        if not documents.looks_like_json(text) and not _TABBED_HEADER.match(text):
            return [Row(str(path), "line 1", {"turns": text})]
    return read_rows(path, TURNS, ["id"])


def _named_apart(found: Sequence[tuple[Path | str, Story]]) -> list[Story]:
    """Put its file before each id that repeats, and a number after any that still does."""
    uses = Counter(story.id for _, story in found)
    files = {place for place, story in found if uses[story.id] > 1 and isinstance(place, Path)}
    root = os.path.commonpath([file.parent.resolve() for file in files]) if files else ""
    taken = {name for name, count in uses.items() if count == 1}
    tried: Counter[str] = Counter()
    named = []
    for place, story in found:
        name = story.id
        if uses[name] > 1:
            file = _below(root, place) if isinstance(place, Path) else place
            name = first = file if name == Path(place).stem else f"{file}#{name}"
            while name in taken:
                tried[first] += 1
                name = f"{first} ({tried[first] + 1})"
            taken.add(name)
        named.append(story.model_copy(update={"id": name}))
    return named


def _below(root: str, file: Path) -> str:
    return (file.parent.resolve().relative_to(root) / file.name).as_posix()
