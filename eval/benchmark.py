"""Measure cqgen's speed against its peers, side by side. Run it on an idle machine.

    python eval/benchmark.py --peers-python .venv-peers/bin/python --out runs/benchmark

`make benchmark` builds the peers' environment and runs this. It exits 1 if a target is missed.
"""

import argparse
import os
import platform
import sys
from dataclasses import asdict
from functools import partial
from importlib import metadata
from pathlib import Path

from benchmarks import commands, memory, scoring, training
from benchmarks.bench import Bench, Result
from cqgen.store.storage import write_json, write_text

PARTS = {
    "scoring": scoring.against_the_harness,
    "sft": training.against_stock_sft,
    "grpo": training.against_stock_grpo,
    "memory": memory.against_the_forecast,
    "http": commands.throughput,
    "scale-eval": partial(commands.scale, "eval"),
    "scale-generate": partial(commands.scale, "generate"),
    "repeat": commands.repeat,
    "help": commands.help_time,
}


def machine() -> str:
    import torch

    info = Path("/proc/cpuinfo")
    names = [line for line in info.read_text().splitlines() if "model name" in line] if info.exists() else []
    processor = names[0].partition(":")[2].strip() if names else platform.processor()
    card = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in ("torch", "transformers", "trl"))
    return f"{processor}, {os.cpu_count()} cores, {card}; {versions}"


def table(results: list[Result]) -> str:
    lines = ["| Work | cqgen | Against | Result | Target | |", "|---|---|---|---|---|---|"]
    for one in results:
        verdict = {True: "met", False: "**missed**", None: ""}[one.met]
        lines.append(f"| {' | '.join([one.work, one.ours, one.against, one.result, one.target, verdict])} |")
    return "\n".join([*lines, "", *(f"- {one.work}: {one.remark}" for one in results if one.remark), ""])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, required=True, help="a new folder")
    parser.add_argument(
        "--peers-python", help="of an environment with eval/benchmarks/peers/requirements.txt"
    )
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--stories", type=int, default=2, help="to train on; twice as many are scored")
    parser.add_argument("--only", action="append", choices=PARTS, help="may repeat; default: all")
    given = parser.parse_args()
    parts = given.only or list(PARTS)
    if {"scoring", "sft", "grpo"} & set(parts) and not (
        given.peers_python and Path(given.peers_python).is_file()
    ):
        parser.error("scoring, sft and grpo need the peers: name their Python with --peers-python")
    if given.out.exists():
        parser.error(f"{given.out} exists, and a finished run would measure nothing; name a new --out")
    if given.stories < 2:
        parser.error("--stories is at least 2")
    given.out.mkdir(parents=True)
    bench = Bench(given.out.resolve(), given.model, given.stories, given.peers_python)
    hardware, results = machine(), []
    for part in parts:
        print(f"== {part}", file=sys.stderr, flush=True)
        results += PARTS[part](bench)
        rows = [asdict(result) for result in results]
        write_json(given.out / "results.json", {"format": 1, "machine": hardware, "results": rows})
        write_text(given.out / "results.md", f"{hardware}; {given.model}\n\n{table(results)}")
    print((given.out / "results.md").read_text(), end="")
    return int(any(result.met is False for result in results))


if __name__ == "__main__":
    sys.exit(main())
