"""The settings of distillation and training. Importing them loads no torch."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from cqgen.errors import CqgenError
from cqgen.models.scale_out.settings import ScalableSettings
from cqgen.models.spec import ModelSpec, names_a_reader
from cqgen.settings import StageSettings
from cqgen.tasks import DEFAULT_TASKS, TrainedTask
from cqgen.tasks.distractors import Distractors

_READER_ONLY = {
    "answers_only": True,
    "with_answers": False,
    "both_orders": False,
    "excerpts": False,
    "word_labels": False,
}


class NoSignal(CqgenError):
    """GRPO had nothing to learn from: within every group, all rollouts earned the same reward."""


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _distinct(values: tuple[Any, ...]) -> tuple[Any, ...]:
    if not values:
        raise ValueError("name at least one")
    return tuple(dict.fromkeys(values))


def _with_numbers(options: dict[str, Any]) -> dict[str, Any]:
    """YAML reads 1e-4 as text."""
    return {
        key: float(value) if isinstance(value, str) and re.fullmatch(r"\d+(\.\d*)?e-?\d+", value) else value
        for key, value in options.items()
    }


Sources = Annotated[tuple[str, ...], BeforeValidator(_listed), AfterValidator(_distinct)]
Tasks = Annotated[tuple[TrainedTask, ...], BeforeValidator(_listed), AfterValidator(_distinct)]
Options = Annotated[dict[str, Any], AfterValidator(_with_numbers)]


class DistillSettings(ScalableSettings):
    free = frozenset({"stories", "prompts", "attempts", "ray"})

    stories: str
    teacher: ModelSpec
    tasks: Tasks = DEFAULT_TASKS
    distractors: Distractors = "matched"
    """VS: how the false candidates are drawn, as in `eval`. Each trace records it."""
    limit: int | None = Field(None, ge=1)
    attempts: int = Field(3, ge=1)
    """Replies sampled for an item before it is given up. It may be raised on a finished run."""
    temperature: float = Field(0.7, ge=0)
    max_tokens: int = Field(1024, ge=1)

    @field_validator("teacher")
    @classmethod
    def _writes_text(cls, teacher: ModelSpec) -> ModelSpec:
        if teacher.is_reader:
            raise ValueError("an nli: model writes no traces; name a chat model as the teacher")
        return teacher


class TrainSettings(StageSettings):
    """What SFT and GRPO share."""

    aliases: ClassVar[dict[str, str]] = {"num_train_epochs": "epochs", "max_steps": "steps"}
    """TRL's names for settings that have a key here."""

    model: ModelSpec
    limit: int | None = Field(None, ge=1)
    epochs: float = Field(5, gt=0, allow_inf_nan=False)
    steps: int | None = Field(None, ge=1)
    """Optimiser steps to take, in place of `epochs`."""
    learning_rate: float = Field(1e-4, gt=0, allow_inf_nan=False)
    max_length: int | None = Field(None, ge=2)
    """The most tokens in a prompt and its reply; by default the model's context. Nothing is ever cut."""
    excerpts: bool = False
    """Show only each item's evidence turns, which costs a fraction of the whole story."""
    word_labels: bool = False
    """AD: answer Yes, Maybe or No in place of a letter, which a small model learns much sooner."""
    distractors: Distractors = "matched"
    """VS: how the false candidates are drawn, as in `eval`. A trace keeps the draw that its teacher saw."""
    pack: bool = True
    """Compute a story once for all its questions, where the model allows it."""
    lora: Options = Field(default_factory=dict)
    """Any field of PEFT's `LoraConfig`."""
    trainer: Options = Field(default_factory=dict)
    """Any field of TRL's `SFTConfig` or `GRPOConfig`."""

    @model_validator(mode="before")
    @classmethod
    def _adopt_aliases(cls, data: Any) -> Any:
        if not isinstance(data, Mapping) or not isinstance(data.get("trainer"), Mapping):
            return data
        names = {"learning_rate": "learning_rate", "seed": "seed", "max_length": "max_length", **cls.aliases}
        adopted = {names[key]: value for key, value in data["trainer"].items() if key in names}
        return {**data, **adopted, "trainer": {k: v for k, v in data["trainer"].items() if k not in names}}

    @field_validator("trainer")
    @classmethod
    def _holds_no_secret(cls, trainer: dict[str, Any]) -> dict[str, Any]:
        if "hub_token" in trainer:
            raise ValueError("hub_token would be written into the manifest; set HF_TOKEN instead")
        return trainer

    @field_validator("model")
    @classmethod
    def _has_weights(cls, model: ModelSpec) -> ModelSpec:
        if model.prefix not in (None, "hf", "vllm", "nli"):
            raise ValueError(f"{model.prefix}: models cannot be trained; give a hub name or a model folder")
        return model


class SftSettings(TrainSettings):
    free = frozenset({"data", "validation", "prompts"})

    data: Sources
    answers_only: bool = False
    with_answers: bool = False
    """Beside each trace, also train its bare answer, so that the adapter serves every mode."""
    tasks: Tasks | None = None
    """By default AD with `answers_only`, and otherwise every task that has traces."""
    both_orders: bool = True
    """With `answers_only`, ask each AD item with its scale in both directions, so that no letter pays."""
    validation: str | None = None
    validation_limit: int | None = Field(None, ge=1)

    @model_validator(mode="before")
    @classmethod
    def _readers_recipe(cls, data: Any) -> Any:
        """An nli: model learns from labels alone, and has defaults of its own."""
        model = data.get("model") if isinstance(data, Mapping) else None
        if not model or not names_a_reader(model):
            return data
        for key, only in _READER_ONLY.items():
            if data.get(key, only) != only:
                raise ValueError(
                    f"an nli: model learns from each value's label and evidence turns alone; leave out {key}"
                )
        if data.get("tasks") and list(_listed(data["tasks"])) != ["ad"]:
            raise ValueError("an nli: model ranks VS candidates by what it learns for ad; leave out --task")
        return {"epochs": 1, "learning_rate": 4e-4, **data, **_READER_ONLY}

    @model_validator(mode="after")
    def _traces_keep_their_prompts(self) -> Self:
        if (self.excerpts or self.word_labels) and not self.answers_only:
            raise ValueError("a trace answers the prompt that its teacher saw; add --answers-only")
        return self


class GrpoSettings(TrainSettings):
    free = frozenset({"stories", "prompts"})
    aliases: ClassVar[dict[str, str]] = TrainSettings.aliases | {
        "num_generations": "rollouts",
        "max_completion_length": "max_tokens",
        "temperature": "temperature",
    }

    stories: Sources
    tasks: Tasks = DEFAULT_TASKS
    mode: Literal["direct", "reason"] | None = None
    """By default `reason` after SFT on traces, and otherwise `direct`."""
    learning_rate: float = Field(2e-5, gt=0, allow_inf_nan=False)
    both_orders: bool = False
    """Ask each AD item with its scale in both directions. It doubles the prompts, and no letter pays."""
    rollouts: int = Field(16, ge=2)
    prompts_per_step: int | None = Field(None, ge=1)
    """For each process. By default a story's worth, so that a step computes one story."""
    max_tokens: int | None = Field(None, ge=1)
    """By default 512 in `reason` mode; in `direct` mode 16 for AD and 48 with VS."""
    temperature: float = Field(1.0, gt=0)
    patience: int = Field(20, ge=1)
    """Stop if this many steps pass before any group's rewards differ."""

    @field_validator("model")
    @classmethod
    def _writes_text(cls, model: ModelSpec) -> ModelSpec:
        if model.is_reader:
            raise ValueError("an nli: model writes no replies for GRPO to reward; use `cqgen train sft`")
        return model
