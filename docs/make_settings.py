"""Writes docs/settings.md from the settings classes. Run it after changing one."""

import json
from pathlib import Path
from typing import Literal, get_args, get_origin

from pydantic.fields import FieldInfo

from cqgen import api
from cqgen.cli.flags import flags_of, place, value_type
from cqgen.eval.benchmarks.companion_settings import SHAPES
from cqgen.eval.export.settings import ExportSettings
from cqgen.experiment.settings import ExperimentSettings
from cqgen.settings import Free, Settings

PAGE = Path(__file__).with_name("settings.md")
SECTIONS: dict[str, type[Settings]] = {
    "run": ExperimentSettings,
    "generate": api.GenerateSettings,
    "check": api.CheckSettings,
    "calibrate": api.CalibrateSettings,
    "eval": api.EvalSettings,
    **SHAPES,
    "distill": api.DistillSettings,
    "train sft": api.SftSettings,
    "train grpo": api.GrpoSettings,
    "infer": api.InferSettings,
    "export": ExportSettings,
    "A model": api.ModelSpec,
    "Ray": api.RaySettings,
}
INTRODUCTION = """\
# Settings

<!-- Written by docs/make_settings.py. To change a row, change the setting's declaration. -->

Give a setting in a `--config` file, by its flag if it has one, or with `--set KEY=VALUE`. Flags win over the
file, and `--set` over both. The keys of [a model](#a-model) and of [Ray](#ray) are dotted, as in
`--set judge.timeout=60`. `--adapter` and `--concurrency` set those keys of a command's models.

*May change* marks the settings that may differ when a run [resumes](runs.md#resuming). For an input, that is
its path and not its content. In `cqgen run`, each stage decides for itself. A [reader](reader.md#training)
trains with defaults of its own.
"""


def page() -> str:
    """Return the text of the settings reference."""
    return "\n".join([INTRODUCTION, *(section(title, shape) for title, shape in SECTIONS.items())])


def section(title: str, shape: type[Settings]) -> str:
    """Return a heading and a table, with a row for each setting of `shape`."""
    flags = {declared.field: f"`{flag}`" for flag, declared in flags_of(shape).items()}
    lines = [
        f"## {title}",
        "",
        "| Setting | Flag | Default | Meaning | May change |",
        "|---|---|---|---|---|",
    ]
    if title in SHAPES:
        lines[2:2] = [f"For `cqgen eval --task {title}`, or `task: {title}` in a config.", ""]
    for name, field in sorted(shape.model_fields.items(), key=lambda item: place(*item)):
        if name == "task":
            continue
        flag = flags.get(field, "")
        free = "yes" if name in shape.marked(Free) else ""
        lines.append(f"| `{name}` | {flag} | {_default(field)} | {_meaning(field)} | {free} |")
    return "\n".join(lines) + "\n"


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    default = field.get_default(call_default_factory=True)
    if default in (None, "", (), {}):
        return ""
    if isinstance(default, api.ModelSpec):
        keys = default.model_dump(exclude_defaults=True, exclude={"adapter"})
        default = keys if len(keys) > 1 else default.name
    return "`" + json.dumps(default).replace('"', "") + "`"


def _meaning(field: FieldInfo) -> str:
    kind = value_type(field.annotation)
    text = " ".join((field.description or "").split())
    choices = [f"`{choice}`" for choice in get_args(kind)] if get_origin(kind) is Literal else []
    return text if all(choice in text for choice in choices) else f"{text} Values: {', '.join(choices)}."


if __name__ == "__main__":
    PAGE.write_text(page())
