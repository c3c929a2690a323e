"""The writer and checker that serve on a CPU."""

import pytest
from scripted_models import survey
from support import completion, prompt_of, serve

from cqgen.data.stories import load_stories
from cqgen.data.surveys import load_statements
from cqgen.domain.records import Story, Turn, Value
from cqgen.domain.scales import leaning_of
from cqgen.generate.check import check
from cqgen.generate.checks.findings import Finding
from cqgen.generate.checks.reading import Reading, judge
from cqgen.generate.loop import Loop
from cqgen.generate.plan import plan
from cqgen.generate.settings import CheckSettings, GenerateSettings
from cqgen.generate.writers.lines import spoken
from cqgen.generate.writers.turns import TurnWriter, _brings_up, _only_asks
from cqgen.models import Reply, open_model
from cqgen.prompts import Prompts
from cqgen.store.runs import open_run
from cqgen.store.storage import write_rows

THREE = ("agree", "neither agree nor disagree", "disagree")
FOUR = ("strongly agree", "agree", "disagree", "strongly disagree")


FOR, TORN, AGAINST = (0.998, 0.001, 0.001), (0.05, 0.9, 0.05), (0.001, 0.001, 0.998)


@pytest.mark.parametrize(
    ("attitude", "options", "seen", "expected"),
    [
        ("agree", THREE, {}, (True, True, True, True)),
        ("disagree", THREE[::-1], {"sides": AGAINST}, (True, True, True, True)),
        ("agree", THREE, {"topic": 0.002}, (False, True, True, False)),
        ("agree", THREE, {"topic": 0.05}, (True, True, True, False)),
        ("agree", THREE, {"chances": (0.4, 0.3, 0.3)}, (True, True, True, False)),
        ("agree", THREE, {"sides": AGAINST}, (True, False, True, True)),
        ("agree", THREE, {"stated": (3,)}, (True, True, False, True)),
        (THREE[1], THREE, {"chances": TORN}, (True, True, True, True)),
        (THREE[1], THREE, {}, (False, False, True, False)),
        (THREE[1], THREE, {"replies": (3, 4, 5)}, (True, True, True, False)),
        ("strongly agree", FOUR, {"chances": (0.9, 0.1, 0, 0)}, (True, True, True, True)),
        ("strongly agree", FOUR, {"chances": (0.1, 0.9, 0, 0)}, (True, True, True, False)),
        ("tea", ("tea", "coffee"), {"chances": (0.9, 0.1)}, (True, None, True, None)),
        ("agree", THREE, {"topic": None}, (None, None, True, None)),
    ],
)
def test_verdicts_follow_from_the_reading(attitude, options, seen, expected):
    seen = {"stated": (), "replies": (), "topic": 0.99, "chances": FOR, "sides": FOR} | seen
    chances = dict(zip(options, seen["chances"], strict=True))
    sides = {3: dict(zip((1, 0, -1), seen["sides"], strict=True))}
    reading = Reading(
        {3: 0.4, 4: 0.0}, (3, 4), seen["topic"], chances, sides, seen["stated"], seen["replies"]
    )
    found = judge(Value(statement="It is so.", options=options, attitude=attitude), reading)
    assert (found.incorporated, found.consistent, found.implicit, found.recovered) == expected
    assert found.shown_in == ((3,) if found.incorporated else ())


@pytest.mark.parametrize(
    ("reply", "lines"),
    [
        ('View: No.\nSays: "I never go." And so', ["I never go."]),
        ("A: Cold?\nB: *Very.*\n\nThey laugh.", ["Cold?", "Very."]),
        ("View: Dogs should live outside.", []),
        ("Says: It was cut off before", []),
    ],
)
def test_only_finished_speech_is_taken_from_a_reply(reply, lines):
    assert spoken(reply) == lines


@pytest.mark.model
def test_the_default_checker_finds_the_turn_and_its_side(tmp_path):
    statement = "Private cars should be kept out of city centres."
    lines = {
        "opposed": "I was furious when they closed the square to traffic. I drive there every day.",
        "stated": "Nobody ought to be allowed to drive their own vehicle downtown.",
        "absent": "My sourdough finally rose this morning.",
        "told": "I lived in a city that banned private cars from its centre, and I loved it.",
    }
    stories = [
        Story(
            id=name,
            turns=(Turn(speaker="Ana", text="Pass the salt."), Turn(speaker="Bo", text=line)),
            values=(Value(statement=statement, options=THREE, attitude="agree"),),
        )
        for name, line in lines.items()
    ]
    write_rows(tmp_path / "stories.jsonl", stories)
    found = check(CheckSettings(stories=str(tmp_path / "stories.jsonl")), tmp_path / "run")
    assert found["check"]["calibration"], "the shipped rates are of another adapter, finder or set of rules"
    opposed, stated, absent, told = (story.values[0] for story in load_stories(str(tmp_path / "run")))
    assert stated.evidence == (1,) and stated.checks.incorporated
    assert opposed.checks.consistent is False and opposed.checks.recovered is False
    assert stated.checks.recovered and stated.checks.implicit is False
    assert absent.checks.incorporated is False
    assert told.checks.incorporated and told.checks.implicit


@pytest.mark.parametrize(
    ("seen", "fit"),
    [
        ({"recovered": False, "read_from": (0,)}, True),
        ({"recovered": False, "read_from": (0,), "read_as": THREE[1]}, True),
        ({"recovered": False, "read_from": (0,), "read_as": "disagree"}, False),
        ({}, True),  # A chat checker makes no blind reading of an opener.
        ({"implicit": False}, False),
    ],
)
def test_an_opener_takes_no_side(seen, fit):
    value = Value(statement="It is so.", options=THREE, attitude="agree")
    assert _only_asks(value, Finding(**{"implicit": True} | seen)) is fit


@pytest.mark.parametrize(
    ("opener", "fit"),
    [
        ("Have you visited any religious places?", True),
        ("I heard you were discussing that with a friend. How should it go?", False),
        ("I visited a religious place.", False),
    ],
)
def test_an_opener_is_a_question_on_its_statement(opener, fit):
    assert _brings_up(opener, "You should take up a religion.") is fit


SIDES = {"agrees": 1, "undecided": 0, "disagrees": -1}


class PrefersThrees:
    """Confirms a value where each of its holder's lines on it has a number that divides by three."""

    def check(self, stories, votes=range(1), blind=True):
        def finding(story, value):
            word = value.statement.split()[0].lower()
            turns = [
                n
                for n, turn in enumerate(story.turns)
                if word in turn.text and value.speaker in (None, turn.speaker)
            ]
            sides = {SIDES[story.turns[n].text.split()[-2]] for n in turns}
            good = all(int(story.turns[n].text.split()[-1][:-1]) % 3 == 0 for n in turns)
            recovered = (good and sides == {leaning_of(value, value.attitude)}) if blind else None
            return Finding(
                incorporated=bool(turns), consistent=True, implicit=True, recovered=recovered, shown_in=turns
            )

        return [
            {story.id: [finding(story, value) for value in story.values] for story in stories} for _ in votes
        ]


@pytest.mark.parametrize("regime", ["random", "multiple"])
def test_the_turn_writer_keeps_the_candidate_that_the_checker_confirms(tmp_path, regime):
    def answer(body):
        words = prompt_of(body).split()
        if words[0] == "Scene:":
            return completion(f'Cook: "Mind the step {body["seed"]}." And then', "length")
        if words[0] == "Topic:":
            return f"What about {words[1].upper()}?"
        return f"View: whatever\nSays: {words[1].lower()} {words[-1][:-1]} {body['seed']}.\n\nMore talk."

    with serve(answer) as server:
        settings = GenerateSettings.parse(
            {
                "stories": 2,
                "regime": regime,
                "writer": server.model(),
                "candidates": 16,
                "repairs": 0,
                "votes": 1,
            }
            | {"values_per_story": 2, "words": [300, 400]}
        )
        plans = plan(load_statements(str(survey(tmp_path))), settings)
        with (
            open_run(tmp_path / "run", "generate", settings, {}) as run,
            open_model(settings.writer, run, "writer", 0) as model,
        ):
            writer = TurnWriter(model, PrefersThrees(), Prompts(), settings)
            first, twin = (
                Loop(writer, PrefersThrees(), settings, run.rows("history.jsonl")).run(plans).values()
            )
    for story, planned in ((first, plans[0].values), (twin, plans[0].twin_values)):
        assert [value.attitude for value in story.values] == [value.attitude for value in planned]
    talk = [[turn for turn in story.turns if turn.text.startswith("Mind")] for story in (first, twin)]
    assert talk[0] == talk[1] and len(talk[0]) == round((300 - 2 * 15 - 25 * len(first.values)) / 25)
    assert all(turn.text.endswith((".", "?")) for turn in first.turns)
    asked = [n for n, turn in enumerate(first.turns) if turn.text.startswith("What about")]
    assert len(asked) == 2 and all(first.turns[n].speaker != first.turns[n + 1].speaker for n in asked)
    assert {n + 1 for n in asked} <= {turn for value in first.values for turn in value.evidence}


def test_both_twins_repairs_are_written_in_one_wave(tmp_path):
    class Writer:
        """Its first lines fail, and its repairs pass."""

        def __init__(self):
            self.waves = []

        def generate(self, requests):
            self.waves += [{request.step for request in requests}] if requests else []
            for request in requests:
                words = request.messages[-1]["content"].split()
                line = f"{words[1].lower()} {words[-1][:-1]} {3 if request.step == 'repair' else 1}."
                yield Reply(request.id, line if words[0] == "Opinion:" else "Hello.", "stop")

    settings = GenerateSettings(stories=2, values_per_story=2, repairs=1, votes=1)
    plans, model = plan(load_statements(str(survey(tmp_path))), settings), Writer()
    with open_run(tmp_path / "run", "generate", settings, {}) as run:
        writer = TurnWriter(model, PrefersThrees(), Prompts(), settings)
        stories = Loop(writer, PrefersThrees(), settings, run.rows("history.jsonl")).run(plans)
    assert [len(story.values) for story in stories.values()] == [2, 2]
    assert model.waves == [{"write", "twin", "opener", "small talk"}, {"repair"}]
