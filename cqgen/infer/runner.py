"""`cqgen infer`: read each conversation's attitude to each statement, and write the rows, CSV and page."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from math import inf
from pathlib import Path
from typing import Any

from cqgen.console import note, one_display, progress
from cqgen.data.surveys import load_statements
from cqgen.domain.records import Statement, Story
from cqgen.infer import by_prompt, by_reader
from cqgen.infer.cautions import cautions
from cqgen.infer.finder import open_finder
from cqgen.infer.items import Item, items_of
from cqgen.infer.settings import InferSettings
from cqgen.infer.sources import load_conversations
from cqgen.models import Model, ModelSpec, open_model
from cqgen.models.spec import FINDER
from cqgen.prompts import Prompts
from cqgen.reader.reader import Reader
from cqgen.report.render.grid import CONVERSATIONS, READINGS, STATEMENTS, write_attitudes_csv, write_grid
from cqgen.store.hashing import digest
from cqgen.store.runs import Run, open_run
from cqgen.store.storage import Row, Rows, compact, write_json, write_rows

_KEYS = ("conversation", "speaker", "statement", "attitude", "confidence", "evidence")
_AT_ONCE = 2000
"""Items and turns that are read together. Enough that a model's batches hold texts of one length."""

Read = Callable[[Sequence[Item]], Iterable[Row]]


def infer(settings: InferSettings, out: Path) -> list[Row]:
    """Run or resume an inference in `out`, and return the rows of its attitudes.jsonl."""
    is_reader = settings.model.can("judge_entailment")
    settings = settings if is_reader else settings.model_copy(update={"mode": settings.chosen_mode})
    statements = load_statements(settings.values)
    stories = load_conversations(settings.conversations, settings.values)
    inputs = {
        "the conversations": digest([digest(story.id, story.turns) for story in stories]),
        "the survey": digest(statements),
    }
    if is_reader:
        inputs["the reader's thresholds"] = digest(by_reader.THRESHOLDS)
    else:
        inputs["the prompts"] = Prompts(settings.prompts).fingerprint(*by_prompt.TEMPLATES)
    with (
        open_run(out, "infer", settings, inputs) as run,
        open_model(settings.model, run, "model", settings.seed) as model,
    ):
        note(f"infer: {len(stories)} conversations by {len(statements)} statements")
        for message in cautions(settings):
            run.note(message)
        read, readings = _way_to_read(settings, statements, model, run), run.rows(READINGS)
        items = partial(items_of, statements=statements, by_speaker=settings.by_speaker)
        # A batch model must be given every request before the run stops to wait.
        _collect(readings, stories, items, read, inf if settings.model.can("answer_later") else _AT_ONCE)
        saved = {row["id"]: compact(row) for row in readings}
        attitudes = _write(run, stories, statements, [saved[i.id] for story in stories for i in items(story)])
    write_grid(out)
    return attitudes


def _way_to_read(settings: InferSettings, statements: Sequence[Statement], model: Model, run: Run) -> Read:
    finder = cache(partial(open_finder, settings.finder or ModelSpec(name=FINDER), run))
    if not settings.model.can("judge_entailment"):
        return by_prompt.ByPrompt(model, settings, finder).read
    survey = [statement.statement for statement in statements]
    return by_reader.ByReader(Reader(model, finder().embedder), finder(), survey).read


def _collect(
    readings: Rows, stories: Sequence[Story], items: Callable[[Story], list[Item]], read: Read, at_once: float
) -> None:
    """Append a row for each item that has none, a few conversations at a time."""
    chunk: list[Item] = []
    size = done = 0
    with one_display(), progress("conversations", len(stories)) as advance:
        for number, story in enumerate(stories, 1):
            if left := [item for item in items(story) if item.id not in readings]:
                chunk += left
                size += len(left) + len(left[0].conversation.in_pieces.turns)
            if size >= at_once or number == len(stories):
                for row in read(chunk) if chunk else ():
                    readings.append(row)
                advance(number - done)
                chunk, size, done = [], 0, number


def _write(
    run: Run, stories: Sequence[Story], statements: Sequence[Statement], rows: Sequence[Row]
) -> list[Row]:
    """Write the results, and return the rows of attitudes.jsonl."""
    attitudes = [{key: row[key] for key in _KEYS} for row in rows if row["status"] == "ok"]
    write_rows(run.folder / READINGS, rows)
    write_rows(run.folder / CONVERSATIONS, (s.model_dump(include={"id", "origin", "turns"}) for s in stories))
    write_rows(run.folder / STATEMENTS, statements)
    write_rows(run.folder / "attitudes.jsonl", attitudes)
    write_attitudes_csv(run.folder / "attitudes.csv", rows)
    counts = _counts(rows)
    write_json(run.folder / "metrics.json", {"infer": {"conversations": len(stories), **counts}})
    return attitudes


def _counts(rows: Sequence[Row]) -> dict[str, Any]:
    read = [row for row in rows if row["status"] == "ok"]
    shown = sum(row["attitude"] is not None for row in read)
    failures = Counter(row["status"] for row in rows if row["status"] != "ok")
    return {
        "shown": shown,
        "not_shown": len(read) - shown,
        "failed": failures.total(),
        "failures": dict(failures),
    }
