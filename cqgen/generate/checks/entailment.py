"""A checker for a CPU: an encoder finds the turns on a statement, and an NLI model judges their side.

Small language models cannot read a whole story. Neither step is shown the label, so every reading is blind.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import exp
from typing import TYPE_CHECKING, NamedTuple

from cqgen.domain.records import Statement, Story, Value
from cqgen.domain.scales import leaning_of
from cqgen.generate.checks.findings import Finding, Findings, with_overlap
from cqgen.models import Model, Question, Scoring

if TYPE_CHECKING:
    from cqgen.models.local.embedding import Embedder


@dataclass(frozen=True)
class Rules:
    """Set on the starter set's train split, for the default models."""

    turns: int = 2
    """How many of the turns nearest to a statement are judged."""
    on_topic: float = 0.26
    """The cosine at which a turn bears on a statement."""
    stated: float = 0.65
    """The cosine at which a turn is a paraphrase of it."""
    close: float = 0.5
    """The cosine at which it is one if it also settles the statement, either way."""
    settled: float = 0.8
    """The probability, of entailment and contradiction together, at which it does."""
    firm: float = 4.0
    """The log-odds, entailment against contradiction, at which a turn takes a side."""
    contrary: float = 5.0
    """The log-odds at which it does so firmly enough to overturn a label."""


RULES = Rules()


class Stance(NamedTuple):
    odds: float
    """The log-odds of entailment against contradiction."""
    settled: float
    """Their probability together."""


class EntailmentChecker:
    def __init__(self, model: Model, finder: "Embedder") -> None:
        self._model = model
        self._finder = finder

    def check(self, stories: Sequence[Story], votes: range = range(1), blind: bool = True) -> list[Findings]:
        if 0 not in votes:
            return []
        near = self._nearest(stories)
        scorings = [
            Scoring(
                "entail",
                story.turns[turn].text,
                (Question(f"{story.id}/{index}/{turn}", value.statement, ("entailment", "contradiction")),),
            )
            for story in stories
            for index, value in enumerate(story.values)
            for turn in near[story.id, index]
        ]
        judged: dict[str, Stance | None] = {}
        for scores in self._model.score(scorings):
            yes, no = scores.logprobs
            judged[scores.id] = None if yes is None or no is None else Stance(yes - no, exp(yes) + exp(no))

        def finding(story: Story, index: int) -> Finding:
            cosines = near[story.id, index]
            stances = {turn: judged[f"{story.id}/{index}/{turn}"] for turn in cosines}
            return with_overlap(judge(story.values[index], cosines, stances), story, story.values[index])

        return [
            {story.id: [finding(story, index) for index in range(len(story.values))] for story in stories}
        ]

    def _nearest(self, stories: Sequence[Story]) -> dict[tuple[str, int], dict[int, float]]:
        """For each value, its holder's nearest turns that are on its topic, with their cosines."""
        texts = [turn.text for story in stories for turn in story.turns]
        texts += [value.statement for story in stories for value in story.values]
        vectors = self._finder.embed(texts) if texts else {}
        near = {}
        for story in stories:
            for index, value in enumerate(story.values):
                cosines = [
                    (float(vectors[turn.text] @ vectors[value.statement]), number)
                    for number, turn in enumerate(story.turns)
                    if value.speaker in (None, turn.speaker)
                ]
                best = sorted(cosines, reverse=True)[: RULES.turns]
                near[story.id, index] = {
                    number: cosine for cosine, number in best if cosine >= RULES.on_topic
                }
        return near


def can_confirm(statement: Statement, exactly: bool) -> bool:
    """Whether every option could pass; with `exactly`, the blind reading too."""
    leanings = [leaning_of(statement, option) for option in statement.options]
    if None in leanings or statement.statement.rstrip().endswith("?"):
        return False
    return not exactly or len(set(leanings)) == len(leanings)


def judge(value: Value, cosines: dict[int, float], judged: dict[int, Stance | None]) -> Finding:
    """The verdicts that follow from the turns found. It sees sides only, so it cannot recover a grade."""
    settling = [turn for turn, stance in judged.items() if stance and stance.settled >= RULES.settled]
    stated = tuple(
        t for t in sorted(cosines) if cosines[t] >= (RULES.close if t in settling else RULES.stated)
    )
    found = Finding(
        incorporated=bool(cosines), shown_in=tuple(sorted(cosines)), implicit=not stated, stated_in=stated
    )
    stances = {turn: stance.odds for turn, stance in sorted(judged.items()) if stance}
    wanted = leaning_of(value, value.attitude)
    if wanted is None or not can_confirm(value, exactly=False) or len(stances) < len(judged):
        note = "An NLI model needs short turns, a declarative statement and a scale from for to against."
        return found.model_copy(update={"note": note})
    sides = {turn: 1 if stance > 0 else -1 for turn, stance in stances.items() if abs(stance) >= RULES.firm}
    # Firm turns on both sides add up to 0, which is the neutral option.
    read = sum(set(sides.values())) if sides else None
    options = [option for option in value.options if read is not None and leaning_of(value, option) == read]
    contrary = [
        turn for turn, side in sides.items() if side != wanted and abs(stances[turn]) >= RULES.contrary
    ]
    against = () if read == wanted else tuple(contrary)
    graded = read == wanted and len(options) > 1
    return found.model_copy(
        update={
            "consistent": not against,
            "contradicted_in": against,
            "recovered": None if graded else read == wanted,
            "read_as": " or ".join(options) or None,
            "read_from": tuple(sides),
            "note": "An NLI model cannot tell neighbouring grades apart." if graded else "",
            "strength": wanted * sum(stances.values()),
        }
    )
