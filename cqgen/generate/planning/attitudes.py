"""Which attitudes a story and its twin hold."""

import random
from collections import Counter
from collections.abc import Hashable, Sequence

from cqgen.data.splits import most_behind
from cqgen.domain.records import NOT_SHOWN, Statement, Value
from cqgen.domain.scales import side_of
from cqgen.generate.planning.rota import Rota
from cqgen.generate.settings import GenerateSettings

_ROLES = {"changed": 9, "kept": 5, "first only": 3, "twin only": 3, "neither": 1}
"""How often a veiled pair does each with a statement. The last three say which twin shows it.

These are near the shares of twins that are drawn apart, so that one says little about the other.
"""

Held = list[tuple[str, str]]
"""For each speaker, the attitudes of the story and of its twin."""


def can_draw(statement: Statement, country: str | None, settings: GenerateSettings) -> bool:
    """Whether the survey says enough about this statement for the run's way of drawing attitudes."""
    if settings.attitudes == "contrast":
        return statement.majority_in(country or "") is not None
    return settings.attitudes == "balanced" or country in statement.distributions


class Attitudes:
    def __init__(self, settings: GenerateSettings) -> None:
        self._settings = settings
        self._rota = Rota()
        self._roles: Counter[str] = Counter()

    def draw(
        self,
        statements: Sequence[Statement],
        speakers: Sequence[str | None],
        country: str,
        rng: random.Random,
    ) -> list[tuple[Value, Value]]:
        """Return a value and its twin for each statement and speaker. `country` may be empty."""
        drawn = []
        for at, (statement, role) in enumerate(zip(statements, self._deal(statements, rng), strict=True)):
            held = self._held(statement, at, role, len(speakers), country, rng)
            # Shuffled, so that a place in the cast says nothing of the attitude.
            drawn.append(rng.sample(held, len(held)))
        if self._settings.twins and all(first == second for held in drawn for first, second in held):
            first = drawn[0][0][0]
            drawn[0][0] = (
                first,
                self._pick(statements[0], _others(statements[0], first), (0, 1), country, rng),
            )
        return [
            (_value(statement, first, speaker, country), _value(statement, second, speaker, country))
            for statement, held in zip(statements, drawn, strict=True)
            for speaker, (first, second) in zip(speakers, held, strict=True)
        ]

    def _deal(self, statements: Sequence[Statement], rng: random.Random) -> list[str]:
        """A role for each statement, such that neither a statement nor a position tends to any."""
        if self._settings.level == "shown":
            return ["changed"] * len(statements)
        due = []
        for _ in statements:
            due.append(most_behind(_ROLES, self._roles))
            self._roles[due[-1]] += 1
        dealt = {}
        for at in rng.sample(range(len(statements)), len(statements)):
            dealt[at] = self._rota.pick(due, rng, ("role", statements[at].statement), ("role", at))
            due.remove(dealt[at])
        return [dealt[at] for at in sorted(dealt)]

    def _held(
        self, statement: Statement, at: int, role: str, count: int, country: str, rng: random.Random
    ) -> Held:
        if role == "neither" or (role == "twin only" and not self._settings.twins):
            return [(NOT_SHOWN, NOT_SHOWN)] * count
        firsts = self._firsts(statement, (at, int(role == "twin only")), count, country, rng)
        if role == "twin only":
            return [(NOT_SHOWN, option) for option in firsts]
        if role == "first only" or not self._settings.twins:
            return [(option, NOT_SHOWN) for option in firsts]
        if role == "kept":
            for option in firsts:
                self._rota.count(option, *self._scopes(statement, (at, 1)))
            return [(option, option) for option in firsts]
        return list(zip(firsts, self._seconds(statement, (at, 1), firsts, country, rng), strict=True))

    def _firsts(
        self, statement: Statement, slot: Hashable, count: int, country: str, rng: random.Random
    ) -> list[str]:
        """An attitude for each speaker. Where they are balanced, several speakers never all take one side."""
        firsts: list[str] = []
        for _ in range(count):
            options: Sequence[str] = statement.options
            if self._settings.attitudes == "contrast":
                majority = statement.majority_in(country) or ""
                typical = self._rota.pick([True, False], rng, ("typical", statement.statement), "typical")
                options = [majority] if typical else _others(statement, majority)
            elif self._settings.attitudes == "balanced" and len(firsts) == 1:
                options = _others(statement, firsts[0])
            firsts.append(self._pick(statement, options, slot, country, rng))
        return firsts

    def _seconds(
        self, statement: Statement, slot: Hashable, firsts: Sequence[str], country: str, rng: random.Random
    ) -> list[str]:
        if self._settings.attitudes == "survey":
            # A twin that had to differ would undo the country's shares.
            return self._firsts(statement, slot, len(firsts), country, rng)
        majority = statement.majority_in(country) if self._settings.attitudes == "contrast" else None
        choices = [[majority] if majority and a != majority else _others(statement, a) for a in firsts]
        seconds = [self._pick(statement, options, slot, country, rng) for options in choices]
        if not majority and len(firsts) > 1 and len({side_of(statement, second) for second in seconds}) == 1:
            seconds[0] = firsts[1]
        return seconds

    def _pick(
        self, statement: Statement, options: Sequence[str], slot: Hashable, country: str, rng: random.Random
    ) -> str:
        if self._settings.attitudes == "survey":
            shares = [statement.distributions[country][statement.options.index(option)] for option in options]
            return rng.choices(options, shares if any(shares) else None)[0]
        return self._rota.pick(options, rng, *self._scopes(statement, slot))

    def _scopes(self, statement: Statement, slot: Hashable) -> list[Hashable]:
        """What attitudes are balanced within. A slot is a position in the story or in its twin."""
        return [statement.statement, slot] if self._settings.level == "veiled" else [statement.statement]


def _others(statement: Statement, option: str) -> list[str]:
    """The options on another side, or all others where the scale has one side."""
    side = side_of(statement, option)
    apart = [other for other in statement.options if side_of(statement, other) != side]
    return apart or [other for other in statement.options if other != option]


def _value(statement: Statement, attitude: str, speaker: str | None, country: str) -> Value:
    fields = statement.model_dump(include=set(Statement.model_fields) - {"distributions"})
    if country in statement.distributions and attitude != NOT_SHOWN:
        fields["typical"] = statement.distributions[country][statement.options.index(attitude)]
        fields["majority"] = statement.majority_in(country)
    return Value(**fields, attitude=attitude, speaker=speaker)
