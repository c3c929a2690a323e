"""Flags come from the settings' declarations, and the released ones keep their names and meanings."""

import re
import shlex
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
import typer
from support import cqgen

from cqgen.cli import app
from cqgen.errors import InputError

JOBS = [
    "cqgen.experiment.stages.run_experiment",
    "cqgen.generate.pipeline.generate",
    "cqgen.generate.check.check",
    "cqgen.generate.calibration.calibrate.calibrate",
    "cqgen.eval.runner.evaluate",
    "cqgen.train.distill.distill",
    "cqgen.train.sft.train_sft",
    "cqgen.train.grpo.train_grpo",
]


class Reached(Exception):
    pass


@pytest.fixture
def settings_of(monkeypatch, tmp_path):
    """The settings that a command line hands to its job, with `config` as the text of c.yaml."""

    def stop(settings, out):
        raise Reached(settings)

    def read(line, config=""):
        Path("c.yaml").write_text(config)
        with pytest.raises(Reached) as reached:
            app([*shlex.split(line), "--out", "run"], standalone_mode=False)
        return reached.value.args[0].model_dump(mode="json")

    monkeypatch.chdir(tmp_path)
    for job in JOBS:
        monkeypatch.setattr(job, stop)
    return read


def at(settings, key):
    for part in key.split("."):
        settings = settings[part]
    return settings


def parameters(command, path=()):
    """A line for each argument and flag under `command`: its name, its type and any default."""
    context = command.make_context("cqgen", [], resilient_parsing=True)
    if hasattr(command, "list_commands"):
        for name in command.list_commands(context):
            yield from parameters(command.get_command(context, name), (*path, name))
        return
    for one in context.command.params:
        names = (
            [*one.opts, *one.secondary_opts] if one.param_type_name == "option" else [one.metavar or one.name]
        )
        # One that is given once may come to repeat, and a required one may become optional. Not the reverse.
        for kind in {one.bare_type(), re.sub(r"list\[(.*)]", r"\1", one.bare_type())}:
            line = " ".join([*path, "/".join(names), kind])
            yield from [line] if one.required else [line, f"{line} = {one.default or None}"]


def test_every_released_command_and_flag_is_still_there():
    released = Path(__file__).with_name("released_flags.txt").read_text().splitlines()
    assert set(released) - set(parameters(typer.main.get_command(app))) == set()


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("run --seed 4", {"seed": 4}),
        ("run gpu --seed 4 --set seed=5", {"seed": 5}),
        (
            "generate --stories 4 --values v.csv --regime random --regime category --language zh --votes 5",
            {"stories": 4, "values": "v.csv", "regime": ["random", "category"], "language": "zh", "votes": 5},
        ),
        ("generate --stories 2", {"twins": True, "require_recovered": True, "splits": {}, "ray": None}),
        (
            "generate --stories 2 --split --no-twins --keep-unrecovered",
            {
                "splits": {"train": 0.6, "validation": 0.1, "test": 0.3},
                "twins": False,
                "require_recovered": False,
            },
        ),
        (
            "generate --stories 2 --concurrency 3",
            {"writer.concurrency": 3, "writer.batch_size": 96, "checker.name": "builtin:reader"},
        ),
        (
            "generate --stories 2 --set writer=openai:w --concurrency 3",
            {"writer.concurrency": 3, "checker.name": "openai:w", "checker.concurrency": 3},
        ),
        ("check s --checker openai:c --limit 2", {"stories": "s", "checker.name": "openai:c", "limit": 2}),
        (
            "calibrate --stories a --stories b --defects 2 --concurrency 3",
            {"stories": ["a", "b"], "defects": 2, "votes": 1, "checker.concurrency": 3, "writer": None},
        ),
        (
            "eval s --model m --adapter a --task vs --task ad --shots 1 --hide-count --vs-formula paper",
            {
                "model.adapter": "a",
                "tasks": ["ad", "vs"],
                "shots": 1,
                "hide_count": True,
                "vs_formula": "paper",
            },
        ),
        (
            "eval s --model m --judge openai:j --concurrency 3 --set model.concurrency=2",
            {"model.concurrency": 2, "judge.concurrency": 3},
        ),
        (
            "eval s --model m --task global-mmlu --language sw,en --language de --shots 3 --dev d",
            {"task": "global-mmlu", "source": "s", "languages": ["de", "en", "sw"], "shots": 3, "dev": "d"},
        ),
        (
            "eval s --task rubric --replies r --judge openai:j --concurrency 3",
            {"model": None, "replies": "r", "judge.concurrency": 3, "arbiter": None},
        ),
        ("distill s --teacher t --concurrency 3 --task vs", {"teacher.concurrency": 3, "tasks": ["vs"]}),
        (
            "train sft a b --model m --adapter d --answers-only --validation v --epochs 0.5",
            {
                "data": ["a", "b"],
                "model.adapter": "d",
                "answers_only": True,
                "validation": "v",
                "epochs": 0.5,
            },
        ),
        ("train sft a --model nli:m", {"epochs": 1, "learning_rate": 4e-4}),
        ("train grpo a --model m --mode reason", {"stories": ["a"], "mode": "reason", "learning_rate": 2e-5}),
    ],
)
def test_a_flag_sets_its_key(settings_of, line, expected):
    settings = settings_of(line)
    assert {key: at(settings, key) for key in expected} == expected


def test_a_flag_wins_over_the_config_only_where_it_is_given(settings_of):
    config = """
    model: {name: m, concurrency: 2}
    judge: {name: j, concurrency: 2}
    controls: true
    seed: 7
    limit: 9
    """
    settings = settings_of("eval s --config c.yaml --seed 0 --concurrency 5", config)
    keys = ("controls", "limit", "seed", "model.concurrency", "judge.concurrency")
    assert [at(settings, key) for key in keys] == [True, 9, 0, 5, 2]


def test_a_config_may_name_the_companion(settings_of):
    config = "{task: msqa, model: m, judge: j}"
    assert settings_of("eval s --config c.yaml --samples 2", config)["samples"] == 2


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("generate", "--stories is missing"),
        ("train sft s", "--model is missing"),
        ("distill s --concurrency 2", "--teacher is missing"),
        ("generate --stories 2 --values a --values b", "one --values, not a and b"),
        ("eval s --model m --language en", "--language does not apply to task ad"),
        ("eval s --model m --task msqa --task ad", "Run it by itself"),
        ("eval s --task rubric --replies r --judge j --adapter a", "model.name"),
        ("eval s --model m --mode guess", "mode: Input should be 'score'"),
    ],
)
def test_a_wrong_line_names_the_fix(settings_of, line, cause):
    with pytest.raises(InputError, match=cause):
        settings_of(line)


def test_the_version_is_printed():
    assert cqgen("--version").stdout == f"cqgen {version('cqgen')}\n"


def test_the_list_of_commands_imports_no_settings():
    code = (
        "import sys; from cqgen.cli import app; app(['--help'], standalone_mode=False); print(*sys.modules)"
    )
    words = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "calibrate" in words and "cqgen.settings" not in words
