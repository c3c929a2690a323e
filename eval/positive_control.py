"""The positive control: can training teach a model to read a plain cue, and only when labels are true?

    python eval/positive_control.py --out runs/control

The same command resumes. It exits 1 if an arm misses its mark.
"""

import argparse
import sys
from pathlib import Path
from typing import Any

from cqgen.data.stories import load_stories
from cqgen.domain.records import Story
from cqgen.errors import CqgenError
from cqgen.eval.results.compare import compare
from cqgen.eval.runner import evaluate
from cqgen.eval.settings import EvalSettings
from cqgen.models import ModelSpec
from cqgen.store.hashing import rng_for
from cqgen.store.storage import read_json, write_rows
from cqgen.train.grpo import train_grpo
from cqgen.train.settings import GrpoSettings, SftSettings
from cqgen.train.sft import train_sft

TRAIN = "starter:cue-train"
BY_WORD = {"excerpts": True, "word_labels": True}
"""How the 4-bit arm is asked. It learns in a tenth of the steps, which are slow on a CPU."""


def shuffled(true: list[Story]) -> list[Story]:
    """Exactly half of the pairs swap labels, so that not even a chance link to the cue remains."""
    pairs = sorted({story.cluster for story in true})
    swapped = set(rng_for("control", "shuffle").sample(pairs, len(pairs) // 2))

    def swap(story: Story) -> Story:
        value = story.values[0]
        other = value.model_copy(update={"attitude": value.options[1 - value.options.index(value.attitude)]})
        return story.model_copy(update={"values": (other,)})

    return [swap(story) if story.cluster in swapped else story for story in true]


def train(arm: str, model: str, out: Path) -> Path:
    if arm == "grpo":
        # With one order an item, the model settles on one letter before it finds the cue.
        recipe = {"steps": 60, "both_orders": True, "max_tokens": 4, "learning_rate": 1e-4}
        return train_grpo(GrpoSettings(stories=TRAIN, model=model, **recipe), out / arm)
    if arm == "4bit":
        recipe = {"quantize": "4bit", "epochs": 2, "learning_rate": 3e-4, **BY_WORD}
        return train_sft(SftSettings(data=TRAIN, model=model, answers_only=True, **recipe), out / arm)
    data = TRAIN if arm == "sft" else str(out / "shuffled.jsonl")
    return train_sft(SftSettings(data=data, model=model, answers_only=True, epochs=4), out / arm)


def measure(arm: str, mode: str, model: str, split: str, out: Path) -> dict[str, Any]:
    """Held-out accuracy before and after an arm's training, and the paired difference."""
    runs, asked = [], BY_WORD if arm == "4bit" else {}
    for name, adapter in (("base-by-word" if asked else "base", None), (arm, train(arm, model, out))):
        runs.append(out / f"{split}-{mode}-{name}")
        spec = ModelSpec(name=model, adapter=adapter)
        evaluate(EvalSettings(stories=f"starter:cue-{split}", model=spec, mode=mode, **asked), runs[-1])
    folder = out / f"{split}-{mode}-{arm}-against-base"
    compare(runs, folder)
    return read_json(folder / "comparison.json")["ad"]["f1"]


MARKS = [
    ("sft", "score", "at least 0.90", lambda f1: f1["after"]["value"] >= 0.9),
    ("4bit", "score", "at least 0.90", lambda f1: f1["after"]["value"] >= 0.9),
    # On twins a model that ignores the cue scores exactly 0.5, with an interval of no width.
    ("shuffled", "score", "within 0.10 of chance", lambda f1: abs(f1["after"]["value"] - 0.5) <= 0.1),
    ("grpo", "direct", "a gain above 0", lambda f1: f1["difference"]["low"] > 0),
    # A gain in direct mode may be format alone; this row shows whether reading improved.
    ("grpo", "score", "", None),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--model", default="hf:HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument(
        "--arm", action="append", choices=list(dict.fromkeys(mark[0] for mark in MARKS)), help="default: all"
    )
    parser.add_argument("--split", choices=["validation", "test"], default="test", help="tune on validation")
    options = parser.parse_args()

    options.out.mkdir(parents=True, exist_ok=True)
    write_rows(options.out / "shuffled.jsonl", shuffled(load_stories(TRAIN)))
    missed = False
    for arm, mode, mark, meets in MARKS:
        if arm in (options.arm or [arm]):
            f1 = measure(arm, mode, options.model, options.split, options.out)
            cells = [
                "{} {value:.3f} [{low:.3f}, {high:.3f}]".format(name, **f1[name])
                for name in ("before", "after", "difference")
            ]
            verdict = f"{'met' if meets(f1) else 'MISSED'}: {mark}" if meets else ""
            missed |= verdict.startswith("MISSED")
            print(f"{arm:8} {mode:6}", *cells, verdict, sep="  ", flush=True)
    sys.exit(int(missed))


if __name__ == "__main__":
    try:
        main()
    except CqgenError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
