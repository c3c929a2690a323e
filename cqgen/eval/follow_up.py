"""The one follow-up turn, which asks for the answer alone after a finished reply that gave no clear one."""

from cqgen.eval.benchmark import Ask, Benchmark
from cqgen.models import Reply, Request, user
from cqgen.prompts import Prompts
from cqgen.store.storage import Row
from cqgen.tasks.parsing.replies import without_thinking

_TEMPLATE = "ask_again"
_REPLY = "asked_again"
_FINISH = "asked_again_finish"


def is_owed(row: Row) -> bool:
    """Whether a graded row should get the follow-up. Log-probabilities have no reply to follow."""
    return row["status"] == "unparsed" and row["reply"] is not None and _REPLY not in row


def request(ask: Ask, row: Row, prompts: Prompts) -> Request:
    """The item's conversation so far, and the turn that asks for the answer alone."""
    # An answer may be in the thinking alone, and some servers refuse an empty turn.
    said = without_thinking(row["reply"]) or row.get("reasoning", "").strip() or row["reply"].strip() or "…"
    messages = [
        *user(ask.prefix + ask.question),
        {"role": "assistant", "content": said},
        *user(prompts.render(_TEMPLATE, task=row["task"], words=row.get("words"))),
    ]
    return Request(row["id"], _TEMPLATE, messages, ask.max_tokens, ask.temperature)


def with_reply(row: Row, reply: Reply) -> Row:
    return row | {_REPLY: reply.text, _FINISH: reply.finish}


def grade(task: Benchmark, row: Row) -> Row:
    """Grade a row by its reply, or where that is unclear by its follow-up's. `reply` stays the first."""
    first = task.grade(row)
    if _REPLY not in row:
        return first
    if first["status"] != "unparsed":
        return {key: value for key, value in first.items() if key not in (_REPLY, _FINISH)}
    # The question itself did fit, so the item must not leave the denominator.
    if row[_FINISH] == "too_long":
        return first
    second = task.grade(row | {"reply": row[_REPLY], "finish": row[_FINISH]})
    return second | {"reply": row["reply"], "finish": row["finish"]}


def inputs(prompts: Prompts) -> dict[str, str]:
    """The hash that a resumed run must match, where the user has replaced the template."""
    own = prompts.fingerprint(_TEMPLATE)
    return {} if own == Prompts().fingerprint(_TEMPLATE) else {"the follow-up prompt": own}
