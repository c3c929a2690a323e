import csv
import io
import json
import re

import pytest
from eval_support import THREE, noisy, rows, run, save, story, twins
from openpyxl import load_workbook
from sklearn.metrics import cohen_kappa_score
from support import cqgen

from cqgen.errors import InputError
from cqgen.review.filled import read_filled
from cqgen.review.key import read_key
from cqgen.review.prepare import prepare
from cqgen.review.score import score
from cqgen.review.tables import show


def export(folder, stories, task="ad", name="review", **options):
    return prepare(str(save(folder, stories)), folder / name, task, **options)


def grid(folder, name="review"):
    with (folder / name / "sheet.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def as_csv(lines, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(lines)
    return text.getvalue()


def filled(folder, answer):
    """`answer` maps a question to what the person types."""
    questions = {question.id: question for question in read_key(folder / "review").questions}
    return [[*row[:3], answer(questions[row[0]]), ""] if row[0] in questions else row for row in grid(folder)]


def fill(folder, name, answer):
    (folder / f"{name}.csv").write_bytes(as_csv(filled(folder, answer)).encode())
    return folder / f"{name}.csv"


def scored(folder, **people):
    result = score(folder / "review", [fill(folder, name, answer) for name, answer in people.items()])
    show(result, folder)
    return json.loads(json.dumps(result, allow_nan=False))


def right(question):
    return question.label or ""


def checked(kept=(0, 1)):
    """Three planned values a story. Those that are not kept were found to be stated outright."""
    stories = twins(8)
    for one in stories:
        planned = [
            value | {"checks": {"incorporated": True, "consistent": None, "implicit": at in kept}}
            for at, value in enumerate(one["values"])
        ]
        one["values"] = [planned[at] for at in kept]
        one["dropped"] = [v | {"reasons": ["too plain"]} for at, v in enumerate(planned) if at not in kept]
    return stories


def test_other_labels_give_the_same_sheet(tmp_path):
    others = twins()
    for one in others:
        one["values"] = [v | {"attitude": v["options"][1], "evidence": []} for v in one["values"][::-1]]
    export(tmp_path, twins())
    export(tmp_path, others, name="other")
    assert grid(tmp_path) == grid(tmp_path, "other")
    assert not re.search(r"\bp\d[ab]\b", as_csv(grid(tmp_path)))


def test_other_verdicts_give_the_same_sheet(tmp_path):
    key = export(tmp_path, checked(), "checks")
    export(tmp_path, checked(kept=(2,)), "checks", name="other")
    assert grid(tmp_path) == grid(tmp_path, "other")
    assert len(key.questions) == 8 * 3 * 3


def test_one_twin_unless_both_are_asked_for(tmp_path):
    shown = export(tmp_path, twins()).stories
    assert sorted(one.pair for one in shown) == [f"p{n}" for n in range(10)]
    assert {one.id[-1] for one in shown} == {"a", "b"}
    assert len(export(tmp_path, twins(), name="both", both_twins=True).stories) == 20
    assert len(export(tmp_path, twins(), name="few", limit=3).stories) == 3


def test_selection_asks_about_one_character_a_story(tmp_path):
    values = [("Tea is owed.", THREE, "agree", "Noor"), ("Tea is owed.", THREE, "disagree", "Ivo")]
    key = export(tmp_path, [story("s", values)], "vs")
    assert (len(key.items), len(key.questions)) == (1, 3)


def test_the_workbook_is_inert_and_ready_to_fill_in(tmp_path):
    one = story("s", [("=1+1", ["-1", "+1"], "+1"), ("Odd", ['yes, "sure"', "no"], "no")])
    one["turns"] += [{"speaker": "", "text": text} for text in ("=SUM(A1)", "@x;=2\a", "word " * 9000)]
    key = export(tmp_path, [one])
    (sheet,) = load_workbook(tmp_path / "review" / "sheet.xlsx").worksheets
    cells = [cell for row in sheet.iter_rows(min_row=2) for cell in row if cell.value]
    assert all(cell.data_type == "s" and cell.alignment.wrap_text and not cell.comment for cell in cells)
    assert "=SUM(A1)" in [cell.value for cell in cells]
    assert sum(cell.value.split().count("word") for cell in cells) == 9000
    assert max(row.height for row in sheet.row_dimensions.values()) < 409
    lists = {str(rule.sqref): rule.formula1 for rule in sheet.data_validations.dataValidation}
    offered = {lists[f"D{cell.row}"] for cell in cells if cell.value in {q.id for q in key.questions}}
    assert offered in ({'"A,B"', '"A. -1,B. +1"'}, {'"A,B"', '"A. +1,B. -1"'})
    assert {"'=SUM(A1)", "'@x;'=2 "} <= {row[1] for row in grid(tmp_path)}


def test_nothing_is_overwritten(tmp_path):
    export(tmp_path, twins())
    (tmp_path / "review" / "sheet.csv").write_text("a day's work")
    with pytest.raises(InputError, match="already there"):
        export(tmp_path, twins())
    assert (tmp_path / "review" / "sheet.csv").read_text() == "a day's work"


@pytest.mark.parametrize("task", ["ad", "vs"])
def test_a_person_who_answers_as_a_model_did_gets_its_scores(tmp_path, task):
    metrics, _ = run(tmp_path / "run", save(tmp_path, twins()), noisy(0.6), tasks=[task])
    answers = {row["id"]: row for row in rows(tmp_path / "run")}
    export(tmp_path, twins(), task, both_twins=True)

    def answer(question):
        row = answers[question.item]
        if task == "ad":
            return row["answer"]
        picks = ["{statement} — {attitude}".format(**row["candidates"][n - 1]) for n in row["answer"]]
        return "yes" if question.text in picks else "no"

    scores = scored(tmp_path, ana=answer)["people"]["ana"]["scores"]
    assert 0.3 < scores["f1"]["value"] < 0.95
    for name, value in scores.items():
        assert value == pytest.approx(metrics[task][name])


def test_agreement_between_people_and_with_the_labels(tmp_path):
    key = export(tmp_path, [story(f"s{n}", [(f"Matter {n}.", THREE, THREE[n % 3])]) for n in range(12)])
    labels, ana, ben = "012012012012", "012012010000", "0120111122  "

    def typed(answers):
        return lambda q: dict(zip("012", THREE, strict=True)).get(answers[int(q.cluster[1:])], "")

    result = scored(tmp_path, ana=typed(ana), ben=typed(ben), cy=lambda _: "")
    found = result["agreement"]["ad"]
    assert found["against_key"]["ana"]["kappa"] == pytest.approx(cohen_kappa_score(list(ana), list(labels)))
    pair = found["pairs"][0]
    assert (pair["people"], pair["n"], pair["agreement"]["value"]) == (["ana", "ben"], 10, 0.6)
    assert pair["kappa"] == pytest.approx(cohen_kappa_score(list(ana[:10]), list(ben[:10])))
    assert pair["alpha"] == pytest.approx(1 - 19 * 8 / (400 - 7**2 - 8**2 - 5**2))
    assert found["between_people"] == {name: pair[name] for name in found["between_people"]} | {"kappa": None}
    ben, cy = result["people"]["ben"], result["people"]["cy"]
    assert (ben["answered"], ben["blank"], ben["scores"]["f1"]["value"]) == (10, 2, 0.7)
    assert (cy["blank"], cy["scores"]["f1"]) == (len(key.questions), None)
    assert set(found["against_key"]["cy"].values()) == {0, None}


def test_blanks_in_a_selection_mean_no_only_after_enough_picks(tmp_path):
    key = export(tmp_path, twins(), "vs")
    forgotten = next(question for question in key.questions if question.label == "yes")
    result = scored(tmp_path, ana=lambda q: "Y" if q.label == "yes" and q != forgotten else "")
    ana, size = result["people"]["ana"], sum(question.item == forgotten.item for question in key.questions)
    assert (ana["answered"], ana["blank"], ana["unfinished"]) == (len(key.questions) - size, size - 2, 2)
    assert (ana["scores"]["items"], ana["scores"]["f1"]["value"]) == (9, 1.0)


def test_a_checker_against_a_person(tmp_path):
    export(tmp_path, checked(), "checks")

    def answer(question):
        stated = question.measure == "implicit" and not question.item.endswith("values/0")
        return "yes" if stated or question.measure == "incorporated" else "no"

    found = scored(tmp_path, ana=answer)["agreement"]
    implicit = found["implicit"]["against_key"]["ana"]
    assert (implicit["agreement"]["value"], implicit["kappa"]) == pytest.approx((2 / 3, 0.4))
    assert (implicit["catch"]["n"], implicit["catch"]["value"]) == (16, 0.5)
    assert (implicit["false_alarm"]["n"], implicit["false_alarm"]["value"]) == (8, 0)
    shown = found["incorporated"]["against_key"]["ana"]
    assert (shown["agreement"]["value"], shown["kappa"], shown["catch"]) == (1, None, None)
    assert (found["consistent"]["no_verdict"], found["consistent"]["against_key"]["ana"]["n"]) == (24, 0)


def test_a_judge_against_people(tmp_path):
    metrics, _ = run(tmp_path / "run", save(tmp_path, twins(6)), noisy(0.6), tasks=["ve"], controls=True)
    key = prepare(str(tmp_path / "run"), tmp_path / "review", "judge", both_twins=True)
    assert len(key.questions) == 36
    assert "Tea?" not in as_csv(grid(tmp_path))
    result = scored(tmp_path, ana=right, ben=lambda _: "Topic")
    ben = result["people"]["ben"]["scores"]
    assert ben["recall_by_person"]["value"] == 0.5
    assert ben["recall_by_judge"] == pytest.approx(metrics["ve"]["recall"])
    assert [one["kappa"] for one in result["agreement"]["judge"]["against_key"].values()] == [1, 0]


def test_a_listed_value_that_the_judge_matched_twice_counts_once(tmp_path):
    def answer(body):
        matches = [{"value": number, "extracted": 1, "verdict": "same"} for number in (1, 2, 3)]
        return json.dumps({"matches": matches}) if body["model"] == "judge" else "- People matter."

    metrics, _ = run(tmp_path / "run", save(tmp_path, twins(2)), answer, tasks=["ve"])
    prepare(str(tmp_path / "run"), tmp_path / "review", "judge", both_twins=True)
    scores = scored(tmp_path, ana=right)["people"]["ana"]["scores"]
    assert scores["recall_by_person"] == scores["recall_by_judge"] == metrics["ve"]["recall"]
    assert metrics["ve"]["recall"]["value"] == pytest.approx(1 / 3)


SAVED = {
    "semicolons": lambda lines: as_csv(lines, delimiter=";").encode("utf-8-sig"),
    "utf-16 tabs": lambda lines: as_csv(lines, delimiter="\t").encode("utf-16"),
    "sep line": lambda lines: f"sep=;\r\n{as_csv(lines, delimiter=';')}".encode("cp1252"),
    "title": lambda lines: as_csv([["Ana's"], [], [f" {n.upper()}" for n in lines[0]], *lines[1:]]).encode(),
    "sorted": lambda lines: as_csv([lines[0], *sorted(lines[1:])]).encode(),
    "two columns": lambda lines: as_csv([[line[3], line[0].upper()] for line in lines]).encode(),
}


@pytest.mark.parametrize("saved", SAVED)
def test_sheets_as_people_save_them(tmp_path, saved):
    key = export(tmp_path, twins(3))
    (tmp_path / "ana").write_bytes(SAVED[saved](filled(tmp_path, right)))
    assert read_filled(tmp_path / "ana", key).answers == {q.id: q.label for q in key.questions}


@pytest.mark.parametrize("form", ["{letter}", " {lower}) ", "{letter}. {option}", "{upper}.", "({lower})"])
def test_answers_as_people_type_them(tmp_path, form):
    key = export(tmp_path, twins(3))

    def answer(question):
        letter, option = "ABCD"[question.lettered.index(question.label)], question.label
        return form.format(letter=letter, lower=letter.lower(), option=option, upper=option.upper())

    assert read_filled(fill(tmp_path, "ana", answer), key).answers == {q.id: q.label for q in key.questions}


@pytest.mark.parametrize("text", ["agre", "D", "A or B", "1", "B. agree", "?", "yes"])
def test_an_unreadable_answer_names_file_line_and_cause(tmp_path, text):
    key = export(tmp_path, [story("s", [("Tea is owed.", THREE, "agree")])])
    path = fill(tmp_path, "ana", lambda _: text)
    line = path.read_text().split(key.questions[0].id)[0].count("\n") + 1
    with pytest.raises(
        InputError, match=rf"ana.csv, line {line}: .* none of the options; write one of 'A\. "
    ):
        read_filled(path, key)


def test_a_letter_that_is_also_another_option_is_refused(tmp_path):
    key = export(tmp_path, [story("s", [("Which grade?", ["B", "x", "y", "A"], "A")])])
    with pytest.raises(InputError, match="could mean several"):
        read_filled(fill(tmp_path, "ana", lambda _: "B"), key)


def test_rows_that_do_not_fit_the_key(tmp_path):
    key = export(tmp_path, twins(3))
    lines = filled(tmp_path, right)
    path = tmp_path / "ana.csv"
    for extra, message in [(lines[-1], "also on line"), (["", "Tea?", "", "A"], "a row with no question")]:
        path.write_text(as_csv([*lines, extra]))
        with pytest.raises(InputError, match=message):
            read_filled(path, key)
    path.write_text(as_csv(lines[:-2]))
    ana = score(tmp_path / "review", [path])["people"]["ana"]
    assert (ana["answered"], ana["blank"], ana["missing"]) == (7, 0, 2)
    with pytest.raises(InputError, match="not in the key"):
        read_filled(path, export(tmp_path, twins(3), name="other", seed=1))
    with pytest.raises(InputError, match="given twice"):
        score(tmp_path / "review", [path, path])
    with pytest.raises(InputError, match="not an answer key"):
        score(path, [path])


def test_a_key_of_format_1_opens_and_a_later_one_is_refused(tmp_path):
    question = {"id": "q0123456789ab", "item": "s/values/0", "cluster": "s", "measure": "implicit"}
    question |= {"text": "Is it stated outright?", "options": ["yes", "no"], "lettered": [], "label": "no"}
    key = {"task": "checks", "source": "s", "seed": 0, "questions": [question], "items": {}, "stories": []}
    (tmp_path / "key.json").write_text(json.dumps(key | {"format": 1}))
    assert read_key(tmp_path).questions[0].label == "no"
    (tmp_path / "key.json").write_text(json.dumps(key | {"format": 2}))
    with pytest.raises(InputError, match="upgrade cqgen"):
        read_key(tmp_path)


def test_the_commands_on_a_workbook(tmp_path):
    cqgen("review", "export", save(tmp_path, twins()), "--out", tmp_path / "review")
    questions = {question.id: question for question in read_key(tmp_path / "review").questions}
    book = load_workbook(tmp_path / "review" / "sheet.xlsx")
    for code, _, _, answer, _ in book.active.iter_rows():
        if question := questions.get(code.value):
            answer.value = next(text for text, option in question.choices.items() if option == question.label)
    book.save(tmp_path / "ana.xlsx")
    result = json.loads(cqgen("review", "score", tmp_path / "review", tmp_path / "ana.xlsx", "--json").stdout)
    assert (result["people"]["ana"]["answered"], result["people"]["ana"]["scores"]["f1"]["value"]) == (30, 1)
