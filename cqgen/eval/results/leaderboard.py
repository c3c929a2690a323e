"""`cqgen eval` with several models: a run folder for each, and their comparison in the folder above."""

import sys
import traceback
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cqgen.console import note, warn
from cqgen.errors import CqgenError, InputError, WaitingForBatch
from cqgen.eval.benchmarks.companion_settings import CompanionSettings, RubricSettings
from cqgen.eval.benchmarks.rubric.benchmark import DRAFTS, RUBRIC
from cqgen.eval.plan import plan_for
from cqgen.eval.results.compare import COMPARISON, PAIRED, CompareSettings, compared
from cqgen.eval.results.finished import read_finished
from cqgen.eval.results.names import check, folder_name, from_models
from cqgen.eval.runner import STORIES, evaluate
from cqgen.eval.settings import EvalSettings
from cqgen.models.local.runtime import free_memory
from cqgen.report.render.html import write_report
from cqgen.store.runs import MANIFEST, Run, open_run, read_manifest
from cqgen.store.storage import read_rows

Evaluation = EvalSettings | CompanionSettings
_OWN_FILES = (".json", ".jsonl", ".html")


class ModelsFailed(CqgenError):
    """Some models did not finish. The others are compared."""


@dataclass(frozen=True)
class Board:
    runs: Mapping[str, Evaluation]
    """Each run's settings, by its name."""
    arms: Mapping[str, Sequence[str]]


def board_of(
    runs: Sequence[Evaluation],
    names: Sequence[str] | None = None,
    arms: Mapping[str, Sequence[str]] | None = None,
) -> Board:
    """Name the runs, by default after their models. Raises InputError if names, folders or arms clash."""
    if len(runs) < 2:
        raise InputError("a leaderboard needs at least two models. Name more, or evaluate this one alone.")
    names = names or from_models([run.model for run in runs if run.model])
    check(names, len(runs), arms or {})
    folders = [folder_name(name).casefold() for name in names]
    for name, folder in zip(names, folders, strict=True):
        if not folder or folder.endswith(_OWN_FILES) or folders.count(folder) > 1:
            raise InputError(f"the name {name!r} gives no folder of its own. Choose another with --name.")
    return Board(dict(zip(names, runs, strict=True)), arms or {})


@dataclass
class _Unfinished:
    """Why runs stopped, by name. Only the text is kept, since an error's frames would hold its model."""

    failed: dict[str, str] = field(default_factory=dict)
    waiting: dict[str, str] = field(default_factory=dict)

    def notes(self) -> list[str]:
        return [f"{name} failed, and is left out: {why}" for name, why in self.failed.items()] + [
            f"{name} waits for batch replies, and is left out." for name in self.waiting
        ]

    def error(self) -> CqgenError | None:
        lines = [f"{name} failed: {why}" for name, why in self.failed.items()]
        lines += [f"{name} waits: {why}" for name, why in self.waiting.items()]
        if self.failed:
            return ModelsFailed("\n".join([*lines, "Finished runs are kept. Repeat the command to go on."]))
        return WaitingForBatch("\n".join(lines)) if lines else None


def leaderboard(board: Board, out: Path) -> dict[str, Any]:
    """Run or resume each evaluation in turn, compare them in `out`, and return comparison.json's content.

    If some do not finish, the rest are compared first. It then raises ModelsFailed, or else WaitingForBatch.
    """
    if (out / MANIFEST).is_file() and (earlier := read_manifest(out)).kind == "compare" and earlier.inputs:
        raise InputError(f"{out} holds a comparison of other runs. Choose a new --out.")
    # Reading the source here stops bad input once, before any folder is made.
    drafting = _needs_drafts(next(iter(board.runs.values())))
    if len(modes := {settings.chosen_mode for settings in board.runs.values()}) > 1:
        warn(
            f"the models are asked in different modes ({', '.join(sorted(modes))}). --mode sets one for all."
        )
    folders = {name: out / folder_name(name) for name in board.runs}
    error = None
    try:
        with open_run(out, "compare", CompareSettings(runs=tuple(folders.values())), {}) as run:
            unfinished = _evaluate_each(board, folders, drafting)
            content = _compare_finished(board, folders, unfinished, run)
            if error := unfinished.error():
                raise error  # Inside, so that the manifest's status says so.
    except CqgenError as raised:
        if raised is error:
            write_report(out)
        raise
    write_report(out)
    return content


def _evaluate_each(board: Board, folders: Mapping[str, Path], drafting: bool) -> _Unfinished:
    unfinished = _Unfinished()
    for number, (name, settings) in enumerate(board.runs.items(), 1):
        note(f"\n== {name} ({number} of {len(folders)})")
        try:
            if drafting and isinstance(settings, RubricSettings):
                settings = _with_shared_drafts(settings, name, folders, unfinished)
            evaluate(settings, folders[name])
        except WaitingForBatch as wait:
            unfinished.waiting[name] = str(wait)
        except (CqgenError, OSError) as error:
            unfinished.failed[name] = str(error)
        except Exception as error:  # A model's own code, or its engine, may raise anything.
            note(traceback.format_exc())
            unfinished.failed[name] = f"{type(error).__name__}: {error}".partition("\n")[0]
        if name in unfinished.failed:
            warn(f"{name} failed: {unfinished.failed[name]}")
        if "torch" in sys.modules:
            # Closing the model cannot free what an error's frames, or a reader's finder, still held.
            free_memory()
    return unfinished


def _compare_finished(
    board: Board, folders: Mapping[str, Path], unfinished: _Unfinished, run: Run
) -> dict[str, Any]:
    # An earlier comparison may rank other runs, and must not pass for this command's.
    for stale in (COMPARISON, PAIRED, STORIES, "report.html"):
        (run.folder / stale).unlink(missing_ok=True)
    run.manifest.notes = unfinished.notes()
    done = [name for name in folders if name not in unfinished.failed | unfinished.waiting]
    if len(done) < 2:
        return {}
    arms = {arm: [name for name in members if name in done] for arm, members in board.arms.items()}
    comparison = compared(
        {name: read_finished(folders[name]) for name in done},
        {arm: members for arm, members in arms.items() if len(members) > 1},
    )
    comparison.content["notes"][:0] = unfinished.notes()
    comparison.write(run)
    return comparison.content


def _needs_drafts(settings: Evaluation) -> bool:
    """Read the source, and say whether it is a rubric that lacks criteria."""
    plan = plan_for(settings.model_copy(update={"mode": settings.chosen_mode}))
    rows = (query.row for query in plan.queries.values())
    return isinstance(settings, RubricSettings) and not all(row["criteria"] for row in rows)


def _with_shared_drafts(
    settings: RubricSettings, name: str, folders: Mapping[str, Path], unfinished: _Unfinished
) -> RubricSettings:
    """Have every model judged by the criteria of the one run that drafts them."""
    own = folders[name]
    for drafts in sorted(own.parent.glob(f"*/{RUBRIC}")):
        if read_manifest(drafts.parent).config["source"] == settings.source:
            return settings if drafts.parent == own else settings.model_copy(update={"source": str(drafts)})
    if waiting := next(iter(unfinished.waiting), None):
        raise WaitingForBatch(f"it needs the criteria that {waiting} is drafting.")
    for other, folder in folders.items():
        if other != name and any(read_rows(folder / DRAFTS)):
            raise CqgenError(f"it needs the criteria that {other} has not finished drafting.")
    return settings
