"""The rule that turns reviewers' answers on a label into a decision."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from cqgen.domain.records import Dropped, Outcome, Reading, Review, ReviewerKind, Value
from cqgen.errors import InputError


@dataclass(frozen=True)
class Rule:
    """More than half of those who answered decide. Where they agree on nothing, the label is dropped."""

    min_votes: int = 1
    """A label with fewer answers stays as it is."""
    drop_only: bool = False
    """Drop a label instead of correcting it."""

    def __post_init__(self) -> None:
        if self.min_votes < 1:
            raise InputError(f"--min-votes {self.min_votes} is too few. Give 1 or more.")

    def decide(
        self, task: str, value: Value, readings: Sequence[Reading], earlier: Sequence[Review] = ()
    ) -> Review:
        """Return the decision on `value`, which has had the `earlier` ones."""
        votes = [one for one in readings if one.answer]
        if any(review.by in ("person", "unstated") for review in earlier) or _by(votes) != "model":
            # Or a majority of models could overrule a person, or pass for people's work.
            votes = [one for one in votes if one.kind != "model"]
        outcome, after, rule = self._outcome(value, votes)
        return Review(
            task=task,
            statement=value.statement,
            speaker=value.speaker,
            outcome=outcome,
            by=None if outcome == "noted" else _by(votes),
            before=value.attitude,
            after=after,
            rule=rule,
            readings=tuple(readings),
        )

    def _outcome(self, value: Value, votes: Sequence[Reading]) -> tuple[Outcome, str | None, str]:
        if isinstance(value, Dropped):
            return "noted", None, "it was dropped before"
        if len(votes) < self.min_votes:
            return "noted", value.attitude, f"{len(votes)} of the {self.min_votes} answers needed"
        ((choice, count),) = Counter(one.attitude for one in votes).most_common(1)
        share = f"{count} of {len(votes)}"
        if 2 * count <= len(votes):
            return "disputed", None, f"no majority among {len(votes)} answers"
        if choice is None:
            return "rejected", None, f"{share} rejected it"
        if choice == value.attitude:
            return "confirmed", choice, f"{share} agreed"
        if self.drop_only:
            return "rejected", None, f"{share} chose {choice!r}, and the rule was to drop only"
        return "corrected", choice, f"{share} chose {choice!r}"


def _by(votes: Sequence[Reading]) -> ReviewerKind:
    """A decision is people's only if each vote that counts is a person's."""
    kinds = {one.kind for one in votes}
    return "unstated" if "unstated" in kinds else "person" if "person" in kinds else "model"
