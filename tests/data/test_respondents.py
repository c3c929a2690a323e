"""A survey's country distributions and translations."""

import pytest

from cqgen.data.countries import country_name
from cqgen.data.surveys import load_statements
from cqgen.errors import InputError
from cqgen.store.storage import write_rows

TEN = ["Never justifiable", *map(str, range(2, 10)), "Always justifiable"]


def load(tmp_path, *rows):
    write_rows(tmp_path / "s.jsonl", [{"statement": "Tipping"} | row for row in rows])
    (statement,) = load_statements(str(tmp_path / "s.jsonl"))
    return statement


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("ng", "Nigeria"),
        ("NER", "Niger"),
        ("S. Korea", "South Korea"),
        ("Viet Nam", "Vietnam"),
        ("Bosnia Herzegovina", "Bosnia & Herzegovina"),
        ("Britain", "United Kingdom"),
        ("Northern Ireland", None),
        ("Europe", None),
    ],
)
def test_a_country_has_one_name(text, name):
    assert country_name(text) == name


@pytest.mark.parametrize(
    ("options", "answers", "shares"),
    [
        (["Yes", "Don't know", "No"], [0.6, 0.2, 0.2], (0.75, 0.25)),
        ("Yes | No | Refused", "30 | 10 | 5", (0.75, 0.25)),
        ([*TEN, "No answer"], [4, 1, 0, 1, 1, 1, 0, 0, 1, 1, 7], (0.5, 0.1, 0.2, 0, 0.2)),
        (["Poor", "1", "Excellent", *"23456789"], [1, 0, 3, 2, 0, 0, 0, 0, 4, 0, 0], (0.1, 0.2, 0, 0.4, 0.3)),
    ],
)
def test_shares_are_of_those_who_answered_and_follow_the_scale(tmp_path, options, answers, shares):
    statement = load(tmp_path, {"options": options, "country": "Japan", "distribution": answers})
    assert statement.distributions == {"Japan": shares}


def test_rows_of_one_statement_are_joined_and_unsound_samples_are_left_out(tmp_path, capsys):
    rows = [
        ("Japan", ["a", "b"], [1, 3]),
        ("Peru", ["b", "a"], [1, 3]),
        ("Mali (Non-national sample)", ["a", "b"], [1, 1]),
        ("Chad", ["a", "b"], [1]),
        ("Togo", ["a", "b"], [-1, 2]),
        ("Cuba", ["a", "c"], [1, 1]),
        ("Atlantis", ["a", "b"], [1, 1]),
    ]
    statement = load(
        tmp_path, *(dict(zip(("country", "options", "distribution"), r, strict=True)) for r in rows)
    )
    assert statement.distributions == {"Japan": (0.25, 0.75), "Peru": (0.75, 0.25)}
    said = " ".join(capsys.readouterr().err.split())
    assert all(
        part in said for part in ("Atlantis", "one number for each", "no share", "left out 1 (repeats")
    )


def test_selections_give_every_country_at_once(tmp_path):
    selections = "defaultdict(<class 'list'>, {'S. Africa': [0.2, 0.6, 0.2], 'Peru': [1.0, 0.0, 0.0]})"
    statement = load(tmp_path, {"options": "['a', 'b', 'DK/Refused']", "selections": selections})
    assert statement.distributions == {"South Africa": (0.25, 0.75), "Peru": (1, 0)}


def test_global_opinions_keeps_its_countries(shared_data, capsys):
    statements = load_statements(str(shared_data / "surveys" / "global_opinions.json"))
    (abortion,) = (s for s in statements if s.statement.endswith("Abortion"))
    assert abortion.majority_in("Nigeria") == "Never justifiable"
    assert all(
        sum(shares) == pytest.approx(1, abs=1e-4) for s in statements for shares in s.distributions.values()
    )
    assert "(no known country): Northern Ireland\n" in capsys.readouterr().err


def test_a_translation_loses_the_same_non_answers(tmp_path):
    row = {"options": "Yes | Don't know | No", "statement_pt_BR": "Gorjeta"}
    statement = load(tmp_path, row | {"options_pt_BR": "Sim | Não sei | Não"})
    assert statement.translations["pt-br"].options == ("Sim", "Não")
    with pytest.raises(InputError, match="must translate each of: Yes"):
        load(tmp_path, row | {"options_pt_BR": "a | b | c | d"})
