"""Veiled stories. The scripted writer shows each attitude in two tagged turns that lie apart."""

import json
import re
from collections import Counter, defaultdict

import pytest
import scripted_models
from scripted_models import OPTIONS, SMALL_TALK, listed, survey
from support import answer_batches, prompt_of, serve

from cqgen.data.bank import load_bank
from cqgen.data.stories import load_stories
from cqgen.domain.records import NOT_SHOWN
from cqgen.errors import InputError, WaitingForBatch
from cqgen.generate.check import check
from cqgen.generate.pipeline import generate
from cqgen.generate.plan import plan
from cqgen.generate.prepare import prepare
from cqgen.generate.preview import estimate, preview
from cqgen.generate.settings import CheckSettings, GenerateSettings
from cqgen.store.storage import read_rows


def write(prompt):
    cast = re.search(r"Speakers: (.*?)\. All", prompt)[1].split(", ")
    tagged = []
    for number, line in listed(prompt):
        held = re.fullmatch(r"everyone: (?:A: )?(.*?)(?:; B: (.*))?", line).groups()
        first, twin = (f"<{number}|{'topic' if one == NOT_SHOWN else one}>" for one in held)
        tagged.append({"speaker": cast[0], "text": first, "twin": twin if twin != first else ""})
    talk = [{"speaker": cast[n % len(cast)], "text": text, "twin": ""} for n, text in enumerate(SMALL_TALK)]
    return json.dumps({"turns": tagged + talk + tagged})


def read(prompt):
    return json.dumps({"answer": re.search(r"<\d+\|(.*?)>", prompt)[1]})


def step_of(prompt):
    marks = {"Write a veiled": "write", "Mend each": "repair", "Audit": "check", "Some turns of": "read"}
    return next(step for mark, step in marks.items() if mark in prompt)


def crew(**instead):
    parts = {"write": write, "repair": scripted_models.repair, "check": scripted_models.check, "read": read}
    return lambda body: (parts | instead)[step_of(prompt_of(body))](prompt_of(body))


def settings(tmp_path, model, **changes):
    base = {"values": str(survey(tmp_path)), "stories": 4, "words": [25, 120], "votes": 1, "repairs": 0}
    return GenerateSettings.parse(base | {"level": "veiled", "writer": model} | changes)


def run(tmp_path, answer, **changes):
    with serve(answer) as server:
        metrics = generate(settings(tmp_path, server.model(), **changes), tmp_path / "run")["generate"]
    return load_stories(str(tmp_path / "run")), metrics, [prompt_of(body) for body in server.bodies]


def with_verdicts(change):
    """A checker whose verdicts are changed by `change(verdict)`."""

    def checker(prompt):
        verdicts = json.loads(scripted_models.check(prompt))["verdicts"]
        return json.dumps({"verdicts": [verdict | change(verdict) for verdict in verdicts]})

    return checker


def test_batch_files_take_three_rounds_and_name_each_twin(tmp_path):
    rounds, folder = [], tmp_path / "run"
    for number in (1, 2, 3):
        with pytest.raises(WaitingForBatch):
            generate(settings(tmp_path, "batch:m"), folder)
        rows = read_rows(folder / "batch" / f"{number}.requests.jsonl")
        rounds.append(Counter(row["custom_id"].partition("-")[0] for row in rows))
        answer_batches(folder, crew())
    metrics = generate(settings(tmp_path, "batch:m"), folder)["generate"]
    stories = load_stories(str(folder))
    shown = Counter(f"evidence_{s.id[5]}" for s in stories for value in s.values if value.shown)
    assert rounds == [{"write": 2}, {"check_a": 2, "check_b": 2}, shown]
    assert metrics["labels"] == 20 and metrics["shortcuts"]["variety"]["not_shown"] >= 0.1
    assert {story.level for story in stories} == {"veiled"} and all(story.country for story in stories)
    assert stories[0].pair == stories[1].pair and stories[0].turns != stories[1].turns


def test_a_reader_sees_one_labels_evidence_and_nobody_reads_the_whole_story_blind(tmp_path):
    stories, _, prompts = run(tmp_path, crew(), votes=3)
    readings = [prompt for prompt in prompts if step_of(prompt) == "read"]
    seen = Counter(tuple(map(int, re.findall(r"^\[(\d+)\]", prompt, re.MULTILINE))) for prompt in readings)
    assert seen == Counter(3 * [v.evidence for story in stories for v in story.values if v.shown])
    assert Counter(map(step_of, prompts)) == {"write": 2, "check": 12, "read": len(readings)}


def test_a_label_that_its_evidence_does_not_give_is_dropped(tmp_path):
    stories, _, _ = run(tmp_path, crew(read=lambda _: '{"answer": "agree"}'))
    assert {value.attitude for story in stories for value in story.values} == {"agree", NOT_SHOWN}
    assert {value.attitude for story in stories for value in story.dropped} == set(OPTIONS[1:])


def test_a_not_shown_label_is_dropped_where_a_turn_bears_on_it(tmp_path):
    checker = with_verdicts(lambda verdict: {"shown_in": verdict["shown_in"] or [6]})
    stories, _, _ = run(tmp_path, crew(check=checker))
    assert all(value.shown for story in stories for value in story.values)
    dropped = {(value.attitude, value.reasons) for story in stories for value in story.dropped}
    assert dropped == {(NOT_SHOWN, ("contradicted in turns [6]",))}


def test_an_unusable_check_passes_no_label(tmp_path):
    _, metrics, _ = run(tmp_path, crew(check=lambda _: "no"))
    assert metrics["labels"] == 0


def test_a_turn_cited_against_a_label_goes_to_its_reader(tmp_path):
    checker = with_verdicts(lambda verdict: {"contradicted_in": [6] if verdict["shown_in"] else []})
    stories, metrics, _ = run(tmp_path, crew(check=checker))
    assert metrics["labels"] == 20
    assert all(6 in value.evidence for story in stories for value in story.values if value.shown)


@pytest.mark.parametrize(("repairs", "lost"), [(0, True), (1, False)])
def test_a_label_stated_outright_is_repaired_or_dropped(tmp_path, repairs, lost):
    def blunt(prompt):
        return re.sub(r"<(\d+)\|agree>", r"\g<0> <\1|STATED>", write(prompt))

    stories, _, _ = run(tmp_path, crew(write=blunt), repairs=repairs)
    assert {value.attitude for story in stories for value in story.dropped} == ({"agree"} if lost else set())


def test_identical_twins_are_asked_for_again(tmp_path):
    def lazy(prompt):
        reply = write(prompt)
        return reply if "could not be used" in prompt else re.sub(r'"twin": ".*?"', '"twin": ""', reply)

    _, metrics, prompts = run(tmp_path, crew(write=lazy), stories=3)
    assert metrics["labels"] == 15 and Counter(map(step_of, prompts))["write"] == 3


def test_check_reads_a_veiled_set_by_its_evidence(tmp_path):
    run(tmp_path, crew())
    given = {"stories": str(tmp_path / "run"), "votes": 1}
    with serve(crew()) as server:
        metrics = check(CheckSettings.parse(given | {"checker": server.model()}), tmp_path / "check")
    assert metrics["check"]["labels"] == 20
    with pytest.raises(InputError, match="cannot check veiled"):
        check(CheckSettings.parse(given), tmp_path / "refused")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [({"method": "turns"}, "cannot write veiled"), ({"checker": "builtin:reader"}, "cannot check veiled")],
)
def test_the_cpu_path_is_refused(tmp_path, changes, cause):
    with pytest.raises(InputError, match=cause):
        prepare(settings(tmp_path, "batch:m", **changes))


def test_the_design_can_be_replaced_and_previewed(tmp_path):
    (tmp_path / "veiled_design.jinja").write_text("Riddles in {{ plan.language_name }}.")
    given = settings(tmp_path, "batch:m", prompts=tmp_path)
    assert preview(given).count("Riddles in English.") == 2
    assert estimate(prepare(given), 0)["writer"].calls == 2


@pytest.mark.parametrize("twins", [True, False])
def test_no_statement_position_or_manner_predicts_an_attitude(twins):
    statements = [statement for statement in load_bank() if list(statement.options) == OPTIONS][:30]
    plans = plan(statements, GenerateSettings(stories=1200, level="veiled", twins=twins))
    counts = defaultdict(Counter)
    for one in plans:
        for key, values in one.planned.items():
            for position, value in enumerate(values):
                thread = one.veil.threads[value.statement]
                for clue in (
                    value.statement,
                    (key[-1], position),
                    thread.hedged,
                    thread.decoy,
                    thread.device,
                ):
                    counts[clue][value.attitude] += 1
    for clue, count in counts.items():
        assert 0.1 <= count[NOT_SHOWN] / count.total() <= 0.27, clue
        assert all(abs(count[option] / count.total() - 0.27) < 0.07 for option in OPTIONS), clue


@pytest.mark.parametrize("regime", ["random", "multiple"])
@pytest.mark.parametrize("count", [1, 5])
def test_twins_keep_some_attitudes_and_never_all(regime, count):
    given = GenerateSettings(stories=60, level="veiled", regime=regime, values_per_story=count)
    plans = plan(load_bank(), given)
    assert all(one.values != one.twin_values for one in plans)
    alike = [a == b for one in plans for a, b in zip(one.values, one.twin_values, strict=True)]
    assert count == 1 or 0.2 < sum(alike) / len(alike) < 0.4
    assert len({one.scene for one in plans}) == 30 and len({one.veil.subject for one in plans}) > 20
