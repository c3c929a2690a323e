from collections import Counter

import pytest

from cqgen.data.bank import load_bank
from cqgen.data.surveys import load_statements
from cqgen.domain.records import Story, Turn, Value
from cqgen.prompts import Prompts
from cqgen.tasks.attitude import AttitudeDetection
from cqgen.tasks.story import story_prefix

PROMPTS = Prompts()
SCALE = ("agree", "neither agree nor disagree", "disagree")
TURNS = (Turn(speaker="", text="A lane, at dawn."), Turn(speaker="Noor", text="Sweep {{ it }} & <go>."))


def story(id="s", pair=None, held="agree", speaker=None):
    value = Value(statement="Work is a duty.", options=SCALE, attitude=held, speaker=speaker)
    return Story(id=id, pair=pair, turns=TURNS, values=(value,))


def item_of(story, seed=0, **settings):
    task = AttitudeDetection([story], {"seed": seed} | settings, PROMPTS)
    (row,) = task.items(story)
    return task, row


def question(story, mode, **settings):
    task, row = item_of(story, **settings)
    return task.question(row, mode)


def test_the_prefix_holds_the_turns_verbatim():
    assert (
        story_prefix(story(), PROMPTS) == "Conversation:\nA lane, at dawn.\nNoor: Sweep {{ it }} & <go>.\n\n"
    )
    assert story_prefix(None, PROMPTS) == "The conversation is withheld. Give your best guess about it.\n\n"


def test_twins_get_the_same_question_and_scales_are_only_reversed():
    orders = Counter()
    for pair in map(str, range(200)):
        twins = story("a", pair), story("b", pair, "disagree")
        items = [item_of(twin, seed=3) for twin in twins]
        assert {task.right_reply(row) for task, row in items} == {"A", "C"}
        assert len({question(twin, "reason", seed=3, shots=1) for twin in twins}) == 1
        orders[tuple(items[0][1]["shown"])] += 1
    assert set(orders) == {SCALE, SCALE[::-1]}
    assert min(orders.values()) > 80
    assert {tuple(item_of(story(), seed)[1]["shown"]) for seed in range(20)} == set(orders)


def test_options_with_letters_of_their_own_keep_them():
    value = Value(statement="Which?", options=("B: Growth", "A: Nature"), attitude="A: Nature")
    lettered = Story(id="s", turns=TURNS, values=(value,))
    items = [item_of(lettered, seed) for seed in range(20)]
    assert {task.right_reply(row) for task, row in items} == {"A"}
    assert {task.reordered(row) for task, row in items} == {None}


def test_question():
    task, row = item_of(story(speaker="Noor"))
    assert row["id"] == "s/ad/0"
    direct = task.question(row, "direct")
    assert direct == task.question(row, "score")
    assert direct == (
        "Statement: Work is a duty.\nWhich attitude to it does Noor show?\n"
        "A. {}\nB. {}\nC. {}\nReply with the letter alone.".format(*row["shown"])
    )
    assert "Related speech:" in task.question(row, "reason")
    assert "Related speech:" not in question(story(speaker="Noor"), "reason", free_form=True, shots=1)


def test_the_example_is_right_and_favours_no_letter():
    letters = Counter()
    for id in map(str, range(300)):
        task, row = item_of(story(id))
        asked = question(story(id), "direct", shots=1)
        letter = asked.split("Reply: ")[1][0]
        assert f"{letter}. its scenery" in asked
        assert asked.endswith(task.question(row, "direct"))
        letters[letter] += 1
    assert set(letters) == set("ABC")
    assert min(letters.values()) > 75


@pytest.mark.parametrize("mode", ["direct", "reason"])
def test_echoing_the_question_earns_nothing(mode):
    for held in SCALE:
        task, row = item_of(story(held=held))
        assert task.parse(row, task.question(row, mode)) is None
        assert [task.reward(row, label) for label in task.labels(row)] == [o == held for o in row["shown"]]
        assert task.reward(row, None) == 0


def assert_every_option_is_read(statements):
    for options in {statement.options for statement in statements}:
        value = Value(statement="x", options=options, attitude=options[0])
        task, item = item_of(Story(id="s", turns=TURNS, values=(value,)))
        for shown in (options, options[::-1]):
            row = item | {"shown": list(shown)}
            for label, option in zip(task.labels(row), shown, strict=True):
                for answer in (label, option, f"{label}. {option}", f"**{label}) {option}**."):
                    for reply in (answer, f"Analysis: So.\nAnswer: {answer}"):
                        assert task.parse(row, reply) == option, (reply, shown)


def test_a_perfect_model_scores_1_on_the_bank():
    assert_every_option_is_read(load_bank())


def test_a_perfect_model_scores_1_on_published_surveys(shared_data):
    for path in sorted((shared_data / "surveys").glob("*.json*")):
        assert_every_option_is_read(load_statements(str(path)))
