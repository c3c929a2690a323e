import json

import pytest
import scripted_models
from scripted_models import crew, survey
from support import cqgen, prompt_of, serve

from cqgen.data.stories import load_stories, load_together
from cqgen.errors import CqgenError, InputError
from cqgen.generate.calibration.calibrate import OUTRIGHT, calibrate
from cqgen.generate.calibration.defects import planted, sites
from cqgen.generate.pipeline import generate
from cqgen.generate.settings import CalibrateSettings, GenerateSettings
from cqgen.report.render.export import write_markdown
from cqgen.store.storage import read_json, read_rows


def with_outright(answer):
    def reply(body):
        prompt = prompt_of(body)
        if not prompt.startswith("Statement:"):
            return answer(body)
        return json.dumps({"line": f"<{prompt.splitlines()[0].count('!')}|STATED>"})

    return reply


def sound_set(tmp_path, server, name="sound", checker="checker"):
    settings = {"values": str(survey(tmp_path)), "stories": 16, "words": [25, 80], "votes": 1}
    models = {"writer": server.model("writer"), "checker": server.model(checker)}
    return generate(GenerateSettings.parse(settings | models), tmp_path / name)["generate"]


def rates_of(tmp_path, change, **instead):
    def check(prompt):
        verdicts = json.loads(scripted_models.check(prompt))["verdicts"]
        return json.dumps({"verdicts": [verdict | change for verdict in verdicts]})

    with serve(crew()) as server:
        sound_set(tmp_path, server)
    with serve(with_outright(crew(check=check, **instead))) as server:
        models = {"writer": server.model(), "checker": server.model()}
        settings = CalibrateSettings.parse({"stories": str(tmp_path / "sound"), "defects": 10} | models)
        return calibrate(settings, tmp_path / "calibrate")["calibrate"]


@pytest.mark.parametrize(
    ("change", "caught", "false_alarm", "balanced"),
    [
        ({}, [1, 1, 1, 1], 0, 1),
        ({"shown_in": [0], "contradicted_in": [], "stated_in": []}, [0, 0, 0, 0], 0, 0.5),
        ({"shown_in": [], "contradicted_in": [0], "stated_in": [0]}, [1, 1, 1, 1], 1, 0.5),
        ({"stated_in": []}, [1, 1, 0, 2 / 3], 0, 5 / 6),
    ],
)
def test_rates_of_a_perfect_a_lax_a_harsh_and_a_half_blind_checker(
    tmp_path, change, caught, false_alarm, balanced
):
    rates = rates_of(tmp_path, change)
    assert [rate["value"] for rate in rates["catch"].values()] == pytest.approx(caught)
    assert [rate["n"] for rate in rates["catch"].values()] == [10, 10, 10, 30]
    assert rates["false_alarm"]["value"] == false_alarm
    assert rates["balanced_accuracy"]["value"] == pytest.approx(balanced)
    assert rates["catch"]["all"]["low"] < rates["catch"]["all"]["high"]


@pytest.mark.parametrize(("reads", "false_alarm"), [(True, 0), (False, 1)])
def test_the_blind_reading_has_rates_of_its_own(tmp_path, reads, false_alarm):
    def blind(prompt):
        readings = json.loads(scripted_models.blind(prompt))["readings"]
        return json.dumps({"readings": [one if reads else one | {"turns": []} for one in readings]})

    rates = rates_of(tmp_path, {"stated_in": []}, blind=blind)
    assert (rates["false_alarm"]["value"], rates["no_verdict"]) == (0, 0)
    assert [rate["value"] for rate in rates["blind"]["catch"].values()] == [1, 1]
    assert (
        rates["blind"]["false_alarm"]["value"] == rates["with_blind"]["false_alarm"]["value"] == false_alarm
    )
    assert rates["with_blind"]["catch"]["all"]["value"] == pytest.approx(2 / 3 if reads else 1)
    shown = write_markdown(tmp_path / "calibrate", tmp_path / "report.md").read_text()
    assert f"| blind reading, false alarms | {rates['false_alarm']['n']} | {false_alarm}.000 [" in shown


def test_a_blind_reading_that_guesses_lets_wrong_labels_through(tmp_path):
    def blind(prompt):
        readings = json.loads(scripted_models.blind(prompt))["readings"]
        return json.dumps({"readings": [one | {"turns": [0], "answer": "agree"} for one in readings]})

    caught = rates_of(tmp_path, {}, blind=blind)["blind"]["catch"]
    assert 0 < caught["missing"]["value"] < 1 and 0 < caught["mislabelled"]["value"] < 1


def test_a_checker_with_no_usable_reply_gets_no_rates(tmp_path):
    with pytest.raises(CqgenError, match="too few usable verdicts"):
        rates_of(tmp_path, {"shown_in": [999]})


def test_a_set_reports_the_rates_of_its_own_checker_alone(tmp_path):
    with serve(with_outright(crew())) as server:
        assert sound_set(tmp_path, server)["calibration"] is None
        arguments = ["--checker", server.model("checker"), "--stories", tmp_path / "sound", "--defects", 5]
        assert "--writer" in cqgen("calibrate", *arguments, "--out", tmp_path / "rates", status=2).stderr
        cqgen("calibrate", *arguments, "--writer", server.model(), "--out", tmp_path / "rates")
        assert (
            sound_set(tmp_path, server)["calibration"]
            == read_json(tmp_path / "rates" / "metrics.json")["calibrate"]
        )
        assert sound_set(tmp_path, server, "other", checker="another")["calibration"] is None


def test_stories_without_twins_are_refused(tmp_path):
    (tmp_path / "one.jsonl").write_text(load_stories("starter:test")[0].model_dump_json())
    with pytest.raises(InputError, match="needs twins"):
        calibrate(CalibrateSettings(stories=str(tmp_path / "one.jsonl")), tmp_path / "run")


@pytest.mark.parametrize("sources", [CalibrateSettings().stories, ("starter:validation", "starter:test")])
def test_the_starter_set_takes_every_defect_with_no_writer_and_no_hint(sources):
    stories = load_together(sources)
    assert len(sites(stories, 40, 0)) == 120
    lines = {(row["statement"], row["attitude"]): row["line"] for row in read_rows(OUTRIGHT)}
    for site in sites(stories, 1000, 0):
        case = planted(site, lines[site.value.statement, site.value.attitude])
        removed = len(site.value.evidence) if site.kind == "missing" else -1
        assert len(case.turns) == len(site.story.turns) - removed
        assert not any(value.evidence or value.checks for value in case.values)


def test_a_checker_is_not_calibrated_on_what_it_was_trained_on(tmp_path):
    with pytest.raises(InputError, match="trained on 97 of these stories' statements"):
        calibrate(CalibrateSettings(stories="starter:train"), tmp_path / "run")
