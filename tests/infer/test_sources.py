"""Files and folders of conversations, and the pieces of long turns."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cqgen.domain.records import Story, Turn
from cqgen.errors import InputError
from cqgen.infer.items import Conversation
from cqgen.infer.sources import load_conversations
from cqgen.store.runs import Manifest
from cqgen.store.storage import write_json

TALK = "Ana: Hello.\nBo: Hello, Ana.\n"
TURNS = [{"speaker": "Ana", "text": "Hello."}, {"speaker": "Bo", "text": "Hello, Ana."}]


def put(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return str(folder)


def records(*names):
    return "".join(json.dumps({"id": name, "turns": TURNS}) + "\n" for name in names)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", TALK),
        ("a", TALK),
        ("a.txt", records("a")),
        ("a.txt", f'id\ttranscript\na\t"{TALK}"\n'),
        ("a.csv", f'ID;Transcript\na;"{TALK}"\n'),
        ("a.json", json.dumps({"story": TALK, "values": "no labels that cqgen could read"})),
        ("a.yaml", "messages:\n- {role: Ana, content: Hello.}\n- {role: Bo, content: 'Hello, Ana.'}\n"),
    ],
)
def test_a_conversation_needs_neither_id_nor_labels(tmp_path, name, text):
    put(tmp_path, {name: text})
    (story,) = load_conversations([str(tmp_path / name)])
    assert (story.id, [turn.model_dump() for turn in story.turns], story.values) == ("a", TURNS, ())


def test_a_transcripts_title_is_no_header(tmp_path):
    (story,) = load_conversations([put(tmp_path, {"a.txt": f"Transcript\n{TALK}"})])
    assert [turn.speaker for turn in story.turns] == ["", "Ana", "Bo"]


def test_no_two_conversations_share_a_name(tmp_path):
    files = dict.fromkeys(["a.txt", "a.md", "more/a.txt", "b.txt"], TALK)
    files |= {"x.jsonl": records("1", "1", "2"), "y.jsonl": records("1", "a.txt"), "z.jsonl": records("", "")}
    stories = load_conversations([put(tmp_path, files), str(tmp_path / "more" / ".." / "b.txt")])
    assert [story.id for story in stories] == [
        *("a.md", "a.txt (2)", "b", "more/a.txt"),
        *("x.jsonl#1", "x.jsonl#1 (2)", "2", "y.jsonl#1", "a.txt", "z#1", "z#2"),
    ]


def test_a_folder_may_hold_other_things(tmp_path, capsys):
    files = {"a.txt": TALK, "a.mp3": "", "._a.txt": "", "survey.csv": "", "run/stories.jsonl": records("r")}
    put(tmp_path, files)
    write_json(tmp_path / "run" / "manifest.json", Manifest(kind="generate", config={}, fingerprint={}))
    assert [story.id for story in load_conversations([str(tmp_path)], str(tmp_path / "survey.csv"))] == ["a"]
    assert "1 files are passed over, such as" in capsys.readouterr().err
    assert [story.id for story in load_conversations([str(tmp_path / "run")])] == ["r"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.docx": TALK}, "holds no conversations"),
        ({"a.txt": " \n"}, r"a\.txt is empty"),
        ({"a.csv": "speaker,text\nAna,Hello.\n"}, "no 'turns' column"),
        ({"a.jsonl": records("a") + '{"turns": []}\n'}, "line 2: this conversation has no turns"),
        ({"a.jsonl": '{"turns": 5}\n'}, "line 1: turns"),
    ],
)
def test_what_is_no_conversation_is_refused(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        load_conversations([put(tmp_path, files)])


@given(st.lists(st.text("ab .。\n").filter(str.strip), min_size=1), st.integers(1, 12))
def test_pieces_lose_nothing_and_know_their_turn(texts, size):
    conversation = Conversation(
        Story(id="s", turns=[Turn(speaker="A", text=t) for t in texts], values=()), size
    )
    said = [""] * len(texts)
    for number, piece in enumerate(conversation.in_pieces.turns):
        assert len(piece.text) <= size + 1
        said[conversation.turns_of([number])[0]] += "".join(piece.text.split())
    assert said == ["".join(text.split()) for text in texts]


def test_a_piece_ends_with_its_sentence():
    story = Story(id="s", turns=[Turn(speaker="A", text="One two. Three four five.")], values=())
    assert [turn.text for turn in Conversation(story, 18).in_pieces.turns] == ["One two.", "Three four five."]
    assert Conversation(story, 18).part(range(2)) == story
