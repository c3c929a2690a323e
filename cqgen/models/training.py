"""What a model was trained on, whether it comes as an adapter, a merged folder or a served name."""

from contextlib import closing
from pathlib import Path

from pydantic import BaseModel, ValidationError

from cqgen.domain.records import Format
from cqgen.errors import InputError
from cqgen.models.cache import Cache
from cqgen.models.spec import ModelSpec
from cqgen.settings import explain
from cqgen.store.storage import read_json

TRAINING = "training.json"


class Training(BaseModel, extra="allow"):
    """The content of `training.json`."""

    format: Format
    statements: list[str]
    stories: list[str]
    mode: str
    word_labels: bool = False


def training_of(spec: ModelSpec) -> Training | None:
    """Return the record of a model that cqgen trained, else None.

    An adapter on a merged folder has the stories and statements of both.
    """
    if not spec.can("load_weights"):
        with closing(Cache()) as cache:
            if served := cache.get(_key(spec.target)):
                return Training.model_validate(served)
    base = _read(Path(spec.target))
    adapter = _read(spec.adapter) if spec.adapter else None
    if not base or not adapter:
        return adapter or base
    both = {
        "statements": sorted({*base.statements, *adapter.statements}),
        "stories": sorted({*base.stories, *adapter.stories}),
    }
    return adapter.model_copy(update=both)


def remember_served(name: str, spec: ModelSpec) -> None:
    """Let `training_of` find this model's record by the name that it is served under."""
    if training := training_of(spec):
        with closing(Cache()) as cache:
            cache.put(_key(name), training.model_dump(mode="json"))


def _key(name: str) -> str:
    return f"training-{name}"


def _read(folder: Path) -> Training | None:
    path = folder / TRAINING
    if not path.is_file():
        return None
    content = read_json(path)
    if isinstance(content, dict) and content.keys().isdisjoint(("format", "statements", "stories")):
        return None  # Another tool's file of the same name.
    try:
        return Training.model_validate(content)
    except ValidationError as error:
        raise InputError(f"{path}: {explain(error)}. Restore the file, or delete it.") from None
