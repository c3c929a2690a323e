import sys
from types import SimpleNamespace

import pytest

from cqgen.data.labels import category_name
from cqgen.data.surveys import load_statements
from cqgen.domain.scales import merge_groups_of, neutral_of
from cqgen.errors import InputError


def load(tmp_path, text):
    (tmp_path / "survey").write_text(text)
    return load_statements(str(tmp_path / "survey"))


def test_the_bank_and_its_categories():
    assert len(load_statements("bank")) == 168
    assert [s.category for s in load_statements("bank:Religious")] == ["religious"] * 42
    with pytest.raises(InputError, match="bank:political"):
        load_statements("bank:sport")


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("  SOCIAL_VALUES", "social"),
        ("ETHICAL VALUES AND NORMS", "ethical"),
        ("Politics", "political"),
        ("Social media", "social media"),
        (" ", None),
    ],
)
def test_category_names(text, name):
    assert category_name(text) == name


def test_whatever_is_changed_or_left_out_is_named(tmp_path, capsys):
    statements = load(
        tmp_path,
        "Topic,Question,Choices\n"
        "SOCIAL_VALUES,Work  matters.,yes | no | Don't know\n"
        "social,,yes | no\n"
        "social,work matters,yes | no\n"
        "social,Any children?,yes | Refused\n"
        ",Where do you stand?,1. Left 10. Right\n",
    )
    assert [(s.statement, s.options[-1], s.category) for s in statements] == [
        ("Work matters.", "no", "social"),
        ("Where do you stand?", "Right", None),
    ]
    notes = capsys.readouterr().err
    for part in [
        "(no statement): line 3",
        "line 4 (as line 2)",
        "answers): line 5",
        "Don't know",
        "10 points",
    ]:
        assert part in notes


def test_a_scale_may_be_declared(tmp_path):
    (s,) = load(tmp_path, "statement,options,neutral,merge\nX,sehr|eher|teils|nie,Teils,sehr | eher\n")
    assert (neutral_of(s), merge_groups_of(s)) == ("teils", (("sehr", "eher"),))


def test_yes_and_no_in_yaml_are_options(tmp_path):
    assert load(tmp_path, "- statement: X\n  options: [Yes, No]\n")[0].options == ("Yes", "No")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('statement,options\nX,a|b\nY,"a, b"\n', "line 3: 'a, b' reads as one option"),
        ("statement,options,neutral\nX,a|b,c\n", "line 2: 'c' is not among the options"),
        ("statement,options\nX,a|A\n", r"no usable statement.*given twice\): line 2"),
    ],
)
def test_faults_are_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, text)


def test_global_opinion_qa_layout(monkeypatch, capsys):
    rows = [
        {"question": "Trade:\n\ngood?", "options": "['Good', 'Bad', \"Don't know\"]", "selections": "{}"},
        {"question": None, "options": "['a', 'b']", "selections": "{}"},
    ]
    hub = SimpleNamespace(load_dataset={"someone/opinions": {"train": rows}}.__getitem__)
    monkeypatch.setitem(sys.modules, "datasets", hub)
    (s,) = load_statements("someone/opinions")
    assert (s.statement, s.options, s.model_extra) == ("Trade: good?", ("Good", "Bad"), {})
    assert "row 2" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("cqbench_random.jsonl", 50),
        ("cqbench_social.jsonl", 27),
        ("cqbench_ethical.jsonl", 28),
        ("culturellm_WVQ.jsonl", 50),
        ("wvs7_codebook.json", 258),
    ],
)
def test_public_surveys_are_read_whole(shared_data, name, count):
    statements = load_statements(str(shared_data / "surveys" / name))
    assert len(statements) == count
    for option in {option for s in statements for option in s.options}:
        assert not option[0].isdigit()
        assert not option.startswith(("Missing", "Not asked", "Don't know"))


def test_the_public_csv_with_unquoted_commas(shared_data):
    with pytest.raises(InputError, match=r"line 3: .*unquoted comma"):
        load_statements(str(shared_data / "surveys" / "culturellm_WVQ.csv"))
