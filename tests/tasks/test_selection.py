from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cqgen.data.bank import load_bank
from cqgen.data.surveys import load_statements
from cqgen.domain.records import Candidate, Dropped, Statement, Story, Turn, Value
from cqgen.prompts import Prompts
from cqgen.tasks.distractors import Pool
from cqgen.tasks.selection import ValueSelection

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


def task_on(source, **settings):
    """The task that draws its distractors from `source`."""
    return ValueSelection([story()], {"seed": 0} | settings, PROMPTS, source)


def items(story, source, seed, draw="matched", hard=False):
    return task_on(source, seed=seed, distractors=draw, hard_distractors=hard).items(story)


def grade(task, item, picks):
    scores = task.score(item, picks)
    return scores["precision"], scores["recall"]


def shown(item, held):
    listed = enumerate(item["candidates"], 1)
    return [(c["statement"], c["attitude"]) for number, c in listed if (number in item["gold"]) is held]


def holding(statements, **fields):
    """One story a statement and attitude."""
    values = [Value(**one.model_dump(), attitude=option) for one in statements for option in one.options]
    return [story(f"o{n}", values=[one], **fields) for n, one in enumerate(values)]


OTHERS = holding(POOL)
DRAWS = ["matched", "paper"]


@pytest.mark.parametrize("draw", DRAWS)
@given(st.integers(0, 10**6))
def test_twins_share_distractors_that_are_never_their_own(draw, seed):
    dropped = [value(5, kind=Dropped)]
    (first,) = items(story("a", pair="p", dropped=dropped), OTHERS, seed, draw)
    (second,) = items(story("b", "disagree", pair="p", dropped=dropped), OTHERS, seed, draw)
    assert first["id"] == "a/vs/0"
    assert sorted(shown(first, True)) == sorted((s.statement, "agree") for s in POOL[:5])
    assert shown(first, False) == shown(second, False)
    assert first["gold"] == second["gold"]
    assert len({statement for statement, _ in shown(first, False)} - {s.statement for s in POOL[:6]}) == 10


@pytest.mark.parametrize("draw", DRAWS)
def test_distractors_attitudes_and_positions_are_uniform(draw):
    drawn = [items(story(), OTHERS, seed, draw)[0] for seed in range(700)]
    distractors = [pair for item in drawn for pair in shown(item, False)]
    for counts, kinds in [
        (Counter(statement for statement, _ in distractors), 35),
        (Counter(attitude for _, attitude in distractors), 4),
        (Counter(at for item in drawn for at in item["gold"]), 15),
    ]:
        assert list(counts.values()) == pytest.approx([counts.total() / kinds] * kinds, rel=0.22)


def test_distractors_take_the_attitudes_that_the_set_holds():
    pool = [story(f"o{n}", values=[value(n)]) for n in range(40)]
    (item,) = items(story(), pool, 0)
    assert [one["attitude"] for one in item["candidates"]] == ["agree"] * 15


@given(st.lists(st.sampled_from("abc"), min_size=1, max_size=12), st.integers(12, 40), st.booleans())
def test_no_category_and_no_repetition_marks_the_held_candidates(kinds, size, hard):
    every = [*kinds, *"abc" * 14][:size]
    survey = [one.model_copy(update={"category": kind}) for one, kind in zip(POOL, every, strict=False)]
    own = story(values=[value(n, category=kind) for n, kind in enumerate(kinds)])
    (item,) = items(own, holding(survey), 0, hard=hard)
    category = {one.statement: one.category for one in survey}
    times = Counter(one["statement"] for one in item["candidates"])
    assert len(item["gold"]) == len(own.values) and len({*shown(item, True), *shown(item, False)}) == len(
        item["candidates"]
    )
    assert len(item["candidates"]) <= max(15, 2 * len(item["gold"])) and (not hard or min(times.values()) > 1)
    for mark in (category, times):
        listed = Counter(mark[one["statement"]] for one in item["candidates"])
        held = Counter(mark[statement] for statement, _ in shown(item, True))
        assert {listed[key] / held[key] for key in listed} == {len(item["candidates"]) / len(item["gold"])}


@pytest.mark.parametrize("draw", DRAWS)
def test_a_restatement_of_an_own_statement_is_no_distractor(draw):
    pool = [
        Statement(statement=POOL[0].statement.upper() + "!", options=SCALE),
        Statement(statement="It does not count.", options=SCALE, wvs="Q1"),
        POOL[9],
    ]
    (item,) = items(story(values=[value(0, wvs="Q1")]), holding(pool), 0, draw)
    assert {one["statement"] for one in item["candidates"]} == {POOL[0].statement, POOL[9].statement}


def test_no_candidate_is_a_rewording_of_another():
    texts = ["Children owe their parents care.", "On the whole, children owe their parents care."]
    texts += ["Taxes should be higher.", "Taxes ought to be higher."]
    survey = [Statement(statement=text, options=SCALE) for text in texts]
    pool = holding(survey)
    for seed in range(10):
        (item,) = items(holding(survey)[0], pool, seed)
        listed = {one["statement"] for one in item["candidates"]}
        assert texts[1] not in listed and len(listed & set(texts[2:])) == 1


@pytest.mark.parametrize("elsewhere", [{"split": "test"}, {"language": "sw"}])
def test_distractors_come_from_the_storys_own_split_and_language(elsewhere):
    (item,) = items(story(), holding(POOL, **elsewhere), 0)
    assert Counter(one["statement"] for one in item["candidates"]) == {one.statement: 3 for one in POOL[:5]}


def test_no_item_without_a_held_value_or_a_distractor():
    alone = [story()]
    assert items(story(values=[]), OTHERS, 0) == []
    assert items(story(), alone, 0, "paper") == []
    unscaled = story(values=[], candidates=[Candidate(statement="No scale.", attitude="yes", held=True)])
    assert items(unscaled, [unscaled], 0) == []


def test_one_item_a_character():
    values = [
        value(0, speaker="Noor"),
        value(0, "disagree", speaker="Ivo"),
        value(1),
        value(2, speaker="Ivo"),
    ]
    noor, ivo = items(story(values=values), OTHERS, 0)
    assert (noor["id"], noor["speaker"], ivo["id"], ivo["speaker"]) == ("s/vs/0", "Noor", "s/vs/1", "Ivo")
    assert sorted(shown(noor, True)) == [("Apples.", "agree"), ("Bridges.", "agree")]
    assert ("Apples.", "disagree") in shown(ivo, True)
    assert "Which 3 of these does Ivo hold?" in task_on(OTHERS).question(ivo, "direct")
    assert "Which of these does Ivo hold?" in task_on(OTHERS, hide_count=True).question(ivo, "reason")


def test_given_candidates():
    held = Candidate(statement="No scale.", attitude="yes", held=True)
    given = (Candidate(statement="Other.", attitude="no", held=False), held)
    (item,) = items(story(candidates=given), OTHERS, 0)
    assert item["candidates"] == [one.model_dump(include={"statement", "attitude"}) for one in given]
    assert item["gold"] == [2]
    (item,) = items(story(candidates=[held]), OTHERS, 0, hard=True)
    assert (len(item["candidates"]), len(item["gold"])) == (12, 6)
    assert (held.statement, held.attitude) in shown(item, True)


def test_the_pool_is_distinct_and_ignores_order():
    stories = [story("a"), story("b", values=[value(7), value(1, "disagree", evidence=[0])])]
    pools = Pool(stories), Pool(stories[::-1])
    assert pools[0].statements == pools[1].statements == [*POOL[:5], POOL[7]]
    asked = story(values=[value(9)])
    assert items(asked, stories, 0) == items(asked, stories[::-1], 0)


def test_grades_and_rewards():
    candidates = [Candidate(statement=s.statement, attitude="agree", held=s in POOL[:2]) for s in POOL[:5]]
    task = task_on(OTHERS)
    (item,) = task.items(story(candidates=candidates))
    assert task.right_reply(item) == "1, 2"
    assert grade(task, item, (1, 3, 4, 5)) == (0.25, 0.25)
    assert grade(task_on(OTHERS, vs_formula="paper"), item, (1, 3, 4, 5)) == (0.25, 0.5)
    assert grade(task, item, (1,)) == (1, 0.5)
    assert grade(task, item, None) == (0, 0)
    rewards = {"1, 2": 1, "1, 3": 0.5, "3, 4": 0, "1": 0, "1, 1": 0, "1, 2, 3, 4, 5": 0, "": 0, None: 0}
    assert {reply: task.reward(item, reply) for reply in rewards} == rewards
    assert task.question(item, "score") == task.question(item, "direct")
    assert task.reward(item, task.question(item, "reason")) == 0


def assert_right_scores_1_and_flipped_0(pool):
    others = holding(pool)
    for start in range(0, len(pool), 4):
        values = {
            s.statement: Value(**s.model_dump(), attitude=s.options[start % len(s.options)])
            for s in pool[start : start + 4]
        }
        task = task_on(others, seed=start, hard_distractors=start % 8 > 0)
        for item in task.items(story(values=list(values.values()))):
            assert task.reward(item, task.right_reply(item)) == 1
            gold = [(n, values[item["candidates"][n - 1]["statement"]]) for n in item["gold"]]
            for form in ("{0}. {1} — {2}", "- {1}--{2}"):
                right = "\n".join(form.format(n, v.statement, v.attitude) for n, v in gold)
                assert task.reward(item, f"Answer:\n{right}") == 1, right
                flipped = "\n".join(
                    form.format(n, v.statement, v.options[v.options.index(v.attitude) - 1]) for n, v in gold
                )
                assert grade(task, item, task.parse(item, flipped)) == (0, 0), flipped


def test_replies_in_words_on_the_bank():
    assert_right_scores_1_and_flipped_0(load_bank())


def test_replies_in_words_on_published_surveys(shared_data):
    for path in sorted((shared_data / "surveys").glob("*.json*")):
        assert_right_scores_1_and_flipped_0(load_statements(str(path)))
