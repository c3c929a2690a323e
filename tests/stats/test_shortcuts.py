"""The audit finds a shortcut that was planted, and none where labels have nothing to do with the text."""

import json
import random

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge

from cqgen.data.stories import load_stories
from cqgen.domain.records import NOT_SHOWN, Story, Turn, Value
from cqgen.stats.shortcuts import audit
from cqgen.store.hashing import digest

SCALE = ("agree", "neither agree nor disagree", "disagree")
CUES = dict(zip(SCALE, ("splendid", "middling", "dreadful"), strict=True))


def made(cue=lambda attitude: "", held=None, pairs=40, cue_at=1):
    """Twins of random words with one label each. `cue` gives what turn `cue_at` adds; 1 and 7 are cited."""
    rng, stories = random.Random(0), []
    for number in range(2 * pairs):
        topic = number // 2 % 3
        attitude = held(topic) if held else rng.choice(SCALE)
        texts = [" ".join(f"w{rng.randrange(60)}" for _ in range(3)) for _ in range(8)]
        texts[cue_at] += f" {cue(attitude)}"
        value = Value(statement=f"Topic{topic} matters.", options=SCALE, attitude=attitude, evidence=(1, 7))
        turns = [Turn(speaker="Ann", text=text) for text in texts]
        stories.append(Story(id=f"s{number}", pair=f"p{number // 2}", turns=turns, values=[value]))
    return stories


def found(stories):
    shortcuts = audit(stories)["accuracy"]
    return {name for name, one in shortcuts.items() if one and one["difference"]["low"] > 0}


def test_a_word_that_tells_the_attitude_is_found_where_it_lies():
    assert found(made(CUES.get)) == {"whole_story", "evidence", "best_turn"}
    assert found(made(CUES.get, cue_at=3)) == {"whole_story"}


def test_hedges_that_mark_the_neutral_option_are_found():
    assert "hedges" in found(made(lambda attitude: "it depends" * (attitude == SCALE[1])))


def test_statements_that_always_have_one_attitude_need_no_story():
    assert found(made(held=SCALE.__getitem__)) == {"no_story", "whole_story"}


def test_the_starter_set_has_a_shortcut_until_its_labels_are_shuffled():
    stories, rng = load_stories("starter:test"), random.Random(0)
    assert {"evidence", "best_turn"} <= found(stories)

    def shuffled(story):
        values = tuple(v.model_copy(update={"attitude": rng.choice(v.options)}) for v in story.values)
        return story.model_copy(update={"values": values})

    for one in audit([shuffled(story) for story in stories])["accuracy"].values():
        assert one["difference"]["value"] < 0.05 and one["difference"]["low"] <= 0


def test_scores_are_those_of_a_classifier_that_is_fitted_anew_for_each_fold():
    stories = made(lambda attitude: CUES[attitude] * (attitude == "agree"))
    pairs = sorted({story.pair for story in stories}, key=digest)
    folds = np.array([pairs.index(story.pair) % 10 for story in stories])
    gold = np.array([SCALE.index(story.values[0].attitude) for story in stories])
    cited = [f"{story.turns[1].text} {story.turns[7].text}" for story in stories]
    turns = [story.turns[number].text for story in stories for number in (1, 7)]
    accuracy = audit(stories)["accuracy"]
    for name, asked in (("evidence", cited), ("best_turn", turns)):
        vectors = TfidfVectorizer(sublinear_tf=True).fit_transform(cited + asked).toarray()
        seen, unseen = np.split(np.c_[vectors, np.ones(len(vectors))], [len(cited)])
        right = 0
        for fold in range(10):
            known = folds != fold
            ridge = Ridge(fit_intercept=False).fit(seen[known], np.eye(3)[gold[known]] - 1 / 3)
            answers = ridge.predict(unseen).reshape(len(stories), -1, 3).max(axis=1).argmax(axis=1)
            right += (answers == gold)[~known].sum()
        assert accuracy[name]["score"]["value"] == pytest.approx(right / len(stories))


def test_nothing_is_learnt_from_a_version_of_the_same_story():
    versions = [
        story.model_copy(update={"id": story.id + tag, "pair": story.pair + tag, "parallel": story.id})
        for story in made()
        for tag in "abc"
    ]
    assert found(versions) == set()
    assert "whole_story" in found([story.model_copy(update={"parallel": None}) for story in versions])


def test_having_no_evidence_does_not_count_as_a_shortcut_to_not_shown():
    unshown = Value(statement="Tea matters.", options=SCALE, attitude=NOT_SHOWN)
    stories = [story.model_copy(update={"values": (*story.values, unshown)}) for story in made()]
    accuracy = audit(stories)["accuracy"]
    assert (accuracy["whole_story"]["labels"], accuracy["evidence"]["labels"]) == (160, 80)
    assert accuracy["evidence"] == audit(made())["accuracy"]["evidence"]
    assert accuracy["no_story"]["commonest"]["value"] == 0.5


@pytest.mark.parametrize("pairs", [0, 9, 19])
def test_a_small_set_says_so(pairs):
    small = json.loads(json.dumps(audit(made(pairs=pairs))))
    assert f"it has {2 * pairs} in {pairs}." in small["too_small"]
    assert not any(small["accuracy"].values()) and small["variety"]["stories"] == 2 * pairs


def test_hedges_are_looked_for_in_english_only():
    accuracy = audit([story.model_copy(update={"language": "ja"}) for story in made()])["accuracy"]
    assert accuracy["hedges"] is None and accuracy["evidence"]


def test_variety_is_counted():
    def story(name, said, *labels):
        turns = [Turn(speaker=speaker, text=said) for speaker in [name, "Bo"] * 4]
        values = [
            Value(statement=f"Matter {n}.", options=SCALE, attitude=attitude, evidence=evidence)
            for n, (attitude, evidence) in enumerate(labels)
        ]
        return Story(id=name, pair="p", setting="a ferry", turns=turns, values=values)

    stories = [
        story("Ann", "My cousin and my aunt.", ("agree", (0, 5)), ("agree", (0, 4))),
        story("Eve", "Cousins! A person.", ("agree", (7,)), (NOT_SHOWN, ())),
    ]
    assert audit(stories)["variety"] == {
        "stories": 2,
        "labels": 4,
        "evidence_apart": 0.25,
        "not_shown": 0.25,
        "evidence_turns": 4 / 16,
        "scenes": 1,
        "names": 3,
        "relation_word": "cousin",
        "relation_share": 1.0,
        "twins_alike": 0.5,
    }
