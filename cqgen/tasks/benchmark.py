"""How evaluation grades, sums up and compares anything that it can ask: a task or a companion benchmark.

An item is a row, as in predictions.jsonl. It holds all that grading needs, so saved rows can be graded again.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

from cqgen.models import Model, Request
from cqgen.stats.intervals import Estimate, Metric, estimate
from cqgen.store.storage import Row
from cqgen.tasks.parsing.replies import is_refusal

IN_DENOMINATOR = ("ok", "unparsed", "truncated", "refused")
OUTSIDE = ("too_long", "unscored", "no_reply")
_BY_FINISH = {"length": "truncated", "refused": "refused", "too_long": "too_long"}


class Benchmark(ABC):
    name: ClassVar[str]
    metrics: ClassVar[Mapping[str, Metric]]
    headline: ClassVar[str]
    """The metric that slices, controls and the verdict are about."""
    lower_is_better: ClassVar[bool] = False
    slices: ClassVar[tuple[str, ...]]
    """The fields by which the headline and `slice_metrics` are broken down."""
    slice_metrics: ClassVar[tuple[str, ...]] = ()
    identity: ClassVar[tuple[str, ...]]
    """The fields in which two runs' rows must agree to be the same item."""
    identity_where_set: ClassVar[tuple[str, ...]] = ()
    """Further such fields, which either run may have left empty."""
    unit: ClassVar[str] = "pairs or single stories"
    """What the intervals resample."""
    needs_judge: ClassVar[bool] = False
    follow_up: ClassVar[str] = ""
    """What to say after a reply with no clear answer, where ask_again.jinja does not fit."""
    notes: list[str]
    """Warnings for whoever reads the results."""

    @abstractmethod
    def grade(self, row: Row) -> Row:
        """Return the row with `answer`, `status` and `score`, from its `finish` and `reply` or `logprobs`."""

    def judge(self, rows: Sequence[Row], judges: Mapping[str, Model]) -> Iterator[Row]:
        """Have `judges` score the rows that `grade` left unscored. A row with no usable verdict stays so."""
        return iter(rows)

    def summary(self, rows: Sequence[Row], controls: Sequence[Row]) -> dict[str, Any]:
        """Return further keys for metrics.json. Baselines that cost no request go under `controls`."""
        return {}

    @classmethod
    def estimates(cls, rows: Sequence[Row]) -> dict[str, Estimate | None]:
        """Return every metric on these graded rows, with its interval."""
        return {name: estimate(metric, rows) for name, metric in cls.metrics.items()}

    @classmethod
    def in_common(cls, rows: Sequence[Row]) -> list[Row]:
        """Cut one item's rows, one from each compared run, down to the parts that all have a score for."""
        return list(rows)

    @classmethod
    def across(cls, runs: Sequence[Sequence[Row]]) -> dict[str, Any]:
        """Return further keys for comparison.json, given every run's paired rows."""
        return {}


def ask_judge(
    judge: Model, rows: Sequence[Row], request: Callable[[Row], Request], apply: Callable[[Row, Any], Row]
) -> Iterator[Row]:
    """Send each row's `request`, and `apply` the judge's JSON to the row. A ValueError there asks again."""
    by_id = {row["id"]: row for row in rows}
    for sent, judged, reply in judge.ask(
        map(request, rows), lambda sent, found: apply(by_id[sent.id], found)
    ):
        yield (judged or by_id[sent.id]) | {"judge_reply": reply.text}


def status_of(row: Row, answer: object) -> str:
    """Return a reply's status. One that was cut off is wrong, since its end might have said otherwise."""
    if row["finish"] in _BY_FINISH:
        return _BY_FINISH[row["finish"]]
    if answer is not None:
        return "ok"
    return "refused" if is_refusal(row["reply"]) else "unparsed"


def likeliest(logprobs: Sequence[float | None]) -> list[int]:
    """Return the places of the highest: several for a tie, and none if no option has a log-probability."""
    best = max((logprob for logprob in logprobs if logprob is not None), default=None)
    return [place for place, logprob in enumerate(logprobs) if logprob is not None and logprob == best]


def scored(rows: Iterable[Row]) -> list[Row]:
    """Return the rows that count in the metrics."""
    return [row for row in rows if row["status"] in IN_DENOMINATOR]
