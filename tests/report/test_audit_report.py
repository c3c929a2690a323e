import pytest

from cqgen.data.stories import load_stories
from cqgen.report.render.terminal import show
from cqgen.settings import StageSettings
from cqgen.stats.shortcuts import audit
from cqgen.store.runs import open_run
from cqgen.store.storage import write_json


@pytest.mark.parametrize("size", [4, 40])
def test_a_generation_run_shows_its_audit(tmp_path, capsys, size):
    with open_run(tmp_path, "generate", StageSettings(), {}):
        found = audit(load_stories("starter:test")[:size])
        write_json(tmp_path / "metrics.json", {"generate": {"shortcuts": found}})
    show(tmp_path)
    printed = capsys.readouterr().out
    assert "commonest relation word" in printed
    assert ("too small to audit" in printed, "hedges" in printed) == (size == 4, size == 40)
