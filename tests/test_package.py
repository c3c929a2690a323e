"""What an installed wheel holds, and how its command exits."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def test_the_wheel_holds_all_of_the_package_and_nothing_beside_it(tmp_path):
    source = tmp_path / "source"
    shutil.copytree(
        ROOT,
        source,
        symlinks=True,
        ignore=shutil.ignore_patterns(".*", "__pycache__", "runs", "build", "*.egg-info"),
    )
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, source],
        check=True,
        capture_output=True,
    )
    names = set(zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist())
    expected = {
        path.relative_to(source).as_posix() for path in (source / "cqgen").rglob("*") if path.is_file()
    }
    assert {name for name in names if ".dist-info/" not in name} == expected
    assert {"cqgen/configs/quickstart.yaml", "cqgen/data/starter/train.traces.jsonl"} <= names


@pytest.mark.vllm
def test_a_command_that_loaded_triton_exits_quietly():
    code = "import torch, triton; from cqgen.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", code, "--help"], capture_output=True, text=True, check=True)
    assert "leaked" not in done.stderr
