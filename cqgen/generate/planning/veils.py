"""What a veiled story has beyond a shown one's plan. None of it is drawn with the attitudes in view."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import yaml

from cqgen.generate.planning.rota import Rota

VEILS = Path(__file__).with_name("veils.yaml")


@dataclass(frozen=True)
class Thread:
    """How one statement runs through a story and its twin."""

    device: str
    decoy: str | None
    hedged: bool
    """Whether its speakers sound tentative, whatever they hold."""


@dataclass(frozen=True)
class Veil:
    subject: str
    relation: str
    voices: tuple[str, ...]
    """In the order of the cast."""
    threads: dict[str, Thread]
    """By statement."""


class Veils:
    def __init__(self) -> None:
        self._lists = yaml.safe_load(VEILS.read_bytes())
        self._rota = Rota()

    def draw(self, statements: Sequence[str], speakers: int, rng: random.Random) -> Veil:
        def pick(kind: str) -> str:
            return self._rota.pick(self._lists[kind], rng, kind)

        # Shuffled, so that no position gets the same thread in every story.
        order = rng.sample(statements, len(statements))
        threads = {s: Thread(pick("devices"), pick("decoys"), rng.random() < 1 / 3) for s in order}
        voices = tuple(rng.sample(self._lists["voices"], speakers))
        return Veil(pick("subjects"), pick("relations"), voices, threads)
