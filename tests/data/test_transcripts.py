"""Conversations as other tools write them."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cqgen.data.stories import load_stories
from cqgen.data.transcripts import split_turns
from cqgen.errors import InputError

SAID = [("Marit", "The roof leaks: I left at 10:30."), ("Devan", "Good."), ("Marit", "Tiles on Saturday")]
VALUES = [{"statement": "Kin should share.", "options": ["agree", "disagree"], "attitude": "agree"}]
LAYOUTS = {
    "bracketed": "[00:00:0{n}] {name}: {text}\n",
    "bare": "0:0{n} - {name}: {text}\n",
    "tabbed": "00:00:0{n}\t{name}:\t{text}\n",
    "time above": "00:0{n}\n{name}: {text}\n",
    "time after name": "{name}  0:0{n}\n{text}\n\n",
    "time within": "{name} (00:0{n}): {text}\n",
    "android": "14/03/2025, 18:0{n} - {name}: {text}\n",
    "american": "3/14/25, 6:0{n}\u202fPM - {name}: {text}\n",
    "iphone": "\u200e[14.03.25, 18:00:0{n}] {name}: {text}\n",
    "subrip": "{n}\n00:00:0{n},000 --> 00:00:0{n},900\n<i>{name}: {text}</i>\n\n",
    "webvtt": "00:00:0{n}.000 --> 00:00:0{n}.900\n<v {name}>{text}</v>\n\n",
    "webvtt with names": "{n}\n00:00:0{n}.000 --> 00:00:0{n}.900\n{name}: {text}\n\n",
}


def written(layout, said=SAID):
    lines = (LAYOUTS[layout].format(n=n, name=name, text=text) for n, (name, text) in enumerate(said, 1))
    return "WEBVTT\n\n" * layout.startswith("webvtt") + "".join(lines)


def load(tmp_path, **fields):
    (tmp_path / "s").write_text(json.dumps({"id": "s", "values": VALUES, **fields}))
    (story,) = load_stories(str(tmp_path / "s"))
    return [(turn.speaker, turn.text) for turn in story.turns]


def read(text):
    return [(turn["speaker"], turn["text"]) for turn in split_turns(text)]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "  \n"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_keeps_its_speakers(tmp_path, layout, ending):
    assert load(tmp_path, turns=written(layout).replace("\n", ending)) == SAID


NAMES = st.sampled_from(["Ana", "Dr. Ana Ruiz", "Speaker 2", "小明", "O'Neil"])
SPEECH = st.lists(
    st.sampled_from(["so", "at 6:30", "yes,", "好", "3 < 4", "ok: fine"]), min_size=1, max_size=4
)


@given(st.sampled_from([*LAYOUTS]), st.lists(st.tuples(NAMES, SPEECH.map(" ".join)), min_size=2, max_size=5))
def test_any_conversation_comes_back_from_any_layout(layout, said):
    said = [(name, f"well then we said {text}") for name, text in said]
    assert read(written(layout, said)) == said


def test_a_chat_has_any_names_long_messages_and_notices():
    chat = (
        "1/2/25, 09:00 - Messages are end-to-end encrypted.\n"
        "1/2/25, 09:01 - mum ❤: To buy\nEggs: six\n10:30 at the latest\n"
        "1/2/25, 09:02 - +44 7700 900123: ok\n"
    )
    assert read(chat) == [
        ("", "Messages are end-to-end encrypted."),
        ("mum ❤", "To buy Eggs: six 10:30 at the latest"),
        ("+44 7700 900123", "ok"),
    ]
    assert read("ana: hi\nbo_7: hello") == [("ana", "hi"), ("bo_7", "hello")]


def test_speech_runs_over_cues_and_a_cue_may_hold_two_voices():
    cues = ["<v Ana>We could\nmend it", "on Friday.", "<v Bo>No.</v> <v Ana>Why &amp; how?", "- Hush."]
    text = "WEBVTT\n\nNOTE by hand\n\n" + "".join(f"00:01.000 --> 00:02.000\n{cue}\n\n" for cue in cues)
    assert read(text) == [
        ("Ana", "We could mend it on Friday."),
        ("Bo", "No."),
        ("Ana", "Why & how?"),
        ("", "Hush."),
    ]


def test_a_broken_cue_is_not_passed_over(tmp_path):
    with pytest.raises(InputError, match="line 1: 1 of the subtitles' cues"):
        load(tmp_path, turns=written("webvtt").replace("00:00:02.000", "2s"))


def test_prose_that_mentions_times_is_no_transcript():
    prose = "10:30 came and went.\nAna: Late.\nThe rain fell.\nBo: Very.\n11:00 struck."
    assert [name for name, _ in read(prose)] == ["", "Ana", "", "Bo", ""]


def test_sharegpt_and_openai_turns(tmp_path):
    assert load(tmp_path, conversations=[{"from": name, "value": text} for name, text in SAID]) == SAID
    assert load(tmp_path, messages=[{"role": "user", "name": n, "content": t} for n, t in SAID]) == SAID
    parts = [{"role": "user", "name": None, "content": [{"type": "text", "text": "Hello."}]}]
    assert load(tmp_path, turns=parts) == [("user", "Hello.")]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_transcript_given_as_a_story_file_is_told_what_it_lacks(tmp_path, layout):
    (tmp_path / "t").write_text(written(layout))
    with pytest.raises(InputError, match="is a transcript, with no labels"):
        load_stories(str(tmp_path / "t"))


def test_prose_without_a_speaker_is_reported(tmp_path, capsys):
    load(tmp_path, turns="Ana > hello\nBo > hi")
    assert "1 stories have no speaker" in capsys.readouterr().err
