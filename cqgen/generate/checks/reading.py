"""The reader as a checker, for a CPU. Its model is shown no label: verdicts compare readings with them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from cqgen.domain.records import Statement, Story, Value
from cqgen.domain.scales import leaning_of, sides_of
from cqgen.generate.checks.findings import Finding, Findings, with_overlap
from cqgen.reader.hypotheses import ANECDOTES, premise
from cqgen.reader.passages import Passage, taken_by_others
from cqgen.reader.reader import ON_TOPIC, Query, Reader


@dataclass(frozen=True)
class Rules:
    """For `builtin:reader` and the default finder. Never choose them on `starter:calibration`."""

    shown: float = 0.003
    """The chance at which a passage both bears on a statement and takes the label's side.
    The reader doubts many a sound passage, but gives most unrelated ones less than this."""
    shown_with_replies: float = 0.05
    """The same for a passage that is read again with its replies. A second try must be more convincing."""
    on_topic: float = ON_TOPIC
    """The chance of its topic at which the blind reading takes an attitude from a passage."""
    near: float = 0.15
    """The cosine at which a turn of the passage is cited as evidence."""
    joins: float = 0.1
    """The cosine at which one speaker's turn may take its topic from the turns beside it."""
    dissent: float = 0.965
    """The chance of the opposite side at which a turn contradicts a label."""
    opening: float = 0.997
    """The same for a passage's first turn, which often only reports what someone else thinks."""
    one_sided: float = 0.98
    """The chance of one side at which a passage contradicts a neutral label."""
    replies: int = 2
    """How many turns after a passage may reply to it."""
    returns: tuple[float, float] = (0.3, 0.97)
    """The cosine, and the chance of its topic, at which a turn elsewhere comes back to the statement."""
    stated: float = 0.52
    """The cosine at which a turn is a paraphrase of the statement."""
    anecdote: float = 0.02
    """The chance of being about a particular event at which such a turn is none after all.
    A bare opinion gets about 0.001."""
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
    """For each turn that may dissent on the statement, read alone, each leaning's chance."""
    stated: tuple[int, ...]
    """The turns that paraphrase the statement."""
    with_replies: Passage = ()
    """The passage and its replies, where they show the label's side and the passage alone does not."""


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
        queries = self._queries(asked)
        cosines = [
            {n: cosine for n, cosine in enumerate(q.cosines) if q.speaker in (None, q.story.turns[n].speaker)}
            for q in queries
        ]
        passages = self._reader.find(queries)
        texts = [premise(query.story, passage) for query, passage in zip(queries, passages, strict=True)]
        topics = self._topics(queries, cosines, passages)
        options = self._reader.attitudes([(t, value) for t, (_, value) in zip(texts, asked, strict=True)])
        sides = self._turn_by_turn(asked, queries, cosines, passages)
        stated = self._paraphrases([story for story, _ in asked], cosines)
        parts = zip(cosines, passages, topics, options, sides, stated, strict=True)
        return self._read_on([value for _, value in asked], queries, [Reading(*one) for one in parts])

    def _read_on(
        self, values: Sequence[Value], queries: Sequence[Query], readings: list[Reading]
    ) -> list[Reading]:
        """A passage may end before its point is made, so one that shows too little gets its replies."""
        longer = {}
        for n, (value, query, one) in enumerate(zip(values, queries, readings, strict=True)):
            if one.passage and can_confirm(value) and not value.speaker and not _shows(value, one):
                end = min(one.passage[-1] + RULES.replies + 1, len(query.story.turns))
                if (turns := query.own(tuple(range(one.passage[0], end)))) != one.passage:
                    longer[n] = turns
        pairs = [_pair(queries[n], turns) for n, turns in longer.items()]
        for n, topic, sides in zip(
            longer, self._reader.topics(pairs), self._reader.sides(pairs), strict=True
        ):
            wanted = leaning_of(values[n], values[n].attitude)
            if topic and sides and wanted is not None and topic * sides[wanted] >= RULES.shown_with_replies:
                readings[n] = replace(readings[n], with_replies=longer[n])
        return readings

    def _queries(self, asked: Sequence[tuple[Story, Value]]) -> list[Query]:
        """Ask for each value's statement, apart from the turns on its story's other statements."""
        stories = {story.id: story for story, _ in asked}
        every = [(s, one.statement) for s in stories.values() for one in (*s.values, *s.dropped)]
        cosines: dict[str, dict[str, list[float]]] = defaultdict(dict)
        for (story, statement), own in zip(every, self._reader.cosines(every), strict=True):
            cosines[story.id][statement] = own
        taken = {key: taken_by_others(stories[key], own) for key, own in cosines.items()}
        queries = []
        for story, value in asked:
            own, others = cosines[story.id][value.statement], taken[story.id][value.statement]
            own = [min(cosine, 0.0) if turn in others else cosine for turn, cosine in enumerate(own)]
            queries.append(Query(story, value.statement, own, value.speaker, others))
        return queries

    def _topics(
        self, queries: Sequence[Query], cosines: Sequence[dict[int, float]], passages: Sequence[Passage]
    ) -> list[float | None]:
        """The chance that each passage is on its statement. A speaker's reply seldom names its topic."""
        topics = self._reader.topics([_pair(q, p) for q, p in zip(queries, passages, strict=True)])
        wider = {}
        for n, (query, passage, topic) in enumerate(zip(queries, passages, topics, strict=True)):
            joins = query.speaker and any(cosines[n].get(turn, 0) >= RULES.joins for turn in passage)
            if joins and topic is not None and topic < RULES.sure:
                around = range(max(passage[0] - 1, 0), min(passage[-1] + 2, len(query.story.turns)))
                wider[n] = _pair(query, query.own(tuple(around)))
        for n, topic in zip(wider, self._reader.topics(list(wider.values())), strict=True):
            topics[n] = max(topics[n] or 0.0, topic or 0.0)
        return topics

    def _paraphrases(
        self, stories: Sequence[Story], cosines: Sequence[dict[int, float]]
    ) -> list[tuple[int, ...]]:
        close = [
            {turn: story.turns[turn].text for turn, cosine in own.items() if cosine >= RULES.stated}
            for story, own in zip(stories, cosines, strict=True)
        ]
        pairs = [(text, claim) for turns in close for text in turns.values() for claim in ANECDOTES]
        judged = zip(pairs, self._reader.sides(pairs), strict=True)
        anecdotes = {text for (text, _), chances in judged if chances and chances[1] >= RULES.anecdote}
        return [tuple(turn for turn, text in turns.items() if text not in anecdotes) for turns in close]

    def _turn_by_turn(
        self,
        asked: Sequence[tuple[Story, Value]],
        queries: Sequence[Query],
        cosines: Sequence[dict[int, float]],
        passages: Sequence[Passage],
    ) -> list[dict[int, dict[int, float] | None]]:
        """The sides of the turns that may dissent: in the passage, in reply to it, or returning to it."""
        leanings = [leaning_of(value, value.attitude) or 0 for _, value in asked]
        near, far = [], []
        for n, passage in enumerate(passages):
            for turn, cosine in cosines[n].items() if leanings[n] else ():
                if passage[0] <= turn <= passage[-1] + RULES.replies and turn not in queries[n].taken:
                    near.append((n, turn))
                elif cosine >= RULES.returns[0]:
                    far.append((n, turn))
        pairs = {(n, turn): _pair(queries[n], (turn,)) for n, turn in near + far}
        sides = dict(zip(pairs, self._reader.sides(list(pairs.values())), strict=True))
        opposed = [
            (n, turn) for n, turn in far if not (s := sides[n, turn]) or s[-leanings[n]] >= RULES.dissent
        ]
        topics = zip(opposed, self._reader.topics([pairs[place] for place in opposed]), strict=True)
        returning = [place for place, topic in topics if topic is None or topic >= RULES.returns[1]]
        found: list[dict[int, dict[int, float] | None]] = [{} for _ in asked]
        for n, turn in near + returning:
            found[n][turn] = sides[n, turn]
        return found


def _pair(query: Query, turns: Passage) -> tuple[str, str]:
    return premise(query.story, turns), query.statement


def can_confirm(statement: Statement) -> bool:
    """Whether the reader can tell which options contradict which."""
    return bool(sides_of(statement))


def _shows(value: Value, reading: Reading) -> bool:
    """Whether the passage bears on the statement, and takes the label's side."""
    if reading.topic is None or reading.options is None:
        return False
    side = next((side for side in sides_of(value).values() if value.attitude in side), [value.attitude])
    return reading.topic * sum(reading.options[option] for option in side) >= RULES.shown


def _cited(reading: Reading, passage: Passage) -> Passage:
    own = tuple(turn for turn in passage if turn in reading.cosines)
    return tuple(turn for turn in own if reading.cosines[turn] >= RULES.near) or own


def judge(value: Value, reading: Reading) -> Finding:
    """Compare the reader's reading with a value's label, and return the verdicts."""
    found = Finding(implicit=not reading.stated, stated_in=reading.stated)
    if reading.topic is None or reading.options is None or None in reading.sides.values():
        return found.model_copy(update={"note": "The turns on this statement are too long for an NLI model."})
    options, sides = reading.options, sides_of(value)
    chances = {side: sum(options[option] for option in grades) for side, grades in sides.items()}
    wanted = leaning_of(value, value.attitude) if sides else None
    shown = _cited(reading, reading.passage if _shows(value, reading) else reading.with_replies)
    found = found.model_copy(update={"incorporated": bool(shown), "shown_in": shown})
    cited = _cited(reading, reading.passage) if reading.topic >= RULES.on_topic else ()
    if wanted is None:
        note = "An NLI model needs a declarative statement, and a scale from for to against."
        return found.model_copy(update={"note": note})
    if wanted:
        firm = {reading.passage[0]: RULES.opening} if reading.passage[1:] else {}
        turns = sorted(reading.sides.items())
        against = tuple(n for n, s in turns if s and s[-wanted] >= firm.get(n, RULES.dissent))
    else:
        # Someone who is torn may lean either way in one turn, so only the whole passage can contradict.
        one_sided = max(chances.get(1, 0), chances.get(-1, 0)) >= RULES.one_sided
        against = cited if one_sided and not reading.with_replies else ()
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
