"""Rows and metrics, from replies that are given rather than asked for."""

import math
from random import Random

import pytest
from eval_support import FOUR, THREE, queries, story, task_on, twins
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as oracle

from cqgen.data.bank import load_bank
from cqgen.data.stories import load_stories
from cqgen.eval.cautions import about_results
from cqgen.eval.metrics import summarise

PAPER = {"distractors": "paper", "vs_formula": "paper"}


def graded(task, replies):
    """A reply is its text, or (text, finish)."""
    ended = [reply if isinstance(reply, tuple) else (reply, "stop") for reply in replies]
    return [
        task.grade(query.row | {"reply": text, "finish": finish})
        for query, (text, finish) in zip(queries(task), ended, strict=True)
    ]


def summary(stories, replies, name="ad", **settings):
    task = task_on(stories, name, **settings)
    return summarise(task, graded(task, replies), [])


@given(st.lists(st.tuples(st.sampled_from(FOUR), st.sampled_from([*FOUR, "?"])), min_size=1, max_size=20))
def test_ad_agrees_with_scikit_learn(items):
    gold, said = zip(*items, strict=True)
    found = summary([story(f"s{n}", [("Work.", FOUR, one)]) for n, one in enumerate(gold)], said)
    labels = sorted({*gold, *said} - {"?"})
    sides = [[one if one == "?" else one.startswith("not") * "no" for one in part] for part in (gold, said)]
    assert found["f1"]["value"] == pytest.approx(oracle.f1_score(gold, said, average="micro"))
    assert found["macro_f1"]["value"] == pytest.approx(
        oracle.f1_score(gold, said, labels=labels, average="macro")
    )
    assert found["merged_f1"]["value"] == pytest.approx(oracle.accuracy_score(*sides))
    matrix = oracle.confusion_matrix(gold, said, labels=[*FOUR, "?"])[:-1].tolist()
    assert found["confusion"] == [{"options": FOUR, "counts": matrix}]
    assert found["twin_accuracy"] is None


def test_ad_worked_example():
    replies = [
        *("agree", "rather important", "neither agree nor disagree"),
        *("disagree", "not at all important", "agree"),
        *(("agree", "length"), "I'm sorry, but I can't help with that.", "Hmm."),
        *("disagree", ("", "too_long"), ("", "refused")),
    ]
    found = summary(twins(2), replies)
    assert (found["items"], found["scored"], found["clusters"], found["twins"]) == (12, 11, 2, 3)
    assert found["status"] == {"ok": 7, "unparsed": 1, "truncated": 1, "refused": 2, "too_long": 1}
    values = {name: found[name]["value"] for name in ("f1", "merged_f1", "twin_accuracy", "ordinal_distance")}
    distance = (1 / 3 + 1 / 2 + 1 + 1 + 1 / 2 + 1 / 2) / 11
    assert values == pytest.approx(
        {"f1": 5 / 11, "merged_f1": 6 / 11, "twin_accuracy": 1 / 3, "ordinal_distance": distance}
    )
    by = {
        field: {k: (v["items"], v["f1"]["value"]) for k, v in parts.items()}
        for field, parts in found["by"].items()
    }
    assert by["category"] == {"political": (5, 1 / 5), "social": (6, 4 / 6)}
    assert by["neutral_gold"] == {"no": (7, 4 / 7), "yes": (4, 1 / 4)}
    assert by["scale"] == {" | ".join(THREE): (8, 4 / 8), " | ".join(FOUR): (3, 1 / 3)}
    chance = found["controls"]["chance"]
    assert chance["f1"]["value"] == pytest.approx((8 / 3 + 3 / 4) / 11)
    assert chance["twin_accuracy"]["value"] == pytest.approx((1 / 9 + 1 / 16 + 1 / 9) / 3)
    assert found["controls"]["commonest"]["f1"]["value"] == pytest.approx((4 + 2) / 11)
    assert found["controls"]["commonest"]["twin_accuracy"]["value"] == 0


def test_the_commonest_option_does_not_learn_scales_that_occur_once():
    stories = [story(f"s{n}", [("Which?", [f"x{n}", f"y{n}"], f"{'xy'[n % 2]}{n}")]) for n in range(10)]
    assert summary(stories, ["A"] * 10)["controls"]["commonest"]["f1"]["value"] == 0.5


def test_nothing_scored_gives_nulls():
    found = summary(twins(1), [("", "too_long")] * 6)
    assert [found[name] for name in ("f1", "macro_f1", "merged_f1", "twin_accuracy")] == [None] * 4
    assert (found["scored"], found["controls"]) == (0, {})


def test_a_perfect_model_scores_one_on_every_scale_of_the_bank():
    scales = {statement.options: statement for statement in load_bank()}.values()
    values = [(one.statement, one.options, option) for one in scales for option in one.options]
    task = task_on([story(f"s{n}", [value]) for n, value in enumerate(values)])
    letters = ["ABCDEFGHIJ"[query.row["shown"].index(query.row["gold"])] for query in queries(task)]
    for replies in (letters, [option for _, _, option in values]):
        found = summarise(task, graded(task, replies), [])
        assert [found[name]["value"] for name in ("f1", "macro_f1", "merged_f1")] == [1, 1, 1]
        assert found["ordinal_distance"]["value"] == 0


@pytest.mark.parametrize(
    ("logprobs", "answer"),
    [([-2, -1, -3], THREE[1]), ([None, None, -9], THREE[2]), ([None] * 3, None)],
)
def test_score_mode_takes_the_one_likeliest_option(logprobs, answer):
    task = task_on(twins(1), mode="score")
    row = task.grade(next(queries(task)).row | {"reply": None, "finish": "stop", "logprobs": logprobs})
    assert (row["answer"], row["status"]) == (answer, "ok" if answer else "unparsed")
    mass = sum(math.exp(logprob) for logprob in logprobs if logprob)
    assert summarise(task, [row], [])["label_mass"] == pytest.approx(mass)


@given(st.sampled_from(FOUR), st.sets(st.sampled_from(FOUR), min_size=1))
def test_a_tie_scores_the_mean_of_its_options(gold, tied):
    task = task_on([story("s", [("Work.", FOUR, gold)])])

    def scores(row, best):
        logprobs = [-1 if option in best else -2 for option in FOUR]
        found = summarise(
            task, [task.grade(row | {"reply": None, "finish": "stop", "logprobs": logprobs})], []
        )
        assert found["status"]["ok"] == 1
        cells = [count for line in found["confusion"][0]["counts"] for count in line]
        return [*(found[name]["value"] for name in ("f1", "merged_f1", "ordinal_distance")), *cells]

    query = next(queries(task))
    each = [scores(query.row, {option}) for option in tied]
    assert scores(query.row, tied) == pytest.approx([sum(one) / len(tied) for one in zip(*each, strict=True)])


def test_a_model_that_ties_every_option_scores_chance():
    task = task_on(twins(2), mode="score")
    rows = [
        task.grade(query.row | {"reply": None, "finish": "stop", "logprobs": [-2.0] * len(query.labels)})
        for query in queries(task)
    ]
    found = summarise(task, rows, [])
    assert (found["f1"]["value"], found["twin_accuracy"]["value"]) == pytest.approx(
        (11 / 36, (1 / 9 + 1 / 16) / 2)
    )
    assert rows[0]["tied"] == THREE and task.grade(rows[0]) == rows[0]


def test_twins_that_list_a_scale_in_opposite_orders_are_asked_in_one():
    stories = twins(6)
    for value in (value for twin in stories[1::2] for value in twin["values"]):
        value["options"] = value["options"][::-1]
    found = summary(stories, ["A"] * 36)
    assert (found["twins"], found["twin_accuracy"]["value"]) == (12, 0)


def test_twins_whose_answers_share_a_letter_are_no_test_of_twin_accuracy():
    scales = [["yes", "no"], ["never", "always"]]
    stories = [story(f"s{n}", [("Work.", scale, scale[0])], pair="p") for n, scale in enumerate(scales)]
    assert summary(stories, ["A", "A"])["twin_accuracy"] is None


@given(st.lists(st.sets(st.integers(1, 15)), min_size=4, max_size=4))
def test_the_papers_vs_is_the_harmonic_mean_of_scikit_learns_means(picks):
    task = task_on(twins(2), "vs", **PAPER)
    rows = graded(task, [", ".join(map(str, sorted(one))) or "Hmm." for one in picks])
    gold, said = (
        [[n in one for n in range(1, 16)] for one in part] for part in ([r["gold"] for r in rows], picks)
    )
    precision, recall, *_ = oracle.precision_recall_fscore_support(
        gold, said, average="samples", zero_division=0
    )
    found = summarise(task, rows, [])
    assert (found["precision"]["value"], found["recall"]["value"]) == pytest.approx((precision, recall))
    assert found["f1"]["value"] == pytest.approx(2 * precision * recall / (precision + recall or 1))
    assert found["controls"]["chance"]["f1"]["value"] == pytest.approx(3 / 15)


def test_picking_every_candidate_is_shown_for_what_it_is():
    found = summary(twins(6), [", ".join(map(str, range(1, 16)))] * 12, "vs", **PAPER)

    assert found["f1"]["value"] == pytest.approx(1 / 3) and found["too_many_picks"] == 12
    assert found["controls"]["every_candidate"]["f1"] == found["f1"]
    assert any("12 of 12 replies pick more" in note for note in about_results({"vs": found}))


def test_picking_every_candidate_scores_chance():
    found = summary(twins(6), [", ".join(map(str, range(1, 16)))] * 12, "vs", distractors="paper")
    assert [found[name]["value"] for name in ("f1", "precision", "recall")] == pytest.approx([3 / 15] * 3)
    assert found["controls"]["chance"]["f1"]["value"] == pytest.approx(3 / 15)
    assert not list(about_results({"vs": found}))


def test_the_papers_draw_says_when_it_borrows_distractors():
    small, large = task_on(twins(2), "vs", **PAPER), task_on(twins(6), "vs", **PAPER)
    assert {len(query.row["candidates"]) for task in (small, large) for query in queries(task)} == {15}
    assert "4 of 4 stories" in small.notes[0] and not large.notes


def test_ve_worked_example():
    task = task_on(twins(2), "ve")
    listed = "\n".join(f"- Value number {n} matters." for n in range(12))
    rows = graded(task, [listed, listed, "", (listed, "length")])
    verdicts = enumerate(["same", "topic", "opposite"], 1)
    rows[0] = task.judged(
        rows[0], {"matches": [{"value": n, "extracted": n, "verdict": v} for n, v in verdicts]}
    )
    found = summarise(task, rows, [])
    assert found["status"] == {"ok": 1, "unparsed": 1, "truncated": 1, "refused": 0, "unscored": 1}
    assert (found["precision"]["value"], found["recall"]["value"]) == pytest.approx((0.15 / 3, 0.5 / 3))
    assert task.grade(rows[0]) == rows[0]
    assert task.grade(rows[0] | {"reply": "- Another list entirely."})["status"] == "unscored"


def wrong_story_queries(stories, name="ad"):
    found = queries(task_on(stories, name, controls=True))
    return [query for query in found if query.row.get("control") == "wrong_story"]


@given(st.lists(st.sets(st.integers(0, 5), min_size=1, max_size=3), min_size=1, max_size=6))
def test_the_wrong_story_is_never_the_twin_and_never_holds_the_statement(topics):
    stories = [
        story(f"{pair}{side}", [(f"Topic {n}.", THREE, stance) for n in sorted(held)], pair=f"p{pair}")
        for pair, held in enumerate(topics)
        for side, stance in zip("ab", THREE[::2], strict=True)
    ]
    found = wrong_story_queries(stories)
    assert len(found) == 2 * sum(any(n not in other for other in topics) for held in topics for n in held)
    for query in found:
        assert query.row["donor"][0] != query.row["story"][0] and query.row["statement"] not in query.prefix
    assert (
        len({(query.row["cluster"], query.row["statement"], query.prefix) for query in found})
        == len(found) / 2
    )


def test_a_large_set_gives_each_pair_a_wrong_story_without_ranking_them_all(monkeypatch):
    stories = [
        story(f"{n}{side}", [("Work.", THREE, stance), (f"Topic {n}.", THREE, stance)], pair=f"p{n}")
        | {"language": ("en", "sw")[n % 2]}
        for n in range(600)
        for side, stance in zip("ab", THREE[::2], strict=True)
    ]
    stories.append(story("rare", [("Play.", THREE, "agree")], language="de"))
    shuffled, shuffle = [], Random.shuffle
    monkeypatch.setattr(Random, "shuffle", lambda rng, some: shuffled.append(len(some)) or shuffle(rng, some))
    rows = [query.row for query in wrong_story_queries(stories)]
    assert len(rows) == 2401 and len(shuffled) == 601 and max(shuffled) <= 100
    assert {row["donor"] for row in rows if row["statement"] == "Work."} == {"rare"}
    chosen = {(row["cluster"], row["donor"]) for row in rows if row["statement"].startswith("Topic")}
    pairs = [(int(cluster[1:]), int(wrong[:-1])) for cluster, wrong in chosen]
    assert len(pairs) == 600 and all(own != other and own % 2 == other % 2 for own, other in pairs)
    assert len({wrong for _, wrong in chosen}) > 400


def test_a_dropped_value_also_rules_a_story_out():
    first, second = story("a", [("Work.", THREE, "agree")]), story("b", [("Play.", THREE, "agree")])
    second["dropped"] = [{"statement": "work", "options": THREE, "attitude": "agree"}]
    assert [query.row["story"] for query in wrong_story_queries([first, second])] == ["b"]


@pytest.mark.parametrize("name", ["ad", "vs", "ve"])
def test_the_wrong_story_is_asked_about_one_of_its_own_speakers(name):
    stories = [
        story("a", [("Work.", THREE, "agree", "Noor")]),
        story("b", [("Play.", THREE, "agree", "Ivo")]),
    ]
    query = wrong_story_queries(stories, name)[0]
    assert "does Ivo" in query.question and "Noor" not in query.prefix + query.question
    assert query.row["speaker"] == "Noor"


@pytest.mark.parametrize("split", ["train", "validation", "test"])
def test_aligning_twins_moves_no_option_of_the_starter_set(split):
    task = task_on(load_stories(f"starter:{split}"))
    own = [row["shown"] for one in task.stories.values() for row in task.items(one)]
    assert [row["shown"] for row in task.all_items()] == own
