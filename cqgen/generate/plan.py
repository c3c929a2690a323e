"""Decide each pair's statements, attitudes, cast and setting, before any model is asked."""

import random
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from babel import Locale

from cqgen.console import warn
from cqgen.data.splits import most_behind, near_duplicates, split_statements
from cqgen.domain.records import Regime, Split, Statement, Story, Turn, Value
from cqgen.domain.scales import side_of
from cqgen.errors import InputError
from cqgen.generate.settings import GenerateSettings
from cqgen.store.hashing import rng_for

CASTS = Path(__file__).with_name("casts.yaml")
_PLACE_NAMES = {"GB": "Britain", "UK": "Britain", "TR": "Turkey"}
"""Where the casts call a country otherwise than Babel does."""


@dataclass(frozen=True)
class Plan:
    """What a story and its twin are to hold, before either is written."""

    pair: str
    split: Split | None
    regime: Regime
    category: str | None
    language: str
    language_name: str
    setting: str
    mood: str
    cast: tuple[str, ...]
    devices: dict[str, str]
    """For each statement, a way to bring it up."""
    values: tuple[Value, ...]
    twin_values: tuple[Value, ...]
    """The same statements and speakers, each on another side. Empty where there is to be no twin."""

    @property
    def id(self) -> str:
        return f"{self.pair}a"

    @property
    def twin_id(self) -> str:
        return f"{self.pair}b"

    @property
    def planned(self) -> dict[str, tuple[Value, ...]]:
        return {self.id: self.values} | ({self.twin_id: self.twin_values} if self.twin_values else {})

    def story(self, turns: Sequence[Turn], values: Sequence[Value]) -> Story:
        return Story(
            id=self.id,
            pair=self.pair,
            category=self.category,
            regime=self.regime,
            language=self.language,
            setting=self.setting,
            split=self.split,
            turns=tuple(turns),
            values=tuple(values),
        )


def plan(statements: Sequence[Statement], settings: GenerateSettings) -> list[Plan]:
    """Plan every pair. Each depends only on those before it, so more stories change no earlier one."""
    planner = _Planner(statements, settings)
    plans: list[Plan] = []
    left = settings.stories
    while left > 0:
        pair = planner.next(f"s{len(plans) + 1:04d}", twin=settings.twins and left > 1)
        plans.append(pair)
        left -= len(pair.planned)
    return plans


class _Pool:
    """A split's statements, and how often each has been drawn."""

    def __init__(self, statements: Sequence[Statement]) -> None:
        self._statements = statements
        self._uses = np.zeros(len(statements))
        kinds = np.array([statement.category for statement in statements], dtype=object)
        self.categories = sorted(set(filter(None, kinds)))
        self._places = {category: np.flatnonzero(kinds == category) for category in self.categories}

    def draw(self, count: int, category: str | None, rng: random.Random) -> list[Statement]:
        """Pick the least used, but no near-duplicates: in one story, they could demand opposite things."""
        places = self._places[category] if category else np.arange(len(self._statements))
        uses, lots = self._uses[places], np.fromiter(iter(rng.random, None), float, len(places))
        chosen: list[Statement] = []
        while len(chosen) < count and (least := uses.min()) < np.inf:
            at = np.where(uses == least, lots, 1).argmin()
            uses[at] = np.inf
            statement = self._statements[places[at]]
            if not any(near_duplicates(statement.statement, other.statement) for other in chosen):
                chosen.append(statement)
                self._uses[places[at]] += 1
        rng.shuffle(chosen)
        return chosen


class _Planner:
    def __init__(self, statements: Sequence[Statement], settings: GenerateSettings) -> None:
        self._settings = settings
        by_split: dict[Any, list[Statement]] = {None: list(statements)}
        if settings.splits:
            by_split = {**_split_pools(statements, settings)}
        self._shares = {split: share for split, share in settings.splits.items() if by_split[split]}
        self._pools = {split: _Pool(own) for split, own in by_split.items()}
        self._casts = yaml.safe_load(CASTS.read_bytes())
        self._places, self._language_name = _places(self._casts["places"], settings.language)
        self._pairs: Counter[Any] = Counter()
        self._used: Counter[Any] = Counter()

    def next(self, pair: str, twin: bool) -> Plan:
        settings = self._settings
        rng = rng_for("plan", settings.seed, pair)
        split = most_behind(self._shares, self._pairs) if self._shares else None
        regimes = settings.test_regime if split == "test" and settings.test_regime else settings.regime
        regime = regimes[self._pairs[split] % len(regimes)]
        self._pairs[split] += 1
        pool, category = self._pools[split], None
        if regime == "category":
            if not pool.categories:
                where = f"the {split} split of " if split else ""
                raise InputError(f"the category regime needs a `category` in {where}{settings.values}.")
            category = self._rarest(("category", split), pool.categories, rng)
        statements = pool.draw(settings.values_per_story, category, rng)
        place = rng.choice(self._places)
        cast = tuple(rng.sample(place["names"], 4 if regime == "multiple" else rng.choice([4, 5])))
        speakers = cast if regime == "multiple" else (None,)
        both = [drawn for s in statements for drawn in self._attitudes(s, speakers, rng)]
        devices = rng.sample(self._casts["devices"], len(statements))
        present = {statement.category for statement in statements}
        return Plan(
            pair=pair,
            split=split,
            regime=regime,
            category=present.pop() if len(present) == 1 else None,
            language=settings.language,
            language_name=self._language_name,
            setting=f"{rng.choice(self._casts['scenes'])}, in {place['place']}",
            mood=rng.choice(self._casts["moods"]),
            cast=cast,
            devices={s.statement: device for s, device in zip(statements, devices, strict=True)},
            values=tuple(first for first, _ in both),
            twin_values=tuple(second for _, second in both) if twin else (),
        )

    def _attitudes(
        self, statement: Statement, speakers: Sequence[str | None], rng: random.Random
    ) -> Iterator[tuple[Value, Value]]:
        """For each speaker, a value and its twin. Several speakers never all take one side."""

        def others(option: str) -> list[str]:
            side = side_of(statement, option)
            apart = [other for other in statement.options if side_of(statement, other) != side]
            return apart or [other for other in statement.options if other != option]

        firsts: list[str] = []
        for _ in speakers:
            options = others(firsts[0]) if len(firsts) == 1 else statement.options
            firsts.append(self._rarest(statement.statement, options, rng))
        seconds = [""] * len(firsts)
        if self._settings.twins:
            seconds = [self._rarest(statement.statement, others(first), rng) for first in firsts]
            if len(speakers) > 1 and len({side_of(statement, second) for second in seconds}) == 1:
                seconds[0] = firsts[1]
        fields = statement.model_dump(include=set(Statement.model_fields))
        # Shuffled, so that a place in the cast says nothing of the attitude.
        drawn = rng.sample(list(zip(firsts, seconds, strict=True)), len(speakers))
        for speaker, (first, second) in zip(speakers, drawn, strict=True):
            yield (
                Value(**fields, attitude=first, speaker=speaker),
                Value(**fields, attitude=second or first, speaker=speaker),
            )

    def _rarest(self, scope: Any, choices: Sequence[str], rng: random.Random) -> str:
        choice = min(choices, key=lambda c: (self._used[scope, c], rng.random()))
        self._used[scope, choice] += 1
        return choice


def _split_pools(statements: Sequence[Statement], settings: GenerateSettings) -> dict[Split, list[Statement]]:
    pools = split_statements(statements, settings.splits)
    fix = "Add statements, or place some with a `split` column."
    for split in (split for split, pool in pools.items() if not pool):
        problem = f"none of the {len(statements)} statements of {settings.values} falls in the {split} split"
        if split != "validation" or not any(pools.values()):
            raise InputError(f"{problem}. {fix}")
        warn(f"{problem}, which gets no stories. {fix}")
    placed = {statement.statement for pool in pools.values() for statement in pool}
    if left := [statement.statement for statement in statements if statement.statement not in placed]:
        warn(
            f"{len(left)} statements are left out, such as {left[0][:200]!r}: each rewords one in another "
            "split, or declares a split that is not made. A `split` column can put rewordings together."
        )
    return pools


def _places(places: list[dict[str, Any]], language: str) -> tuple[list[dict[str, Any]], str]:
    """Where a story in this language can be set, and the language's name. A region in its tag decides."""
    wanted, *subtags = language.casefold().replace("_", "-").split("-")
    native = [p for p in places if wanted in [name.casefold() for name in p.get("language", [])]]
    name = native[0]["language"][1] + (f" ({language})" if subtags else "") if native else None
    native = [place | {"names": place.get("native", place["names"])} for place in native]
    region = next((tag.upper() for tag in subtags if re.fullmatch(r"[a-z]{2}|\d{3}", tag)), None)
    if wanted in ("en", "english"):
        if not region:
            return places, "English"
        name = f"English ({language})"
    elif native and not region:
        return native, name or language
    name = name or f"the language {language!r}"
    setting = f"a place where {name} is spoken"
    if region:
        if not (setting := _PLACE_NAMES.get(region) or Locale("en").territories.get(region, "")):
            raise InputError(f"{language!r} names no known region. Write a tag such as en-NG or pt-BR.")
        if listed := [p for p in (*native, *places) if p["place"].removeprefix("the ") == setting]:
            return listed[:1], name
    warn(f"no cast is listed for the language {language!r}, so its characters get names from elsewhere.")
    return [place | {"place": setting} for place in native or places], name
