"""How each country's respondents answered a survey's row."""

import ast
import math
import re
from typing import Any

from cqgen.data.files.tables import Row
from cqgen.data.options import MAX_CELL_CHARS, Scale

_OTHER_SAMPLE = re.compile(r"\((non-national|old national) sample\)", re.IGNORECASE)
_MAPPING = re.compile(r"\{.*\}", re.DOTALL)


def samples_in(row: Row) -> dict[str, Any]:
    """Return a row's answers by the survey's name for each country. Raises ValueError if unreadable.

    A row has `country` and `distribution`, or `selections`, which maps countries to distributions.
    A sample that the survey marks as not national, or as old, does not stand for its country.
    """
    samples: Any = {}
    if row.cells.get("distribution") not in (None, "") and isinstance(row.cells.get("country"), str):
        samples = {row.cells["country"]: row.cells["distribution"]}
    elif selections := row.cells.get("selections"):
        # GlobalOpinionQA stores the text of a defaultdict.
        found = _MAPPING.search(selections) if isinstance(selections, str) else None
        samples = _literal(found[0]) if found else selections
    if not isinstance(samples, dict):
        raise ValueError("selections is no mapping")
    return {
        str(name).partition("(")[0].strip(): answers
        for name, answers in samples.items()
        if answers is not None and not _OTHER_SAMPLE.search(str(name))
    }


def shares_of(answers: Any, scale: Scale) -> dict[str, float]:
    """Return each option's share among those who gave an answer. Raises ValueError if unreadable.

    `answers` has a share or count for each option as the survey gives them, non-answers included.
    """
    if isinstance(answers, str):
        answers = answers.split("|") if "|" in answers else _literal(answers)
    if not isinstance(answers, list | tuple) or len(answers) != len(scale.places):
        raise ValueError("it needs one number for each option")
    totals = dict.fromkeys(scale.options, 0.0)
    for place, answer in zip(scale.places, answers, strict=True):
        if not 0 <= (amount := float(str(answer))) < math.inf:
            raise ValueError(f"{answer} is no share or count")
        if place is not None:
            totals[scale.options[place]] += amount
    if not (whole := sum(totals.values())):
        raise ValueError("nobody gave an answer")
    # Rounded, so that a tie in the survey is still one after adding.
    return {option: round(total / whole, 6) for option, total in totals.items()}


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval(text[:MAX_CELL_CHARS])
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        raise ValueError("it is no list of numbers") from None
