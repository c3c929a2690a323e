"""A conversation as text, to turns: `Name: speech`, timestamped lines, chat exports, WebVTT and SubRip."""

import io
import re
from collections.abc import Sequence

from cqgen.data.files.tables import Row
from cqgen.data.labels import without_markup
from cqgen.domain.text import printable

Turns = list[dict[str, str]]

_SPEECH = re.compile(
    r"(?:- )?(?P<open>[*_]{0,2})\[?(?P<name>[^\W\d_][\w .'’-]{0,40}?)\]?[*_]{0,2} ?"
    r"(?P<aside>\([^()]{0,200}\))?[*_]{0,2} ?[:：](?!\d)(?:[*_]{1,2}(?=\s|$)|(?P=open))?\s*(?P<text>.*)"
)
_HEADINGS = {"scene", "setting", "title", "location", "characters", "narrator", "note", "story", "time"}
_LABELLED = re.compile(r"(?P<name>[^:：]{1,60}?)[:：](?:\s+|$|(?<=：))(?P<text>.*)")
"""Speech where the layout leaves no doubt, so that any name will do: a handle, a telephone number."""

_TIME = r"\d{1,2}:\d{2}(?::\d{2})?(?:[.,]\d{1,3})?(?:\s?[AaPp]\.?\s?[Mm]\b\.?)?"
_DATE = r"\d{1,4}[./-]\d{1,2}[./-]\d{1,4}"
_STAMP = rf"[\[(]?(?:(?P<date>{_DATE})(?:,?\s|T))?{_TIME}(?:\s?(?:-->|[-–])\s?{_TIME})?Z?[\])]?"
_STAMP_FIRST = re.compile(rf"{_STAMP}(?:\s+[-–|])?(?:\s+|$)(?P<rest>.*)")
_STAMP_AFTER_NAME = re.compile(
    rf"(?P<name>[^:：]{{1,60}}?)(?:\s+[-–—])?\s+{_STAMP}(?::?$|(?::|(?<=[\])]))\s+(?P<text>.*))"
)
_SUBRIP = re.compile(r"\d+\s*\n\s*[\d:,.]+\s*-->")
_VOICE = re.compile(r"<v(?:\.[\w.-]+)?\s+([^>]+)>")
_STRAY_BRACKET = re.compile(r"<(?![/\w][^<>]*>)")
_DIRECTION_MARKS = re.compile("[\ufeff\u200e\u200f\u202a-\u202e]")


def turns_of(row: Row, prose: str) -> Turns:
    """Call `split_turns`, and name the row in its error."""
    try:
        return split_turns(prose)
    except ValueError as error:
        raise row.error(str(error)) from None


def split_turns(prose: str) -> Turns:
    """Split a conversation into turns; narration has no speaker. Broken subtitles raise ValueError."""
    bare = "\n".join(map(str.strip, _DIRECTION_MARKS.sub("", printable(prose)).strip().splitlines()))
    if bare.startswith("WEBVTT") or _SUBRIP.match(bare):
        return _subtitles(bare)
    lines = _lines(prose)
    turns = _named_lines(lines)
    timed = _timed(_lines(bare))
    if _spoken(timed) >= max(_spoken(turns), 1):
        return timed
    labelled = [found for line in lines if (found := _LABELLED.fullmatch(line)) and found["text"]]
    names = {found["name"] for found in labelled}
    if len(labelled) == len(lines) > _spoken(turns) and len(names) > 1 and all(map(_is_handle, names)):
        return [{"speaker": found["name"].strip(), "text": found["text"]} for found in labelled]
    return turns


def is_name(text: str) -> bool:
    """Whether the text before a colon in prose can be taken for a speaker."""
    return _is_handle(text, 4) and not any(word[0].islower() for word in (text.split()[0], text.split()[-1]))


def _is_handle(text: str, most_words: int = 2) -> bool:
    words = text.casefold().split()
    return 0 < len(words) <= most_words and _HEADINGS.isdisjoint(words)


def _lines(text: str) -> list[str]:
    return [line for line in map(str.strip, text.splitlines()) if line]


def _spoken(turns: Turns) -> int:
    return sum(bool(turn["speaker"]) for turn in turns)


def _named_lines(lines: Sequence[str]) -> Turns:
    """A turn for each line. A line that does not start with `Name:` is narration."""
    turns = []
    waiting = ""
    for line in lines:
        speech = _SPEECH.fullmatch(line)
        if speech and is_name(speech["name"]):
            speaker = speech["name"].strip()
            text = " ".join(filter(None, [speech["aside"], speech["text"]]))
            # A name may stand on a line of its own, above its speech.
            waiting = "" if speech["text"] else speaker
        else:
            speaker, text, waiting = waiting, line, ""
        if text:
            turns.append({"speaker": speaker, "text": text})
    return turns


def _timed(lines: Sequence[str]) -> Turns:
    """A turn for each timestamp, with the lines below it. Empty where the lines are not laid out so."""
    turns: Turns = []
    stamps, is_chat = 0, False
    for line in lines:
        first, after = _STAMP_FIRST.fullmatch(line), _STAMP_AFTER_NAME.fullmatch(line)
        if first and (not is_chat or first["date"]):
            is_chat = bool(first["date"])
            said = _LABELLED.fullmatch(first["rest"])
            if said and (is_chat or is_name(said["name"]) or _is_handle(said["name"])):
                turns.append({"speaker": said["name"].strip("*_ "), "text": said["text"]})
            else:
                turns.append({"speaker": "", "text": first["rest"]})
            # Narration may start with a time too: "10:30 came and went."
            stamps += bool(turns[-1]["speaker"]) or not first["rest"]
        elif after and not is_chat and _heads_a_turn(after):
            stamps += 1
            turns.append({"speaker": after["name"].strip("*_ "), "text": after["text"] or ""})
        # In a chat every message has its date, so a colon in any other line is part of the message.
        elif not is_chat and (speech := _SPEECH.fullmatch(line)) and is_name(speech["name"]):
            turns += _named_lines([line]) or [{"speaker": speech["name"].strip(), "text": ""}]
        elif turns:
            turns[-1]["text"] = f"{turns[-1]['text']} {line}".strip()
        else:
            turns.append({"speaker": "", "text": line})
    turns = [turn for turn in turns if turn["text"]]
    return turns if stamps > 1 or (stamps and len(turns) == 1) else []


def _heads_a_turn(line: re.Match[str]) -> bool:
    """Tells `Marit  0:05` from `see you at 6:30`."""
    set_apart = re.match(r"\s\s|\t|\s[\[(]", line.string[line.end("name") :])
    return is_name(line["name"]) or bool(set_apart and _is_handle(line["name"]))


def _subtitles(text: str) -> Turns:
    """A turn for each voice or `Name:`. A line with neither continues the turn, unless it has a dash."""
    import webvtt
    from webvtt.errors import MalformedCaptionError, MalformedFileError

    kind = "vtt" if text.startswith("WEBVTT") else "srt"
    try:
        cues = webvtt.from_buffer(io.StringIO(text), format=kind).captions
    except (MalformedCaptionError, MalformedFileError) as error:
        raise ValueError(f"the subtitles cannot be read ({error}); export them again") from None
    # The library passes over a cue that it cannot read.
    if lost := max(len(re.findall(r"(?m)^[^\w\n]*\d\S*\s*--?>", text)) - len(cues), 0):
        raise ValueError(f"{lost} of the subtitles' cues cannot be read; correct their numbers and times")
    turns: Turns = []
    for cue in cues:
        lines = _lines(_VOICE.sub(r"\n\g<0>", cue.raw_text))
        for number, line in enumerate(lines):
            voice = _VOICE.match(line)
            # The library would take all that follows a stray "<" for a tag.
            plain = without_markup(webvtt.Caption(text=_STRAY_BRACKET.sub("&lt;", line)).text).strip()
            speech = re.sub(r"^(?:[-–]\s*|>>\s*)", "", plain)
            said = _LABELLED.fullmatch(speech)
            if voice:
                turns.append({"speaker": without_markup(voice[1]).strip(), "text": speech})
            elif said and (is_name(said["name"]) or (not number and _is_handle(said["name"], 1))):
                turns.append({"speaker": said["name"].strip(), "text": said["text"]})
            elif turns and speech == plain and (number or turns[-1]["speaker"]):
                turns[-1]["text"] = f"{turns[-1]['text']} {speech}".strip()
            else:
                turns.append({"speaker": "", "text": speech})
    return [turn for turn in turns if turn["text"]]
