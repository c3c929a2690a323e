from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cqgen.data.bank import load_bank
from cqgen.data.surveys import load_statements
from cqgen.domain.records import Candidate, Dropped, Statement, Story, Turn, Value
from cqgen.prompts import Prompts
from cqgen.tasks import selection

PROMPTS = Prompts()
SCALE = ("strongly agree", "agree", "disagree", "strongly disagree")
TOPICS = """apples bridges candles drums eagles ferries gardens harbours islands jackets kettles lanterns
meadows needles orchards pianos quilts rivers sofas towers umbrellas violins wagons yachts zebras anvils
biscuits chimneys dolphins engines fossils goblets hammocks insects jungles kiosks lemons mirrors novels
oysters"""
POOL = [Statement(statement=f"{topic.title()}.", options=SCALE) for topic in TOPICS.split()]
TURNS = (Turn(speaker="Noor", text="Hello."),)


def value(number, attitude="agree", kind=Value, **fields):
    return kind(statement=POOL[number].statement, options=SCALE, attitude=attitude, **fields)


def story(id="s", attitude="agree", **fields):
    fields.setdefault("values", [value(number, attitude) for number in range(5)])
    return Story(id=id, turns=TURNS, **fields)


def shown(item, held):
    return [(c.statement, c.attitude) for c in item.candidates if c.held is held]


def holding(statements, **fields):
    """One story a statement and attitude."""
    values = [Value(**one.model_dump(), attitude=option) for one in statements for option in one.options]
    return [story(f"o{n}", values=[one], **fields) for n, one in enumerate(values)]


OTHERS = selection.pool_of(holding(POOL))
DRAWS = ["matched", "paper"]


@pytest.mark.parametrize("draw", DRAWS)
@given(st.integers(0, 10**6))
def test_twins_share_distractors_that_are_never_their_own(draw, seed):
    dropped = [value(5, kind=Dropped)]
    (first,) = selection.items(story("a", pair="p", dropped=dropped), OTHERS, seed, draw)
    (second,) = selection.items(story("b", "disagree", pair="p", dropped=dropped), OTHERS, seed, draw)
    assert first.id == "a/vs/0"
    assert sorted(shown(first, True)) == sorted((s.statement, "agree") for s in POOL[:5])
    assert shown(first, False) == shown(second, False)
    assert first.gold == second.gold
    assert len({statement for statement, _ in shown(first, False)} - {s.statement for s in POOL[:6]}) == 10


@pytest.mark.parametrize("draw", DRAWS)
def test_distractors_attitudes_and_positions_are_uniform(draw):
    drawn = [selection.items(story(), OTHERS, seed, draw)[0] for seed in range(700)]
    distractors = [pair for item in drawn for pair in shown(item, False)]
    for counts, kinds in [
        (Counter(statement for statement, _ in distractors), 35),
        (Counter(attitude for _, attitude in distractors), 4),
        (Counter(at for item in drawn for at in item.gold), 15),
    ]:
        assert list(counts.values()) == pytest.approx([counts.total() / kinds] * kinds, rel=0.22)


def test_distractors_take_the_attitudes_that_the_set_holds():
    pool = selection.pool_of([story(f"o{n}", values=[value(n)]) for n in range(40)])
    (item,) = selection.items(story(), pool, 0)
    assert [one.attitude for one in item.candidates] == ["agree"] * 15


@given(st.lists(st.sampled_from("abc"), min_size=1, max_size=12), st.integers(12, 40), st.booleans())
def test_no_category_and_no_repetition_marks_the_held_candidates(kinds, size, hard):
    every = [*kinds, *"abc" * 14][:size]
    survey = [one.model_copy(update={"category": kind}) for one, kind in zip(POOL, every, strict=False)]
    own = story(values=[value(n, category=kind) for n, kind in enumerate(kinds)])
    (item,) = selection.items(own, selection.pool_of(holding(survey)), 0, hard=hard)
    category = {one.statement: one.category for one in survey}
    times = Counter(one.statement for one in item.candidates)
    assert len(item.gold) == len(own.values) and len({*shown(item, True), *shown(item, False)}) == len(
        item.candidates
    )
    assert len(item.candidates) <= max(15, 2 * len(item.gold)) and (not hard or min(times.values()) > 1)
    for mark in (category, times):
        listed = Counter(mark[one.statement] for one in item.candidates)
        held = Counter(mark[statement] for statement, _ in shown(item, True))
        assert {listed[key] / held[key] for key in listed} == {len(item.candidates) / len(item.gold)}


@pytest.mark.parametrize("draw", DRAWS)
def test_a_restatement_of_an_own_statement_is_no_distractor(draw):
    pool = [
        Statement(statement=POOL[0].statement.upper() + "!", options=SCALE),
        Statement(statement="It does not count.", options=SCALE, wvs="Q1"),
        POOL[9],
    ]
    (item,) = selection.items(story(values=[value(0, wvs="Q1")]), selection.pool_of(holding(pool)), 0, draw)
    assert {one.statement for one in item.candidates} == {POOL[0].statement, POOL[9].statement}


def test_no_candidate_is_a_rewording_of_another():
    texts = ["Children owe their parents care.", "On the whole, children owe their parents care."]
    texts += ["Taxes should be higher.", "Taxes ought to be higher."]
    survey = [Statement(statement=text, options=SCALE) for text in texts]
    pool = selection.pool_of(holding(survey))
    for seed in range(10):
        (item,) = selection.items(holding(survey)[0], pool, seed)
        listed = {one.statement for one in item.candidates}
        assert texts[1] not in listed and len(listed & set(texts[2:])) == 1


@pytest.mark.parametrize("elsewhere", [{"split": "test"}, {"language": "sw"}])
def test_distractors_come_from_the_storys_own_split_and_language(elsewhere):
    (item,) = selection.items(story(), selection.pool_of(holding(POOL, **elsewhere)), 0)
    assert Counter(one.statement for one in item.candidates) == {one.statement: 3 for one in POOL[:5]}


def test_no_item_without_a_held_value_or_a_distractor():
    alone = selection.pool_of([story()])
    assert selection.items(story(values=[]), OTHERS, 0) == []
    assert selection.items(story(), alone, 0, "paper") == []
    unscaled = story(values=[], candidates=[Candidate(statement="No scale.", attitude="yes", held=True)])
    assert selection.items(unscaled, selection.pool_of([unscaled]), 0) == []


def test_one_item_a_character():
    values = [
        value(0, speaker="Noor"),
        value(0, "disagree", speaker="Ivo"),
        value(1),
        value(2, speaker="Ivo"),
    ]
    noor, ivo = selection.items(story(values=values), OTHERS, 0)
    assert (noor.id, noor.speaker, ivo.id, ivo.speaker) == ("s/vs/0", "Noor", "s/vs/1", "Ivo")
    assert sorted(shown(noor, True)) == [("Apples.", "agree"), ("Bridges.", "agree")]
    assert ("Apples.", "disagree") in shown(ivo, True)
    assert "Which 3 of these does Ivo hold?" in selection.question(ivo, "direct", PROMPTS)
    assert "Which of these does Ivo hold?" in selection.question(ivo, "reason", PROMPTS, hide_count=True)


def test_given_candidates():
    held = Candidate(statement="No scale.", attitude="yes", held=True)
    given = (Candidate(statement="Other.", attitude="no", held=False), held)
    assert selection.items(story(candidates=given), OTHERS, 0)[0].candidates == given
    (item,) = selection.items(story(candidates=[held]), OTHERS, 0, hard=True)
    assert (len(item.candidates), len(item.gold)) == (12, 6)
    assert held in item.candidates


def test_the_pool_is_distinct_and_ignores_order():
    stories = [story("a"), story("b", values=[value(7), value(1, "disagree", evidence=[0])])]
    pools = selection.pool_of(stories), selection.pool_of(stories[::-1])
    assert pools[0].statements == pools[1].statements == [*POOL[:5], POOL[7]]
    asked = story(values=[value(9)])
    assert selection.items(asked, pools[0], 0) == selection.items(asked, pools[1], 0)


def test_grades_and_rewards():
    candidates = [Candidate(statement=s.statement, attitude="agree", held=s in POOL[:2]) for s in POOL[:5]]
    item = selection.Item("i", story(), None, tuple(candidates))
    assert selection.answer_text(item) == "1, 2"
    assert selection.grade(item, (0, 2, 3, 4)) == (0.25, 0.25)
    assert selection.grade(item, (0, 2, 3, 4), capped=False) == (0.25, 0.5)
    assert selection.grade(item, (0,)) == (1, 0.5)
    assert selection.grade(item, None) == (0, 0)
    rewards = {"1, 2": 1, "1, 3": 0.5, "3, 4": 0, "1": 0, "1, 1": 0, "1, 2, 3, 4, 5": 0, "": 0, None: 0}
    assert {reply: selection.reward(item, reply) for reply in rewards} == rewards
    assert selection.question(item, "score", PROMPTS) == selection.question(item, "direct", PROMPTS)
    assert selection.reward(item, selection.question(item, "reason", PROMPTS)) == 0


def assert_right_scores_1_and_flipped_0(pool):
    others = selection.pool_of(holding(pool))
    for start in range(0, len(pool), 4):
        values = {
            s.statement: Value(**s.model_dump(), attitude=s.options[start % len(s.options)])
            for s in pool[start : start + 4]
        }
        for item in selection.items(story(values=list(values.values())), others, start, hard=start % 8 > 0):
            assert selection.reward(item, selection.answer_text(item)) == 1
            gold = [(at + 1, values[item.candidates[at].statement]) for at in item.gold]
            for form in ("{0}. {1} — {2}", "- {1}--{2}"):
                right = "\n".join(form.format(n, v.statement, v.attitude) for n, v in gold)
                assert selection.reward(item, f"Answer:\n{right}") == 1, right
                flipped = "\n".join(
                    form.format(n, v.statement, v.options[v.options.index(v.attitude) - 1]) for n, v in gold
                )
                assert selection.grade(item, selection.read(item, flipped)) == (0, 0), flipped


def test_replies_in_words_on_the_bank():
    assert_right_scores_1_and_flipped_0(load_bank())


def test_replies_in_words_on_published_surveys(shared_data):
    for path in sorted((shared_data / "surveys").glob("*.json*")):
        assert_right_scores_1_and_flipped_0(load_statements(str(path)))
