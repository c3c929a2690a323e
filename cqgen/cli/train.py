"""`cqgen distill`, `cqgen train` and `cqgen serve`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from cqgen.cli.common import (
    Adapter,
    Concurrency,
    Config,
    DryRun,
    Excerpts,
    Limit,
    ModelName,
    OutUnlessDry,
    Ray,
    Seed,
    Set,
    StoriesSource,
    TakesRay,
    folder_or_forecast,
    settings_from,
)
from cqgen.errors import CqgenError

app = typer.Typer()
train = typer.Typer(help="Train a LoRA adapter, or merge one into its base.", no_args_is_help=True)
app.add_typer(train, name="train")

Student = Annotated[str | None, typer.Option(metavar="NAME_OR_DIR", help="The base model.")]
Tasks = Annotated[list[str] | None, typer.Option("--task", metavar="ad|vs", help="May repeat. Default: ad.")]
Epochs = Annotated[float | None, typer.Option(help="Passes over the data. Default: 5.")]
Steps = Annotated[int | None, typer.Option(help="Optimiser steps to take, in place of --epochs.")]
LearningRate = Annotated[float | None, typer.Option(help="Default: 1e-4 for SFT, 2e-5 for GRPO.")]


@app.command(cls=TakesRay)
def distill(
    stories: StoriesSource,
    out: OutUnlessDry = None,
    dry_run: DryRun = False,
    teacher: ModelName = None,
    task: Tasks = None,
    attempts: Annotated[int | None, typer.Option(help="Replies to sample for an item. Default: 3.")] = None,
    concurrency: Concurrency = None,
    ray: Ray = None,
    limit: Limit = None,
    seed: Seed = None,
    config: Config = None,
    changes: Set = None,
) -> None:
    """Keep a teacher's reasoning where it is right and quotes the story truly."""
    from rich.console import Console
    from rich.table import Table

    from cqgen.train.distill import distill
    from cqgen.train.settings import DistillSettings

    flags = {"stories": stories, "teacher.name": teacher, "teacher.concurrency": concurrency}
    rest = {"tasks": task or None, "attempts": attempts, "limit": limit, "seed": seed, "ray.address": ray}
    settings = settings_from(DistillSettings, config, changes, flags | rest)
    out = folder_or_forecast(settings, out, dry_run)
    summary = distill(settings, out)["distill"]
    table = Table("", "items", "kept", "yield", box=None)
    tasks = {f"all {name.upper()}": counts for name, counts in summary["by_task"].items()}
    for name, counts in [*summary["by_attitude"].items(), *tasks.items()]:
        table.add_row(
            name, str(counts["items"]), str(counts["kept"]), f"{counts['kept'] / counts['items']:.0%}"
        )
    Console(markup=False, highlight=False, emoji=False).print(table)
    if summary["rejected"]:
        print("Rejected replies:", ", ".join(f"{n} {reason}" for reason, n in summary["rejected"].items()))
    print(f"Traces: {out / 'traces.jsonl'}")


@train.command()
def sft(
    data: Annotated[
        list[str],
        typer.Argument(
            metavar="DATA...", help="Distill runs or starter:train; with --answers-only, any stories."
        ),
    ],
    out: OutUnlessDry = None,
    dry_run: DryRun = False,
    model: Student = None,
    adapter: Adapter = None,
    answers_only: Annotated[
        bool, typer.Option("--answers-only", help="Train on labels, not traces.")
    ] = False,
    task: Annotated[
        list[str] | None,
        typer.Option(metavar="ad|vs", help="May repeat. Default: every trace, or ad with --answers-only."),
    ] = None,
    validation: Annotated[
        str | None, typer.Option(help="Held-out DATA, whose loss is logged each epoch.")
    ] = None,
    excerpts: Excerpts = False,
    epochs: Epochs = None,
    steps: Steps = None,
    learning_rate: LearningRate = None,
    limit: Limit = None,
    seed: Seed = None,
    config: Config = None,
    changes: Set = None,
) -> None:
    """Fine-tune on traces or on bare answers. Writes OUT/adapter."""
    from cqgen.train.settings import SftSettings
    from cqgen.train.sft import train_sft

    flags = {
        "data": data,
        "model.name": model,
        "model.adapter": adapter,
        "answers_only": answers_only or None,
        "tasks": task or None,
        "validation": validation,
        "excerpts": excerpts or None,
        "epochs": epochs,
        "steps": steps,
        "learning_rate": learning_rate,
        "limit": limit,
        "seed": seed,
    }
    settings = settings_from(SftSettings, config, changes, flags)
    _show(train_sft(settings, folder_or_forecast(settings, out, dry_run)), "sft", "loss")


@train.command()
def grpo(
    stories: Annotated[
        list[str], typer.Argument(metavar="STORIES...", help="One source of stories, or more.")
    ],
    out: OutUnlessDry = None,
    dry_run: DryRun = False,
    model: Student = None,
    adapter: Adapter = None,
    task: Tasks = None,
    mode: Annotated[
        str | None,
        typer.Option(metavar="direct|reason", help="Default: reason after SFT on traces, else direct."),
    ] = None,
    rollouts: Annotated[int | None, typer.Option(help="Replies sampled for a prompt. Default: 16.")] = None,
    max_tokens: Annotated[int | None, typer.Option(help="The longest reply. Default: by mode.")] = None,
    excerpts: Excerpts = False,
    epochs: Epochs = None,
    steps: Steps = None,
    learning_rate: LearningRate = None,
    limit: Limit = None,
    seed: Seed = None,
    config: Config = None,
    changes: Set = None,
) -> None:
    """Reinforce right answers, from the base model or an SFT adapter. Writes OUT/adapter."""
    from cqgen.train.grpo import train_grpo
    from cqgen.train.settings import GrpoSettings

    flags = {
        "stories": stories,
        "model.name": model,
        "model.adapter": adapter,
        "tasks": task or None,
        "mode": mode,
        "rollouts": rollouts,
        "max_tokens": max_tokens,
        "excerpts": excerpts or None,
        "epochs": epochs,
        "steps": steps,
        "learning_rate": learning_rate,
        "limit": limit,
        "seed": seed,
    }
    settings = settings_from(GrpoSettings, config, changes, flags)
    _show(train_grpo(settings, folder_or_forecast(settings, out, dry_run)), "grpo", "reward")


@train.command()
def merge(
    adapter: Annotated[Path, typer.Argument(help="A PEFT adapter folder.", show_default=False)],
    out: Annotated[Path, typer.Option(help="A new folder for the merged model.", show_default=False)],
    model: Annotated[
        str | None, typer.Option(help="The base. Default: the one that the adapter names.")
    ] = None,
    dtype: Annotated[str, typer.Option(help="auto, float32, bfloat16 or float16.")] = "auto",
) -> None:
    """Fold an adapter into its base, as a plain model folder."""
    from cqgen.models.spec import ModelSpec
    from cqgen.train.adapters.merge import base_of, merge

    base: dict[str, Any] = {"name": model} if model else base_of(adapter)
    drift = merge(ModelSpec.parse(base | {"adapter": adapter, "dtype": dtype}, "the model"), out)
    print(f"Merging moved no probability of a test prompt by more than {drift:.1g}.\nModel: {out}")


@app.command(context_settings={"allow_extra_args": True})
def serve(
    context: typer.Context,
    model: Annotated[str, typer.Argument(help="A hub name or a model folder.", show_default=False)],
    adapter: Adapter = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8000,
    timeout: Annotated[float, typer.Option(help="Seconds to wait for the server to be ready.")] = 1800,
) -> None:
    """Serve a model and its adapter with vLLM. Arguments after -- go to `vllm serve`."""
    import signal
    from contextlib import suppress

    from cqgen.models.spec import ModelSpec
    from cqgen.train.serve import running

    spec = ModelSpec.parse({"name": model, "adapter": adapter}, "the model")
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.default_int_handler)
    with suppress(KeyboardInterrupt), running(spec, host, port, timeout, context.args) as server:
        for role, name in zip(("base", "adapter"), server.names, strict=False):
            print(f"{role}: openai:{name}@{server.url}")
        print("Ready. Ctrl-C stops the server.", flush=True)
        raise CqgenError(f"vLLM ended with status {server.process.wait()}; its log is above.")


def _show(adapter: Path, kind: str, series: str) -> None:
    import os

    from cqgen.store.storage import read_json

    if os.environ.get("RANK", "0") != "0":
        return
    metrics = read_json(adapter.parent / "metrics.json")[kind]
    first, last = metrics[f"first_{series}"], metrics[f"last_{series}"]
    print(
        f"{metrics['steps']} steps on {metrics['rows']} rows of {metrics['stories']} stories in "
        f"{metrics['seconds']:.0f} s; {metrics['over_long']} rows were too long.\n"
        f"Training {series}: {first:.3f} at first, {last:.3f} at last."
    )
    if "eval_loss" in metrics:
        print(f"Validation loss: {metrics['eval_loss']:.3f}")
    if kind == "grpo":
        print(f"Groups with equal rewards: {metrics['flat_groups']:.0%}. Cut off: {metrics['cut_off']:.0%}.")
    print(f"Adapter: {adapter}\nReport: {adapter.parent / 'report.html'}")
