"""Decide each pair's statements, attitudes, cast and setting, before any model is asked."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import yaml

from cqgen.console import warn
from cqgen.data.splits import most_behind, near_duplicates, split_statements
from cqgen.domain.records import Regime, Split, Statement, Story, Turn, Value
from cqgen.errors import InputError
from cqgen.generate.languages import read_language
from cqgen.generate.planning.attitudes import Attitudes, can_draw
from cqgen.generate.planning.places import Place, language_name, places_for
from cqgen.generate.planning.rota import Rota
from cqgen.generate.planning.veils import Veil, Veils
from cqgen.generate.settings import GenerateSettings
from cqgen.store.hashing import digest, rng_for

CASTS = Path(__file__).with_name("casts.yaml")


@dataclass(frozen=True)
class Plan:
    """What a story and its twin are to hold, before either is written."""

    pair: str
    split: Split | None
    regime: Regime
    category: str | None
    language: str
    language_name: str
    scene: str
    place: Place
    country: str | None
    """What the stories record as theirs."""
    mood: str
    cast: tuple[str, ...]
    devices: dict[str, str]
    """For each statement, a way to bring it up."""
    values: tuple[Value, ...]
    twin_values: tuple[Value, ...]
    """The same statements and speakers. Empty where there is to be no twin."""
    veil: Veil | None = None
    parallel: str | None = None
    """Shared with the same plan in other languages."""

    @property
    def setting(self) -> str:
        return f"{self.scene}, in {self.place.name}"

    @property
    def id(self) -> str:
        return f"{self.pair}a"

    @property
    def twin_id(self) -> str:
        return f"{self.pair}b"

    @property
    def planned(self) -> dict[str, tuple[Value, ...]]:
        return {self.id: self.values} | ({self.twin_id: self.twin_values} if self.twin_values else {})

    def recast(self, cast: Sequence[str]) -> Self:
        """Return the same plan with other names, given in the order of `cast`."""
        names: dict[str | None, str] = dict(zip(self.cast, cast, strict=True))
        values, twin_values = (
            tuple(value.model_copy(update={"speaker": names.get(value.speaker)}) for value in held)
            for held in (self.values, self.twin_values)
        )
        return replace(self, cast=tuple(cast), values=values, twin_values=twin_values)

    def story(self, turns: Sequence[Turn], values: Sequence[Value], twin: bool = False) -> Story:
        return Story(
            id=self.twin_id if twin else self.id,
            pair=self.pair,
            category=self.category,
            regime=self.regime,
            level="veiled" if self.veil else "shown",
            language=self.language,
            country=self.country,
            parallel=self.parallel and self.parallel + "ab"[twin],
            setting=self.setting,
            split=self.split,
            turns=tuple(turns),
            values=tuple(values),
        )


def plan(statements: Sequence[Statement], settings: GenerateSettings) -> list[Plan]:
    """Plan every pair in every language. More stories change no earlier pair."""
    planner = _Planner(statements, settings)
    return [
        version
        for number, done in enumerate(range(0, settings.stories, 2 if settings.twins else 1), 1)
        for version in planner.next(f"s{number:04d}", twin=settings.twins and settings.stories - done > 1)
    ]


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
        self._pools = _country_pools({split: own for split, own in by_split.items() if own}, settings)
        self._casts = yaml.safe_load(CASTS.read_bytes())
        self._places = {
            (tag, country): [
                replace(place, names=settings.cast or place.names)
                for place in places_for(read_language(tag), country, self._casts["places"])
            ]
            for tag in settings.language
            for country in settings.country or [None]
        }
        self._attitudes = Attitudes(settings)
        self._veils = Veils() if settings.level == "veiled" else None
        self._pairs: Counter[Any] = Counter()
        self._rota = Rota()

    def next(self, pair: str, twin: bool) -> list[Plan]:
        """Plan a pair, once for each language."""
        settings, tags = self._settings, self._settings.language
        rng = rng_for("plan", settings.seed, pair)
        split = most_behind(self._shares, self._pairs) if self._shares else None
        regimes = settings.test_regime if split == "test" and settings.test_regime else settings.regime
        regime = regimes[self._pairs[split] % len(regimes)]
        self._pairs[split] += 1
        pools = self._pools[split]
        country = self._rota.pick(list(pools), rng, ("country", split)) if settings.country else None
        statements = self._statements(pools[country], split, regime, rng)
        place = rng.choice(self._places[tags[0], country])
        cast = _cast(
            place, min(4 if regime == "multiple" else rng.choice([4, 5]), len(settings.cast) or 5), rng
        )
        both = self._attitudes.draw(statements, cast if regime == "multiple" else [None], country or "", rng)
        texts = [statement.statement for statement in statements]
        devices = rng.sample(self._casts["devices"], len(statements))
        present = {statement.category for statement in statements}
        scenes = settings.scene or self._casts["scenes"]
        planned = Plan(
            pair=pair,
            split=split,
            regime=regime,
            category=present.pop() if len(present) == 1 else None,
            language=tags[0],
            language_name="",
            scene=self._rota.pick(scenes, rng, "scene")
            if settings.scene or self._veils
            else rng.choice(scenes),
            place=place,
            country=country,
            mood=rng.choice(self._casts["moods"]),
            cast=cast,
            devices=dict(zip(texts, devices, strict=True)),
            values=tuple(first for first, _ in both),
            twin_values=tuple(second for _, second in both) if twin else (),
            veil=self._veils.draw(texts, len(cast), rng) if self._veils else None,
        )
        if len(tags) > 1:
            held = [(first.statement, first.attitude) for first, _ in both]
            planned = replace(planned, parallel=f"{digest(planned.scene, planned.mood, held)[:8]}-{pair}")
        return [self._in_language(planned, tag) for tag in tags]

    def _statements(
        self, pool: _Pool, split: Split | None, regime: Regime, rng: random.Random
    ) -> list[Statement]:
        category = None
        if regime == "category":
            if not pool.categories:
                where = f"the {split} split of " if split else ""
                raise InputError(f"the category regime needs a `category` in {where}{self._settings.values}.")
            category = self._rota.pick(pool.categories, rng, ("category", split))
        return pool.draw(self._settings.values_per_story, category, rng)

    def _in_language(self, planned: Plan, tag: str) -> Plan:
        """The plan with one language's place, names and translations."""
        settings = self._settings
        if tag != planned.language:
            rng = rng_for("cast", settings.seed, planned.pair, tag)
            place = rng.choice(self._places[tag, planned.country])
            planned = replace(planned.recast(_cast(place, len(planned.cast), rng)), place=place)
        # Recording a country that nobody chose would change the hash of a default run's stories.
        chosen = settings.country or settings.language != ("en",) or planned.veil
        return replace(
            planned,
            pair=f"{tag.replace('-', '_')}_{planned.pair}" if planned.parallel else planned.pair,
            language=tag,
            language_name=language_name(read_language(tag), self._casts["places"]),
            country=planned.place.country if chosen else None,
            values=_translated(planned.values, tag),
            twin_values=_translated(planned.twin_values, tag),
        )


def _cast(place: Place, size: int, rng: random.Random) -> tuple[str, ...]:
    """Names from the place's list. Where it has none, stand-ins until the writer gives some."""
    return tuple(rng.sample(place.names, size) if place.names else (f"Name {n + 1}" for n in range(size)))


def _translated(values: tuple[Value, ...], tag: str) -> tuple[Value, ...]:
    """The values with only the translation into their story's language."""
    return tuple(
        value.model_copy(update={"translations": {k: t for k, t in value.translations.items() if k == tag}})
        if value.translations
        else value
        for value in values
    )


def _country_pools(
    by_split: dict[Any, list[Statement]], settings: GenerateSettings
) -> dict[Any, dict[str | None, _Pool]]:
    """By split and country, the statements to draw from. With balanced attitudes, countries share them."""
    countries = settings.country or [None]
    if settings.attitudes == "balanced":
        return {split: dict.fromkeys(countries, _Pool(own)) for split, own in by_split.items()}
    pools: dict[Any, dict[str | None, _Pool]] = {split: {} for split in by_split}
    for split, own in by_split.items():
        for country in countries:
            if not (known := [statement for statement in own if can_draw(statement, country, settings)]):
                where = f"the {split} split of " if split else ""
                raise InputError(
                    f"--attitudes {settings.attitudes} needs answers from {country}, and {where}"
                    f"{settings.values} has none. Choose another country, or a survey with `country` and "
                    "`distribution` columns."
                )
            pools[split][country] = _Pool(known)
    return pools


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
