"""An SFT epoch against TRL's own trainer, and where a GRPO step's time goes."""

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


def against_stock_sft(bench: Bench) -> Iterator[Result]:
    data = _distilled(bench.out / "sft-data", bench.stories)
    chat, prompts = Chat(ModelSpec(name=f"hf:{bench.model}")), Prompts()
    # One order an item: the default, both, would double the peer's rows and add little to ours.
    one_order = SftSettings.parse({"model": bench.model, "data": str(data), "both_orders": False})
    kinds = [
        ("answers", corpus.answers(["ad"], "score", one_order), ["--answers-only"], 3.5),
        ("traces", corpus.traces(["ad"], prompts), [], 2),
    ]
    # A whole story's rows at once take more than 16 GiB in float32.
    sizes = [1, 2, _VALUES] if runtime.device() == "cuda" else [1, 2]
    for kind, read, flags, least in kinds:
        out = bench.out / f"sft-{kind}"
        command = ["train", "sft", data, "--model", f"hf:{bench.model}", "--epochs", 1, "--out", out, *flags]
        bench.run([sys.executable, "-m", "cqgen", *command, "--set", "both_orders=false"], out.name)
        ours = read_json(out / "metrics.json")["sft"]
        rows = [
            (chat.prompt_ids(user(example.prompt)), chat.reply_ids(example.reply))
            for story in corpus.gather([str(data)], read, None, 0).stories
            for example in story
        ]
        if not len(rows) == ours["rows"] == _VALUES * bench.stories:
            raise SystemExit(f"cqgen trained on {ours['rows']} rows, and the peer would on {len(rows)}")
        a_step = _VALUES * round(bench.stories / ours["steps"])
        tried = bench.peer(
            "stock_sft.py", f"stock-{kind}", {"rows": rows, "rows_a_step": a_step, "batch_sizes": sizes}
        )
        best = min(tried, key=lambda run: run["seconds"])
        sizes = [best["batch_size"]]
        times = ", ".join(f"{run['seconds']:.1f} s at batch size {run['batch_size']}" for run in tried)
        loss = fmean(point["loss"] for point in read_rows(out / "curves.jsonl"))
        remark = (
            f"SFTTrainer took {times}, for {ours['epoch_tokens_unpacked']:,} tokens against cqgen's "
            f"{ours['epoch_tokens']:,}. Its mean loss was {best['loss']:.2f}, and cqgen's {loss:.2f}."
        )
        work = f"SFT epoch on {kind}, {bench.stories} stories"
        yield speed_up(work, ours["seconds"], "SFTTrainer", best["seconds"], least, remark)


def grpo_step(bench: Bench) -> Iterator[Result]:
    stories = bench.out / "grpo.jsonl"
    write_rows(stories, long_stories(1, _VALUES))
    found = bench.ours("own_grpo.py", "grpo", {"stories": str(stories)})
    seconds, tokens = found["seconds"], found["tokens"]
    phases = ", ".join(f"{name} {spent:.1f} s" for name, spent in seconds.items())
    separate = found["prompt_tokens"] + found["reply_tokens"]
    repeated = (found["prompt_tokens"] - found["distinct_prompt_tokens"]) / separate
    remark = (
        f"{phases}. Reading the prompts computed {tokens['reading the prompts']:,} tokens, sampling "
        f"{tokens['sampling']:,} and learning {tokens['forward']:,}. As separate sequences, sampling and "
        f"learning would each compute {separate:,}, of which {repeated:.1%} repeat a prompt within its group."
    )
    work = f"GRPO step, {found['prompts']} prompts × {found['rollouts']} rollouts"
    yield Result(work, f"{sum(seconds.values()):.1f} s", remark=remark)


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
