"""Asks the writer for names, where no cast is listed for a place and language."""

from collections.abc import Sequence
from typing import Any

from cqgen.data.labels import clean
from cqgen.errors import CqgenError
from cqgen.generate.plan import Plan
from cqgen.generate.shapes import Strict
from cqgen.models import Model, Request, user
from cqgen.models.json_replies import schema_of
from cqgen.prompts import Prompts
from cqgen.store.hashing import rng_for

_ASKED, _LEAST = 20, 8


class Names(Strict):
    names: list[str]


def with_names(plans: Sequence[Plan], model: Model, prompts: Prompts, seed: int) -> list[Plan]:
    """Return the plans with a real cast in each. It costs one request for each place and language."""
    requests = {_where(plan): _request(plan, prompts) for plan in plans if not plan.place.names}
    found = {}
    for request, names, _ in model.ask(requests.values(), _parse):
        if not names:
            raise CqgenError(
                f"{model.spec.name} gave no usable names for {request.id}. Give some with --cast."
            )
        found[request.id] = names
    return [
        plan
        if plan.place.names
        else plan.recast(rng_for("names", seed, plan.pair).sample(found[_where(plan)], len(plan.cast)))
        for plan in plans
    ]


def _where(plan: Plan) -> str:
    return f"{plan.language_name} in {plan.place.name}"


def _request(plan: Plan, prompts: Prompts) -> Request:
    prompt = prompts.render("cast_names", count=_ASKED, place=plan.place.name, language=plan.language_name)
    return Request(_where(plan), "names", user(prompt), 30 * _ASKED, schema=schema_of(Names))


def _parse(_: Request, data: Any) -> list[str]:
    names = {name.casefold(): name for name in map(clean, Names.model_validate(data).names) if name}
    if len(names) < _LEAST:
        raise ValueError(f"it needs {_ASKED} different names")
    return list(names.values())
