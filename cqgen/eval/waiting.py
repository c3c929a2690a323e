"""Steps that may each stop to wait for batch replies."""

from collections.abc import Callable, Iterable

from cqgen.errors import WaitingForBatch


def run_all(steps: Iterable[Callable[[], object]]) -> None:
    """Run every step, and only then stop to wait for batch replies, which saves the user round trips."""
    waiting = []
    for step in steps:
        try:
            step()
        except WaitingForBatch as wait:
            waiting.append(str(wait))
    if waiting:
        raise WaitingForBatch("\n".join(waiting))
