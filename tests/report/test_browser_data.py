"""What the story browser shows of a large run."""

from cqgen.report.document import Section
from cqgen.report.render.browser import browser_data
from cqgen.store.storage import write_rows


def test_pairs_are_shown_whole_up_to_the_limit_and_the_rest_are_counted(tmp_path, monkeypatch):
    monkeypatch.setattr("cqgen.report.render.browser.MAX_STORIES", 3)
    stories = [
        {"id": pair + twin, "pair": pair, "turns": [], "values": []} for twin in "ab" for pair in "pqr"
    ]
    write_rows(tmp_path / "stories.jsonl", stories)

    data = browser_data(Section("", tmp_path, "generate"))
    assert [[story["id"] for story in pair] for pair in data["pairs"]] == [["pa", "pb"], ["qa", "qb"]]
    assert data["omitted"] == 2
