import json

import pytest
from pydantic import ValidationError

from cqgen.data.stories import STARTER, load_stories
from cqgen.domain.records import NOT_SHOWN, Statement, Value
from cqgen.domain.scales import leaning_of, neutral_of, side_of

WORK = {"statement": "Work is a duty.", "options": ("agree", "neither agree nor disagree", "disagree")}


def test_a_released_story_is_written_with_no_new_key():
    new = {"level", "country", "parallel", "typical", "majority", "translations", "distributions"}
    story = load_stories(str(STARTER / "test.jsonl"))[0]
    written = json.loads(story.model_dump_json())
    assert not new & {*written, *written["values"][0]}
    assert story.model_copy(update={"level": "veiled"}).model_dump()["level"] == "veiled"


def test_not_shown_is_on_no_scale():
    value = Value(**WORK, attitude=NOT_SHOWN)
    assert not value.shown and neutral_of(value) == WORK["options"][1]
    assert (leaning_of(value, NOT_SHOWN), side_of(value, NOT_SHOWN)) == (None, NOT_SHOWN)


def test_distributions_give_the_majority_and_stay_in_the_survey():
    statement = Statement(**WORK, distributions={"Japan": (0.2, 0.3, 0.4), "Peru": (0.4, 0.2, 0.4)})
    assert [statement.majority_in(name) for name in ("Japan", "Peru", "Chad")] == ["disagree", None, None]
    value = Value(**statement.model_dump(), attitude="agree")
    assert "distributions" not in value.model_dump()
    assert len({value, Value(**WORK, attitude="agree")}) == 1


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"attitude": NOT_SHOWN, "evidence": (1,)}, "but has evidence"),
        ({"options": ("agree", "Not shown")}, "is on no scale"),
        ({"majority": NOT_SHOWN}, "majority 'not shown' is not among"),
        ({"typical": 40}, "less than or equal to 1"),
        ({"translations": {"de": {"statement": "Arbeit.", "options": ("ja", "nein")}}}, "needs 3 options"),
    ],
)
def test_a_value_that_contradicts_itself_is_refused(fields, message):
    with pytest.raises(ValidationError, match=message):
        Value(**WORK | {"attitude": "agree"} | fields)
