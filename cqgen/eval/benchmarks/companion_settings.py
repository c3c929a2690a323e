"""What `cqgen eval` can be told about a companion benchmark."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from cqgen.domain.records import Mode
from cqgen.models.scale_out.settings import ScalableSettings
from cqgen.models.spec import ModelSpec
from cqgen.settings import Compared, Flag, Free, listed

JUDGE_ROLES = ("judge", "second_judge", "arbiter", "drafter")
Judge = Annotated[ModelSpec | None, Flag(), Field(description="The model that grades free-text replies.")]


class CompanionSettings(ScalableSettings):
    task: str
    source: Annotated[str, Flag("SOURCE"), Free()]
    """For a companion, its file or hub data set."""
    model: Annotated[ModelSpec | None, Flag(also=("adapter", "concurrency"))] = None
    """The model to evaluate."""
    mode: Annotated[Mode | None, Flag(), Compared()] = None
    """Companions: by default `direct`, or `score` for Global-MMLU in process.
    Global-MMLU alone takes another. Its `reason` asks in English for brief reasoning."""
    languages: Annotated[tuple[str, ...], Flag("--language", "CODE")] = ()
    """Companions: keep only this language.
    A single one also names the language of a file that does not say."""
    limit: Annotated[int | None, Flag()] = Field(None, ge=1)
    """Companions: this many questions."""
    max_tokens: Annotated[int | None, Flag(), Compared()] = Field(None, ge=1)
    """The longest reply. By default it depends on task and mode."""

    @field_validator("languages", mode="before")
    @classmethod
    def _one_or_many(cls, languages: Any) -> Any:
        given = listed(languages)
        if not isinstance(given, list | tuple):
            return given
        return sorted({code.strip() for entry in given for code in str(entry).split(",")} - {""})

    @model_validator(mode="after")
    def _models_can_answer(self) -> Self:
        if self.model is None and not getattr(self, "replies", None):
            raise ValueError("name the model to evaluate with --model MODEL")
        if any(spec and not spec.can("write_text") for spec in (self.model, *self.judges.values())):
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
    task: Literal["global-mmlu"] = "global-mmlu"
    shots: Annotated[int, Flag(), Compared()] = Field(5, ge=0)
    """Global-MMLU: worked examples.
    They are the first `dev` rows of the question's subject and language."""
    dev: Annotated[str | None, Flag(metavar="SOURCE"), Free()] = None
    """Global-MMLU: where the worked examples are.
    By default the `dev` split, or the file with `dev` for `test` in its name."""
    template: Annotated[Literal["chat", "harness"], Flag(), Compared()] = "chat"
    """Global-MMLU: `harness` is lm-evaluation-harness's prompt.
    It is scored with no chat template, which needs a model in process."""
    instructions: dict[str, str] = Field(default_factory=dict)
    """The instruction, by language. Fifteen are built in, unread by native speakers; the rest get English."""
    ask_again: Annotated[bool, Compared(earlier=False)] = True
    """Follow a reply that has no clear answer with one turn that asks for the letter alone."""

    @model_validator(mode="after")
    def _template_fits(self) -> Self:
        if self.template != "harness":
            return self
        if self.instructions or self.mode == "reason":
            raise ValueError("--template harness has no instructions and no reasoning; leave one out")
        if self.chosen_mode == "score" and self.model and not self.model.can("score_exactly"):
            raise ValueError(
                "--template harness scores bare text, which a chat server cannot do; use a model in this "
                "process, or --mode direct"
            )
        return self

    @property
    def chosen_mode(self) -> Mode:
        return self.mode or ("score" if self.model and self.model.can("score_exactly") else "direct")


class MsqaSettings(CompanionSettings):
    task: Literal["msqa"] = "msqa"
    judge: Judge = None
    calibration: Annotated[bool, Flag(), Free()] = False
    """MSQA: also ask for an answer with a confidence."""
    samples: Annotated[int, Flag(metavar="N"), Free()] = Field(0, ge=0, le=32)
    """MSQA: also draw N replies, up to 32, for best and worst of N."""
    temperature: Annotated[float, Compared()] = Field(1.0, gt=0)
    """The temperature of those samples alone."""
    passages: Annotated[str | None, Flag(metavar="FILE"), Free()] = None
    """MSQA: also ask with passages retrieved from these."""
    top_k: int = Field(3, ge=1)
    """How many passages go before the question."""


class RubricSettings(CompanionSettings):
    task: Literal["rubric"] = "rubric"
    judge: Judge = None
    second_judge: Annotated[ModelSpec | None, Flag()] = None
    """Rubric: votes beside the judge.
    A verdict needs two like votes. The report gives the judges' agreement and Cohen's kappa."""
    arbiter: Annotated[ModelSpec | None, Flag()] = None
    """Rubric: votes where the two judges differ, without seeing their votes."""
    drafter: Annotated[ModelSpec | None, Flag()] = None
    """Rubric: writes missing criteria. By default the judge.
    They are marked `drafted`. Use the run's `rubric.jsonl` as the source of any run to compare with it."""
    replies: Annotated[str | None, Flag(metavar="FILE"), Free()] = None
    """Rubric: judge these replies, in place of a model's.
    The columns are `id`, and `reply`, `image` or `refused`. An image is a path within the file's folder, and
    needs `openai:` or `batch:` judges that can see."""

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
