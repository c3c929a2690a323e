"""What the companion benchmarks share: items from a file or the hub, each in a language, and no stories."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Generic, TypeVar

from cqgen.data.files import tables
from cqgen.errors import InputError
from cqgen.eval.benchmarks.companion_settings import CompanionSettings
from cqgen.eval.query import Query
from cqgen.models import Model
from cqgen.prompts import Prompts
from cqgen.store.hashing import digest
from cqgen.store.runs import Run
from cqgen.store.storage import Row
from cqgen.tasks.benchmark import Benchmark, status_of
from cqgen.tasks.parsing.replies import is_refusal, without_thinking

S = TypeVar("S", bound=CompanionSettings)
UNKNOWN = "unknown"


class Companion(Benchmark, Generic[S]):
    """A subclass writes `read`, `queries` and `grade`, and `judge` if a model scores the replies."""

    unit = "questions"

    def __init__(self, settings: S, prompts: Prompts) -> None:
        self.settings = settings
        self.prompts = prompts
        self.notes: list[str] = []

    @abstractmethod
    def read(self) -> list[Row]:
        """Return every item of the source, with at least `id`, `cluster` and `language`."""

    @abstractmethod
    def queries(self) -> Iterator[Query]:
        """Yield what to ask the model about `items`."""

    def prepare(self, run: Run, judges: Mapping[str, Model]) -> None:
        """Complete `items` with whatever takes a judge, before the model is asked."""

    @cached_property
    def items(self) -> list[Row]:
        """The items in the chosen languages, cut to the limit."""
        items, wanted = self.read(), self.settings.languages
        held = sorted({item["language"] for item in items})
        if absent := [code for code in wanted if not any(is_language(one, code) for one in held)]:
            raise InputError(
                f"{self.settings.source} has nothing in language {absent[0]!r}. Choose {', '.join(held)}."
            )
        items = [i for i in items if not wanted or any(is_language(i["language"], code) for code in wanted)]
        clusters = sorted({item["cluster"] for item in items}, key=lambda c: digest(self.settings.seed, c))
        kept = set(clusters[: self.settings.limit])
        return [item | {"task": self.name} for item in items if item["cluster"] in kept]

    def inputs(self) -> dict[str, Any]:
        """Return all that a resumed run must share with its earlier rows, beside settings and prompts."""
        return {"the source": self.items}


def is_language(language: str, code: str) -> bool:
    """Say whether `code` names `language` or a family of it: `zh` covers `zh-ZH`."""
    return f"{language}-".casefold().replace("_", "-").startswith(f"{code}-".casefold().replace("_", "-"))


def unnamed_language(settings: CompanionSettings) -> str:
    """Return the language of the rows that name none."""
    return settings.languages[0] if len(settings.languages) == 1 else UNKNOWN


def filled(row: tables.Row, column: str) -> str:
    """Return a cell's text. Raises InputError if it is empty."""
    if text := row.text(column):
        return text
    raise row.error(f"{column} is empty; fill it in, or delete the row")


def one_of(row: tables.Row, column: str, choices: Sequence[str]) -> str | None:
    """Return the choice that a cell names, or None if it is empty. Raises InputError for other text."""
    text = row.text(column)
    found = next((choice for choice in choices if choice.casefold() == text.casefold()), None)
    if text and not found:
        raise row.error(f"{column} is {text[:40]!r}; write one of {', '.join(choices)}")
    return found


def refuse_repeats(rows: Sequence[tables.Row], ids: Sequence[str]) -> None:
    """Raise InputError if two rows have the same id."""
    first: dict[str, tables.Row] = {}
    for row, key in zip(rows, ids, strict=True):
        if first.setdefault(key, row) is not row:
            raise row.error(f"the id {key!r} is also that of {first[key].where}; keep one, or rename it")


def said(row: Row) -> str:
    """Return a free-text reply without its thinking."""
    return without_thinking(row["reply"]) or ""


def judged_status(row: Row) -> str:
    """Return the status of a free-text reply that has a verdict."""
    return status_of(row, None if is_refusal(row["reply"]) else row["answer"])
