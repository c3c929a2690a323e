"""An SFT epoch and a GRPO step, against TRL's own trainers."""

import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

from benchmarks.bench import Bench, Result, long_stories, speed_up
from cqgen.data.stories import load_traces
from cqgen.domain.records import Trace
from cqgen.models import ModelSpec, user
from cqgen.models.local import runtime
from cqgen.models.local.chat import Chat
from cqgen.prompts import Prompts
from cqgen.store.storage import read_json, read_rows, write_rows
from cqgen.train.data import corpus
from cqgen.train.settings import SftSettings

_VALUES = 5
_ROLLOUTS = 16


def against_stock_sft(bench: Bench) -> Iterator[Result]:
    data = _distilled(bench.out / "sft-data", bench.stories)
    chat, prompts = Chat(ModelSpec(name=f"hf:{bench.model}")), Prompts()
    settings = SftSettings.parse({"model": bench.model, "data": str(data)})
    kinds = [
        ("answers in both orders", corpus.answers(["ad"], "score", settings), ["--answers-only"], 6),
        ("traces", corpus.traces(["ad"], prompts), [], 2),
    ]
    # On a CPU, larger batches are slower.
    sizes = [_VALUES, 2 * _VALUES] if runtime.device() == "cuda" else [1]
    for kind, read, flags, least in kinds:
        out = bench.out / f"sft-{kind.split()[0]}"
        command = ["train", "sft", data, "--model", f"hf:{bench.model}", "--epochs", 1, "--out", out, *flags]
        bench.run([sys.executable, "-m", "cqgen", *command], out.name)
        ours = read_json(out / "metrics.json")["sft"]
        rows = [
            (chat.prompt_ids(user(example.prompt)), chat.reply_ids(example.reply))
            for story in corpus.gather([str(data)], read, None, 0).stories
            for example in story
        ]
        if not len(rows) == ours["rows"]:
            raise SystemExit(f"cqgen trained on {ours['rows']} rows, and the peer would on {len(rows)}")
        a_step = round(len(rows) / ours["steps"])
        tried = bench.peer(
            "stock_sft.py", f"stock-{out.name}", {"rows": rows, "rows_a_step": a_step, "batch_sizes": sizes}
        )
        best = min(tried, key=lambda run: run["seconds"])
        sizes = sizes[:1]
        times = ", ".join(f"{run['seconds']:.1f} s at batch size {run['batch_size']}" for run in tried)
        loss = fmean(point["loss"] for point in read_rows(out / "curves.jsonl"))
        remark = (
            f"SFTTrainer took {times}, for {ours['epoch_tokens_unpacked']:,} tokens against cqgen's "
            f"{ours['epoch_tokens']:,}. Its mean loss was {best['loss']:.2f}, and cqgen's {loss:.2f}."
        )
        work = f"SFT epoch on {kind}, {bench.stories} stories"
        yield speed_up(work, ours["seconds"], "SFTTrainer", best["seconds"], least, remark)


def against_stock_grpo(bench: Bench) -> Iterator[Result]:
    gpu = runtime.device() == "cuda"
    stories = bench.out / "grpo.jsonl"
    write_rows(stories, [next(long_stories(4, _VALUES))])  # 550 words
    # A GPU's first step is warm-up. On a CPU, stock TRL takes minutes and gigabytes for each prompt.
    size = {"steps": 2, "prompts_per_step": _VALUES} if gpu else {"steps": 1, "prompts_per_step": 2}
    sizes = [4, 8] if gpu else [1]
    for length, least in ((16, 10), (128, 3)):
        settings = size | {"stories": str(stories), "max_tokens": length, "rollouts": _ROLLOUTS}
        ours = bench.ours("own_grpo.py", f"grpo-{length}", {"settings": settings})
        job = {"steps": ours["steps"], "first": str(bench.out / f"grpo-{length}.pt"), "rollouts": _ROLLOUTS}
        tried = bench.peer("stock_grpo.py", f"stock-grpo-{length}", job | {"batch_sizes": sizes})
        best, step = min(tried, key=lambda run: run["seconds"]), ours["steps"][-1]
        sizes = [best["batch_size"]]
        if not best["gradient_gap"] < (0.1 if gpu else 1e-3):
            raise SystemExit(f"the gradients differ by {best['gradient_gap']:.2g} of their norm")
        phases = ", ".join(f"{name} {spent:.1f} s" for name, spent in ours["seconds"].items())
        times = ", ".join(f"{run['seconds']:.1f} s at batch size {run['batch_size']}" for run in tried)
        remark = (
            f"{phases}. GRPOTrainer took {times}, and learnt from "
            f"{sum(map(len, step['prompts'] + step['replies'])):,} tokens against cqgen's "
            f"{ours['tokens']['forward']:,}. The gradients' relative gap is {best['gradient_gap']:.0e}."
        )
        work = f"GRPO step, {size['prompts_per_step']} prompts × {_ROLLOUTS} replies of {length} tokens"
        yield speed_up(work, step["seconds"], "GRPOTrainer", best["seconds"], least, remark)


def _distilled(folder: Path, count: int) -> Path:
    """Lengthened stories with their own traces, less the hashes that tie those to the shorter prompts."""
    stories = list(long_stories(count, _VALUES))
    ids = {story.id for story in stories}
    traces = [trace for trace in load_traces("starter:train") if trace.story in ids and trace.task == "ad"]
    folder.mkdir()
    write_rows(folder / "stories.jsonl", stories)
    write_rows(
        folder / "traces.jsonl", (trace.model_dump(include=set(Trace.model_fields)) for trace in traces)
    )
    return folder
