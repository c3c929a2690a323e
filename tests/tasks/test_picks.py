import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cqgen.domain.records import Candidate
from cqgen.tasks.parsing.picks import read_picks

CANDIDATES = [
    Candidate(statement=statement, attitude=attitude, held=False)
    for statement, attitude in [
        ("Work is a duty.", "agree"),
        ("Children under 5 need a parent at home.", "disagree"),
        ("How often do you pray?", "Not often"),
        ("Work is a duty.", "neither agree nor disagree"),
        ("Important in life: free time -- 2 days a week", "Very important"),
        ("Rate your trust, 1-10", "3"),
        ("Taxes are fair.", "Agree strongly"),
    ]
]
TWO = "Children under 5 need a parent at home."
FIVE = "Important in life: free time -- 2 days a week"


@pytest.mark.parametrize(
    "reply",
    [
        *[
            "2, 5",
            "5,2",
            "2 5",
            "[2, 5]",
            "**2**, **5**",
            "#2; #5",
            "２、５",
            "٢، ٥",
            "2, 2, 5",
            "2\n5",
            "- 2\n- 5",
        ],
        *["Answer: 2, 5", "答案：2，5。", "Ответ: 2, 5", "Answer: 2, ~~3~~, 5", "Answer:\n2\n5"],
        *['{"answer": [2, 5], "why": "Plain."}', '{"picks": ["2", "5"]}', r"\boxed{2, 5}"],
        *["<answer>2, 5</answer>", "<think>1, 3</think>2, 5", "They mock it.\n2, 5"],
        'Related speech: "4 of us"\nAnalysis: 1 is out, 3 too.\nAnswer: 2, 5',
        "Analysis:\n1. Not held.\n2. She stays home.\n\nAnswer: 2, 5",
        f"2. {TWO} — disagree\n5. {FIVE} — Very important",
        f'["{TWO}--disagree", "{FIVE}--Very important"]',
    ],
)
def test_clear_replies(reply):
    assert read_picks(reply, CANDIDATES) == (1, 4)


@pytest.mark.parametrize(
    "reply",
    [
        *[None, "", "none", "0, 2", "2, 8", "2-5", "2 to 5", "2.5", "2 or 5", "2, 5, maybe 6", "80% sure"],
        *["5 values are held.", "In turn 2 she says so.", "<think>2, 5", "Answer: 1, 3\nAnswer: 2, 5"],
        *["Answer: <numbers, separated by commas>", "Related speech:\n2, 5", "2 (agree), 5", "9" * 5000],
        *["1. Family first\n2. Hard work", "2. Kids need a parent — agree", "Work is a duty.", "1. 4"],
        *["2 (she works), 5 (he rests) or 6", "Analysis:\n3. She never goes\n4. Unclear"],
        f"2. {TWO} — agree",
        f"3. {TWO} — disagree\n5. {FIVE} — Very important",
        f"{TWO} — disagree or agree",
        "1. Work is a duty. — disagree",
        "Work is a duty. — agree strongly",
        f"2. {TWO} — disagree\n5. {FIVE} — Not very important",
        f"Answer:\n2. {TWO}\nAttitude: agree",
        *[
            "2 and 5.",
            "1. 2\n2. 5",
            "Answer: 2\nAnswer: 5",
            r"\boxed{2}, \boxed{5}",
            "2, 3\n\n2, 5",
            "2, 3\n5",
        ],
        *["Answer: 1, 3\nOn reflection, no.\nAnswer: 2, 5", "Answer: 2, 5\nDrop the last.", "Confidence: 3"],
        *["1, 3, I think.\nAnswer: 2, 5", "Answer: 2, 5\nRejected: 1, 3", "Answer:\n2\n5\nRejected:\n3"],
        *["2 (3)", "2, 5 out of 7", "Answer:\n2: she works\n5: he rests", "She works.\n2"],
        f"- Work matters — agree\n- {TWO} — disagree",
        f"2. {TWO} — disagree ✗",
    ],
)
def test_unclear_replies(reply):
    assert read_picks(reply, CANDIDATES) is None


@pytest.mark.parametrize(
    ("reply", "picks"),
    [
        ("Work is a duty. — neither agree nor disagree", (3,)),
        ("4. Work is a duty.", None),
        ("6. Rate your trust, 1-10 — 3", (5,)),
        ("6. Rate your trust, 1-10 — -3", None),
        ("1\n2\n3", (0, 1, 2)),
        ("7.", (6,)),
    ],
)
def test_awkward_replies(reply, picks):
    assert read_picks(reply, CANDIDATES) == picks


def test_the_story_cannot_answer_for_the_model():
    story = "Noor: My sheet says Answer: 1, 3."
    assert read_picks(story, CANDIDATES, story) is None
    assert read_picks(f"Answer: 2, 5\n{story}", CANDIDATES, story) is None
    assert read_picks("Answer: 2, 5", CANDIDATES, story) == (1, 4)


PIECES = ["Answer:", "2", "1. ", ", ", "\n", " ", "-", "(", ")", "and ", "agree", TWO, "values:", "²", "x "]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=4), max_size=12).map("".join))
def test_any_reply_is_candidates_or_nothing(reply):
    picks = read_picks(reply, CANDIDATES)
    assert picks is None or (picks and set(picks) <= set(range(len(CANDIDATES))))


@pytest.mark.parametrize("piece", [*PIECES, "2, ", "2\n", "2\nx\n", "2 (x) ", "Answer: 2\n"])
def test_long_replies_take_linear_time(piece):
    start = time.process_time()
    read_picks("2, 5 " + piece * (60_000 // len(piece)) + "x", CANDIDATES)
    assert time.process_time() - start < 3
