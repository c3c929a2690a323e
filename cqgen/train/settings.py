"""The settings of distillation and training. Importing them loads no torch."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from cqgen.errors import CqgenError
from cqgen.models.scale_out.settings import ScalableSettings
from cqgen.models.spec import ModelSpec, model_can, needs
from cqgen.settings import Flag, Free, Limit, OneOrMore, Source, StageSettings, Stories, listed
from cqgen.tasks import DEFAULT_TASKS, TrainedTask
from cqgen.tasks.distractors import Distractors

_TEACHES = needs("write_text", "an nli: model writes no traces; name a chat model as the teacher")
_LEARNS = needs("load_weights", "{} cannot be trained; give a hub name or a model folder")
_READER_ONLY = {
    "answers_only": True,
    "with_answers": False,
    "both_orders": False,
    "excerpts": False,
    "word_labels": False,
    "quantize": None,
}


class NoSignal(CqgenError):
    """GRPO had nothing to learn from: within every group, all rollouts earned the same reward."""


def _distinct(values: tuple[Any, ...]) -> tuple[Any, ...]:
    if not values:
        raise ValueError("name at least one")
    return tuple(dict.fromkeys(values))


def _with_numbers(options: dict[str, Any]) -> dict[str, Any]:
    """Turn text such as "1e-4" into a number, since other YAML readers leave it as text."""
    return {
        key: float(value) if isinstance(value, str) and re.fullmatch(r"\d+(\.\d*)?e-?\d+", value) else value
        for key, value in options.items()
    }


Sources = Annotated[tuple[str, ...], OneOrMore, AfterValidator(_distinct)]
Tasks = Annotated[tuple[TrainedTask, ...], OneOrMore, AfterValidator(_distinct)]
Options = Annotated[dict[str, Any], AfterValidator(_with_numbers)]
LearningRate = Annotated[
    float, Flag(), Field(gt=0, allow_inf_nan=False, description="The peak learning rate.")
]


class DistillSettings(ScalableSettings):
    stories: Stories
    teacher: Annotated[ModelSpec, Flag(also=("concurrency",)), _TEACHES]
    """The model whose reasoning is kept."""
    tasks: Annotated[Tasks, Flag("--task", "TASK")] = DEFAULT_TASKS
    """The tasks to ask."""
    distractors: Distractors = "matched"
    """VS: how the false candidates are drawn, as in `eval`. Each trace records it."""
    limit: Limit = None
    attempts: Annotated[int, Flag(), Free()] = Field(3, ge=1)
    """Replies to sample for an item before it is given up.
    It may be raised on a finished run. A `batch:` teacher takes one round an attempt."""
    temperature: float = Field(0.7, ge=0)
    """The teacher's temperature."""
    max_tokens: int = Field(1024, ge=1)
    """The longest reply. For a reasoning model, also set `teacher.thinking_tokens`."""


class TrainSettings(StageSettings):
    """What SFT and GRPO share."""

    aliases: ClassVar[dict[str, str]] = {"num_train_epochs": "epochs", "max_steps": "steps"}
    """TRL's names for settings that have a key here."""

    model: Annotated[ModelSpec, Flag(metavar="NAME_OR_DIR", also=("adapter",)), _LEARNS]
    """The base model."""
    limit: Annotated[int | None, Flag()] = Field(None, ge=1)
    """Use a seeded subset of this many stories, pairs whole, shared evenly among the sources."""
    epochs: Annotated[float, Flag()] = Field(5, gt=0, allow_inf_nan=False)
    """Passes over the data."""
    steps: Annotated[int | None, Flag()] = Field(None, ge=1)
    """Optimiser steps to take, in place of `epochs`."""
    learning_rate: LearningRate = 1e-4
    max_length: int | None = Field(None, ge=2)
    """The most tokens in a row, by default the model's context. Longer rows are left out and counted."""
    excerpts: Annotated[bool, Flag()] = False
    """Show only each item's evidence turns.
    That costs a fraction of the whole story; see [small models](training.md#small-models)."""
    word_labels: bool = False
    """AD: answer Yes, Maybe or No in place of a letter, which a small model learns much sooner."""
    distractors: Distractors = "matched"
    """VS: false candidates are drawn as in `eval`, but never from the bank. A trace keeps its own draw."""
    pack: bool = True
    """[Compute a story once](training.md#packing) for all its questions, where the model allows it."""
    quantize: Annotated[Literal["4bit"] | None, Flag()] = None
    """Hold the base model's weights in 4 bits (QLoRA). The adapter serves the full model too."""
    validation: Annotated[str | None, Flag(metavar="DATA"), Source(), Free()] = None
    """Held-out stories. The checkpoint that does best on them is the one kept."""
    validation_limit: int | None = Field(None, ge=1)
    """Validate on a seeded subset of this many stories."""
    lora: Options = Field(default_factory=dict)
    """Any field of PEFT's `LoraConfig`. By default `r: 8` and `lora_alpha: 64`, on attention and MLPs."""
    trainer: Options = Field(default_factory=dict)
    """Any field of TRL's `SFTConfig` or `GRPOConfig`, except one that would alter prompts or be ignored."""

    @model_validator(mode="before")
    @classmethod
    def _adopt_aliases(cls, data: Any) -> Any:
        """Move TRL's names for our settings out of `trainer`, so that each has one value."""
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


class SftSettings(TrainSettings):
    data: Annotated[Sources, Flag("DATA..."), Source(), Free()]
    """Distill runs or `starter:train`; with `--answers-only`, any stories."""
    answers_only: Annotated[bool, Flag()] = False
    """Train on labels, not traces."""
    with_answers: bool = False
    """Beside each trace, also train its bare answer, so that the adapter serves every mode."""
    tasks: Annotated[Tasks | None, Flag("--task", "TASK")] = None
    """By default every task that has traces, or `ad` with `--answers-only`."""
    both_orders: bool = True
    """With `answers_only`, ask each AD item with its scale in both directions, so that no letter pays."""
    topic_share: float = Field(0.18, ge=0, le=1)
    """For an `nli:` model: the share of labels that also teach their topic, at two more rows each.
    VS, `check` and `infer` rest on those. AD does as well with none."""

    @model_validator(mode="before")
    @classmethod
    def _defaults_for_a_reader(cls, data: Any) -> Any:
        """Give an nli: model its own defaults, and refuse what it cannot do: it learns from labels alone."""
        model = data.get("model") if isinstance(data, Mapping) else None
        if not model_can(model, "judge_entailment"):
            return data
        for key, only in _READER_ONLY.items():
            if data.get(key, only) != only:
                raise ValueError(
                    f"an nli: model learns from each value's label and evidence turns alone; leave out {key}"
                )
        if data.get("tasks") and list(listed(data["tasks"])) != ["ad"]:
            raise ValueError("an nli: model ranks VS candidates by what it learns for ad; leave out --task")
        return {"epochs": 1, "learning_rate": 4e-4, **data, **_READER_ONLY}

    @model_validator(mode="after")
    def _traces_keep_their_prompts(self) -> Self:
        if (self.excerpts or self.word_labels) and not self.answers_only:
            raise ValueError("a trace answers the prompt that its teacher saw; add --answers-only")
        return self


class GrpoSettings(TrainSettings):
    aliases: ClassVar[dict[str, str]] = TrainSettings.aliases | {
        "num_generations": "rollouts",
        "max_completion_length": "max_tokens",
        "temperature": "temperature",
    }

    stories: Annotated[Sources, Flag("STORIES..."), Source(), Free()]
    """One source of stories, or more."""
    tasks: Annotated[Tasks, Flag("--task", "TASK")] = DEFAULT_TASKS
    """The tasks to reward."""
    mode: Annotated[Literal["direct", "reason"] | None, Flag()] = None
    """By default `reason` after SFT on traces, else `direct`."""
    learning_rate: LearningRate = 2e-5
    both_orders: bool = False
    """Ask each AD item both ways. It doubles the prompts, and keeps a small model off any one letter."""
    rollouts: Annotated[int, Flag()] = Field(16, ge=2)
    """Replies to sample for a prompt."""
    prompts_per_step: int | None = Field(None, ge=1)
    """For each process. By default a story's items, at most 8, so that a step computes one story."""
    max_tokens: Annotated[int | None, Flag()] = Field(None, ge=1)
    """The longest reply. By default 512 in `reason` mode; in `direct` mode 16, or 48 with VS."""
    temperature: float = Field(1.0, gt=0)
    """The rollouts' temperature. The model's own sampling defaults are not used."""
    patience: int = Field(20, ge=1)
    """Stop if this many steps pass before any group's rewards differ."""

    @field_validator("model")
    @classmethod
    def _writes_text(cls, model: ModelSpec) -> ModelSpec:
        if not model.can("write_text"):
            raise ValueError("an nli: model writes no replies for GRPO to reward; use `cqgen train sft`")
        return model
