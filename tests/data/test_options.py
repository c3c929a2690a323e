import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cqgen.data.options import read_scale

AGREE = ("agree", "neutral", "disagree")


@pytest.mark.parametrize(
    ("cell", "options"),
    [
        ("agree|neutral|disagree|", AGREE),
        ("agree; neutral; disagree", AGREE),
        ("agree\nneutral\ndisagree", AGREE),
        (" 2. agree 3. neutral 3. disagree ", AGREE),
        ("3=agree, 2=neutral, 1=disagree", AGREE),
        ("(1) agree (2) neutral (3) disagree", AGREE),
        ("1.agree 2.neutral 3.disagree", AGREE),
        ("1 - agree | 2 - neutral | 3 - disagree", AGREE),
        ("A) agree B) neutral C) disagree", AGREE),
        ("['agree' 'neutral'\n 'disagree']", AGREE),
        ({"3": "disagree", "1": "agree", "2": "neutral", "-1": "Weiß nicht"}, AGREE),
        ("-1. agree 0. neutral 1. disagree", AGREE),
        ("1. agree 2. neutral 3. disagree -1. Don´t know 99. Refused", AGREE),
        ([*AGREE, "DK/Refused", "Don’t know/No answer (VOL.)", "N/A", "Both (VOL)", "Not sure"], AGREE),
        ("1. Under 18 2. 18 to 25 3. Over 25", ("Under 18", "18 to 25", "Over 25")),
        ("1. Under 18. 2. Over 18.", ("Under 18.", "Over 18.")),
        ("18 - 25 | 26 - 40", ("18 - 25", "26 - 40")),
        ("1. 1.5 hours 2. 2.5 hours", ("1.5 hours", "2.5 hours")),
        ("1. The U.S. 2. China", ("The U.S.", "China")),
        ("U.S. | U.K.", ("U.S.", "U.K.")),
        ("J. Smith | A. Jones", ("J. Smith", "A. Jones")),
        ("Agree | Hard to say | Disagree | Don't know", ("Agree", "Hard to say", "Disagree")),
        ("Hard to say | Agree | Disagree", ("Agree", "Disagree")),
        ("No | None | No risk | Other people", ("No", "None", "No risk", "Other people")),
        ("1. Yes 5. No", ("Yes", "No")),
        ("2. agree 4. Disagree", ("agree", "Disagree")),
        ("None | 1 | 2 | Many", ("None", "1", "2", "Many")),
        ("One | 2 | 3 | 4 or more", ("One", "2", "3", "4 or more")),
        ([0.0, 1.0, 2.0], ("0", "1", "2")),
        ([*AGREE, "Other missing; Multiple answers Mail (EVS)", "Other (please specify)"], AGREE),
        ([*AGREE, "Missing; Not applicable for other reasons", "Don't know/Haven't heard enough"], AGREE),
        ("1=agree, 2=neutral, 3=disagree, 99=missing data", AGREE),
        ("1=agree | 2=neutral | 3=disagree | Don't know", AGREE),
        ("1=agree | neutral | 3=disagree", AGREE),
        ("1 agree | 2 neutral | 3 disagree | 8 Don't know | 9 Refused", AGREE),
        ("1 agree\n2 neutral\n3 disagree\n-1 Don't know", AGREE),
        ("agree (1) | neutral (2) | disagree (3) | Don't know (8)", AGREE),
        ("1. agree 2. neutral 3. disagree 8. Weiß nicht 99. Keine Angabe", AGREE),
        ({"1": "1=agree", "2": "2=neutral", "3": "3=disagree"}, AGREE),
        ('<b>agree</b>&nbsp;; <span style="a:b; c:d">neutral</span>; disagree<br>', AGREE),
        ("<ul><li>agree</li><li>neutral</li><li>disagree</li></ul>", AGREE),
        ("<18 | 18-65 | >65 | R&D", ("<18", "18-65", ">65", "R&D")),
        ("1 day | 2 days | 3 days", ("1 day", "2 days", "3 days")),
        ("1 child | 2 children | 3 or more", ("1 child", "2 children", "3 or more")),
        ("1 week | 6 months | 2 years", ("1 week", "6 months", "2 years")),
        ("1. Never 5. Sometimes 9. Always", ("Never", "Sometimes", "Always")),
        ([f"{n}. {letter}" for n, letter in enumerate("abcdefghi", 1)], tuple("abcdefghi")),
        ("Myself | Others", ("Myself", "Others")),
    ],
)
def test_options(cell, options):
    assert read_scale(cell).options == options


@pytest.mark.parametrize(
    "cell",
    [
        "1. Left 10. Right",
        "0 = Left, 10 = Right",
        "1. Left 2 3 4 5. Right",
        "1. Left 2. 3. 4. 5. Right",
        ["Left", *range(2, 10), "Right", "Don't know"],
        ["Left", *(f"{n}.0" for n in range(1, 10)), "Right"],
        ["Left", 1, "Right", *range(2, 10)],
        ["1 Left", *range(2, 10), "10 Right", "Don't know"],
        ["00 - Left", *(f"{n:02}" for n in range(1, 10)), "10 - Right", "99"],
        "1=Left | 2 | 3=Centre | 4 | 5=Right",
        ["1 - Left", *range(2, 10), "10 - Right"],
        {"10": "Right", "1": "Left", "-2": "No answer"} | {str(n): str(n) for n in range(2, 10)},
    ],
)
def test_numeric_scales_get_named_grades(cell):
    scale = read_scale(cell)
    assert scale.options == ("Left", "leaning to: Left", "midway", "leaning to: Right", "Right")
    assert (scale.neutral, scale.merge) == ("midway", (scale.options[:2], scale.options[3:]))


def test_grade_names_follow_the_direction_and_length():
    assert read_scale("1. Strongly agree 7. Strongly disagree").options[1] == "somewhat agree"
    assert read_scale("1. Always right 10. Never right").options[1] == "usually right"
    assert read_scale(list(range(10, 0, -1))).options[0] == "very high"
    assert read_scale([f"{n:02}" for n in range(11)]).options[::2] == ("very low", "medium", "very high")
    assert read_scale("Left | 2 | Right").options == ("Left", "midway", "Right")
    assert read_scale("Left | 2 | 3 | Right").neutral is None


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("Yes, always, No", "reads as one option"),
        ("1. Before 1990. Or so 2. Later", "out of order"),
        ("['a', 'b]", "not a valid list"),
        ("-2. awful -1. bad 1. good 2. great", "grades or non-answers"),
        ([{"label": "a"}], "not text"),
        ({"agree": 1, "disagree": 2}, "not codes"),
        ("['a', '\\ud83d']", "half a character"),
        (5, "not a set of options"),
        ("a|" * 20_000, "shorten"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_ambiguous_cells_are_refused(cell, cause):
    with pytest.raises(ValueError, match=cause):
        read_scale(cell)


WORDS = st.sampled_from(["red", "U.S.", "under 18", "it's", '"so"', "yes,", "a/b", "50%", "同意", "1.5"])


@given(st.lists(st.lists(WORDS, max_size=3).map(lambda w: " ".join([*w, "x"])), min_size=2, unique=True))
def test_every_spelling_gives_the_same_options(options):
    numbered = " ".join(f"{n}. {option}" for n, option in enumerate(options, 1))
    for cell in (options, " | ".join(options), repr(options), json.dumps(options), numbered):
        assert read_scale(cell).options == tuple(options)


@given(st.lists(st.sampled_from([*"[]{}'\"|;,.)-= \n:ab", "1", "2", "10", "DK"]), max_size=14).map("".join))
def test_any_text_is_read_or_refused(text):
    with suppress(ValueError):
        assert all(read_scale(text).options)
