"""`cqgen distill`, `cqgen train` and `cqgen serve`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from cqgen.cli.common import DryRun, OutUnlessDry, folder_or_forecast, with_settings
from cqgen.errors import CqgenError

app = typer.Typer()
train = typer.Typer(help="Train a LoRA adapter, or merge one into its base.", no_args_is_help=True)
app.add_typer(train, name="train")


@with_settings(app, "cqgen.train.settings:DistillSettings")
def distill(settings: Any, out: OutUnlessDry = None, dry_run: DryRun = False) -> None:
    """Keep a teacher's reasoning where it is right and quotes the story truly."""
    from rich.console import Console
    from rich.table import Table

    from cqgen.train.distill import distill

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


@with_settings(train, "cqgen.train.settings:SftSettings")
def sft(settings: Any, out: OutUnlessDry = None, dry_run: DryRun = False) -> None:
    """Fine-tune on traces or on bare answers. Writes OUT/adapter."""
    from cqgen.train.sft import train_sft

    _show(train_sft(settings, folder_or_forecast(settings, out, dry_run)), "sft", "loss")


@with_settings(train, "cqgen.train.settings:GrpoSettings")
def grpo(settings: Any, out: OutUnlessDry = None, dry_run: DryRun = False) -> None:
    """Reinforce right answers, from the base model or an SFT adapter. Writes OUT/adapter."""
    from cqgen.train.grpo import train_grpo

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
    adapter: Annotated[Path | None, typer.Option(help="A PEFT adapter folder to put on the model.")] = None,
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
    if (score := metrics.get(f"eval_{series}")) is not None:
        print(f"Validation {series}: {score:.3f}, at step {metrics.get('best_step', metrics['steps'])}.")
    if kind == "grpo":
        print(f"Groups with equal rewards: {metrics['flat_groups']:.0%}. Cut off: {metrics['cut_off']:.0%}.")
    print(f"Adapter: {adapter}\nReport: {adapter.parent / 'report.html'}")
