"""The error and the speed of `cqgen infer`.

    python eval/inference.py stories starter:validation     a split with its labels withheld
    python eval/inference.py argkp ARGKP.csv                arguments that people wrote and labelled
    python eval/inference.py speed 10 100                   so many conversations by 50 statements

ARGKP.csv is IBM's ArgKP-2021, with the columns `argument`, `topic` and `stance` (1 for, -1 against).
"""

import argparse
import csv
import os
import random
import tempfile
import time
from collections.abc import Iterable, Sequence
from itertools import cycle
from pathlib import Path
from typing import Any

from cqgen import api
from cqgen.stats.intervals import average, estimate
from cqgen.store.hashing import digest, rng_for
from cqgen.store.storage import read_json, write_rows

UNHELD = 20
"""The statements that each conversation is asked and does not hold."""
TIMED_STATEMENTS = 50
AGREE = ("agree", "neither agree nor disagree", "disagree")

Readings = dict[tuple[str, str | None, str], str | None]
"""The attitude by conversation, speaker and statement. A failure is absent."""


def read(
    stories: Sequence[api.Story], survey: Sequence[api.Statement], folder: Path, **settings: Any
) -> Readings:
    """Infer from the stories' turns alone."""
    folder.mkdir(parents=True, exist_ok=True)
    conversations, values = folder / "conversations.jsonl", folder / "survey.jsonl"
    write_rows(conversations, (story.model_dump(include={"id", "turns"}) for story in stories))
    write_rows(values, (s.model_dump(include={"statement", "options", "neutral", "merge"}) for s in survey))
    asked = api.InferSettings(conversations=(str(conversations),), values=str(values), **settings)
    rows = api.infer(asked, folder / "run")
    return {(row["conversation"], row["speaker"], row["statement"]): row["attitude"] for row in rows}


def statements_of(stories: Iterable[api.Story]) -> dict[str, api.Statement]:
    return {value.statement: value for story in stories for value in story.values}


def filled(survey: dict[str, api.Statement], size: int) -> list[api.Statement]:
    """The survey, and where it has fewer than `size` statements a seeded choice of `starter:train`'s."""
    spare = [s for text, s in statements_of(api.load_stories("starter:train")).items() if text not in survey]
    return [*survey.values(), *random.Random(0).sample(spare, max(size - len(survey), 0))]


def show(name: str, outcomes: Sequence[tuple[str, bool]]) -> None:
    """Print the share of true outcomes. Each comes with the cluster that the interval resamples."""
    rows = [{"cluster": cluster, "score": float(right)} for cluster, right in outcomes]
    if share := estimate(average("score"), rows):
        print(f"{name}: {share['value']:.3f} [{share['low']:.3f}, {share['high']:.3f}] of {len(rows)}")


def on_stories(source: str, out: Path, model: api.ModelSpec) -> None:
    """A story whose labels name speakers is read by speaker, and an unheld statement asked of one of them."""
    stories = api.load_stories(source)
    survey = filled(statements_of(stories), UNHELD + max(len(statements_of([s])) for s in stories))
    readings: Readings = {}
    for by_speaker in (False, True):
        if own := [s for s in stories if any(bool(v.speaker) == by_speaker for v in s.values)]:
            folder = out / ("speakers" if by_speaker else "groups")
            readings |= read(own, survey, folder, model=model, by_speaker=by_speaker)
    labels, unheld, silent = [], [], []
    for story in stories:
        holders = list(dict.fromkeys(value.speaker for value in story.values))
        labels += [(story, v, readings.get((story.id, v.speaker, v.statement))) for v in story.values]
        held = {value.statement for value in (*story.values, *story.dropped)}
        rng = rng_for("unheld", story.id)
        for text in rng.sample([s.statement for s in survey if s.statement not in held], UNHELD):
            unheld.append((story.cluster, readings.get((story.id, rng.choice(holders), text), "") is None))
        named = {(value.speaker, value.statement) for value in (*story.values, *story.dropped)}
        others = {(who, text) for who in story.speakers for holder, text in named if holder} - named
        silent += [(story.cluster, readings.get((story.id, *other), "") is None) for other in sorted(others)]
    three = [(story, value, said) for story, value, said in labels if len(value.options) == 3]
    show("Three-way attitudes read rightly", [(s.cluster, said == v.attitude) for s, v, said in three])
    show("  of groups", [(s.cluster, said == v.attitude) for s, v, said in three if not v.speaker])
    show("  of speakers", [(s.cluster, said == v.attitude) for s, v, said in three if v.speaker])
    show("  missed", [(s.cluster, said is None) for s, _, said in three])
    show("All attitudes read rightly", [(s.cluster, said == v.attitude) for s, v, said in labels])
    show("Statements not held, left alone", unheld)
    show("Statements that only other speakers hold, left alone", silent)


def on_argkp(path: Path, rows: int, out: Path, model: api.ModelSpec) -> None:
    """Each argument is a conversation of one turn, and every other topic counts as not shown."""
    with path.open(encoding="utf-8", newline="") as file:
        every = list(csv.DictReader(file))
    arguments = {str(n): row for n, row in enumerate(random.Random(0).sample(every, rows))}
    topics = {topic: f"{topic}." for topic in sorted({row["topic"] for row in every})}
    stories = [
        api.Story(id=name, turns=(api.Turn(speaker="", text=row["argument"]),), values=())
        for name, row in arguments.items()
    ]
    survey = [api.Statement(statement=text, options=AGREE) for text in topics.values()]
    readings = read(stories, survey, out, model=model)
    own, missed, others = [], [], []
    for name, row in arguments.items():
        said = {topic: readings.get((name, None, text), "") for topic, text in topics.items()}
        stance = said.pop(row["topic"])
        own.append((name, stance == ("agree" if row["stance"] == "1" else "disagree")))
        missed.append((name, stance is None))
        others += [(name, attitude is None) for attitude in said.values()]
    show("Stances read rightly", own)
    show("  missed", missed)
    show("Other topics left alone", others)


def speed(sizes: Sequence[int], source: str, model: api.ModelSpec) -> None:
    """Time each size from an empty cache, loading included. The survey starts with the stories' own."""
    stories = api.load_stories(source)
    survey = filled(statements_of(stories), TIMED_STATEMENTS)[:TIMED_STATEMENTS]
    for size in sizes:
        distinct = [_numbered(story, number) for number, story in zip(range(size), cycle(stories))]
        with tempfile.TemporaryDirectory() as folder:
            os.environ["CQGEN_CACHE"] = folder
            start = time.perf_counter()
            read(distinct, survey, Path(folder), model=model)
            seconds = time.perf_counter() - start
            usage = read_json(Path(folder) / "run" / "manifest.json")["usage"]
        calls = sum(totals["requests"] for totals in usage.values())
        print(f"{size} conversations by {len(survey)} statements: {seconds:.0f} s, {calls} model calls")


def _numbered(story: api.Story, number: int) -> api.Story:
    """The story with a number after each turn, or the cache would answer for twins and copies."""
    turns = tuple(api.Turn(speaker=turn.speaker, text=f"{turn.text} {number}") for turn in story.turns)
    return api.Story(id=str(number), turns=turns, values=())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("measure", choices=["stories", "argkp", "speed"])
    parser.add_argument("given", nargs="+", help="The stories, the ArgKP file, or the sizes to time")
    parser.add_argument("--model", default="builtin:reader")
    parser.add_argument("--adapter", type=Path)
    parser.add_argument("--rows", type=int, default=200, help="argkp: the arguments to draw")
    parser.add_argument("--stories", default="starter:test", help="speed: the conversations to repeat")
    parser.add_argument("--out", type=Path, default=Path("runs/inference"))
    arguments = parser.parse_args()
    model = api.ModelSpec(name=arguments.model, adapter=arguments.adapter)
    if arguments.measure == "speed":
        speed([int(size) for size in arguments.given], arguments.stories, model)
        return
    for given in arguments.given:
        out = arguments.out / f"{arguments.measure}-{digest(given, arguments.rows, model)[:8]}"
        if arguments.measure == "stories":
            on_stories(given, out, model)
        else:
            on_argkp(Path(given), arguments.rows, out, model)


if __name__ == "__main__":
    main()
