"""Reports of every kind of run: in the terminal, as exports, and as a page in a real browser."""

import csv
import re
import shutil
from urllib.parse import urlencode

import pytest
from chromium import chromium
from eval_support import THREE, perfect, run, save, statement_in, story, twins
from support import cqgen, prompt_of

from cqgen.errors import InputError
from cqgen.eval.results.compare import compare
from cqgen.report.document import Table
from cqgen.report.render.export import csv_text, write_csv, write_markdown
from cqgen.report.render.html import write_report
from cqgen.report.render.terminal import show, show_summary
from cqgen.store.runs import Manifest
from cqgen.store.storage import read_json, read_rows, write_json, write_rows

MARKUP = '</script><img src=x onerror="document.title=1">{{ 7 * 7 }}[red]'
FORMULA = "=1+1|x"
RATE = {"value": 0.75, "low": 0.5, "high": 0.9}
CALIBRATION = {
    "checker": "a-checker",
    "catch": {name: RATE | {"n": 20} for name in ("missing", "contradicted", "explicit", "all")},
    "false_alarm": RATE | {"n": 40},
    "balanced_accuracy": RATE,
}
STORIES = {
    "stories": {"planned": 4, "written": 3, "kept": 3},
    "labels": 7,
    "funnel": [{"stage": "planned", "values": 10}, {"stage": "implicit", "values": 7}],
    "by_attitude": {"agree": {"planned": 10, "kept": 7}, "disagree": {"planned": 0, "kept": 0}},
    "cost": {"calls_per_story": 4.5},
    "calibration": None,
}
STAGES = {
    "generate": (STORIES, r"implicit +7 +0\.700.*uncalibrated"),
    "check": (STORIES | {"calibration": CALIBRATION}, r"false alarms +40 +0\.750 \[0\.500, 0\.900\]"),
    "calibrate": (CALIBRATION, r"caught: explicit +20 +0\.750"),
    "distill": ({"items": 9, "kept": 6, "by_attitude": {"agree": {"items": 9, "kept": 6}}}, r"kept +6"),
    "sft": ({"loss": 0.4321, "learning_rate": 1e-4}, r"loss +0\.432.*learning rate +0\.0001"),
    "grpo": (
        {"reward": 0.5, "steps": 1200, "epochs": 2.0, "packed": True},
        r"steps +1,200.*epochs +2\s.*yes",
    ),
}


def stage(folder, kind, metrics=None, **manifest):
    folder.mkdir(exist_ok=True)
    fields = {"kind": kind, "status": "complete", "config": {}, "fingerprint": {}} | manifest
    write_json(folder / "manifest.json", Manifest(**fields))
    if metrics:
        write_json(folder / "metrics.json", {kind: metrics})
    return folder


@pytest.fixture(scope="module")
def experiment(tmp_path_factory):
    """Training fixes every first statement, and breaks one third one."""
    folder = stage(tmp_path_factory.mktemp("experiment"), "experiment", notes=[f"Small models {MARKUP}"])
    stories = twins(8)
    stories[0]["turns"][0] = {"speaker": MARKUP, "text": MARKUP}
    stories[0]["category"], stories[2]["category"] = MARKUP, FORMULA
    source = save(tmp_path_factory.mktemp("source"), stories)

    def missing(ending):
        return lambda body: MARKUP if statement_in(prompt_of(body)).endswith(ending) else perfect(body)

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CQGEN_CACHE", str(tmp_path_factory.mktemp("cache")))
        run(folder / "before", source, missing("first."), controls=True)
        run(folder / "after", source, missing("7 third."))
    compare([folder / "before", folder / "after"], folder / "compare")
    for kind in ("generate", "distill", "sft", "grpo"):
        stage(folder / kind, kind, STAGES[kind][0])
    dropped = {"statement": "Lost.", "options": THREE, "attitude": "agree", "reasons": ["stated outright"]}
    save(folder / "generate", [story("new", [("Kept.", THREE, "agree")], dropped=[dropped]), *twins(1)])
    write_rows(folder / "sft" / "curves.jsonl", [{"step": 1, "loss": 2.0}, {"step": 2, "eval_loss": 1.5}])
    return folder


@pytest.mark.parametrize("kind", STAGES)
def test_every_stage_has_a_report(kind, tmp_path, capsys):
    metrics, expected = STAGES[kind]
    show(stage(tmp_path, kind, metrics))
    printed = capsys.readouterr().out
    assert re.search(expected, printed, re.DOTALL)
    assert ("uncalibrated" in printed) == (kind == "generate")
    assert "<table>" in write_report(tmp_path).read_text()


@pytest.mark.parametrize("kind", [*STAGES, "eval", "compare", "experiment"])
def test_an_unfinished_run_says_so(kind, tmp_path):
    assert "unfinished (status: waiting)" in write_report(stage(tmp_path, kind, status="waiting")).read_text()


def test_grpo_without_signal_gives_its_cause_and_is_not_called_resumable(tmp_path):
    (stage(tmp_path, "grpo", {"flat_groups": 1.0}, status="incomplete") / "no-signal.txt").write_text(
        "All equal."
    )
    page = write_report(tmp_path).read_text()
    assert "All equal." in page and "unfinished" not in page


def test_what_is_no_run_is_refused(tmp_path):
    with pytest.raises(InputError, match="not a run folder"):
        write_report(tmp_path)
    with pytest.raises(InputError, match=r"metrics\.json is not as cqgen writes it"):
        write_report(stage(tmp_path, "calibrate", {"checker": "x"}))


def test_the_terminal_keeps_every_figure_whole_in_80_columns(experiment, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    show(experiment, full=True)
    printed = capsys.readouterr().out
    assert all(
        len(line) <= 80 for line in printed.splitlines() if "openai:" not in line and "Stories:" not in line
    )
    ad = read_json(experiment / "compare" / "comparison.json")["ad"]
    for found in (ad["f1"], *ad["by"]["scale"].values(), *ad["by"]["category"].values()):
        assert "[{low:.3f}, {high:.3f}]".format(**found["before"]) in printed
    assert re.search(r"F1 +0\.667 +0\.958 +\+0\.292 ", printed)
    assert ad["verdict"] in " ".join(printed.split()) and printed.rstrip().endswith("[red]")


def test_the_summary_shows_the_story_with_the_most_varied_labels(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    long = "Guests should take off their shoes indoors."
    stories = [
        story("none", []),
        story("alike", [(f"Alike {n}.", THREE, "agree") for n in range(3)]),
        story("varied", [(long, THREE, "agree"), ("Tea.", THREE, "disagree")]),
    ]
    save(stage(stage(tmp_path, "experiment") / "generate", "generate", STORIES), stories)
    show_summary(tmp_path)
    lines = [line.rstrip() for line in capsys.readouterr().out.splitlines()]
    start = lines.index("  Guests should take off their shoes")
    assert lines[start + 1 : start + 5] == [
        "  indoors. → agree",
        "    All: On Guests should take off thei…",
        "  Tea. → disagree",
        "    All: On Tea. we say disagree!",
    ]


def test_many_runs_continue_below_instead_of_being_cut(experiment, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    found = compare([experiment / "before", *[experiment / "after"] * 7], tmp_path / "c")
    show(tmp_path / "c")
    controls = capsys.readouterr().out.partition("AD controls")[2].partition("by category")[0]
    assert controls.count("[{low:.3f}, {high:.3f}]".format(**found["ad"]["f1"]["after"])) == 7
    assert all(f"after ({number})" in controls for number in range(2, 9))


def test_an_experiment_without_a_comparison_shows_its_evaluations(experiment, tmp_path):
    shutil.copytree(experiment, tmp_path / "copy", ignore=shutil.ignore_patterns("compare", "sft"))
    page = write_report(tmp_path / "copy").read_text()
    assert "Evaluation: before" in page and "Evaluation: after" in page


def test_exports_hold_the_numbers_and_no_formula(experiment, tmp_path):
    paths = write_csv(experiment / "compare", tmp_path / "csv")
    tables = [list(csv.reader(path.read_text().splitlines())) for path in paths]
    f1 = read_json(experiment / "compare" / "comparison.json")["ad"]["f1"]
    first = dict(zip(*tables[0][:2], strict=True))
    assert (float(first["difference low"]), float(first["p"])) == (f1["difference"]["low"], f1["p"])
    cells = [cell for table in tables for row in table for cell in row]
    assert f"'{FORMULA} (3)" in cells and not any(re.match(r"[=+@]|-\D", cell) for cell in cells)
    markdown = write_markdown(experiment, tmp_path / "all.md").read_text()
    assert "| F1 | 0.667 [" in markdown and r"=1+1\|x" in markdown and not re.search(r"(?<!\\)<img", markdown)


def test_the_report_command(experiment, tmp_path):
    done = cqgen("report", experiment / "after", "--csv", tmp_path / "csv", "--markdown", tmp_path / "a.md")
    assert "twin accuracy" in done.stdout and "report.html" in done.stdout
    assert (
        list((tmp_path / "csv").glob("01-eval-*.csv")) and "not comparable" in (tmp_path / "a.md").read_text()
    )


def test_the_page_is_escaped_and_needs_no_network(experiment):
    page = write_report(experiment).read_text()
    assert "<img src=x" not in page and page.count("</script>") == 3
    assert all(link.startswith(("#", "data:")) for link in re.findall(r'(?:href|src)="([^"]*)"', page))
    assert page.index("Small models") < page.index("<table>")


HELPERS = """
const root = document.querySelectorAll(".browser")[BROWSER];
const all = (selector) => [...root.querySelectorAll(selector)].map((node) => node.textContent);
const set = (name, value) => {
  const control = root.querySelector(`[name=${name}]`);
  control.value = value;
  control.dispatchEvent(new Event("input"));
  return all("output")[0];
};
const filters = () => [...root.querySelectorAll("select, input")].map((control) => control.value);
const after = (act) => new Promise((done) => (addEventListener("popstate", done, {once: true}), act()));
const inSight = (node) => {
  const {left, top, bottom} = node.getBoundingClientRect();
  return [top + 2, bottom - 2].every((y) => node.contains(document.elementFromPoint(left + 9, y)));
};
"""


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("profile")) as opened:
        yield opened


@pytest.fixture(scope="module")
def page(experiment):
    return write_report(experiment).as_uri()


def in_chromium(tab, address, body, browser=0, width=1200):
    """Open the address, run `body` there as a function, and return what that returns."""
    tab.send("Emulation.setDeviceMetricsOverride", width=width, height=700, deviceScaleFactor=1, mobile=False)
    tab.open(address)
    return tab.run(HELPERS.replace("BROWSER", str(browser)) + body)


def test_the_story_browser_in_chromium(experiment, page, tab):
    body = """
    const [left, right] = [...root.querySelectorAll(".story")].map((node) => node.getBoundingClientRect());
    const seen = {beside: left.top === right.top && left.right < right.left, turn: all(".turn")[0]};
    seen.images = [...document.images].map((image) => image.alt);
    seen.title = document.title;
    seen.wide = document.documentElement.scrollWidth > innerWidth;
    root.querySelectorAll(".entry > button")[1].click();
    seen.chosen = all(".pair:first-child .story:first-child .evidence");
    seen.fixed = set("show", "fixed");
    root.querySelector("[name=next]").click();
    seen.second = all(".story h3")[0];
    seen.broken = [set("show", "broken"), all(".evidence")];
    set("show", "");
    seen.searched = [set("search", "MATTER 3 second"), set("category", "social")];
    return seen;
    """
    assert in_chromium(tab, page, body) == {
        "beside": True,
        "turn": f"{MARKUP}: {MARKUP}",
        "images": ["loss by step", "validation loss by step"],
        "title": f"{experiment.name} · cqgen",
        "wide": False,
        "chosen": ["All: On Matter 0 second. we say very important!2"],
        "fixed": "16 stories, page 1 of 2",
        "second": "p5apolitical · en",
        "broken": [
            "2 stories, page 1 of 1",
            ["All: On Matter 7 third. we say neither agree nor disagree!3"] * 2,
        ],
        "searched": ["2 stories, page 1 of 1", "No story matches"],
    }


@pytest.mark.parametrize("width", [1200, 375])
def test_a_link_opens_on_a_broken_item_and_its_evidence(experiment, page, tab, width):
    *_, item = (
        row for row in read_rows(experiment / "compare" / "paired.jsonl") if row["change"] == "broken"
    )
    body = """
    const chosen = root.querySelector("[aria-pressed=true]").parentNode;
    return {
      filters: filters(), story: root.querySelector(".linked h3").firstChild.data,
      tags: chosen.querySelectorAll(".tag.broken").length, answers: all(".linked .entry:last-child .right"),
      shaded: all(".linked .evidence"), quoted: all("blockquote p"), inSight: inSight(chosen),
      wide: document.documentElement.scrollWidth > innerWidth,
    };"""
    evidence = "All: On Matter 7 third. we say neither agree nor disagree!"
    for outcome in ("broken", ""):
        address = f"{page}#{urlencode({'show': outcome, 'item': item['id']})}"
        assert in_chromium(tab, address, body, width=width) == {
            "filters": [outcome, "", ""],
            "story": item["story"],
            "tags": 1,
            "answers": ["neither agree nor disagree ✓"],
            "shaded": [f"{evidence}3"],
            "quoted": [evidence],
            "inSight": True,
            "wide": False,
        }


def test_the_address_follows_the_user_and_back_and_forward_work(page, tab):
    body = """
    const other = document.querySelectorAll(".browser [name=show]")[1];
    const now = () => [location.hash, ...filters(), ...all("output"), all("blockquote").length, other.value];
    const steps = [
      () => set("show", "fixed"),
      () => ["m", "ma", "matter"].forEach((text) => set("search", text)),
      () => root.querySelector("[name=more]").click(),
      () => root.querySelector(".entry > button").click(),
      () => after(() => root.querySelectorAll(".story > header a")[1].click()),
      () => { other.value = "dropped"; other.dispatchEvent(new Event("input")); },
      () => after(() => document.querySelector("nav a").click()),
    ];
    const [done, back, forward] = [[now()], [], []];
    for (const step of steps) { await step(); done.push(now()); }
    for (const _ of steps) { await after(() => history.back()); back.unshift(now()); }
    for (const _ of steps) { await after(() => history.forward()); forward.push(now()); }
    return [done, back, forward];
    """
    done, back, forward = in_chromium(tab, page, body)
    assert [state[0] for state in done] == [
        "",
        "#run=compare&show=fixed",
        "#run=compare&show=fixed&search=matter",
        "#run=compare&show=fixed&search=matter&page=2",
        "#run=compare&show=fixed&search=matter&item=p5a%2Fad%2F0",
        "#run=compare&show=fixed&search=matter&story=p5b",
        "#run=generate&show=dropped",
        "#section-1",
    ]
    assert (back, forward) == (done[:-1], done[1:])
    assert done[4][1:] == ["fixed", "", "matter", "16 stories, page 2 of 2", 1, ""]
    assert in_chromium(tab, page + done[4][0], 'return [...filters(), all("output")[0]];') == done[4][1:5]


def test_odd_ids_survive_a_link(tmp_path, tab):
    ids = ["a b+c&item=%2F#?", "物語/🙂", MARKUP, "__proto__", "section-1", "1"]
    folder = stage(tmp_path / "run #1", "generate", STORIES)
    save(folder, [story(name, [("Kept.", THREE, "agree")], category=name) for name in ids])
    body = """
    const found = [];
    for (const {value} of [...root.querySelector("[name=category]").options].slice(1)) {
      set("category", value);
      for (const {href} of [...root.querySelectorAll(".link")]) {
        set("category", "");
        await after(() => location.assign(href));
        const id = root.querySelector(".linked h3").firstChild.data;
        found.push([id, filters()[1], all("[aria-pressed=true]").length]);
      }
    }
    return found;"""
    assert in_chromium(tab, write_report(folder).as_uri(), body) == [
        [name, name, chosen] for name in sorted(ids) for chosen in (0, 1)
    ]


def test_a_link_that_does_not_fit_the_report_says_so(page, tab):
    expected = {
        "item=gone%": ["This report has no item “gone%”.", "16 stories, page 1 of 2"],
        "show=broken&story=p0a": [
            "The link's filters leave out its story, so they are cleared.",
            "16 stories, page 1 of 2",
        ],
        "run=sft&page=99": [
            "This report has no stories of the run “sft”. These are of “compare”.",
            "16 stories, page 2 of 2",
        ],
        "category=none&page=x": ["", "No story matches"],
    }
    body = f"""
    const seen = [];
    for (const fragment of {list(expected)}) {{
      await after(() => location.hash = fragment);
      seen.push([...all(".stray"), ...all("output")]);
    }}
    return seen;"""
    assert in_chromium(tab, page, body) == list(expected.values())


def test_print_holds_every_selected_story_whole(tmp_path, tab):
    stories = twins(8)
    stories[14]["turns"] += [{"speaker": "Ann", "text": "And another thing."}] * 40
    folder = stage(tmp_path / "generate", "generate", STORIES, usage={"writer": {"requests": 3}})
    save(folder, stories)
    # While the page is laid out for paper, the listener of this media query sees what is printed.
    body = """
    const shown = (query) => [...document.querySelectorAll(query)].filter((node) => node.checkVisibility());
    window.look = () => ({
      stories: shown(".story").length, said: shown(".browser .verdict").map((node) => node.textContent),
      cut: shown(".turns").filter((node) => node.scrollHeight > node.clientHeight).length,
      tables: shown(".fold table").length,
    });
    window.paper = matchMedia("print");
    paper.onchange = () => { if (paper.matches) window.printed = look(); };
    set("search", "matter");
    root.querySelector("[name=next]").click();
    return look();"""
    on_screen = in_chromium(tab, write_report(folder).as_uri(), body)
    assert on_screen == {"stories": 6, "said": [], "cut": 1, "tables": 0}
    tab.send("Page.printToPDF")
    assert tab.run("return [printed, look()];") == [
        {"stories": 16, "said": ["Search: “matter”. 16 stories selected."], "cut": 0, "tables": 1},
        on_screen,
    ]


def test_the_follow_up_in_chromium(experiment, tab):
    body = """return [set("show", "again"), [...root.querySelector(".entry details").lastChild.children]
        .map((node) => node.textContent)];"""
    assert in_chromium(tab, write_report(experiment / "before").as_uri(), body) == [
        "16 stories, page 1 of 2",
        [MARKUP, "Asked for the answer alone:", MARKUP],
    ]


def test_a_thousand_generated_stories_stay_a_page_at_a_time(tmp_path, tab):
    stories = twins(500)
    stories[777]["dropped"] = [stories[777]["values"].pop() | {"reasons": ["stated outright"]}]
    folder = stage(tmp_path / "generate", "generate", STORIES)
    save(folder, stories)
    body = """return [all("output")[0], all(".story").length, set("show", "dropped"), all(".remark")];"""
    assert in_chromium(tab, write_report(folder).as_uri(), body) == [
        "1000 stories, page 1 of 100",
        10,
        "1 story, page 1 of 1",
        ["Dropped: stated outright"],
    ]
    body = """dispatchEvent(new Event("beforeprint"));
    return [all(".printed .verdict")[0], all(".printed h3").length, all(".printed h3")[0]];"""
    assert in_chromium(tab, f"{(folder / 'report.html').as_uri()}#page=23", body) == [
        "1000 stories selected. Only 200 are printed here, as part 2 of 5. "
        "For part 3, turn to page 41 on screen and print again.",
        200,
        "p100asocial",
    ]


def test_exports_replace_no_file(experiment, tmp_path):
    folder = experiment / "after"
    predictions = (folder / "predictions.jsonl").read_bytes()
    with pytest.raises(InputError, match=r"already there.*--markdown"):
        write_markdown(folder, folder / "predictions.jsonl")
    assert (folder / "predictions.jsonl").read_bytes() == predictions
    assert write_markdown(folder, tmp_path / "a.md") == write_markdown(folder, tmp_path / "a.md")

    first, *_, last = write_csv(folder, tmp_path / "csv")
    assert write_csv(folder, tmp_path / "csv")[0] == first
    first.unlink()
    last.write_text("edited")
    with pytest.raises(InputError, match=r"already there.*--csv"):
        write_csv(folder, tmp_path / "csv")
    assert last.read_text() == "edited" and not first.exists()


def test_a_formula_is_defused_wherever_a_cell_may_start():
    table = Table("Names", ["name", "change"], [[text, -1] for text in ("a;=1", "a\n@b", "\tc", "a-b; c")])
    cells = list(csv.reader(csv_text(table).splitlines(keepends=True)))[1:]
    assert cells == [[text, "-1"] for text in ("a;'=1", "a\n'@b", "'\tc", "a-b; c")]


def test_a_missing_folder_is_called_missing(tmp_path):
    with pytest.raises(InputError, match=r"it does not exist\. Name the --out of an earlier command"):
        show(tmp_path / "typo")
