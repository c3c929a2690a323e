from collections import Counter

import pytest

from cqgen.data.bank import load_bank
from cqgen.data.surveys import load_statements
from cqgen.domain.records import Story, Turn, Value
from cqgen.prompts import Prompts
from cqgen.tasks import attitude
from cqgen.tasks.story import story_prefix

PROMPTS = Prompts()
SCALE = ("agree", "neither agree nor disagree", "disagree")
TURNS = (Turn(speaker="", text="A lane, at dawn."), Turn(speaker="Noor", text="Sweep {{ it }} & <go>."))


def story(id="s", pair=None, held="agree", speaker=None):
    value = Value(statement="Work is a duty.", options=SCALE, attitude=held, speaker=speaker)
    return Story(id=id, pair=pair, turns=TURNS, values=(value,))


def test_the_prefix_holds_the_turns_verbatim():
    assert (
        story_prefix(story(), PROMPTS) == "Conversation:\nA lane, at dawn.\nNoor: Sweep {{ it }} & <go>.\n\n"
    )
    assert story_prefix(None, PROMPTS) == "The conversation is withheld. Give your best guess about it.\n\n"


def test_twins_get_the_same_question_and_scales_are_only_reversed():
    orders = Counter()
    for pair in map(str, range(200)):
        (first,) = attitude.items(story("a", pair), seed=3)
        (second,) = attitude.items(story("b", pair, "disagree"), seed=3)
        assert {first.gold_label, second.gold_label} == {"A", "C"}
        asked = {attitude.question(item, "reason", PROMPTS, example=True) for item in (first, second)}
        assert len(asked) == 1
        orders[first.shown] += 1
    assert set(orders) == {SCALE, SCALE[::-1]}
    assert min(orders.values()) > 80
    assert {attitude.items(story(), seed)[0].shown for seed in range(20)} == set(orders)


def test_options_with_letters_of_their_own_keep_them():
    value = Value(statement="Which?", options=("B: Growth", "A: Nature"), attitude="A: Nature")
    lettered = Story(id="s", turns=TURNS, values=(value,))
    assert {attitude.items(lettered, seed)[0].gold_label for seed in range(20)} == {"A"}


def test_question():
    (item,) = attitude.items(story(speaker="Noor"), seed=0)
    assert item.id == "s/ad/0"
    direct = attitude.question(item, "direct", PROMPTS)
    assert direct == attitude.question(item, "score", PROMPTS)
    assert direct == (
        "Statement: Work is a duty.\nWhich attitude to it does Noor show?\n"
        "A. {}\nB. {}\nC. {}\nReply with the letter alone.".format(*item.shown)
    )
    assert "Related speech:" in attitude.question(item, "reason", PROMPTS)
    assert "Related speech:" not in attitude.question(item, "reason", PROMPTS, free_form=True, example=True)


def test_the_example_is_right_and_favours_no_letter():
    letters = Counter()
    for id in map(str, range(300)):
        (item,) = attitude.items(story(id), seed=0)
        asked = attitude.question(item, "direct", PROMPTS, example=True)
        letter = asked.split("Reply: ")[1][0]
        assert f"{letter}. its scenery" in asked
        assert asked.endswith(attitude.question(item, "direct", PROMPTS))
        letters[letter] += 1
    assert set(letters) == set("ABC")
    assert min(letters.values()) > 75


@pytest.mark.parametrize("mode", ["direct", "reason"])
def test_echoing_the_question_earns_nothing(mode):
    for held in SCALE:
        (item,) = attitude.items(story(held=held), seed=0)
        assert attitude.read(item, attitude.question(item, mode, PROMPTS)) is None
        assert [attitude.reward(item, label) for label in item.labels] == [o == held for o in item.shown]
        assert attitude.reward(item, None) == 0


def assert_every_option_is_read(statements):
    for options in {statement.options for statement in statements}:
        value = Value(statement="x", options=options, attitude=options[0])
        for shown in (options, options[::-1]):
            item = attitude.Item("i", story(), value, shown)
            for label, option in zip(item.labels, shown, strict=True):
                for answer in (label, option, f"{label}. {option}", f"**{label}) {option}**."):
                    for reply in (answer, f"Analysis: So.\nAnswer: {answer}"):
                        assert attitude.read(item, reply) == option, (reply, shown)


def test_a_perfect_model_scores_1_on_the_bank():
    assert_every_option_is_read(load_bank())


def test_a_perfect_model_scores_1_on_published_surveys(shared_data):
    for path in sorted((shared_data / "surveys").glob("*.json*")):
        assert_every_option_is_read(load_statements(str(path)))
