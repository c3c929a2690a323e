"""The loop that turns asks into graded rows, for any benchmark. It saves each row as its reply arrives."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping

from cqgen.eval import follow_up
from cqgen.eval.asks import Asks, Kind
from cqgen.eval.benchmark import Ask, Benchmark
from cqgen.eval.waiting import run_all
from cqgen.models import Model, Question, Request, Scoring, user
from cqgen.prompts import Prompts
from cqgen.reader.reader import Reader
from cqgen.store.runs import Run
from cqgen.store.storage import Row, Rows, compact, write_rows

PREDICTIONS = "predictions.jsonl"
CONTROLS = "controls.jsonl"
UNJUDGED = "unjudged.jsonl"
UNCLEAR = "unclear.jsonl"
_READ_AT_ONCE = 1024


class Answers:
    def __init__(
        self, run: Run, tasks: Mapping[str, Benchmark], asks: Asks, ask_again: Prompts | None
    ) -> None:
        """`ask_again` words the follow-up to an unclear reply. With None, there is no follow-up."""
        self._ask_again = ask_again
        self._tasks = tasks
        self._asks = asks
        self._unclear = run.rows(UNCLEAR)
        self._predictions = self._settled(run.rows(PREDICTIONS))
        self._controls = self._settled(run.rows(CONTROLS))
        self._unjudged = run.rows(UNJUDGED)

    def collect(self, model: Model | None, judges: Mapping[str, Model]) -> None:
        """Ask whatever has no row yet. A batch model is given all of it before the run stops to wait."""
        given = (self._asks[key] for group in self._left("given") for key in group)
        self._grade(ask.row | ask.given for ask in given if ask.given)
        # Requests that share a story go out together, while a server still has it in its cache.
        scored, written = self._left("scored"), self._left("written")
        steps: list[Callable[[], None]] = []
        if model:
            steps += [
                lambda: self._grade(self._score(model, scored)),
                lambda: self._grade(self._generate(model, written)),
                lambda: self._grade(self._follow_up(model)),
                # The judge may need the memory.
                model.release,
            ]
        steps.append(lambda: self._judge(judges))
        run_all(steps)

    def read(self, reader: Reader) -> None:
        """Have the reader answer whatever has no row yet, a part at a time."""
        keys = [key for key in self._asks if not self._done(key)]
        for start in range(0, len(keys), _READ_AT_ONCE):
            rows = [self._asks[key].row for key in keys[start : start + _READ_AT_ONCE]]
            for name, task in self._tasks.items():
                if own := [row for row in rows if row["task"] == name]:
                    self._grade(task.by_reader(own, reader))

    def finish(self) -> tuple[list[Row], list[Row]]:
        """Put both files into item order, and return the predictions and the controls that were asked for."""
        place = self._asks.places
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

    def _settled(self, file: Rows) -> Rows:
        """The file less any saved row that is still owed its follow-up, so that a run treats all alike."""
        if not self._ask_again or not any(map(follow_up.is_owed, file)):
            return file
        for row in filter(follow_up.is_owed, file):
            self._unclear.append(row)
        write_rows(file.path, [row for row in file if not follow_up.is_owed(row)])
        return Rows(file.path)

    def _left(self, kind: Kind) -> list[list[str]]:
        groups = (
            [key for key in group if not self._answered(key) and key not in self._unclear]
            for group in self._asks.groups(kind)
        )
        return [group for group in groups if group]

    def _done(self, key: str) -> bool:
        return key in self._predictions or key in self._controls

    def _answered(self, key: str) -> bool:
        return self._done(key) or key in self._unjudged

    def _save(self, row: Row) -> None:
        (self._controls if "control" in row else self._predictions).append(row)

    def _grade(self, rows: Iterable[Row]) -> None:
        for reply in rows:
            row = follow_up.grade(self._tasks[reply["task"]], reply)
            if row["status"] == "unscored":
                self._unjudged.append(row)
            elif self._ask_again and follow_up.is_owed(row):
                self._unclear.append(row)
            else:
                self._save(row)

    def _score(self, model: Model, groups: list[list[str]]) -> Iterator[Row]:
        def scoring(keys: list[str]) -> Scoring:
            # A batch may be padded to its longest. A story's questions are alike; others differ tenfold.
            asks = [self._asks[key] for key in keys]
            asks.sort(key=lambda ask: 0 if "story" in ask.row else len(ask.question))
            questions = tuple(Question(ask.row["id"], ask.question, ask.labels) for ask in asks)
            return Scoring("score", asks[0].prefix, questions, asks[0].raw)

        for scores in model.score(map(scoring, groups)):
            row = self._asks[scores.id].row
            logprobs = [lp if lp is not None and math.isfinite(lp) else None for lp in scores.logprobs]
            if "shown" in row:
                by_option = dict(zip(row["shown"], logprobs, strict=True))
                logprobs = [by_option[option] for option in row["options"]]
            yield row | {"reply": None, "finish": scores.finish, "logprobs": logprobs}

    def _generate(self, model: Model, groups: list[list[str]]) -> Iterator[Row]:
        keys = [key for group in groups for key in group]
        for attempt in range(2):
            empty = set()
            for reply in model.generate(_request(self._asks[key], attempt) for key in keys):
                ask = self._asks[reply.id]
                if ask.retry_empty and not attempt and reply.finish == "stop" and not reply.text.strip():
                    empty.add(reply.id)
                    continue
                thinking = {"reasoning": reply.reasoning} if reply.reasoning else {}
                yield ask.row | {"reply": reply.text, "finish": reply.finish} | thinking
            keys = [key for key in keys if key in empty]

    def _follow_up(self, model: Model) -> Iterator[Row]:
        left = {row["id"]: row for row in self._unclear if not self._answered(row["id"])}
        if left and (prompts := self._ask_again):
            keys = (key for group in self._asks.groups("written") for key in group if key in left)
            for reply in model.generate(follow_up.request(self._asks[k], left[k], prompts) for k in keys):
                yield follow_up.with_reply(left[reply.id], reply)

    def _judge(self, judges: Mapping[str, Model]) -> None:
        saved = {row["id"]: row for row in self._unjudged}
        left = [saved[key] for key in self._asks if key in saved and not self._done(key)]
        for name, task in self._tasks.items():
            if rows := [row for row in left if row["task"] == name]:
                for row in task.judge(rows, judges):
                    self._save(row)


def _request(ask: Ask, attempt: int) -> Request:
    messages = user(ask.prefix + ask.question)
    return Request(ask.row["id"], ask.row["task"], messages, ask.max_tokens, ask.temperature, attempt=attempt)
