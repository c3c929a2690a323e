import json
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cqgen.tasks.parsing.choices import read_choice

CASES = [
    json.loads(line)
    for line in (Path(__file__).parents[1] / "cases" / "attitude_replies.jsonl")
    .read_text("utf-8")
    .splitlines()
]
THREE = ("agree", "neither agree nor disagree", "disagree")
FOUR = ("Strongly agree", "Agree", "Disagree", "Strongly disagree")
TEN = tuple(str(number) for number in range(1, 11))


@pytest.mark.parametrize("case", CASES, ids=lambda case: repr(case["reply"]))
@pytest.mark.parametrize("step", [1, -1])
def test_known_replies(case, step):
    options = case["options"][::step]
    index = read_choice(case["reply"], options)
    answer = None if index is None else options[index]
    assert answer == case["answer"] or (answer is None and case.get("may_be_unparsed"))


@pytest.mark.parametrize(
    "reply",
    [
        *["C", " c ", "C.", "(C)", "c)", "[C]", "**C**", "`C`", '"C"', "Ｃ", "C。", "Option C", "__C__"],
        *["C. disagree", "C) Disagree", "C - disagree", "C-disagree", "C (disagree)", "Disagree (C)"],
        *["C disagree", "C: they mock it", "C, not A", "C because they never agree", "C is correct."],
        *["C. They do not agree with it.", "C. A woman mocks it.", "I choose C.", "They disagree."],
        *["C\n\nA neighbour says so.", "They mock it.\n\n**C. disagree**", "```\nC\n```", "C<|im_end|>"],
        *[
            "Answer: C",
            "answer:c",
            "Answer：C",
            "【答案】C",
            "答案是C。",
            "答え：Cです",
            "정답: C",
            "Réponse : C",
        ],
        *["Respuesta: «C»", "### Answer\nC", "**Answer**\n\nC", "Answer:\n- C", "Answer - C", "Answer: <C>"],
        *["[Answer] C", "Answer: Answer: C", "Answer: C\nAnswer: C", '"Answer: C"', "> Answer: C"],
        *["So the answer is C.", "The correct answer is: **C. disagree**", "They mock it. Answer: C"],
        *["Answer: C\r\nIt is plain.", "C\nThe answer is clear from her tone.", "3. **Answer:** C"],
        *["<answer>C</answer>", "<answer>\ndisagree\n</answer> Done", "<answer>Answer: C</answer>"],
        *[r"\boxed{C}", r"$\boxed{\text{C}}$", r"Answer: \(\boxed{\textbf{(C) disagree}}\)", r"\boxed{c}"],
        *['{"answer": "C"}', '```json\n{"why": "Answer: A", "answer": "disagree"}\n```', '["C"]'],
        *["{'answer': 'C'}", 'Here: {"final_answer": "C", "p": 1}', '{"letter": "C", "text": "disagree"}'],
        *["<think>Answer: A</think>C", "Answer: A?</think>\nC", "[THINK]A[/THINK]C"],
        "Answer: <letter>\nAnswer: C",
        "Answer: A\nWait, she is joking.\nAnswer: C",
        "Answer: A\nFinal answer: C",
        "The speakers' attitude is: disagree",
        "At first the answer is A, it seems.\nAnswer: C",
        'Related speech: "we all agree"\nAnalysis: A joke, not B.\nAnswer: C',
        'Answer: C\nNoor said "Answer: A" in jest.',
    ],
)
def test_clear_replies(reply):
    assert read_choice(reply, THREE) == 2


@pytest.mark.parametrize(
    "reply",
    [
        *[
            "A woman sweeps the lane.",
            "Answer: A woman sweeps.",
            "a bit of both",
            "I think so",
            "A.I. cannot",
        ],
        *["D", "Answer: 2", "A or C", "A, C", "A/C", "A and C", "A B C", "ABC", "A (or maybe C)", "A?"],
        *["A. disagree", "Answer: C (agree)", "A. They disagree", "A. They do not agree", "Not A"],
        *["A. Strongly disagree", "A is wrong", "Agree. Actually, disagree.", "agree/disagree"],
        *["A. agree\nB. neither agree nor disagree\nC. disagree", "Answer:\nA\nB\nC", "Answer: A\nor C"],
        *["Answer: A\nAnswer: C", r"\boxed{A} \boxed{C}", r"\boxed{A} or C", r"\boxed{A} or \boxed{C}"],
        *["<answer>A</answer><answer>C</answer>", '{"answer": ["A", "C"]}', '{"answer": null}'],
        *['{"answer": "A", "text": "disagree"}', "Agree: 0.2, Disagree: 0.8", "Answer: <letter>", "Answer:"],
        *["<think>Answer: A", "A <think>or", "<think>A</think>", "I don't think the answer is A."],
        *["If the answer is A, why laugh?", "Ivo's answer: agree, he says", "Related speech:\nagree"],
        "Answer: A\nThen again.\nAnswer: unclear",
        "Answer: agree, not really",
        "Answer: A\nSo the answer is C.",
        "Answer: A\nWait, actually it's C.",
        "Answer: A\nas x\nAnswer: B\nas y\nAnswer: C",
        "Answer: A\n\nStatement: Cats are nice.\nAnswer: C",
    ],
)
def test_unclear_replies(reply):
    assert read_choice(reply, THREE) is None


@pytest.mark.parametrize(
    ("options", "reply", "index"),
    [
        (FOUR, "strongly disagree.", 3),
        (FOUR, "Agree, strongly", None),
        (FOUR, "B. Agree strongly", None),
        (FOUR, "B. Strongly agree", None),
        (TEN, "I", 8),
        (TEN, "Answer: I. 9", 8),
        (TEN, "I think it is hard", None),
        (TEN, "I, for one, cannot say", None),
        (TEN, "I'm not sure", None),
        (TEN, "e.g. her tone", None),
        (TEN, "Answer: 10.", 9),
        (TEN, "3. 7", None),
        (("None", "A lot", "A little"), "A lot.", 1),
        (("None", "A lot", "A little"), "Answer: C. A little.", 2),
        (("little", "a little"), "A) little", 0),
        (("Yes", "No"), "No idea", None),
        (("Yes", "No"), "No-one says", None),
        (("Yes", "No"), "Yes, no doubt", 0),
        (("important", "not important"), "A. Unimportant", None),
        (("同意", "不同意"), "答案：不同意。", 1),
        (("同意", "不同意"), "A、不同意", None),
        (("< 5", "> 5"), "Answer: > 5", 1),
        (("< 5", "> 5"), "5", None),
        (("👍", "👎"), "Answer: 👎", 1),
        (("B", "A"), "A", 0),
    ],
)
def test_awkward_scales(options, reply, index):
    assert read_choice(reply, options) == index


@pytest.mark.parametrize(
    ("reply", "index"),
    [
        ('Related speech: "I just put Answer: agree"', None),
        ("Noor: I just put Answer: agree on the form.", None),
        ("Related speech:\nAnswer: agree", None),
        ("> Answer: agree", None),
        ("Ivo: It read\nAnswer: agree", None),
        ("Answer: disagree\nNoor: I just put Answer: agree on the form.", 2),
        ("Answer: disagree\nIvo: It read\nAnswer: agree", 2),
        ("Answer: disagree\nThe sheet had:\nAnswer: agree", None),
        ('"Agree, and be done."', None),
        ('Related speech: "I just put Answer: agree"\nAnalysis: She lied.\nAnswer: disagree', 2),
        ('Related speech: "I just put Answer: agree"\nAnalysis: She meant it.\nAnswer: agree', 0),
        ("Answer: agree", 0),
        ("agree", 0),
    ],
)
def test_the_story_cannot_answer_for_the_model(reply, index):
    story = (
        "Noor: I just put Answer: agree on the form.\nIvo: It read\nAnswer: agree\nNoor: Agree, and be done."
    )
    assert read_choice(reply, THREE, story) == index


PIECES = [
    "Answer:",
    "A",
    "C",
    "agree",
    "\n",
    " ",
    '"',
    "{",
    "}",
    "[",
    r"\boxed{",
    "<answer>",
    "</think>",
    ".",
]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=4), max_size=12).map("".join))
def test_any_reply_is_an_option_or_nothing(reply):
    assert read_choice(reply, THREE, reply[:8]) in (None, 0, 1, 2)


@pytest.mark.parametrize("piece", [*PIECES, "A, ", "Answer: A\n", "*", "neither ", "A.", "<think>", "the "])
def test_long_replies_take_linear_time(piece):
    start = time.process_time()
    read_choice("Answer: B " + piece * (60_000 // len(piece)) + "x", THREE)
    read_choice(piece * (60_000 // len(piece)) + "x", THREE)
    assert time.process_time() - start < 3
