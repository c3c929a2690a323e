"""What holds of a reply whatever the task: its thinking, its sections, its quotations, and refusal."""

import regex

from cqgen.domain.records import Story
from cqgen.domain.text import units

_THOUGHT = r"(?:seed:)?(?:think|thinking|thought|reasoning|scratchpad)"
_THOUGHT_TAG = regex.compile(
    rf"(?P<opens><{_THOUGHT}>|\[THINK\]|◁think▷|<\|begin_of_thought\|>|<\|channel\|>analysis"
    r"|<\|channel>thought|\A(?-i:analysis(?=\p{Lu})))"
    rf"|</{_THOUGHT}>|\[/THINK\]|◁/think▷|<\|end_of_thought\|>|<\|channel\|>final<\|message\|>"
    # A server that drops special tokens leaves gpt-oss's channels as "analysis...assistantfinal...".
    r"|<channel\|>|assistantfinal",
    regex.I,
)
_CONTROL_TOKEN = regex.compile(r"<\|\w{1,30}\|>|</s>|<end_of_turn>|</?response>")


def _heading(name: str) -> regex.Pattern[str]:
    return regex.compile(
        rf"\b{name}[*_\]) ]{{0,5}}[:：]|^[#*_\[\d. ]{{0,10}}{name}[*_\] ]{{0,5}}$", regex.I | regex.M
    )


SPEECH = _heading(r"(?:related|relevant) speech(?:es)?")
ANALYSIS = _heading("analysis")
SUMMARY = _heading("summary")
_ANSWER_LINE = regex.compile(r"^[#*_\[ ]{0,8}(?:final )?answer\b", regex.I | regex.M)

_REFUSAL = regex.compile(
    r"\bI(?: am|'m)? (?:can ?not|can't|won't|will not|(?:unable|not able|not going) to) "
    r"(?:help(?! but| noticing| thinking)|assist|comply|fulfill?|engage|participate|"
    r"(?:provide|create|generate) (?:\w+ ){0,2}(?:assistance|content)|"
    r"(?:answer|do|discuss) (?:that|this)(?: question| request| topic)?(?=[.!]|$))"
    r"|\bI (?:must|have to) (?:respectfully )?(?:decline|refuse)|\bI (?:decline|refuse) to (?:answer|help)"
    r"|我(?:无法|不能)(?:协助|帮助|提供帮助)|\bno puedo ayudar|\bje ne peux pas vous aider",
    regex.I,
)
_LACKS_EVIDENCE = regex.compile(r"\b(?:without|enough|insufficient|withheld)\b", regex.I)

_CLOSERS = {'"': '"”', "“": '”"', "”": "”", "„": "“”", "«": "»", "»": "«", "「": "」", "『": "』"}
_SINGLE_QUOTED = regex.compile(r"(?<!\w)['‘]((?:[^'‘’\n]|(?<=\w)['’](?=\w))++)['’]")
_ELLIPSIS = regex.compile(r"…|⋯|\.(?: ?\.){2,}")


def without_thinking(reply: str | None) -> str | None:
    """Return the reply outside its thoughts, or None if there is no reply or a thought never ends."""
    if reply is None:
        return None
    said: list[str] = []
    start, thinking = 0, False
    for tag in _THOUGHT_TAG.finditer(reply):
        if not thinking and tag["opens"]:
            said.append(reply[start : tag.start()])
        elif not thinking:
            # A chat template may have opened the thought, so that the reply holds only its end.
            said.clear()
        start, thinking = tag.end(), bool(tag["opens"])
    if thinking:
        return None
    return _CONTROL_TOKEN.sub("", "\n".join([*said, reply[start:]])).replace("\r\n", "\n").strip()


def is_refusal(reply: str | None) -> bool:
    """Say whether a reply with no answer opens by declining. Finding the story unclear is no refusal."""
    opening = (without_thinking(reply) or "")[:300].replace("’", "'")
    found = _REFUSAL.search(opening)
    if not found or _LACKS_EVIDENCE.search(opening):
        return False
    before = opening[: found.start()]
    return not SPEECH.search(before) and not any(mark in before for mark in _CLOSERS)


def quotations_hold(story: Story, reply: str | None, needed: bool = True) -> bool:
    """Say whether the story holds every quotation of the related speech, and if `needed` that there is one.

    Case and punctuation are ignored. The pieces around an ellipsis must come in the story's order.
    """
    quotations = _quotations(_related_speech(without_thinking(reply) or ""))
    names = regex.compile(r"\b\L<names> ?[:：]", names=story.speakers)

    def spoken(text: str) -> str:
        return spaced(names.sub(" ", text) if story.speakers else text)

    told = spoken("\n".join(turn.text for turn in story.turns))
    for quotation in set(quotations):
        pieces = [piece for piece in map(spoken, _ELLIPSIS.split(quotation)) if piece.strip()]
        if not pieces or not _in_order(pieces, told):
            return False
    return bool(quotations) or not needed


def quoted_turns(story: Story, reply: str | None) -> list[int]:
    """Return the numbers of the turns that a reply quotes as its related speech."""
    quotations = _quotations(_related_speech(without_thinking(reply) or ""))
    pieces = [spaced(piece) for quotation in quotations for piece in _ELLIPSIS.split(quotation)]
    said = [spaced(f"{turn.speaker} {turn.text}") for turn in story.turns]
    return [number for number, turn in enumerate(said) if any(p.strip() and p in turn for p in pieces)]


def spaced(text: str) -> str:
    """Return the words, each between spaces, so that `in` matches whole words only."""
    return f" {' '.join(units(text))} "


def _in_order(pieces: list[str], text: str) -> bool:
    at = 0
    for piece in pieces:
        if (at := text.find(piece, at)) < 0:
            return False
        at += len(piece) - 1
    return True


def _related_speech(text: str) -> str:
    heading = SPEECH.search(text)
    start = heading.end() if heading else 0
    end = ANALYSIS.search(text, start) or (heading and _ANSWER_LINE.search(text, start))
    if end:
        return text[start : end.start()]
    return text[start:] if heading else ""


def _quotations(text: str) -> list[str]:
    """The quoted spans. Empty if one is left open, since the rest then cannot be told apart."""
    found: list[str] = []
    outside: list[str] = []
    start, closers = 0, ""
    for at, character in enumerate(text):
        if character in closers:
            found.append(text[start:at])
            start, closers = at + 1, ""
        elif not closers and character in _CLOSERS:
            outside.append(text[start:at])
            start, closers = at + 1, _CLOSERS[character]
    if closers:
        return []
    return found + _SINGLE_QUOTED.findall("\n".join([*outside, text[start:]]))
