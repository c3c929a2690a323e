"""`cqgen check`: the checks, on anyone's stories. No text changes, and no value is dropped."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from cqgen.data.stories import load_stories, take
from cqgen.domain.records import Story
from cqgen.errors import InputError
from cqgen.generate.calibration import calibrations
from cqgen.generate.checks.checkers import open_checker, require_chat_checker, require_language, trained_on
from cqgen.generate.checks.findings import CHECKS, Checker, Finding, checks_of, finding_rows, tally
from cqgen.generate.chunks import in_chunks
from cqgen.generate.funnel import cautions, cost, funnel
from cqgen.generate.settings import CheckSettings
from cqgen.prompts import Prompts
from cqgen.report.render.html import write_report
from cqgen.store.hashing import digest
from cqgen.store.runs import open_run
from cqgen.store.storage import Rows, write_json

_CHUNK = 256


def check(settings: CheckSettings, out: Path) -> dict[str, Any]:
    """Write every story back to `out` with its checks, and return the content of metrics.json."""
    prompts = Prompts(settings.prompts)
    stories = take(load_stories(settings.stories), settings.limit, settings.seed)
    if not any(story.values for story in stories):
        raise InputError(f"{settings.stories} has no value with options to check.")
    require_language(settings, {story.language for story in stories})
    templates = ["check_"]
    if veiled := any(story.level == "veiled" for story in stories):
        require_chat_checker(settings)
        templates += ["veiled_check", "veiled_read"]
    inputs = {"stories": digest(stories), "prompts": prompts.fingerprint(*templates)}
    with open_run(out, "check", settings, inputs) as run, open_checker(settings, run, prompts) as checker:
        if known := trained_on(settings, (value.statement for story in stories for value in story.values)):
            run.note(
                f"The checker was trained on {len(known)} of these statements. Where it was also trained on "
                "their stories, its agreement is no independent check."
            )
        rows, history = run.rows("stories.jsonl"), run.rows("history.jsonl")
        left = [story for story in stories if story.id not in rows]
        work = partial(_checked, checker, range(settings.votes), history)

        def save(chunk: list[Story]) -> None:
            for story in chunk:
                rows.append(story)

        in_chunks(left, work, save, [settings.checker], _CHUNK)
        checked = [value for row in rows for value in Story.model_validate(row).values]
        judged = [(value, all(getattr(value.checks, name) for name in CHECKS)) for value in checked]
        run.warn(*cautions(judged))
        metrics = {
            "check": {
                "stories": {"checked": len(stories)},
                **funnel(judged),
                "cost": cost(run, len(stories)),
                "calibration": None if veiled else calibrations.recall(run, prompts),
            }
        }
        write_json(out / "metrics.json", metrics)
    write_report(out)
    return metrics


def _checked(checker: Checker, votes: range, history: Rows, stories: Sequence[Story]) -> list[Story]:
    cast = checker.check(stories, votes)
    for story in stories:
        for number, vote in enumerate(cast):
            found = finding_rows(story, vote[story.id])
            history.append(
                {"id": f"{story.id}/vote/{number}", "story": story.id, "step": "vote", "findings": found}
            )
    decided = tally(cast)
    return [_with_checks(story, decided[story.id]) for story in stories]


def _with_checks(story: Story, findings: Sequence[Finding]) -> Story:
    values = tuple(
        value.model_copy(update={"checks": checks_of(found), "evidence": value.evidence or found.shown_in})
        for value, found in zip(story.values, findings, strict=True)
    )
    return story.model_copy(update={"values": values})
