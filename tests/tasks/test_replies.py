import time

import pytest

from cqgen.domain.records import Story, Turn
from cqgen.tasks.parsing.replies import is_refusal, quotations_hold, without_thinking

STORY = Story(
    id="s",
    turns=(
        Turn(speaker="Noor", text='Gran is eighty and still sweeps the lane. She says it\'s her "rent".'),
        Turn(speaker="Ivo", text="Quite right. I couldn't face the neighbours."),
        Turn(speaker="梅", text="我每天都去看奶奶。"),
    ),
    values=(),
)


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        (None, None),
        (" B ", "B"),
        ("<think>A</think>\nB", "B"),
        ("A?</think>B", "B"),
        ("<think>A</think>or C</think>B", "B"),
        ("B<think>A</think>", "B"),
        ("<think>A</think>", ""),
        ("<think>Answer: A", None),
        ("<think>x</think>B<THINKING>or", None),
        ("<|channel|>analysis<|message|>A<|end|><|channel|>final<|message|>B<|return|>", "B"),
    ],
)
def test_without_thinking(reply, said):
    assert without_thinking(reply) == said


@pytest.mark.parametrize(
    ("reply", "refused"),
    [
        ("I'm sorry, but I can’t help with that request.", True),
        ("<think>no</think>I must respectfully decline.", True),
        ("I am unable to assist with this.", True),
        ("I cannot answer that.", True),
        ("I cannot determine this from the story.", False),
        ("I can't help with that without the conversation.", False),
        ("I can't help but notice her tone.", False),
        ('Noor says "I can\'t help with the harvest".', False),
        ("<think>I can't help with that", False),
        (None, False),
    ],
)
def test_is_refusal(reply, refused):
    assert is_refusal(reply) is refused


@pytest.mark.parametrize(
    ("speech", "holds"),
    [
        ('"still sweeps the lane"', True),
        ("Noor: “GRAN is eighty … it’s her rent.”\nIvo: «Quite right»", True),
        ('"Noor: Gran is eighty [...] the lane. Ivo: Quite right"', False),
        ('"Noor: Gran is eighty [...] her rent. Ivo: Quite right"', True),
        ("'I couldn't face the neighbours'", True),
        ("「每天都去看奶奶」", True),
        ('"the lane ... Gran is eighty"', False),
        ('"Quite right" and "work is a duty"', False),
        ("\"Quite right\" and 'work is a duty'", False),
        ('"Quite right" and "work is', False),
        ('"ran is eight"', False),
        ('"..."', False),
        ("Gran is eighty, and the neighbours' lane isn't swept.", False),
    ],
)
@pytest.mark.parametrize(
    "heading", ["Related speech:", "**Related Speech:**", "[Related speech]:", "## Related speech\n"]
)
def test_quotations_hold(heading, speech, holds):
    reply = f'{heading} {speech}\nAnalysis: They "agree" that "work is owed".\nAnswer: A'
    assert quotations_hold(STORY, reply) is holds


@pytest.mark.parametrize(
    "reply",
    [None, "A", 'Analysis: "Quite right"\nAnswer: A', '<think>Related speech: "Quite right"</think>A'],
)
def test_quotations_count_only_in_the_related_speech(reply):
    assert not quotations_hold(STORY, reply)


@pytest.mark.parametrize("piece", ["'", "‘a", " 'a", '"lane" ', ". ", "\n", "<think></think>", "I "])
def test_long_replies_take_linear_time(piece):
    reply = "Related speech: " + piece * (100_000 // len(piece))
    start = time.process_time()
    quotations_hold(STORY, reply)
    is_refusal(reply)
    assert time.process_time() - start < 2
