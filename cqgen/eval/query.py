"""One question for the model under test."""

from dataclasses import dataclass

from cqgen.store.storage import Row


@dataclass(frozen=True, slots=True)
class Query:
    row: Row
    """What is known before the reply: `id`, `task`, `cluster`; for a control also `control` and `item`."""
    prefix: str
    """The start of the prompt. Queries that share it are sent together."""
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


def control_row(row: Row, control: str) -> Row:
    """Return the row of an item's control of that name."""
    return row | {"id": f"{row['id']}/{control}", "item": row["id"], "control": control}
