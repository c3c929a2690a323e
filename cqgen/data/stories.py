"""Stories and traces, from a file, a run folder, the hub or the starter set."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, get_args

from cqgen.console import note, warn
from cqgen.data import cqbench
from cqgen.data.clusters import with_clusters
from cqgen.data.files import documents
from cqgen.data.files.hub import is_hub_name, local_path, source_rows
from cqgen.data.files.tables import Columns, Row, cell_text, read_rows
from cqgen.data.labels import category_name, match_option, misspelling
from cqgen.data.transcripts import is_name, split_turns, turns_of
from cqgen.domain.records import NOT_SHOWN, Dropped, Split, Story, Trace, Value
from cqgen.errors import InputError
from cqgen.store.hashing import digest
from cqgen.store.runs import read_manifest

STARTER = Path(__file__).parent / "starter"
_STARTER_SETS = (
    *get_args(Split),
    "plain",
    "contrasts",
    "voices",
    "calibration",
    "veiled",
    "parallel",
    *(f"cue-{s}" for s in get_args(Split)),
)

TURNS = {"turns": ["story", "messages", "conversations", "transcript"]}
"""The names of the column that holds a conversation."""

_LISTS = ("turns", "values", "dropped", "candidates", "review_log")
_STORY = Columns(["id", "turns", "values"], list(Story.model_fields))
# The other names are those of ShareGPT and of OpenAI's messages.
_TURN = Columns({"speaker": ["from", "role"], "text": ["value", "content"]})
_VALUE = Columns(["statement", "options", "attitude"], list(Dropped.model_fields))


def load_stories(source: str) -> list[Story]:
    """Read and check the stories of a file, a run folder, `owner/name[:split]` or `starter:<split>`."""
    rows = _story_rows(source)
    stories = []
    for row in rows:
        stories.append(_story(row))
        row.cells.clear()  # Or a large set would be in memory twice.
    _report_oddities(rows, stories)
    # A user can mend nothing in a set that ships with cqgen.
    return with_clusters(rows, stories, quiet=bool(_starter_split(source)))


def load_together(sources: Sequence[str]) -> list[Story]:
    """Read several sources as one set, in which no id may repeat."""
    loaded = [(source, story) for source in sources for story in load_stories(source)]
    stories = [story for _, story in loaded]
    if len(sources) == 1:
        return stories
    rows = [Row(source, f"story {story.id!r}", {}) for source, story in loaded]
    return with_clusters(rows, stories, quiet=all(map(_starter_split, sources)))


def _story_rows(source: str) -> list[Row]:
    # CQ-Bench's `story` is read as `turns`, so that one header search finds either layout.
    columns = TURNS, ["values"]
    if not (path := story_file(source)):
        return source_rows(source, *columns)
    _warn_if_unfinished(path)
    try:
        return read_rows(path, *columns)
    except InputError:
        _refuse_bare_transcript(path)
        raise


def _refuse_bare_transcript(path: Path) -> None:
    turns = []
    with suppress(InputError, ValueError):
        text = documents.decode(documents.read_bytes(path), path) if path.is_file() else ""
        if not documents.looks_like_json(text) and not re.search(r"(?im)^\W*(turns|values)\W*:", text):
            turns = split_turns(text)
    if 2 * sum(is_name(turn["speaker"]) for turn in turns) > len(turns) > 1:
        raise InputError(
            f"{path} is a transcript, with no labels. Put its text in the 'turns' of a story record, "
            "beside an 'id' and its 'values', or give it to `cqgen infer`."
        ) from None


def _report_oddities(rows: Sequence[Row], stories: Sequence[Story]) -> None:
    records = [record for story in stories for record in (story, *story.values)]
    own_keys = dict.fromkeys(key for record in records for key in record.model_extra or ())
    if unknown := [repr(key[:30]) for key in own_keys if key not in cqbench.CARRIED]:
        note(f"{rows[0].source}: these keys are carried along but not used: {', '.join(unknown[:10])}")
    if narrated := [row for row, s in zip(rows, stories, strict=True) if len(s.turns) > 1 and not s.speakers]:
        warn(
            f"{rows[0].source}: {len(narrated)} stories have no speaker and are read as narration, "
            f"the first on {narrated[0].place}; write speech as `Name: speech`"
        )


def story_file(source: str) -> Path | None:
    """Return the file that `load_stories` reads for `source`, or None for a hub data set."""
    if split := _starter_split(source):
        return STARTER / f"{split}.jsonl"
    if is_hub_name(source):
        return None
    path = local_path(source)
    if not source.strip() or not _exists(path):
        raise InputError(
            f"{source}: no such file or folder; give a story file, a run folder, "
            "a hub data set (owner/name) or starter:test"
        )
    if path.is_dir() and not (path / "stories.jsonl").exists():
        inside = [*path.glob("*/stories.jsonl"), *path.glob("*.jsonl"), *path.glob("data/*.*")]
        # Of CQ-Bench's layouts, only setting 1 serves the default task.
        for name in ("dataset_setting1_*.json", "dataset_*.json"):
            inside = inside or [*path.glob(name), *path.glob(f"*/{name}")]
        fix = f"name a file, such as {min(inside)}" if inside else "name the folder of a `cqgen generate` run"
        raise InputError(f"{path} has no stories.jsonl; {fix}")
    return path / "stories.jsonl" if path.is_dir() else path


def load_traces(source: str) -> list[Trace]:
    """Read the traces of a distill run's folder, or of `starter:<split>`."""
    split = _starter_split(source)
    path = STARTER / f"{split}.traces.jsonl" if split else local_path(source) / "traces.jsonl"
    if not split and not is_hub_name(source) and not _exists(path.parent):
        raise InputError(f"{source}: no such file or folder; give a `cqgen distill` run or starter:train")
    if not _exists(path) or not path.stat().st_size:
        raise InputError(
            f"{source} has no traces; make them with `cqgen distill`, use starter:train, "
            "or train with --answers-only"
        )
    _warn_if_unfinished(path)
    return [row.build(Trace, row.cells) for row in read_rows(path, ["id", "story", "reply"])]


def take(stories: Sequence[Story], limit: int | None, seed: int) -> list[Story]:
    """Pick a seeded subset of at most `limit` stories, in their order: whole clusters, and at least one."""
    if limit is None:
        return list(stories)
    if limit < 1:
        raise InputError(f"a limit of {limit} leaves no stories; give 1 or more")
    sizes = Counter(story.cluster for story in stories)
    order = sorted(sizes, key=lambda cluster: digest(seed, cluster))
    chosen = set()
    for cluster in order:
        if sizes[cluster] <= limit:
            chosen.add(cluster)
            limit -= sizes[cluster]
    chosen = chosen or set(order[:1])
    return [story for story in stories if story.cluster in chosen]


def _exists(path: Path) -> bool:
    try:
        return path.exists()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None


def _warn_if_unfinished(path: Path) -> None:
    # A folder with no manifest of ours is simply a folder.
    with suppress(InputError):
        if path.name in ("stories.jsonl", "traces.jsonl") and read_manifest(path.parent).status != "complete":
            warn(f"the run in {path.parent} is unfinished, so rows may be missing; repeat its command")


def _starter_split(source: str) -> str | None:
    name, colon, split = source.partition(":")
    if name != "starter" or (not colon and Path(source).exists()):
        return None
    if split not in _STARTER_SETS:
        raise InputError(f"{source}: name one of {', '.join(f'starter:{s}' for s in _STARTER_SETS)}")
    return split


def _story(row: Row) -> Story:
    cells = {key: _unpack(row, key, value) for key, value in row.cells.items()}
    _refuse_misspelling(row, _STORY.rename(cells, row.where), Story)
    is_prose, values = isinstance(cells["turns"], str), cells.get("values")
    from_cqbench = is_prose and not (isinstance(values, list) and any(isinstance(v, dict) for v in values))
    if from_cqbench:
        cells["story"] = cells.pop("turns")
        cells = cqbench.story_fields(Row(row.source, row.place, cells))
    elif is_prose:
        cells["turns"] = turns_of(row, cells["turns"])
    fields = _given(_STORY.row(row.source, row.place, cells).cells, Story.model_fields)
    fields["category"] = category_name(Row(row.source, row.place, fields).text("category"))
    for key in ("id", "pair", "parallel", "level", "language", "country", "regime", "split"):
        if isinstance(fields.get(key), str | int | float):
            fields[key] = cell_text(fields[key])
    if isinstance(fields.get("turns"), list):
        fields["turns"] = _messages(row, fields["turns"])
        speakers = [turn["speaker"] for turn in fields["turns"]]
        for key in ("values", "dropped"):
            if isinstance(fields.get(key), list):
                fields[key] = [_value(value, speakers) for value in _nested(row, fields, key, _VALUE)]
    story = row.build(Story, fields)
    for name in {value.speaker for value in story.values if value.speaker}.difference(story.speakers):
        # Narrated prose shows an attitude without giving its holder a turn.
        if not from_cqbench and not any(name in turn.text for turn in story.turns):
            raise row.error(
                f"a value's speaker {name!r} is not in the story; use one of {list(story.speakers)}, "
                "or null where everyone shares the attitude"
            )
    return story


def turns_in(row: Row) -> Any:
    """Return the turns of a row that was read with `TURNS`, for `Story` to validate."""
    turns = _unpack(row, "turns", row.cells["turns"])
    if isinstance(turns, str):
        return turns_of(row, turns)
    return _messages(row, turns) if isinstance(turns, list) else turns


def _messages(row: Row, messages: list[Any]) -> list[dict[str, Any]]:
    named = {"turns": [_by_name(message) for message in messages]}
    return [_turn(turn) for turn in _nested(row, named, "turns", _TURN)]


def _unpack(row: Row, key: str, value: Any) -> Any:
    """A table holds a story's lists as JSON text."""
    if isinstance(value, str) and key.casefold() in _LISTS:
        if value.startswith("[{'"):
            raise row.error(f"{key!r} holds a Python list as text; write it as JSON")
        if value == "[]" or value.startswith("[{"):
            try:
                return json.loads(value)
            except (ValueError, RecursionError) as error:
                raise row.error(f"correct the JSON in {key!r} ({error})") from None
    return value


def _given(cells: dict[str, Any], known: Iterable[str]) -> dict[str, Any]:
    """Tables and hub data sets write an absent field as blank or null."""
    return {key: value for key, value in cells.items() if key not in known or value not in (None, "")}


def _nested(row: Row, fields: dict[str, Any], key: str, columns: Columns) -> list[Row]:
    return [columns.row(row.source, f"{row.place}, {key}[{n}]", item) for n, item in enumerate(fields[key])]


def _refuse_misspelling(row: Row, keys: Iterable[str], record: type[Story | Value]) -> None:
    if slip := misspelling(tuple(keys), tuple(record.model_fields)):
        raise row.error(slip)


def _by_name(turn: Any) -> Any:
    """A message's `name` tells its speaker better than its `role` does."""
    if (
        not isinstance(turn, dict)
        or not turn.get("name")
        or any(str(k).casefold() == "speaker" for k in turn)
    ):
        return turn
    return {key: value for key, value in turn.items() if key != "name"} | {"speaker": turn["name"]}


def _turn(row: Row) -> dict[str, Any]:
    text = row.cells["text"]
    if isinstance(text, list):
        if not all(isinstance(part, dict) and isinstance(part.get("text"), str) for part in text):
            raise row.error("a part of this message is not text; remove it")
        text = "\n".join(part["text"] for part in text)
    return {**row.cells, "speaker": row.text("speaker"), "text": text}


def _value(row: Row, speakers: Sequence[str]) -> dict[str, Any]:
    _refuse_misspelling(row, row.cells, Value)
    fields = _given(row.cells, Dropped.model_fields)
    if not isinstance(fields.get("options"), list) or any(
        isinstance(option, list | dict) for option in fields["options"]
    ):
        raise row.error("""write 'options' as a list of texts, such as ["agree", "disagree"]""")
    # A file may list the options as they are asked, with this one after the scale.
    options = [cell_text(option) for option in fields["options"]]
    options = fields["options"] = [one for one in options if match_option(one, [NOT_SHOWN]) != NOT_SHOWN]
    fields["statement"] = row.text("statement")
    fields["category"] = category_name(row.text("category"))
    fields["speaker"] = match_option(row.text("speaker"), speakers) or None
    for key in fields.keys() & {"attitude", "neutral", "majority"}:
        fields[key] = match_option(row.text(key), [*options, NOT_SHOWN])
    if isinstance(fields.get("translations"), dict):
        fields["translations"] = _given(fields["translations"], fields["translations"])
    return fields
