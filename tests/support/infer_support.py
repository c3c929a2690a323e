"""A scripted NLI model, finder and language model for the tests of `cqgen infer`.

A statement's topic is its first word. A text that names the topic is for it, or with "never" against it.
"""

import math
import re

import numpy as np

from cqgen import api
from cqgen.infer.finder import Finder
from cqgen.models import Scores
from cqgen.models.backends import BACKENDS
from cqgen.models.interface import Backend
from cqgen.store.storage import write_rows
from support import completion, prompt_of

AGREE = ["agree", "neither agree nor disagree", "disagree"]
TOPICS = ["Roof", "Kettle", "Zeppelin"]
ROOF, KETTLE, ZEPPELIN = STATEMENTS = [f"{topic} money is well spent." for topic in TOPICS]


class Embedder:
    def embed(self, texts):
        return {text: np.array([float(t.lower() in text.lower()) for t in TOPICS]) for text in texts}


class Nli(Backend):
    limit = 2000
    """In characters."""
    asked = None

    def identity(self):
        return {"model": self._spec.target}

    def generate(self, requests):
        raise NotImplementedError

    def score(self, requests):
        for scoring in requests:
            for question in scoring.questions:
                self.asked.append((scoring.prefix, question.text))
                if len(scoring.prefix) > self.limit:
                    yield question.unscored("too_long")
                    continue
                topic = next(topic for topic in TOPICS if topic in question.text).lower()
                chances = (0.1, 0.1, 0.8) if "never" in scoring.prefix else (0.9, 0.05, 0.05)
                chances = chances if topic in scoring.prefix.lower() else (0.02, 0.96, 0.02)
                yield Scores(question.id, [math.log(chance) for chance in chances])


def script_the_reader(monkeypatch):
    """Put the scripted models in place of the NLI backend and the finder. Returns the pairs judged."""
    monkeypatch.setitem(BACKENDS, "nli", ("infer_support:Nli", BACKENDS["nli"][1]))
    monkeypatch.setattr(Nli, "asked", [])
    monkeypatch.setattr("cqgen.infer.runner.open_finder", lambda *_: Finder(Embedder()))
    return Nli.asked


def chat(body):
    """Answer an AD prompt: by log-probabilities if they are asked for, or else with a quotation."""
    story, _, question = prompt_of(body).partition("Statement: ")
    said = [line.partition(": ")[2] for line in story.splitlines() if question.split()[0].lower() in line]
    answer = "not shown" if not said else "disagree" if "never" in said[0] else "agree"
    letters = {option: letter for letter, option in re.findall(r"(?m)^([A-Z])\. (.*)$", question)}
    if body.get("logprobs"):
        top = {letter: math.log(0.56 if option == answer else 0.08) for option, letter in letters.items()}
        return completion(letters[answer], top=top)
    speech = f'"{said[0][-40:].partition(" ")[2]}"' if said else "none"
    return f"Related speech: {speech}\nAnalysis: So it seems.\nAnswer: {letters[answer]}"


def infer(folder, talks, statements=STATEMENTS, out="run", **settings):
    """Run on `talks`, a mapping of ids to turns, or else a source."""
    write_rows(folder / "survey.jsonl", [{"statement": text, "options": AGREE} for text in statements])
    if isinstance(talks, dict):
        write_rows(folder / "talks.jsonl", [{"id": name, "turns": turns} for name, turns in talks.items()])
        talks = folder / "talks.jsonl"
    asked = api.InferSettings(conversations=str(talks), values=str(folder / "survey.jsonl"), **settings)
    return api.infer(asked, folder / out)
