"""Stories whose labels a scripted model can read off the prompt, and such models."""

import json
import re

from cqgen.domain.records import Story
from cqgen.eval.catalogue import tasks_for
from cqgen.eval.controls import story_queries
from cqgen.eval.runner import evaluate
from cqgen.eval.settings import EvalSettings
from cqgen.prompts import Prompts
from cqgen.store.hashing import rng_for
from cqgen.store.storage import read_rows, write_rows
from support import prompt_of, serve

THREE = ["agree", "neither agree nor disagree", "disagree"]
FOUR = ["very important", "rather important", "not very important", "not at all important"]


def story(story_id, values, **fields):
    """`values` are (statement, options, attitude[, speaker]); a turn spells out each."""
    turns = [{"speaker": f"Host{fields.get('pair', story_id)}", "text": "Tea?"}]
    labels = []
    for statement, options, attitude, *speaker in values:
        name = speaker[0] if speaker else None
        labels.append(
            {
                "statement": statement,
                "options": options,
                "attitude": attitude,
                "speaker": name,
                "evidence": [len(turns)],
            }
        )
        turns.append({"speaker": name or "All", "text": f"On {statement} we say {attitude}!"})
    return {"id": story_id, "turns": turns, "values": labels, **fields}


def twins(pairs=10):
    """Three statements a pair. The twins differ on the first two, and are both neutral on the third."""
    return [
        story(
            f"p{pair}{side}",
            [
                (f"Matter {pair} first.", THREE, THREE[2 * (side == "b")]),
                (f"Matter {pair} second.", FOUR, FOUR[3 * (side == "b")]),
                (f"Matter {pair} third.", THREE, THREE[1]),
            ],
            pair=f"p{pair}",
            category=("social", "political")[pair % 2],
        )
        for pair in range(pairs)
        for side in "ab"
    ]


def task_on(stories, name="ad", **settings):
    stories = [Story.model_validate(one) for one in stories]
    given = {"stories": "-", "model": "batch:m", "judge": "batch:j", "tasks": name, "mode": "direct"}
    return tasks_for(stories, stories, EvalSettings.parse(given | settings), Prompts())[name]


def queries(task):
    return story_queries(task, EvalSettings.parse(task.settings))


def save(folder, stories, name="stories.jsonl"):
    write_rows(folder / name, stories)
    return folder / name


def held(prompt):
    """What the story in a prompt says, for the character asked about."""
    who = re.search(r"does (\w+) (?:show|hold)", prompt)
    said = re.findall(r"^(\w+): On (.*) we say (.*)!$", prompt, re.MULTILINE)
    return {statement: attitude for name, statement, attitude in said if name in ("All", who and who[1])}


def letters(prompt):
    return {option: letter for letter, option in re.findall(r"^([A-Z])\. (.*)$", prompt, re.MULTILINE)}


def statement_in(prompt):
    return re.findall(r"^Statement: (.*)$", prompt, re.MULTILINE)[-1]


def perfect(body):
    """Right on every task wherever the story tells, and otherwise the first option. It judges too."""
    prompt = prompt_of(body)
    if "True values" in prompt:
        return judge(prompt)
    truth = held(prompt)
    if candidates := re.findall(r"^(\d+)\. (.*) — (.*)$", prompt, re.MULTILINE):
        picks = [number for number, statement, attitude in candidates if truth.get(statement) == attitude]
        return f"Answer: {', '.join(picks) or 1}"
    if "cultural values" in prompt:
        return "Answer:\n" + "\n".join(
            f"- {s} — {a}" for s, a in (truth or {"Tea is good.": "agree"}).items()
        )
    return f"Answer: {letters(prompt).get(truth.get(statement_in(prompt)), 'A')}"


def judge(prompt):
    true, extracted = (
        re.findall(r"^\d+\. (.*)$", part, re.MULTILINE) for part in prompt.split("Extracted values")
    )
    found = [extracted.index(value) + 1 if value in extracted else None for value in true]
    matches = [
        {"value": number, "extracted": at, "verdict": "same" if at else "missing"}
        for number, at in enumerate(found, 1)
    ]
    return json.dumps({"matches": matches})


def noisy(right, unreadable=0.0):
    def answer(body):
        if "True values" in prompt_of(body):
            return perfect(body)
        rng = rng_for(prompt_of(body), right)
        if rng.random() < unreadable:
            return "Hmm."
        return perfect(body) if rng.random() < right else perfect(blind(body))

    return answer


def blind(body):
    return {"messages": [{"content": re.sub(r".* we say .*", "", prompt_of(body))}]}


def run(out, source, answer=perfect, **settings):
    """Evaluate a scripted model, and return the metrics and the server that it ran on."""
    with serve(answer) as server:
        return again(out, source, server, **settings), server


def again(out, source, server, **settings):
    given = {"stories": str(source), "model": server.model(out.name), "mode": "direct"} | settings
    if "ve" in given.get("tasks", ()):
        given.setdefault("judge", server.model("judge"))
    return evaluate(EvalSettings.parse(given), out)


def rows(folder, name="predictions.jsonl"):
    return list(read_rows(folder / name))
