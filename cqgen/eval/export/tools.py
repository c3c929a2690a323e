"""`cqgen export --format trl|lm-eval|inspect`: evaluation's own prompts, in those tools' files."""

import json
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import regex
from jinja2 import Environment, PackageLoader, StrictUndefined

from cqgen.console import note, warn
from cqgen.data.export.formats import by_split
from cqgen.data.files.new_files import new_files
from cqgen.data.source_splits import take_split
from cqgen.data.stories import load_together
from cqgen.domain.records import Story
from cqgen.errors import InputError
from cqgen.eval.answers import follow_up
from cqgen.eval.export.items import pack
from cqgen.eval.export.settings import OwnSettings
from cqgen.eval.plan import plan_on
from cqgen.eval.query import Query
from cqgen.eval.settings import EvalSettings
from cqgen.models import user
from cqgen.settings import ForTask
from cqgen.store.storage import Row, write_rows
from cqgen.tasks import task_class
from cqgen.tasks.task import Task

# With no tokenizer at hand, control tokens are known by the shapes that the model families give them.
_CONTROL_TOKEN = regex.compile(
    r"<[|｜][^\s<>]{1,40}>|<\w{1,30}\|>|</?s>|<(?:bos|eos|pad|unk)>|<\w+_of_\w+>|\[/?(?:INST|SYSTEM_PROMPT)\]"
)
_TEMPLATES = Environment(
    loader=PackageLoader("cqgen.eval.export", "."),
    undefined=StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters["literal"] = ascii


@dataclass(frozen=True)
class _Asked:
    task: Task
    query: Query
    prompt: str
    item: str


@dataclass(frozen=True)
class Written:
    items: int
    usage: str
    """A line that says how to use the files."""


def export_for(tool: str, settings: OwnSettings, out: Path) -> Written:
    """Write the items of `settings` to `out`, for one of `TOOLS`."""
    if judged := [name for name in settings.tasks if task_class(name).needs_judge]:
        raise InputError(f"task {judged[0]} needs a judge, which no export carries. Use `cqgen eval` for it.")
    return TOOLS[tool](settings, out)


def _trl(settings: OwnSettings, out: Path) -> Written:
    settings.refuse({"max_tokens", "ask_again"}, "trl")
    evaluation, items = settings.as_evaluation("direct"), 0
    with new_files(out) as made:
        # Each split is planned alone, so that no test statement becomes a training item's distractor.
        for split, stories in by_split(load_together(settings.stories), "train").items():
            asked = _ask(stories, evaluation)
            items += len(asked)
            rows = [_names(one) | {"prompt": user(one.prompt), "item": one.item} for one in asked]
            _write(made / "prompt-only" / f"{split}.jsonl", rows)
            if evaluation.mode != "reason":
                _write(made / "prompt-completion" / f"{split}.jsonl", list(map(_answered, asked)))
    if evaluation.mode == "reason":
        note("Mode reason has no one right reply, so there is no prompt-completion data.")
    return Written(
        items, f"Load it with datasets.load_dataset({str(out / 'prompt-only')!r}), for cqgen.api.reward."
    )


def _answered(one: _Asked) -> Row:
    reply = {"role": "assistant", "content": one.task.right_reply(one.query.row)}
    return _names(one) | {"prompt": user(one.prompt), "completion": [reply]}


def _lm_eval(settings: OwnSettings, out: Path) -> Written:
    settings.refuse({"max_tokens", "ask_again"}, "lm-eval")
    evaluation = settings.as_evaluation("score")
    written = [f"task {name}" for name in evaluation.tasks if not task_class(name).has_labels]
    if written or evaluation.mode != "score":
        raise InputError(
            f"{written[0] if written else f'mode {evaluation.mode}'} needs written replies, and lm-eval does "
            "not say which were cut off, so its score would not be cqgen's. Use --format inspect."
        )
    asked = _ask(_held_out(settings), evaluation)
    with new_files(out) as made:
        for name in evaluation.tasks:
            _write(made / f"cqgen_{name}.jsonl", [_choice(one) for one in asked if one.task.name == name])
            _render("lm_eval_task.yaml", made / f"cqgen_{name}.yaml", name=name)
        _render("lm_eval_items.py", made / "cqgen_items.py")
    tasks = ",".join(f"cqgen_{name}" for name in evaluation.tasks)
    command = f"lm_eval --include_path {shlex.quote(str(out))} --tasks {tasks} --apply_chat_template"
    return Written(len(asked), f"Run it: {command} --model hf --model_args pretrained=MODEL")


def _choice(one: _Asked) -> Row:
    labels = one.query.labels
    target = labels.index(one.task.right_reply(one.query.row))
    return _names(one) | {"prompt": one.prompt, "labels": labels, "target": target}


def _inspect(settings: OwnSettings, out: Path) -> Written:
    evaluation = settings.as_evaluation("direct")
    if evaluation.mode == "score":
        raise InputError(
            "mode score needs every label's probability, which inspect_ai does not give. "
            "Use --mode direct, which has the same prompts, or --format lm-eval."
        )
    asked = _ask(_held_out(settings), evaluation)
    tasks = []
    for name in evaluation.tasks:
        own = [one for one in asked if one.task.name == name]
        samples = [json.dumps(_sample(one, evaluation), ensure_ascii=False) for one in own]
        tasks.append({"task": own[0].task, "max_tokens": own[0].query.max_tokens, "samples": samples})
    # inspect_ai runs only a file that ends in .py, so any other --out names a folder for one.
    file = out if out.suffix == ".py" else out / "cqgen_tasks.py"
    with new_files(file) as made:
        _render("inspect_tasks.py", made, tasks=tasks)
    command = f"inspect eval {shlex.quote(str(file))} --model hf/MODEL -M do_sample=false"
    return Written(len(asked), f"Run it: {command}")


def _sample(one: _Asked, evaluation: EvalSettings) -> Row:
    task, row = one.task, one.query.row
    again = follow_up(task, row, task.prompts) if evaluation.ask_again else None
    metadata = _names(one) | {"follow_up": again, "item": one.item}
    return {"id": row["id"], "input": one.prompt, "target": task.right_reply(row), "metadata": metadata}


TOOLS: dict[str, Callable[[OwnSettings, Path], Written]] = {
    "trl": _trl,
    "lm-eval": _lm_eval,
    "inspect": _inspect,
}


def _held_out(settings: OwnSettings) -> list[Story]:
    """The stories that `cqgen eval` would take from the same source."""
    source = ", ".join(settings.stories)
    stories, notes = take_split(load_together(settings.stories), source, "test", "validation")
    for message in notes:
        warn(message)
    return stories


def _ask(stories: Sequence[Story], evaluation: EvalSettings) -> list[_Asked]:
    """Plan the evaluation, print its warnings, and return its queries in order."""
    plan = plan_on(stories, evaluation, [])
    for message in (*plan.notes, *(message for task in plan.tasks.values() for message in task.notes)):
        warn(message)
    grading = evaluation.model_dump(mode="json", include={"seed", *evaluation.marked(ForTask)})
    asked, escaped = [], 0
    for query in plan.queries.values():
        task = cast(Task, plan.tasks[query.row["task"]])
        # As cqgen does for a local model, so that a story cannot end its turn and speak as the assistant.
        prompt, found = _CONTROL_TOKEN.subn(_broken_up, query.prefix + query.question)
        escaped += bool(found)
        asked.append(_Asked(task, query, prompt, pack(task, query.row, grading)))
    if escaped:
        warn(f"{escaped} prompts hold text like a control token. A zero-width space now breaks it up.")
    return asked


def _broken_up(token: regex.Match[str]) -> str:
    return f"{token[0][0]}\u200b{token[0][1:]}"


def _names(one: _Asked) -> Row:
    return {key: one.query.row[key] for key in ("id", "task", "story", "cluster", "language")}


def _write(path: Path, rows: Sequence[Row]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_rows(path, rows)


def _render(template: str, path: Path, **fields: Any) -> None:
    path.write_text(_TEMPLATES.get_template(f"{template}.jinja").render(fields), encoding="utf-8")
