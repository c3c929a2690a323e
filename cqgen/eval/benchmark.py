"""What the runner needs of a task. A row holds all that grading needs, so saved rows can be graded again."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from cqgen.models import Model, Request
from cqgen.reader.reader import Reader
from cqgen.stats.intervals import Metric
from cqgen.store.runs import Run
from cqgen.store.storage import Row
from cqgen.tasks.parsing.replies import is_refusal

IN_DENOMINATOR = ("ok", "unparsed", "truncated", "refused")
OUTSIDE = ("too_long", "unscored", "no_reply")
_BY_FINISH = {"length": "truncated", "refused": "refused", "too_long": "too_long"}


@dataclass(frozen=True)
class Ask:
    row: Row
    """What is known before the reply: `id`, `task`, `cluster`; for a control also `control` and `item`."""
    prefix: str
    question: str
    max_tokens: int
    labels: tuple[str, ...] = ()
    """These are scored, and nothing is generated. They letter the row's `shown` options, if any."""
    raw: bool = False
    """Score without the chat template."""
    temperature: float = 0.0
    retry_empty: bool = False
    """Ask once more if the reply is empty."""
    given: Row | None = None
    """A `reply` and `finish` from elsewhere: no model is asked."""


class Benchmark(ABC):
    name: ClassVar[str]
    metrics: ClassVar[Mapping[str, Metric]]
    headline: ClassVar[str]
    """The metric that slices, controls and the verdict are about."""
    slices: ClassVar[tuple[str, ...]]
    identity: ClassVar[tuple[str, ...]]
    """The fields in which two runs' rows must agree to be the same item."""
    slice_metrics: ClassVar[tuple[str, ...]] = ()
    """Given for each slice beside the headline."""
    lower_is_better: ClassVar[bool] = False
    unit: ClassVar[str] = "pairs or single stories"
    """What the clusters are."""
    notes: list[str]
    """What a reader of the results must know."""

    @abstractmethod
    def asks(self) -> Iterator[Ask]: ...

    @abstractmethod
    def grade(self, row: Row) -> Row:
        """Set `answer`, `status` and `score` from `finish` and `reply` or `logprobs`."""

    def by_reader(self, rows: Sequence[Row], reader: Reader) -> Iterator[Row]:
        """Each row with the reader's findings, in place of a reply. Settings refuse tasks without this."""
        raise NotImplementedError

    def prepare(self, run: Run, judges: Mapping[str, Model]) -> None:  # noqa: B027 (few tasks need it)
        """Complete the rows of `asks` with whatever takes a model, before any is asked."""

    def judge(self, rows: Sequence[Row], judges: Mapping[str, Model]) -> Iterator[Row]:
        """Each row that `grade` left unscored. It stays so where no usable judgement was had."""
        by_id = {row["id"]: row for row in rows}
        asked = judges["judge"].ask(
            map(self.judge_request, rows), lambda request, reply: self.judged(by_id[request.id], reply)
        )
        for request, judged, reply in asked:
            yield (judged or by_id[request.id]) | {"judge_reply": reply.text}

    def judge_request(self, row: Row) -> Request:
        """What a judge is asked about a row that `grade` left unscored."""
        raise NotImplementedError

    def judged(self, row: Row, judgement: Any) -> Row:
        """The row with the judge's JSON applied. Raises ValueError if that cannot be right."""
        raise NotImplementedError

    def baselines(self, rows: Sequence[Row]) -> dict[str, Any]:
        """The controls that cost no request."""
        return {}

    def details(self, rows: Sequence[Row], controls: Sequence[Row]) -> dict[str, Any]:
        """Further keys of the task's section in metrics.json."""
        return {}

    def tallies(self, rows: Sequence[Row]) -> dict[str, Any]:
        """Like `details`, but from every row, the unscored too."""
        return {}

    @classmethod
    def differences(cls, first: Row, second: Row) -> list[str]:
        """The fields that keep two runs' rows from being the same item."""
        return [field for field in cls.identity if first[field] != second[field]]

    @classmethod
    def in_common(cls, rows: Sequence[Row]) -> list[Row]:
        """One item's row in each of several runs, cut down to the parts that all have a score for."""
        return list(rows)

    @classmethod
    def across(cls, runs: Sequence[Sequence[Row]]) -> dict[str, Any]:
        """Further keys of the task's section in comparison.json, from every run's paired rows."""
        return {}


def status_of(row: Row, answer: object) -> str:
    """A reply that was cut off is wrong whatever it holds: its end might have said otherwise."""
    if row["finish"] in _BY_FINISH:
        return _BY_FINISH[row["finish"]]
    if answer is not None:
        return "ok"
    return "refused" if is_refusal(row["reply"]) else "unparsed"


def likeliest(logprobs: Sequence[float | None]) -> list[int]:
    """The places of the highest: several for a tie, and none if no option has a log-probability."""
    best = max((logprob for logprob in logprobs if logprob is not None), default=None)
    return [place for place, logprob in enumerate(logprobs) if logprob is not None and logprob == best]


def scored(rows: Iterable[Row]) -> list[Row]:
    return [row for row in rows if row["status"] in IN_DENOMINATOR]
