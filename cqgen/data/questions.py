"""A questionnaire's wording to a statement, without what is there only for the interviewer.

"Here is a list of bodies. For each one, please tell me how much you trust it.\\n\\nThe police" becomes
"Bodies. How much you trust it. The police". Only English scripts are known.
"""

import re

from cqgen.data.labels import clean, without_markup

BLANK = re.compile(r"_{3,}|[\[(](?:INSERT|ITEM)\b[^\])]*[\])]|\$\{[^}]*\}|\{\{[^}]*\}\}")
"""Where the interviewer, or the survey's software, puts in an item."""

_DIRECTION = re.compile(
    r"[\[(](?:READ|DO NOT|SHOW|HAND|INTERVIEWER|ASK|IF|RANDOMI[SZ]E|ROTATE|PROBE|CODE|RECORD|SELECT|SINGLE)"
    r"(?:CARD)?\b[^\])]*[\])]|^(?:ASK|IF) [A-Z\d =.]+:|^Q\.? ?\d+[a-z]?[.:)](?=\s)"
)
_COUNTRY = re.compile(
    r"[\[(](?:(your|my|our|this) |survey |name of |insert )?country(?: name)?[\])]", re.IGNORECASE
)
_ELLIPSIS = r"(?:\.{3,}|…\.*)(?=[^\s.?!\"”)])"
_ITEM_BREAK = re.compile(rf"\n\s*\n|(?<=[?.:])\s+[a-z][.)]\s+|{_ELLIPSIS}")
_SENTENCE_END = re.compile(r"(?<![A-Z]\.)(?<=[.?!])\s+(?=[A-Z])")

_I_WILL = r"(?:now,? )?I ?(?:['’‘]m going to| am going to|['’‘]ll| will|['’‘]d like to| would like to) "
_LEAD_IN = re.compile(
    rf"(?:{_I_WILL}(?:read|name|describe|show|list)(?: out| to you| you)* |here (?:is|are) |as I read "
    r"|on this list are )(?:(?:a|another|the same) list(?: of)?|a number of|a few|some|several|various)"
    r"(?: different| other)?\b ?"
    rf"|{_I_WILL}ask (?:you |your opinion )?about (?:some )?"
    r"|(?:now,? )?I ?(?:['’‘]d| would) like your opinion (?:about|on) (?:some )?",
    re.IGNORECASE,
)
_QUESTION_WORD = r"(?:,? for each\b[^,.?]*?,?)? (?=(?:how|whether|if|what|which|your views)\b)"
_REQUEST = re.compile(
    r"(?:,? and )?(?:(?:now,? )?(?:please,?|(?:could|can) you(?: please)?|I ?(?:['’‘]d| would) like you to) "
    rf"(?:tell me|indicate)|{_I_WILL}ask you){_QUESTION_WORD}",
    re.IGNORECASE,
)
# Statements have these words too ("Friends call and ask how you are"), so they count only within a script.
_BARE_REQUEST = re.compile(rf"(?:,| and) (?:tell me|indicate|ask(?: you)?){_QUESTION_WORD}", re.IGNORECASE)
_EACH = re.compile(
    r"^(?:for each(?: one| of (?:the following|these|them)[^,]*)?|as I read each one)(?:,\s*|$)"
    r"|[,;] for each one,?$|,? using (?:this|the) (?:card|scale)\b|, number 1 or number 2|#\d - ",
    re.IGNORECASE,
)
_PROCEDURE = re.compile(
    r".*\blook at (?:this|the) card\W*|.*\bchoose the appropriate number\b.*"
    r"|(?:please )?(?:choose|select|tick|mark) (?:up to|all that|only one)\b.*",
    re.IGNORECASE,
)
_MEANS = r"[\"“'‘]?\d+[\"”'’]? means\b"
_POINTS = re.compile(
    rf"^(?:use this scale,? where|for these questions,|if) (?:an? )?{_MEANS}.*"
    rf"|,? where (?:an? )?{_MEANS}[^?]*"
    r"|\bon an? (?:scale (?:of|from) \d+ to \d+|\d+-point scale),?",
    re.IGNORECASE,
)


def read_question(cell: str, named_grades: bool = False) -> str:
    """Return the statement in a survey's cell. `named_grades` also drops talk of the scale's numbers.

    A blank is filled with the item that follows the question. Without an item, it stays.
    """
    text = _DIRECTION.sub("", in_our_country(without_markup(cell)).strip()).strip()
    text = re.sub(rf"(?<=\w){_ELLIPSIS}([^.…?]+){_ELLIPSIS}", r" “\1” ", text)
    *stems, item = [part for part in map(clean, _ITEM_BREAK.split(text)) if part] or [""]
    stem = " ".join(stems)
    if BLANK.search(stem):
        return _unscripted(BLANK.sub(lambda _: item.rstrip(".?"), stem), named_grades)
    stem = _unscripted(stem, named_grades)
    if not stem:
        return _unscripted(item, named_grades) or item
    item = _EACH.sub("", _POINTS.sub("", item) if named_grades else item)
    runs_on = stem[-1] in ".?!:" or re.search(r"\b(of|in|about|to|with)$", stem)
    return clean(f"{stem}{'' if runs_on else ':'} {item}")


def in_our_country(text: str) -> str:
    """Replace a placeholder such as [COUNTRY] with the words `our country`."""
    return _COUNTRY.sub(lambda found: f"{(found[1] or 'our').lower()} country", text)


def _unscripted(text: str, named_grades: bool) -> str:
    """The text without the script. What a script says of the topic stays."""
    if text.startswith("(") and text.endswith(")") and text.count("(") == 1:
        text = text[1:-1]
    sentences = _SENTENCE_END.split(text)
    kept = []
    for sentence in sentences:
        if _PROCEDURE.fullmatch(sentence):
            continue
        said = clean(_POINTS.sub("", sentence)) if named_grades else sentence
        is_script = _LEAD_IN.match(said) or _EACH.match(said)
        request = _BARE_REQUEST if is_script and not _REQUEST.search(said) else _REQUEST
        *before, asked = request.split(said, maxsplit=1)
        if before:
            asked = re.sub(r"^if\b", "whether", asked)
        parts = []
        for part in (*before, asked):
            lead_in = _LEAD_IN.match(part) if before or len(sentences) > 1 else None
            parts.append(_EACH.sub("", part[lead_in.end() if lead_in else 0 :].strip()).strip())
        if parts == [sentence]:
            kept.append(sentence)
            continue
        parts[:-1] = [part.rstrip(",.") + "." for part in parts[:-1]]
        kept += [
            part[0].upper() + re.sub(r" (?=[.?]$)", "", part[1:])
            for part in parts
            if not re.fullmatch(r"(statements|questions|things)?\W*", part)
        ]
    return " ".join(kept)
