"""What `cqgen infer` can be told."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from cqgen.domain.records import Mode
from cqgen.models.spec import READER, ModelSpec
from cqgen.settings import Flag, Free, OneOrMore, StageSettings


class InferSettings(StageSettings):
    conversations: Annotated[tuple[str, ...], OneOrMore, Flag("SOURCE..."), Free()] = Field(min_length=1)
    """Transcripts, story files or folders of them, a hub data set, or starter:test. Labels are ignored."""
    values: Annotated[str, Flag(metavar="SURVEY"), Free()]
    """The statements to look for: a survey file, a hub data set, bank or bank:CATEGORY."""
    model: Annotated[ModelSpec, Flag(also=("adapter", "concurrency"))] = ModelSpec(name=READER)
    """The model that reads."""
    by_speaker: Annotated[bool, Flag()] = False
    """Read each speaker's attitude, in place of the group's."""
    finder: ModelSpec | None = None
    """The sentence encoder that finds a statement's turns. By default all-mpnet-base-v2."""
    mode: Annotated[Mode | None, Flag()] = None
    """For a language model. By default `score` in process, `reason` on a server."""
    max_tokens: Annotated[int | None, Flag()] = Field(None, ge=1)
    """A language model's longest reply. By default it depends on the mode."""
    word_labels: bool = False
    """For a language model that was trained to answer [Yes, Maybe or No](training.md#small-models)."""

    @model_validator(mode="before")
    @classmethod
    def _an_adapter_alone_is_the_readers(cls, data: Any) -> Any:
        if isinstance(data, dict) and isinstance(data.get("model"), dict):
            return data | {"model": {"name": READER} | data["model"]}
        return data

    @model_validator(mode="after")
    def _settings_apply(self) -> Self:
        if self.model.can("judge_entailment"):
            if idle := [name for name in ("mode", "max_tokens", "word_labels") if getattr(self, name)]:
                raise ValueError(f"an nli: model is sent no prompt, so leave out {idle[0]}")
        elif self.word_labels and self.chosen_mode == "reason":
            raise ValueError("word_labels asks for one word: use --mode score or direct")
        return self

    @property
    def chosen_mode(self) -> Mode:
        return self.mode or ("score" if self.model.can("score_exactly") else "reason")
