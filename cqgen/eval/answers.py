"""Put an evaluation's queries to the model, and grade and save each row as its reply arrives."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping

from cqgen.eval.plan import Plan
from cqgen.eval.query import Query
from cqgen.eval.waiting import run_all
from cqgen.models import Model, Question, Request, Scoring, user
from cqgen.prompts import Prompts
from cqgen.reader.reader import Reader
from cqgen.store.runs import Run
from cqgen.store.storage import Row, Rows, compact, write_rows
from cqgen.tasks.benchmark import Benchmark
from cqgen.tasks.parsing.replies import without_thinking
from cqgen.tasks.task import Task

PREDICTIONS = "predictions.jsonl"
CONTROLS = "controls.jsonl"
UNJUDGED = "unjudged.jsonl"
UNCLEAR = "unclear.jsonl"
_READ_AT_ONCE = 1024
_AGAIN, _AGAIN_FINISH = "asked_again", "asked_again_finish"


class Answers:
    """A run's rows. One waits in `UNCLEAR` for its follow-up, and in `UNJUDGED` for the judge."""

    def __init__(self, run: Run, plan: Plan, ask_again: Prompts | None) -> None:
        """`ask_again` words the follow-up to an unclear reply. With None, there is no follow-up."""
        self._ask_again = ask_again
        self._tasks = plan.tasks
        self._queries = plan.queries
        self._unclear = run.rows(UNCLEAR)
        self._predictions = self._without_unclear(run.rows(PREDICTIONS))
        self._controls = self._without_unclear(run.rows(CONTROLS))
        self._unjudged = run.rows(UNJUDGED)

    def collect(self, model: Model | None, judges: Mapping[str, Model]) -> None:
        """Ask whatever has no row yet. A batch model is given all of it before the run stops to wait."""
        self._grade(q.row | q.given for key, q in self._queries.items() if q.given and self._unasked(key))
        steps: list[Callable[[], None]] = []
        if model:
            steps += [
                lambda: self._grade(self._score(model)),
                lambda: self._grade(self._generate(model)),
                lambda: self._grade(self._follow_up(model)),
                # The judge may need the memory.
                model.release,
            ]
        steps.append(lambda: self._judge(judges))
        run_all(steps)

    def read(self, reader: Reader) -> None:
        """Have the reader answer whatever has no row yet, a part at a time."""
        keys = [key for key in self._queries if not self._done(key)]
        for start in range(0, len(keys), _READ_AT_ONCE):
            rows = [self._queries[key].row for key in keys[start : start + _READ_AT_ONCE]]
            for name, task in self._tasks.items():
                if (own := [row for row in rows if row["task"] == name]) and isinstance(task, Task):
                    self._grade(task.by_reader(own, reader))

    def finish(self) -> tuple[list[Row], list[Row]]:
        """Put both files into item order, and return the predictions and the controls that were asked for."""
        place = {key: number for number, key in enumerate(self._queries)}
        found = []
        for file in (self._predictions, self._controls):
            rows = sorted(map(compact, file), key=lambda row: place.get(row["id"], len(place)))
            if rows:
                write_rows(file.path, rows)
            found.append([row for row in rows if row["id"] in place])
        for file in (self._unclear, self._unjudged):
            if all(self._done(row["id"]) for row in file):
                file.path.unlink(missing_ok=True)
        return found[0], found[1]

    def _without_unclear(self, file: Rows) -> Rows:
        """Move out any saved row that still needs its follow-up, so that a run treats all rows alike."""
        if not self._ask_again or not any(map(_needs_follow_up, file)):
            return file
        for row in filter(_needs_follow_up, file):
            self._unclear.append(row)
        write_rows(file.path, [row for row in file if not _needs_follow_up(row)])
        return Rows(file.path)

    def _groups(self, labelled: bool, wanted: Callable[[str], bool]) -> list[list[Query]]:
        """The wanted queries, with or without labels, by prefix: a server then has it in its cache."""
        groups: dict[str, list[Query]] = defaultdict(list)
        for key, query in self._queries.items():
            if not query.given and bool(query.labels) == labelled:
                groups[query.prefix] += [query] if wanted(key) else []
        return [group for group in groups.values() if group]

    def _done(self, key: str) -> bool:
        return key in self._predictions or key in self._controls

    def _answered(self, key: str) -> bool:
        return self._done(key) or key in self._unjudged

    def _unasked(self, key: str) -> bool:
        return not self._answered(key) and key not in self._unclear

    def _save(self, row: Row) -> None:
        (self._controls if "control" in row else self._predictions).append(row)

    def _grade(self, rows: Iterable[Row]) -> None:
        for reply in rows:
            row = grade(self._tasks[reply["task"]], reply)
            if row["status"] == "unscored":
                self._unjudged.append(row)
            elif self._ask_again and _needs_follow_up(row):
                self._unclear.append(row)
            else:
                self._save(row)

    def _score(self, model: Model) -> Iterator[Row]:
        def scoring(group: list[Query]) -> Scoring:
            # A batch may be padded to its longest. A story's questions are alike; others differ tenfold.
            group.sort(key=lambda query: 0 if "story" in query.row else len(query.question))
            questions = tuple(Question(query.row["id"], query.question, query.labels) for query in group)
            return Scoring("score", group[0].prefix, questions, group[0].raw)

        for scores in model.score(map(scoring, self._groups(True, self._unasked))):
            row = self._queries[scores.id].row
            logprobs = [lp if lp is not None and math.isfinite(lp) else None for lp in scores.logprobs]
            if "shown" in row:
                by_option = dict(zip(row["shown"], logprobs, strict=True))
                logprobs = [by_option[option] for option in row["options"]]
            yield row | {"reply": None, "finish": scores.finish, "logprobs": logprobs}

    def _generate(self, model: Model) -> Iterator[Row]:
        keys = [query.row["id"] for group in self._groups(False, self._unasked) for query in group]
        for attempt in range(2):
            empty = set()
            for reply in model.generate(_request(self._queries[key], attempt) for key in keys):
                query = self._queries[reply.id]
                if query.retry_empty and not attempt and reply.finish == "stop" and not reply.text.strip():
                    empty.add(reply.id)
                    continue
                thinking = {"reasoning": reply.reasoning} if reply.reasoning else {}
                yield query.row | {"reply": reply.text, "finish": reply.finish} | thinking
            keys = [key for key in keys if key in empty]

    def _follow_up(self, model: Model) -> Iterator[Row]:
        """Ask once for the answer alone, wherever a finished reply gave no clear one."""
        left = {row["id"]: row for row in self._unclear if not self._answered(row["id"])}
        if not left or not (prompts := self._ask_again):
            return

        def request(query: Query) -> Request:
            row = left[query.row["id"]]
            # An answer may be in the thinking alone, and some servers refuse an empty turn.
            said = without_thinking(row["reply"]) or row.get("reasoning", "").strip() or row["reply"].strip()
            messages = [
                *user(query.prefix + query.question),
                {"role": "assistant", "content": said or "…"},
                *user(follow_up(self._tasks[row["task"]], row, prompts)),
            ]
            return Request(row["id"], "ask_again", messages, query.max_tokens, query.temperature)

        queries = (query for group in self._groups(False, left.__contains__) for query in group)
        for reply in model.generate(map(request, queries)):
            yield left[reply.id] | {_AGAIN: reply.text, _AGAIN_FINISH: reply.finish}

    def _judge(self, judges: Mapping[str, Model]) -> None:
        saved = {row["id"]: row for row in self._unjudged}
        left = [saved[key] for key in self._queries if key in saved and not self._done(key)]
        for name, task in self._tasks.items():
            if rows := [row for row in left if row["task"] == name]:
                for row in task.judge(rows, judges):
                    self._save(row)


def follow_up(task: Benchmark, row: Row, prompts: Prompts) -> str:
    """Return what is said after a reply to this item that gives no clear answer."""
    return task.follow_up or prompts.render("ask_again", task=row["task"], words=row.get("words"))


def grade(task: Benchmark, row: Row) -> Row:
    """Grade a row by its reply, or where that is unclear by its follow-up's. `reply` stays the first."""
    first = task.grade(row)
    if _AGAIN not in row:
        return first
    if first["status"] != "unparsed":
        return {key: value for key, value in first.items() if key not in (_AGAIN, _AGAIN_FINISH)}
    # The question itself did fit, so the item must not leave the denominator.
    if row[_AGAIN_FINISH] == "too_long":
        return first
    second = task.grade(row | {"reply": row[_AGAIN], "finish": row[_AGAIN_FINISH]})
    return second | {"reply": row["reply"], "finish": row["finish"]}


def _needs_follow_up(row: Row) -> bool:
    # Log-probabilities have no reply to follow.
    return row["status"] == "unparsed" and row["reply"] is not None and _AGAIN not in row


def _request(query: Query, attempt: int) -> Request:
    row, messages = query.row, user(query.prefix + query.question)
    return Request(row["id"], row["task"], messages, query.max_tokens, query.temperature, attempt=attempt)
