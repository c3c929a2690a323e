"""The methods of generation, checking, calibration, distillation and training."""

from collections.abc import Iterator
from pathlib import Path

from cqgen.models.spec import model_can
from cqgen.report.publish.phrases import Found, counted, hashed, joined, model_named, sampling
from cqgen.report.wording import task_name
from cqgen.store.runs import Manifest
from cqgen.store.storage import read_json


def of_stage(folder: Path, manifest: Manifest, metrics: Found) -> Iterator[str]:
    """Yield the sentences on a run that is no evaluation. `metrics` is its part of metrics.json."""
    match manifest.kind:
        case "generate":
            yield from _generation(manifest, metrics)
        case "check":
            yield f"The labels of {_data(manifest, 'stories')} were checked by {_checker(manifest)}."
        case "calibrate":
            yield f"Defects were planted in {_data(manifest, 'stories')}, to test {_checker(manifest)}."
            yield "Its error rates have 95% Wilson intervals, at the sample size of a cluster jackknife."
        case "distill":
            yield from _distillation(manifest, metrics)
        case "sft" | "grpo":
            yield from _training(folder, manifest, metrics)
    if "seed" in manifest.config:
        yield f"The seed was {manifest.config['seed']}."


def _model(manifest: Manifest, setting: str, role: str = "") -> str:
    return model_named(manifest.config[setting], manifest.models.get(role or setting))


def _one_or_more(given: str | list[str]) -> str:
    return given if isinstance(given, str) else joined(given)


def _data(manifest: Manifest, setting: str) -> str:
    """Name the source that a setting gives. Its hash has the same key."""
    source = hashed(_one_or_more(manifest.config[setting]), [manifest.inputs.get(setting)])
    limit = manifest.config.get("limit") if setting != "validation" else manifest.config["validation_limit"]
    return f"a subset (limit {limit:,}) of {source}" if limit else source


def _checker(manifest: Manifest) -> str:
    name, votes = _model(manifest, "checker"), manifest.config["votes"]
    if model_can(manifest.config["checker"], "judge_entailment"):
        return f"the entailment classifier {name}, on turns found by {_model(manifest, 'finder')}"
    return f"{name}, with {'up to ' * (votes > 1)}{counted(votes, 'vote')} on each check"


def _generation(manifest: Manifest, metrics: Found) -> Iterator[str]:
    config = manifest.config
    drawn = sampling(config["writer"], manifest.notes, config["temperature"])
    veiled = " at the veiled level" * (config.get("level") == "veiled")
    yield (
        f"Stories (language: {_one_or_more(config['language'])}) were written{veiled} by "
        f"{_model(manifest, 'writer')}, {drawn}, on statements from {_data(manifest, 'values')}."
    )
    yield f"Their labels were checked by {_checker(manifest)}."
    if config["repairs"]:
        yield f"A story with faults was repaired up to {counted(config['repairs'], 'time')}."
    planned, written = metrics["funnel"][0]["values"], metrics["stories"]["written"]
    yield f"Stories written: {written:,}. Labels kept: {metrics['labels']:,} of {planned:,} planned."


def _distillation(manifest: Manifest, metrics: Found) -> Iterator[str]:
    config = manifest.config
    drawn = sampling(config["teacher"], manifest.notes, config["temperature"])
    yield (
        f"Reasoning traces for {joined(map(task_name, config['tasks']))} on {_data(manifest, 'stories')} "
        f"were written by {_model(manifest, 'teacher')}, {drawn}, in up to "
        f"{counted(config['attempts'], 'attempt')} an item."
    )
    yield f"A trace was kept for {metrics['kept']:,} of {counted(metrics['items'], 'item')}."


def _training(folder: Path, manifest: Manifest, metrics: Found) -> Iterator[str]:
    config, is_grpo = manifest.config, manifest.kind == "grpo"
    # The adapter's record has the values that were in force, where the settings leave them to defaults.
    record = folder / "adapter" / "training.json"
    recipe = read_json(record)["stages"][-1]["recipe"] if record.is_file() else {}
    how = "GRPO" if is_grpo else f"SFT from {'labels' if config['answers_only'] else 'reasoning traces'}"
    yield (
        f"We trained {_model(manifest, 'model', 'student')} by {how} on "
        f"{_data(manifest, 'stories' if is_grpo else 'data')}: {counted(metrics['rows'], 'row')}, "
        f"for {counted(metrics['steps'], 'step')} at a peak learning rate of {config['learning_rate']:g}."
    )
    if config["model"].get("adapter"):
        yield "The adapter named here is the one that training started from."
    if "rank" in recipe:
        base = ", on 4-bit base weights" * bool(config.get("quantize"))
        yield f"The LoRA adapter has rank {recipe['rank']} and alpha {recipe['alpha']}{base}."
    if config.get("excerpts"):
        yield "Only the evidence turns of each story were shown."
    if is_grpo:
        limit = recipe.get("max_tokens") or config["max_tokens"]
        length = f" of at most {limit:,} tokens" if limit else ""
        yield f"A prompt had {config['rollouts']} rollouts{length} at temperature {config['temperature']:g}."
    if config.get("validation") and metrics.get("best_step"):
        yield f"Step {metrics['best_step']:,} was kept, as the best on {_data(manifest, 'validation')}."
