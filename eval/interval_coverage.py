"""Print how often cqgen's 95% intervals cover the truth in seeded simulations, as a Markdown table.

The simulated sets are awkward as real ones are: pairs differ in size and difficulty, twins share their
statements' difficulty, options are unevenly common, and two models tend to miss the same items.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import typer

from cqgen.stats.intervals import ALPHA, Array, Combine, harmonic_mean, interval, mean, paired

_STATEMENTS = 5
_GOLD_SHARES = (0.4, 0.3, 0.2, 0.1)
_POPULATION = 400_000
_GAIN = 0.3


@dataclass(frozen=True)
class _Answers:
    """One model on one set. Each array has the shape (pairs, twins, statements)."""

    asked: np.ndarray
    gold: np.ndarray
    answer: np.ndarray

    @property
    def right(self) -> np.ndarray:
        return self.asked & (self.gold == self.answer)


def _f1(run: _Answers) -> Array:
    return _ratios([(run.right.sum(axis=(1, 2)), run.asked.sum(axis=(1, 2)))])


def _macro_f1(run: _Answers) -> Array:
    def count(mask: np.ndarray) -> np.ndarray:
        return (mask & run.asked).sum(axis=(1, 2))

    return _ratios(
        [
            (
                2 * count(run.right & (run.gold == option)),
                count(run.gold == option) + count(run.answer == option),
            )
            for option in range(len(_GOLD_SHARES))
        ]
    )


def _twin_accuracy(run: _Answers) -> Array:
    differ = run.asked[:, 0] & (run.gold[:, 0] != run.gold[:, 1])
    return _ratios([((differ & run.right.all(axis=1)).sum(axis=1), differ.sum(axis=1))])[differ.any(axis=1)]


def _vs_f1(run: _Answers) -> Array:
    hits, held = run.right.sum(axis=2), run.asked.sum(axis=2)
    # Some wrong answers pick a distractor and others pick nothing, so precision and recall differ.
    picks = np.maximum(hits + (run.asked & ~run.right & (run.answer > 0)).sum(axis=2), 1)
    stories = np.full(len(hits), 2)
    return _ratios([((hits / picks).sum(axis=1), stories), ((hits / held).sum(axis=1), stories)])


def _ratios(parts: list[tuple[np.ndarray, np.ndarray]]) -> Array:
    return np.array(parts, dtype=float).transpose(2, 0, 1)


@dataclass(frozen=True)
class Case:
    sums: Callable[[_Answers], Array]
    skill: float = 0.3
    combine: Combine = mean


CASES = {
    "AD F1": Case(_f1),
    "AD F1, strong model": Case(_f1, skill=2.0),
    "AD macro-F1": Case(_macro_f1),
    "twin accuracy": Case(_twin_accuracy),
    "VS F1": Case(_vs_f1, combine=harmonic_mean),
}


def simulate(case: Case, pairs: int, simulations: int, seed: int = 0) -> dict[str, float]:
    """Return the true score and gain; each one's coverage; and the rate of false differences."""
    rng = np.random.default_rng([seed, pairs])
    skills = (case.skill, case.skill + _GAIN, case.skill)
    truth, better = (
        interval(case.sums(run), case.combine)["value"] for run in _draw(rng, _POPULATION, skills[:2])
    )
    outcomes = []
    for _ in range(simulations):
        before, after, equal = map(case.sums, _draw(rng, pairs, skills))
        found = paired(before, after, case.combine)
        outcomes.append(
            (
                found["before"]["low"] <= truth <= found["before"]["high"],
                found["difference"]["low"] <= better - truth <= found["difference"]["high"],
                paired(before, equal, case.combine)["p"] < ALPHA,
            )
        )
    rates = zip(("score covered", "gain covered", "false difference"), np.mean(outcomes, axis=0), strict=True)
    return {"score": truth, "gain": better - truth} | {name: float(rate) for name, rate in rates}


def _draw(rng: np.random.Generator, pairs: int, skills: tuple[float, ...]) -> list[_Answers]:
    shape = (pairs, 2, _STATEMENTS)
    options = len(_GOLD_SHARES)
    asked = np.broadcast_to(np.arange(_STATEMENTS) < rng.integers(2, _STATEMENTS + 1, (pairs, 1, 1)), shape)
    gold = rng.choice(options, shape, p=_GOLD_SHARES)
    ease = rng.normal(0, 0.7, (pairs, 1, 1)) + rng.normal(0, 0.7, (pairs, 1, _STATEMENTS))
    runs = []
    for skill in skills:
        right = skill + ease + rng.normal(0, 0.4, (pairs, 1, 1)) + rng.normal(0, 1, shape) > 0
        wrong = (gold + rng.integers(1, options, shape)) % options
        runs.append(_Answers(asked, gold, np.where(right, gold, wrong)))
    return runs


def main(
    simulations: int = 5_000, seed: int = 0, pairs: list[int] | None = None, metric: list[str] | None = None
) -> None:
    if unknown := set(metric or ()) - set(CASES):
        raise typer.BadParameter(f"no metric {min(unknown)!r}; choose from {list(CASES)}")
    print("| Metric | Pairs | True score | Score covered | Gain covered | Equal models called different |")
    print("|---|--:|--:|--:|--:|--:|")
    for size in pairs or (100, 30):
        for name in metric or CASES:
            found = simulate(CASES[name], size, simulations, seed)
            rates = " | ".join(
                f"{found[key]:.1%}" for key in ("score covered", "gain covered", "false difference")
            )
            print(f"| {name} | {size} | {found['score']:.2f} | {rates} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
