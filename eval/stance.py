"""An outside check on checkers: the stance of arguments that people wrote and labelled.

    python eval/stance.py ARGKP.csv MODEL... [--rows N] [--out DIR]

The file is IBM's ArgKP-2021, with the columns `argument`, `topic` and `stance` (1 for, -1 against).
"""

import argparse
import csv
import random
from pathlib import Path

from scipy.stats import binomtest

from cqgen.models import ModelSpec, Question, Scoring, open_model
from cqgen.store.hashing import digest
from cqgen.store.runs import open_run


def scoring(number: int, row: dict[str, str], spec: ModelSpec) -> Scoring:
    if spec.can("judge_entailment"):
        question = Question(str(number), f"{row['topic']}.", ("entailment", "contradiction"))
        return Scoring("stance", row["argument"], (question,))
    asked = (
        f'Is the speaker for or against "{row["topic"]}"?\nA. for\nB. against\nReply with the letter alone.'
    )
    return Scoring(
        "stance", f"Someone says: {row['argument']}\n\n", (Question(str(number), asked, ("A", "B")),)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--rows", type=int, default=200)
    parser.add_argument("--out", type=Path, default=Path("runs/stance"))
    arguments = parser.parse_args()
    with arguments.file.open(encoding="utf-8", newline="") as file:
        rows = random.Random(0).sample(list(csv.DictReader(file)), arguments.rows)
    print(f"{sum(row['stance'] == '1' for row in rows)} of {len(rows)} arguments are for their topic")
    for name in arguments.models:
        spec = ModelSpec(name=name)
        with (
            open_run(arguments.out / digest(name, rows)[:8], "stance", spec, {}) as run,
            open_model(spec, run, "checker", 0) as model,
        ):
            scores = list(model.score(scoring(number, row, spec) for number, row in enumerate(rows)))
        right = sum((s.logprobs[0] > s.logprobs[1]) == (rows[int(s.id)]["stance"] == "1") for s in scores)
        low, high = binomtest(right, len(rows)).proportion_ci(method="wilson")
        print(f"{name}: {right / len(rows):.3f} ({low:.3f} to {high:.3f})")


if __name__ == "__main__":
    main()
