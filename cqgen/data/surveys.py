"""Statements, from the bank, a survey file or a hub data set."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from textwrap import shorten
from typing import Any, get_args

from cqgen.console import note, warn
from cqgen.data.bank import CATEGORIES, load_bank
from cqgen.data.countries import country_name
from cqgen.data.files.hub import source_rows
from cqgen.data.files.tables import Row, cell_text
from cqgen.data.labels import category_name, clean, match_option, misspelling
from cqgen.data.options import Scale, option_labels, read_scale
from cqgen.data.questions import BLANK, read_question
from cqgen.data.respondents import samples_in, shares_of
from cqgen.domain.records import Split, Statement
from cqgen.domain.text import statement_key
from cqgen.errors import InputError

MAX_OPTIONS = 26

_REQUIRED = {
    "statement": ["statements", "question", "questions", "q_content", "question_text", "statement_text"],
    "options": ["option", "choices", "answers", "answer_options", "response_options", "responses"],
}
_OPTIONAL = {"category": ["categories", "topic", "theme"], "neutral": [], "merge": [], "wvs": [], "split": []}
_ANSWERS: dict[str, list[str]] = {"country": [], "distribution": [], "selections": []}
_TRANSLATED = re.compile(r"statement_([a-z]{2,3}(?:[-_][a-z0-9]{2,4})*)", re.IGNORECASE)


def load_statements(source: str) -> list[Statement]:
    """Read the statements of `bank`, `bank:<category>`, a file, or `owner/name[:split]` on the hub."""
    name, colon, wanted = source.partition(":")
    if name != "bank":
        return _read_survey(source)
    if not colon and Path(source).is_file():
        warn("`bank` is the built-in bank; write ./bank to read the file of that name")
    if colon and category_name(wanted) not in CATEGORIES:
        raise InputError(f"{source}: name one of {', '.join(f'bank:{c}' for c in CATEGORIES)}")
    return [s for s in load_bank() if not colon or s.category == category_name(wanted)]


def _read_survey(source: str) -> list[Statement]:
    kept: dict[str, tuple[Row, Statement]] = {}
    left_out: dict[str, list[str]] = defaultdict(list)
    scales = []
    answers = _Answers()
    for row in source_rows(source, _REQUIRED, _OPTIONAL | _ANSWERS):
        if slip := misspelling(tuple(row.cells), tuple(_OPTIONAL)):
            raise row.error(slip)
        text = read_question(row.text("statement"))
        if not text or row.cells["options"] in (None, "", []):
            left_out["no options" if text else "no statement"].append(row.place)
            continue
        try:
            scale = read_scale(row.cells["options"])
        except ValueError as error:
            raise row.error(str(error)) from None
        if scale.points:
            text = read_question(row.text("statement"), named_grades=True)
        key = statement_key(text)
        if fault := _unusable(text, scale):
            left_out[fault].append(row.place)
        elif key not in kept:
            kept[key] = row, _statement(row, text, scale)
            scales.append(scale)
            answers.add(row, scale, kept[key][1])
        elif not answers.add(row, scale, kept[key][1]):
            left_out["repeats a statement"].append(f"{row.place} (as {kept[key][0].place})")

    omissions = [f"left out {len(at)} ({reason}): {some_of(at)}" for reason, at in left_out.items()]
    if not kept:
        raise InputError(f"{source} has no usable statement; {'; '.join(omissions)}")
    for omission in omissions:
        warn(f"{source}: {omission}")
    _note_changes(source, scales)
    if reworded := [(row, s) for row, s in kept.values() if s.statement != clean(row.text("statement"))]:
        note(
            f"{source}: took markup or an interviewer's script out of {len(reworded)} of {len(kept)} "
            f"statements, the first on {reworded[0][0].place}; `cqgen values` shows them"
        )
    if odd := [row.place for row, s in kept.values() if row.text("split") and not hasattr(s, "split")]:
        warn(
            f"{source}: 'split' is not one of {', '.join(get_args(Split))}, and is ignored, on {some_of(odd)}"
        )
    blank = [row.place for row, statement in kept.values() if not statement.category]
    if 0 < len(blank) < len(kept):
        note(f"{source}: no category on {len(blank)} of {len(kept)} statements, the first on {blank[0]}")
    answers.warn(source)
    return [answers.added_to(statement) for _, statement in kept.values()]


class _Answers:
    """Gathers each statement's distributions, which a survey may spread over a row for each country."""

    def __init__(self) -> None:
        self._found: dict[str, dict[str, tuple[float, ...]]] = defaultdict(dict)
        self._unused: dict[str, list[str]] = defaultdict(list)

    def add(self, row: Row, scale: Scale, statement: Statement) -> bool:
        """Keep the row's distributions. Return whether it is a row of answers on the statement's scale."""
        if set(scale.options) != set(statement.options):
            return False
        try:
            for name, answers in samples_in(row).items():
                if country := country_name(name):
                    shares = shares_of(answers, scale)
                    self._found[statement.statement].setdefault(
                        country, tuple(shares[option] for option in statement.options)
                    )
                else:
                    self._unused["no known country"].append(name)
        except ValueError as error:
            self._unused[str(error)].append(row.place)
        return bool(row.cells.get("distribution") or row.cells.get("selections"))

    def added_to(self, statement: Statement) -> Statement:
        return statement.model_copy(update={"distributions": self._found[statement.statement]})

    def warn(self, source: str) -> None:
        for reason, places in self._unused.items():
            where = some_of([*dict.fromkeys(places)])
            warn(f"{source}: ignored {len(places)} distributions ({reason}): {where}")


def some_of(names: Sequence[str], most: int = 8) -> str:
    """List the first few names, and say how many more there are."""
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def _unusable(text: str, scale: Scale) -> str | None:
    if any(map(BLANK.search, (text, *scale.options))):
        return "a blank to fill in"
    if len(scale.options) < 2:
        return "fewer than 2 options that are answers"
    if len(scale.options) > MAX_OPTIONS:
        return f"more than {MAX_OPTIONS} options"
    if len({option.casefold() for option in scale.options}) < len(scale.options):
        return "an option is given twice"
    return None


def _statement(row: Row, text: str, scale: Scale) -> Statement:
    neutral = match_option(clean(row.text("neutral")), scale.options)
    merge = _declared_groups(row, scale.options)
    fields: dict[str, Any] = {
        "statement": text,
        "options": scale.options,
        "category": category_name(row.text("category")),
        "neutral": neutral or scale.neutral,
        "merge": scale.merge if merge is None else merge,
        "wvs": row.text("wvs") or None,
        "translations": _translations(row, scale),
    }
    if (split := row.text("split").casefold()) in get_args(Split):
        fields["split"] = split
    return row.build(Statement, fields)


def _translations(row: Row, scale: Scale) -> dict[str, dict[str, Any]]:
    """By language tag, the cells of columns such as `statement_ja` and `options_ja`."""
    cells = {name.casefold(): cell for name, cell in row.cells.items()}
    found = {}
    for tag in (match[1] for name in cells if (match := _TRANSLATED.fullmatch(name))):
        text, cell = clean(cell_text(cells[f"statement_{tag}"])), cells.get(f"options_{tag}")
        if not text or not cell:
            continue
        try:
            options = option_labels(cell)
        except ValueError as error:
            raise row.error(f"options_{tag}: {error}") from None
        if len(options) == len(scale.places) and not scale.points:
            options = [options[scale.places.index(place)] for place in range(len(scale.options))]
        if len(options) != len(scale.options):
            raise row.error(f"options_{tag} must translate each of: {' | '.join(scale.options)}")
        found[tag.replace("_", "-")] = {"statement": text, "options": options}
    return found


def _declared_groups(row: Row, options: Sequence[str]) -> list[list[str]] | None:
    cell: Any = row.cells.get("merge")
    if cell in (None, ""):
        return None
    if isinstance(cell, str):
        cell = [] if cell.casefold() == "none" else [group.split("|") for group in cell.split(";")]
    if not isinstance(cell, list) or not all(isinstance(group, list) for group in cell):
        raise row.error("write 'merge' as a list of lists, or as `a | b; d | e`")
    groups = [[match_option(clean(cell_text(option)), options) for option in group] for group in cell]
    merged = [option for group in groups for option in group]
    if len(set(merged)) < len(merged):
        raise row.error("'merge' names an option twice; put each in one group at most")
    return groups


def _note_changes(source: str, scales: Sequence[Scale]) -> None:
    if dropped := [scale.dropped for scale in scales if scale.dropped]:
        labels = some_of(
            [*dict.fromkeys(repr(shorten(label, 60)) for labels in dropped for label in labels)], 20
        )
        note(f"{source}: dropped non-answers from {len(dropped)} of {len(scales)} statements: {labels}")
    if named := [scale for scale in scales if scale.points]:
        note(
            f"{source}: named the grades of the numeric scale on {len(named)} of {len(scales)} statements, "
            f"such as {named[0].points} points as {' | '.join(named[0].options)}"
        )
