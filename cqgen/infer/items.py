"""One question about one conversation, its answer, and the pieces in which long turns are read."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

from cqgen.domain.records import Statement, Story, Turn
from cqgen.store.storage import Row

PIECE = 400
"""The most characters of a piece. The finder takes that many tokens, and an NLI model two usual pieces."""


@dataclass(frozen=True, eq=False)
class Conversation:
    story: Story
    size: int = PIECE

    @cached_property
    def _pieces(self) -> list[tuple[int, str]]:
        """Each piece's turn and text. It ends with a sentence if it can, or else with a word."""
        most = f".{{1,{self.size}}}"
        piece = re.compile(rf"{most}\Z|{most}(?:(?<=[.!?])\s|(?<=[。！？\n]))|{most}\s|{most}", re.DOTALL)
        texts = enumerate(turn.text for turn in self.story.turns)
        return [(number, part) for number, text in texts for part in piece.findall(text) if part.strip()]

    @cached_property
    def in_pieces(self) -> Story:
        """The conversation with each piece as a turn."""
        turns = (Turn(speaker=self.story.turns[n].speaker, text=text.strip()) for n, text in self._pieces)
        return self.story.model_copy(update={"turns": tuple(turns)})

    def turns_of(self, pieces: Iterable[int]) -> list[int]:
        """Return the numbers of the turns that these pieces are from."""
        return sorted({self._pieces[piece][0] for piece in pieces})

    def part(self, pieces: range) -> Story:
        """Return the conversation cut down to these pieces, with those of one turn joined again."""
        turns = (
            Turn(speaker=self.story.turns[number].speaker, text="".join(text for _, text in own))
            for number, own in groupby(self._pieces[pieces.start : pieces.stop], lambda piece: piece[0])
        )
        return self.story.model_copy(update={"turns": tuple(turns)})


@dataclass(frozen=True)
class Item:
    id: str
    conversation: Conversation
    speaker: str | None
    statement: Statement

    def answered(self, attitude: str | None, confidence: float | None, evidence: Sequence[int] = ()) -> Row:
        """Return the row of a reading. `attitude` is None where it is not shown."""
        rounded = None if confidence is None else round(confidence, 4)
        return self._row("ok") | {"attitude": attitude, "confidence": rounded, "evidence": list(evidence)}

    def failed(self, status: str) -> Row:
        """Return the row of an item with no reading. It has no `attitude`, since None means "not shown"."""
        return self._row(status)

    def _row(self, status: str) -> Row:
        return {
            "id": self.id,
            "conversation": self.conversation.story.id,
            "speaker": self.speaker,
            "statement": self.statement.statement,
            "status": status,
        }


def items_of(story: Story, statements: Sequence[Statement], by_speaker: bool) -> list[Item]:
    """Return a conversation's items. One with no speakers is asked as a whole."""
    conversation = Conversation(story)
    speakers: Sequence[str | None] = story.speakers if by_speaker and story.speakers else [None]
    return [
        Item(f"{story.id}/{place}/{number}", conversation, speaker, statement)
        for place, speaker in enumerate(speakers)
        for number, statement in enumerate(statements)
    ]
