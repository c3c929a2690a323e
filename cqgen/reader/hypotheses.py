"""What the reader asks an NLI model. Reading and training both take their wording from here.

For the statement "Lying is justified." and a scale from "always justified" to "never justified":

| Asks | Hypothesis | Yes |
|---|---|---|
| The side | Lying is justified. | entailment; contradiction is against, and neutral is neither |
| The grade | Lying is justified. Answer: never justified. | entailment, against contradiction |
| The topic | This is an issue: Lying is justified. | anything but neutral |
"""

from collections.abc import Iterable

from cqgen.domain.records import Story

ENTAILMENT, NEUTRAL, CONTRADICTION = CLASSES = ("entailment", "neutral", "contradiction")
CLASS_OF = {1: ENTAILMENT, 0: NEUTRAL, -1: CONTRADICTION}
"""By leaning."""
ANECDOTES = (
    "The speaker mentions something that happened to a particular person.",
    "This is a story from the speaker's own life.",
)
"""These tell a story on a topic from an opinion on it. The reader is not trained on them."""


def premise(story: Story, turns: Iterable[int]) -> str:
    """Join the turns' words. Names are left out, since they say nothing about an attitude."""
    return " ".join(story.turns[turn].text for turn in turns)


def on_topic(statement: str) -> str:
    """Word the hypothesis that a premise bears on the statement at all."""
    return f"This is an issue: {statement}"


def on_option(statement: str, option: str) -> str:
    """Word the hypothesis that a premise shows exactly this option."""
    return f"{statement} Answer: {option}."
