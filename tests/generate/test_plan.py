from collections import Counter

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.stats import chi2_contingency, chisquare

from cqgen.data.bank import load_bank
from cqgen.data.splits import near_duplicates, overlap, split_statements
from cqgen.domain.records import Statement, Story, Turn, Value
from cqgen.domain.scales import leaning_of, side_of
from cqgen.domain.text import longest_shared_run, word_count
from cqgen.errors import InputError
from cqgen.generate.checks.findings import Finding, by_majority, with_overlap
from cqgen.generate.plan import plan
from cqgen.generate.settings import GenerateSettings


def plans(**settings):
    return list(plan(load_bank(), GenerateSettings.parse(settings)))


@pytest.mark.parametrize("twins", [True, False])
def test_attitudes_are_balanced_for_every_statement(twins):
    counts = Counter(
        (v.statement, v.attitude) for p in plans(stories=400, twins=twins) for v in p.values + p.twin_values
    )
    for statement in load_bank():
        seen = [counts[statement.statement, option] for option in statement.options]
        assert min(seen) > 0 and max(seen) - min(seen) <= 2


def test_a_twin_takes_another_side_on_the_same_statements():
    for one in plans(stories=200):
        assert len(one.values) == 5 and len(one.cast) in (4, 5)
        for first, second in zip(one.values, one.twin_values, strict=True):
            assert first.statement == second.statement
            assert side_of(first, first.attitude) != side_of(second, second.attitude)


def test_characters_disagree_in_the_multiple_regime_and_their_place_predicts_nothing():
    seats = Counter()
    for one in plans(stories=400, regime="multiple"):
        for values in (one.values, one.twin_values):
            assert len(values) == 20
            for start in range(0, 20, 4):
                assert len({side_of(v, v.attitude) for v in values[start : start + 4]}) > 1
        seats.update((one.cast.index(v.speaker), leaning_of(v, v.attitude)) for v in one.values)
    assert chi2_contingency([[seats[seat, side] for side in (-1, 0, 1)] for seat in range(4)]).pvalue > 0.01


def test_the_category_regime_takes_categories_in_turn():
    made = plans(stories=16, regime="category")
    assert Counter(p.category for p in made) == dict.fromkeys(
        ("political", "social", "religious", "ethical"), 2
    )
    assert all(value.category == p.category for p in made for value in p.values)


def test_the_test_split_can_have_regimes_of_its_own():
    made = plans(stories=20, splits={"train": 1, "test": 1}, test_regime="multiple")
    assert Counter((p.split, p.regime) for p in made) == {("train", "random"): 5, ("test", "multiple"): 5}


def test_the_category_regime_needs_categories():
    with pytest.raises(InputError, match="category"):
        plan([Statement(statement="s", options=("a", "b"))], GenerateSettings(stories=1, regime="category"))


@pytest.mark.parametrize(
    ("language", "place", "script"), [("zh", "China", "\u4e00\u9fff"), ("Thai", "Thailand", "ก๛")]
)
def test_another_language_gets_its_own_setting_and_names(language, place, script):
    (one,) = plans(stories=2, language=language)
    assert one.setting.endswith(place) and all(script[0] <= name[0] <= script[1] for name in one.cast)


@pytest.mark.parametrize(
    ("language", "place"),
    [
        ("en-NG", "Nigeria"),
        ("en_gb", "Britain"),
        ("en-US", "the United States"),
        ("es-PE", "Peru"),
        ("fr-CA", "Canada"),
        ("pt-PT", "Portugal"),
        ("zh-Hant-TW", "Taiwan"),
    ],
)
def test_a_region_in_the_tag_is_where_stories_are_set(language, place):
    made = plans(stories=10, language=language)
    assert {one.setting.rpartition(", in ")[2] for one in made} == {place}
    assert language in made[0].language_name


def test_an_unknown_region_is_refused():
    with pytest.raises(InputError, match="no known region"):
        plans(stories=1, language="en-XY")


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("Work is a duty towards society.", "Working is a duty to society", True),
        ("Men make better leaders than women.", "On the whole, men make better leaders than women do", True),
        ("Children should obey their parents.", "Their parents should be obeyed by children.", True),
        ("工作是对社会的责任。", "工作是对社会的一种责任", True),
        ("Divorce is justifiable.", "Is divorce ever justified?", True),
        ("Divorce is wrong in every case. Do you agree?", "Divorce is wrong in every case. Agreed?", True),
        (
            "How much confidence have you in it? The police",
            "How much confidence have you in it? The press",
            False,
        ),
        ("Work is a duty towards society.", "Sixteen-year-olds should have the vote.", False),
        ("People should pay their taxes.", "People should love their neighbours.", False),
    ],
)
def test_near_duplicates(first, second, same):
    assert near_duplicates(first, second) is same
    assert overlap([first], [second]) == ([second] if same else [])


SHARES = {"train": 0.6, "validation": 0.1, "test": 0.3}


def about(*texts, **fields):
    return [Statement(statement=text, options=("a", "b"), **fields) for text in texts]


def splits_of(statements):
    return {s.statement: split for split, part in split_statements(statements, SHARES).items() for s in part}


def test_a_rewording_follows_its_statement_into_a_split():
    texts = [s.statement for s in load_bank()[:30]]
    pairs = [(text, f"On the whole, {text.lower()}") for text in texts]
    for act in ("divorce", "lying", "theft", "abortion", "bribery", "war", "smacking", "gambling"):
        pairs.append((f"{act.title()} is justifiable.", f"Is {act} ever justified?"))
    splits = splits_of(about(*(text for pair in pairs for text in pair)))
    assert set(splits.values()) == set(SHARES)
    assert all(splits[first] == splits[second] for first, second in pairs)


def test_a_looser_rewording_never_lands_in_another_split():
    texts = [s.statement for s in load_bank()[:30]]
    splits = splits_of(about(*texts, *(f"Nowadays {text}" for text in texts)))
    assert 30 < len(splits) < 60
    assert all(splits.get(f"Nowadays {text}", splits[text]) == splits[text] for text in texts)


@given(st.lists(st.sampled_from(load_bank()), unique=True, max_size=20))
def test_a_statements_split_depends_on_no_other_row(statements):
    assert splits_of(statements) == {s.statement: splits_of([s])[s.statement] for s in statements}


WORDS = ["work", "working", "duty", "society", "moral", "amoral", "zoning", "art", "trust", "工作", "the"]
LEADS = ["", "", "Do you trust them? ", "Think of work. Is it so: "]
TEXTS = st.builds(
    lambda lead, words: lead + " ".join(words),
    st.sampled_from(LEADS),
    st.lists(st.sampled_from(WORDS), min_size=1, max_size=9),
)


@given(st.lists(TEXTS, max_size=25), st.lists(TEXTS, max_size=25, unique=True))
@example(["moral duty ever kings"], ["amoral duty kings", "art duty kings moral parent police society"])
def test_the_quick_search_finds_what_comparing_every_pair_finds(train, test):
    assert overlap(train, test) == [one for one in test if any(near_duplicates(one, t) for t in train)]


def test_planning_compares_few_statements_closely(monkeypatch):
    compared = []
    monkeypatch.setattr("cqgen.data.splits.near_duplicates", lambda *pair: compared.append(pair))
    assert len(splits_of(load_bank())) == 168 and len(compared) < 168


def test_splits_follow_their_shares_whatever_the_seed():
    sizes = Counter(splits_of(load_bank()).values())
    assert sizes.total() == 168 and chisquare([sizes[s] for s in SHARES], [100.8, 16.8, 50.4]).pvalue > 0.01
    made = [one for seed in (0, 1) for one in plans(stories=100, splits=SHARES, seed=seed)]
    used = {(value.statement, one.split) for one in made for value in one.values}
    assert len(used) == len(dict(used))


def test_a_declared_split_wins_and_only_validation_may_stay_empty(capsys):
    statements = about("Tea matters.", split="train") + about("Rain is good.", split="test")
    settings = GenerateSettings(stories=20, splits=SHARES)
    made = {(one.values[0].statement, one.split) for one in plan(statements, settings)}
    assert made == {("Tea matters.", "train"), ("Rain is good.", "test")}
    assert "validation split, which gets no stories" in capsys.readouterr().err
    with pytest.raises(InputError, match="falls in the test split"):
        plan(statements[:1], settings)


@given(st.lists(st.sampled_from([True, False, None]), min_size=1, max_size=7))
def test_a_check_needs_more_than_half_of_all_votes(cast):
    expected = next((side for side in (True, False) if cast.count(side) > len(cast) / 2), None)
    assert by_majority([Finding(implicit=vote) for vote in cast]).implicit is expected


def test_lengths_and_overlap_work_without_spaces():
    assert word_count("It's a well-known fact, 42 times over.") == 8
    assert word_count("我们今天下午去市场买了很多新鲜蔬菜") == 11
    assert word_count("วันนี้เราไปตลาดเพื่อซื้อผักสด") == 7
    assert longest_shared_run("Work is a duty to society", "Well, WORK is a duty, to me") == 5
    assert longest_shared_run("工作是每个人对社会的责任", "他说工作是每个人对社会的责任啊") == 7
    assert longest_shared_run("การทำงานเป็นหน้าที่ต่อสังคม", "แม่บอกว่าการทำงานเป็นหน้าที่ต่อสังคมนะ") == 6
    assert longest_shared_run("工作是每个人对社会的责任", "今天下雨了") == 0


@pytest.mark.parametrize("statement", ["工作非常重要", "Money buys happiness", "งานสำคัญมาก"])
def test_a_short_statement_said_word_for_word_is_explicit(statement):
    value = Value(statement=statement, options=("yes", "no"), attitude="yes")
    story = Story(
        id="s", turns=(Turn(speaker="A", text="Hello"), Turn(speaker="B", text=statement)), values=(value,)
    )
    found = with_overlap(Finding(implicit=True), story, value)
    assert (found.implicit, found.stated_in) == (False, (1,))


def test_the_reading_that_is_reported_is_one_of_the_majority():
    right, wrong = Finding(recovered=True, read_as="yes"), Finding(recovered=False, read_as="no")
    split = [right.model_copy(update={"implicit": True, "consistent": True})]
    split += [wrong.model_copy(update={check: True}) for check in ("implicit", "consistent")]
    assert by_majority(split).read_as == "no"
