"""The answer key: all that scoring needs and that a sheet must not show."""

from pathlib import Path
from typing import Any, Self

from more_itertools import map_reduce
from pydantic import BaseModel, Field, ValidationError, model_validator

from cqgen.data.files.tables import read_mapping
from cqgen.domain.records import FORMAT, Format, Story
from cqgen.errors import InputError
from cqgen.settings import explain
from cqgen.tasks import TASKS, task_class

KEY = "key.json"
YES, NO = YES_NO = ("yes", "no")
REJECTED = ""
"""The answer of a reviewer who finds that no option fits. No option is blank, so none is taken for it."""


def kinds() -> list[str]:
    """Return what a sheet can be about: a task that people can answer, or a checker's or judge's verdicts."""
    return [*(name for name in TASKS if task_class(name).review_instruction), "checks", "judge", "rubric"]


class Question(BaseModel, frozen=True):
    """One row that a person answers."""

    id: str = ""
    """The row's code on the sheet, given once the whole sheet is known."""
    item: str
    """The evaluation item or planned value that it belongs to."""
    cluster: str
    measure: str
    """Agreement is reported for each measure apart: the task, or one of the three checks."""
    text: str
    options: tuple[str, ...]
    """In the order of the scale."""
    lettered: tuple[str, ...] = ()
    """The options in the order in which the sheet letters them. Empty where it shows plain words."""
    label: str | None
    """The label, or the checker's or judge's answer. None where there was no verdict."""
    extracted: int | None = None
    """For a judge's decision, the number of the listed value that it matched."""

    @model_validator(mode="after")
    def _label_is_an_option(self) -> Self:
        if self.label is not None and self.label not in self.options:
            raise ValueError(f"label {self.label!r} is not among the options {list(self.options)}")
        return self

    @property
    def choices(self) -> dict[str, str]:
        """Each option under the text that the sheet offers for it."""
        lettered = {f"{chr(ord('A') + at)}. {option}": option for at, option in enumerate(self.lettered)}
        return lettered or {option: option for option in self.options}


class Key(BaseModel, frozen=True):
    format: Format = FORMAT
    task: str
    source: str
    seed: int
    questions: tuple[Question, ...] = Field(min_length=1)
    items: dict[str, dict[str, Any]]
    """On a task's sheet, each item as `cqgen eval` grades it."""
    stories: tuple[Story, ...]
    """In the order of the sheet."""

    @model_validator(mode="after")
    def _task_is_known(self) -> Self:
        if self.task not in kinds():
            raise ValueError(f"task {self.task!r} is not one of {', '.join(kinds())}")
        return self

    @property
    def about_labels(self) -> bool:
        """Whether its questions are about stories' labels, rather than a judge's verdicts."""
        return self.task in TASKS or self.task == "checks"

    def by_item(self) -> dict[str, list[Question]]:
        return map_reduce(self.questions, lambda question: question.item)

    def story_of(self, question: Question) -> str:
        """Return the id of the story under which a question stands."""
        # An item's id is `STORY/KIND/NUMBER`, but a rubric's exchange goes by its item's own id.
        return question.item if self.task == "rubric" else question.item.rsplit("/", 2)[0]


def read_key(path: Path) -> Key:
    """Read an answer key, given its file or the folder that holds it."""
    path = path / KEY if path.is_dir() else path
    fix = f"Name the folder that `cqgen review export` wrote, or its {KEY}, and then the sheets."
    if not path.is_file() or path.suffix.lower() in (".xlsx", ".csv"):
        raise InputError(f"{path} is not an answer key. {fix}")
    try:
        return Key.model_validate(read_mapping(path))
    except ValidationError as error:
        raise InputError(f"{path} is not a readable answer key ({explain(error)}). {fix}") from None
