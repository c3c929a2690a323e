"""`--excerpts`, `word_labels` and `side_accuracy`."""

import re

import pytest
from eval_support import FOUR, THREE, held, letters, save, statement_in, story, twins
from hypothesis import given
from hypothesis import strategies as st
from support import prompt_of, serve

from cqgen.errors import InputError
from cqgen.eval.runner import evaluate
from cqgen.eval.settings import EvalSettings
from cqgen.train.data.corpus import answers, gather
from cqgen.train.data.schedule import STEP_ITEMS, in_contrast
from cqgen.train.settings import SftSettings


def asked(tmp_path, stories, answer=lambda _: "A", **settings):
    """The AD metrics, and every prompt that was sent."""
    prompts = []

    def reply(body):
        prompts.append(prompt_of(body))
        return answer(prompts[-1])

    with serve(reply) as server:
        given = {"stories": str(save(tmp_path, stories)), "model": server.model(), "mode": "direct"}
        return evaluate(EvalSettings.parse(given | settings), tmp_path / "run").get("ad"), prompts


def test_an_excerpt_holds_one_values_turns_and_so_does_its_control(tmp_path):
    def oracle(prompt):
        return letters(prompt).get(held(prompt).get(statement_in(prompt)), "A")

    found, prompts = asked(tmp_path, twins(3), oracle, excerpts=True, controls=True, every_order=True)
    assert found["f1"]["value"] == found["orders"]["both_right"]["value"] == 1
    assert found["controls"]["wrong_story"]["twin_accuracy"]["value"] == 0
    assert {len(held(prompt)) for prompt in prompts if prompt.startswith("Conversation:")} == {1}
    assert not any("Tea?" in prompt for prompt in prompts)


def test_a_vs_excerpt_holds_the_turns_of_the_speaker_asked_about(tmp_path):
    values = [("Tea matters.", THREE, "agree", "Ana"), ("Tea matters.", THREE, "disagree", "Bo")]
    _, prompts = asked(tmp_path, [story("s", values)], lambda _: "1", excerpts=True, tasks="vs")
    assert sorted(re.findall(r"^(\w+): On", prompt, re.MULTILINE) for prompt in prompts) == [["Ana"], ["Bo"]]


def test_a_value_with_no_evidence_is_named(tmp_path):
    stories = twins(1)
    stories[1]["values"][2]["evidence"] = []
    with pytest.raises(InputError, match=r"'p0b' names none for 'Matter 0 third"):
        asked(tmp_path, stories, excerpts=True)


@pytest.mark.parametrize("word_labels", [False, True])
def test_training_and_evaluation_send_the_same_excerpts(tmp_path, word_labels):
    shared = {"excerpts": True, "word_labels": word_labels}
    _, prompts = asked(tmp_path, twins(4), ask_again=False, **shared)
    data = str(tmp_path / "stories.jsonl")
    settings = SftSettings(data=data, model="m", answers_only=True, both_orders=word_labels, **shared)
    corpus = gather([data], answers(["ad"], "score", settings), None, 0)
    assert sorted(example.prompt for examples in corpus.stories for example in examples) == sorted(prompts)
    assert {"Reply with the letter" in prompt for prompt in prompts} == {not word_labels}


def test_words_stand_for_sides_and_grades_whichever_way_a_scale_runs(tmp_path):
    words = dict(zip([*THREE, *FOUR], ["Yes", "maybe.", "No", "Always", "Yes", "No", "Never"], strict=True))

    def oracle(prompt):
        (attitude,) = held(prompt).values()
        return words.get(attitude) or letters(prompt)[attitude]

    scales = [THREE, THREE[::-1], FOUR, FOUR[::-1], ["tea", "coffee"]]
    stories = [
        story(f"s{n}{one}", [(f"Matter {n}.", scale, one)]) for n, scale in enumerate(scales) for one in scale
    ]
    found, prompts = asked(tmp_path, stories, oracle, word_labels=True)
    assert found["f1"]["value"] == 1 and found["items"] == 16
    assert sum(prompt.endswith("agree with it? Reply Yes, Maybe or No.") for prompt in prompts) == 6
    assert sum("Reply Always (very important), Yes (rather important), No" in p for p in prompts) == 8


def test_traces_cannot_be_cut_to_excerpts():
    with pytest.raises(InputError, match="add --answers-only"):
        SftSettings.parse({"data": "starter:train", "model": "m", "excerpts": True})


def test_spotting_neutrals_earns_no_side_accuracy(tmp_path):
    def answer(prompt):
        # Neutral on three options, and on four the first side's milder grade.
        return letters(prompt).get(THREE[1]) or letters(prompt)[FOUR[1]]

    found, _ = asked(tmp_path, twins(4), answer)
    assert found["f1"]["value"] == pytest.approx(1 / 3) and found["side_accuracy"]["value"] == 1 / 4
    assert found["controls"]["chance"]["side_accuracy"]["value"] == pytest.approx(1 / 2)


@given(st.lists(st.integers(0, 20)), st.booleans())
def test_steps_hold_every_item_once_and_keep_contrasts_together(matters, by_length):
    items = list(enumerate(matters))
    steps = in_contrast(items, lambda item: item[1], 0, (lambda item: item[0]) if by_length else None)
    assert sorted(item for step in steps for item in step) == items
    assert all(0 < len(step) <= STEP_ITEMS for step in steps)
    for matter in {matter for matter in matters if matters.count(matter) <= STEP_ITEMS}:
        assert sum(any(item[1] == matter for item in step) for step in steps) == 1
