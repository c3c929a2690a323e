"""The tasks on stories. Each is one subclass of `task.Task`, in one file, and has one line in `TASKS`."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated

from pydantic import AfterValidator

if TYPE_CHECKING:
    from cqgen.tasks.task import Task

# By name, because the classes import scipy, which would slow every command's start.
TASKS = {
    "ad": "cqgen.tasks.attitude:AttitudeDetection",
    "vs": "cqgen.tasks.selection:ValueSelection",
    "ve": "cqgen.tasks.extraction:ValueExtraction",
}
DEFAULT_TASKS = ("ad",)


def task_class(name: str) -> type["Task"]:
    """Import and return the class of a task in `TASKS`."""
    return resolve_name(TASKS[name])


def trainable() -> list[str]:
    """Return the names of the tasks that can reward a reply without a judge."""
    return [name for name in TASKS if not task_class(name).needs_judge]


def _among(name: str, names: list[str]) -> str:
    if name not in names:
        raise ValueError(f"{name!r} is not one of the tasks {', '.join(names)}")
    return name


TaskName = Annotated[str, AfterValidator(lambda name: _among(name, list(TASKS)))]
TrainedTask = Annotated[str, AfterValidator(lambda name: _among(name, trainable()))]
