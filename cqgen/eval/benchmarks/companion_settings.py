"""What `cqgen eval` can be told about a companion benchmark."""

from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from cqgen.domain.records import Mode
from cqgen.models.scale_out.settings import ScalableSettings
from cqgen.models.spec import ModelSpec

JUDGE_ROLES = ("judge", "second_judge", "arbiter", "drafter")


class CompanionSettings(ScalableSettings):
    free = frozenset({"source", "prompts", "ray"})

    task: str
    source: str
    model: ModelSpec | None = None
    mode: Mode | None = None
    languages: tuple[str, ...] = ()
    """Keep only these. A single one also names the language of a file that does not say."""
    limit: int | None = Field(None, ge=1)
    max_tokens: int | None = Field(None, ge=1)

    @field_validator("languages", mode="before")
    @classmethod
    def _one_or_many(cls, languages: Any) -> Any:
        given = [languages] if isinstance(languages, str) else languages
        if not isinstance(given, list | tuple):
            return given
        return sorted({code.strip() for entry in given for code in str(entry).split(",")} - {""})

    @model_validator(mode="after")
    def _models_can_answer(self) -> Self:
        if self.model is None and not getattr(self, "replies", None):
            raise ValueError("name the model to evaluate with --model MODEL")
        if any(spec and spec.is_reader for spec in (self.model, *self.judges.values())):
            raise ValueError("an nli: model reads attitudes in stories alone; name a chat model")
        if "judge" in type(self).model_fields:
            if "judge" not in self.judges:
                raise ValueError(f"task {self.task} needs a model to grade the replies; add --judge MODEL")
            if self.chosen_mode != "direct":
                raise ValueError(f"task {self.task} asks the bare question; leave out --mode")
        return self

    @property
    def judges(self) -> dict[str, ModelSpec]:
        return {role: spec for role in JUDGE_ROLES if (spec := getattr(self, role, None))}

    @property
    def chosen_mode(self) -> Mode:
        return self.mode or "direct"


class GlobalMmluSettings(CompanionSettings):
    free = CompanionSettings.free | {"dev"}

    task: Literal["global-mmlu"] = "global-mmlu"
    shots: int = Field(5, ge=0)
    dev: str | None = None
    """Where the worked examples are. Default: the `dev` split, or the file so named beside the source."""
    template: Literal["chat", "harness"] = "chat"
    instructions: dict[str, str] = Field(default_factory=dict)
    """By language, in place of the built-in ones."""
    ask_again: bool = True
    """Follow a reply that has no clear answer with one turn that asks for the letter alone."""

    @model_validator(mode="after")
    def _template_fits(self) -> Self:
        if self.template != "harness":
            return self
        if self.instructions or self.mode == "reason":
            raise ValueError("--template harness has no instructions and no reasoning; leave one out")
        if self.chosen_mode == "score" and self.model and not self.model.in_process:
            raise ValueError(
                "--template harness scores bare text, which a chat server cannot do; use a model in this "
                "process, or --mode direct"
            )
        return self

    @property
    def chosen_mode(self) -> Mode:
        return self.mode or ("score" if self.model and self.model.in_process else "direct")


class MsqaSettings(CompanionSettings):
    # The first two have rows of their own, so a finished run can gain them. An input hash covers the third.
    free = CompanionSettings.free | {"calibration", "samples", "passages"}

    task: Literal["msqa"] = "msqa"
    judge: ModelSpec | None = None
    calibration: bool = False
    """Also ask for an answer with a confidence."""
    samples: int = Field(0, ge=0, le=32)
    """Also draw this many replies, for best-of-N and worst-of-N."""
    temperature: float = Field(1.0, gt=0)
    """Of those samples alone."""
    passages: str | None = None
    """Also ask with the best of these passages before the question."""
    top_k: int = Field(3, ge=1)


class RubricSettings(CompanionSettings):
    free = CompanionSettings.free | {"replies"}

    task: Literal["rubric"] = "rubric"
    judge: ModelSpec | None = None
    second_judge: ModelSpec | None = None
    arbiter: ModelSpec | None = None
    drafter: ModelSpec | None = None
    """Writes the criteria of prompts that have none. Default: the judge."""
    replies: str | None = None
    """A file of replies made elsewhere, in place of `model`."""

    @model_validator(mode="after")
    def _panel_is_whole(self) -> Self:
        if self.model and self.replies:
            raise ValueError("--replies takes the place of --model; give one of them")
        if (self.second_judge is None) != (self.arbiter is None):
            raise ValueError("two judges need a third to settle disputes; give --second-judge and --arbiter")
        return self


SHAPES: dict[str, type[CompanionSettings]] = {
    "global-mmlu": GlobalMmluSettings,
    "msqa": MsqaSettings,
    "rubric": RubricSettings,
}
