"""LaTeX that a real TeX engine compiles, figures, and a methods paragraph that is true of its run."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from eval_support import again, noisy, perfect, save, twins
from matplotlib import rc_context
from support import cqgen, serve

from cqgen import api
from cqgen.errors import InputError
from cqgen.eval.results.compare import compare
from cqgen.report.document import Interval, Section, Table
from cqgen.report.publish import figures, latex
from cqgen.report.publish.fonts import fonts_for
from cqgen.report.publish.methods import methods
from cqgen.report.publish.scores import scores_of
from cqgen.report.render.export import write_figures, write_latex, write_markdown
from cqgen.report.sections import sections_of
from cqgen.store.storage import read_json, write_json, write_rows

V1 = Path(__file__).parents[1] / "formats" / "v1"
MODEL, CATEGORY, FORMULA = "q_4&8%", "100% faith_&_kin", r"$\oops{$"
NAMES = [MODEL, "_seed 1", "seed 2"]
SPECIAL = r"[%_&#\{}~^<>|$] --a `b' !` ,,c"
UNASSIGNED = "\u0378"


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Three evaluations, their ranking in `ranked`, and in `arms` the last two as seeds."""
    folder = tmp_path_factory.mktemp("runs")
    stories = twins(8)
    for number, story in enumerate(stories):
        story |= {"category": (CATEGORY, FORMULA)[number < 8], "language": ("en", "fr")[number % 4 < 2]}
    source = save(folder, stories)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CQGEN_CACHE", str(folder / "cache"))
        for run, name, answer in zip(
            "abc", (MODEL, "b", "c"), (noisy(0.1), perfect, noisy(0.8)), strict=True
        ):
            with serve(answer) as server:
                again(folder / run, source, server, model=server.model(name), controls=run == "a")
    each = [folder / run for run in "abc"]
    compare(each, folder / "ranked", names=NAMES)
    compare(each, folder / "arms", names=NAMES, arms={"tuned": NAMES[1:]})
    return folder


def compiled(tex):
    """Compile a file with pdfLaTeX, require that everything fits its page, and return what was typeset."""
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not on PATH")
    # \showoutput lists every glyph in the log, so that no PDF reader is needed.
    start = rf"\AtBeginDocument{{\showoutput}}\input{{{tex.name}}}"
    flags = ["-interaction=batchmode", "-halt-on-error", "-no-shell-escape", f"-jobname={tex.stem}"]
    done = subprocess.run(["pdflatex", *flags, start], cwd=tex.parent, capture_output=True, timeout=300)
    log = tex.with_suffix(".log").read_text(errors="replace")
    assert done.returncode == 0, log[-2000:]
    assert not re.findall(r"^(?:Overfull|Missing character).*", log, re.MULTILINE)
    return "".join(re.findall(r"^\.+\\\w+/\w+/\w+/\w+/[\d.]+ (.)$", log, re.MULTILINE))


def test_the_command_writes_latex_that_compiles_with_users_names(runs, tmp_path):
    path = shutil.copytree(runs / "ranked", tmp_path / "ranked") / "comparison.json"
    # Reading stories turns a category's underscores into spaces.
    path.write_text(path.read_text().replace(CATEGORY.replace("_", " "), CATEGORY))
    listing_imports = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    done = cqgen("report", path.parent, "--latex", tmp_path / "new" / "ranked.tex", env=listing_imports)
    assert "pylatexenc" in done.stderr and "matplotlib" not in done.stderr
    printed = compiled(tmp_path / "new" / "ranked.tex")
    for text in (f"is{MODEL}(through", f"{CATEGORY}(24)", f"{FORMULA}(24)", "Methods."):
        assert text.replace(" ", "") in printed
    for entry in read_json(runs / "ranked" / "comparison.json")["ad"]["ranking"]:
        assert "{value:.3f}[{low:.3f},{high:.3f}]".format(**entry["score"]) in printed


def test_every_kind_of_run_compiles(tmp_path):
    sections = [one for path in sorted(V1.glob("*/manifest.json")) for one in sections_of(path.parent)]
    assert {"eval", "compare", "generate", "check", "calibrate", "distill", "sft", "grpo"} <= {
        section.kind for section in sections
    }
    (tmp_path / "all.tex").write_text(latex.document(sections))
    assert compiled(tmp_path / "all.tex").count("Methods.") == sum(bool(one.tables) for one in sections)


def test_any_text_stays_text_and_any_table_fits_its_pages(tmp_path):
    score = Interval(-0.25, -0.5, 0.125, signed=True)
    texts = [SPECIAL, "*starred", "(round)", "家庭 é семья", "x" * 200, "many words " * 30, "家" * 30]
    tables = [
        Table(SPECIAL, ["[name]", SPECIAL], [[text, text] for text in texts], SPECIAL),
        Table("Wide", ["", *(f"run-{n}-{'long' * 9}" for n in range(12))], [["row", *[score] * 12]]),
        Table("Long", ["", "n"], [[f"row{number}.", number] for number in range(100)]),
        Table("Empty", ["", "n"], []),
    ]
    section = Section(SPECIAL, V1 / "waiting", "eval", facts=["/path" * 60], tables=tables)
    (tmp_path / "odd.tex").write_text(document := latex.document([section]))
    printed = compiled(tmp_path / "odd.tex")
    assert printed.count(r"[%_&#\{}~^<>|$]--a") == 6 and printed.count(",,c") == 6
    assert "*starred*starred(round)(round)" in printed and "x" * 400 in printed
    assert "[U+5BB6][U+5EAD]" in printed and "[U+00E9]" not in printed
    assert "家庭 é семья &" in document and "compile with xelatex" in document
    assert printed.count("0.250[") == 12 and all(f"row{number}.{number}" in printed for number in range(100))
    assert document.count("Wide (part") == 3 and document.count("Long (part") == 2


def drawn(figure):
    """The points of each kind of mark from the top down, and each baseline's place, by the legend's words."""
    words = [text.get_text().strip() for text in figure.legends[0].get_texts()]
    lines = [line for line in figure.axes[0].lines if line.get_zorder() > 0]
    return {word: list(line.get_xdata()) for word, line in zip(words, lines, strict=True)}


def test_figures_show_the_rankings_scores_against_chance_and_controls(runs):
    comparison = read_json(runs / "ranked" / "comparison.json")
    ranking, controls = comparison["ad"]["ranking"], comparison["runs"][0]["metrics"]["ad"]["controls"]
    (scores,) = scores_of(sections_of(runs / "ranked")[0])
    figure = figures.against_controls(scores, fonts_for([]))
    assert [text.get_text() for text in figure.axes[0].get_yticklabels()] == [*NAMES[1:], MODEL]
    marks = drawn(figure)
    assert marks["right story"] == [entry["score"]["value"] for entry in ranking]
    assert marks["no story"] == [controls["no_story"]["f1"]["value"]]
    assert marks["chance"] == [controls["chance"]["f1"]["value"]] * 2
    ends = [list(bar[:, 0]) for bar in figure.axes[0].collections[0].get_segments()]
    assert ends == [[entry["score"]["low"], entry["score"]["high"]] for entry in ranking]
    (figure,) = figures.by_slice(scores, "language", fonts_for([]))
    assert drawn(figure) == {
        entry["run"]: [one["value"] for one in entry["by"]["language"].values()] for entry in ranking
    }


def test_an_arm_is_drawn_with_its_seeds(runs):
    arm, alone = read_json(runs / "arms" / "comparison.json")["ad"]["ranking"]
    (scores,) = scores_of(sections_of(runs / "arms")[0])
    marks = drawn(figures.against_controls(scores, fonts_for([])))
    assert marks["right story"] == [arm["score"]["value"], alone["score"]["value"]]
    assert marks["one seed"] == [one["value"] for one in arm["seeds"].values()]


def test_the_api_writes_figures_whatever_the_names_and_the_users_style(runs, tmp_path):
    with rc_context({"text.usetex": True}):
        api.report(runs / "a", figures=tmp_path / "figures", latex=tmp_path / "a.tex")
    files = {path.name: path.read_bytes() for path in (tmp_path / "figures").iterdir()}
    kinds = ("scores", "by-category", "by-language")
    assert set(files) == {f"ad-{kind}.{suffix}" for kind in kinds for suffix in ("pdf", "png")}
    assert files["ad-scores.png"].startswith(b"\x89PNG") and b"/Type3" not in files["ad-scores.pdf"]
    assert r"\toprule" in (tmp_path / "a.tex").read_text()


def test_training_curves_are_drawn_alike_each_time_and_replace_nothing(tmp_path, capsys):
    shutil.copytree(V1 / "sft", tmp_path / "sft")
    pdf, png = write_figures(tmp_path / "sft", tmp_path / "out")
    assert (pdf.name, png.name) == ("curves.pdf", "curves.png")
    assert write_figures(tmp_path / "sft", tmp_path / "out") == [pdf, png]
    write_rows(tmp_path / "sft" / "curves.jsonl", [{"step": 1, "loss": 9.0}])
    with pytest.raises(InputError, match=r"already there.*--figures"):
        write_figures(tmp_path / "sft", tmp_path / "out")
    with pytest.raises(InputError, match="Give --figures a folder"):
        write_figures(tmp_path / "sft", pdf)
    with pytest.raises(InputError, match="Give --latex a file name"):
        write_latex(tmp_path / "sft", tmp_path)
    assert write_figures(V1 / "check", tmp_path / "none") == [] and "no figure" in capsys.readouterr().err


def test_a_character_that_no_font_has_is_drawn_as_its_code():
    text = f"é семья {UNASSIGNED}"
    assert fonts_for([text]).drawable(text) == "é семья [U+0378]"


def paragraph(folder):
    return methods(sections_of(folder)[0])


def test_a_comparisons_methods_name_the_set_each_model_and_the_statistics(runs, tmp_path):
    stories = read_json(runs / "a" / "manifest.json")["inputs"]["stories"]
    ranked, arms = paragraph(runs / "ranked"), paragraph(runs / "arms")
    assert f"(content hash {stories[:12]}): 48 items of attitude detection" in ranked
    assert "“seed 2” is c (through an OpenAI-style API)" in ranked and "127.0.0.1" not in ranked
    assert f"As a control in {MODEL}, " in ranked and ranked.count("temperature of 0") == 1
    assert "Holm's correction over a task's pairs" in ranked and "Training seeds" not in ranked
    assert "pooled as tuned (_seed 1 and seed 2)" in arms and "Holm" not in arms
    assert (
        "### Methods\n\nWe compared 3 runs" in write_markdown(runs / "ranked", tmp_path / "a.md").read_text()
    )


def test_a_refused_temperature_is_told_of_the_run_that_met_it_alone(runs, tmp_path):
    folder = shutil.copytree(runs / "ranked", tmp_path / "ranked")
    comparison = read_json(folder / "comparison.json")
    model = comparison["runs"][2]["config"]["model"] = comparison["runs"][1]["config"]["model"]
    comparison["notes"] = [f"seed 2: {model['name']} refused temperature, and is sent no temperature."]
    write_json(folder / "comparison.json", comparison)
    assert "in seed 2 was asked to answer directly, at the server's own temperature" in paragraph(folder)
    assert f"in {MODEL} and _seed 1 was asked to answer directly, at a requested" in paragraph(folder)


@pytest.mark.parametrize(
    ("model", "settings", "said", "unsaid"),
    [
        ({"name": "hf:m"}, {"mode": "score"}, "highest log-probability, with no decoding", "tokens|greedy"),
        (
            {"name": "hf:m"},
            {"mode": "reason", "max_tokens": 99},
            "greedy decoding, in at most 99 ",
            "score m",
        ),
        ({"name": "nli:m"}, {"mode": "score"}, "no prompt.*all-mpnet", "decoding|temperature|follow-up"),
        ({"name": "nli:m"}, {"mode": "score", "excerpts": True}, "only the evidence turns", "mpnet"),
        ({"extra_body": {"temperature": 0.7}}, {}, "requested temperature of 0.7", "greedy"),
        ({"extra_body": {"temperature": None}}, {}, "server's own temperature", "temperature of"),
        ({"extra_body": {"max_completion_tokens": 7}}, {}, "in at most 7 tokens", "64 tokens"),
        ({"thinking_tokens": 2000}, {"ask_again": False}, "64 tokens, plus 2,000 for thinking", "follow-up"),
        ({}, {"shots": 1, "hide_count": True}, "1 worked example", "VS|graded"),
    ],
)
def test_the_methods_say_how_the_model_was_asked(runs, tmp_path, model, settings, said, unsaid):
    manifest = read_json(runs / "b" / "manifest.json")
    manifest["config"] |= settings | {"model": manifest["config"]["model"] | model}
    write_json(tmp_path / "manifest.json", manifest | {"models": {}})
    shutil.copy(runs / "b" / "metrics.json", tmp_path)
    assert re.search(said, paragraph(tmp_path)) and not re.search(unsaid, paragraph(tmp_path))


@pytest.mark.parametrize(
    ("folder", "said"),
    [
        (
            "after",
            "64 tokens for AD, 128 tokens for VS and 768 tokens for VE. VE replies were graded by judge",
        ),
        ("compare", "False VS candidates were drawn uniformly"),
        ("mmlu", "mmlu_en_test.jsonl (content hash eed5f503767d): 4 items of Global-MMLU"),
        ("generate", "Labels kept: 10 of 10 planned"),
        ("distill", "teacher (through batch files), at a requested temperature of 0.7"),
        ("sft", "by SFT from reasoning traces"),
        ("grpo", "4 rollouts of at most 3 tokens at temperature 1."),
    ],
)
def test_released_runs_have_methods(folder, said):
    assert said in paragraph(V1 / folder)
