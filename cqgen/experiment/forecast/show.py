"""A forecast as tables on standard output."""

from collections.abc import Iterator
from pathlib import Path

from cqgen.console import note
from cqgen.experiment.forecast.calls import Calls
from cqgen.experiment.forecast.prices import price_range
from cqgen.experiment.forecast.stages import Forecast, forecast
from cqgen.experiment.order import AnySettings
from cqgen.experiment.settings import ExperimentSettings
from cqgen.models import ModelSpec
from cqgen.report.document import Cell, Section, Table
from cqgen.report.render.terminal import print_section

_USUAL_CARDS = (24.0, 80.0)
_UNKNOWN = "unknown"


def show_forecast(settings: ExperimentSettings | AnySettings, out: Path | None = None) -> None:
    """Print the calls, tokens, price, steps and peak memory of the command with these settings."""
    note("Working out the forecast. For a thousand stories this takes about a minute.")
    found = forecast(settings, out)
    section = Section("Forecast", Path(), "forecast", notes=[*found.notes])
    section.facts = ["Nothing was asked, loaded or written. ~ marks an estimate."]
    section.tables = [*_calls(found), *_memory(found), *_engines(found)]
    section.notes += _thinking(found)
    section.verdicts = [_total(found)]
    print_section(section, full=True)


def _asked(found: Forecast) -> Iterator[tuple[str, ModelSpec, Calls]]:
    for stage in found.stages:
        for role, calls in stage.calls.items():
            yield stage.name if role == "model" else f"{stage.name} {role}", stage.models[role], calls


def _calls(found: Forecast) -> Iterator[Table]:
    rows: list[list[Cell]] = [
        [
            name,
            _span(calls.least.calls, calls.most.calls, calls.exact_calls),
            _span(calls.least.prompt, calls.most.prompt, calls.exact_tokens),
            f"≤{_short(calls.most.reply)}",
            _dollars(price_range(spec, calls)) if spec.can("charge") else "local",
        ]
        for name, spec, calls in _asked(found)
    ]
    if rows:
        yield Table(
            "Calls",
            ["stage", "calls", "prompt tokens", "reply tokens", "price"],
            rows,
            "A range ends with every repair and attempt used, and a price with every reply at its limit. "
            "Not counted: cached replies' savings, asking again after an unusable reply, and nli: models.",
        )


def _memory(found: Forecast) -> Iterator[Table]:
    rows: list[list[Cell]] = []
    for stage in found.stages:
        if any(spec.can("load_weights") for spec in stage.models.values()):
            work: list[Cell] = [_UNKNOWN if "student" in stage.models else None] * 3
            if training := stage.training:
                work = [training.steps, f"~{_short(training.tokens)}", training.rollouts or None]
            rows.append([stage.name, *work, _UNKNOWN if stage.peak_gib is None else f"~{stage.peak_gib:.1f}"])
    if rows:
        yield Table("Steps and memory", ["stage", "steps", "tokens", "rollouts", "peak GiB"], rows)


def _engines(found: Forecast) -> Iterator[Table]:
    engines = [(stage.name, engine) for stage in found.stages for engine in stage.engines]
    if not engines:
        return
    cards = _cards()
    rows: list[list[Cell]] = [
        [
            f"{name} {engine.role}",
            f"{engine.share:.0%}",
            *(f"~{gib:.1f}" for gib in (engine.weights_gib, engine.request_gib)),
            *(f"~{room:.1f}" if room >= engine.request_gib else "too little" for room in rooms),
        ]
        for name, engine in engines
        for rooms in [map(engine.cache_room, cards)]
    ]
    yield Table(
        "vLLM engines, in GiB",
        ["stage", "share", "weights", "one request", *(f"KV room of {card:.0f}" for card in cards)],
        rows,
        "An engine takes its whole share of a card, gpu_memory_utilization. What its weights leave is "
        "the room for its KV cache, which must hold at least one request of max_model_len.",
    )


def _cards() -> tuple[float, ...]:
    import torch

    if not torch.cuda.is_available():
        return _USUAL_CARDS
    return (torch.cuda.get_device_properties(0).total_memory / 2**30,)


def _thinking(found: Forecast) -> list[str]:
    unbounded = [
        spec.target
        for _, spec, _ in _asked(found)
        if spec.can("call_server")
        and not spec.thinking_tokens
        and spec.extra_body.get("reasoning_effort") != "none"
    ]
    if not unbounded:
        return []
    return [
        f"If {' or '.join(dict.fromkeys(unbounded))} thinks before it answers, that may cost more than is "
        "counted here. Set its thinking_tokens, or extra_body.reasoning_effort=none."
    ]


def _total(found: Forecast) -> str:
    prices = [(spec, price_range(spec, calls)) for _, spec, calls in _asked(found) if spec.can("charge")]
    known = [price for _, price in prices if price]
    unknown = ", ".join(dict.fromkeys(spec.target for spec, price in prices if not price))
    if not prices:
        return "Price: nothing, since no server is asked."
    if not known:
        return f"Price: unknown for {unknown}."
    total = _dollars((sum(low for low, _ in known), sum(high for _, high in known)))
    return f"Price: {total}" + (f", and unknown for {unknown}." if unknown else ".")


def _span(least: int, most: int, exact: bool) -> str:
    text = "{:,}".format if exact else _short
    return ("" if exact else "~") + "–".join(dict.fromkeys((text(least), text(most))))


def _short(count: int) -> str:
    if count < 10_000:
        return f"{count:,}"
    return f"{count / 1e3:.0f}k" if count < 1_000_000 else f"{count / 1e6:,.1f}M"


def _dollars(price: tuple[float, float] | None) -> str:
    return f"~${price[0]:,.2f}–{price[1]:,.2f}" if price else _UNKNOWN
