"""What a model has cost a run: the rows of `calls.jsonl`, and the token budget."""

from collections.abc import Mapping
from typing import Any

from cqgen.errors import CqgenError
from cqgen.models.interface import Reply, Scores
from cqgen.models.spec import ModelSpec
from cqgen.store.runs import Run

CHARACTERS_A_TOKEN = 4


class Meter:
    """Counts the tokens that one role has used in a run."""

    def __init__(self, spec: ModelSpec, run: Run, role: str) -> None:
        self._spec = spec
        self._run = run
        self._role = role
        self._spent = sum(_cost(call) for call in run.calls if call["role"] == role)
        self._stop = CqgenError()

    @property
    def exhausted(self) -> bool:
        return self._spec.token_budget is not None and self._spent >= self._spec.token_budget

    def record(self, result: Reply | Scores, step: str, characters: int, cached: bool) -> None:
        """Add a request's row to calls.jsonl, once, and count its tokens against the budget."""
        # A prompt that did not fit must count if it fits later. It cost nothing, unless a server cut it.
        too_long = result.finish == "too_long"
        call_id = f"{self._role}/{result.id}{'/cut' if too_long else ''}"
        if (too_long and not result.prompt_tokens) or call_id in self._run.calls:
            return
        call = {
            "id": call_id,
            "role": self._role,
            "step": step,
            "cached": cached,
            "prompt_characters": characters,
            "prompt_tokens": result.prompt_tokens,
            "completion_tokens": result.completion_tokens,
        }
        if not result.prompt_tokens:
            said = len(result.text) + len(result.reasoning or "") if isinstance(result, Reply) else 0
            call["estimated_tokens"] = 1 + (characters + said) // CHARACTERS_A_TOKEN
        self._run.calls.append(call)
        self._spent += _cost(call)
        if self.exhausted:
            # The error may be raised already, while other stories await replies that its total must count.
            self.stop()

    def stop(self) -> CqgenError:
        """Return the error that says that the budget is spent, with the total so far."""
        self._stop.args = (
            f"{self._spec.name} has used {self._spent:,} tokens of its token_budget of "
            f"{self._spec.token_budget:,}. Every reply is saved; raise token_budget and repeat the command.",
        )
        return self._stop


def _cost(call: Mapping[str, Any]) -> int:
    """A server that reports no usage must not make the budget endless."""
    if call["cached"]:
        return 0
    return int(call.get("estimated_tokens") or call["prompt_tokens"] + call["completion_tokens"])
