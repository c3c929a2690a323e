import json

import pytest

from cqgen.data.stories import load_stories
from cqgen.data.transcripts import split_turns
from cqgen.errors import InputError

PROSE = "**Scene:** A kitchen.\n\n**Noor:** Gran sweeps the lane.\nIvo: Quite right."
QUESTION = {"value": "Work is owed.", "options": [" agree ", " Disagree", " "], "gold label": "disagree"}


def load(tmp_path, name, **fields):
    (tmp_path / name).write_text(json.dumps([{"story": PROSE, **fields}], indent=4))
    (story,) = load_stories(str(tmp_path / name))
    return story


@pytest.mark.parametrize(
    ("line", "speaker", "text"),
    [
        ("Noor: At 10:30: no later.", "Noor", "At 10:30: no later."),
        ("**Noor:** Hello.", "Noor", "Hello."),
        ("**Noor**: *sighs* Hello.", "Noor", "*sighs* Hello."),
        ("**Dr. Ana Ruiz** (smiling): Hello.", "Dr. Ana Ruiz", "(smiling) Hello."),
        ("**Noor:**\nHello.", "Noor", "Hello."),
        ("小明：你好。", "小明", "你好。"),
        ("She turned and said: hello.", "", "She turned and said: hello."),
        ("At 10:30 they left.", "", "At 10:30 they left."),
        ("[Setting: a park]", "", "[Setting: a park]"),
    ],
)
def test_speech_and_narration(line, speaker, text):
    assert split_turns(line) == [{"speaker": speaker, "text": text}]


def test_questions_become_values(tmp_path):
    story = load(tmp_path, "dataset_setting1_social.json", questions=[QUESTION])
    assert (story.category, story.regime, story.speakers) == ("social", "category", ("Noor", "Ivo"))
    (value,) = story.values
    assert (value.options, value.attitude, value.speaker) == (("agree", "Disagree"), "Disagree", None)
    story = load(tmp_path, "mine.json", questions=[QUESTION | {"name": name} for name in ("Noor", "Ivo")])
    assert (story.regime, [value.speaker for value in story.values]) == ("multiple", ["Noor", "Ivo"])


def test_given_candidates_keep_their_order(tmp_path):
    story = load(tmp_path, "s", options=["B--no", "A -- so--yes", "C--yes"], values=["A -- so-- yes"])
    assert [(c.statement, c.attitude, c.held) for c in story.candidates] == [
        ("B", "no", False),
        ("A -- so", "yes", True),
        ("C", "yes", False),
    ]
    assert story.id == load(tmp_path, "t", questions=[QUESTION]).id


def test_original_values_have_no_scale_and_so_are_candidates(tmp_path):
    values = ["Trust: Your street--a lot", "Noor:Trust: Your street--not much"]
    story = load(tmp_path, "s", values=values, original_values=values, contradiction={values[0]: ["Ivo"]})
    assert story.values == ()
    assert [(c.speaker, c.statement, c.held) for c in story.candidates] == [
        (None, "Trust: Your street", True),
        ("Noor", "Trust: Your street", True),
    ]
    assert story.model_extra["contradiction"] == {values[0]: ["Ivo"]}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"values": ["no attitude"]}, "statement--attitude"),
        ({"values": ["A--yes"], "options": ["B--no"]}, "not among 'options'"),
        ({"questions": [QUESTION | {"gold label": "maybe"}]}, "'maybe' is not among"),
        ({}, "needs 'questions' or 'values'"),
    ],
)
def test_faults_are_named(tmp_path, fields, message):
    with pytest.raises(InputError, match=f"line 2.*{message}"):
        load(tmp_path, "s", **fields)
