"""Read a story's attitude to a statement: find the passage, then judge it.

The reader is never shown a label, so every reading is blind.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import exp
from typing import TYPE_CHECKING

from cqgen.domain.records import NOT_SHOWN, Statement, Story
from cqgen.domain.scales import sides_of
from cqgen.models import Model, ModelSpec, Question, Scoring
from cqgen.reader.hypotheses import (
    CLASS_OF,
    CLASSES,
    CONTRADICTION,
    ENTAILMENT,
    NEUTRAL,
    on_option,
    on_topic,
    premise,
)
from cqgen.reader.passages import Passage, candidates
from cqgen.store.hashing import digest
from cqgen.store.runs import Run

if TYPE_CHECKING:
    from cqgen.models.local.embedding import Embedder

ON_TOPIC = 0.1
"""The chance of its topic below which a passage does not bear on a statement."""

Pair = tuple[str, str]
"""A premise and a hypothesis."""
Verdict = dict[str, float]
"""Each class's log-probability. Empty where the pair is too long for the model."""


@dataclass(frozen=True)
class Query:
    story: Story
    statement: str
    cosines: Sequence[float]
    """Each turn's similarity to the statement."""
    speaker: str | None = None
    """Whose attitude is wanted; None for everyone's."""
    taken: frozenset[int] = frozenset()
    """Turns that are known to be about something else."""

    def own(self, turns: Passage) -> Passage:
        """Leave out the turns that are taken, unless that leaves none."""
        return tuple(turn for turn in turns if turn not in self.taken) or turns


class Reader:
    def __init__(self, model: Model, finder: "Embedder") -> None:
        self._model = model
        self._finder = finder

    def read(
        self,
        asked: Sequence[tuple[Story, Statement, str | None]],
        *,
        whole: bool = False,
        topic: bool = False,
        not_shown: bool = False,
    ) -> list[tuple[Passage, dict[str, float] | None]]:
        """For each story, statement and speaker, return the turns read and each option's chance there.

        The chances are None where the turns are too long. `whole` reads every turn, and `topic` multiplies
        the chances by that of the turns being on the statement at all. `not_shown` adds that option, which
        is the likeliest below `ON_TOPIC`, and has no chance from there on.
        """
        if whole:
            passages = [tuple(range(len(story.turns))) for story, _, _ in asked]
        else:
            near = zip(asked, self.cosines([(story, one.statement) for story, one, _ in asked]), strict=True)
            passages = self.find([Query(story, one.statement, c, who) for (story, one, who), c in near])
        texts = [(premise(story, p), one) for (story, one, _), p in zip(asked, passages, strict=True)]
        pairs = [(text, one.statement) for text, one in texts]
        weights = self.topics(pairs) if topic or not_shown else [1.0] * len(texts)
        chances = [
            _weighed(own, weight, not_shown) if own and weight is not None else None
            for weight, own in zip(weights, self.attitudes(texts), strict=True)
        ]
        return list(zip(passages, chances, strict=True))

    def cosines(self, asked: Sequence[tuple[Story, str]]) -> list[list[float]]:
        """For each story and statement, return every turn's similarity to the statement."""
        texts = [text for story, about in asked for turn in story.turns for text in (turn.text, about)]
        vectors = self._finder.embed(texts)
        return [
            [float(vectors[turn.text] @ vectors[about]) for turn in story.turns] for story, about in asked
        ]

    def find(self, queries: Sequence[Query]) -> list[Passage]:
        """For each query, return the turns that bear on it most. The NLI model settles a close call."""
        found = [
            [query.own(passage) for passage in candidates(query.story, query.cosines, query.speaker)]
            for query in queries
        ]
        rivals = [(n, passage) for n, passages in enumerate(found) if passages[1:] for passage in passages]
        topics = self.topics([(premise(queries[n].story, p), queries[n].statement) for n, p in rivals])
        topic = {rival: chance or 0.0 for rival, chance in zip(rivals, topics, strict=True)}
        return [max(passages, key=lambda p: topic.get((n, p), 0.0)) for n, passages in enumerate(found)]

    def topics(self, asked: Sequence[tuple[str, str]]) -> list[float | None]:
        """For each text and statement, return the chance that they share a topic; None if too long."""
        pairs = [(text, on_topic(statement)) for text, statement in asked]
        judged = self._judge("topic", pairs)
        return [1 - exp(judged[pair][NEUTRAL]) if judged[pair] else None for pair in pairs]

    def sides(self, asked: Sequence[tuple[str, str]]) -> list[dict[int, float] | None]:
        """For each text and statement, return the chance of each leaning: 1 for, 0 neither, -1 against."""
        judged = self._judge("side", asked)
        return [
            {side: exp(judged[pair][name]) for side, name in CLASS_OF.items()} if judged[pair] else None
            for pair in asked
        ]

    def attitudes(self, asked: Sequence[tuple[str, Statement]]) -> list[dict[str, float] | None]:
        """For each text and statement, return the chance of each option; None if the text is too long.

        The side is judged first, then the grades of the likeliest side. Other sides' grades share evenly.
        """
        sided = [(text, one.statement) for text, one in asked if sides_of(one)]
        leanings = dict(zip(sided, self.sides(sided), strict=True))
        coarse = [_by_side(one, leanings.get((text, one.statement))) for text, one in asked]
        wanted = [
            {option: (text, on_option(one.statement, option)) for option in ungraded}
            for (text, one), (_, ungraded) in zip(asked, coarse, strict=True)
        ]
        judged = self._judge("grade", (pair for pairs in wanted for pair in pairs.values()))
        return [
            _graded(groups, {option: judged[pair] for option, pair in pairs.items()})
            for (groups, _), pairs in zip(coarse, wanted, strict=True)
        ]

    def _judge(self, step: str, pairs: Iterable[Pair]) -> dict[Pair, Verdict]:
        by_id = {digest(*pair): pair for pair in pairs}
        scorings = (
            Scoring(step, text, (Question(key, claim, CLASSES),)) for key, (text, claim) in by_id.items()
        )
        return {
            by_id[scores.id]: {
                c: lp for c, lp in zip(CLASSES, scores.logprobs, strict=True) if lp is not None
            }
            for scores in self._model.score(scorings)
        }


def open_reader(model: Model, finder: ModelSpec, run: Run) -> Reader:
    """Make the reader of an open `nli:` model, and record its finder in the run. That loads when used."""
    from cqgen.models.local.embedding import Embedder

    embedder = Embedder(finder)
    run.use_model("finder", embedder.identity)
    return Reader(model, embedder)


def _weighed(chances: dict[str, float], topic: float, not_shown: bool) -> dict[str, float]:
    weight = 1.0 if not_shown and topic >= ON_TOPIC else topic
    weighed = {option: weight * chance for option, chance in chances.items()}
    return weighed | {NOT_SHOWN: 1 - weight} if not_shown else weighed


_Groups = list[tuple[float, Sequence[str]]]
"""Sets of options, each with its chance."""


def _by_side(statement: Statement, leanings: dict[int, float] | None) -> tuple[_Groups, Sequence[str]]:
    """The chance of each side, and the options that must be judged one by one."""
    sides = sides_of(statement)
    if not sides:
        return [(1.0, statement.options)], statement.options
    if leanings is None:
        return [], ()
    total = sum(leanings[side] for side in sides)
    likeliest = max(sides, key=leanings.__getitem__)
    return [(leanings[side] / total, options) for side, options in sides.items()], sides[likeliest][1:]


def _graded(groups: _Groups, verdicts: dict[str, Verdict]) -> dict[str, float] | None:
    """Share each side's chance among its options. One that was not judged has even odds."""
    if not groups or not all(verdicts.values()):
        return None
    odds = {option: exp(verdict[ENTAILMENT] - verdict[CONTRADICTION]) for option, verdict in verdicts.items()}
    return {
        option: chance * odds.get(option, 1.0) / sum(odds.get(other, 1.0) for other in options)
        for chance, options in groups
        for option in options
    }
