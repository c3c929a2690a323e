import pytest
from hypothesis import given
from hypothesis import strategies as st

from cqgen.domain.records import Statement
from cqgen.domain.scales import merge_groups_of, neutral_of, side_of

# `+` joins the grades that merge, and `*` marks the neutral option.
SCALES = [
    "agree | *neither agree/disagree | disagree",
    "Strongly agree + agree | Disagree + Strongly disagree",
    "Agree strongly + Agree | *Neither agree or disagree | Disagree + Disagree strongly",
    "strongly agree + agree + slightly agree | slightly disagree + disagree + strongly disagree",
    "Agree | *Hard to say | Disagree",
    "Hard to say | Strongly agree + Agree | Disagree + Strongly disagree",
    "Very often | Not often + Not at all often",
    "Very frequently + Quite frequently | Not frequently + Not at all frequently",
    "Definitely should + probably should | probably should not + Definitely should not",
    "Yes, definitely + Yes, probably | No, probably not + No, definitely not",
    "Trust completely + Trust somewhat | Do not trust very much + Do not trust at all",
    "A great deal + A fair amount | Not too much + None at all",
    "None of them + Few of them | Most of them + All of them",
    "Very good + Good | *Fair | Poor + Very poor",
    "Very favorable + Somewhat favorable | Somewhat unfavorable + Very unfavorable",
    "Strongly support + Support | *Neutral | Oppose + Strongly oppose",
    "Always + Often | *Sometimes | Rarely + Never",
    "Often | Sometimes | Rarely + Never",
    "Always + Usually | Never | Not allowed to vote",
    "Better off | Worse off | *Or about the same",
    "Good thing | *Don't mind | Bad thing",
    "Unfair | Fair + Very fair",
    "Very good + Good | Not bad | Bad",
    "Very important | Slightly important | Not important",
    "Extremely important | Very important | Fairly important | Not important",
    "Very happy | Quite happy | Happy",
    "Daily | Weekly | Monthly | Less than monthly | Never",
    "Once a year | Less often | Never, practically never",
    "A religious person | Not a religious person | An atheist",
    "Not a member | Inactive member | Active member",
    "France | China | India",
    "Yes | No",
    "非常同意 | 同意 | 不同意 | 非常不同意",
]


def statement(options, **declared):
    return Statement(statement="A statement.", options=options, **declared)


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("scale", SCALES)
def test_inference_in_either_direction(scale, step):
    sides = [side.split(" + ")[::step] for side in scale.split(" | ")][::step]
    s = statement([option.lstrip("*") for side in sides for option in side])
    assert neutral_of(s) == next((side[0][1:] for side in sides if side[0][0] == "*"), None)
    assert merge_groups_of(s) == tuple(tuple(side) for side in sides if len(side) > 1)


def test_declarations_win():
    options = ["strongly agree", "agree", "neutral", "disagree", "strongly disagree"]
    assert merge_groups_of(statement(options, merge=[])) == ()
    assert neutral_of(statement(options, merge=[["agree", "neutral"]])) is None
    assert neutral_of(statement(options, neutral="agree")) == "agree"
    assert merge_groups_of(statement(options, neutral="agree")) == (("disagree", "strongly disagree"),)


def test_sides():
    s = statement(["strongly agree", "agree", "neutral", "disagree"])
    both = "strongly agree / agree"
    assert [side_of(s, option) for option in s.options] == [both, both, "neutral", "disagree"]


AGREEMENT = {
    f"{degree}{side}": side for degree in ("", "strongly ", "somewhat ") for side in ("agree", "disagree")
} | {"neither agree nor disagree": None, "hard to say": None}


@given(st.lists(st.sampled_from(list(AGREEMENT)), min_size=2, unique=True))
def test_groups_are_neighbours_on_one_side(options):
    for group in merge_groups_of(statement(options)):
        start = options.index(group[0])
        assert tuple(options[start : start + len(group)]) == group
        assert {AGREEMENT[option] for option in group} in ({"agree"}, {"disagree"})
