"""Prices in US dollars, from the table that ships in genai-prices. Nothing is fetched."""

from genai_prices import Usage, calc_price

from cqgen.experiment.forecast.calls import Calls
from cqgen.models import ModelSpec


def price_range(spec: ModelSpec, calls: Calls) -> tuple[float, float] | None:
    """Return the lowest price (fewest calls, no replies) and the highest, or None if they are unknown."""
    if not spec.can("charge"):
        return 0.0, 0.0
    least, most = calls.least, calls.most
    try:
        return _price(spec, least.calls, least.prompt, 0), _price(spec, most.calls, most.prompt, most.reply)
    except LookupError:
        return None


def _price(spec: ModelSpec, calls: int, prompt_tokens: int, reply_tokens: int) -> float:
    # A very long prompt has a dearer rate, so the mean call is priced and not the sum.
    usage = Usage(
        input_tokens=round(prompt_tokens / max(calls, 1)), output_tokens=round(reply_tokens / max(calls, 1))
    )
    context = {"service_tier": str(spec.extra_body.get("service_tier", "default"))}
    if spec.can("answer_later"):
        context = {"processing": "batch"}
    found = calc_price(usage, spec.target, provider_api_url=spec.url, price_context=context)
    return float(found.total_price) * calls
