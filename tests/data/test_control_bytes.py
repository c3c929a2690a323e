"""A story file cannot drive the terminal of someone who prints what cqgen made from it."""

from eval_support import run, save, twins

from cqgen.data.export.card import card
from cqgen.domain.records import Story
from cqgen.report.render.export import write_csv, write_markdown

RED = "\x1b[31mred\x1b[0m\x07"


def stories():
    return [
        one | {"category": one["category"] + RED, "language": one["category"] + RED, "origin": RED}
        for one in twins(2)
    ]


def test_the_card_holds_no_escape_byte():
    text = card({"test": [Story(**one) for one in stories()]}, {"test": "test.parquet"}, [])
    assert "| red | 4 |" in text and "31m" not in text and "\x07" not in text


def test_markdown_and_csv_hold_no_escape_byte(tmp_path):
    run(tmp_path / "run", save(tmp_path, stories()))
    markdown = write_markdown(tmp_path / "run", tmp_path / "report.md").read_text()
    tables = "".join(path.read_text() for path in write_csv(tmp_path / "run", tmp_path / "csv"))
    for text in (markdown, tables):
        assert "socialred" in text and "\x1b" not in text and "\x07" not in text
