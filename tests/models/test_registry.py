"""Backends are known by what they can do, so a new one is one file and one line of registration."""

import ast
import subprocess
import sys
from pathlib import Path
from typing import get_args

import pytest
from eval_support import THREE, rows, story

from cqgen.errors import InputError
from cqgen.eval.runner import evaluate
from cqgen.eval.settings import EvalSettings
from cqgen.models import ModelSpec
from cqgen.models.backends import BACKENDS, Capability
from cqgen.store.runs import read_manifest
from cqgen.store.storage import write_rows
from cqgen.train.settings import DistillSettings, SftSettings

PACKAGE = Path(__file__).parents[2] / "cqgen"
CLASSES = {path.partition(":")[2] for path, _ in BACKENDS.values()} | {"RayBackend"}


def register(monkeypatch, *capabilities):
    monkeypatch.setitem(BACKENDS, "toy", ("toy_backend:ToyBackend", set(capabilities)))


@pytest.mark.parametrize(
    ("capabilities", "mode"), [(["write_text"], "reason"), (["write_text", "score_exactly"], "score")]
)
def test_a_new_backend_is_evaluated_in_the_mode_that_it_can_do(monkeypatch, tmp_path, capabilities, mode):
    register(monkeypatch, *capabilities)
    attitudes = [THREE[0], THREE[0], THREE[0], THREE[2]]
    stories = [story(f"s{n}", [(f"Matter {n}.", THREE, attitude)]) for n, attitude in enumerate(attitudes)]
    write_rows(tmp_path / "stories.jsonl", stories)
    settings = EvalSettings(stories=str(tmp_path / "stories.jsonl"), model="toy:A")

    assert settings.chosen_mode == mode
    assert evaluate(settings, tmp_path / "out")["ad"]["items"] == 4
    answers = rows(tmp_path / "out", "predictions.jsonl")
    assert [row["answer"] for row in answers] == [row["shown"][0] for row in answers]
    assert read_manifest(tmp_path / "out").models == {"model": {"backend": "toy", "model": "A"}}


def test_a_new_backend_is_refused_the_roles_that_it_cannot_play(monkeypatch):
    register(monkeypatch, "write_text")
    assert DistillSettings.parse({"stories": "-", "teacher": "toy:A"}).teacher.target == "A"
    with pytest.raises(InputError, match="toy:A cannot be trained"):
        SftSettings.parse({"data": "-", "model": "toy:A"})
    register(monkeypatch)
    with pytest.raises(InputError, match="writes no traces"):
        DistillSettings.parse({"stories": "-", "teacher": "toy:A"})


@pytest.mark.parametrize("chosen", ["hf", "vllm"])
def test_a_bare_name_can_do_what_the_chosen_backend_can(monkeypatch, chosen):
    monkeypatch.setattr(ModelSpec, "backend", chosen)
    assert {one for one in get_args(Capability) if ModelSpec(name="org/name").can(one)} == BACKENDS[chosen][1]


def test_settings_are_read_without_loading_any_backend(tmp_path):
    # Where vLLM is installed, choosing a bare name's backend imports torch.
    (tmp_path / "vllm.py").touch()
    modules = {"torch", "openai", *(path.partition(":")[0] for path, _ in BACKENDS.values())}
    code = (
        "import sys; sys.path.append(sys.argv[1]); from cqgen.experiment.settings import *; "
        "stages_of(ExperimentSettings.parse(read_config('quickstart') | {'model': 'org/name'}), Path()); "
        "print(*sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code, tmp_path], capture_output=True, text=True, check=True)
    assert modules & set(done.stdout.split()) == set()


def lines_that_ask(source):
    """The lines of `source` that could tell one backend from another."""

    def names_one(node):
        texts = (part.value for part in ast.walk(node) if isinstance(part, ast.Constant))
        return any(str(text).partition(":")[0] in BACKENDS for text in texts)

    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Attribute(attr=name) | ast.Name(id=name) | ast.alias(name=name):
                found = name in {"backend", "named_backend", "BACKENDS", *CLASSES}
            case ast.Compare() | ast.MatchValue() | ast.Call(func=ast.Attribute(attr="startswith")):
                found = names_one(node)
            case _:
                found = False
        if found:
            yield node.lineno


@pytest.mark.parametrize(
    "line",
    [
        "spec.backend",
        "isinstance(it, HttpBackend)",
        "spec.name.startswith('nli:')",
        "head in ('hf', 'vllm')",
        "from cqgen.models.backends import BACKENDS",
    ],
)
def test_the_search_finds_each_way_to_ask(line):
    assert list(lines_that_ask(line)) == [1]


def test_nothing_outside_models_asks_which_backend_it_has():
    # data/ lies below models/ and cannot see a backend. Its `hf` is a format of export.
    paths = [
        path for path in PACKAGE.rglob("*.py") if path.relative_to(PACKAGE).parts[0] not in ("models", "data")
    ]
    found = [f"{path}:{line}" for path in paths for line in lines_that_ask(path.read_text())]
    assert paths and found == [], "ask spec.can(...) instead"


def test_only_known_capabilities_are_stated_or_asked_for():
    asked = {
        node.args[0].value
        for path in PACKAGE.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Call)
        and getattr(node.func, "attr", None) == "can"
        and isinstance(node.args[0], ast.Constant)
    }
    stated = {one for _, capabilities in BACKENDS.values() for one in capabilities}
    assert asked == stated == set(get_args(Capability))
