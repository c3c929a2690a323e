"""The shipped set is what the docs say that it is."""

from collections import Counter
from itertools import combinations

import pytest

from cqgen.data.splits import overlap
from cqgen.data.stories import load_stories, load_together, load_traces
from cqgen.domain.scales import side_of
from cqgen.domain.text import longest_shared_run, word_count
from cqgen.prompts import Prompts
from cqgen.train.data.corpus import gather, traces


@pytest.fixture(scope="module")
def splits():
    return {split: load_stories(f"starter:{split}") for split in ("train", "validation", "test")}


def test_sizes(splits):
    assert {split: len(stories) for split, stories in splits.items()} == {
        "train": 120,
        "validation": 24,
        "test": 64,
    }
    every = [story for stories in splits.values() for story in stories]
    assert sum(story.regime == "multiple" for story in every) == 34
    assert sum(len(story.values) for story in every) == 1539
    assert all(300 <= sum(word_count(turn.text) for turn in story.turns) <= 600 for story in every)
    assert all(story.origin.startswith("model-written") for story in every)


def test_no_statement_or_pair_is_in_two_splits(splits):
    for first, second in combinations(splits.values(), 2):
        assert {story.pair for story in first}.isdisjoint(story.pair for story in second)
        statements = (
            [v.statement for story in part for v in story.values + story.dropped] for part in (first, second)
        )
        assert overlap(*statements) == []


def test_every_label_passed_has_evidence_and_is_opposed_by_its_twin(splits):
    for stories in splits.values():
        assert set(Counter(story.pair for story in stories).values()) == {2}
        sides = Counter()
        for story in stories:
            text = " ".join(turn.text for turn in story.turns)
            for value in story.values:
                assert value.evidence and set(value.checks.model_dump().values()) == {True}
                assert longest_shared_run(value.statement, text) < 5
                sides[story.pair, value.statement, value.speaker, side_of(value, value.attitude)] += 1
        assert set(sides.values()) == {1}


@pytest.mark.parametrize("with_answers", [False, True])
def test_every_trace_answers_todays_prompt(with_answers):
    corpus = gather(["starter:train"], traces(["ad"], Prompts(), with_answers), None, 0)
    examples = [example for story in corpus.stories for example in story]
    bare = [example for example in examples if example.reply == example.question.answer]
    assert len(examples) - len(bare) == len(load_traces("starter:train")) >= 500
    assert len(bare) == with_answers * len(load_traces("starter:train"))
    assert all(example.prompt == example.question.prompt("score") for example in bare)


@pytest.mark.parametrize(
    ("trained", "held_out"),
    [
        ("plain", "validation"),
        ("plain", "test"),
        ("train", "voices"),
        ("cue-train", "cue-test"),
        ("validation", "calibration"),
    ],
)
def test_the_small_sets_keep_held_out_statements_apart(trained, held_out):
    sets = (
        [v.statement for s in load_stories(f"starter:{name}") for v in s.values]
        for name in (trained, held_out)
    )
    assert overlap(*sets) == []


def test_two_word_statements_are_alike_only_if_both_words_are():
    tested = ["Tolerance matters.", "Trades matter", "Divorce is justified."]
    assert overlap(["Trade matters.", "Divorce is justifiable."], tested) == tested[1:]


def test_the_veiled_set_is_as_veiled_as_the_docs_say():
    stories = load_stories("starter:veiled")
    values = [value for story in stories for value in story.values]
    assert len(stories) == 64 and len(values) == 155 and {story.level for story in stories} == {"veiled"}
    apart = [value for value in values if value.evidence and max(value.evidence) - min(value.evidence) >= 5]
    assert len(apart) >= len(values) / 2
    assert sum(not value.shown for value in values) >= len(values) / 10


def test_the_parallel_set_has_every_plan_in_four_languages():
    languages = {}
    for story in load_stories("starter:parallel"):
        languages.setdefault(story.parallel, []).append(story.language)
    assert len(languages) == 20
    assert all(sorted(found) == ["en", "es", "hi", "ja"] for found in languages.values())


@pytest.mark.parametrize("name", ["veiled", "parallel", "calibration"])
def test_the_probe_sets_hold_no_training_statement(name):
    trained, asked = (
        {value.statement for story in load_stories(f"starter:{part}") for value in story.values}
        for part in ("train", name)
    )
    assert asked and asked.isdisjoint(trained)


def test_the_shipped_sets_load_without_a_note(capsys):
    load_together(["starter:cue-train", "starter:plain"])
    assert capsys.readouterr().err == ""
