"""Ids that tell one set's stories from another's: the plan's `s0001a` is stored as `s0001a-3fa9c2d1`."""

import re
from collections.abc import Iterable, Mapping

from cqgen.domain.records import Story
from cqgen.models.cache import Cache
from cqgen.store.hashing import digest
from cqgen.store.runs import Run
from cqgen.store.storage import Row


def plan_id(story_id: str) -> str:
    """Return the id that a story has in its plan, in requests and in history.jsonl."""
    return story_id.partition("-")[0]


def version_of(story_id: str) -> str:
    """Return which twin a generated story is, after its language in a parallel set: `a`, `b` or `ja_a`."""
    found = re.fullmatch(r"(.*_|)s\d+([ab])", plan_id(story_id))
    return found[1] + found[2] if found else ""


class Namer:
    """Ends a pair's ids in a hash of its first story's turns, so that only the same story has the same id."""

    def __init__(self, run: Run, stored: Iterable[Row]) -> None:
        self._run = run
        self._cache = Cache()
        self._said: set[str] = set()
        self._firsts: dict[str, tuple[str, str]] = {}
        """By the plan's pair: the hash of its first story, and the pair's stored name."""
        for row in stored:
            self._firsts.setdefault(plan_id(row["pair"]), (digest(row["turns"]), row["pair"]))

    def named(self, written: Mapping[str, Story | None]) -> dict[str, Story | None]:
        """Return the stories under their stored ids. `written` has each first story before its twin.

        A twin that is added on resuming becomes None if its first story came out otherwise this time.
        """
        named: dict[str, Story | None] = dict.fromkeys(written)
        drafts: dict[str, str] = {}
        for key, story in written.items():
            if not story:
                continue
            pair = story.cluster
            draft = drafts.setdefault(pair, digest(story.turns))
            if pair not in self._firsts:
                self._firsts[pair] = draft, f"{pair}-{draft[:8]}"
                self._say_if_repeated(draft)
            first, name = self._firsts[pair]
            if draft == first:
                named[key] = story.model_copy(update={"id": key + name.removeprefix(pair), "pair": name})
        return named

    def close(self) -> None:
        self._cache.close()

    def _say_if_repeated(self, draft: str) -> None:
        here = str(self._run.folder.resolve())
        if not (earlier := self._cache.get(f"story-{draft}")):
            self._cache.put(f"story-{draft}", here)
        elif earlier != here and earlier not in self._said:
            self._said.add(earlier)
            self._run.warn(
                f"Stories here repeat those written to {earlier}, as the same settings give the same "
                "stories. For new ones, use another --seed, or raise --stories there."
            )
