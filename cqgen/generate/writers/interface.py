"""What the loop asks of a writer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from cqgen.domain.records import Story
from cqgen.generate.checks.findings import Finding
from cqgen.generate.plan import Plan


@dataclass(frozen=True)
class Revision:
    plan: Plan
    story: Story
    """The present turns, with the id and values that the result is to have."""
    findings: Sequence[Finding]
    """On the present turns; for a twin, they concern the attitudes that are to go."""
    faults: dict[int, list[str]]
    """The values to work on, by index, with what is wrong."""


Drafts = dict[str, Story | str]
"""By story id: the new story, or why there is none."""


class Writer(Protocol):
    def write(self, plans: Sequence[Plan]) -> Drafts:
        """Write the first story of each plan."""

    def revise(self, step: Literal["repair", "twin"], round_: int, revisions: Sequence[Revision]) -> Drafts:
        """Rewrite the turns on each revision's faulty values."""
