import csv
import io
import json
from contextlib import suppress

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from cqgen.data.files import documents, tables
from cqgen.data.files.tables import read_mapping, read_rows
from cqgen.errors import InputError

ROWS = [{"name": "Zoë, at the café", "kind": "it’s one"}, {"name": 'The "other"', "kind": "two"}]
CSV = 'name,kind\n"Zoë, at the café",it’s one\n"The ""other""",two\n'


@pytest.fixture(scope="module")
def write(tmp_path_factory):
    def write(content):
        path = folder / "file.dat"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    folder = tmp_path_factory.mktemp("tables")
    return write


def read(path):
    return read_rows(path, {"name": ["title", "label"], "kind": []})


def table(rows, separator=","):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([["name", "kind"], *(row.values() for row in rows)])
    return text.getvalue()


def workbook(**sheets):
    from openpyxl import Workbook

    book, data = Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(data)
    return data.getvalue()


FORMS = {
    "csv": CSV,
    "tsv": table(ROWS, "\t"),
    "sep line": "sep=;\r\n" + table(ROWS, ";"),
    "bom": CSV.encode("utf-8-sig"),
    "utf-16": CSV.encode("utf-16"),
    "cp1252": CSV.encode("cp1252"),
    "cr": CSV.replace("\n", "\r"),
    "title": "Survey: wave 7, final\n\n" + CSV + ",\n\n",
    "header": CSV.replace("name,kind", " Title , KIND"),
    "index column": "".join(f"{n or ''},{line}\n" for n, line in enumerate(CSV.splitlines())),
    "json": json.dumps(ROWS, indent=2),
    "jsonl": "\n\n".join(map(json.dumps, ROWS)),
    "wrapped": json.dumps({"version": 1, "items": ROWS}),
    "keyed": json.dumps({"Q1": ROWS[0], "Q2": ROWS[1]}),
    "yaml": "# a comment\n" + yaml.safe_dump(ROWS),
    "wrapped yaml": yaml.safe_dump({"items": ROWS}),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_rows(write, form):
    assert [row.cells for row in read(write(FORMS[form]))] == ROWS


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1252", "Le garçon préfère la crème; ¿mañana? Größe"),
        ("cp1251", "Дети должны заботиться о своих пожилых родителях и помогать им"),
        ("gb18030", "成年子女应该在家里亲自照顾年迈的父母，这是他们的责任"),
    ],
)
def test_a_legacy_encoding_is_read_with_a_warning(write, capsys, encoding, text):
    assert read(write(f"name,kind\n{text},x\n".encode(encoding)))[0].text("name") == text
    assert "is not UTF-8 and was read as" in capsys.readouterr().err


@pytest.mark.parametrize("text", ["a+AGE- ~{ab~}", "<meta charset='windows-1251'> é中", "é\u2028|;{中中é"])
@pytest.mark.parametrize("rows_before", [0, 1])
def test_utf8_is_never_taken_for_another_encoding(write, capsys, text, rows_before):
    content = "name,kind\n" + f"{'a' * 300_000},x\n" * rows_before + f"{text},x\n"
    assert read(write(content))[-1].text("name") == text
    assert not capsys.readouterr().err


def test_every_sheet_with_the_header_is_read(write):
    head = ["Name", "Kind"]
    rows = read(write(workbook(notes=[["hello"]], a=[["Title"], [], head, ["x", 1.0]], b=[head, ["y"]])))
    assert [(row.place, row.cells) for row in rows] == [
        ("sheet 'a' row 4", {"name": "x", "kind": "1"}),
        ("sheet 'b' row 2", {"name": "y", "kind": ""}),
    ]


def test_parquet(tmp_path):
    import pyarrow
    import pyarrow.parquet

    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(ROWS), tmp_path / "rows")
    assert [row.cells for row in read(tmp_path / "rows")] == ROWS


@pytest.mark.parametrize(
    ("content", "lines"),
    [
        ('Title\nname,kind\n"a\nb",c\n\nd,e\n', [3, 6]),
        (json.dumps(ROWS, indent=1), [2, 6]),
        (FORMS["jsonl"], [1, 3]),
        (FORMS["wrapped yaml"], [2, 4]),
    ],
)
def test_rows_know_their_lines(write, content, lines):
    assert [row.place for row in read(write(content))] == [f"line {line}" for line in lines]


def test_a_synonym_yields_to_the_name_itself(write):
    assert read(write("title,name,kind\na,b,c"))[0].cells == {"title": "a", "name": "b", "kind": "c"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("name,kind\na,b\nc, d,e\n", "line 3: 3 cells under a header of 2.*unquoted comma"),
        ("name,kind\na,\nc, d,\n", "line 3: .*unquoted comma"),
        ('name,kind\na,"b\nc,d\n', "line 2: a quoted cell does not close"),
        ("name,sort\na,b\n", "line 1: no 'kind' column"),
        ("title,label,kind\na,b,c\n", "'title' and 'label' both give 'name'"),
        ("name,kind\n", "has no rows"),
        (" \n", "is empty"),
        ('{"name": 1, "kind": 2}\n{"name": 1}', "line 2: no 'kind' key"),
        ('{"name": 1, "kind": 2}\n{"name": "to', "line 2: the file ends in the middle"),
        ('[{"name": 1, "kind": 2},\n', "the file ends in the middle"),
        ('{"name": 1, "name": 2, "kind": 3}', "line 1: the key 'name' is given twice"),
        (json.dumps({"name": "😀", "kind": 1}) + '\n{"name": "\\ud83d"}', "line 2: .*half a character"),
        ('{"name": 1, "kind": 2}\n{"name": 1 "kind": 2}', "line 2: correct this record's JSON"),
        ('{"name": 1, "kind": ' + "[" * 50 + "]" * 50 + "}", "line 1: .*nest more than 50"),
        ("[" * 100_000, "nest more than 50"),
        ("name,kind\né,é\n".encode() + b"\xe9,x", "line 3: .*save the file as UTF-8"),
        (b"PK\x03\x04junk", "not a readable xlsx"),
        (b"PAR1junk", "not a readable Parquet"),
        (b"\xd0\xcf\x11\xe0junk", "old or password-protected"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_faults_are_named(write, content, message):
    with pytest.raises(InputError, match=f"file.dat.*{message}"):
        read(write(content))


def test_size_limits(write, monkeypatch):
    monkeypatch.setattr(tables, "MAX_SHEET_CELLS", 3)
    with pytest.raises(InputError, match="more than 3 cells"):
        read(write(workbook(a=[["name", "kind"], [1, 2]])))
    monkeypatch.setattr(documents, "MAX_LINE_CHARS", 20)
    with pytest.raises(InputError, match="line 2: longer than 20"):
        read(write(CSV))
    monkeypatch.setattr(documents, "MAX_FILE_BYTES", 20)
    with pytest.raises(InputError, match="larger than the limit"):
        read(write(CSV))


def test_config_values_mean_what_they_say(write):
    text = "a: 1e-4\nb: no\nc: 010\nd: 1:30\ne: 2025-01-02\nf: false\ng:\nh: 10_000\non: -2.5\n"
    assert read_mapping(write(text.encode("utf-16"))) == {
        **{"a": 0.0001, "b": "no", "c": "010", "d": "1:30", "e": "2025-01-02"},
        **{"f": False, "g": None, "h": 10000, "on": -2.5},
    }
    assert read_mapping(write('{\n\t"a": 1e-4\n}')) == read_mapping(write("{a: 1e-4}")) == {"a": 0.0001}


def test_a_merged_key_may_be_overridden(write):
    config = read_mapping(write("a: &a {x: 1, y: 2}\nb: &b {<<: *a, x: 3}\nc: {<<: *b}"))
    assert config["b"] == config["c"] == {"x": 3, "y": 2}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a:\n  b: 1\n  b: 2", "line 3: the key 'b' is given twice"),
        ("a:\n\tb: 1", "line 2: .*indent with spaces"),
        ('a: "C:\\Users\\me"', "line 1: .*single quotes"),
        ("a: 1\nb: \x07", "line 2: remove the control character"),
        ("a: &a [*a]", "names no finished anchor"),
        ("a: " + "[" * 5000, "nest more than 50"),
        ("0: &0 x\n" + "".join(f"{n + 1}: &{n + 1} [{f'*{n},' * 9}]\n" for n in range(12)), "aliases expand"),
        ("a: 1\nb: " + "[" * 50 + "]" * 50 + "\nc: 2", "line 2: .*nest more than 50"),
        ("0: &0 x\n" + "".join(f"{n + 1}: &{n + 1} [*{n}]\n" for n in range(50)), "nest more than 50"),
        (
            "0: &0 {a: 1}\n" + "".join(f"{n + 1}: &{n + 1} {{<<: [{f'*{n},' * 9}]}}\n" for n in range(12)),
            "line 7: aliases expand",
        ),
        ("a: !!python/name:len", "line 1: not valid YAML"),
        ("a: 1\n---\nb: 2", "holds 2 documents"),
        ("- a", "holds no settings"),
    ],
    ids=lambda value: value[:20],
)
def test_config_faults_are_named(write, content, message):
    with pytest.raises(InputError, match=message):
        read_mapping(write(content))


CELL = st.text("ab ,;|\t\n\"'é中\u2028{:", max_size=8).map(lambda text: f"x{text}x")


@given(st.lists(st.tuples(CELL, CELL), min_size=1, max_size=4), st.sampled_from(",;\t|"))
def test_tables_round_trip(write, pairs, separator):
    rows = [{"name": name, "kind": kind} for name, kind in pairs]
    assert [row.cells for row in read(write(table(rows, separator)))] == rows


@given(st.sampled_from(list(FORMS.values())), st.integers(0, 120), st.integers(0, 9), st.binary(max_size=2))
def test_a_damaged_file_is_read_or_refused(write, content, at, cut, noise):
    data = content.encode() if isinstance(content, str) else content
    for reader in (read, read_mapping):
        with suppress(InputError):
            reader(write(data[:at] + noise + data[at + cut :]))
