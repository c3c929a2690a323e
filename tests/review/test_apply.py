"""`review apply`, from filled sheets to the exported card."""

import csv
import json
import shutil
from pathlib import Path

import pytest
from eval_support import FOUR, THREE, save, story, twins
from markdown_it import MarkdownIt
from openpyxl import load_workbook
from support import cqgen

from cqgen.data.export.card import card
from cqgen.data.stories import load_stories
from cqgen.domain.records import NOT_SHOWN
from cqgen.errors import InputError
from cqgen.review.apply import apply
from cqgen.review.filled import read_filled
from cqgen.review.key import read_key
from cqgen.review.prepare import prepare
from cqgen.review.questions import KIND, NAME
from cqgen.review.reviewers import kind_of
from cqgen.review.rule import Rule
from cqgen.review.score import score
from cqgen.review.tables import show, show_applied

V1 = Path(__file__).parents[1] / "formats" / "v1"
AGREE, NEITHER, DISAGREE = THREE
TEA = "Tea is owed."


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def export(stories, task="ad", out="review", **options):
    return prepare(str(save(Path(), stories)), Path(out), task, **{"both_twins": True} | options)


def tea(name="s", attitude=AGREE, **fields):
    return story(name, [(TEA, THREE, attitude)], **fields)


def fill(name, answers, comments=None, kind="person", signed="", review="review"):
    """`answers` is by item, or a function of the question. `comments` is by item or by a row's text."""
    questions = {question.id: question for question in read_key(Path(review)).questions}
    with Path(review, "sheet.csv").open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    for row in rows:
        if question := questions.get(row[0]):
            row[3] = answers(question) if callable(answers) else answers.get(question.item, "")
        else:
            row[3] = {NAME.text: signed, KIND.text: kind}.get(row[1], "")
        row[4] = (comments or {}).get(question.item if question else row[1], "")
    path = Path(f"{name}.csv")
    path.parent.mkdir(exist_ok=True)
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def applied(*sheets, rule=None, out="fixed.jsonl", review="review", **options):
    """The stories by id, as they are read back from the file."""
    apply(Path(review), sheets, Path(out), rule or Rule(), **options)
    return {one.id: one for one in load_stories(out)}


def attitudes(one):
    return [value.attitude for value in one.values]


def card_of(stories):
    return card({"test": list(stories.values())}, {"test": "data/test.parquet"}, [])


def test_two_corrections_a_rejection_and_a_comment_reach_the_card():
    export(twins(3))
    original = Path("stories.jsonl").read_bytes()
    answers = {"p0a/ad/0": NEITHER, "p1b/ad/1": FOUR[2], "p2a/ad/2": "Reject", "p2b/ad/0": DISAGREE}
    sheet = fill("sheet 1", answers, {"p2a/ad/2": "Nobody speaks of this."}, signed="Ana Ruiz")
    printed = cqgen("review", "apply", "review", sheet, "--out", "fixed.jsonl").stdout
    assert "2 corrected" in printed and "1 rejected" in printed and "Ana Ruiz (person)" in printed
    cqgen("export", "fixed.jsonl", "--format", "hf", "--out", "hub")
    written = Path("hub/README.md").read_text()
    for line in (
        "| People | 4 | 1 | 2 | 1 | 0 |",
        "People confirmed or corrected 3 of the 17 labels",
        f"| p0a | Matter 0 first. | agree | {NEITHER} | corrected |",
        "| p1b | Matter 1 second. | not at all important | not very important | corrected |",
        f"| p2a | Matter 2 third. | {NEITHER} | dropped | rejected | 1 of 1 rejected it |",
        '- Story p2a, "Matter 2 third.", Ana Ruiz (person): ` Nobody speaks of this. `',
    ):
        assert line in written
    fixed = {one.id: one for one in load_stories("hub/data/test.parquet")}
    assert list(fixed.values()) == load_stories("fixed.jsonl")
    assert attitudes(fixed["p0a"]) == [NEITHER, FOUR[0], NEITHER]
    assert attitudes(fixed["p2a"]) == [AGREE, FOUR[0]]
    assert fixed["p2a"].dropped[0].reasons == ("rejected in review: 1 of 1 rejected it",)
    assert fixed["p0b"] == load_stories("stories.jsonl")[1]
    assert Path("stories.jsonl").read_bytes() == original


@pytest.mark.parametrize(
    ("answers", "rule", "outcome", "after"),
    [
        ([AGREE, AGREE, "reject"], Rule(), "confirmed", [AGREE]),
        ([DISAGREE, DISAGREE, AGREE], Rule(), "corrected", [DISAGREE]),
        ([DISAGREE, "", ""], Rule(), "corrected", [DISAGREE]),
        (["reject", "drop", AGREE], Rule(), "rejected", []),
        ([AGREE, DISAGREE], Rule(), "disputed", []),
        ([NEITHER, DISAGREE, "reject"], Rule(), "disputed", []),
        ([DISAGREE, ""], Rule(min_votes=2), "noted", [AGREE]),
        ([DISAGREE, DISAGREE], Rule(drop_only=True), "rejected", []),
    ],
)
def test_the_rule(answers, rule, outcome, after):
    export([tea()])
    (fixed,) = applied(*(fill(f"r{n}", {"s/ad/0": one}) for n, one in enumerate(answers)), rule=rule).values()
    assert ([review.outcome for review in fixed.review_log], attitudes(fixed)) == ([outcome], after)
    assert len(fixed.review_log[0].readings) == sum(map(bool, answers))


def test_a_correction_forgets_what_was_known_of_the_old_attitude():
    one = tea(candidates=[{"statement": TEA, "attitude": a, "held": a == AGREE} for a in THREE])
    one["values"][0] |= {"checks": {"recovered": True}, "typical": 0.8, "majority": AGREE, "mine": 1}
    export([one])
    fixed = applied(fill("ana", {"s/ad/0": DISAGREE}))["s"]
    (value,) = fixed.values
    assert (value.checks, value.typical, value.majority, value.evidence, value.mine) == (
        None,
        None,
        AGREE,
        (1,),
        1,
    )
    assert [(c.attitude, c.held) for c in fixed.candidates] == [(DISAGREE, True), (NEITHER, False)]
    assert applied(fill("ben", {"s/ad/0": "reject"}), out="gone.jsonl")["s"].candidates == ()


@pytest.mark.parametrize(
    ("level", "answers", "after"),
    [
        ("shown", {"a/ad/0": DISAGREE}, [[DISAGREE], []]),
        ("shown", {"a/ad/0": DISAGREE, "b/ad/0": DISAGREE}, [[], [DISAGREE]]),
        ("shown", {"a/ad/0": DISAGREE, "b/ad/0": AGREE}, [[DISAGREE], [AGREE]]),
        ("shown", {"a/ad/0": "reject"}, [[], [DISAGREE]]),
        ("veiled", {"a/ad/0": DISAGREE}, [[DISAGREE], [DISAGREE]]),
    ],
)
def test_twins_come_to_share_an_attitude_only_where_they_may(level, answers, after):
    export([tea("a", pair="p", level=level), tea("b", DISAGREE, pair="p", level=level)])
    assert [attitudes(one) for one in applied(fill("ana", answers)).values()] == after


def test_a_twin_that_was_not_on_the_sheet_is_written_and_kept_valid():
    (shown,) = export([tea("a", pair="p"), tea("b", DISAGREE, pair="p")], both_twins=False).stories
    other, attitude = {"a": ("b", DISAGREE), "b": ("a", AGREE)}[shown.id]
    fixed = applied(fill("ana", lambda _: attitude))
    assert [(one.outcome, one.by) for one in fixed[other].review_log] == [("dropped for twin", None)]
    assert "| People | 1 | 0 | 1 | 0 | 0 |" in card_of(fixed)


@pytest.mark.parametrize("answer", ["reject", DISAGREE])
def test_a_pair_of_three_still_opens(answer):
    export([tea(name, attitude, pair="p") for name, attitude in zip("abc", THREE, strict=True)])
    assert [attitudes(one) for one in applied(fill("ana", {"a/ad/0": answer})).values()] == [[], [], []]


def test_a_parallel_story_is_corrected_in_the_reviewed_language_alone(capsys):
    stories = [tea(language, language=language, parallel="plan") for language in ("en", "ja")]
    assert [one.id for one in export(stories, language="JA").stories] == ["ja"]
    fixed = applied(fill("ana", {"ja/ad/0": NEITHER}))
    assert (attitudes(fixed["en"]), attitudes(fixed["ja"])) == ([AGREE], [NEITHER])
    assert "other languages are left" in capsys.readouterr().err
    with pytest.raises(InputError, match="Choose one of en, ja"):
        export(stories, out="other", language="yo")


def test_labels_become_and_cease_to_be_not_shown():
    hidden = tea("hidden", NOT_SHOWN, level="veiled")
    hidden["values"][0]["evidence"] = []
    export([tea(level="veiled"), hidden])
    sheet = fill("ana", {"s/ad/0": "Not shown", "hidden/ad/0": AGREE})
    against = score(Path("review"), [sheet])["agreement"]["ad"]["against_key"]["ana"]
    assert (against["n"], against["kappa"], against["ordinal_alpha"]) == (2, -1, None)
    values = [one.values[0] for one in applied(sheet).values()]
    assert [(value.attitude, value.evidence) for value in values] == [(NOT_SHOWN, ()), (AGREE, ())]


def test_a_sheet_of_checks_confirms_and_rejects():
    one = story("s", [(f"Matter {n}.", THREE, AGREE) for n in range(4)])
    one["dropped"] = [one["values"].pop()]
    one["values"].append({"statement": TEA, "options": THREE, "attitude": NOT_SHOWN})
    assert len(export([one], "checks").questions) == 12

    def answer(question):
        special = {("s/values/1", "implicit"): "yes", ("s/values/2", "consistent"): ""}
        return special.get(
            (question.item, question.measure), "yes" if question.measure == "incorporated" else "no"
        )

    fixed = applied(fill("ana", answer))["s"]
    assert {review.statement: (review.outcome, review.readings[0].answer) for review in fixed.review_log} == {
        "Matter 0.": ("confirmed", AGREE),
        "Matter 1.": ("rejected", "stated outright"),
        "Matter 3.": ("noted", AGREE),
    }
    assert [value.statement for value in fixed.values] == ["Matter 0.", "Matter 2.", TEA]


def test_a_selection_confirms_corrects_and_rejects():
    offers = [("One.", AGREE, True), ("Two.", AGREE, True), ("Three.", AGREE, True)]
    offers += [("Two.", DISAGREE, False), ("Other.", AGREE, False)]
    candidates = [dict(zip(("statement", "attitude", "held"), offer, strict=True)) for offer in offers]
    export([story("s", [(text, THREE, AGREE) for text, *_ in offers[:3]], candidates=candidates)], "vs")
    picks = ("One. — agree", "Two. — disagree", "Other. — agree")
    fixed = applied(fill("ana", lambda question: "yes" if question.text in picks else ""))["s"]
    assert [review.outcome for review in fixed.review_log] == ["confirmed", "corrected", "rejected"]
    assert [(c.statement, c.attitude) for c in fixed.candidates if c.held] == [offers[0][:2], offers[3][:2]]


@pytest.mark.parametrize(
    ("name", "stated", "people", "kind"),
    [
        ("ana", "unstated", False, "unstated"),
        ("ana", "unstated", True, "person"),
        ("ana", "model", True, "model"),
        ("sheet_GPT-4o", "person", True, "model"),
        ("Claude Opus", "person", False, "model"),
        ("hf:acme/tiny", "unstated", True, "model"),
        ("claude", "unstated", True, "model"),
        ("Claude Martin", "person", False, "person"),
        ("Philippa Modell", "person", False, "person"),
    ],
)
def test_who_counts_as_a_person(name, stated, people, kind):
    assert kind_of(name, stated, people) == kind


@pytest.mark.parametrize(
    ("sheet", "row"),
    [
        ({"kind": "Model"}, "| Models | 1 | 1 |"),
        ({"signed": "llama-3.1-70b"}, "| Models | 1 | 1 |"),
        ({"kind": ""}, "| Reviewers not known to be people | 1 | 1 |"),
    ],
)
def test_the_card_credits_people_with_their_own_work_alone(sheet, row):
    export([tea()])
    written = card_of(applied(fill("ana", {"s/ad/0": AGREE}, **sheet)))
    assert row in written and "| People" not in written
    assert "No label that this set holds is recorded as checked by a person." in written


def test_models_do_not_outvote_a_person_now_or_later():
    export([tea()])
    models = [fill(name, {"s/ad/0": DISAGREE}, kind="model") for name in ("one", "two")]
    ana = fill("ana", {"s/ad/0": AGREE})
    (review,) = applied(ana, *models)["s"].review_log
    assert (review.outcome, review.by, review.rule, len(review.readings)) == (
        "confirmed",
        "person",
        "1 of 1 agreed",
        3,
    )
    later = applied(*models, source="fixed.jsonl", out="later.jsonl")["s"]
    assert (attitudes(later), later.review_log[-1].outcome) == ([AGREE], "noted")


def test_a_second_review_adds_to_the_log_and_counts_each_label_once():
    export(twins(1))
    export(twins(1), "checks", out="checks")
    ana = fill("ana", {"p0a/ad/0": NEITHER, "p0a/ad/1": "reject", "p0a/ad/2": NEITHER})
    applied(ana)
    ben = fill("ben", lambda q: "no" if q.item in ("p0a/values/0", "p0a/values/1") else "", review="checks")
    fixed = applied(ben, review="checks", source="fixed.jsonl", out="second.jsonl")
    assert attitudes(fixed["p0a"]) == [NEITHER, NEITHER]
    assert [review.outcome for review in fixed["p0a"].review_log[3:]] == ["noted", "noted"]
    fixed = applied(
        fill("cy", {"p0a/ad/0": NEITHER, "p0a/ad/2": NEITHER}), source="second.jsonl", out="3.jsonl"
    )
    assert "| People | 3 | 1 | 1 | 1 | 0 |" in card_of(fixed)
    with pytest.raises(InputError, match="nothing to apply"):
        applied(ana, source="3.jsonl", out="again.jsonl")


def test_a_label_edited_after_its_review_is_not_credited():
    export([tea(), tea("t")])
    applied(fill("ana", lambda _: AGREE))
    rows = [json.loads(line) for line in Path("fixed.jsonl").read_text().splitlines()]
    rows[0]["values"][0]["attitude"] = DISAGREE
    edited = {one.id: one for one in load_stories(str(save(Path(), rows, "edited.jsonl")))}
    assert "People confirmed or corrected 1 of the 2 labels" in card_of(edited)


def test_score_names_contested_labels_and_keeps_comments(capsys):
    export([tea(), tea("t", DISAGREE)])
    comments = {"s/ad/0": "Too vague.", "Hostt: Tea?": "Stilted.", "Instructions": "Clear enough."}
    sheet = fill("ana", {"s/ad/0": "reject", "t/ad/0": DISAGREE}, comments)
    result = score(Path("review"), [sheet])
    assert [(one["story"], one["statement"], one["outcome"]) for one in result["contested"]] == [
        ("s", TEA, "rejected")
    ]
    kept = {one["comment"]: (one["story"], one["item"]) for one in result["comments"]}
    assert kept == {"Too vague.": ("s", "s/ad/0"), "Stilted.": ("t", None), "Clear enough.": (None, None)}
    assert result["people"]["ana"]["scores"]["f1"]["value"] == 0.5
    assert result["agreement"]["ad"]["against_key"]["ana"]["agreement"]["value"] == 0.5
    show(result, Path("review"))
    printed = capsys.readouterr().out
    assert f's, "{TEA}" (agree): rejected' in printed and "Stilted." in printed
    assert applied(sheet)["t"].review_log[-1].readings[0].comment == "Stilted. (beside: Hostt: Tea?)"
    assert "1 comments are on no known story" in capsys.readouterr().err


def test_a_comment_beside_a_turn_of_a_sorted_sheet_is_given_no_story():
    key = export([tea(), tea("t")])
    with fill("ana", lambda _: AGREE, {f"All: On {TEA} we say agree!": "Stilted."}).open(newline="") as file:
        header, *rows = csv.reader(file)
    for column in (0, 1):
        with Path("sorted.csv").open("w", newline="") as file:
            csv.writer(file).writerows([header, *sorted(rows, key=lambda row: row[column], reverse=True)])
        assert [comment.story for comment in read_filled(Path("sorted.csv"), key).comments] == [None, None]


def test_comments_and_names_stay_text(capsys):
    export([tea()])
    comment = "=1+1 | <b>x</b> [bold]y[/bold] `z` ![a](b)\n# see https://example.org \x1b[31m$x$"
    sheet = fill("ana", {"s/ad/0": DISAGREE}, {"s/ad/0": comment}, signed="[red]*Ana* | <i>\x1b[2J")
    show(score(Path("review"), [sheet]), Path("review"))
    done = apply(Path("review"), [sheet], Path("fixed.jsonl"), Rule())
    show_applied(done, Path("fixed.jsonl"))
    plain = "=1+1 | <b>x</b> [bold]y[/bold] `z` ![a](b) # see https://example.org $x$"
    printed = capsys.readouterr().out
    assert plain in printed and "[red]*Ana* | <i> (person)" in printed and "\x1b" not in printed
    tokens = MarkdownIt().enable("table").parse(card_of({"s": done.stories[0]}))
    pieces = [piece for token in tokens if "Ana" in token.content for piece in token.children]
    assert {piece.type for piece in pieces} == {"text", "code_inline"}
    assert [piece.content for piece in pieces if piece.type == "code_inline"] == [plain]
    rows = load_workbook("review/sheet.xlsx").active.iter_rows(min_row=2)
    assert {row[4].number_format for row in rows} == {"@"}


def test_a_released_sheet_applies_and_its_key_can_be_made_again():
    shutil.copytree(V1 / "review", "review")
    shutil.copy(V1 / "stories.jsonl", ".")
    fixed = applied(V1 / "filled.csv", people=True)
    assert attitudes(fixed["p1a"]) == [AGREE, FOUR[0], AGREE]
    assert "| People | 6 | 5 | 1 | 0 | 0 |" in card_of(fixed)
    assert prepare("stories.jsonl", Path("again")).questions == read_key(Path("review")).questions


def test_reviewers_are_told_apart_without_their_whole_paths():
    export([tea()])
    sheets = [fill(f"{name}/sheet", {"s/ad/0": AGREE}).resolve() for name in ("ana", "ben")]
    (review,) = applied(*sheets)["s"].review_log
    assert [one.reviewer for one in review.readings] == ["ana/sheet.csv", "ben/sheet.csv"]
    with pytest.raises(InputError, match="count twice"):
        applied(*(fill(name, {"s/ad/0": AGREE}, signed=name.title()[:3]) for name in ("ana", "ana2")))
    with pytest.raises(InputError, match=r"line \d+: .*write 'person' or 'model'"):
        applied(fill("cy", {}, kind="both"))


def test_the_input_is_never_overwritten_and_must_be_the_reviewed_set():
    export([tea()])
    sheet, original = fill("ana", {"s/ad/0": DISAGREE}), Path("stories.jsonl").read_bytes()
    with pytest.raises(InputError, match="already there"):
        applied(sheet, out="stories.jsonl")
    assert Path("stories.jsonl").read_bytes() == original
    with pytest.raises(InputError, match="nothing to apply"):
        applied(fill("blank", {}))
    with pytest.raises(InputError, match="lacks story 's' as it was read"):
        applied(sheet, source=str(save(Path(), [tea(attitude=NEITHER)], "other.jsonl")))
    Path("stories.jsonl").rename("moved.jsonl")
    with pytest.raises(InputError, match="Give --stories"):
        applied(sheet)
    assert not Path("fixed.jsonl").exists()


def test_the_public_name():
    from cqgen import api

    export([tea()])
    sheet = str(fill("ana", {"s/ad/0": DISAGREE}))
    fixed = api.apply_review("review", [sheet], "fixed.jsonl", stories=Path("stories.jsonl"))
    assert fixed == api.load_stories("fixed.jsonl") and attitudes(fixed[0]) == [DISAGREE]
