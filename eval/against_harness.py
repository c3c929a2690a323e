"""Compare `--template harness --shots 0` with lm-evaluation-harness, log-probability by log-probability.

    python eval/against_harness.py en=EN.jsonl zh=ZH.jsonl --harness-python ENV/bin/python --out DIR

The harness lives in an environment of its own. It runs its own Global-MMLU task, pointed at the local rows.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

from cqgen.store.storage import Row, read_rows, write_rows

TOLERANCE = 0.01


def run_harness(python: str, model: str, files: dict[str, Path], out: Path) -> dict[str, list[Row]]:
    find = "from importlib.util import find_spec; print(find_spec('lm_eval').origin)"
    package = Path(subprocess.check_output([python, "-c", find], text=True).strip()).parent
    (out / "tasks").mkdir(parents=True, exist_ok=True)
    for language, path in files.items():
        task = {
            "include": str(package / f"tasks/global_mmlu/default/{language}/_{language}_template_yaml"),
            "task": f"local_{language}",
            "dataset_path": "json",
            "dataset_name": None,
            "dataset_kwargs": {"data_files": {"test": str(path), "dev": str(path)}},
        }
        (out / "tasks" / f"{language}.yaml").write_text(json.dumps(task))
    options = {
        "--model": "hf",
        "--model_args": f"pretrained={model},dtype=float32",
        "--device": "cpu",
        "--tasks": ",".join(f"local_{language}" for language in files),
        "--num_fewshot": "0",
        "--include_path": str(out / "tasks"),
        "--output_path": str(out),
    }
    command = [python, "-m", "lm_eval", "--log_samples", *(part for pair in options.items() for part in pair)]
    subprocess.run(command, check=True, env=os.environ | {"HF_DATASETS_OFFLINE": "1"})
    return {code: list(read_rows(max(out.rglob(f"samples_local_{code}_*.jsonl")))) for code in files}


def run_cqgen(model: str, language: str, path: Path, out: Path) -> dict[str, Row]:
    options = ["--task", "global-mmlu", "--template", "harness", "--shots", "0", "--language", language]
    command = ["eval", str(path), *options, "--model", f"hf:{model}", "--set", "model.dtype=float32"]
    subprocess.run(
        [sys.executable, "-m", "cqgen", *command, "--out", str(out)], check=True, stdout=sys.stderr
    )
    return {row["id"]: row for row in read_rows(out / "predictions.jsonl")}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", nargs="+", metavar="LANGUAGE=FILE", help="JSONL in the hub's layout")
    parser.add_argument("--harness-python", required=True)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--rows", type=int, default=50, help="a language, evenly spaced through its file")
    parser.add_argument("--out", type=Path, required=True)
    given = parser.parse_args()
    out = given.out.resolve()
    out.mkdir(parents=True, exist_ok=True)
    files = {}
    for language, _, name in (entry.partition("=") for entry in given.files):
        if not (rows := list(read_rows(Path(name)))):
            parser.error(f"{name or language} has no rows; write LANGUAGE=FILE")
        files[language] = out / f"{language}_test.jsonl"
        write_rows(files[language], rows[:: max(len(rows) // given.rows, 1)][: given.rows])
    theirs = run_harness(given.harness_python, given.model, files, out / "harness")
    worst = 0.0
    for language, path in files.items():
        ours = run_cqgen(given.model, language, path, out / f"cqgen-{language}")
        assert ours.keys() == {sample["doc"]["sample_id"] for sample in theirs[language]}
        gaps = [
            abs(float(logprob) - own)
            for sample in theirs[language]
            for (logprob, _), own in zip(
                sample["filtered_resps"], ours[sample["doc"]["sample_id"]]["logprobs"], strict=True
            )
        ]
        right = sum(row["score"] for row in ours.values()), sum(one["acc"] for one in theirs[language])
        print(
            f"{language}: {len(ours)} rows, largest gap {max(gaps):.1e}; "
            f"right: cqgen {right[0]:.0f}, harness {right[1]:.0f}"
        )
        worst = max(worst, *gaps)
    return int(worst > TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
