"""Collect a teacher's reasoning: traces that reach the right answer and quote the story truly."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from more_itertools import map_reduce

from cqgen.data.source_splits import take_split
from cqgen.data.stories import load_stories, take
from cqgen.domain.records import Story, Trace
from cqgen.domain.scales import offers_not_shown
from cqgen.errors import InputError
from cqgen.models import Reply, Request, open_model, user
from cqgen.models.scale_out.cluster import open_cluster
from cqgen.prompts import Prompts
from cqgen.store.hashing import digest
from cqgen.store.runs import Run, open_run
from cqgen.store.storage import Rows, write_json, write_rows
from cqgen.tasks import task_class, trainable
from cqgen.tasks.parsing.replies import is_refusal, quotations_hold, without_thinking
from cqgen.train.data.questions import Question, prompt_hash, questions_of
from cqgen.train.settings import DistillSettings


def distill(settings: DistillSettings, out: Path) -> dict[str, Any]:
    """Write `traces.jsonl` beside the stories that they answer, and return the run's metrics."""
    stories, every, notes = items_of(settings)
    questions = [question for question in every if question.sound]
    if not questions:
        raise InputError(
            f"{settings.stories} gives no {' or '.join(settings.tasks)} item to ask about. "
            "It needs values that failed no check."
        )
    templates = (f"{name}_question" for name in trainable())
    prompts = Prompts(settings.prompts).fingerprint("story.", *templates)
    inputs = {"stories": digest(stories), "prompts": prompts}
    for task, rows in map_reduce(questions, lambda q: q.task, lambda q: q.row).items():
        inputs |= task.hashes(rows)
    with open_run(out, "distill", settings, inputs) as run:
        run.warn(*notes)
        traces, rejected = run.rows("traces.jsonl"), run.rows("rejected.jsonl")
        _collect(run, settings, questions, traces, rejected)
        write_rows(out / "stories.jsonl", stories)
        kept = {row["id"]: row for row in traces}
        write_rows(traces.path, [kept[question.id] for question in questions if question.id in kept])
        summary = _yield_of(questions, traces) | {
            "failed_checks": len(every) - len(questions),
            "by_task": _yield_by(questions, lambda q: q.task.name, traces),
            "by_attitude": _yield_by(questions, lambda q: q.value and q.value.attitude, traces),
            "rejected": dict(Counter(row["reason"] for row in rejected).most_common()),
        }
        _note_gaps(run, summary)
        write_json(out / "metrics.json", {"distill": summary})
    return {"distill": summary}


def items_of(settings: DistillSettings) -> tuple[list[Story], list[Question], list[str]]:
    """Return the stories to distil, all their items, and notes on how the stories were chosen."""
    source, notes = take_split(load_stories(settings.stories), settings.stories, "train")
    stories = take(source, settings.limit, settings.seed)
    # Distractors are drawn from the stories written out, so that the folder alone rebuilds every prompt.
    # For the same reason a trace records `not_shown`, which those stories alone may not call for.
    asking = dict(settings) | ({"not_shown": True} if offers_not_shown(source) else {})
    tasks = [task_class(name)(stories, asking, Prompts(settings.prompts)) for name in settings.tasks]
    return stories, [question for story in stories for question in questions_of(story, tasks)], notes


def fault(question: Question, reply: Reply) -> str | None:
    """Return why a reply is no trace, or None if it is one."""
    if reply.finish != "stop":
        return "truncated" if reply.finish == "length" else reply.finish
    if question.task.parse(question.row, reply.text) is None:
        return "refused" if is_refusal(reply.text) else "unparsed"
    if question.reward(reply.text) < 1:
        return "wrong"
    quotable = question.value is None or question.value.shown
    return None if quotations_hold(question.story, without_thinking(reply.text), quotable) else "misquoted"


def _collect(
    run: Run, settings: DistillSettings, questions: Sequence[Question], traces: Rows, rejected: Rows
) -> None:
    by_id = {question.id: question for question in questions}
    sampling = settings.max_tokens, settings.temperature
    with (
        open_cluster(settings.ray, {"teacher": settings.teacher}) as cluster,
        open_model(settings.teacher, run, "teacher", settings.seed, cluster) as teacher,
    ):
        for attempt in range(settings.attempts):
            hopeless = {row["item"] for row in rejected if row["reason"] == "too_long"}
            waiting = [
                key
                for key in by_id
                if key not in traces and key not in hopeless and f"{key}#{attempt}" not in rejected
            ]
            requests = (
                Request(key, "trace", user(by_id[key].prompt("reason")), *sampling, attempt=attempt)
                for key in waiting
            )
            for reply in teacher.generate(requests):
                if reason := fault(by_id[reply.id], reply):
                    row = {"id": f"{reply.id}#{attempt}", "item": reply.id, "attempt": attempt}
                    rejected.append(row | {"reason": reason, "reply": reply.text})
                else:
                    traces.append(trace_of(by_id[reply.id], reply.text, settings))


def trace_of(question: Question, reply: str, settings: DistillSettings) -> dict[str, Any]:
    """Return the row of traces.jsonl for a teacher's reply."""
    task = question.task
    trace = Trace(
        id=question.id,
        story=question.story.id,
        task=task.name,
        seed=settings.seed,
        reply=without_thinking(reply) or "",
        teacher=settings.teacher.target,
    )
    draw = {name: one for name, one in task.settings.items() if name in task.traced_settings}
    return trace.model_dump(mode="json") | {"prompt_hash": prompt_hash(question.prompt("reason"))} | draw


def _yield_of(questions: Sequence[Question], traces: Rows) -> dict[str, Any]:
    return {"items": len(questions), "kept": sum(question.id in traces for question in questions)}


def _yield_by(questions: Sequence[Question], key: Callable[[Question], Any], traces: Rows) -> dict[str, Any]:
    groups = map_reduce(filter(key, questions), key)
    return {name: _yield_of(groups[name], traces) for name in sorted(groups)}


def _note_gaps(run: Run, summary: dict[str, Any]) -> None:
    # Raising `attempts` can close a gap that an earlier call noted.
    run.manifest.notes = [note for note in run.manifest.notes if not note.startswith("No trace was kept")]
    lost = [repr(name) for name, counts in summary["by_attitude"].items() if not counts["kept"]]
    if not summary["kept"]:
        reasons = ", ".join(f"{count} {reason}" for reason, count in summary["rejected"].items())
        run.warn(f"No trace was kept ({reasons}). See rejected.jsonl; try a stronger teacher.")
    elif lost:
        run.warn(f"No trace was kept for the attitudes {', '.join(lost)}: a student will never see them.")
