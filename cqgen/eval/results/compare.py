"""`cqgen compare`: paired differences between evaluations of the same items."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cqgen.domain.records import Story
from cqgen.errors import InputError
from cqgen.eval.benchmarks.companion_settings import JUDGE_ROLES, SHAPES
from cqgen.eval.benchmarks.rubric.benchmark import RUBRIC
from cqgen.eval.catalogue import COMPANIONS
from cqgen.eval.metrics import sliced
from cqgen.eval.results import ranks
from cqgen.eval.results.finished import Finished, read_finished
from cqgen.eval.results.names import check, from_folders
from cqgen.eval.results.ranking import rank
from cqgen.eval.results.verdict import ranking_verdict, verdict
from cqgen.eval.runner import STORIES
from cqgen.eval.settings import EvalSettings
from cqgen.report.render.html import write_report
from cqgen.report.tables.comparison import is_before_and_after
from cqgen.report.wording import ANY_REPLY_COUNTS, task_name
from cqgen.settings import Compared, ForTask, Free, Settings
from cqgen.stats.intervals import Metric, contrast, holm
from cqgen.store.hashing import digest
from cqgen.store.runs import MANIFEST, Run, open_run, read_manifest
from cqgen.store.storage import Row, write_json, write_rows
from cqgen.tasks import task_class
from cqgen.tasks.benchmark import Benchmark, scored

COMPARISON = "comparison.json"
PAIRED = "paired.jsonl"
_OUTCOME = ("answer", "status", "score", "reply", "asked_again", "judgement", "verdict")


class CompareSettings(Settings):
    runs: Annotated[tuple[Path, ...], Free()]


@dataclass(frozen=True)
class Comparison:
    """What a comparison writes."""

    content: dict[str, Any]
    paired: list[Row]
    stories: Sequence[Story]

    def write(self, run: Run) -> None:
        run.manifest.notes = self.content["notes"]
        if self.stories:
            write_rows(run.folder / STORIES, self.stories)
        write_rows(run.folder / PAIRED, self.paired)
        write_json(run.folder / COMPARISON, self.content)


def compare(
    runs: Sequence[Path],
    out: Path,
    other: str | None = None,
    names: Sequence[str] | None = None,
    arms: Mapping[str, Sequence[str]] | None = None,
) -> dict[str, Any]:
    """Rank the runs and compare each with the first in `out`, and return the content of comparison.json.

    `other` is a file of the runs' scores on another benchmark, to set their ranks against. `names` are by
    default the folders'. `arms` maps a name to those of runs that are training seeds of one recipe.
    """
    if len(runs) < 2:
        raise InputError("compare needs at least two runs. Name more eval folders.")
    names, arms = names or from_folders(runs), arms or {}
    check(names, len(runs), arms)
    # A run that is named twice shares its rows, so that it differs from itself by exactly nothing.
    read: dict[Path, Finished] = {}
    finished = [read.setdefault(folder.resolve(), read_finished(folder)) for folder in runs]
    comparison = compared(dict(zip(names, finished, strict=True)), arms, other)
    inputs = {f"run {number}": digest(run.rows) for number, run in enumerate(finished, 1)}
    _refuse_other_comparison(out, inputs)
    with open_run(out, "compare", CompareSettings(runs=tuple(runs)), inputs) as run:
        comparison.write(run)
    write_report(out)
    return comparison.content


def compared(
    runs: Mapping[str, Finished], arms: Mapping[str, Sequence[str]], other: str | None = None
) -> Comparison:
    """Work out the comparison of two or more named runs.

    A task's key holds the ranking, and the last run against the first. `against_first` holds every run's.
    """
    names, finished = list(runs), list(runs.values())
    shared = [name for name in finished[0].metrics if all(name in run.metrics for run in finished)]
    tasks: list[type[Benchmark]] = [COMPANIONS.get(name) or task_class(name) for name in shared]
    if not tasks:
        held = "; ".join(f"{run.folder} has {', '.join(run.metrics)}" for run in finished)
        raise InputError(f"the runs share no task: {held}. Evaluate them with the same --task.")
    aligned = {task.name: _aligned(task, finished) for task in tasks}
    if EvalSettings.marked(ForTask)["vs_formula"].task in aligned:
        _refuse_other_formulas(finished)
    _refuse_repeated_seeds(runs, arms)
    described = [_describe(name, run) for name, run in runs.items()]
    trained = not arms and is_before_and_after(described)
    against: list[dict[str, Any]] = [{"run": name} for name in names[1:]]
    notes = list(_notes(finished, names, tasks))
    elsewhere = ranks.read_scores(other, names) if other else None
    across = {}
    for task in tasks:
        items = aligned[task.name]
        counted = [item for item in items if len(scored(item)) == len(item)]
        if len(counted) < len(items):
            notes.append(
                f"{task_name(task.name)}: {len(items) - len(counted)} of {len(items)} items have no score in "
                "some run, and are left out of every run's side of the comparison."
            )
        columns = {name: [item[number] for item in counted] for number, name in enumerate(names)}
        controls = {name: run.metrics[task.name]["controls"] for name, run in runs.items()}
        for entry, found in zip(against, _compare_task(task, columns, controls, trained), strict=True):
            entry[task.name] = found
        own = across[task.name] = task.across(list(columns.values())) | rank(task, columns, arms)
        if own["ranking"] and (arms or (len(runs) > 2 and not trained)):
            own["verdict"] = ranking_verdict(task, own["ranking"], own["pairs"], controls)
        if elsewhere and counted:
            pairs = [entry[task.name][task.headline] for entry in against]
            scores = [pairs[0]["before"]["value"], *(pair["after"]["value"] for pair in pairs)]
            found = ranks.against(scores, elsewhere, task.lower_is_better)
            own["other_benchmark"] = found | {"source": other}
    content = {task.name: against[-1][task.name] | across[task.name] for task in tasks} | {
        "runs": described,
        "arms": {name: list(members) for name, members in arms.items()},
        "against_first": against,
        "notes": notes,
    }
    paired = [_paired_row(item) for items in aligned.values() for item in items]
    return Comparison(content, paired, finished[0].stories)


def _refuse_repeated_seeds(runs: Mapping[str, Finished], arms: Mapping[str, Sequence[str]]) -> None:
    """One model that is counted twice would make the seeds look alike, and the interval too narrow."""
    for arm, members in arms.items():
        seen: dict[str, str] = {}
        for name in members:
            manifest = runs[name].manifest
            if (same := seen.setdefault(digest(manifest.models.get("model") or manifest.id), name)) != name:
                raise InputError(
                    f"{same} and {name} evaluate the same model, so they are not two seeds of arm {arm}. "
                    "List one run for each trained model."
                )


def _refuse_other_comparison(out: Path, inputs: dict[str, str]) -> None:
    """Refuse a folder that compares other runs. The usual advice on resuming would mislead here."""
    if (out / MANIFEST).is_file() and (out / COMPARISON).is_file() and read_manifest(out).inputs != inputs:
        raise InputError(f"{out} holds a comparison of other runs. Choose a new --out.")


def _refuse_other_formulas(runs: Sequence[Finished]) -> None:
    formulas = {run.manifest.config.get("vs_formula", "paper"): run.folder for run in runs}
    if len(formulas) > 1:
        raise InputError(
            f"{formulas['paper']} scores VS by the paper's formula and {formulas['capped']} does not. "
            "Evaluate both with the same --vs-formula; saved replies come from the cache."
        )


def _aligned(task: type[Benchmark], runs: Sequence[Finished]) -> list[list[Row]]:
    """Return each item's row in every run. Raises InputError if the runs' items differ."""
    by_id = [{row["id"]: row for row in run.rows if row["task"] == task.name} for run in runs]
    first, turns = by_id[0], {story.id: story.turns for story in runs[0].stories}
    for run, rows in zip(runs[1:], by_id[1:], strict=True):
        cause = None
        if lone := first.keys() ^ rows.keys():
            cause = f"{len(lone)} are in only one of them, such as {min(lone)}"
        elif unlike := [(key, f) for key in first for f in _differences(task, first[key], rows[key])]:
            cause = f"{unlike[0][0]} differs in its {unlike[0][1]}"
        elif edited := [story.id for story in run.stories if turns.get(story.id, story.turns) != story.turns]:
            cause = f"the text of story {edited[0]} differs"
        if cause:
            fix = "stories, with the same --limit, --seed and distractors"
            if not run.stories:
                fix = "source, with the same --language, --limit and --seed"
                if (drafts := runs[0].folder / RUBRIC).is_file():
                    fix += f"; {drafts} is a source that holds the first run's drafted criteria"
            raise InputError(
                f"{runs[0].folder} and {run.folder} were run on different items: {cause}. "
                f"Evaluate both on the same {fix}."
            )
    return [task.in_common([rows[key] for rows in by_id]) for key in first]


def _differences(task: type[Benchmark], first: Row, second: Row) -> list[str]:
    fields = (*task.identity, *(field for field in task.identity_where_set if first[field] and second[field]))
    return [field for field in fields if first[field] != second[field]]


def _compare_task(
    task: type[Benchmark], runs: Mapping[str, Sequence[Row]], controls: Mapping[str, Any], trained: bool
) -> list[dict[str, Any]]:
    """Each later run against the first, with Holm's correction across runs and across all their slices.

    `controls` holds each run's own, from its metrics. `trained` says that the runs are before and after.
    """
    first, *later = runs
    found = [_against(task, runs[first], runs[name]) for name in later]
    for name in task.metrics:
        _adjust([one[name] for one in found if one[name]])
    _adjust([part for one in found for parts in one["by"].values() for part in parts.values()])
    for one, name in zip(found, later, strict=True):
        gain = None if task.name in ANY_REPLY_COUNTS else one["gain"]
        names = None if trained else (first, name)
        one["verdict"] = verdict(
            task.name, task.headline, one[task.headline], len(found), task.unit, controls[name], gain, names
        )
    return found


def _against(task: type[Benchmark], before: Sequence[Row], after: Sequence[Row]) -> dict[str, Any]:
    headline = task.metrics[task.headline]
    by = {}
    for field in task.slices:
        # Both runs are cut by the first one's labels, so that a slice holds the same items in each.
        parts = sliced(before, field)
        if len(parts) > 1:
            later = {row["id"]: row for row in after}
            by[field] = {
                name: {"items": len(part)} | (contrast(headline, part, [later[r["id"]] for r in part]) or {})
                for name, part in parts.items()
            }
    return {
        "items": len(before),
        "headline": task.headline,
        **{name: _where_defined(metric, before, after) for name, metric in task.metrics.items()},
        "gain": _gain(task, before, after),
        "by": by,
    }


def _where_defined(metric: Metric, before: Sequence[Row], after: Sequence[Row]) -> dict[str, Any] | None:
    """Contrast a metric, or return None if a side lacks it: with no attempt, CGA is undefined, not 0."""
    defined = all(next(iter(metric.tally(rows)), None) for rows in (before, after))
    return contrast(metric, before, after) if defined else None


def _gain(task: type[Benchmark], before: Sequence[Row], after: Sequence[Row]) -> dict[str, Any]:
    """Split the difference into what changed answers and what changed readability account for."""
    pairs = list(zip(before, after, strict=True))
    readable = [(_readable(was), _readable(now)) for was, now in pairs]
    between = [now if all(ok) else was for (was, now), ok in zip(pairs, readable, strict=True)]
    headline = task.metrics[task.headline]
    parts = {"answers": contrast(headline, before, between), "format": contrast(headline, between, after)}
    changes = [_change(was, now) for was, now in pairs]
    return {
        name: part and {"difference": part["difference"], "p": part["p"]} for name, part in parts.items()
    } | {
        "became_readable": readable.count((False, True)),
        "became_unreadable": readable.count((True, False)),
        "fixed": changes.count("fixed"),
        "broken": changes.count("broken"),
    }


def _readable(row: Row) -> bool:
    """Whether the first reply was clear. What a follow-up turn earned is a matter of format."""
    return row["status"] == "ok" and row.get("asked_again") is None


def _adjust(family: Sequence[dict[str, Any]]) -> None:
    for found, adjusted in zip(family, holm([found["p"] for found in family]), strict=True):
        found["p_adjusted"] = adjusted


def _change(before: Row, after: Row) -> str | None:
    if before["score"] is None or after["score"] is None or abs(before["score"] - after["score"]) < 1e-9:
        return None
    return "fixed" if after["score"] > before["score"] else "broken"


def _paired_row(rows: Sequence[Row]) -> Row:
    facts = ("id", "task", "story", "speaker", "statement", "gold", "candidates", "prompt")
    return {key: rows[0][key] for key in facts if key in rows[0]} | {
        "change": _change(rows[0], rows[-1]) if len(scored(rows)) == len(rows) else None,
        "runs": [{key: row[key] for key in _OUTCOME if key in row} for row in rows],
    }


def _describe(name: str, run: Finished) -> dict[str, Any]:
    recorded = run.manifest.model_dump(include={"config", "inputs", "models"})
    return {"name": name, "folder": str(run.folder), **recorded, "metrics": run.metrics}


def _decoding(model: dict[str, Any]) -> dict[str, Any]:
    """The model's settings that change its replies, such as a temperature, under their dotted names."""
    nested = {
        f"{section}.{key}": value
        for section in ("extra_body", "chat_template_kwargs")
        for key, value in model.get(section, {}).items()
    }
    return {"thinking_tokens": model.get("thinking_tokens", 0), "dtype": model.get("dtype", "auto")} | nested


def _notes(runs: Sequence[Finished], names: Sequence[str], tasks: Sequence[type[Benchmark]]) -> Iterator[str]:
    configs = [run.manifest.config for run in runs]
    shape = SHAPES.get(configs[0].get("task", ""), EvalSettings)
    protocol = {}
    for key, mark in shape.marked(Compared).items():
        unset = shape.model_fields[key].default if mark.earlier is None else mark.earlier
        protocol[key] = [config.get(key, unset) for config in configs]
    decoding = [_decoding(config.get("model") or {}) for config in configs]
    protocol |= {key: [one.get(key) for one in decoding] for own in decoding for key in own}
    for key, values in protocol.items():
        if any(value != values[0] for value in values):
            each = ", ".join(f"{name}: {value}" for name, value in zip(names, values, strict=True))
            yield f"The runs differ in {key} ({each}), so a difference is not due to the model alone."
    templates = [
        "the story prompt",
        "the instructions",
        "the follow-up prompt",
        *(f"the {task.name} prompts" for task in tasks),
    ]
    if len({tuple(map(run.manifest.inputs.get, templates)) for run in runs}) > 1:
        yield "The runs used different prompt templates, so a difference is not due to the model alone."
    panels = {digest([run.manifest.models.get(r) for r in JUDGE_ROLES if r != "drafter"]) for run in runs}
    for task in tasks:
        if task.needs_judge and len(panels) > 1:
            name = task_name(task.name)
            yield f"The runs had different judges, so a difference in {name} is not due to the model alone."
    if lone := sorted({task for run in runs for task in run.metrics} - {task.name for task in tasks}):
        yield f"Not compared, because not every run has it: {', '.join(lone).upper()}."
    for message in dict.fromkeys(message for run in runs for message in run.manifest.notes):
        holders = [name for name, run in zip(names, runs, strict=True) if message in run.manifest.notes]
        yield message if len(holders) == len(runs) else f"{', '.join(holders)}: {message}"
