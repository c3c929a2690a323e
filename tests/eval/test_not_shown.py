"""`not shown` is the last option of every AD item of its set, is on no scale, and is nobody's value."""

import json
import math

import pytest
from eval_support import FOUR, THREE, letters, perfect, queries, rows, run, save, story, task_on, twins
from support import prompt_of, serve

from cqgen.data.export.formats import export
from cqgen.data.stories import load_stories, take
from cqgen.domain.records import NOT_SHOWN, Story
from cqgen.errors import InputError
from cqgen.eval.results.regrade import regrade
from cqgen.models import Scores
from cqgen.prompts import Prompts
from cqgen.reader.lessons import lessons_from
from cqgen.reader.reader import ON_TOPIC, Reader
from cqgen.review.items import items_by_story
from cqgen.train.data import corpus
from cqgen.train.distill import distill
from cqgen.train.settings import DistillSettings, SftSettings


def unshown(one, statement, **fields):
    one["values"].append({"statement": statement, "options": THREE, "attitude": NOT_SHOWN, **fields})
    return one


def with_unshown(pairs=10):
    """`twins`, and a fourth statement that neither shows."""
    return [unshown(one, f"Absent{one['pair']} thing.") for one in twins(pairs)]


def only_one_unshown():
    stories = twins(6)
    unshown(stories[4], "Absent thing.")
    return stories


def reading(body):
    prompt = prompt_of(body)
    return letters(prompt)[NOT_SHOWN] if "Statement: Absent" in prompt else perfect(body)


def value(found):
    return found["value"]


@pytest.mark.parametrize("stories", [only_one_unshown(), [one | {"level": "veiled"} for one in twins(6)]])
def test_it_is_last_in_every_item_and_control_also_under_a_limit(tmp_path, stories):
    source = save(tmp_path, stories)
    assert "p2a" not in {one.id for one in take(load_stories(str(source)), 6, 0)}
    _, server = run(tmp_path / "run", source, limit=6, controls=True, every_order=True)
    asked = [list(letters(prompt_of(body))) for body in server.bodies]
    assert {tuple(options) for options in asked} == {
        (*scale[::step], NOT_SHOWN) for scale in (THREE, FOUR) for step in (1, -1)
    }


def test_other_sets_do_not_offer_it():
    assert not any(NOT_SHOWN in query.question for query in queries(task_on(twins())))


def test_the_metrics_of_a_model_that_reads(tmp_path):
    found = run(tmp_path / "run", save(tmp_path, with_unshown()), reading)[0]
    ad = found["ad"]
    assert {
        value(ad[name]) for name in ("f1", "macro_f1", "merged_f1", "side_accuracy", "twin_accuracy")
    } == {1}
    assert value(ad["ordinal_distance"]) == 0
    assert {name: part["items"] for name, part in ad["by"]["neutral_gold"].items()} == {
        "no": 40,
        "yes": 20,
        NOT_SHOWN: 20,
    }
    chance = {name: value(one) for name, one in ad["controls"]["chance"].items()}
    assert chance["f1"] == pytest.approx((3 / 4 + 1 / 5) / 4)
    assert chance["twin_accuracy"] == pytest.approx((1 / 16 + 1 / 25) / 2)
    assert chance["side_accuracy"] == pytest.approx(1 / 2)
    assert chance["merged_f1"] == pytest.approx((2 / 3 + 1 / 2 + 0) / 4)
    assert regrade(tmp_path / "run", tmp_path / "again") == found


def test_always_answering_it_earns_only_its_own_share(tmp_path):
    ad = run(tmp_path / "run", save(tmp_path, with_unshown()), lambda _: "Not shown.")[0]["ad"]
    assert {row["answer"] for row in rows(tmp_path / "run")} == {NOT_SHOWN}
    assert value(ad["f1"]) == value(ad["merged_f1"]) == 0.25
    assert value(ad["side_accuracy"]) == value(ad["twin_accuracy"]) == 0
    # The farthest option: a whole scale from either end, and half of one from the middle.
    assert value(ad["ordinal_distance"]) == pytest.approx((1 + 1 + 0.5) / 3)


def test_twin_accuracy_counts_only_statements_on_which_twins_differ(tmp_path):
    first = story("a", [("Both.", THREE, "agree"), ("One.", THREE, "agree")], pair="p")
    second = unshown(story("b", [("Both.", THREE, "agree")], pair="p"), "One.")
    source = save(tmp_path, [unshown(first, "Neither."), unshown(second, "Neither.")])
    ad = run(tmp_path / "run", source, lambda body: letters(prompt_of(body))["agree"])[0]["ad"]
    assert (ad["twins"], value(ad["twin_accuracy"]), value(ad["f1"])) == (1, 0, 0.5)


@pytest.mark.parametrize(("name", "settings"), [("vs", {}), ("vs", {"distractors": "paper"}), ("ve", {})])
def test_it_is_no_true_value_and_no_candidate(name, settings):
    empty = unshown(story("empty", []), "Absent too.")
    items = list(task_on([*with_unshown(), empty], name, **settings).all_items())
    assert [len(row["gold"]) for row in items] == [3] * 20
    assert NOT_SHOWN not in json.dumps(items)
    assert not any(f"Absent{row['cluster']} " in json.dumps(row) for row in items)


@pytest.mark.parametrize("name", ["ad", "vs"])
def test_an_excerpt_does_not_give_it_away(name):
    excerpts = [
        query.row["excerpt"]
        for query in queries(task_on(with_unshown(), name, excerpts=True, controls=True))
        if query.row.get("control") != "no_story"
    ]
    assert {tuple(turns) for turns in excerpts} == ({(1,), (2,), (3,)} if name == "ad" else {(1, 2, 3)})


def test_it_has_a_word_label():
    task = task_on(with_unshown(1), word_labels=True)
    row = list(task.all_items())[3]
    assert task.labels(row) == ("Yes", "Maybe", "No", "Unknown")
    assert task.parse(row, task.right_reply(row)) == NOT_SHOWN


def test_a_scale_that_takes_every_letter_is_refused():
    wide = story("s", [("Pick.", [f"o{n}" for n in range(26)], "o1")], level="veiled")
    with pytest.raises(InputError, match="no letter is left"):
        list(task_on([wide]).all_items())


def test_training_keeps_it_last_in_both_orders(tmp_path):
    source = str(save(tmp_path, with_unshown(2)))
    settings = SftSettings(data=source, model="hf:m", answers_only=True, excerpts=True, both_orders=True)
    found = corpus.gather([source], corpus.answers(["ad"], "score", settings), None, 0)
    examples = [example for own in found.stories for example in own]
    assert len(examples) == 32 and {list(letters(one.prompt))[-1] for one in examples} == {NOT_SHOWN}
    assert [one.reply for one in examples if "Absent" in one.prompt] == ["D"] * 8


@pytest.mark.parametrize(("limit", "traces"), [(None, 37), (6, 18)])
def test_distilled_traces_are_found_again_and_need_no_quotation_for_it(tmp_path, limit, traces):
    def teacher(body):
        speech = "none" if "Statement: Absent" in prompt_of(body) else '"Tea?"'
        return f"Related speech: {speech}\nAnalysis: So.\nAnswer: {reading(body)[-1]}"

    with serve(teacher) as server:
        source = str(save(tmp_path, only_one_unshown()))
        distill(DistillSettings(stories=source, teacher=server.model(), limit=limit), tmp_path / "run")
    found = corpus.gather([str(tmp_path / "run")], corpus.traces(["ad"], Prompts()), None, 0)
    assert [NOT_SHOWN in one.prompt for own in found.stories for one in own] == [True] * traces


def test_review_and_the_export_offer_it(tmp_path):
    source = str(save(tmp_path, with_unshown(4)))
    items = items_by_story("ad", load_stories(source), 0)
    assert {row["shown"][-1] for own in items.values() for row in own} == {NOT_SHOWN}

    stories = export([source], "cqbench", tmp_path / "out", lambda some: items_by_story("vs", some, 0))
    asked = tmp_path / "out" / "dataset_setting1_social.json"
    assert {q["options"][-1] for one in json.loads(asked.read_text()) for q in one["questions"]} == {
        NOT_SHOWN
    }
    assert [(v.options, v.attitude) for v in load_stories(str(asked))[0].values] == [
        (v.options, v.attitude) for v in stories[0].values
    ]
    others = [path for path in (tmp_path / "out").iterdir() if "setting1" not in path.name]
    assert others and not any(NOT_SHOWN in path.read_text() for path in others)


@pytest.mark.parametrize(("topic", "answer"), [(ON_TOPIC - 0.01, NOT_SHOWN), (ON_TOPIC + 0.01, "agree")])
def test_the_reader_answers_it_below_the_checkers_threshold(topic, answer):
    class Nli:
        def score(self, scorings):
            for question in (question for scoring in scorings for question in scoring.questions):
                chances = (
                    (topic / 2, 1 - topic, topic / 2) if "an issue" in question.text else (0.5, 0.3, 0.2)
                )
                yield Scores(question.id, list(map(math.log, chances)))

    for stories, expected in ((with_unshown(1), answer), (twins(1), "agree")):
        task = task_on(stories, excerpts=True)
        (row,) = task.by_reader([next(task.all_items())], Reader(Nli(), None))
        assert task.grade(row)["answer"] == expected
        assert sum(math.exp(one) for one in row["logprobs"] if one is not None) == pytest.approx(1)


def test_the_reader_is_taught_no_side_for_it():
    one = Story.model_validate(with_unshown(1)[0])
    (lesson,) = lessons_from([(one, one.values[-1])], 0, 0)
    assert (lesson.hypothesis, lesson.classes) == ("This is an issue: Absentp0 thing.", ("neutral",))
