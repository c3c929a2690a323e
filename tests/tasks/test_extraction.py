import pytest

from cqgen.domain.records import Story, Turn, Value
from cqgen.prompts import Prompts
from cqgen.tasks import extraction

TASK = extraction.ValueExtraction([], {"seed": 0}, Prompts())


def story(*speakers):
    values = [
        Value(statement=f"Matter {number}.", options=("yes", "no"), attitude="no", speaker=speaker)
        for number, speaker in enumerate(speakers)
    ]
    return Story(id="s", turns=(Turn(speaker="Noor", text="Hello."),), values=values)


def judgement(*matches):
    keys = ("value", "extracted", "verdict")
    return extraction.Judgement(matches=[dict(zip(keys, match, strict=True)) for match in matches])


def grade(row, extracted, verdicts):
    judged = TASK.judged(row | {"answer": extracted}, verdicts)
    return judged["precision"], judged["recall"]


def test_items():
    assert TASK.items(story()) == []
    noor, ivo = TASK.items(story("Noor", "Ivo", None))
    assert (noor["id"], ivo["id"]) == ("s/ve/0", "s/ve/1")
    assert [value["statement"] for value in ivo["gold"]] == ["Matter 1.", "Matter 2."]
    asked = TASK.question(ivo, "reason")
    assert "does Ivo hold" in asked
    assert "Matter" not in asked
    judged = TASK.judge_request(ivo | {"answer": ["Rest matters."]}).messages[0]["content"]
    assert "2. Matter 2. — no\n" in judged
    assert "1. Rest matters.\n" in judged


@pytest.mark.parametrize(
    "reply",
    [
        "- Work is owed.\n- Rest matters.",
        "Here they are:\n1. **Work is owed.**\n2) Rest matters.\n3. work is owed\nHope that helps!",
        "Summary:\n- Ethics: sweeping\nAnswer:\n- Work is owed.\n- Rest matters.",
        "Summary:\n- Ethics: sweeping\n## Answer\n• Work is owed.\n• Rest matters.",
        "<think>- Nothing</think>[Final answer]:\n- Work is owed.\n- Rest matters.",
        '```json\n{"values": ["Work is owed.", "Rest matters."]}\n```',
    ],
)
def test_read(reply):
    assert TASK.parse({}, reply) == ["Work is owed.", "Rest matters."]


@pytest.mark.parametrize(
    "reply",
    [
        None,
        "",
        "I can't help with that.",
        "Answer: None",
        "<think>- Work",
        "Summary:\n- Work",
        "Answer:\n- <value>",
    ],
)
def test_no_list(reply):
    assert TASK.parse({}, reply) is None


def test_only_the_first_ten_count():
    assert TASK.parse({}, "\n".join(f"- Thing {n}" for n in range(30))) == [f"Thing {n}" for n in range(10)]


def test_grade():
    (item,) = TASK.items(story(*[None] * 5))
    verdicts = judgement(
        (1, 1, "same"), (2, 1, "topic"), (3, 2, "topic"), (4, 3, "opposite"), (5, None, "missing")
    )
    assert grade(item, list("abcd"), verdicts) == (1.5 / 4, 1.5 / 5)


def test_one_listed_value_is_credited_once():
    (item,) = TASK.items(story(*[None] * 5))
    everything = judgement(*((number, 1, "same") for number in range(1, 6)))
    assert grade(item, ["People matter."], everything) == (1, 1 / 5)


@pytest.mark.parametrize(
    "second",
    [
        [],
        [(1, 1, "same")],
        [(3, 1, "same")],
        [(2, 0, "same")],
        [(2, 11, "same")],
        [(2, None, "same")],
        [(2, 1, "missing")],
    ],
)
def test_an_impossible_judgement_is_refused(second):
    (item,) = TASK.items(story(None, None))
    with pytest.raises(ValueError, match="true value"):
        grade(item, list("abcdefghijkl"), judgement((1, 1, "same"), *second))


def test_the_schema_is_strict():
    schema = extraction.Judgement.model_json_schema()
    for part in (schema, *schema["$defs"].values()):
        assert part["additionalProperties"] is False
        assert part["required"] == list(part["properties"])
