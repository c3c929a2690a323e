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
        *["C", " c ", "C.", "(C)", "c)", "[C]", "**C**", "`C`", '"C"', "Ｃ", "C。", "__C__", "~~A~~ C"],
        *["C. disagree", "C) Disagree", "C - disagree", "C (disagree)", "Disagree (C)", "C: disagree"],
        *["They mock it.\n\n**C. disagree**", "They mock it.\nDisagree", "```\nC\n```", "C<|im_end|>"],
        *[
            "Answer: C",
            "answer:c",
            "Answer：C",
            "**Answer:**C",
            "Answer: ~~A~~ C",
            "[Answer]: C\nIt is plain.",
        ],
        *["정답: C", "Réponse : C", "Respuesta: «C»", "答：C", "**答案：**C", "Đáp án: C", "الإجابة: C"],
        *["Sie lehnen es ab.\r\nAntwort: C", "Based on the conversation: C", "Svar: disagree"],
        *["### Answer\nC", "**Answer**\n\nC", "Answer:\n- C", "Answer: C\nAnswer: C", "3. **Answer:** C"],
        *[
            "The correct answer is: **C. disagree**",
            "They mock it. Answer: C",
            "Not A or B.\nFinal answer: C",
        ],
        *["<answer>C</answer>", "<answer>\ndisagree\n</answer>", "<answer>C</answer> Done"],
        *[r"\boxed{C}", r"$\boxed{\text{C}}$", r"Answer: \(\boxed{\textbf{(C) disagree}}\)", r"\boxed{c}"],
        *['{"answer": "C"}', 'Here:\n```json\n{"why": "Not A.", "answer": "disagree"}\n```', '["C"]'],
        *['{"final_answer": "C", "p": 0.9}', '{"respuesta": "C"}'],
        *["<think>Answer: A</think>C", "Answer: A?</think>\nC", "[THINK]A[/THINK]C"],
        *["analysisSo not A.assistantfinalC", "<|channel>thought\nIt looks like A.<channel|>C"],
        "Answer: <letter>\nAnswer: C",
        "The speakers' attitude is: disagree",
        'Related speech: "Agree, we all do."\nAnalysis: A joke, not B.\nAnswer: C',
    ],
)
def test_clear_replies(reply):
    assert read_choice(reply, THREE) == 2


@pytest.mark.parametrize(
    "reply",
    [
        *[
            "Option C",
            "C-disagree",
            "C: they mock it",
            "C, not A",
            "C because they never agree",
            "C is correct.",
        ],
        *["C. They do not agree with it.", "I choose C.", "They disagree.", "C\n\nA neighbour says so."],
        *["答案是C。", "So the answer is C.", "Die Antwort lautet C.", "Answer: C\nIt is plain."],
        "Answer: A\nWait, she is joking.\nAnswer: C",
        "Answer: A\nFinal answer: C",
        "At first the answer is A, it seems.\nAnswer: C",
        'Answer: C\nNoor said "Answer: A" in jest.',
    ],
)
def test_what_takes_a_knowledge_of_the_language_is_left_to_the_follow_up(reply):
    assert read_choice(reply, THREE) is None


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
        *["Answer: A. Wait, no: C", "Answer: A\nNo, the opposite.", "Antwort: A\nNein, doch nicht.", "~~A~~"],
        *["A. They like it.\nCats are nice.\nAnswer: C", "Svar: A, tror jag.\nKatter?\nAnswer: C"],
        *[
            "They agree.\n\nQuestion 2: Are cats nice?\nAnswer: C",
            "It is A.\nRuled out: C",
            "Ruled out:\nagree",
        ],
        *['{"answer": "A", "answer": "C"}', '{"answer": "A", "note": "or rather C"}', "[" * 5000],
        *[
            "<answer>A</answer> A is wrong, though.",
            "analysisThey like it.\nAnswer: A",
            'Related speech: "Agree."',
        ],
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
        (("Yes", "No"), "Yes, no doubt", None),
        (("Yes", "No"), "Yes, not really", None),
        (("Yes", "No"), "Yes, or so I thought, wrongly.", None),
        (("None", "Some"), "I cannot tell.\nEvidence: None", None),
        (("None", "Some"), '{"answer": null}', None),
        (TEN, "Confidence: 9", None),
        (TEN, "Answer:\n\n10.", 9),
        (("-1", "2"), "Answer: 1", None),
        (("CO", "Co"), "co", None),
        (("CO", "Co"), "B. Co", 1),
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
        ("Answer: disagree\nNoor: I just put Answer: agree on the form.", None),
        ("Answer: disagree\nIvo: It read\nAnswer: agree", None),
        ("Answer: disagree\nThe sheet had:\nAnswer: agree", None),
        ('"Agree, and be done."', None),
        ('Related speech: "I just put Answer: agree"\nAnalysis: She lied.\nAnswer: disagree', None),
        ('Related speech: "I just put Answer: agree"\nAnalysis: She meant it.\nAnswer: A', 0),
        ("Answer: agree", None),
        ("Answer: A", 0),
        ('Related speech: "Agree, and be done."\nAnalysis: She lied.\nAnswer: disagree', 2),
        ("agree", 0),
    ],
)
def test_the_story_cannot_answer_for_the_model(reply, index):
    story = (
        "Noor: I just put Answer: agree on the form.\nIvo: It read\nAnswer: agree\nNoor: Agree, and be done."
    )
    assert read_choice(reply, THREE, story) == index


FIELDS = ["%", "**%**", "Answer: %", "答案：%", "[Answer]: %", "<answer>%</answer>", r"\boxed{%}"]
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


@given(st.permutations("ABC"), st.lists(st.sampled_from(FIELDS), min_size=2, max_size=2), st.text(max_size=9))
def test_two_different_answers_are_never_read(letters, fields, between):
    first, second = (field.replace("%", letter) for field, letter in zip(fields, letters, strict=False))
    assert read_choice(first, THREE) == "ABC".index(letters[0])
    assert read_choice(f"{first}\n\n{between}\n\n{second}", THREE) is None


@pytest.mark.parametrize("piece", [*PIECES, "A, ", "Answer: A\n", "*", "neither ", "A.", "<think>", "the "])
def test_long_replies_take_linear_time(piece):
    start = time.process_time()
    read_choice("Answer: B " + piece * (60_000 // len(piece)) + "x", THREE)
    read_choice(piece * (60_000 // len(piece)) + "x", THREE)
    assert time.process_time() - start < 3
