"""The reader as a checker, for a CPU. It is shown no label: the verdicts compare its readings with them."""

from collections.abc import Sequence
from dataclasses import dataclass

from cqgen.domain.records import Statement, Story, Value
from cqgen.domain.scales import leaning_of, sides_of
from cqgen.generate.checks.findings import Finding, Findings, with_overlap
from cqgen.reader.hypotheses import ANECDOTE, premise
from cqgen.reader.passages import Passage
from cqgen.reader.reader import ON_TOPIC, Query, Reader


@dataclass(frozen=True)
class Rules:
    """Chosen on `starter:validation`, for `builtin:reader` and the default finder."""

    shown: float = ON_TOPIC
    """The chance at which a passage both bears on a statement and takes the label's side."""
    near: float = 0.15
    """The cosine at which a turn of the passage is cited as evidence, or read for dissent."""
    dissent: float = 0.98
    """The chance of the opposite side at which a turn contradicts a label."""
    returns: tuple[float, float] = (0.3, 0.97)
    """The cosine, and the chance of its topic, at which a turn elsewhere comes back to the statement."""
    stated: float = 0.55
    """The cosine at which a turn is a paraphrase of the statement."""
    anecdote: float = 0.6
    """The chance of being about a particular event at which such a turn is none after all."""
    sure: float = 0.8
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
    """For each turn on the statement, read alone, each leaning's chance."""
    stated: tuple[int, ...]
    """The turns that paraphrase the statement."""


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
        sides = self._turn_by_turn(asked, cosines, passages)
        stated = self._paraphrases([story for story, _ in asked], cosines)
        return [
            Reading(*parts) for parts in zip(cosines, passages, topics, options, sides, stated, strict=True)
        ]

    def _paraphrases(
        self, stories: Sequence[Story], cosines: Sequence[dict[int, float]]
    ) -> list[tuple[int, ...]]:
        close = [
            {turn: story.turns[turn].text for turn, cosine in own.items() if cosine >= RULES.stated}
            for story, own in zip(stories, cosines, strict=True)
        ]
        texts = [text for turns in close for text in turns.values()]
        judged = zip(texts, self._reader.sides([(text, ANECDOTE) for text in texts]), strict=True)
        anecdotes = {text for text, chances in judged if chances and chances[1] >= RULES.anecdote}
        return [tuple(turn for turn, text in turns.items() if text not in anecdotes) for turns in close]

    def _turn_by_turn(
        self,
        asked: Sequence[tuple[Story, Value]],
        cosines: Sequence[dict[int, float]],
        passages: Sequence[Passage],
    ) -> list[dict[int, dict[int, float] | None]]:
        """The sides of the holder's turns on each statement: the passage, its reply, and returns to it."""
        near, far = {}, {}
        for n, (story, value) in enumerate(asked):
            for turn, cosine in cosines[n].items() if leaning_of(value, value.attitude) else ():
                if cosine >= RULES.near and (turn in passages[n] or turn - 1 in passages[n]):
                    near[n, turn] = story.turns[turn].text, value.statement
                elif cosine >= RULES.returns[0]:
                    far[n, turn] = story.turns[turn].text, value.statement
        topics = zip(far, self._reader.topics(list(far.values())), strict=True)
        near |= {place: far[place] for place, topic in topics if topic is None or topic >= RULES.returns[1]}
        found: list[dict[int, dict[int, float] | None]] = [{} for _ in asked]
        for (n, turn), sides in zip(near, self._reader.sides(list(near.values())), strict=True):
            found[n][turn] = sides
        return found


def can_confirm(statement: Statement) -> bool:
    """Whether the reader can tell which options contradict which."""
    return bool(sides_of(statement))


def judge(value: Value, reading: Reading) -> Finding:
    """Compare the reader's reading with a value's label, and return the verdicts."""
    found = Finding(implicit=not reading.stated, stated_in=reading.stated)
    if reading.topic is None or reading.options is None or None in reading.sides.values():
        return found.model_copy(update={"note": "The turns on this statement are too long for an NLI model."})
    options, sides = reading.options, sides_of(value)
    chances = {side: sum(options[option] for option in grades) for side, grades in sides.items()}
    wanted = leaning_of(value, value.attitude) if sides else None
    own = tuple(turn for turn in reading.passage if turn in reading.cosines)
    cited = tuple(turn for turn in own if reading.cosines[turn] >= RULES.near) or own
    cited = cited if reading.topic >= RULES.shown else ()
    shows = reading.topic * (options[value.attitude] if wanted is None else chances[wanted]) >= RULES.shown
    found = found.model_copy(
        update={"incorporated": shows and bool(cited), "shown_in": cited if shows else ()}
    )
    if wanted is None:
        note = "An NLI model needs a declarative statement, and a scale from for to against."
        return found.model_copy(update={"note": note})
    if wanted:
        against = tuple(sorted(n for n, s in reading.sides.items() if s and s[-wanted] >= RULES.dissent))
    else:
        # Someone who is torn may lean either way in one turn, so only the whole passage can contradict.
        against = cited if max(chances.get(1, 0), chances.get(-1, 0)) >= RULES.dissent else ()
    likeliest = max(options, key=options.__getitem__)
    read_as = likeliest if cited and options[likeliest] >= RULES.sure else None
    return found.model_copy(
        update={
            "consistent": not against,
            "contradicted_in": against,
            "recovered": read_as == value.attitude,
            "read_as": read_as,
            "read_from": cited,
            "strength": reading.topic * options[value.attitude],
        }
    )
