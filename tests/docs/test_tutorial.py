"""The tutorial's commands, taken from its page and run by a shell.

Two things are swapped: a toy model with random weights stands in for the reader, and for its finder. So the
output that the page shows must be printed word for word up to the first command that loads a model. From
there on, the commands must succeed, and lead to a comparison of the whole test split.
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from cqgen.store.runs import read_manifest
from cqgen.store.storage import read_json

ROOT = Path(__file__).parents[2]
READER = "nli:MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"
WAITING = "# exits 75"


def steps():
    """Each `sh` block before the last section, with the `text` block that follows it, if one does."""
    page = (ROOT / "docs" / "tutorial.md").read_text().partition("## A real study")[0]
    blocks = [token for token in MarkdownIt().parse(page) if token.type == "fence"]
    for block, following in zip(blocks, [*blocks[1:], None], strict=True):
        if block.info == "sh":
            yield block.content, following.content if following and following.info == "text" else ""


def assert_shown(shown, printed):
    """The page's lines come in order in the output. Spacing and rules may differ, and […] marks a cut."""
    left = " ".join(printed.replace("─", " ").split())
    for line in shown.replace("[…]", "\n").replace("─", " ").splitlines():
        if words := " ".join(line.split()):
            assert words in left, printed
            left = left.partition(words)[2]


@pytest.mark.model
def test_the_tutorial_runs_from_survey_to_comparison(tiny_reader, tmp_path):
    (tmp_path / "docs").symlink_to(ROOT / "docs")
    prelude = f'cqgen() {{ "{sys.executable}" -m cqgen "$@"; }}\n'
    exact = True
    for commands, shown in steps():
        exact = exact and READER not in commands
        swapped = commands.replace(READER, f"nli:{tiny_reader}")
        swapped = swapped.replace("cqgen eval", f"cqgen eval --set finder=hf:{tiny_reader}")
        done = subprocess.run(
            ["bash", "-e", "-c", prelude + swapped],
            cwd=tmp_path,
            env=os.environ | {"COLUMNS": "100"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert done.returncode == (75 if WAITING in commands else 0), commands + done.stdout
        if exact:
            assert_shown(shown, done.stdout)

    runs = tmp_path / "runs" / "tutorial"
    comparison = read_json(runs / "compare" / "comparison.json")
    before, after = (run["config"]["model"]["adapter"] for run in comparison["runs"])
    assert (before, after) == (None, "runs/tutorial/sft/adapter")
    assert comparison["ad"]["items"] == 60 and comparison["ad"]["verdict"].startswith("AD F1")
    assert not any("training data" in note for note in comparison["notes"])
    assert {read_manifest(folder).status for folder in runs.iterdir()} == {"complete"}
