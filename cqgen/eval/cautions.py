"""What a reader must know before trusting an evaluation's numbers."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from cqgen.data.splits import overlap
from cqgen.domain.records import Checks, Story
from cqgen.eval.settings import EvalSettings
from cqgen.models.training import training_of
from cqgen.report.wording import ANY_REPLY_COUNTS, task_name
from cqgen.settings import ForTask
from cqgen.store.storage import Row
from cqgen.tasks.task import Task

_LITTLE_MASS = 0.1
_MANY_UNREAD = 0.1


def before_asking(settings: EvalSettings, stories: Sequence[Story]) -> list[str]:
    """Return warnings about the stories, the adapter, and settings that have no effect."""
    return [*_failed_checks(stories), *_adapter(settings, stories), *_idle_settings(settings)]


def untranslated(tasks: Mapping[str, Task], rows: Sequence[Row]) -> list[str]:
    """Return a warning if `--translated` leaves items with a statement as their survey words them."""
    worded = [row for row in rows if tasks[row["task"]].quoted(row)]
    left = Counter(row["language"] for row in worded if "translation" not in row)
    if not left:
        return []
    counts = ", ".join(f"{language} {count}" for language, count in left.items())
    return [
        f"{left.total()} of {len(worded)} items have no translation into their story's language ({counts}), "
        "and are asked as the survey words them."
    ]


def about_results(metrics: Mapping[str, Any]) -> Iterator[str]:
    """Yield warnings about what a run's metrics.json shows."""
    for task, summary in metrics.items():
        name, status, items = task_name(task), summary["status"], summary["items"]
        if summary.get("label_mass", 1) < _LITTLE_MASS:
            yield (
                f"{name}: the option letters hold only {summary['label_mass']:.1%} of the probability. "
                "The model would not reply with one, so their ranking may mean little; try --mode direct."
            )
        if count := status.get("too_long"):
            yield f"{name}: {count} of {items} prompts are too long for the model, and are left out."
        if count := status.get("unscored"):
            yield f"{name}: {count} of {items} replies got no usable judgement, and are left out."
        if count := status.get("no_reply"):
            yield f"{name}: {count} of {items} prompts have no reply, and are left out."
        if count := summary.get("criteria", {}).get("unscored"):
            yield f"{name}: {count} criteria got no usable verdict, and are left out."
        judged = task in ANY_REPLY_COUNTS
        cut, unclear = (
            ("are judged as they stand", "not attempted") if judged else ("count as wrong", "wrong")
        )
        if status["truncated"] > _MANY_UNREAD * items:
            yield (
                f"{name}: {status['truncated']} of {items} replies were cut off, and {cut}. "
                "--max-tokens raises the limit."
            )
        if (count := status["unparsed"]) > _MANY_UNREAD * items:
            yield f"{name}: {count} of {items} replies name no clear answer, and count as {unclear}."
        controls = summary["controls"]
        if (count := summary.get("too_many_picks", 0)) > _MANY_UNREAD * items and _extra_picks_pay(controls):
            yield (
                f"{name}: {count} of {items} replies pick more candidates than are held, which the paper's "
                "formula pays for. Read F1 against picking every candidate, or use --vs-formula capped."
            )
        if "no_story" in controls and (lack := items - controls.get("wrong_story", {}).get("items", 0)):
            yield (
                f"{name}: {lack} of {items} items have no wrong-story control, because no story outside "
                "their pair is free of their statements."
            )


def _extra_picks_pay(controls: Mapping[str, Any]) -> bool:
    return bool(controls["every_candidate"]["f1"]["value"] > controls["chance"]["f1"]["value"] + 1e-9)


def _failed_checks(stories: Sequence[Story]) -> Iterator[str]:
    values = (value for story in stories for value in story.values)
    failures = [
        [n for n in Checks.model_fields if getattr(value.checks, n, None) is False] for value in values
    ]
    if failed := [names for names in failures if names]:
        counts = ", ".join(f"{name} {count}" for name, count in Counter(n for f in failed for n in f).items())
        yield f"{len(failed)} of {len(failures)} labels failed a check ({counts}), and still count as gold."


def _adapter(settings: EvalSettings, stories: Sequence[Story]) -> Iterator[str]:
    if not (training := training_of(settings.model)):
        return
    statements = list(dict.fromkeys(value.statement for story in stories for value in story.values))
    if shared := overlap(training.statements, statements):
        yield (
            f"{len(shared)} of {len(statements)} test statements were in the adapter's training data, "
            f"such as {shared[0]!r}. A gain on them may be memory."
        )
        # Ids alone prove nothing: two unrelated files may both count from 1.
        if seen := {story.id for story in stories} & set(training.stories):
            yield f"{len(seen)} of {len(stories)} test stories have the id of one that trained the adapter."
    if training.mode != "both" and (training.mode == "reason") != (settings.chosen_mode == "reason"):
        yield (
            f"The adapter was trained for mode {training.mode}, but this run uses {settings.chosen_mode}, "
            f"whose prompt differs. --mode {training.mode} measures what it learned."
        )
    if training.word_labels != settings.word_labels:
        yield (
            f"The adapter was trained to answer with {'words' if training.word_labels else 'letters'}. "
            f"--set word_labels={str(training.word_labels).lower()} measures what it learned."
        )


def _idle_settings(settings: EvalSettings) -> Iterator[str]:
    for name, mark in settings.marked(ForTask).items():
        changed = getattr(settings, name) != type(settings).model_fields[name].default
        if changed and mark.task not in settings.tasks:
            yield f"The setting {name} has no effect: it applies to task {mark.task}."
    if settings.hard_distractors and settings.distractors == "paper":
        yield "The setting hard_distractors has no effect: it applies to matched distractors."
    if settings.free_form and settings.chosen_mode != "reason":
        yield "The setting free_form has no effect: it applies to mode reason."
