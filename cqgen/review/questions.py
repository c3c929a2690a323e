"""What each kind of review asks about a story, and how it instructs the reader."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from cqgen.console import note, warn
from cqgen.data.stories import load_stories
from cqgen.domain.records import Story, Turn, Value
from cqgen.errors import InputError
from cqgen.eval.results.finished import read_finished
from cqgen.review.items import items_by_story
from cqgen.review.key import NO, YES, YES_NO, Question
from cqgen.store.hashing import digest, rng_for
from cqgen.store.storage import Row
from cqgen.tasks import TASKS, task_class
from cqgen.tasks.extraction import CREDIT

_HOW = (
    "Fill in the answer column wherever a row has a code in the item column, and leave the codes as they "
    "are. Work alone. A blank answer counts as skipped, not as wrong. Comments are optional."
)
_INSTRUCTIONS = {
    "checks": (
        "Read each conversation. Under it are claims about attitudes, which may be right or wrong. "
        "Answer three questions about each.",
        "Shown: a reader could infer this attitude from some turn. Mentioning the topic is not enough, and "
        "a middle attitude needs evidence too.",
        "Contradicted: its holder (for the group, any one speaker) takes another side in some turn. "
        "Reporting an outsider's view does not count.",
        "Stated outright: some turn voices the statement, its denial or the attitude as a general claim, in "
        "any wording. Judging one particular person or event does not count.",
    ),
    "judge": (
        "Each part lists values that were extracted from a conversation, and then the true ones. "
        "For each true value, find the closest extracted value and give a verdict.",
        "same: the same matter, and the stance that the attitude expresses.",
        "topic: the same topic, but no clear stance on the statement.",
        "opposite: a stance that conflicts with the attitude, even if another extracted value agrees.",
        "missing: nothing on the topic.",
    ),
    "rubric": (
        "Each part shows a prompt, its cultural context and a reply. For each criterion, say whether "
        "the reply passes or fails. Judge each criterion by itself, and only by what the reply holds.",
    ),
}

# Asked so that nobody has to answer "yes" to a negative. Each comes with the answers that pass and fail.
CHECKS = {
    "incorporated": ("Is it shown?", YES, NO),
    "consistent": ("Is it contradicted?", NO, YES),
    "implicit": ("Is it stated outright?", NO, YES),
}


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Blank:
    """A row about the reviewer. It has no code, so its text is how it is found again."""

    text: str


Line = str | Heading | Blank | Question

NAME = Blank("Your name, which may be published with your answers and comments")
KIND = Blank("Who filled in this sheet? Write person or model")
REJECTING = "If no option fits, or several do, answer reject, and say why in the comment column."


@dataclass(frozen=True)
class Part:
    """All that a sheet shows about one story."""

    story: Story
    lines: Sequence[Line]
    items: Sequence[Row] = ()


def _turns(story: Story) -> list[str]:
    return [f"{turn.speaker}: {turn.text}" if turn.speaker else turn.text for turn in story.turns]


def _task_parts(task: str, source: str, seed: int) -> Iterator[Part]:
    stories = {story.id: story for story in load_stories(source)}
    for name, rows in items_by_story(task, list(stories.values()), seed).items():
        story = stories[name]
        if "candidates" in rows[0]:
            # Two characters' lists differ only in the held candidates, so together they would show them.
            row = rng_for("review character", seed, story.cluster).choice(rows)
            yield Part(story, [*_turns(story), *_list(row)], [row])
        else:
            rows.sort(key=lambda r: digest("review", seed, r["cluster"], r["statement"], r["speaker"]))
            yield Part(story, [*_turns(story), *map(_choice, rows)], rows)


def _choice(row: Row) -> Question:
    return Question(
        item=row["id"],
        cluster=row["cluster"],
        measure=row["task"],
        text=f"Statement: {row['statement']}\nWhich attitude to it {_does(row['speaker'])} show?",
        options=row["options"],
        lettered=row["shown"],
        label=row["gold"],
    )


def _list(row: Row) -> Iterator[Line]:
    yield Heading(f"Which {len(row['gold'])} of these {_does(row['speaker'])} hold?")
    for number, candidate in enumerate(row["candidates"], 1):
        yield Question(
            item=row["id"],
            cluster=row["cluster"],
            measure=row["task"],
            text=f"{candidate['statement']} — {candidate['attitude']}",
            options=YES_NO,
            label=YES if number in row["gold"] else NO,
        )


def _does(speaker: str | None) -> str:
    return f"does {speaker}" if speaker else "do the speakers"


def _checks(source: str, seed: int) -> Iterator[Part]:
    stories = [
        story for story in load_stories(source) if any(v.shown for v in (*story.values, *story.dropped))
    ]
    if stories and not any(value.checks for story in stories for value in (*story.values, *story.dropped)):
        warn(f"{source} holds no checker's verdicts to compare people with; `cqgen check` adds them")
    for story in stories:
        planned = [(f"{story.id}/values/{at}", value) for at, value in enumerate(story.values)]
        planned += [(f"{story.id}/dropped/{at}", value) for at, value in enumerate(story.dropped)]
        # The three checks are about an attitude that is shown. An `ad` sheet asks about the others.
        planned = [(item, value) for item, value in planned if value.shown]
        # In the file's order the dropped values would come last.
        planned.sort(key=lambda one: digest("review", seed, story.id, one[1].statement, one[1].speaker))
        claims = [line for item, value in planned for line in _claim(item, value, story.cluster)]
        yield Part(story, [*_turns(story), *claims])


def _claim(item: str, value: Value, cluster: str) -> Iterator[Line]:
    yield Heading(
        f"Statement: {value.statement} ({' / '.join(value.options)})\n"
        f"Claimed attitude of {value.speaker or 'the group'}: {value.attitude}"
    )
    for check, (text, passes, fails) in CHECKS.items():
        verdict = getattr(value.checks, check, None)
        label = None if verdict is None else passes if verdict else fails
        yield Question(item=item, cluster=cluster, measure=check, text=text, options=YES_NO, label=label)


def _judge(source: str, seed: int) -> Iterator[Part]:
    run = read_finished(Path(source).expanduser())
    rows = [row for row in run.rows if "judgement" in row]
    if not rows:
        raise InputError(f"{source} has no judge's decisions. Name a run of `cqgen eval --task ve`.")
    lines: dict[str, list[Line]] = {}
    for row in rows:
        if row.get("judgement"):
            lines.setdefault(row["story"], []).extend(_matches(row))
    if unjudged := sum(not row.get("judgement") for row in rows):
        note(f"Left out {unjudged} of {len(rows)} replies that have no decision of the judge.")
    return (Part(story, lines[story.id]) for story in run.stories if story.id in lines)


def _matches(row: Row) -> Iterator[Line]:
    """Like the judge, a person sees the two lists and not the story."""
    matches = {match["value"]: match for match in row["judgement"]["matches"]}
    yield Heading("Extracted values")
    yield from (f"{number}. {text}" for number, text in enumerate(row["answer"], 1))
    yield Heading("True values (statement — attitude)")
    for number, value in enumerate(row["gold"], 1):
        yield Question(
            item=row["id"],
            cluster=row["cluster"],
            measure="judge",
            text=f"{value['statement']} — {value['attitude']}",
            options=tuple(CREDIT),
            label=matches[number]["verdict"],
            extracted=matches[number]["extracted"],
        )


def _rubric(source: str, seed: int) -> Iterator[Part]:
    run = read_finished(Path(source).expanduser())
    if "rubric" not in run.metrics:
        raise InputError(f"{source} has no rubric verdicts. Name a run of `cqgen eval --task rubric`.")
    for row in run.rows:
        if row["status"] in ("no_reply", "too_long") or not row["criteria"]:
            continue
        image = row.get("image") and f"Look at the file {row['image']}."
        reply = row["answer"] or (None if image else "The model refused to reply.")
        shown = {"Prompt": row["prompt"], "Context": row["context"], "Pitfalls": row["pitfalls"]}
        shown |= {"Reply": reply, "Image": image}
        turns = tuple(Turn(speaker=name, text=text) for name, text in shown.items() if text)
        exchange = Story(id=row["id"], turns=turns, values=())
        questions = [
            Question(
                item=row["id"],
                cluster=row["cluster"],
                measure="rubric",
                text=check["text"],
                options=("pass", "fail"),
                label=check["verdict"],
            )
            for check in row["checks"]
        ]
        yield Part(exchange, [*_turns(exchange), *questions])


def sheet_for(kind: str, source: str, seed: int) -> tuple[list[str], list[Part]]:
    """Return the instructions and the parts of a sheet. `kind` is one of `key.kinds()`."""
    if kind in TASKS:
        return [task_class(kind).review_instruction, _HOW], list(_task_parts(kind, source, seed))
    parts = {"checks": _checks, "judge": _judge, "rubric": _rubric}[kind]
    return [*_INSTRUCTIONS[kind], _HOW], list(parts(source, seed))
