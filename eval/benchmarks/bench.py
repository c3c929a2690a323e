"""What the benchmarks share: their stories, their result rows, and a fresh process for every measurement."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cqgen.data.stories import load_stories
from cqgen.domain.records import Story
from cqgen.store.hashing import rng_for
from cqgen.store.storage import read_json, write_json

HERE = Path(__file__).parent
_WORDS = (500, 900)
_KEEP_FREED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**40)}
"""cqgen sets glibc's allocator so, which spares it page faults. The peers get the same."""


@dataclass(frozen=True)
class Result:
    work: str
    ours: str
    against: str = ""
    result: str = ""
    target: str = ""
    met: bool | None = None
    remark: str = ""


def speed_up(work: str, ours: float, peer: str, theirs: float, least: float, remark: str) -> Result:
    ratio = theirs / ours
    against = f"{peer}: {theirs:.1f} s"
    return Result(
        work, f"{ours:.1f} s", against, f"{ratio:.1f}×", f"at least {least}×", ratio >= least, remark
    )


@dataclass(frozen=True)
class Bench:
    out: Path
    model: str
    stories: int
    peers_python: str | None

    def ours(self, script: str, name: str, job: dict[str, Any]) -> Any:
        # The `cqgen` command sets this for itself.
        return self._measure(sys.executable, HERE / script, name, job, {"OMP_WAIT_POLICY": "PASSIVE"})

    def peer(self, script: str, name: str, job: dict[str, Any]) -> Any:
        return self._measure(str(self.peers_python), HERE / "peers" / script, name, job, _KEEP_FREED_MEMORY)

    def run(self, command: Sequence[object], name: str, variables: dict[str, str] | None = None) -> str:
        """Run with an empty cache, keep what it prints in a log, and return that."""
        log = self.out / f"{name}.log"
        with tempfile.TemporaryDirectory() as cache, log.open("w") as file:
            environment = (variables or {}) | os.environ | {"CQGEN_CACHE": cache}
            status = subprocess.call(list(map(str, command)), env=environment, stdout=file, stderr=file)
        if status:
            sys.exit(f"{name} failed with status {status}; see {log}")
        return log.read_text()

    def _measure(
        self, python: str, script: Path, name: str, job: dict[str, Any], variables: dict[str, str]
    ) -> Any:
        given, found = self.out / f"{name}.job.json", self.out / f"{name}.json"
        write_json(given, job | {"model": self.model})
        self.run([python, script, given, found], name, variables)
        return read_json(found)


def long_stories(count: int, values: int) -> Iterator[Story]:
    """Starter stories with this many values, lengthened evenly over 500–900 words.

    The turns that fill them up are other stories' small talk, so they are for timing alone. No two are twins.
    """
    every = load_stories("starter:train")
    sources = list({story.cluster: story for story in every if len(story.values) == values}.values())
    talk = [
        turn
        for story in every
        for number, turn in enumerate(story.turns)
        if not any(number in value.evidence for value in story.values)
    ]
    for number in range(count):
        source, rng = sources[number % len(sources)], rng_for("benchmark", values, number)
        target = _WORDS[0] + (_WORDS[1] - _WORDS[0]) * (number + 0.5) / count
        turns = list(source.turns)
        words = sum(len(turn.text.split()) for turn in turns)
        while words < target:
            turn = rng.choice(talk)
            if words + len(turn.text.split()) <= _WORDS[1]:
                turns.append(turn.model_copy(update={"speaker": rng.choice(source.speakers)}))
                words += len(turn.text.split())
            elif words >= _WORDS[0]:
                break
        # A story that keeps its names keeps the order of its options, and so its traces.
        names = {"id": f"story{number}", "pair": None} if count > len(sources) else {}
        yield source.model_copy(update=names | {"turns": tuple(turns)})
