"""How varied a set's stories are, and how its evidence is spread."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from cqgen.domain.records import Story
from cqgen.domain.text import statement_key

_FAR = 5
_RELATION = re.compile(
    r"\b(cousin|aunt|uncle|niece|nephew|sister|brother|mother|father|daughter|son|wife|husband"
    r"|grand(?:mother|father|daughter|son|ma|pa)|mum|mom|dad|neighbou?r|friend|colleague|boss)s?\b"
)


def variety(stories: Sequence[Story]) -> dict[str, Any]:
    """Return counts and shares that describe a set. A share of nothing is None."""
    values = [value for story in stories for value in story.values]
    far = sum(max(value.evidence) - min(value.evidence) >= _FAR for value in values if value.evidence)
    cited = sum(len({turn for value in story.values for turn in value.evidence}) for story in stories)
    english = [story for story in stories if in_english(story)]
    relations = Counter(word for story in english for word in _relations(story))
    word, count = relations.most_common(1)[0] if relations else (None, 0)
    return {
        "stories": len(stories),
        "labels": len(values),
        "evidence_apart": _share(far, len(values)),
        "not_shown": _share(sum(not value.shown for value in values), len(values)),
        "evidence_turns": _share(cited, sum(len(story.turns) for story in stories)),
        "scenes": len({story.setting for story in stories if story.setting}),
        "names": len({name for story in stories for name in story.speakers}),
        "relation_word": word,
        "relation_share": _share(count, len(english)),
        "twins_alike": _twins_alike(stories),
    }


def in_english(story: Story) -> bool:
    return story.language.casefold().partition("-")[0] == "en"


def _relations(story: Story) -> list[str]:
    return sorted({word for turn in story.turns for word in _RELATION.findall(turn.text.casefold())})


def _twins_alike(stories: Sequence[Story]) -> float | None:
    """Of the statements that twins both have a label for, the share where it is the same."""
    held = defaultdict(list)
    for story in stories:
        for value in story.values:
            held[story.twins, statement_key(value.statement), value.speaker].append(value.attitude)
    shared = [attitudes for attitudes in held.values() if len(attitudes) > 1]
    return _share(sum(len(set(attitudes)) == 1 for attitudes in shared), len(shared))


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None
