"""Writes a veiled story and its twin in one reply, so that both can be made of the same words."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

from pydantic import model_validator

from cqgen.domain.records import Story
from cqgen.generate.plan import Plan
from cqgen.generate.settings import GenerateSettings
from cqgen.generate.shapes import Strict
from cqgen.generate.writers.interface import Drafts
from cqgen.generate.writers.whole import Conversation, Line, WholeWriter, no_draft, writer_request
from cqgen.models import Request
from cqgen.prompts import Prompts


class _TwinLine(Line):
    twin: str
    """The twin's wording, or empty where it is the same."""

    @model_validator(mode="before")
    @classmethod
    def _no_twin_is_the_same_wording(cls, data: Any) -> Any:
        return data | {"twin": data.get("twin") or ""} if isinstance(data, dict) else data


class Twins(Strict):
    turns: list[_TwinLine]


class VeiledWriter(WholeWriter):
    def write(self, plans: Sequence[Plan]) -> Drafts:
        by_id = {plan.id: plan for plan in plans}
        requests = [pair_request(plan, self._prompts, self._settings) for plan in plans]
        return {
            key: stories[key] if stories else no_draft(reply)
            for request, stories, reply in self._model.ask(
                requests, lambda request, data: self._stories(by_id[request.id], data)
            )
            for key in by_id[request.id].planned
        }

    def _stories(self, plan: Plan, data: Any) -> dict[str, Story]:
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
