"""The data behind the story browser: stories by pair, each label with what every run made of it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

from cqgen.report.document import Section
from cqgen.report.losses import CHECKS, NO_VERDICT, REASONS, first_unpassed
from cqgen.report.tables.comparison import is_before_and_after
from cqgen.store.storage import Row, compact, read_json, read_rows

MAX_STORIES = 5_000
_REPLY_ENDS = 700
_FILTERS = {
    "fixed": "fixed",
    "broken": "broken",
    "wrong": "wrong",
    "unread": "no readable answer",
    "again": "asked again",
    "right": "right",
    "dropped": "dropped labels",
    **{f"dropped-{reason}": f"dropped: {words}" for reason, words in REASONS.items()},
    "failed": "failed a check",
    "unchecked": "a check has no verdict",
    "differs": "differs between twins",
}


def browser_data(section: Section) -> dict[str, Any] | None:
    """Build the data that the page's script reads, or None where the run has no stories to show."""
    folder = section.folder
    if section.kind not in ("eval", "compare", "generate", "check"):
        return None
    sizes = Counter(map(_pair, read_rows(folder / "stories.jsonl")))
    if not sizes:
        return None
    # Only the pairs that are shown are held, since a large run's rows would not fit beside its stories.
    starts = zip(sizes, accumulate(sizes.values(), initial=0), strict=False)
    pairs: dict[str, list[Row]] = {pair: [] for pair, start in starts if start < MAX_STORIES}
    results: dict[str, list[Row]] = {}
    for story in read_rows(folder / "stories.jsonl"):
        if _pair(story) in pairs:
            pairs[_pair(story)].append(compact(story))
            results[story["id"]] = []
    for row in _results(folder, section.kind):
        if row["story"] in results:
            results[row["story"]].append(compact(row))
    shown = [[_story(story, twins, results[story["id"]]) for story in twins] for twins in pairs.values()]
    names, trained = _runs(section)
    tags = Counter(tag for pair in shown for one in pair for entry in one["entries"] for tag in entry["tags"])
    filters = dict(_FILTERS)
    if len(names) > 1:
        cause = "by training" if trained else f"from {names[0]} to {names[-1]}"
        filters |= {tag: f"{tag} {cause}" for tag in ("fixed", "broken")}
        filters |= {tag: f"{filters[tag]} in {names[-1]}" for tag in ("wrong", "unread", "again", "right")}
    return {
        "runs": names,
        "filters": [[tag, f"{name} ({tags[tag]:,})"] for tag, name in filters.items() if tags[tag]],
        "pairs": shown,
        "omitted": sizes.total() - sum(map(len, shown)),
    }


def _pair(story: Row) -> str:
    return str(story.get("pair") or story["id"])


def _runs(section: Section) -> tuple[list[str], bool]:
    """The names of the runs that answered, and whether they are before and after training."""
    path = section.folder / "comparison.json"
    if not path.is_file():
        return ["answer"], False
    runs = read_json(path)["runs"]
    return [run["name"] for run in runs], is_before_and_after(runs)


def _results(folder: Path, kind: str) -> Iterable[Row]:
    if kind == "compare":
        return read_rows(folder / "paired.jsonl")
    return (row | {"runs": [row]} for row in read_rows(folder / "predictions.jsonl"))


def _story(story: Row, pair: Sequence[Row], results: Sequence[Row]) -> dict[str, Any]:
    answered = {(row["statement"], row["speaker"]): row for row in results if row["task"] == "ad"}
    attitudes = defaultdict(set)
    for value in (value for twin in pair for value in twin["values"]):
        attitudes[_key(value)].add(value["attitude"])
    entries = []
    for number, value in enumerate(story["values"]):
        entry = _label(f"{story['id']}/label/{number}", value, answered.get(_key(value)))
        entry["tags"] += ["differs"] if len(attitudes[_key(value)]) > 1 else []
        entries.append(entry)
    for number, value in enumerate(story.get("dropped", ())):
        entries.append(_dropped(f"{story['id']}/dropped/{number}", value))
    entries += [_set_item(row) for row in results if row["task"] != "ad"]
    return {
        "id": story["id"],
        "category": story.get("category"),
        "language": story.get("language"),
        "setting": story.get("setting"),
        "turns": [[turn["speaker"], turn["text"]] for turn in story["turns"]],
        "entries": entries,
    }


def _key(value: Row) -> tuple[str, str | None]:
    return value["statement"], value.get("speaker")


def _dropped(own_id: str, value: Row) -> dict[str, Any]:
    tags = ["dropped"]
    if unpassed := first_unpassed(value):
        check, judged = unpassed
        tags.append(f"dropped-{check if judged else NO_VERDICT}")
    why = "; ".join(value.get("reasons") or ()) or "no reason was recorded"
    return _label(own_id, value, None) | {"tags": tags, "remark": f"Dropped: {why}"}


def _label(own_id: str, value: Row, result: Row | None) -> dict[str, Any]:
    """A label's entry. Links name it by its item's id, or by `own_id` where it was not asked."""
    checks = value.get("checks") or {}
    failed = [name for name in CHECKS if checks.get(name) is False]
    open_ = [name for name in CHECKS if checks and checks.get(name) is None]
    remarks = {"Failed": failed, "No verdict": open_}
    return {
        "id": result["id"] if result else own_id,
        "title": value["statement"],
        "speaker": value.get("speaker"),
        "gold": value["attitude"],
        "evidence": value.get("evidence", []),
        "remark": " ".join(f"{what}: {', '.join(names)}." for what, names in remarks.items() if names),
        "runs": [_outcome(run, run["answer"]) for run in result["runs"]] if result else [],
        "tags": (_tags(result) if result else []) + ["failed"] * bool(failed) + ["unchecked"] * bool(open_),
    }


def _set_item(row: Row) -> dict[str, Any]:
    if row["task"] == "vs":
        title, gold = "Value selection", ", ".join(map(str, row["gold"]))
        answers = [", ".join(map(str, run["answer"] or ())) for run in row["runs"]]
    elif row["task"] == "ve":
        title, gold = "Value extraction", f"{len(row['gold'])} values"
        answers = [" • ".join(run["answer"] or ()) for run in row["runs"]]
    else:
        title, gold = row["statement"] or row["task"], str(row["gold"])
        answers = [str(run["answer"]) for run in row["runs"]]
    return {
        "id": row["id"],
        "title": title,
        "speaker": row["speaker"],
        "gold": gold,
        "evidence": [],
        "candidates": [f"{one['statement']} — {one['attitude']}" for one in row.get("candidates", ())],
        "runs": [_outcome(run, answer) for run, answer in zip(row["runs"], answers, strict=True)],
        "tags": _tags(row),
    }


def _outcome(run: Row, answer: str | None) -> dict[str, Any]:
    said = answer if run["status"] == "ok" else run["status"].replace("_", " ")
    again = {"again": _shortened(run["asked_again"])} if "asked_again" in run else {}
    return {"answer": said, "score": run["score"], "reply": _shortened(run.get("reply") or "")} | again


def _shortened(reply: str) -> str:
    if len(reply) <= 3 * _REPLY_ENDS:
        return reply
    return f"{reply[:_REPLY_ENDS]}\n[… shortened; predictions.jsonl has it whole …]\n{reply[-_REPLY_ENDS:]}"


def _tags(result: Row) -> list[str]:
    last = result["runs"][-1]
    tags = [result["change"]] if result.get("change") else []
    if last["score"] is not None:
        tags.append("right" if last["score"] == 1 else "wrong")
    tags += ["again"] * ("asked_again" in last)
    return tags + ["unread"] * (last["status"] in ("unparsed", "truncated", "refused"))
