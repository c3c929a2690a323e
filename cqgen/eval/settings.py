"""What `cqgen eval` can be told."""

from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from cqgen.domain.records import Mode
from cqgen.models.scale_out.settings import ScalableSettings
from cqgen.models.spec import ModelSpec
from cqgen.tasks import DEFAULT_TASKS, TASKS, TaskName, task_class
from cqgen.tasks.distractors import Distractors

_OF_PROMPTS = ("shots", "free_form", "every_order", "word_labels", "max_tokens")


class EvalSettings(ScalableSettings):
    # Controls have a file of their own, so a finished run can gain them later.
    free = frozenset({"stories", "prompts", "controls", "every_order", "ray"})

    stories: str
    model: ModelSpec
    tasks: tuple[TaskName, ...] = Field(DEFAULT_TASKS, min_length=1)
    mode: Mode | None = None
    """Default: `score` for a model in this process, else `reason`."""
    judge: ModelSpec | None = None
    finder: ModelSpec | None = None
    """For an nli: model, the sentence encoder that finds the turns to judge. Default: all-mpnet-base-v2."""
    controls: bool = False
    """Also ask with no story and with the wrong story."""
    limit: int | None = Field(None, ge=1)
    max_tokens: int | None = Field(None, ge=1)
    ask_again: bool = True
    """One follow-up turn for a finished reply with no clear answer."""
    excerpts: bool = False
    """Show only the evidence turns of the values that an item asks about."""

    word_labels: bool = False
    """AD: answer Yes, Maybe or No in place of a letter, which a small model learns much sooner."""
    shots: Literal[0, 1] = 0
    """AD: worked examples before the question."""
    free_form: bool = False
    """AD in `reason` mode: think freely instead of quoting and then analysing."""
    every_order: bool = False
    """AD: also ask with the scale the other way round."""
    distractors: Distractors = "matched"
    """VS: `matched` distractors are like the held values in all but the story. `paper` draws uniformly."""
    vs_formula: Literal["capped", "paper"] = "capped"
    """VS: `capped` recall gains nothing from picking too many. `paper` is plain recall, which does."""
    hard_distractors: bool = False
    """VS with matched distractors: offer every statement with rival attitudes too."""
    hide_count: bool = False
    """VS: do not say how many candidates are held."""

    @field_validator("tasks", mode="before")
    @classmethod
    def _one_or_many(cls, tasks: Any) -> Any:
        return (tasks,) if isinstance(tasks, str) else tasks

    @field_validator("tasks")
    @classmethod
    def _each_task_once(cls, tasks: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(task for task in TASKS if task in tasks)

    @model_validator(mode="after")
    def _tasks_can_run(self) -> Self:
        if self.judge and self.judge.is_reader:
            raise ValueError("an nli: model cannot be the judge; name a chat model")
        if self.finder and not self.model.is_reader:
            raise ValueError("finder is for an nli: model")
        if self.word_labels and (self.chosen_mode == "reason" or self.shots or self.every_order):
            raise ValueError(
                "word_labels asks for one word: use --mode score or direct, with no other AD option"
            )
        if self.model.is_reader:
            able = [task for task in TASKS if task_class(task).has_reader]
            if other := next((task for task in self.tasks if task not in able), None):
                raise ValueError(
                    f"an nli: model writes no text, so it cannot do task {other}; "
                    f"it can do {' and '.join(able)}"
                )
            if self.chosen_mode != "score":
                raise ValueError("an nli: model writes no text; leave out --mode")
            if idle := [name for name in _OF_PROMPTS if getattr(self, name)]:
                raise ValueError(
                    f"an nli: model is sent no prompt, so {idle[0]} does not apply; leave it out"
                )
        if not self.judge and (judged := [task for task in self.tasks if task_class(task).needs_judge]):
            raise ValueError(
                f"task {judged[0]} needs a model to grade the replies; name one with --judge MODEL"
            )
        return self

    @property
    def chosen_mode(self) -> Mode:
        return self.mode or ("score" if self.model.in_process else "reason")
