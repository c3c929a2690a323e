"""Reading with an NLI model. The finder settles most items, and the rest mostly cost one judgement each.

The thresholds were chosen on `starter:validation` and a fifth of `starter:train`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from cqgen.domain.records import Statement
from cqgen.domain.scales import neutral_of
from cqgen.infer.finder import Finder, pair_scores, passage_of
from cqgen.infer.items import Conversation, Item
from cqgen.reader.hypotheses import premise
from cqgen.reader.passages import Passage
from cqgen.reader.reader import ON_TOPIC, Reader
from cqgen.store.storage import Row

_GROUP, _SPEAKER = 0.15, 0.11
"""The score of a pair of turns below which the statement is not shown."""
_OWN_WORDS = 0.05
"""A speaker's turn that is less near than this has only its neighbours' topic, and may be on another."""
_NEUTRAL_WEIGHT = 1 / 30
"""The reader takes a bare reason for a neutral view, though far less surely than it does a torn one.
This was chosen on `starter:validation`, `starter:voices` and ArgKP rows that the docs do not report."""
THRESHOLDS = (_GROUP, _SPEAKER, _OWN_WORDS, ON_TOPIC, _NEUTRAL_WEIGHT)
_SMALLEST_PIECE = 50


class _Found(NamedTuple):
    item: Item
    passage: Passage
    text: str
    in_doubt: bool


class ByReader:
    def __init__(self, reader: Reader, finder: Finder, survey: Sequence[str]) -> None:
        self._reader = reader
        self._finder = finder
        self._columns = {statement: column for column, statement in enumerate(survey)}

    def read(self, items: Sequence[Item]) -> Iterator[Row]:
        """Yield a row for each item. One whose passage is too long is read again in smaller pieces."""
        found = self._find(items)
        yield from (item.answered(None, None) for item in items if item.id not in found)
        doubted = [one for one in found.values() if one.in_doubt]
        topics = self._reader.topics([(one.text, one.item.statement.statement) for one in doubted])
        for one, topic in zip(doubted, topics, strict=True):
            if topic is not None and topic < ON_TOPIC:
                yield found.pop(one.item.id).item.answered(None, 1 - topic)
        attitudes = self._reader.attitudes([(one.text, one.item.statement) for one in found.values()])
        smaller: dict[Conversation, Conversation] = {}
        again = []
        for (item, passage, _, _), chances in zip(found.values(), attitudes, strict=True):
            conversation = item.conversation
            if chances:
                attitude = _chosen(item.statement, chances)
                yield item.answered(attitude, chances[attitude], conversation.turns_of(passage))
            elif conversation.size > _SMALLEST_PIECE:
                halved = smaller.setdefault(conversation, replace(conversation, size=conversation.size // 2))
                again.append(replace(item, conversation=halved))
            else:
                yield item.failed("too_long")
        if again:
            yield from self.read(again)

    def _find(self, items: Sequence[Item]) -> dict[str, _Found]:
        """By id, the items whose statement seems to come up."""
        conversations = list(dict.fromkeys(item.conversation for item in items))
        every = self._finder.nearness([one.in_pieces for one in conversations], list(self._columns))
        scores = {one: (near, pair_scores(near)) for one, near in zip(conversations, every, strict=True)}
        found = {}
        for item in items:
            story, column = item.conversation.in_pieces, self._columns[item.statement.statement]
            near, pairs = (matrix[:, column] for matrix in scores[item.conversation])
            passage, score = passage_of(story, near, pairs, item.speaker)
            if score >= (_SPEAKER if item.speaker else _GROUP):
                in_doubt = bool(item.speaker and near[passage[0]] < _OWN_WORDS)
                found[item.id] = _Found(item, passage, premise(story, passage), in_doubt)
        return found


def _chosen(statement: Statement, chances: dict[str, float]) -> str:
    neutral = neutral_of(statement)
    return max(chances, key=lambda option: chances[option] * (_NEUTRAL_WEIGHT if option == neutral else 1))
