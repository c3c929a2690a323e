"""Turn counting, a toy task: say how many turns a story has.

How many turns are there? Answer A for one, B for two, or C for more.      ->  B
"""

from typing import ClassVar

from cqgen.stats.intervals import average
from cqgen.tasks.task import Task


class TurnCounting(Task):
    name = "turns"
    metrics: ClassVar = {"accuracy": average("score")}
    headline = "accuracy"
    follow_up = "Say A, B or C."

    def items(self, story):
        return [self.row(story, 0, None) | {"gold": "ABC"[min(len(story.turns), 3) - 1]}]

    def question(self, row, mode):
        quote = "Quote a turn. " if mode == "reason" else ""
        return f"{quote}How many turns are there? Answer A for one, B for two, or C for more."

    def parse(self, row, reply):
        letter = (reply or "").rpartition("Answer:")[2].strip()
        return letter if letter in ("A", "B", "C") else None

    def score(self, row, answer):
        return {"score": float(answer == row["gold"])}

    def right_reply(self, row):
        return row["gold"]
