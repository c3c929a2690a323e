"""Check that cqgen works on this machine's GPU, and print a table to paste into a bug report.

    python train/gpu_check.py

It needs no network, and 8 GB of temporary disk. Speed and memory are measured on random weights of
Llama-3.2-3B's shape. It exits 1 if a check fails.
"""

import argparse
import os
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import random_inputs
import tiny_models
import torch

from cqgen import api
from cqgen.domain.records import Mode
from cqgen.models.local import runtime
from cqgen.models.local.chat import Chat
from cqgen.models.memory import GIB, Device
from cqgen.store.storage import read_json, read_rows
from cqgen.train.forecast import forecast_training
from cqgen.train.settings import NoSignal

Cells = dict[str, str]
_COLUMNS = ("Check", "Result", "Tokens/s", "s/step", "Peak GiB", "Forecast GiB", "Note")
_GPU = torch.cuda.is_available()


class Failed(Exception):
    """A check ran, and its result is wrong."""


class Skipped(Exception):
    """This machine lacks what a check needs."""


@dataclass
class Checks:
    """Each check takes a new folder, and returns its cells of the table."""

    folder: Path
    tiny: bool

    @cached_property
    def model(self) -> str:
        sizes = random_inputs.TINY if self.tiny else random_inputs.LLAMA_3B
        return f"hf:{random_inputs.write_llama(self.folder / 'model', sizes)}"

    @cached_property
    def stories(self) -> str:
        return random_inputs.write_stories(
            self.folder / "stories.jsonl", *((2, 2) if self.tiny else (40, 25))
        )

    @cached_property
    def short_stories(self) -> str:
        return random_inputs.write_stories(self.folder / "short.jsonl", 4, 2)

    def sft(self, out: Path, **changes: Any) -> Cells:
        settings = api.SftSettings(
            data=self.stories, model=self.model, answers_only=True, epochs=1, **changes
        )
        return _trained(settings, out)

    def grpo(self, out: Path, steps: int, max_tokens: int, **changes: Any) -> Cells:
        size = {"steps": 1, "max_tokens": 4} if self.tiny else {"steps": steps, "max_tokens": max_tokens}
        return _trained(api.GrpoSettings(stories=self.stories, model=self.model, **size, **changes), out)

    def grpo_in_vllm(self, out: Path) -> Cells:
        if not (_GPU and find_spec("vllm")):
            raise Skipped("needs vLLM")
        return self.grpo(out, 2, 512, trainer={"use_vllm": True})

    def scoring(self, out: Path) -> Cells:
        model, stories, start = self.model, self.stories, time.monotonic()
        _evaluate(stories, model, out)
        seconds, items = time.monotonic() - start, len(list(read_rows(out / "predictions.jsonl")))
        return {"Note": f"{items} items in {seconds:.0f} s, loading included"}

    def reader(self, out: Path) -> Cells:
        sizes = random_inputs.TINY if self.tiny else random_inputs.DEBERTA_LARGE
        classifier, finder = random_inputs.write_reader(out, sizes)
        name = f"nli:{classifier}"
        cells = _trained(api.SftSettings(data=self.short_stories, model=name, steps=20), out / "sft")
        tuned = {"name": name, "adapter": out / "sft" / "adapter"}
        _evaluate(self.short_stories, tuned, out / "eval", finder=f"hf:{finder}")
        return cells

    def learning(self, out: Path, **changes: Any) -> Cells:
        """A tiny model must learn to copy the letter that a story spells out."""
        name = (
            f"hf:{random_inputs.write_llama(out / 'model', random_inputs.TINY | {'initializer_range': 0.1})}"
        )
        train, test = (
            random_inputs.write_stories(out / f"{n}.jsonl", 48, 1, True) for n in ("train", "test")
        )
        recipe = {"answers_only": True, "both_orders": False, "steps": 60, "learning_rate": 2e-3}
        batch = {"per_device_train_batch_size": 4}
        settings = api.SftSettings(data=train, model=name, trainer=batch, **recipe, **changes)
        adapter = api.train_sft(settings, out / "sft")
        before = _evaluate(test, name, out / "before")
        after = _evaluate(test, {"name": name, "adapter": adapter}, out / "after")
        note = f"held-out accuracy {before:.2f} to {after:.2f}"
        if after < 0.9:
            raise Failed(note)
        return {"Note": note}

    def family(self, out: Path, family: str) -> Cells:
        """SFT on traces, GRPO from its adapter, and evaluation with the result."""
        name = f"hf:{tiny_models.write_model(family, out / 'model')}"
        stories = random_inputs.write_stories(out / "data" / "stories.jsonl", 2, 1)
        random_inputs.write_traces(out / "data")
        sft = api.SftSettings(data=str(out / "data"), model=name, steps=30, learning_rate=3e-3)
        tuned = {"name": name, "adapter": api.train_sft(sft, out / "sft")}
        grpo = api.GrpoSettings(stories=stories, model=tuned, steps=2, max_tokens=7)
        tuned["adapter"] = api.train_grpo(grpo, out / "grpo")
        _evaluate(stories, tuned, out / "reason", mode="reason", max_tokens=8)
        if not Chat(api.ModelSpec(name=name)).thinks_first:
            _evaluate(stories, tuned, out / "score")
        shared = read_json(out / "grpo" / "metrics.json")["grpo"]["packed"]
        return {"Note": "shares the story" if shared else "computes each prompt whole"}

    def every(self) -> dict[str, Callable[[Path], Cells]]:
        families = {
            f"Tiny {one.title}": partial(self.family, family=name)
            for name, one in tiny_models.FAMILIES.items()
        }
        return {
            "Learning": self.learning,
            "Learning, 4-bit": partial(self.learning, quantize="4bit"),
            "SFT": self.sft,
            "SFT, checkpointing": partial(self.sft, trainer={"gradient_checkpointing": True}),
            "SFT, 4-bit": partial(self.sft, quantize="4bit"),
            "GRPO, 16 tokens": partial(self.grpo, steps=6, max_tokens=16),
            "GRPO, 512 tokens": partial(self.grpo, steps=1, max_tokens=512),
            "GRPO, 512 tokens, 4-bit": partial(self.grpo, steps=1, max_tokens=512, quantize="4bit"),
            "GRPO, 512 tokens, vLLM": self.grpo_in_vllm,
            "Scoring": self.scoring,
            "Reader": self.reader,
            **families,
        }


def _evaluate(stories: str, model: Any, out: Path, mode: Mode = "score", **more: Any) -> float:
    metrics = api.evaluate(api.EvalSettings(stories=stories, model=model, mode=mode, **more), out)["ad"]
    if metrics["status"]["ok"] != metrics["items"]:
        raise Failed(f"evaluation left items unanswered: {metrics['status']}")
    return float(metrics["f1"]["value"])


def _trained(settings: api.SftSettings | api.GrpoSettings, out: Path) -> Cells:
    forecast = forecast_training(settings)
    if isinstance(settings, api.SftSettings):
        api.train_sft(settings, out)
    else:
        # Random weights are never right. The steps are computed all the same.
        with suppress(NoSignal):
            api.train_grpo(settings, out)
    [metrics] = read_json(out / "metrics.json").values()
    cells = {
        "Tokens/s": f"{metrics['tokens_per_second']:,.0f}",
        "s/step": f"{metrics['seconds_per_step']:.2f}",
    }
    return cells | ({"Forecast GiB": f"{forecast.peak_gib:.1f}"} if _GPU else {})


def run(check: Callable[[Path], Cells], out: Path) -> Cells:
    """One check's cells. A failure is a row too, so that the others still run."""
    try:
        cells = {"Result": "ok"} | check(out)
    except Skipped as reason:
        return {"Result": "skipped", "Note": str(reason)}
    except Exception as error:
        traceback.print_exc()
        cells = {"Result": "FAILED", "Note": runtime.first_line(error)}
    runtime.free_memory()
    if _GPU:
        if "Forecast GiB" in cells:
            cells["Peak GiB"] = f"{(torch.cuda.max_memory_allocated() + Device.here().overhead) / GIB:.1f}"
        if (held := torch.cuda.memory_allocated() / GIB) > 0.5 and cells["Result"] == "ok":
            cells |= {"Result": "FAILED", "Note": f"{held:.1f} GiB stayed allocated"}
    return cells


def machine() -> str:
    packages = [
        name for name in ("torch", "transformers", "trl", "peft", "bitsandbytes", "vllm") if find_spec(name)
    ]
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in packages)
    card = (
        f"{torch.cuda.device_count()} × {torch.cuda.get_device_name()}, CUDA {torch.version.cuda}"
        if _GPU
        else "No GPU"
    )
    return f"{card}, {Device.here().memory / GIB:.0f} GiB to use; {versions}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--tiny", action="store_true", help="toy models throughout, which need no GPU")
    parser.add_argument("--gib", type=float, help="use at most this much of the GPU, as a smaller card would")
    parser.add_argument("--only", action="append", metavar="START", help="checks whose names start so")
    given = parser.parse_args()
    if not (given.tiny or _GPU):
        parser.error("torch finds no GPU. See docs/training.md for the driver that it needs, or pass --tiny.")
    if given.gib and _GPU:
        torch.cuda.set_per_process_memory_fraction(min(given.gib * GIB / torch.cuda.mem_get_info()[1], 1.0))
    lines, failed = [machine(), "", f"| {' | '.join(_COLUMNS)} |", "|---" * len(_COLUMNS) + "|"], False
    with tempfile.TemporaryDirectory() as folder:
        os.environ["CQGEN_CACHE"] = folder
        for number, (name, check) in enumerate(Checks(Path(folder), given.tiny).every().items()):
            if name.startswith(tuple(given.only or [""])):
                cells = {"Check": name} | run(check, Path(folder) / str(number))
                lines.append(f"| {' | '.join(cells.get(column, '') for column in _COLUMNS)} |")
                failed |= cells["Result"] == "FAILED"
                print(lines[-1], file=sys.stderr, flush=True)
    print("\n".join(lines))
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
