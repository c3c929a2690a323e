"""A survey item's options cell, as people write it, to a clean scale."""

import ast
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

from cqgen.data.files.documents import HALF_CHARACTER
from cqgen.data.files.tables import cell_text
from cqgen.data.labels import clean, without_markup
from cqgen.data.questions import in_our_country
from cqgen.domain.scales import UNDECIDED, wording

MAX_CELL_CHARS = 20_000

_NON_ANSWER = re.compile(
    r"(don'?t know|do not know|dk|refused?( to answer)?|refusal|ref|rf|no (\w+ )?(answer|response)|n ?a|nr"
    r"|(other |system )?missing( data| values?)?|multiple (answers|responses)\b.*"
    r"|not (asked( in .*)?|applicable( \w.*)?|available|answered|stated|ascertained)|does(n'?t| not) apply"
    r"|inap\b.*|unknown|skipped|other( answer)?|(have(n'?t| not)|never) heard( enough| of)\b.*"
    r"|(i )?(would )?(prefer not|rather not|declined?)( to)? (say|answer)|don'?t understand( the question)?)"
)
_VOLUNTEERED = re.compile(r"[(\[](vol|volunteered|spontaneous|do not read( out)?)\.?[)\]]", re.IGNORECASE)
# A digit after the mark makes it a decimal, a time or a range.
_CODE = r"\(?(-?\d{1,4})(?:[.:](?!\d)|\)| ?=| [-–] (?!\d))"
_CODED = re.compile(rf"{_CODE}\s*(?P<label>.*)")
_ASSIGNED = re.compile(r"(-?\d{1,4}) ?=\s*(?P<label>\S.*)")
_SPACED = re.compile(r"\[?(-?\d{1,4})\]? (?P<label>\D.*)")
_CODED_AFTER = re.compile(r"(?=.*\S ?[(\[=] ?(-?\d{1,3})[)\]]?$)(?P<label>.*?) ?[(\[=][^(\[=]*")
_MISSING_CODE = re.compile(r"[89]|77|88|9+[6-9]|777|888")
_INLINE_CODE = re.compile(rf"(?:^|(?<=[\s,;])){_CODE}")
_LETTER = re.compile(r"(?:^|(?<=\s))\(?([A-Za-z])[.)]\s+")
_QUOTED = r"'(?:[^'\\]|\\.)*'" + r'|"(?:[^"\\]|\\.)*"'
_NUMBER = re.compile(r"(-?\d{1,4})(?:\.0+)?")
# Two options with a smaller gap between their codes are a short scale that had grades taken out.
_TOPS = (5, 6, 7, 9, 10, 11, 100)


class _Option(NamedTuple):
    code: int | None
    label: str


@dataclass
class Scale:
    options: tuple[str, ...]
    neutral: str | None = None
    merge: tuple[tuple[str, ...], ...] | None = None
    dropped: list[str] = field(default_factory=list)
    """The non-answers that were taken out."""
    points: int | None = None
    """The length of the numeric scale that `options` name, if it was one."""
    places: tuple[int | None, ...] = ()
    """For each option as it was given, its place in `options`; None for a non-answer."""


def read_scale(cell: Any) -> Scale:
    """Read an options cell as a scale. Raises ValueError where the options cannot be told apart."""
    given = _split(cell)
    kept = _answers(given)
    as_given = Scale(tuple(option.label or str(option.code) for option in kept))
    ordered = kept if _named_grades(kept) or not _named_grades(_in_order(kept)) else _in_order(kept)
    scale = _named_grades(ordered) or as_given
    scale.dropped = [option.label or str(option.code) for option in given if option not in kept]
    places = {option: _grade_of(at, len(ordered), len(scale.options)) for at, option in enumerate(ordered)}
    scale.places = tuple(map(places.get, given))
    return scale


def _grade_of(point: int, points: int, grades: int) -> int:
    """The grade that a point falls in, where the grades divide the scale evenly. Two points are its ends."""
    return point * (grades - 1) if points == 2 else (2 * point + 1) * grades // (2 * points)


def option_labels(cell: Any) -> list[str]:
    """Return every option in a cell, without its code. Raises ValueError as `read_scale` does."""
    return [option.label or str(option.code) for option in _split(cell)]


def _split(cell: Any) -> list[_Option]:
    if isinstance(cell, str):
        cell = _split_text(cell.strip())
    if isinstance(cell, dict):
        if all(_NUMBER.fullmatch(cell_text(code)) for code in cell):
            # The keys of a mapping come in any order; the codes give the scale's.
            return sorted(_keyed(int(float(cell_text(code))), _label(label)) for code, label in cell.items())
        if not all(len(cell_text(code)) == 1 for code in cell):
            raise ValueError(f"the keys {list(cell)} are not codes; give the options as a list")
        cell = [cell[code] for code in sorted(cell, key=str)]
    if not isinstance(cell, list | tuple):
        raise ValueError(f"{cell!r} is not a set of options; write them as `a | b | c`")
    labels = [label for label in map(_label, cell) if label]
    if coded := _without_codes(labels):
        return coded
    letters = [match for label in labels if (match := _LETTER.match(label))]
    if len(letters) == len(labels) and _alphabetical([match[1] for match in letters]):
        labels = [label[match.end() :] for label, match in zip(labels, letters, strict=True)]
    return [_option(label, _ASSIGNED) for label in labels]


def _option(label: str, style: re.Pattern[str]) -> _Option:
    if number := _NUMBER.fullmatch(label):
        return _Option(int(number[1]), str(int(number[1])))
    coded = style.fullmatch(label)
    return _Option(int(coded[1]), coded["label"]) if coded else _Option(None, label)


def _keyed(code: int, label: str) -> _Option:
    """An entry of a mapping, whose label may repeat its code."""
    own = _option(label, _CODED)
    return own if own.code == code else _Option(code, label)


def _without_codes(labels: Sequence[str]) -> list[_Option] | None:
    """The options, where every answer is a bare number or carries a code in one style."""
    for style in (_CODED, _CODED_AFTER, _SPACED):
        options = [_option(label, style) for label in labels]
        answers = [option for option in options if not _is_non_answer(option.label)]
        if all(option.code is not None for option in answers) and not (style is _SPACED and _counts(answers)):
            return options
    return None


def _counts(options: Sequence[_Option]) -> bool:
    """Whether the numbers belong to the labels, as in "1 day | 2 days" and "3 or more"."""
    labels = [option.label for option in options if not _is_bare(option)]
    singular = {re.sub(r"(e?s|ren|e)\b", "", label.replace("people", "person")) for label in labels}
    codes = [option.code or 0 for option in _in_range(options)]
    return (
        len(singular) < max(len(labels), 2)
        or any(re.match(r"(or|to|and)\b|[-–+%]", label) for label in labels)
        or (not _consecutive(codes) and not _points(options))
    )


def _is_bare(option: _Option) -> bool:
    return option.label in ("", str(option.code))


def _consecutive(codes: Sequence[int]) -> bool:
    return {b - a for a, b in pairwise(codes)} in (set(), {1}, {-1})


def _in_range(options: Sequence[_Option]) -> list[_Option]:
    """Without codes such as 8, 9 and 99 that lie apart from a run of grades: non-answers in any language."""
    grades = list(options)
    while grades and ((grades[-1].code or 0) < 0 or _MISSING_CODE.fullmatch(str(grades[-1].code))):
        rest = [option.code for option in grades[:-1] if option.code is not None]
        if len(rest) > 1 and _consecutive([*rest, grades[-1].code or 0]):
            break
        grades.pop()
    codes = [option.code for option in grades if option.code is not None]
    is_run = len(codes) == len(grades) > 1 and _consecutive(codes) and min(codes) <= 1
    return grades if is_run else list(options)


def _in_order(options: Sequence[_Option]) -> list[_Option]:
    """A numeric scale whose points were shuffled, as "Poor | 1 | Excellent | 2 | 3", from end to end."""
    ends = [option for option in options if option.code is None]
    points = sorted(option for option in options if option.code is not None)
    if len(ends) == 2 and len(points) > 2 and list(options[:2]) == [ends[0], points[0]]:
        return [ends[0], *points, ends[1]]
    return list(options) if ends else points


def _label(value: Any) -> str:
    if isinstance(value, list | tuple | dict | set):
        raise ValueError(f"the option {str(value)[:60]} is not text; give each option as plain text")
    if HALF_CHARACTER.search(str(value)):
        raise ValueError(f"the option {value!r} holds half a character; remove the escape")
    return clean(in_our_country(without_markup(cell_text(value))))


def _alphabetical(letters: Sequence[str]) -> bool:
    return len(letters) > 1 and "abcdefghijklmnopqrstuvwxyz".startswith("".join(letters).lower())


def _split_text(text: str) -> Any:
    if len(text) > MAX_CELL_CHARS:
        raise ValueError(f"the options run to more than {MAX_CELL_CHARS:,} characters; shorten them")
    if re.fullmatch(r"[\[{].*[\]}]|\(['\"].*\)", text, re.DOTALL):
        try:
            with warnings.catch_warnings(action="ignore"):
                # Python would join the neighbouring strings of a NumPy array's text into one.
                if re.fullmatch(rf"\[(?:(?:{_QUOTED})\s*)+\]", text):
                    return [ast.literal_eval(piece) for piece in re.findall(_QUOTED, text)]
                return ast.literal_eval(text)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            if "|" not in text or re.match(r".['\"]", text):
                raise ValueError(f"{text[:60]!r} is not a valid list; write `a | b | c`") from None
    # Before splitting, since entities and styles hold semicolons.
    text = without_markup(text).strip()
    if "|" in text:
        return text.split("|")
    if _INLINE_CODE.match(text) and len(pieces := _split_numbered(text)) > 1:
        return pieces
    letters = _LETTER.split(text)
    if not letters[0] and _alphabetical(letters[1::2]):
        return [label.rstrip(" ,;\n") for label in letters[2::2]]
    for separator in "\n;":
        if separator in text:
            return text.split(separator)
    # Commas and slashes occur inside options too ("Never, practically never"), so they separate nothing.
    raise ValueError(f"{text[:60]!r} reads as one option; separate the options with `|`, as in `a | b | c`")


def _split_numbered(text: str) -> list[str]:
    marks = list(_INLINE_CODE.finditer(text))
    kept = marks[:1]
    for mark, following in zip(marks[1:], [*marks[2:], None][: len(marks) - 1], strict=True):
        has_label = text[mark.end() : following.start() if following else None].strip()
        # In "1. Under 18. 2. Over 18." a number ends the label, and starts no option.
        if has_label or int(mark[1]) == int(kept[-1][1]) + 1:
            kept.append(mark)
    ends = [*(mark.start() for mark in kept[1:]), len(text)]
    options = [
        _Option(int(mark[1]), text[mark.end() : end].strip().rstrip(",;"))
        for mark, end in zip(kept, ends, strict=True)
    ]
    codes = [option.code or 0 for option in _answers(options)]
    if codes not in (sorted(codes), sorted(codes, reverse=True)):
        raise ValueError(f"the option numbers {codes} are out of order; separate the options with `|`")
    if len(options) == 2 and len(codes) == 2:
        between = "".join(f" {code}" for code in range(codes[0] + 1, codes[1]))
        options[0] = _Option(codes[0], options[0].label.removesuffix(between))
    return [f"{option.code}. {option.label}" for option in options]


def _is_non_answer(label: str) -> bool:
    label = re.sub(r"(?i)\bn/a\b", "na", label)
    parts = [part for part in map(wording, re.split(r"[/;,()]| or ", label)) if part]
    known = [bool(_NON_ANSWER.fullmatch(part)) for part in parts]
    vague = [bool(_NON_ANSWER.fullmatch(part) or UNDECIDED.fullmatch(part)) for part in parts]
    # What follows a non-answer only says more about it: "Missing; not asked by mail", "Other (specify)".
    leads = _NON_ANSWER.fullmatch(wording(re.split(r"[/;,:(]| [-–] ", label)[0]))
    return bool(leads or _VOLUNTEERED.search(label)) or (any(known) and all(vague))


def _answers(given: Sequence[_Option]) -> list[_Option]:
    kept = _in_range([option for option in given if not _is_non_answer(option.label)])
    if len(kept) > 3 and wording(kept[-1].label) == "others":  # In a shorter list it may be a side.
        kept.pop()
    codes = [option.code for option in kept if option.code is not None]
    # A scale from -2 to 2 has negative codes that are answers.
    balanced = sorted(codes) == sorted(-code for code in codes)
    if balanced and codes and 0 not in codes:
        raise ValueError("the negative codes could be grades or non-answers; give the grades without codes")
    if not balanced:
        kept = [option for option in kept if option.code is None or option.code >= 0]
    undecided = [option for option in kept if UNDECIDED.fullmatch(wording(option.label))]
    sides = [option for option in kept if option not in undecided]
    half = len(sides) // 2
    if half and len(sides) % 2 == 0 and kept[half] in undecided and kept[:half] == sides[:half]:
        return [*sides[:half], kept[half], *sides[half:]]
    return sides


def _named_grades(options: Sequence[_Option]) -> Scale | None:
    """Nobody can show a 7 rather than an 8 in a story, so a numeric scale gets up to five named grades."""
    points = _points(options)
    if not points:
        return None
    low, high = (_end_label(option) for option in (options[0], options[-1]))
    if not low and not high and points >= 10:
        grades = ["very low", "low", "medium", "high", "very high"]
        if (options[0].code or 0) > (options[-1].code or 0):
            grades.reverse()
    elif low and high:
        grades = [low, *_inner_grades(low, high), high]
    else:
        return None
    if points == 3:
        return Scale(tuple(grades[::2]), grades[2], (), points=points)
    merge = (tuple(grades[:2]), tuple(grades[3:]))
    if points == 4:
        return Scale((*merge[0], *merge[1]), None, merge, points=points)
    return Scale(tuple(grades), grades[2], merge, points=points)


def _end_label(option: _Option) -> str:
    coded = _CODED.fullmatch(option.label)
    return "" if _NUMBER.fullmatch(option.label) else coded["label"] if coded else option.label


def _points(options: Sequence[_Option]) -> int | None:
    """The length of a scale that has words only at its ends."""
    if len(options) < 2:
        return None
    first, *inner, last = options
    if not inner:
        if wording(first.label) in ("yes", "no"):  # Several large surveys code these as 1 and 5.
            return None
        ends = {first.code, last.code}
        spans = (top - bottom + 1 for bottom in (0, 1) for top in _TOPS if ends == {bottom, top})
        return next(spans, None)
    # The centre may have a label too, which the middle grade stands for.
    half = len(inner) // 2
    if half and len(inner) % 2 and all(map(_is_bare, inner[:half] + inner[half + 1 :])):
        between = ((inner[half - 1].code or 0) + (inner[half + 1].code or 0)) // 2
        inner[half] = _Option(between if inner[half].code is None else inner[half].code, "")
    codes = [option.code or 0 for option in inner]
    if not all(map(_is_bare, inner)) or not _consecutive(codes):
        return None
    # "None, 1, 2, 3, 4 or more" counts things, and is no rating.
    if any(re.search(r"\d|^more( than .*)?$", _end_label(end).casefold()) for end in (first, last)):
        return None
    from_zero = len(options) == 11 or 0 in (first.code, last.code)
    return len(options) if min(codes) == 2 or (min(codes) <= 1 and from_zero) else None


def _inner_grades(low: str, high: str) -> list[str]:
    ends = [wording(low), wording(high)]
    sides = [re.sub(r"\b(completely|strongly|totally|fully)\b", "", end).strip() for end in ends]
    if sorted(sides) == ["agree", "disagree"]:
        return [f"somewhat {sides[0]}", "neither agree nor disagree", f"somewhat {sides[1]}"]
    for step in (1, -1):
        never, always = ends[::step]
        if never.startswith("never") and always == "always" + never.removeprefix("never"):
            return [often + never.removeprefix("never") for often in ("rarely", "sometimes", "usually")][
                ::step
            ]
    return [f"leaning to: {low}", "midway", f"leaning to: {high}"]
