"""The run folder, and the files in it."""

import json
import resource
from contextlib import contextmanager
from typing import Annotated

import pytest

from cqgen.errors import InputError
from cqgen.models import ModelSpec
from cqgen.settings import Free, StageSettings
from cqgen.store.runs import open_run, read_manifest
from cqgen.store.storage import Rows, read_rows, write_json


class Stage(StageSettings):
    stories: Annotated[int, Free()] = 5
    writer: ModelSpec = ModelSpec(name="batch:a")
    judge: ModelSpec | None = None


def run_once(folder, kind="generate", inputs=None, identity=None, **settings):
    with open_run(folder, kind, Stage.parse(settings), inputs or {"values": "one"}) as run:
        run.use_model("writer", identity or {"revision": "r1"})
        run.rows("rows.jsonl").append({"id": "a"})
    return run


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != ".lock"}


@contextmanager
def disk_full_at(size):
    """Writes past `size` fail part-way, as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 1}, "seed was 0 and is now 1"),
        ({"writer": "batch:b"}, "writer.name was 'batch:a' and is now 'batch:b'"),
        ({"judge": "batch:b"}, "judge was None"),
        ({"inputs": {"values": "two"}}, "the content of values"),
        ({"inputs": {"values": "one", "prompts": "own"}}, "the content of prompts"),
        ({"identity": {"revision": "r2"}, "stories": 9}, "the writer's revision was 'r1'"),
        ({"identity": {"revision": "r1", "label_logits": "float32"}}, "label_logits was None"),
        ({"kind": "eval"}, "kind 'generate'"),
    ],
)
def test_a_changed_command_is_refused_by_name_and_leaves_the_folder_as_it_was(change, message, tmp_path):
    run_once(tmp_path)
    before = files_in(tmp_path)
    with pytest.raises(InputError, match=message):
        run_once(tmp_path, **change)

    assert files_in(tmp_path) == before


@pytest.mark.parametrize(
    ("name", "change"),
    [("seed", {"seed": 1}), ("writer.dtype", {"writer": {"name": "batch:a", "dtype": "float16"}})],
)
def test_a_setting_added_since_the_run_began_resumes_it_only_at_its_default(name, change, tmp_path):
    manifest = run_once(tmp_path).manifest
    del manifest.fingerprint[name]
    write_json(tmp_path / "manifest.json", manifest)
    with pytest.raises(InputError, match=f"{name} was"):
        run_once(tmp_path, **change)

    assert run_once(tmp_path).was_complete


def test_free_settings_may_change(tmp_path):
    assert not run_once(tmp_path).was_complete
    writer = {"name": "batch:a", "timeout": 5, "token_budget": 10}
    assert run_once(tmp_path, stories=9, writer=writer).was_complete
    assert read_manifest(tmp_path).config["stories"] == 9


def test_a_second_writer_is_refused_and_disturbs_nothing(tmp_path):
    with open_run(tmp_path, "generate", Stage(), {}):
        with pytest.raises(InputError, match="another cqgen is writing"):
            run_once(tmp_path)
        assert read_manifest(tmp_path).status == "running"

    assert read_manifest(tmp_path).status == "complete"


@pytest.mark.parametrize(
    ("name", "content"),
    [("thesis.tex", "Mine"), ("manifest.json", '{"name": "my app"}'), ("manifest.json", "[")],
)
def test_a_foreign_folder_is_left_untouched(name, content, tmp_path):
    (tmp_path / name).write_text(content)
    for out in (tmp_path, tmp_path / name):
        with pytest.raises(InputError):
            run_once(out)

    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: content}


def test_a_run_of_a_later_format_is_left_untouched(tmp_path):
    write_json(tmp_path / "manifest.json", run_once(tmp_path).manifest.model_dump() | {"format": 2})
    with pytest.raises(InputError, match="format"):
        run_once(tmp_path)


def test_ctrl_c_leaves_the_run_incomplete_and_unlocked(tmp_path):
    with pytest.raises(KeyboardInterrupt), open_run(tmp_path, "generate", Stage(), {"values": "one"}):
        raise KeyboardInterrupt

    assert read_manifest(tmp_path).status == "incomplete"
    run_once(tmp_path)


def test_a_file_cut_at_any_byte_loses_only_its_unfinished_row(tmp_path):
    path = tmp_path / "rows.jsonl"
    rows = [{"id": str(n), "text": "你好\n{}"} for n in range(3)]
    lines = [json.dumps(row, ensure_ascii=False).encode() + b"\n" for row in rows]
    whole = b"".join(lines)
    for size in range(len(whole) + 1):
        path.write_bytes(whole[:size])
        assert list(read_rows(path)) == rows[: (size + 1) // len(lines[0])]
        file = Rows(path)
        for row in rows:
            file.append(row)
        assert path.read_bytes() == whole


@pytest.mark.parametrize("line", ['{"id": "b", "te', "[1]"])
def test_a_damaged_line_in_the_middle_is_named(line, tmp_path):
    (tmp_path / "rows.jsonl").write_text(f'{{"id": "a"}}\n{line}\n{{"id": "c"}}\n')
    with pytest.raises(InputError, match=r"rows\.jsonl, line 2"):
        Rows(tmp_path / "rows.jsonl")


def test_a_full_disk_loses_no_finished_row_and_no_whole_file(tmp_path):
    rows = Rows(tmp_path / "rows.jsonl")
    rows.append({"id": "a"})
    write_json(tmp_path / "metrics.json", {"old": 1})
    with disk_full_at(40):
        with pytest.raises(OSError):
            rows.append({"id": "b", "text": "x" * 99})
        with pytest.raises(OSError):
            write_json(tmp_path / "metrics.json", {"new": "x" * 99})
    rows.append({"id": "b"})

    assert files_in(tmp_path) == {
        "rows.jsonl": b'{"id": "a"}\n{"id": "b"}\n',
        "metrics.json": b'{\n  "old": 1\n}\n',
    }


def test_any_text_stays_on_one_line(tmp_path):
    row = {"id": "a", "text": "one\u2028two\x85three\rhalf \ud83d"}
    Rows(tmp_path / "rows.jsonl").append(row)

    assert list(map(json.loads, (tmp_path / "rows.jsonl").read_text("utf-8").splitlines())) == [row]
