"""Reading with a language model, through the AD task's prompt with `not shown` among the options."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from cqgen.domain.records import NOT_SHOWN, Statement, Story, Value
from cqgen.infer.finder import Finder, pair_scores, passage_of
from cqgen.infer.items import Conversation, Item
from cqgen.infer.settings import InferSettings
from cqgen.models import Model, Question, Request, Scoring, user
from cqgen.prompts import Prompts
from cqgen.store.storage import Row
from cqgen.tasks.attitude import AttitudeDetection
from cqgen.tasks.parsing.replies import quoted_turns
from cqgen.tasks.story import story_prefix

TEMPLATES = ("story", "ad_question", "words_question")


@dataclass(frozen=True)
class _Part:
    """An item, asked of some of its conversation's pieces."""

    item: Item
    pieces: range

    @property
    def id(self) -> str:
        return f"{self.item.id}/{self.pieces.start}-{self.pieces.stop}"

    def halves(self) -> list["_Part"]:
        """Both halves, less any in which the speaker is silent. A shared piece keeps a reply with its cue."""
        middle, turns = len(self.pieces) // 2, self.item.conversation.in_pieces.turns
        halves = self.pieces[: middle + (len(self.pieces) > 2)], self.pieces[middle:]
        speaker = self.item.speaker
        return [_Part(self.item, h) for h in halves if any(speaker in (None, turns[n].speaker) for n in h)]


class ByPrompt:
    def __init__(self, model: Model, settings: InferSettings, finder: Callable[[], Finder]) -> None:
        """`finder` is called only once a reading needs evidence that its reply does not quote."""
        self._model = model
        self._finder = finder
        self._mode = settings.chosen_mode
        self._max_tokens = settings.max_tokens or AttitudeDetection.tokens[self._mode == "reason"]
        self._prompts = Prompts(settings.prompts)
        self._asking = {"seed": settings.seed, "word_labels": settings.word_labels, "not_shown": True}

    def read(self, items: Sequence[Item]) -> list[Row]:
        """Return a row for each item. A part that does not fit the context is halved and asked again."""
        answers: dict[str, list[tuple[_Part, Row]]] = defaultdict(list)
        parts = [_Part(item, range(len(item.conversation.in_pieces.turns))) for item in items]
        while parts:
            asked, parts = self._ask(parts), []
            for part, row in asked:
                if row["status"] == "too_long" and len(part.pieces) > 1:
                    parts += part.halves()
                else:
                    answers[part.item.id].append((part, row))
        return [self._joined(item, answers[item.id]) for item in items]

    def _ask(self, parts: Sequence[_Part]) -> list[tuple[_Part, Row]]:
        """Each part with its graded row, in their order."""
        by_text: dict[tuple[Conversation, range], list[_Part]] = defaultdict(list)
        for part in parts:
            by_text[part.item.conversation, part.pieces].append(part)
        asked: dict[str, tuple[AttitudeDetection, Row]] = {}
        scorings = []
        for (conversation, pieces), own in by_text.items():
            story = _to_ask(conversation.part(pieces), [part.item for part in own])
            task = AttitudeDetection([story], self._asking, self._prompts)
            rows = {part.id: row for part, row in zip(own, task.items(story), strict=True)}
            asked |= {key: (task, row) for key, row in rows.items()}
            questions = (
                Question(key, task.question(r, self._mode), task.labels(r)) for key, r in rows.items()
            )
            scorings.append(Scoring("infer", story_prefix(story, self._prompts), tuple(questions)))
        graded = {}
        for key, reply in self._replies(scorings):
            task, row = asked[key]
            if "logprobs" in reply:
                by_option = dict(zip(row["shown"], reply["logprobs"], strict=True))
                reply["logprobs"] = [by_option[option] for option in row["options"]]
            graded[key] = task.grade(row | reply)
        return [(part, graded[part.id]) for part in parts]

    def _replies(self, scorings: Sequence[Scoring]) -> Iterator[tuple[str, Row]]:
        if self._mode == "score":
            for scores in self._model.score(scorings):
                logprobs = [lp if lp is not None and math.isfinite(lp) else None for lp in scores.logprobs]
                yield scores.id, {"reply": None, "finish": scores.finish, "logprobs": logprobs}
            return
        requests = (
            Request(question.id, "infer", user(scoring.prefix + question.text), self._max_tokens)
            for scoring in scorings
            for question in scoring.questions
        )
        for reply in self._model.generate(requests):
            yield reply.id, {"reply": reply.text, "finish": reply.finish}

    def _joined(self, item: Item, answers: Sequence[tuple[_Part, Row]]) -> Row:
        """One row from those of the parts: the attitude with most weight among the parts that show any."""
        for _, row in answers:
            # The part that failed may be the one that shows an attitude, or another attitude.
            if row["status"] != "ok" or "tied" in row:
                return item.failed("tied" if "tied" in row else row["status"]) | {"reply": row["reply"]}
        shown: dict[str, list[tuple[_Part, Row]]] = defaultdict(list)
        for part, row in sorted(answers, key=lambda answer: answer[0].pieces.start):
            if row["answer"] != NOT_SHOWN:
                shown[row["answer"]].append((part, row))
        if not shown:
            return item.answered(None, min(_confidences(answers), default=None))
        attitude = max(shown, key=lambda one: sum(_confidences(shown[one])) or len(shown[one]))
        evidence = {turn for part, row in shown[attitude] for turn in self._evidence(part, row["reply"])}
        return item.answered(attitude, max(_confidences(shown[attitude]), default=None), sorted(evidence))

    def _evidence(self, part: _Part, reply: str | None) -> list[int]:
        """The turns of the part that the reply quotes, or else those nearest to the statement."""
        item, pieces = part.item, part.pieces
        conversation = item.conversation
        if quoted := quoted_turns(conversation.part(pieces), reply):
            turns = conversation.turns_of(pieces)
            return [turns[number] for number in quoted]
        whole = conversation.in_pieces
        story = whole.model_copy(update={"turns": whole.turns[pieces.start : pieces.stop]})
        (near,) = self._finder().nearness([story], [item.statement.statement])
        passage, _ = passage_of(story, near[:, 0], pair_scores(near)[:, 0], item.speaker)
        return conversation.turns_of(pieces[number] for number in passage)


def _to_ask(story: Story, items: Sequence[Item]) -> Story:
    """The story with a value for each item. The task needs a label there, and no prompt shows it."""
    values = (
        Value(
            **item.statement.model_dump(include={*Statement.model_fields}),
            attitude=NOT_SHOWN,
            speaker=item.speaker,
        )
        for item in items
    )
    # The order of the options is drawn from `pair`, and a file's name must not change a reading.
    return story.model_copy(update={"values": tuple(values), "pair": "infer"})


def _confidences(answers: Sequence[tuple[_Part, Row]]) -> list[float]:
    """The chance of each answer that has log-probabilities."""
    found = []
    for _, row in answers:
        if chances := [math.exp(lp) for lp in row.get("logprobs", ()) if lp is not None]:
            # Where a server left an option out, sharing among the rest would overstate them.
            total = sum(chances) if len(chances) == len(row["options"]) else 1.0
            found.append(max(chances) / total)
    return found
