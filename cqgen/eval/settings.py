"""What `cqgen eval` can be told."""

from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from cqgen.domain.records import Mode
from cqgen.models.scale_out.settings import ScalableSettings
from cqgen.models.spec import ModelSpec
from cqgen.settings import Compared, Flag, ForTask, Free, Limit, OneOrMore, Stories
from cqgen.tasks import DEFAULT_TASKS, TASKS, TaskName, task_class
from cqgen.tasks.distractors import Distractors


class Prompted:
    """Marks a setting that needs a prompt. An nli: model is sent none, so it refuses the setting."""


class EvalSettings(ScalableSettings):
    stories: Annotated[Stories, Flag("SOURCE")]
    model: Annotated[ModelSpec, Flag(also=("adapter", "concurrency"))]
    """The model to evaluate."""
    tasks: Annotated[tuple[TaskName, ...], OneOrMore, Flag("--task", "TASK")] = Field(
        DEFAULT_TASKS, min_length=1
    )
    """On stories: `ad`, `vs`, `ve`. Or, alone, one of the companions `global-mmlu`, `msqa`, `rubric`."""
    mode: Annotated[Mode | None, Flag(), Compared()] = None
    """By default `score` in process, `reason` on a server."""
    judge: Annotated[ModelSpec | None, Flag()] = None
    """The model that grades free-text replies."""
    finder: ModelSpec | None = None
    """For an `nli:` model, the sentence encoder that finds the turns. By default all-mpnet-base-v2."""
    controls: Annotated[bool, Flag(), Free()] = False
    """Also ask with no story and with the wrong story."""
    limit: Limit = None
    max_tokens: Annotated[int | None, Flag(), Compared(), Prompted()] = Field(None, ge=1)
    """The longest reply. By default it depends on task and mode."""
    ask_again: Annotated[bool, Compared(earlier=False)] = True
    """Give a finished reply with no clear answer [one follow-up turn](replies.md)."""
    excerpts: Annotated[bool, Flag(), Compared()] = False
    """Show only each item's evidence turns.
    This is the score with perfect retrieval, at a fraction of the tokens. The wrong-story control shows an
    excerpt too. `compare` sets it against a run on whole stories."""
    translated: Annotated[bool, Flag(), Compared(), Prompted()] = False
    """AD and VS: ask statements and options in the story's language.
    This needs the values' [translations](evaluation.md#languages). The instructions stay as they are."""

    word_labels: Annotated[bool, ForTask("ad"), Compared(), Prompted()] = False
    """AD, not in `reason` mode: answer [Yes, Maybe or No](training.md#small-models) in place of a letter."""
    shots: Annotated[Literal[0, 1], Flag(metavar="N"), ForTask("ad"), Compared(), Prompted()] = 0
    """AD: worked examples before the question, `0` or `1`."""
    free_form: Annotated[bool, Flag(), ForTask("ad"), Compared(), Prompted()] = False
    """AD in `reason` mode: think freely, in no set form."""
    every_order: Annotated[bool, Flag(), ForTask("ad"), Free(), Prompted()] = False
    """AD: also ask with the scale reversed.
    It reports mean F1, right in both, and the same answer in both."""
    distractors: Annotated[Distractors, Flag(), ForTask("vs")] = "matched"
    """VS: `paper` draws false candidates uniformly.
    [Matched ones](evaluation.md#vs-candidates) are like the held values in all but the story."""
    vs_formula: Annotated[Literal["capped", "paper"], Flag(), ForTask("vs")] = "capped"
    """VS: the paper's recall pays for extra picks."""
    hard_distractors: Annotated[bool, Flag(), ForTask("vs")] = False
    """VS, matched draw: list rival attitudes too."""
    hide_count: Annotated[bool, Flag(), ForTask("vs"), Compared()] = False
    """VS: do not say how many candidates are held."""

    @field_validator("tasks")
    @classmethod
    def _each_task_once(cls, tasks: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(task for task in TASKS if task in tasks)

    @model_validator(mode="after")
    def _tasks_can_run(self) -> Self:
        if self.judge and not self.judge.can("write_text"):
            raise ValueError("an nli: model cannot be the judge; name a chat model")
        if self.finder and not self.model.can("judge_entailment"):
            raise ValueError("finder is for an nli: model")
        if self.word_labels and (self.chosen_mode == "reason" or self.shots or self.every_order):
            raise ValueError(
                "word_labels asks for one word: use --mode score or direct, with no other AD option"
            )
        if self.model.can("judge_entailment"):
            able = [task for task in TASKS if task_class(task).has_reader]
            if other := next((task for task in self.tasks if task not in able), None):
                raise ValueError(
                    f"an nli: model writes no text, so it cannot do task {other}; "
                    f"it can do {' and '.join(able)}"
                )
            if self.chosen_mode != "score":
                raise ValueError("an nli: model writes no text; leave out --mode")
            if idle := [name for name in self.marked(Prompted) if getattr(self, name)]:
                raise ValueError(
                    f"an nli: model is sent no prompt, so {idle[0]} does not apply; leave it out"
                )
        if not self.judge and (judged := [task for task in self.tasks if task_class(task).needs_judge]):
            raise ValueError(
                f"task {judged[0]} needs a model to grade the replies; name one with --judge MODEL"
            )
        return self

    @property
    def judges(self) -> dict[str, ModelSpec]:
        """The judge by its role, if a task needs one."""
        needed = any(task_class(task).needs_judge for task in self.tasks)
        return {"judge": self.judge} if self.judge and needed else {}

    @property
    def chosen_mode(self) -> Mode:
        return self.mode or ("score" if self.model.can("score_exactly") else "reason")
