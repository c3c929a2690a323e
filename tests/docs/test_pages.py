"""Whatever the manual tells a user to type, import, open or click exists."""

import re
import shlex
from functools import wraps
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
import typer
from markdown_it import MarkdownIt

from cqgen import api
from cqgen.cli import app, flags
from cqgen.experiment.settings import ExperimentSettings, stages_of

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md")])
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def tokens(page):
    for token in MarkdownIt().enable("table").parse(page.read_text()):
        yield from [token, *(token.children or ())]


def spans(page):
    return [token.content for token in tokens(page) if token.type == "code_inline"]


def shell_lines(page):
    blocks = [token.content for token in tokens(page) if token.info == "sh"]
    return [line for block in blocks for line in block.replace("\\\n", " ").splitlines()]


def anchors(page):
    """The ids that GitHub gives a page's headings."""
    found = list(tokens(page))
    titles = [found[at + 1].content for at, token in enumerate(found) if token.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def command_in(words):
    """The command that a line's words name, its context, and the words that are left."""
    command, words = typer.main.get_command(app), words[1:]
    context = command.make_context("cqgen", [], resilient_parsing=True)
    while hasattr(command, "get_command") and words and not words[0].startswith("-"):
        name, *words = words
        command = command.get_command(context, name)
        assert command, f"there is no command {name!r}"
        context = command.make_context(name, [], resilient_parsing=True)
    return command, context, words


@pytest.fixture
def parse(monkeypatch, tmp_path):
    """Parse a whole command line, and validate its settings, without starting its job."""
    real = flags.command_for

    def validate(settings, **options):
        if isinstance(settings, ExperimentSettings):
            stages_of(settings, tmp_path)

    def parse(line):
        command, _, words = command_in(shlex.split(line, comments=True))
        context = command.make_context("cqgen", words)
        # A command that takes settings is built when it is called; the others would run their jobs.
        if context.command is not command:
            context.command.invoke(context)

    def without_its_job(job, *rest):
        return real(wraps(job)(lambda *given, **options: validate(*given, **options)), *rest)

    monkeypatch.setattr(flags, "command_for", without_its_job)
    monkeypatch.chdir(tmp_path)
    for folder in ("configs", "docs", "eval"):
        Path(folder).symlink_to(ROOT / folder)
    example = next(token for token in tokens(ROOT / "docs" / "experiments.md") if token.info == "yaml")
    Path("my.yaml").write_text(example.content)
    return parse


@every_page
def test_every_command_line_parses(page, parse):
    for line in shell_lines(page):
        if line.startswith("cqgen "):
            print(line)
            parse(re.sub(r"\[(--[^]]*)\]", r"\1", line))  # An optional flag is tried too.


@pytest.mark.parametrize(
    ("line", "fault"),
    [
        ("cqgen train dpo s --out o", "no command 'dpo'"),
        ("cqgen report run --pdf x", "No such option"),
        ("cqgen eval s --out o", "--model is missing"),
        ("cqgen eval s --model m --set model.patience=1 --out o", "unknown key 'patience'"),
        ("cqgen run --set generate.survey=s.csv --out o", "unknown key 'survey'"),
    ],
)
def test_a_wrong_command_line_would_be_caught(parse, line, fault):
    with pytest.raises(Exception, match=fault):
        parse(line)


@every_page
def test_every_command_in_a_sentence_exists_with_its_flags(page):
    for span in spans(page):
        if span.startswith("cqgen "):
            _, context, words = command_in(span.split())
            known = {name for one in context.command.params for name in (*one.opts, *one.secondary_opts)}
            assert {word for word in words if word.startswith("--")} <= known | {"--help"}, span


@every_page
def test_every_make_target_and_file_exists(page):
    code = "\n".join([*spans(page), *shell_lines(page)])
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    assert set(re.findall(r"^make ([\w-]+)", code, re.MULTILINE)) <= set(targets)
    paths = re.findall(r"(?<!\S)(?:cqgen|configs|docs|eval|tests|train)/[\w/-]+\.\w+", code)
    assert [path for path in paths if not (ROOT / path).is_file()] == []


@every_page
def test_every_api_name_is_public(page):
    assert set(re.findall(r"(?<![\w/-])api\.(?!py\b)(\w+)", page.read_text())) <= set(api.__all__)


def test_the_api_page_names_nothing_else():
    page = ROOT / "docs" / "python-api.md"
    names = {found[1] for span in spans(page) if (found := re.match(r"(\w+(?=\()|[A-Z]\w+$)", span))}
    assert names - {"ValueError"} == set(api.__all__)


@every_page
def test_every_relative_link_resolves(page):
    for token in tokens(page):
        link = token.attrs.get("href") or token.attrs.get("src")
        if link and not (parts := urlsplit(link)).scheme:
            target = page.parent / unquote(parts.path) if parts.path else page
            assert target.exists(), link
            assert not parts.fragment or unquote(parts.fragment) in anchors(target), link


def test_the_readme_leads_to_every_page():
    linked = {ROOT / urlsplit(token.attrs.get("href", "")).path for token in tokens(ROOT / "README.md")}
    assert set(PAGES) - linked <= {ROOT / "README.md"}
