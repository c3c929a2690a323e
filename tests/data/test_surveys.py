import re
import sys
from types import SimpleNamespace

import pytest

from cqgen.data.labels import category_name
from cqgen.data.questions import read_question
from cqgen.data.surveys import load_statements
from cqgen.domain.scales import merge_groups_of, neutral_of
from cqgen.errors import InputError
from cqgen.generate.plan import plan
from cqgen.generate.settings import GenerateSettings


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
        ("statement,options,catagory\nX,a|b,c\n", "line 2: 'catagory' is unknown; write 'category'"),
        ("statement,options\nIs ____ a threat?,a|b\n", r"a blank to fill in\): line 2"),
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


@pytest.mark.parametrize(
    ("cell", "statement"),
    [
        ("How do you like the <b>new</b>&nbsp;park?<br>", "How do you like the new park?"),
        ("Q12. [SHOW CARD 3] Is the ferry safe? (READ OUT)", "Is the ferry safe?"),
        (
            "Is ____ a threat to (survey country)? c. coastal erosion",
            "Is coastal erosion a threat to our country?",
        ),
        (
            "Here is a list of bodies. For each one, please tell me how much you trust it.\n\nThe police",
            "Bodies. How much you trust it. The police",
        ),
        (
            "Now I'd like you to look at this card. Please tell me if you approve of...Night buses",
            "Whether you approve of Night buses",
        ),
        (
            "As I read some statements, for each one, please tell me if you agree...Tea matters.",
            "Whether you agree: Tea matters.",
        ),
        ("For each of these, indicate how often you do it\n\nSwimming", "How often you do it: Swimming"),
        ("On a scale of 0 to 10, how safe is the ferry, where 0 means not at all?", "How safe is the ferry?"),
    ],
)
def test_scripts_blanks_and_markup_leave_a_statement(cell, statement):
    assert read_question(cell, named_grades=True) == statement


@pytest.mark.parametrize(
    "statement",
    [
        "Good neighbours drop by and ask how you are.",
        "I will ask whether food is fresh before I buy it.",
        "For each of my children, I put money aside.",
        "I am going to read some books this year.",
        "Well... money matters (if you have none).",
        "Incomes <20,000 should not be taxed, nor those of the U.S. Army.",
    ],
)
def test_a_statement_that_only_resembles_a_script_is_untouched(statement):
    assert read_question(statement) == statement


def test_warnings_stay_short_however_many_rows_they_concern(tmp_path, capsys):
    rows = "".join(f"Matter {n % 300},a|b|Other (kind {n})\n" for n in range(900))
    load(tmp_path, "statement,options\n" + rows)
    notes = capsys.readouterr().err
    assert "left out 600" in notes and "and 592 more" in notes and len(notes) < 1200


def test_a_survey_may_place_a_statement_in_a_split(tmp_path, capsys):
    read = load(tmp_path, "statement,options,split\nX,a|b,Test\nY,a|b,\nZ,a|b,form B\n")
    assert [s.model_extra for s in read] == [{"split": "test"}, {}, {}]
    assert "ignored, on line 4" in capsys.readouterr().err


def test_plans_from_global_opinions_hold_no_non_answer_code_or_script(shared_data):
    statements = load_statements(str(shared_data / "surveys" / "global_opinions.json"))
    plans = list(plan(statements, GenerateSettings(stories=400)))
    values = [value for one in plans for value in (*one.values, *one.twin_values)]
    assert len(plans) == 200 and len({value.statement for value in values}) == 80
    non_answer = r"(?i)missing|know|refused|no answer|inap|\bvol\b|^others?$|\d|[\[<]|survey country"
    assert [option for value in values for option in value.options if re.search(non_answer, option)] == []
    script = (
        r"(?i)going to (read|name)|I read|tell me|this card|a list|['’‘]d like|__|\.\.|[…<\[#]|\d\W? means"
    )
    assert [s.statement for s in statements if re.search(script, s.statement)] == []
