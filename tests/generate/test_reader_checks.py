"""Which turns the reader's checks read and cite, on a scripted finder and NLI model."""

import math
import re

import numpy as np
import pytest

from cqgen.domain.records import Story, Turn, Value
from cqgen.generate.checks.reading import ReaderChecker
from cqgen.models import Scores
from cqgen.reader.reader import Reader

THREE = ("agree", "neither agree nor disagree", "disagree")


class Finder:
    """A turn such as "cats .5 dogs .3" has those cosines with the statements "cats" and "dogs"."""

    def embed(self, texts):
        def cosine(text, topic):
            found = re.search(rf"{topic} (\.\d+)", text)
            return float(found[1]) if found else float(text == topic)

        return {text: np.array([cosine(text, "cats"), cosine(text, "dogs")]) for text in texts}


class Nli:
    """A premise is on a topic that it names. Its first "yes" or "no" takes a side, and "No" a firmer one."""

    def score(self, scorings):
        for scoring in scorings:
            words = scoring.prefix.split()
            for question in scoring.questions:
                if question.text.startswith("This is an issue"):
                    on = question.text.split()[-1] in words
                    chances = (0.998, 0.001, 0.001) if on else (0.001, 0.998, 0.001)
                else:
                    sides = {"yes": (0.98, 0.01, 0.01), "no": (0.01, 0.01, 0.98), "No": (0.001, 0.001, 0.998)}
                    chances = next((sides[word] for word in words if word in sides), (0.01, 0.98, 0.01))
                yield Scores(question.id, [math.log(chance) for chance in chances])


def checked(lines, *values):
    turns = [Turn(speaker="AB"[n % 2], text=line) for n, line in enumerate(lines)]
    story = Story(id="s", turns=turns, values=[Value(options=THREE, attitude="agree", **v) for v in values])
    return ReaderChecker(Reader(Nli(), Finder())).check([story])[0]["s"]


CATS, DOGS = {"statement": "cats"}, {"statement": "dogs"}


def test_a_turn_on_the_next_statement_is_neither_evidence_nor_dissent():
    lines = ["cats .4", "cats .4 yes", "cats .3 dogs .5 No", "dogs .5", "-"]
    (alone,) = checked(lines, CATS)
    assert (alone.shown_in, alone.contradicted_in) == ((0, 1, 2), (2,))
    cats, dogs = checked(lines, CATS, DOGS)
    assert (cats.shown_in, cats.contradicted_in) == ((0, 1), ())
    assert dogs.read_from == (2, 3)


def test_a_statement_is_not_shown_by_the_talk_on_a_like_one():
    cats, dogs = checked(["-", "-", "-", "cats .3 dogs .5 yes", "cats .3 dogs .5 yes"], CATS, DOGS)
    assert (cats.incorporated, dogs.incorporated) == (False, True)


@pytest.mark.parametrize(
    ("lines", "against"),
    [
        (["cats .4 yes", "cats .4", "-", "cats no", "-"], (3,)),
        (["cats .4 yes", "cats .4", "-", "no", "-"], (3,)),
        (["cats .4 yes", "cats .4", "-", "-", "cats no"], ()),
        (["cats .4 yes", "cats .4", "-", "-", "-", "cats .3 no"], (5,)),
        (["cats .4 no", "cats .4 yes"], ()),
        (["cats .4 No", "cats .4 yes"], (0,)),
    ],
)
def test_dissent_is_a_reply_or_a_return_on_the_topic(lines, against):
    assert checked(lines, CATS)[0].contradicted_in == against


@pytest.mark.parametrize(("nearness", "shown"), [(0.2, True), (0.05, False)])
def test_a_speakers_reply_takes_its_topic_from_the_turn_before_if_it_is_near_at_all(nearness, shown):
    reply = f"my-cats {str(nearness)[1:]} yes"
    assert checked(["cats .5", reply], CATS | {"speaker": "B"})[0].incorporated is shown


@pytest.mark.parametrize(("gap", "shown"), [(["-"], (0, 1)), (["-", "-"], ())])
def test_a_passage_that_names_no_topic_is_read_on_into_its_replies(gap, shown):
    (found,) = checked(["my-cats .4", "my-cats .4", *gap, "cats yes"], CATS)
    assert (found.incorporated, found.shown_in, found.recovered) == (bool(shown), shown, False)
