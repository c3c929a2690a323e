"""The headline of a generation run: labels kept of those planned, and one reason for each of the rest."""

import pytest
from eval_support import THREE

from cqgen.domain.records import Checks, Value
from cqgen.generate.checks.findings import CHECKS
from cqgen.generate.funnel import funnel
from cqgen.report.render.browser import browser_data
from cqgen.report.sections import sections_of
from cqgen.store.runs import Manifest
from cqgen.store.storage import write_json, write_rows

VERDICTS = ["yyyy"] * 4 + ["nnnn", "nyy?", "ynnn", "yyny", "yynn", "yyn?", "yyyn", "yyy?", "?nyy", "????"]
"""A value's four checks: passed, failed, or without a verdict."""


def value(verdicts):
    checks = {
        check: {"y": True, "n": False, "?": None}[one] for check, one in zip(CHECKS, verdicts, strict=True)
    }
    return Value(statement="It matters.", options=THREE, attitude="agree", checks=Checks(**checks))


def section(folder, kind="generate", keep="yyyy", verdicts=VERDICTS, unwritten=0, status="complete"):
    judged = [(value(one), one.startswith(keep)) for one in verdicts]
    story = {"id": "s", "turns": [], "values": [], "dropped": []}
    for one, kept in judged:
        story["values" if kept or kind == "check" else "dropped"].append(one.model_dump())
    write_rows(folder / "stories.jsonl", [story])
    write_json(folder / "metrics.json", {kind: funnel(judged, [value("????")] * unwritten)})
    write_json(folder / "manifest.json", Manifest(kind=kind, status=status, config={}, fingerprint={}))
    return sections_of(folder)[0]


FAILED = "2 missing from the story, 1 contradicted, 3 stated outright"
UNREAD = "1 not recovered by the blind reading, 3 with no verdict from the checker"


@pytest.mark.parametrize(
    ("run", "expected"),
    [
        (
            {"unwritten": 5},
            f"Kept 4 of 19 planned labels. Lost: 5 in stories that could not be written, {FAILED}, {UNREAD}.",
        ),
        (
            {"keep": "yyy"},
            f"Kept 6 of 14 planned labels. Lost: {FAILED}, 2 with no verdict from the checker. "
            "The blind reading did not recover 2 of those kept (--keep-unrecovered).",
        ),
        ({"kind": "check"}, f"Labels that passed every check: 4 of 14. The rest: {FAILED}, {UNREAD}."),
        ({"verdicts": ["yyyy"] * 2}, "Kept 2 of 2 planned labels."),
        ({"verdicts": ["????"]}, "Kept 0 of 1 planned labels. Lost: 1 with no verdict from the checker."),
    ],
)
def test_each_lost_label_has_one_reason(tmp_path, run, expected):
    assert section(tmp_path, **run).verdicts == [expected]


def test_a_growing_run_has_no_headline_from_its_earlier_size(tmp_path):
    assert section(tmp_path, status="waiting").verdicts == []


def test_the_browser_filters_by_the_headlines_reasons(tmp_path):
    assert [name for _, name in browser_data(section(tmp_path))["filters"]] == [
        "dropped labels (10)",
        "dropped: missing from the story (2)",
        "dropped: contradicted (1)",
        "dropped: stated outright (3)",
        "dropped: not recovered by the blind reading (1)",
        "dropped: with no verdict from the checker (3)",
    ]
