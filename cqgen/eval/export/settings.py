"""What `cqgen export` can be told. Whatever shapes a prompt is declared once, in `EvalSettings`."""

from typing import Annotated, Any

from pydantic import Field, create_model

from cqgen.domain.records import Mode
from cqgen.errors import InputError
from cqgen.eval.settings import EvalSettings
from cqgen.settings import Flag, ForTask, OneOrMore, StageSettings
from cqgen.tasks import DEFAULT_TASKS, TaskName

# every_order adds controls, which no export holds.
_OF_EVAL = [
    *("limit", "max_tokens", "ask_again", "excerpts", "translated"),
    *(name for name in EvalSettings.marked(ForTask) if name != "every_order"),
]


class OwnSettings(StageSettings):
    """The settings of `ExportSettings` whose meaning differs from evaluation's."""

    stories: Annotated[tuple[str, ...], OneOrMore, Flag("STORIES...")] = Field(min_length=1)
    """Files, run folders, hub data sets, or starter:train, starter:validation, starter:test."""
    tasks: Annotated[tuple[TaskName, ...], OneOrMore, Flag("--task", "TASK")] = Field(
        DEFAULT_TASKS, min_length=1
    )
    """The tasks to ask, of those that need no judge."""
    mode: Annotated[Mode | None, Flag()] = None
    """By default `score` for lm-eval, else `direct`, which has the same prompts."""

    def refuse(self, names: set[str], form: str) -> None:
        """Raise InputError if any of these settings was given, since the format would ignore it."""
        if given := sorted(names & self.model_fields_set):
            raise InputError(f"the setting {given[0]} does not apply to --format {form}. Leave it out.")

    def as_evaluation(self, default_mode: Mode) -> EvalSettings:
        """Return the settings of an evaluation that asks the same. Its model is never opened."""
        own = {"stories": ", ".join(self.stories), "mode": self.mode or default_mode, "model": "batch:any"}
        return EvalSettings.parse(dict(self) | own)


_fields: dict[str, Any] = {
    name: (field.annotation, field) for name, field in EvalSettings.model_fields.items() if name in _OF_EVAL
}
ExportSettings = create_model("ExportSettings", __base__=OwnSettings, __module__=__name__, **_fields)
