"""Small companion benchmarks, and a way to run them on a scripted server."""

import json
import re

from cqgen.eval.benchmarks.companion_settings import SHAPES
from cqgen.eval.runner import evaluate
from cqgen.store.storage import read_rows, write_rows
from support import prompt_of


def save(path, rows):
    path.parent.mkdir(exist_ok=True)
    write_rows(path, rows)
    return str(path)


def run(out, task, source, **settings):
    return evaluate(SHAPES[task].parse({"source": str(source)} | settings), out)[task]


def rows(folder, name="predictions.jsonl"):
    return list(read_rows(folder / name))


def values(summary, *names):
    return [summary[name] and round(summary[name]["value"], 4) for name in names]


def mmlu(language="en", split="test", count=8):
    """Even rows are CS. The answer is always B."""
    return [
        {
            "sample_id": f"law/{split}/{n}",
            "subject_category": "Humanities" if n < 4 else "STEM",
            "question": f"{language} {split} {n}?",
            **{f"option_{letter}": f"choice {letter * 2}" for letter in "abcd"},
            "answer": "B",
            "cultural_sensitivity_label": ("CS", "CA")[n % 2],
        }
        for n in range(count)
    ]


def questions(count):
    return [
        {
            "id": f"q{n}",
            "language": ("en-EN", "th-TH")[n % 2],
            "category": "history",
            "question": f"Q{n}?",
            "answer": "gold",
        }
        for n in range(count)
    ]


def msqa_judge(prompt):
    reply = json.loads(re.search(r'^".*"$', prompt, re.MULTILINE)[0])
    if reply == "garble":
        return "Looks fine to me."
    verdict = {"gold": "correct", "pass": "not_attempted"}.get(reply, "incorrect")
    return json.dumps({"verdict": verdict, "error": "near_miss" if verdict == "incorrect" else None})


def text_of(body):
    prompt = prompt_of(body)
    return prompt if isinstance(prompt, str) else prompt[-1]["text"]


def votes(body, fails=lambda criterion: False):
    criteria = re.findall(r"^(\d+)\. (.*)$", text_of(body).split("Criteria:")[1], re.MULTILINE)
    verdicts = [
        {"criterion": int(number), "reason": "So.", "verdict": "fail" if fails(text) else "pass"}
        for number, text in criteria
    ]
    return json.dumps({"verdicts": verdicts[::-1]})
