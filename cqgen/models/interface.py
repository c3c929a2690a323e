"""What a backend is asked, and what it answers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar

from cqgen.models.spec import ModelSpec

Messages = list[dict[str, Any]]
Finish = Literal["stop", "length", "refused", "too_long"]


def user(text: str) -> Messages:
    return [{"role": "user", "content": text}]


def user_with_image(text: str, url: str) -> Messages:
    """Make a user message with an image, for a model that can `see_images`."""
    parts = [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": text}]
    return [{"role": "user", "content": parts}]


def text_of(message: dict[str, Any]) -> str:
    content = message["content"]
    return str(content[-1]["text"] if isinstance(content, list) else content)


def with_text(message: dict[str, Any], text: str) -> dict[str, Any]:
    """Return the message with other words, and the same image if it has one."""
    content = message["content"]
    words = [*content[:-1], {"type": "text", "text": text}] if isinstance(content, list) else text
    return {**message, "content": words}


@dataclass(frozen=True)
class Request:
    id: str
    """Unique within one call. With `step`, `sample` and `attempt` it decides the seed."""
    step: str
    messages: Messages
    max_tokens: int
    temperature: float = 0.0
    top_p: float = 1.0
    schema: dict[str, Any] | None = None
    sample: int = 0
    attempt: int = 0
    seed: int = 0
    """Set by `Model`."""


@dataclass(frozen=True)
class Reply:
    id: str
    text: str
    finish: Finish
    reasoning: str | None = None
    """Thinking that a server sent apart from the text."""
    prompt_tokens: int = 0
    completion_tokens: int = 0
    notes: tuple[str, ...] = ()
    """How the request was changed to suit a server. They are cached with the reply, for later runs."""


@dataclass(frozen=True)
class Question:
    id: str
    text: str
    labels: tuple[str, ...]
    """Each a single token."""

    def unscored(self, finish: Finish) -> "Scores":
        """Return the result that says why no label has a score."""
        return Scores(self.id, [None] * len(self.labels), finish)


@dataclass(frozen=True)
class Scoring:
    """Questions that each follow `prefix` in a user message of their own."""

    step: str
    prefix: str
    questions: tuple[Question, ...]
    raw: bool = False
    """Score the bare text, with no chat template. Only for a model that can `score_exactly`."""


@dataclass(frozen=True)
class Scores:
    id: str
    logprobs: list[float | None]
    """One a label, over the whole vocabulary. None where a server's top tokens left the label out."""
    finish: Finish = "stop"
    prompt_tokens: int = 0
    """The tokens computed for this question; a shared prefix counts once where the backend can tell."""
    completion_tokens: int = 0
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Failure:
    """A request whose retries ran out. It is never an answer."""

    id: str
    cause: str


Result = TypeVar("Result", Reply, Scores)


class Backend(ABC):
    """A way to run a model. It loads nothing until it is asked something."""

    halted = False
    """Once this is set, the backend starts no more requests, and still yields those under way."""

    def __init__(self, spec: ModelSpec, folder: Path | None = None) -> None:
        self._spec = spec
        self._run_folder = folder

    @abstractmethod
    def identity(self) -> dict[str, Any]:
        """Return everything about the model that can change a reply. Cache keys are made from it."""

    @abstractmethod
    def generate(self, requests: Sequence[Request]) -> Iterator[Reply | Failure]:
        """Yield each request's reply as it finishes, in any order."""

    @abstractmethod
    def score(self, requests: Sequence[Scoring]) -> Iterator[Scores | Failure]:
        """Yield each question's scores as they finish, in any order."""

    def close(self) -> None:  # noqa: B027
        """Free whatever is held. The backend may be asked again afterwards."""
