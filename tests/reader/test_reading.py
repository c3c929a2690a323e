"""The reader's choice of turns and its arithmetic, on a scripted NLI model."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cqgen.domain.records import Statement, Story, Turn, Value
from cqgen.domain.scales import sides_of
from cqgen.models import Scores
from cqgen.reader.lessons import lessons_from
from cqgen.reader.passages import candidates
from cqgen.reader.reader import Query, Reader

FIVE = ("strongly agree", "agree", "neither agree nor disagree", "disagree", "strongly disagree")
FOUR = ("always justified", "usually justified", "rarely justified", "never justified")


def talk(speakers, values=()):
    turns = [Turn(speaker=name, text=f"t{n}") for n, name in enumerate(speakers)]
    return Story(id="s", turns=turns, values=values)


class Scripted:
    """`answer` takes a premise and a hypothesis, and gives the three classes' chances or None."""

    def __init__(self, answer):
        self.answer = answer

    def score(self, scorings):
        for scoring in scorings:
            for question in scoring.questions:
                chances = self.answer(scoring.prefix, question.text)
                yield Scores(question.id, [math.log(p) for p in chances] if chances else [None] * 3)


def attitudes(answer, options, statement="It is so."):
    return Reader(Scripted(answer), None).attitudes(
        [("text", Statement(statement=statement, options=options))]
    )[0]


@pytest.mark.parametrize(
    ("cosines", "speaker", "expected"),
    [
        ([0, 0.5, 0.4, 0, 0, 0], None, [(1, 2)]),
        ([0, 0.5, 0.4, 0.3, 0, 0], None, [(1, 2, 3)]),
        ([0.4, 0.3, 0, 0, 0.35, 0.3], None, [(0, 1), (4, 5)]),
        # B's "Me too" is unlike the statement, but follows the turn that is nearest.
        ([0.6, 0.05, 0, 0, 0, 0.1], "B", [(1,)]),
        ([0, 0.5, 0.4, 0, 0, 0], "Nobody", [(1, 2)]),
    ],
)
def test_the_passage_is_where_the_topic_is(cosines, speaker, expected):
    assert candidates(talk("ABCACB"), cosines, speaker) == expected


@given(st.lists(st.tuples(st.sampled_from("AB"), st.floats(-1, 1)), min_size=1), st.sampled_from(["A", None]))
def test_passages_are_apart_and_a_speakers_own(turns, speaker):
    speakers, cosines = zip(*turns, strict=True)
    found = [turn for passage in candidates(talk(speakers), cosines, speaker) for turn in passage]
    assert found and len(set(found)) == len(found) and set(found) <= set(range(len(turns)))
    assert speaker not in speakers or {speakers[turn] for turn in found} == {speaker}


def test_the_nli_model_settles_a_close_call():
    model = Scripted(lambda premise, _: (0.05, 0.05, 0.9) if premise == "t4 t5" else (0.1, 0.8, 0.1))
    query = Query(talk("ABCACB"), "It is so.", [0.4, 0.3, 0, 0, 0.35, 0.3])
    assert Reader(model, None).find([query]) == [(4, 5)]


@pytest.mark.parametrize("options", [FIVE, FIVE[::-1]])
def test_a_sides_chance_is_shared_among_its_grades(options):
    answers = {"It is so.": (0.1, 0.1, 0.8), "It is so. Answer: strongly disagree.": (0.6, 0.2, 0.2)}
    expected = dict(zip(FIVE, (0.05, 0.05, 0.1, 0.2, 0.6), strict=True))
    assert attitudes(lambda _, claim: answers[claim], options) == pytest.approx(expected)


def test_a_scale_with_no_neutral_option_gets_all_of_the_chance():
    found = attitudes(lambda _, claim: (0.2, 0.2, 0.6) if "Answer" in claim else (0.08, 0.9, 0.02), FOUR)
    assert found == pytest.approx(dict(zip(FOUR, (0.2, 0.6, 0.1, 0.1), strict=True)))


@pytest.mark.parametrize(("statement", "options"), [("Which drink?", ("tea", "coffee")), ("Is it?", FOUR)])
def test_without_sides_each_option_is_judged(statement, options):
    def answer(_, claim):
        return (0.8, 0.1, 0.1) if claim.endswith(f": {options[1]}.") else (0.1, 0.8, 0.1)

    found = attitudes(answer, options, statement)
    assert found[options[1]] == pytest.approx(8 / (7 + len(options))) and sum(
        found.values()
    ) == pytest.approx(1)


@pytest.mark.parametrize("options", [FIVE, ("tea", "coffee")])
def test_a_text_that_is_too_long_gets_no_answer(options):
    assert attitudes(lambda *_: None, options) is None


def test_sides_run_from_mild_to_strong():
    assert sides_of(Statement(statement="It is justified.", options=FOUR)) == {
        1: ["usually justified", "always justified"],
        -1: ["rarely justified", "never justified"],
    }


@pytest.mark.parametrize("attitude", FIVE)
def test_a_model_that_knows_its_lessons_reads_the_label(attitude):
    value = Value(statement="It is so.", options=FIVE, attitude=attitude, evidence=(1, 2))
    known = {
        (one.premise, one.hypothesis): one.classes
        for one in lessons_from([(talk("ABCACB", [value]), value)], 0, 0)
    }

    def answer(*pair):
        return [0.98 if name in known[pair] else 0.01 for name in ("entailment", "neutral", "contradiction")]

    (found,) = Reader(Scripted(answer), None).attitudes([("t1 t2", value)])
    assert max(found, key=found.get) == attitude


def test_no_speakers_evidence_is_taught_as_off_the_topic():
    values = [
        Value(statement="It is so.", options=FIVE, attitude="agree", speaker=name, evidence=(turn,))
        for turn, name in enumerate("ABC")
    ]
    taught = [
        one for seed in range(200) for one in lessons_from([(talk("ABCAC", values), values[0])], 1, seed)
    ]
    assert {one.premise for one in taught if one.classes == ("neutral",)} == {"t3", "t4"}


def test_a_topic_that_one_twin_does_not_show_is_taught_on_the_other_too():
    shown = Value(statement="It is so.", options=FIVE, attitude="agree", evidence=(0,))
    unshown = Value(statement="It is so.", options=FIVE, attitude="not shown")
    labels = [(talk("AB", [value]).model_copy(update={"pair": "p"}), value) for value in (shown, unshown)]

    def on_topic(labels, share):
        return sum(len(one.classes) == 2 for seed in range(100) for one in lessons_from(labels, share, seed))

    assert (on_topic(labels[:1], 0), on_topic(labels[:1], 1)) == (0, 100)
    assert 25 < on_topic(labels, 0) < 55
