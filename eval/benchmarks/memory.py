"""The forecast of a training run's memory, against the peak of its process on a CPU."""

from collections.abc import Iterator

from benchmarks.bench import Bench, Result
from benchmarks.commands import timed
from cqgen.models.local import runtime
from cqgen.store.storage import write_json
from cqgen.train.forecast import forecast_training
from cqgen.train.settings import GrpoSettings, SftSettings

_LARGER = "HuggingFaceTB/SmolLM2-360M-Instruct"


def against_the_forecast(bench: Bench) -> Iterator[Result]:
    """On a GPU, train/gpu_check.py measures this."""
    if runtime.device() != "cpu":
        return
    # Traces, since the forecast's one fitted factor comes from SFT on answers.
    stories = "starter:train"
    sft: dict[str, object] = {"data": stories, "tasks": ["ad"], "limit": 2, "epochs": 1}
    runs: list[tuple[str, type[SftSettings | GrpoSettings], dict[str, object]]] = [
        ("sft", SftSettings, sft | {"model": f"hf:{bench.model}"}),
        ("sft", SftSettings, sft | {"model": f"hf:{_LARGER}"}),
        ("grpo", GrpoSettings, {"stories": stories, "limit": 2, "steps": 1, "model": f"hf:{bench.model}"}),
    ]
    for number, (kind, shape, settings) in enumerate(runs):
        out = bench.out / f"memory-{number}"
        write_json(config := out.with_suffix(".json"), settings)
        forecast = forecast_training(shape.parse(settings)).peak_gib
        peak = timed(bench, ["train", kind, stories, "--config", config, "--out", out], out.name)[1] / 1024
        work = f"Forecast of {kind.upper()}'s memory, {str(settings['model']).rpartition('/')[2]}"
        error = forecast / peak - 1
        cells = f"{forecast:.1f} GiB", f"measured: {peak:.1f} GiB", f"{error:+.0%}"
        yield Result(work, *cells, "within 25%", abs(error) <= 0.25)
