"""Reading which of several numbered candidates a reply picks. What is unclear is None, never a guess."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby, takewhile

import regex

from cqgen.domain.records import Candidate
from cqgen.tasks.parsing.markers import marked_answers, settle, stops_in_speech
from cqgen.tasks.parsing.replies import ANALYSIS, spaced, without_thinking
from cqgen.tasks.parsing.tokens import Phrases, is_word, next_word, tokens, word_set, worded_lines, words

_AND = word_set("and y et und e 和 と")
_JOINTS = _AND | word_set("statement statements value values option options number numbers")
_REASONS = word_set("because since")
_DOUBTS = word_set("or maybe perhaps possibly also and plus not except actually to through 或")
_STANCES = word_set("agree disagree neither neutral yes no not never important unimportant")
_ATTITUDE_LINE = regex.compile(r"\n[-*_ ]{0,8}(?=attitude[*_]{0,2}:)", regex.I)
_SUBORDINATE = regex.compile(
    r"[ \t]{2}|[-*_ ]{0,8}(?:reason|evidence|explanation)[*_]{0,2}:[*_ ]*+\S", regex.I
)
_INTRODUCTION = regex.compile(
    r"[^:：\n]{0,120}?\b(?:values|numbers|statements|options|picks|selected|holds?)\b[^:：\n]{0,60}[:：]",
    regex.I,
)
_ENUMERATOR = regex.compile(r"[-*_#•(\[ ]{0,6}(\d{1,2})[.):、][*_]{0,2}\s+(?=\W{0,4}\d)")
# "2.5", "2-5" and a lone "1. 4" may each be one pick, two or more. "2-5-7" is a list.
_AMBIGUOUS = regex.compile(
    r"\d\.\d|(?<!\d|\d ?[-–] ?)\d++ ?(?:[-–~]|\.\.++) ?\d++(?! ?[-–] ?\d)|^1[.)] \d++\W*+$"
)


class _Unclear(Exception):
    """A line picks something, but not one of the candidates as it was shown."""


@dataclass(frozen=True)
class _Block:
    """A run of lines that pick."""

    start: int
    end: int
    picks: tuple[int, ...] | None


@dataclass(frozen=True)
class _Entry:
    number: int | None
    """As written, counted from 1. It may be the reply's own numbering."""
    named: int | None = None
    """The candidate whose text was given."""
    glossed: bool = False
    """Followed by words that are not the candidate's."""


def read_picks(
    reply: str | None, candidates: Sequence[Candidate], source: str = ""
) -> tuple[int, ...] | None:
    """The picked positions, ascending. `source` is the text that the reply may be quoting."""
    text = without_thinking(reply)
    if not text:
        return None
    reader = _Reader(candidates)
    answers = marked_answers(text, source)
    readings = [reader.marked(answer.text) for answer in answers]
    if not any(readings) and not any(answer.formal for answer in answers):
        return None if stops_in_speech(text) else reader.unmarked(text, source)
    singles = [picks[0] for picks in readings if picks and len(picks) == 1]
    if len(singles) == len(answers) and all(
        len(worded_lines(answer.text)) == 1 and answer.formal and answer.final == answers[0].final
        for answer in answers
    ):
        # One marker a pick, line after line.
        return tuple(sorted(set(singles)))
    return settle(answers, reader.marked)


def _number(token: str) -> int | None:
    return int(token) if token.isdecimal() and len(token) < 10 else None


class _Reader:
    def __init__(self, candidates: Sequence[Candidate]) -> None:
        self._candidates = candidates
        self._statements = Phrases((words(shown.statement), at) for at, shown in enumerate(candidates))
        self._attitudes = Phrases((words(shown.attitude), at) for at, shown in enumerate(candidates))

    def marked(self, text: str) -> tuple[int, ...] | None:
        """Read the list that opens `text`. Prose may follow it."""
        lines = self._lines(text)
        first, *later = self._blocks(lines) or [_Block(0, 0, None)]
        if first.start or first.picks is None:
            return None
        # One pick a line, with prose in between: reading only the first run would lose the rest.
        goes_on = later and later[0].picks != first.picks and not _is_heading(lines[first.end])
        return None if goes_on and len(first.picks) <= first.end else first.picks

    def unmarked(self, text: str, source: str) -> tuple[int, ...] | None:
        """Read a reply that opens or ends with a list and holds no other."""
        lines = self._lines(text)
        blocks = self._blocks(lines)
        if len({block.picks for block in blocks}) != 1:
            return None
        opening = lines[blocks[0].start]
        if len(lines) > 1 and len(words(opening)) > 1 and spaced(opening) in spaced(source):
            return None
        if blocks[0].start == 0:
            return blocks[0].picks
        # Candidates listed under an analysis are being weighed, not picked.
        weighing = ANALYSIS.search(text) and not all(map(str.isdecimal, words(opening)))
        return blocks[0].picks if blocks[-1].end == len(lines) and not weighing else None

    def _lines(self, text: str) -> list[str]:
        """The lines, less an introduction, the reply's own numbering and remarks under an entry."""
        kept = [
            line
            for at, line in enumerate(_ATTITUDE_LINE.sub(" ", text.strip()).splitlines())
            if not at or not _SUBORDINATE.match(line) or self._line(line) != []
        ]
        lines = _without_enumerators(worded_lines("\n".join(kept)))
        return lines[1:] if lines and _is_heading(lines[0]) and self._is_introduction(lines[0]) else lines

    def _is_introduction(self, line: str) -> bool:
        return self._line(line) == [] and not ANALYSIS.search(line) and "not" not in words(line)

    def _blocks(self, lines: list[str]) -> list[_Block]:
        blocks = []
        start = 0
        for is_prose, group in groupby(map(self._line, lines), lambda entries: entries == []):
            run = list(group)
            if not is_prose:
                blocks.append(_Block(start, start + len(run), self._resolve(run)))
            start += len(run)
        return blocks

    def _line(self, line: str) -> list[_Entry] | None:
        """Empty for prose, and None for a line that picks unclearly."""
        try:
            entries = self._entries(line)
            if not entries and (introduction := _INTRODUCTION.match(line)):
                return self._entries(line[introduction.end() :])
        except _Unclear:
            return None
        return entries

    def _entries(self, line: str) -> list[_Entry]:
        found = tokens(line)
        entries: list[_Entry] = []
        end = 0
        while (at := next_word(found, end)) < len(found):
            pending = entries[-1] if entries and entries[-1].named is None else None
            gap = "".join(found[end:at])
            number = _number(found[at])
            # In "6 (3)" and "6: 3" the second number can only be an attitude, on a scale of numbers.
            graded = pending and gap in ("(", ":", "—", "--")
            attitude = self._attitudes.at(found, at) if pending and (number is None or graded) else None
            if statement := self._statements.at(found, at):
                named, end = self._with_attitude(found, *statement, pending)
                entries[len(entries) - bool(pending) :] = [_Entry(pending.number if pending else None, named)]
            elif pending and attitude and _ends_phrase(found, attitude[1]):
                if pending.number is None or pending.number - 1 not in attitude[0]:
                    raise _Unclear
                entries[-1], end = replace(pending, named=pending.number - 1), attitude[1]
            elif number is not None and self._is_pick(found, at, listed=bool(entries) and gap in ("", ",")):
                if graded:
                    raise _Unclear
                entries.append(_Entry(number))
                end = at + 1
            elif found[at].casefold() in _JOINTS and self._begins_entry(found, next_word(found, at + 1)):
                end = at + 1
            elif entries:
                start, end = end, _after_bracket(found, at) if "(" in gap else len(found)
                self._check_comment(found[start:end], entries[-1])
                entries[-1] = replace(entries[-1], glossed=True)
            else:
                break
        if sum(entry.named is None for entry in entries) > 1 and _AMBIGUOUS.search(line):
            raise _Unclear
        return entries

    def _is_pick(self, found: list[str], at: int, *, listed: bool) -> bool:
        """Whether the number at `at` picks. `listed` says that it continues a list."""
        if not _counts_something(found, at):
            return True
        if self._statements.at(found, at + 1) or self._attitudes.at(found, at + 1):
            return True
        if listed and found[at + 1] not in ("are", "out", "as"):
            raise _Unclear
        return listed

    def _begins_entry(self, found: list[str], at: int) -> bool:
        if at == len(found):
            return False
        return _number(found[at]) is not None or self._statements.at(found, at) is not None

    def _with_attitude(
        self, found: list[str], owners: frozenset[int], end: int, pending: _Entry | None
    ) -> tuple[int, int]:
        """The one candidate that a statement and the attitude after it name, and where they end."""
        at = next_word(found, end)
        if at < len(found) and found[at].casefold() == "attitude":
            at = next_word(found, at + 1)
        attitude = self._attitudes.at(found, at)
        if attitude and _ends_phrase(found, attitude[1]):
            owners, end = owners & attitude[0], attitude[1]
        elif at < len(found):
            raise _Unclear
        if len(owners) > 1 and pending and pending.number:
            owners &= {pending.number - 1}
        if len(owners) != 1:
            raise _Unclear
        return min(owners), end

    def _check_comment(self, comment: list[str], entry: _Entry) -> None:
        """Words after the picks may explain them, but not add to them, hedge or change an attitude."""
        said = [token.casefold() for token in comment if is_word(token)]
        if said[0] in _DOUBTS or "?" in takewhile(lambda token: not is_word(token), comment):
            raise _Unclear
        for at, token in enumerate(comment):
            # A further pick stands alone after a separator; "(turn 12)" and "3 values" do not.
            alone = at and (comment[at - 1] in ",;、" or comment[at - 1].casefold() in _DOUBTS)
            if (alone and _number(token) and not _counts_something(comment, at)) or self._statements.at(
                comment, at
            ):
                raise _Unclear
        if entry.named is None and said[0] not in _REASONS:
            # A reworded candidate cannot be checked, but an attitude that closes the line can.
            last = list(takewhile(is_word, reversed(comment[: _last_word(comment) + 1])))[::-1]
            closing = self._attitudes.at(last, 0)
            if closing and closing[1] == len(last):
                if (entry.number or 0) - 1 not in closing[0]:
                    raise _Unclear
            elif len(last) <= 5 and _STANCES & {word.casefold() for word in last}:
                raise _Unclear

    def _resolve(self, run: list[list[_Entry] | None]) -> tuple[int, ...] | None:
        if None in run:
            return None
        lines = [line for line in run if line]
        entries = [entry for line in lines for entry in line]
        if len(lines[0]) > 1 and all(entry.named is None for entry in lines[0]):
            # A whole list on one line may be followed by notes on it, which add no picks.
            entries = [entry for line in lines if line is lines[0] or not _is_note(line) for entry in line]
        counts_up = [entry.number for entry in entries] == list(range(1, len(entries) + 1))
        one_a_line = len(entries) == len(lines)
        described = any(entry.glossed or entry.named is not None for entry in entries)
        picks = set()
        for entry in entries:
            if entry.named is not None:
                if entry.number not in (None, entry.named + 1) and not counts_up:
                    return None
                picks.add(entry.named)
            elif counts_up and one_a_line and described:
                # "1. Family comes first" numbers the reply's own list, not the candidates.
                return None
            elif entry.number and entry.number <= len(self._candidates):
                picks.add(entry.number - 1)
            else:
                return None
        return tuple(sorted(picks))


def _is_note(line: list[_Entry]) -> bool:
    return len(line) == 1 and (line[0].glossed or line[0].named is not None)


def _is_heading(line: str) -> bool:
    return line.rstrip("*_ ").endswith((":", "："))


def _after_bracket(found: list[str], start: int) -> int:
    return next((at + 1 for at in range(start, len(found)) if found[at] == ")"), len(found))


def _last_word(found: list[str]) -> int:
    return max(at for at, token in enumerate(found) if is_word(token))


def _ends_phrase(found: list[str], at: int) -> bool:
    if at == len(found):
        return True
    following = found[at].casefold()
    return following in _REASONS or following == "and" or not (is_word(following) or following in "/?")


def _counts_something(found: list[str], at: int) -> bool:
    """Whether the number at `at` is part of prose, as in "5 values" and "80%"."""
    following = found[at + 1].casefold() if at + 1 < len(found) else "."
    if following in _AND or following in _REASONS or following in _DOUBTS:
        return False
    return following == "%" or (is_word(following) and not following.isdecimal())


def _without_enumerators(lines: list[str]) -> list[str]:
    """Turn the lines "1. 4" and "2. 7" into "4" and "7"."""
    found = [(at, match) for at, line in enumerate(lines) if (match := _ENUMERATOR.match(line))]
    if len(found) < 2 or [int(match[1]) for _, match in found] != list(range(1, len(found) + 1)):
        return lines
    starts = {at: match.end() for at, match in found}
    return [line[starts.get(at, 0) :] for at, line in enumerate(lines)]
