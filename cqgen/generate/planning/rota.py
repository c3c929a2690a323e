"""Choices that come up equally often."""

import random
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any, TypeVar

Choice = TypeVar("Choice", bound=Hashable)


class Rota:
    def __init__(self) -> None:
        self._used: Counter[Any] = Counter()

    def pick(self, choices: Sequence[Choice], rng: random.Random, *scopes: Hashable) -> Choice:
        """Return the choice that was used least in the first scope, and count it. Later scopes break ties."""
        choice = min(choices, key=lambda c: ([self._used[scope, c] for scope in scopes], rng.random()))
        self.count(choice, *scopes)
        return choice

    def count(self, choice: Hashable, *scopes: Hashable) -> None:
        self._used.update((scope, choice) for scope in scopes)
