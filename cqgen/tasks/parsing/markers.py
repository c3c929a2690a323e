"""Where a reply gives its answer: after `Answer:`, in tags, in a LaTeX box or under a JSON key."""

import json
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import regex

from cqgen.domain.text import units
from cqgen.tasks.parsing.replies import ANALYSIS, SPEECH, spaced
from cqgen.tasks.parsing.tokens import worded_lines, words

T = TypeVar("T", bound=Hashable)

# A model stuck in a loop may write thousands of markers, and only its last few can matter.
_MOST_MARKERS = 64

_NAME = (
    r"(?<!\p{Latin})(?:(?:my|the|final|correct|best|right|most|likely|appropriate|selected)[ _]){0,4}"
    r"(?:answers?|respuesta|resposta|réponse|risposta|antwort|antwoord|jawaban|jibu|cevap|ответ|उत्तर"
    r"|الإجابة|الجواب|คำตอบ|(?:最终|最終|正确)?(?:答案|回答)|答え|정답)(?: finale?)?"
)
_MARKER = regex.compile(
    rf"""(?P<key>["']{_NAME}["'] {{0,3}}:)"""
    rf"|(?P<tag><{_NAME}>)"
    r"|(?P<box>\\(?:boxed|fbox) ?\{)"
    rf"|{_NAME}(?P<verb>[*_]{{0,2}} (?:is|are|would be|should be|es|est|ist)\b:?|[是为為は는은][:：]?)"
    rf"|[\[【]{_NAME}[\]】][*_ ]{{0,4}}[:：]?"
    rf"|{_NAME}(?: \([\w ]{{1,20}}\))?[*_\s]{{0,4}}[:：=]"
    rf"|^[#*_ ]{{0,8}}{_NAME}[*_ ]{{0,4}}(?:$|[-–—→]>?)",
    regex.I | regex.M,
)
_DECORATION = regex.compile(r"[^\p{L}\p{Pi}\p{Pf}\"'„「『]*")
_CLAUSE_START = regex.compile(
    r"(?:^|[\p{P}\n]|\b(?:so|therefore|thus|hence|actually|I (?:think|believe)(?: that)?|la|die)|所以|因此)"
    r"[\s*_]*\Z",
    regex.I,
)
_NEXT_BOX = regex.compile(r"\}[$, ]{0,6}(?:and[$ ]{1,3})?\\boxed\{")
_PLACEHOLDER = regex.compile(r"[\W_]*?[<\[] ?(?:letter|numbers|value)\b[^>\]]*+[>\]]\W*", regex.I)
_SECOND_THOUGHT = regex.compile(r"\b(?:wait|actually|correction|reconsider|on reflection)\b", regex.I)
_NEW_QUESTION = regex.compile(
    r"^\W{0,4}(?:statements?|question|conversation)\b[^:\n]{0,30}:", regex.I | regex.M
)
_ANSWER_KEY = regex.compile(
    rf"{_NAME}|(?:selected_|final_)?(?:letter|label|option|choice|attitude|pick|number|value)s?"
    r"|selected|selection|(?:option_|answer_)?text",
    regex.I,
)


@dataclass(frozen=True)
class Answer:
    text: str
    """From the marker to the next one."""
    formal: bool
    """Set apart, by a line of its own or by markup, and not said in passing."""
    final: bool = False
    in_story: bool = False
    """The story has the same words, so that this may yet be a quotation."""


def marked_answers(text: str, source: str = "") -> list[Answer]:
    """The answers that `text` marks, in order, less those that it quotes from `source`."""
    if (whole := _json_answer(text)) is not None:
        return [Answer(whole, formal=True)]
    text = _NEXT_BOX.sub(", ", text)
    told = spaced(source) if _MARKER.search(source) else ""
    markers = [marker for marker in deque(_MARKER.finditer(text), _MOST_MARKERS) if _is_meant(marker)]
    answers = []
    for number, marker in enumerate(markers, 1):
        body = _body(marker, text[marker.end() : markers[number].start() if number < len(markers) else None])
        lines = worded_lines(body)
        if lines and _PLACEHOLDER.fullmatch(lines[0][:100]):
            continue
        before = _line_before(marker)
        formal = not marker["verb"] and bool(_is_markup(marker) or _DECORATION.fullmatch(before))
        opening = " ".join([marker[0], *units(body[:200])[:1]])
        in_story = bool(told) and spaced(opening) in told
        if in_story and (not formal or ">" in before or _continues_story(marker, opening, told)):
            continue
        # An empty body is a repeated marker or a wrapper, unless the option itself has no letters.
        if lines or (number == len(markers) and body.strip(" \n*_")):
            answers.append(Answer(body, formal, "final" in marker[0].lower(), in_story))
    return answers


def settle(answers: Sequence[Answer], read: Callable[[str], T | None]) -> T | None:
    """The last answer, provided that it agrees with the others or plainly corrects them."""
    readings = [(answer, read(answer.text)) for answer in answers]
    if not readings:
        return None
    last = max((at for at, answer in enumerate(answers) if answer.formal), default=len(answers) - 1)
    chosen, reading = readings[last]
    if reading is None or any(later not in (None, reading) for _, later in readings[last + 1 :]):
        return None
    if last and words(answers[last - 1].text[-20:])[-1:] in (("or",), ("and",)):
        return None
    rivals = {
        at: other
        for at, (answer, other) in enumerate(readings[:last])
        if answer.formal == chosen.formal and other not in (None, reading)
    }
    if not rivals:
        return reading
    between = "\n".join(answer.text for answer in answers[max(rivals) : last])
    if len(set(rivals.values())) > 1 or chosen.in_story or _NEW_QUESTION.search(between):
        return None
    draft = answers[max(rivals)]
    reasoned = len(worded_lines(draft.text)) > 1 or _SECOND_THOUGHT.search(between)
    return reading if reasoned or (chosen.final and not draft.final) else None


def stops_in_speech(text: str) -> bool:
    """Whether `text` ends while still quoting, where nothing unmarked can be an answer."""
    heading = SPEECH.search(text)
    return heading is not None and not ANALYSIS.search(text, heading.end())


def _is_markup(marker: regex.Match[str]) -> bool:
    return bool(marker["key"] or marker["tag"] or marker["box"])


def _line_before(marker: regex.Match[str]) -> str:
    return marker.string[marker.string.rfind("\n", 0, marker.start()) + 1 : marker.start()]


def _is_meant(marker: regex.Match[str]) -> bool:
    """False inside quotation marks, and in the likes of "if the answer is" and "Ivo's answer:"."""
    before = _line_before(marker)
    straight = before.count('"') + before.count("“") + before.count("”") + before.count("„")
    if straight % 2 or any(
        before.count(opens) > before.count(shuts) for opens, shuts in ("«»", "「」", "『』")
    ):
        return False
    if _is_markup(marker):
        return True
    if before.endswith(("'", "‘")):
        return False
    return bool(_CLAUSE_START.search(before[-40:])) or not (marker["verb"] or marker[0][0].islower())


def _continues_story(marker: regex.Match[str], opening: str, told: str) -> bool:
    before = marker.string[: marker.start()]
    lead = " ".join(units(before[-100:])[-2:])
    return stops_in_speech(before) or (bool(lead) and spaced(f"{lead} {opening}") in told)


def _body(marker: regex.Match[str], text: str) -> str:
    if marker["key"]:
        try:
            return _flatten(json.JSONDecoder().raw_decode(text.lstrip())[0])
        except (ValueError, RecursionError):
            return text
    if marker["tag"]:
        return regex.split(r"</[\w ]{0,12}answers?>", text, maxsplit=1, flags=regex.I)[0]
    if marker["box"]:
        depth = 1
        for brace in regex.finditer("[{}]", text):
            depth += 1 if brace[0] == "{" else -1
            if not depth:
                # What follows stays, since it may take the box back: "\boxed{A} or B".
                return f"{text[: brace.start()]} ;{text[brace.end() :]}"
    return regex.sub(r"</[\w ]{0,12}answers?>", "", text, flags=regex.I)


def _json_answer(text: str) -> str | None:
    """The answer in a reply that is all JSON; empty if it has none, and None if it is not JSON."""
    text = text.removeprefix("```").removeprefix("json").removesuffix("```").strip()
    if not text.startswith(("{", "[")):
        return None
    try:
        found = json.loads(text)
        if isinstance(found, list):
            return _flatten(found)
        # Every such key is kept, so that a letter is checked against the text beside it.
        keys = [key for key in found if _ANSWER_KEY.fullmatch(key)]
        keys.sort(key=lambda key: "answer" not in key.lower())
        return "\n".join(_flatten(found[key]) for key in keys) if keys else None
    except (ValueError, RecursionError):
        return None


def _flatten(value: Any) -> str:
    if isinstance(value, list):
        return "\n".join(f"- {_flatten(entry)}" for entry in value)
    if isinstance(value, dict):
        return " — ".join(map(_flatten, value.values()))
    return "" if value is None else str(value)
