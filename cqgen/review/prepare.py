"""`cqgen review export`: choose the stories, and write a blind sheet and its key."""

from collections.abc import Sequence
from pathlib import Path

from cqgen.data.files.new_files import new_files
from cqgen.data.stories import take
from cqgen.errors import InputError
from cqgen.review.key import KEY, Key, Question, kinds
from cqgen.review.questions import KIND, NAME, REJECTING, Heading, Line, Part, sheet_for
from cqgen.review.sheets import cells_of, write_csv, write_xlsx
from cqgen.store.hashing import digest
from cqgen.store.storage import write_json
from cqgen.tasks import DEFAULT_TASKS

SHEETS = ("sheet.xlsx", "sheet.csv")


def prepare(
    source: str,
    out: Path,
    task: str = DEFAULT_TASKS[0],
    limit: int | None = None,
    seed: int = 0,
    both_twins: bool = False,
    language: str | None = None,
) -> Key:
    """Write a blind sheet and its key into the new folder `out`, and return the key.

    A sheet holds one task, because the questions of one would give away the answers of another.
    """
    if task not in kinds():
        raise InputError(f"--task {task} is unknown. Choose one of {', '.join(kinds())}.")
    instructions, parts = sheet_for(task, source, seed)
    parts = _choose(_in_language(parts, language) if language else parts, limit, seed, both_twins)
    if not parts:
        raise InputError(f"{source} has nothing that a sheet for task {task} can ask about. Give another.")
    lines: list[Line] = [Heading("Instructions"), *instructions]
    for number, part in enumerate(parts, 1):
        lines += ["", Heading(f"Part {number} of {len(parts)}"), *part.lines]
    lines = _with_codes(lines)
    key = Key(
        task=task,
        source=source,
        seed=seed,
        questions=tuple(line for line in lines if isinstance(line, Question)),
        items={row["id"]: row for part in parts for row in part.items},
        stories=tuple(part.story for part in parts),
    )
    # Added last, so that the codes depend on the questions alone, and a lost key can be made again.
    rejecting = [REJECTING] if key.questions[0].lettered else []
    lines[1 + len(instructions) : 1 + len(instructions)] = [*rejecting, NAME, KIND]
    with new_files(out) as folder:
        folder.mkdir()
        write_xlsx(folder / SHEETS[0], lines)
        write_csv(folder / SHEETS[1], lines)
        write_json(folder / KEY, key)
    return key


def _in_language(parts: Sequence[Part], language: str) -> list[Part]:
    found = [part for part in parts if part.story.language.casefold() == language.casefold()]
    if parts and not found:
        known = ", ".join(sorted({part.story.language for part in parts}))
        raise InputError(f"No story is in --language {language}. Choose one of {known}.")
    return found


def _choose(parts: Sequence[Part], limit: int | None, seed: int, both_twins: bool) -> list[Part]:
    def shuffled(parts: Sequence[Part], purpose: str) -> list[Part]:
        return sorted(parts, key=lambda part: digest("review", purpose, seed, part.story.id))

    if not both_twins:
        # One twin gives away much of the other, and one language of a story all of the others.
        parts = list({part.story.cluster: part for part in shuffled(parts, "twin")}.values())
    kept = {story.id for story in take([part.story for part in parts], limit, seed)}
    return shuffled([part for part in parts if part.story.id in kept], "order")


def _with_codes(lines: Sequence[Line]) -> list[Line]:
    """Codes follow from what the sheet shows. So they hold no label, and fit no other sheet's key."""
    sheet = digest([cells_of(line) for line in lines])
    # The letter keeps a spreadsheet from taking a code such as 12e45 for a number.
    return [
        line.model_copy(update={"id": f"q{digest(sheet, at)[:12]}"}) if isinstance(line, Question) else line
        for at, line in enumerate(lines)
    ]
