"""The loop that turns asks into graded rows, for any benchmark. It saves each row as its reply arrives."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from cqgen.eval.benchmark import Ask, Benchmark
from cqgen.eval.waiting import run_all
from cqgen.hashing import digest
from cqgen.models import Model, Question, Request, Scoring, user
from cqgen.runs import Run
from cqgen.spool import Keyed, Picked
from cqgen.storage import Row, compact, write_rows

PREDICTIONS = "predictions.jsonl"
CONTROLS = "controls.jsonl"
UNJUDGED = "unjudged.jsonl"

_Groups = dict[str, list[int]]
"""The places of the asks that share each prefix."""


class Answers:
    def __init__(self, run: Run, tasks: Mapping[str, Benchmark], asks: Sequence[Ask]) -> None:
        self._tasks = tasks
        self._listed = asks
        self._asks = Keyed(asks, lambda ask: ask.row["id"])
        self._predictions = run.rows(PREDICTIONS)
        self._controls = run.rows(CONTROLS)
        self._unjudged = run.rows(UNJUDGED)

    def collect(self, model: Model | None, judges: Mapping[str, Model]) -> None:
        """Ask whatever has no row yet. A batch model is given all of it before the run stops to wait."""
        # Requests that share a story go out together, while a server still has it in its cache.
        scored: _Groups = defaultdict(list)
        written: _Groups = defaultdict(list)
        for key, place in self._asks.places.items():
            if not self._done(key) and key not in self._unjudged:
                if (ask := self._listed[place]).given:
                    self._grade([ask.row | ask.given])
                else:
                    (scored if ask.labels else written)[digest(ask.prefix)].append(place)
        steps: list[Callable[[], None]] = []
        if model:
            steps += [
                lambda: self._grade(self._score(model, scored)),
                lambda: self._grade(self._generate(model, written)),
                # The judge may need the memory.
                model.release,
            ]
        steps.append(lambda: self._judge(judges))
        run_all(steps)

    def finish(self) -> tuple[list[Row], list[Row]]:
        """Put both files into item order, and return the predictions and the controls that were asked for."""
        place = self._asks.places
        found = []
        for file in (self._predictions, self._controls):
            rows = sorted(map(compact, file), key=lambda row: place.get(row["id"], len(place)))
            if rows:
                write_rows(file.path, rows)
            found.append([row for row in rows if row["id"] in place])
        if all(self._done(row["id"]) for row in self._unjudged):
            self._unjudged.path.unlink(missing_ok=True)
        return found[0], found[1]

    def _done(self, key: str) -> bool:
        return key in self._predictions or key in self._controls

    def _save(self, row: Row) -> None:
        (self._controls if "control" in row else self._predictions).append(row)

    def _grade(self, rows: Iterable[Row]) -> None:
        for reply in rows:
            row = self._tasks[reply["task"]].grade(reply)
            if row["status"] == "unscored":
                self._unjudged.append(row)
            else:
                self._save(row)

    def _score(self, model: Model, groups: _Groups) -> Iterator[Row]:
        def scoring(places: list[int]) -> Scoring:
            # A batch may be padded to its longest. A story's questions are alike; others differ tenfold.
            asks = sorted(
                Picked(self._listed, places), key=lambda ask: 0 if "story" in ask.row else len(ask.question)
            )
            questions = tuple(Question(ask.row["id"], ask.question, ask.labels) for ask in asks)
            return Scoring("score", asks[0].prefix, questions, asks[0].raw)

        for scores in model.score(map(scoring, groups.values())):
            row = self._asks[scores.id].row
            logprobs = [lp if lp is not None and math.isfinite(lp) else None for lp in scores.logprobs]
            if "shown" in row:
                by_option = dict(zip(row["shown"], logprobs, strict=True))
                logprobs = [by_option[option] for option in row["options"]]
            yield row | {"reply": None, "finish": scores.finish, "logprobs": logprobs}

    def _generate(self, model: Model, groups: _Groups) -> Iterator[Row]:
        places = [place for group in groups.values() for place in group]
        for attempt in range(2):
            empty = set()
            for reply in model.generate(_request(ask, attempt) for ask in Picked(self._listed, places)):
                ask = self._asks[reply.id]
                if ask.retry_empty and not attempt and reply.finish == "stop" and not reply.text.strip():
                    empty.add(self._asks.places[reply.id])
                    continue
                thinking = {"reasoning": reply.reasoning} if reply.reasoning else {}
                yield ask.row | {"reply": reply.text, "finish": reply.finish} | thinking
            places = [place for place in places if place in empty]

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
