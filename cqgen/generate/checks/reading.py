"""The reader as a checker, for a CPU. It is shown no label: the verdicts compare its readings with them."""

from collections.abc import Sequence
from dataclasses import dataclass

from cqgen.domain.records import Statement, Story, Value
from cqgen.domain.scales import leaning_of, sides_of
from cqgen.generate.checks.findings import Finding, Findings, with_overlap
from cqgen.reader.hypotheses import premise
from cqgen.reader.reader import Query, Reader


@dataclass(frozen=True)
class Rules:
    """Chosen on `starter:validation`, for `builtin:reader` and the default finder."""

    on_topic: float = 0.5
    """The chance at which a text bears on a statement."""
    near: float = 0.15
    """The cosine at which a turn may do so."""
    turns: int = 3
    """How many of the nearest turns are read one by one, for dissent."""
    dissent: float = 0.8
    """The chance of another side at which a turn contradicts a label."""
    stated: float = 0.6
    """The cosine at which a turn is a paraphrase of the statement."""
    sure: float = 0.6
    """The chance of the likeliest option below which the reader cannot tell."""


RULES = Rules()


@dataclass(frozen=True)
class Reading:
    """What the reader made of one statement in one story. None stands for a text that is too long."""

    cosines: dict[int, float]
    """Each of the holder's turns' similarity to the statement."""
    passage: tuple[int, ...]
    topic: float | None
    """The chance that the passage bears on the statement."""
    options: dict[str, float] | None
    """Each option's chance, from the passage."""
    sides: dict[int, dict[int, float] | None]
    """For each of the nearest turns alone, each leaning's chance."""


class ReaderChecker:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader

    def check(self, stories: Sequence[Story], votes: range = range(1), blind: bool = True) -> list[Findings]:
        if 0 not in votes:
            return []
        readings = iter(self.read([(story, value) for story in stories for value in story.values]))
        return [{s.id: [with_overlap(judge(v, next(readings)), s, v) for v in s.values] for s in stories}]

    def read(self, asked: Sequence[tuple[Story, Value]]) -> list[Reading]:
        """Read each value's statement in its story."""
        queries = [Query(story, value.statement, value.speaker) for story, value in asked]
        cosines = [
            {n: cosine for n, cosine in enumerate(every) if q.speaker in (None, q.story.turns[n].speaker)}
            for q, every in zip(queries, self._reader.cosines(queries), strict=True)
        ]
        passages = self._reader.find(queries)
        texts = [premise(query.story, passage) for query, passage in zip(queries, passages, strict=True)]
        topics = self._reader.topics([(t, query.statement) for t, query in zip(texts, queries, strict=True)])
        options = self._reader.attitudes([(t, value) for t, (_, value) in zip(texts, asked, strict=True)])
        nearest = [
            {
                n: (story.turns[n].text, value.statement)
                for n in _nearest(own)
                if leaning_of(value, value.attitude)
            }
            for (story, value), own in zip(asked, cosines, strict=True)
        ]
        judged = iter(self._reader.sides([pair for pairs in nearest for pair in pairs.values()]))
        sides = [{turn: next(judged) for turn in pairs} for pairs in nearest]
        return [Reading(*parts) for parts in zip(cosines, passages, topics, options, sides, strict=True)]


def _nearest(cosines: dict[int, float]) -> list[int]:
    ranked = sorted(cosines, key=lambda turn: -cosines[turn])
    return [turn for turn in ranked[: RULES.turns] if cosines[turn] >= RULES.near]


def can_confirm(statement: Statement) -> bool:
    """Whether the reader can tell which options contradict which."""
    return bool(sides_of(statement))


def judge(value: Value, reading: Reading, rules: Rules = RULES) -> Finding:
    """The verdicts on a value that follow from a reading."""
    stated = tuple(turn for turn, cosine in reading.cosines.items() if cosine >= rules.stated)
    found = Finding(implicit=not stated, stated_in=stated)
    if reading.topic is None or reading.options is None or None in reading.sides.values():
        return found.model_copy(update={"note": "The turns on this statement are too long for an NLI model."})
    own = tuple(turn for turn in reading.passage if turn in reading.cosines)
    near = tuple(turn for turn in own if reading.cosines[turn] >= rules.near)
    shown = (near or own) if reading.topic >= rules.on_topic else ()
    found = found.model_copy(update={"incorporated": bool(shown), "shown_in": shown})
    wanted = leaning_of(value, value.attitude)
    if wanted is None or not can_confirm(value):
        note = "An NLI model needs a declarative statement, and a scale from for to against."
        return found.model_copy(update={"note": note})
    if wanted:
        against = tuple(sorted(n for n, s in reading.sides.items() if s and s[-wanted] >= rules.dissent))
    else:
        # Someone who is torn may lean either way in one turn, so only the whole passage can contradict.
        leanings = (sum(reading.options[option] for option in sides_of(value).get(s, ())) for s in (1, -1))
        against = shown if max(leanings) >= rules.dissent else ()
    likeliest = max(reading.options, key=reading.options.__getitem__)
    read_as = likeliest if shown and reading.options[likeliest] >= rules.sure else None
    return found.model_copy(
        update={
            "consistent": not against,
            "contradicted_in": against,
            "recovered": read_as == value.attitude,
            "read_as": read_as,
            "read_from": shown,
            "strength": reading.topic * reading.options[value.attitude],
        }
    )
