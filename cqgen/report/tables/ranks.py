"""The tables of several runs' ranks."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from cqgen.report.document import Table, text_of
from cqgen.report.wording import task_name

Found = Mapping[str, Any]
_SUBSETS = ("CS", "CA")
_CAPTION = (
    "Rank changes counts the runs that moved, and position shifts sums their moves. Ranks ignore noise."
)


def by_subset(languages: Found, names: Sequence[str]) -> Iterator[Table]:
    """Yield the runs' Global-MMLU ranks on CS and on CA, and how far they move in each language."""
    whole = languages["all"]
    yield Table(
        "Global-MMLU ranks",
        ["run", "all annotated rows", *_SUBSETS],
        [
            [name, *(whole[part]["ranks"][at] for part in ("annotated", *_SUBSETS))]
            for at, name in enumerate(names)
        ],
    )
    totals = [(part, key) for part in _SUBSETS for key in ("rank_changes", "position_shifts")]
    yield Table(
        "Global-MMLU rank moves from all annotated rows",
        ["language", *(f"{part} {key.replace('_', ' ')}" for part, key in totals)],
        [[code, *(one[part][key] for part, key in totals)] for code, one in languages.items()],
        _CAPTION,
    )


def against_other(task: str, found: Found, names: Sequence[str]) -> Table:
    """Set the runs' ranks on this task beside their ranks on another benchmark."""
    columns = [found[key] for key in ("other_scores", "other_ranks", "scores", "ranks", "moves")]
    return Table(
        f"{task_name(task)} ranks against {found['source']}",
        ["run", "score there", "rank there", "score here", "rank here", "places gained"],
        list(zip(names, *columns, strict=True)),
        f"{found['rank_changes']} rank changes and {found['position_shifts']} position shifts; "
        f"Spearman's rho {text_of(found['spearman'])}, Kendall's tau {text_of(found['kendall'])}. "
        f"{_CAPTION}",
    )
