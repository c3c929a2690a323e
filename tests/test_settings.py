"""A setting is declared once: its flag, key, resume check and row in the docs all follow."""

import runpy
from pathlib import Path
from typing import Annotated, Literal

import pytest
import typer
from eval_support import again, perfect, save, twins
from pydantic import Field
from support import serve
from typer.testing import CliRunner

from cqgen import api
from cqgen.cli.common import Out, with_settings
from cqgen.eval.results import compare
from cqgen.report.tables.evaluation import describe
from cqgen.settings import Compared, Flag, ForTask, Free, Source
from cqgen.store.runs import Changed, read_manifest

REFERENCE = runpy.run_path(str(Path(__file__).parents[1] / "docs" / "make_settings.py"))


class Wider(api.EvalSettings):
    """Three new settings. Nothing else knows of them."""

    tone: Annotated[Literal["warm", "cold"], Flag(), ForTask("vs"), Compared()] = "warm"
    """How the question is put.
    A detail for the docs."""
    whisper: Annotated[bool, Flag()] = False
    """Ask quietly."""
    pace: Annotated[int, Free()] = Field(1, ge=1)
    """Alters no row."""


@pytest.fixture
def command():
    app = typer.Typer(callback=lambda: None)

    @with_settings(app, f"{__name__}:Wider")
    def evaluate(settings, out: Out):
        api.evaluate(settings, out)

    return lambda *words: CliRunner().invoke(app, ["evaluate", *map(str, words)], catch_exceptions=False)


def test_a_new_setting_gets_its_help_and_its_row_in_the_docs(command):
    text = " ".join(command("--help").output.split())
    assert "--tone warm|cold How the question is put. Default: warm. --whisper Ask quietly." in text
    assert "--pace" not in text
    table = REFERENCE["section"]("eval", Wider)
    assert "| `tone` | `--tone` | `warm` | How the question is put. A detail for the docs. Values:" in table
    assert "| `pace` |  | `1` | Alters no row. | yes |" in table


def test_a_new_setting_is_read_recorded_and_checked(command, tmp_path, monkeypatch):
    source, config = save(tmp_path, twins(2)), tmp_path / "c.yaml"
    old, new = tmp_path / "old", tmp_path / "new"
    config.write_text("pace: 2")
    with serve(perfect) as server:
        again(old, source, server)
        line = [source, "--model", server.model(), "--tone", "cold", "--whisper", "--out", new]
        command(*line, "--config", config)
        manifest = read_manifest(new)
        assert [manifest.config[key] for key in ("tone", "whisper", "pace")] == ["cold", True, 2]
        assert "The setting tone has no effect: it applies to task vs." in manifest.notes
        assert describe(manifest.config).endswith("mode reason, whisper")

        command(*line, "--set", "pace=3")
        assert read_manifest(new).config["pace"] == 3
        with pytest.raises(Changed, match="tone was 'cold' and is now 'warm'"):
            command(*line, "--set", "tone=warm")

    monkeypatch.setattr(compare, "EvalSettings", Wider)
    notes = api.compare([old, new], tmp_path / "compare")["notes"]
    assert any("differ in tone (old: warm, new: cold)" in note for note in notes)


def test_a_new_source_of_stories_is_found():
    class Validated(api.DistillSettings):
        held_out: Annotated[tuple[str, ...], Source()] = ()

    assert Validated(stories="a", teacher="m", held_out=("b", "c")).sources() == ["a", "b", "c"]


def test_the_reference_is_current():
    assert REFERENCE["PAGE"].read_text() == REFERENCE["page"](), "run python docs/make_settings.py"


def test_every_setting_has_help_and_every_public_class_a_section():
    shapes = REFERENCE["SECTIONS"].values()
    fields = [(name, field) for shape in shapes for name, field in shape.model_fields.items()]
    assert {name for name, field in fields if not field.description} <= {"task"}
    assert {getattr(api, name) for name in api.__all__ if name.endswith("Settings")} <= set(shapes)
