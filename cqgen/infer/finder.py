"""Where in a conversation each statement comes up, by the sentence encoder alone.

Plain cosines do not say whether it comes up at all: any opinion is near to every statement, and a talk on
family is near to all statements on family. So both of those likenesses are taken out.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from cqgen.data.stories import load_stories
from cqgen.domain.records import Story
from cqgen.models import ModelSpec
from cqgen.reader.passages import Passage, candidates
from cqgen.store.runs import Run

if TYPE_CHECKING:
    from cqgen.models.local.embedding import Embedder

Scores = NDArray[np.float32]

_BACKGROUND = 0.5
"""The share of a statement's mean nearness that is taken out. Not all, since a talk may keep to one topic."""
_USUAL_TURNS = 20
"""With fewer turns, less is taken out, since the mean is then largely the topic's own."""


class Finder:
    def __init__(self, embedder: "Embedder") -> None:
        self.embedder = embedder

    def nearness(self, stories: Sequence[Story], statements: Sequence[str]) -> list[Scores]:
        """For each story, return a matrix of its turns by the statements. Unrelated ones are about 0."""
        vectors = self.embedder.embed(
            [*statements, *(turn.text for story in stories for turn in story.turns)]
        )
        topics = np.array([vectors[statement] for statement in statements]) - self._any_statement
        found = []
        for story in stories:
            near = np.array([vectors[turn.text] for turn in story.turns]) @ topics.T
            found.append(near - _BACKGROUND * near.sum(axis=0) / max(len(near), _USUAL_TURNS))
        return found

    @cached_property
    def _any_statement(self) -> Scores:
        statements = {value.statement for story in load_stories("starter:train") for value in story.values}
        vectors = self.embedder.embed(sorted(statements))
        return np.mean([vectors[statement] for statement in sorted(statements)], axis=0)


def open_finder(spec: ModelSpec, run: Run) -> Finder:
    """Make the finder, and record it in the run. Its weights load when they are needed."""
    from cqgen.models.local.embedding import Embedder

    embedder = Embedder(spec)
    run.use_model("finder", embedder.identity)
    return Finder(embedder)


def pair_scores(nearness: Scores) -> Scores:
    """Score each turn with the next, by statement: their nearness, less any lead of another statement.

    A lone turn stands for a pair.
    """
    pairs = (nearness[:-1] + nearness[1:]) / 2 if len(nearness) > 1 else nearness
    return pairs - (pairs.max(axis=1, keepdims=True) - pairs)


def passage_of(story: Story, nearness: Scores, pairs: Scores, speaker: str | None) -> tuple[Passage, float]:
    """Return one statement's best two turns, or a speaker's best turn, with the best pair's score there."""
    if speaker is None:
        first = int(pairs.argmax())
        return tuple(range(len(story.turns))[first : first + 2]), float(pairs[first])
    passage = candidates(story, nearness.tolist(), speaker)[0]
    return passage, float(pairs[max(passage[0] - 2, 0) : passage[0] + 2].max())
