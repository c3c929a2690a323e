"""What an adapter folder says about itself: `training.json`, and the model card written from it."""

import json
from pathlib import Path
from typing import Any

import yaml

from cqgen.domain.records import FORMAT
from cqgen.errors import InputError
from cqgen.models.training import TRAINING
from cqgen.store.storage import read_json, write_json, write_text


def read_training(adapter: Path | None) -> dict[str, Any]:
    """Return an adapter's `training.json`, or an empty dict if another tool made the adapter."""
    if adapter is None or not (adapter / TRAINING).is_file():
        return {}
    training = read_json(adapter / TRAINING)
    if not isinstance(training, dict) or training.get("format") != FORMAT:
        raise InputError(f"{adapter / TRAINING} is not in format {FORMAT}; upgrade cqgen.")
    return training


def write_training(
    folder: Path, start: Path | None, stage: dict[str, Any], stories: list[str], statements: list[str]
) -> None:
    """Record a stage on top of those of the adapter that it started from."""
    earlier = read_training(start)
    training = {
        "format": FORMAT,
        "base": stage["base"],
        "mode": stage["mode"],
        "word_labels": stage["word_labels"],
        "statements": sorted({*earlier.get("statements", []), *statements}),
        "stories": sorted({*earlier.get("stories", []), *stories}),
        "complete_history": earlier.get("complete_history", start is None),
        "stages": [*earlier.get("stages", []), stage],
    }
    write_json(folder / TRAINING, training)
    write_text(folder / "README.md", _card(training))


def _card(training: dict[str, Any]) -> str:
    base = training["base"]
    reader = training["stages"][-1]["reader"]
    pipeline = "text-classification" if reader else "text-generation"
    header = {"library_name": "peft", "pipeline_tag": pipeline, "tags": ["lora", "cqgen"]}
    # The hub refuses a card whose base_model is a path.
    header |= {} if Path(base["model"]).is_dir() else {"base_model": base["model"]}
    lines = [
        f"---\n{yaml.safe_dump(header)}---\n",
        "# A LoRA adapter for reading unstated values\n",
        f"Base: `{base['model']}` at `{base['revision'][:12]}`. Trained with cqgen on "
        f"{len(training['stories'])} stories and {len(training['statements'])} statements, listed in "
        f"`{TRAINING}`. The figures below come from training; for held-out scores, run:\n",
        f"    cqgen eval STORIES --model {'nli:' if reader else ''}{base['model']} --adapter THIS_FOLDER "
        f"--mode {training['mode'].replace('both', 'reason')} "
        f"{'--set word_labels=true ' if training['word_labels'] else ''}--out DIR\n",
    ]
    if not training["complete_history"]:
        lines.append("It started from an adapter whose training data is unknown.\n")
    for stage in training["stages"]:
        lines += [
            f"## {stage['kind'].upper()}\n",
            f"Data: {', '.join(f'`{source}`' for source in stage['data'])}; hash `{stage['data_hash']}`.\n",
            "| Recipe | |\n|---|---|",
            *(f"| {key} | `{json.dumps(value)}` |" for key, value in stage["recipe"].items()),
            "\n| Measured | |\n|---|---|",
            *(f"| {key} | {value:.6g} |" for key, value in stage["metrics"].items()),
            "",
        ]
    return "\n".join(lines)
