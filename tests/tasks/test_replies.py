import json
import time
from pathlib import Path

import pytest

from cqgen.data.stories import load_stories, load_traces
from cqgen.domain.records import Candidate, Story, Turn
from cqgen.prompts import Prompts
from cqgen.tasks.attitude import AttitudeDetection
from cqgen.tasks.parsing.choices import read_choice
from cqgen.tasks.parsing.lists import read_list
from cqgen.tasks.parsing.picks import read_picks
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
HARD = (Path(__file__).parents[1] / "cases" / "hard_replies.jsonl").read_text("utf-8").splitlines()
STATEMENTS = {2: "Work is a duty.", 5: "Taxes are fair.", 7: "Trust strangers.", 9: "Lying is fine."}
CANDIDATES = [
    Candidate(statement=STATEMENTS.get(n, f"Matter {n}."), attitude="agree", held=False) for n in range(1, 16)
]


@pytest.mark.parametrize("case", list(map(json.loads, HARD)), ids=lambda case: repr(case["reply"]))
def test_no_hard_reply_is_read_wrongly(case):
    if case["task"] == "ad":
        assert read_choice(case["reply"], case["options"]) in (None, case["options"].index(case["answer"]))
    elif case["task"] == "vs":
        assert read_picks(case["reply"], CANDIDATES) in (None, tuple(n - 1 for n in case["answer"]))
    else:
        assert read_list(case["reply"]) in ((), tuple(case["answer"]))


@pytest.mark.parametrize(
    "reply",
    [
        "- Work is owed.\n  - Evidence: Gran sweeps.\n- Rest matters.\n  She naps.",
        "Based on my analysis:\n• Work is owed.\n• Rest matters.\n\nSummary: they are traditional.",
        "价值观：\n1. Work is owed.\n2. ~~Tea is good.~~\n3. *Rest* matters.",
        "Summary:\n- Sweeping\n<answer>\n- Work is owed.\n- Rest matters.\n</answer>",
    ],
)
def test_clear_lists(reply):
    assert read_list(reply) == ("Work is owed.", "Rest matters.")


@pytest.mark.parametrize(
    "reply",
    [
        "Work is owed.\nRest matters.",
        "总结：\n- 家庭\n价值观：\n- Work is owed.",
        "Answer:\n- Work is owed.\n\nNot discussed:\n- Religion",
        "Answer:\n- Work is owed.\n\nOn reflection:\n\nAnswer:\n- Rest matters.",
        "- Work is owed.\n\nConversation:\nNoor: Tea?\n\nAnswer:\n- Tea is good.",
        "- Ethics\n  - Work is owed.",
        "- Ethics:\n- Work is owed.",
        "1. Ethics\n- Work is owed.",
        "- Work is owed to\n  the town.",
        "I can't help with that. I could instead:\n- Sum it up.",
    ],
)
def test_unclear_lists(reply):
    assert read_list(reply) == ()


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
        ("analysisSo not A.assistantfinalB", "B"),
        ("analysisIt is A", None),
        ("analysis: B", "analysis: B"),
        ("<|channel>thought\nA<channel|>B", "B"),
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


def test_every_starter_trace_earns_its_reward():
    traces = {trace.id: trace.reply for trace in load_traces("starter:train")}
    task = AttitudeDetection(load_stories("starter:train"), {"seed": 0}, Prompts())
    rows = [row for row in task.all_items() if row["id"] in traces]
    assert [task.reward(row, traces[row["id"]]) for row in rows] == [1] * 898
