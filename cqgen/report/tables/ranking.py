"""The tables of a ranking of several runs or arms."""

from collections.abc import Iterator, Mapping
from typing import Any

from cqgen.report.document import Cell, P, Table, difference, score
from cqgen.report.tables.evaluation import chance_cells, chances, metric_label
from cqgen.report.wording import label, task_name

Found = Mapping[str, Any]
_OPEN_PAIRS = 15
"""With more than six runs, the terminal leaves the pairs to `report --full`."""
_SEEDS = "An arm's score is the mean of its seeds, and its interval covers the seed too."


def standings(task: str, found: Found, summaries: Mapping[str, Found]) -> Iterator[Table]:
    """Yield the ranking, the test of every pair, and each arm's seeds."""
    headline, entries, pairs = found["headline"], found["ranking"], found["pairs"]
    arms = [entry for entry in entries if "seeds" in entry]
    any_run = next(iter(summaries.values()))
    caption = (
        f"{found['items']:,} paired items, best first, with 95% intervals. Runs are tied where their "
        "difference is within noise after Holm's correction, and a rank spans the places that its ties allow."
    )
    yield Table(
        f"{task_name(task)} ranking",
        ["run", "rank", metric_label(headline), *chances(any_run), "tied with"],
        [
            [_name(one), _rank(one), score(one["score"]), *chance_cells(any_run, headline), _ties(one)]
            for one in entries
        ],
        f"{caption} {_SEEDS}" if arms else caption,
    )
    if pairs:
        yield Table(
            f"{task_name(task)} {label(headline)}: every pair",
            ["pair", "difference", "p", "p*", "result"],
            [_pair(pair) for pair in pairs],
            "The first less the second. p* is corrected for all pairs (Holm). The intervals are not.",
            detail=len(pairs) > _OPEN_PAIRS,
        )
    if arms:
        yield Table(
            f"{task_name(task)}: each seed",
            ["run", "arm", metric_label(headline)],
            [[name, arm["run"], score(own)] for arm in arms for name, own in arm["seeds"].items()],
            "These intervals cover the choice of items alone.",
        )


def metrics(task: str, found: Found, caption: str) -> Table:
    """Return every metric that some run has, with a row for each run."""
    entries = found["ranking"]
    names = [name for name in entries[0]["metrics"] if any(one["metrics"][name] for one in entries)]
    rows: list[list[Cell]] = [
        [_name(one), *(score(one["metrics"][name]) for name in names)] for one in entries
    ]
    return Table(label(task), ["run", *map(metric_label, names)], rows, caption)


def by_slice(task: str, found: Found, field: str) -> Table:
    """Return the headline score for each value of `field`, with a column for each run."""
    entries = found["ranking"]
    return Table(
        f"{task_name(task)} {label(found['headline'])} by {label(field)}",
        [f"{label(field)} (items)", *(one["run"] for one in entries)],
        [
            [f"{name} ({part['items']:,})", *(score(one["by"][field][name]) for one in entries)]
            for name, part in found["by"][field].items()
        ],
    )


def _name(entry: Found) -> str:
    return f"{entry['run']} ({len(entry['seeds'])} seeds)" if "seeds" in entry else str(entry["run"])


def _rank(entry: Found) -> str:
    return "–".join(map(str, sorted({entry["rank"], entry["worst_rank"]})))


def _ties(entry: Found) -> Cell:
    return ", ".join(entry["tied_with"]) or None


def _pair(pair: Found) -> list[Cell]:
    result = "tied" if pair["tied"] else "differ"
    return [f"{pair['run']} vs {pair['against']}", *difference(pair), P(pair["p_adjusted"]), result]
