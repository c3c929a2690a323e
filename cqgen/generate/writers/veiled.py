"""Writes a veiled story and its twin in one reply, so that both can be made of the same words."""

from collections.abc import Sequence
from functools import partial
from itertools import zip_longest
from typing import Any

from cqgen.domain.records import Story
from cqgen.generate.plan import Plan
from cqgen.generate.settings import GenerateSettings
from cqgen.generate.shapes import OrEmpty, Strict
from cqgen.generate.writers.interface import Drafts
from cqgen.generate.writers.whole import Conversation, Line, WholeWriter, no_draft, writer_request
from cqgen.models import Reply, Request
from cqgen.prompts import Prompts


class _TwinLine(Line):
    twin: OrEmpty
    """The twin's wording, or empty where it is the same."""


class Twins(Strict):
    turns: list[_TwinLine]


class VeiledWriter(WholeWriter):
    def write(self, plans: Sequence[Plan]) -> Drafts:
        asked = {
            tuple(plan.planned): (
                pair_request(plan, self._prompts, self._settings),
                partial(self._pair, plan),
            )
            for plan in plans
        }
        return {
            key: no_draft(said) if isinstance(said, Reply) else said[key]
            for keys, said in self._model.ask_each(asked).items()
            for key in keys
        }

    def _pair(self, plan: Plan, data: Any) -> dict[str, Story]:
        lines = Twins.model_validate(data).turns
        stories = [plan.story(self._sound(plan, lines), plan.values)]
        if plan.twin_values:
            changed = [Line(speaker=line.speaker, text=line.twin.strip() or line.text) for line in lines]
            stories.append(plan.story(self._sound(plan, changed), plan.twin_values, twin=True))
            if stories[0].turns == stories[1].turns:
                raise ValueError('the two versions are the same; give B\'s wording in "twin"')
        return {story.id: story for story in stories}


def pair_request(plan: Plan, prompts: Prompts, settings: GenerateSettings) -> Request:
    """Build the request for a veiled story and its twin."""
    pairs = list(zip_longest(plan.values, plan.twin_values))
    prompt = prompts.render("veiled_story", plan=plan, pairs=pairs, words=settings.words)
    shape = Twins if plan.twin_values else Conversation
    return writer_request(plan.id, "write", prompt, shape, plan, settings, versions=len(plan.planned))
