"""Global-MMLU's rows, from the hub, a file, or a folder with a file a language."""

import re
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

from cqgen.data.files import tables
from cqgen.data.files.hub import hub_errors, is_hub_name, local_path
from cqgen.errors import InputError
from cqgen.eval.benchmarks.companion import UNKNOWN, filled, is_language, one_of, refuse_repeats
from cqgen.store.storage import Row

LETTERS = ("A", "B", "C", "D")
GROUPS = ("resource", "translation")
_OPTIONS = tuple(f"option_{letter.lower()}" for letter in LETTERS)
_REQUIRED = ("sample_id", "question", *_OPTIONS, "answer")
_LABEL = "cultural_sensitivity_label"
_OPTIONAL = (
    _LABEL,
    "subject",
    "subject_category",
    "required_knowledge",
    "language",
    "resource",
    "translation",
)
_TEST = re.compile(r"(?<![a-z])test(?![a-z])", re.IGNORECASE)
_Table = tuple[str, list[tables.Row]]


@cache
def languages() -> dict[str, Any]:
    """Return the built-in instructions and language groups."""
    return tables.read_mapping(Path(__file__).with_name("global_mmlu_languages.yaml"))


def read_split(source: str, split: str, wanted: Sequence[str], beside: bool = False) -> list[Row]:
    """Read a split in the `wanted` languages. With `beside`, from the file next to the named test file."""
    if is_hub_name(source):
        found = _from_hub(source, split, wanted)
    else:
        found = _from_files(source, split, wanted, beside)
    rows = [row for _, table in found for row in table]
    items = [_item(row, language) for language, table in found for row in table]
    refuse_repeats(rows, [f"{item['language']}/{item['sample_id']}" for item in items])
    return items


def _from_hub(source: str, split: str, wanted: Sequence[str]) -> list[_Table]:
    import datasets

    name, _, chosen = source.partition(":")
    with hub_errors(source, f"the name, --language, its {chosen or split} split"):
        configs = wanted or datasets.get_dataset_config_names(name)
        loaded = {code: datasets.load_dataset(name, code, split=chosen or split) for code in configs}
    columns = tables.Columns(_REQUIRED, _OPTIONAL)
    return [(code, columns.rows(f"{name} ({code})", data)) for code, data in loaded.items()]


def _from_files(source: str, split: str, wanted: Sequence[str], beside: bool) -> list[_Table]:
    root = local_path(source)
    if root.is_dir():
        inside = [path.relative_to(root) for path in sorted(root.rglob("*")) if path.is_file()]
        visible = [path for path in inside if not any(part.startswith(".") for part in path.parts)]
        paths = [root / path for path in visible if ("test" if beside else split) in _words(path.name)]
        if not paths:
            raise InputError(f"{source} holds no file with `{split}` in its name. Name the file itself.")
    else:
        paths = [root]
    named = {path: _language_of(path, wanted) for path in paths}
    if wanted:
        paths = [
            p for p in paths if not (code := named[p]) or any(is_language(code, w) for w in wanted)
        ] or paths
    # Among files that name their languages, one that does not is in none of the user's choosing.
    unnamed = wanted[0] if len(wanted) == 1 and not any(named.values()) else UNKNOWN
    found = []
    for path in paths:
        language = named[path] or unnamed
        if beside:
            path = _neighbour(path, split)
        found.append((language, tables.read_rows(path, _REQUIRED, _OPTIONAL)))
    return found


def _neighbour(path: Path, split: str) -> Path:
    other = path.with_name(_TEST.sub(split, path.name))
    if other == path or not other.is_file():
        raise InputError(
            f"{path} has no `{split}` file beside it to take worked examples from. "
            "Name one with --dev FILE, or ask without them with --shots 0."
        )
    return other


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z]+", name.lower())


def _language_of(path: Path, wanted: Sequence[str]) -> str | None:
    """Read a language from a path such as lite_zh_test.jsonl, tagalog.csv or zh/test-0.parquet."""
    known = {code for codes in languages()["resource"].values() for code in codes}
    words = _words(path.stem)
    if words[:1] == ["my"] and "my" not in wanted:
        words = words[1:]  # my_test.jsonl is seldom Burmese.
    # Short words are often codes by chance, so beyond the benchmark's own, only these places count.
    beside = [word for pair in pairwise(words) if {"test", "dev"} & set(pair) for word in pair]
    for named in (
        known.intersection(words),
        {_code(word, known) for word in (words if len(words) == 1 else beside)} - {""},
        {_code(path.parent.name.lower(), known)} - {""},
    ):
        if len(named) == 1:
            return named.pop()
    return None


def _code(word: str, known: set[str]) -> str:
    """The language that a word names, by its two-letter code or in English; empty if it names none."""
    import pycountry

    if word in known:
        return word
    language = pycountry.languages.get(alpha_2=word) or pycountry.languages.get(name=word)
    return str(getattr(language, "alpha_2", ""))


def _item(row: tables.Row, language: str) -> Row:
    sample_id, language = filled(row, "sample_id"), row.text("language") or language
    filled(row, "answer")
    letter = one_of(row, "answer", LETTERS)
    # lm-evaluation-harness keeps the spaces around an option, and they move its log-probabilities.
    options = [cell if isinstance(cell := row.cells[key], str) else row.text(key) for key in _OPTIONS]
    cell = row.cells.get("required_knowledge")
    votes = re.findall(r"\w+(?: \w+)*", str(cell or "").lower())
    label = one_of(row, _LABEL, ("CS", "CA", "-"))
    if not label and votes:
        label = "CS" if 2 * sum(vote != "none" for vote in votes) >= len(votes) else "CA"
    return {
        "sample_id": sample_id,
        # Translations of one question are not independent.
        "cluster": sample_id,
        "language": language,
        "resource": row.text("resource") or None,
        "translation": row.text("translation") or None,
        "subject": sample_id.partition("/")[0] if "/" in sample_id else row.text("subject"),
        "category": row.text("subject_category") or None,
        "subset": None if label == "-" else label,
        "votes": votes,
        "statement": filled(row, "question"),
        "options": options,
        "gold": options[LETTERS.index(str(letter))],
        "gold_letter": letter,
    }


def with_groups(item: Row) -> Row:
    """Return the item with the built-in groups of its language, where its source gives none."""
    return item | {kind: item[kind] or _group(kind, item["language"]) for kind in GROUPS}


def _group(kind: str, language: str) -> str | None:
    groups = languages()[kind].items()
    return next((name for name, codes in groups if any(is_language(language, code) for code in codes)), None)
