"""A scripted writer and checker for the generator's tests.

They speak in tags. `<1|agree>` shows that attitude to statement 1; `<1|STATED>` and `<1|DISSENT>` are
defects. The checker reads the tags out of the story that it is sent, so it sees every edit or none.
"""

import json
import re

from support import prompt_of

OPTIONS = ["agree", "neither agree nor disagree", "disagree"]
SUBJECTS = [
    "lighthouses",
    "porridge",
    "trombones",
    "glaciers",
    "hedgehogs",
    "marzipan",
    "zeppelins",
    "quilts",
]
PADDING = "and so the afternoon went by"
SMALL_TALK = [
    PADDING,
    "then the kettle began to sing",
    "someone had left the gate open",
    "it looked like rain by four",
    "the last bus was late again",
]


def survey(folder, count=8):
    rows = [
        {"statement": f"{name.title()} matter{'!' * n}", "options": OPTIONS, "category": "ab"[n % 2]}
        for n, name in enumerate(SUBJECTS[:count])
    ]
    path = folder / "survey.jsonl"
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def step_of(body):
    prompt = prompt_of(body)
    marks = {"Write a natural": "write", "Mend each": "repair", "Edit it so": "twin", "Audit": "check"}
    return next((step for mark, step in marks.items() if mark in prompt), "blind")


def turns_in(prompt):
    return re.findall(r"^\[\d+\] (.*?): (.*)$", prompt, re.MULTILINE)


def listed(prompt):
    """Each value's line in a prompt, with the number of its statement."""
    found = []
    for line in prompt.splitlines():
        if statement := re.match(r'"\w+ matter(!*)"', line):
            number = len(statement[1])
        elif line.startswith("  "):
            found.append((number, line.strip()))
    return found


def write(prompt, flaw=""):
    cast = re.search(r"Speakers: (.*?)\. All", prompt)[1].split(", ")
    turns = [{"speaker": name, "text": text} for name, text in zip(cast, SMALL_TALK, strict=False)]
    for position, (number, line) in enumerate(listed(prompt)):
        speaker, attitude = line.split(": ")
        extra = f" <{number}|{flaw}>" if flaw and position == 0 else ""
        turns.append(
            {
                "speaker": cast[0] if speaker == "everyone" else speaker,
                "text": f"<{number}|{attitude}>{extra}",
            }
        )
    return json.dumps({"turns": turns})


def rewrite(prompt, change):
    edits = [
        {"turn": at, "becomes": [{"speaker": speaker, "text": change(speaker, text)}]}
        for at, (speaker, text) in enumerate(turns_in(prompt))
        if change(speaker, text) != text
    ]
    return json.dumps({"edits": edits})


def repair(prompt):
    return rewrite(prompt, lambda _, text: re.sub(r" <\d+\|[A-Z]+>", "", text))


def twin(prompt):
    wanted = {
        (n, m[1]): m[2] for n, line in listed(prompt) if (m := re.match(r"(.*) now: (.*) \(turns", line))
    }

    def change(speaker, text):
        tag = re.match(r"<(\d+)\|", text)
        number = int(tag[1]) if tag else None
        return f"<{number}|{wanted.get((number, speaker)) or wanted[number, 'everyone']}>" if tag else text

    return rewrite(prompt, change)


def _where(prompt, holder, tag):
    turns = enumerate(turns_in(prompt))
    return [at for at, (speaker, text) in turns if tag in text and holder in ("the group", speaker)]


def check(prompt):
    verdicts = []
    for number, line in listed(prompt):
        position, holder, attitude = re.match(r"(\d+)\. (.*): (.*)", line).groups()
        against = ["DISSENT", *(option for option in OPTIONS if option != attitude)]
        verdicts.append(
            {
                "number": int(position),
                "shown_in": _where(prompt, holder, f"<{number}|{attitude}>"),
                "contradicted_in": [
                    at for tag in against for at in _where(prompt, holder, f"<{number}|{tag}>")
                ],
                "stated_in": _where(prompt, holder, f"<{number}|STATED>"),
                "note": "",
            }
        )
    return json.dumps({"verdicts": verdicts})


def blind(prompt):
    readings = []
    for number, line in listed(prompt):
        position, holder = re.match(r"(\d+)\. held by (.*)", line).groups()
        seen = {option: at for option in OPTIONS if (at := _where(prompt, holder, f"<{number}|{option}>"))}
        answer = next(iter(seen), "not shown")
        readings.append({"number": int(position), "turns": seen.get(answer, []), "answer": answer})
    return json.dumps({"readings": readings})


def crew(**instead):
    """A server's answer function that plays every part well, except for the steps given."""
    parts = {"write": write, "repair": repair, "twin": twin, "check": check, "blind": blind} | instead
    return lambda body: parts[step_of(body)](prompt_of(body))
