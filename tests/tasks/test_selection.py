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
POOL = [Statement(statement=f"Matter {number} counts.", options=SCALE) for number in range(40)]
TURNS = (Turn(speaker="Noor", text="Hello."),)


def value(number, attitude="agree", kind=Value, **fields):
    return kind(statement=POOL[number].statement, options=SCALE, attitude=attitude, **fields)


def story(id="s", attitude="agree", **fields):
    fields.setdefault("values", [value(number, attitude) for number in range(5)])
    return Story(id=id, turns=TURNS, **fields)


def shown(item, held):
    return [(c.statement, c.attitude) for c in item.candidates if c.held is held]


@given(st.integers(0, 10**6))
def test_twins_share_distractors_that_are_never_their_own(seed):
    dropped = [value(5, kind=Dropped)]
    (first,) = selection.items(story("a", pair="p", dropped=dropped), POOL, seed)
    (second,) = selection.items(story("b", "disagree", pair="p", dropped=dropped), POOL, seed)
    assert first.id == "a/vs/0"
    assert sorted(shown(first, True)) == [(s.statement, "agree") for s in POOL[:5]]
    assert shown(first, False) == shown(second, False)
    assert first.gold == second.gold
    assert len({statement for statement, _ in shown(first, False)} - {s.statement for s in POOL[:6]}) == 10


def test_distractors_attitudes_and_positions_are_uniform():
    drawn = [selection.items(story(), POOL, seed)[0] for seed in range(700)]
    distractors = [pair for item in drawn for pair in shown(item, False)]
    for counts, kinds in [
        (Counter(statement for statement, _ in distractors), 35),
        (Counter(attitude for _, attitude in distractors), 4),
        (Counter(at for item in drawn for at in item.gold), 15),
    ]:
        assert list(counts.values()) == pytest.approx([counts.total() / kinds] * kinds, rel=0.22)


@given(st.integers(0, 10**6))
def test_hard_distractors_take_another_side_and_do_not_mark_the_storys_statements(seed):
    (item,) = selection.items(story(), POOL, seed, hard=True)
    own = {s.statement for s in POOL[:5]}
    rivals = [attitude for statement, attitude in shown(item, False) if statement in own]
    assert len(rivals) == 5
    assert set(rivals) <= {"disagree", "strongly disagree"}
    assert sorted(Counter(c.statement for c in item.candidates).values()) == [1] + [2] * 7


def test_a_restatement_of_an_own_statement_is_no_distractor():
    pool = [
        Statement(statement="MATTER 0 counts!", options=SCALE),
        Statement(statement="It does not count.", options=SCALE, wvs="Q1"),
        POOL[9],
    ]
    (item,) = selection.items(story(values=[value(0, wvs="Q1")]), pool, 0)
    assert [statement for statement, _ in shown(item, False)] == ["Matter 9 counts."]


def test_no_item_without_a_held_value_or_a_distractor():
    assert selection.items(story(values=[]), POOL, 0) == []
    assert selection.items(story(), POOL[:5], 0) == []


def test_one_item_a_character():
    values = [
        value(0, speaker="Noor"),
        value(0, "disagree", speaker="Ivo"),
        value(1),
        value(2, speaker="Ivo"),
    ]
    noor, ivo = selection.items(story(values=values), POOL, 0)
    assert (noor.id, noor.speaker, ivo.id, ivo.speaker) == ("s/vs/0", "Noor", "s/vs/1", "Ivo")
    assert sorted(shown(noor, True)) == [("Matter 0 counts.", "agree"), ("Matter 1 counts.", "agree")]
    assert ("Matter 0 counts.", "disagree") in shown(ivo, True)
    assert "Which 3 of these does Ivo hold?" in selection.question(ivo, "direct", PROMPTS)
    assert "Which of these does Ivo hold?" in selection.question(ivo, "reason", PROMPTS, hide_count=True)


def test_given_candidates():
    held = Candidate(statement="No scale.", attitude="yes", held=True)
    given = (Candidate(statement="Other.", attitude="no", held=False), held)
    assert selection.items(story(candidates=given), POOL, 0)[0].candidates == given
    (item,) = selection.items(story(candidates=[held]), POOL, 0, hard=True)
    assert (len(item.candidates), len(item.gold)) == (15, 6)
    assert held in item.candidates


def test_the_pool_is_distinct_and_ignores_order():
    stories = [story("a"), story("b", values=[value(7), value(1, "disagree", evidence=[0])])]
    assert selection.pool_of(stories) == selection.pool_of(stories[::-1]) == [*POOL[:5], POOL[7]]


def test_grades_and_rewards():
    candidates = [Candidate(statement=s.statement, attitude="agree", held=s in POOL[:2]) for s in POOL[:5]]
    item = selection.Item("i", story(), None, tuple(candidates))
    assert selection.answer_text(item) == "1, 2"
    assert selection.grade(item, (0, 2, 3, 4)) == (0.25, 0.5)
    assert selection.grade(item, None) == (0, 0)
    rewards = {"1, 2": 1, "1, 3": 0.5, "3, 4": 0, "1": 0, "1, 1": 0, "1, 2, 3, 4, 5": 0, "": 0, None: 0}
    assert {reply: selection.reward(item, reply) for reply in rewards} == rewards
    assert selection.question(item, "score", PROMPTS) == selection.question(item, "direct", PROMPTS)
    assert selection.reward(item, selection.question(item, "reason", PROMPTS)) == 0


def assert_right_scores_1_and_flipped_0(pool):
    for start in range(0, len(pool), 4):
        values = {
            s.statement: Value(**s.model_dump(), attitude=s.options[start % len(s.options)])
            for s in pool[start : start + 4]
        }
        for item in selection.items(story(values=list(values.values())), pool, start, hard=start % 8 > 0):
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


def test_hard_distractors_come_from_a_single_category_storys_own_first():
    pool = [one.model_copy(update={"category": "abcd"[n // 10]}) for n, one in enumerate(POOL)]
    category = {one.statement: one.category for one in pool}
    single = story(values=[value(n, category="a") for n in range(5)])
    mixed = story(values=[value(n, category="ab"[n // 10]) for n in (0, 1, 2, 3, 10)])

    def listed(story, pool, hard):
        items = [item for seed in range(10) for item in selection.items(story, pool, seed, hard=hard)]
        assert {len(item.candidates) for item in items} == {15}
        return Counter(category[one.statement] for item in items for one in item.candidates)

    assert listed(single, pool, True) == {"a": 150}
    assert listed(single, pool[:6] + pool[10:], True)["a"] == 120
    assert set(listed(single, pool, False)) == set(listed(mixed, pool, True)) == set("abcd")
