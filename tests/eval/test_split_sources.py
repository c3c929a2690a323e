"""`eval`, `distill` and the trainers each take their own split of a run folder."""

import pytest
from eval_support import rows, run
from support import prompt_of, serve
from training_support import questions, story, story_file, trace_text

from cqgen.data.bank import load_bank
from cqgen.domain.records import Value
from cqgen.errors import InputError
from cqgen.prompts import Prompts
from cqgen.store.runs import read_manifest
from cqgen.store.storage import write_rows
from cqgen.train.data import corpus
from cqgen.train.distill import distill
from cqgen.train.settings import DistillSettings, GrpoSettings, SftSettings

STORIES = [
    story(n, split=split).model_copy(
        update={"values": (Value(**one.model_dump(), attitude=one.options[0], evidence=[0]),)}
    )
    for n, (split, one) in enumerate(
        zip(["train", "test", "train", "validation", "train", "test"], load_bank()[::9], strict=False)
    )
]
TRAIN = STORIES[::2]


@pytest.fixture
def folder(tmp_path):
    story_file(tmp_path / "run" / "stories.jsonl", STORIES)
    return str(tmp_path / "run")


def ids(found):
    return [corpus.story_of(examples).id for examples in found.stories]


def test_eval_takes_the_test_split_or_else_validation(folder, tmp_path):
    run(tmp_path / "out", folder, lambda body: "A")
    assert [row["story"] for row in rows(tmp_path / "out")] == ["s1", "s5"]
    assert "its test split is used (2 of 6 stories)" in read_manifest(tmp_path / "out").notes[0]
    run(tmp_path / "other", story_file(tmp_path / "two.jsonl", STORIES[2:5]), lambda body: "A")
    assert [row["story"] for row in rows(tmp_path / "other")] == ["s3"]


@pytest.mark.parametrize("distractors", ["matched", "paper"])
def test_trainers_see_no_statement_of_another_split(folder, distractors):
    settings = GrpoSettings(stories=folder, model="hf:m", distractors=distractors)
    found = corpus.gather([folder], corpus.answers(["ad", "vs"], "score", settings), None, 0)
    asked = [example.question for examples in found.stories for example in examples]
    assert [question.task.name for question in asked] == ["ad", "vs"] * 3
    seen = {statement for question in asked for statement in question.statements}
    assert seen == {one.values[0].statement for one in TRAIN}


def test_validation_takes_its_own_split_and_never_the_test_split(folder, tmp_path):
    read = corpus.answers(["ad"], "score", SftSettings(data=folder, model="hf:m", answers_only=True))
    assert ids(corpus.gather([folder], read, None, 0, "validation")) == ["s3"]
    with pytest.raises(InputError, match="test and train, but no validation split"):
        corpus.gather([story_file(tmp_path / "two.jsonl", STORIES[:2])], read, None, 0, "validation")


@pytest.mark.parametrize("distractors", ["matched", "paper"])
def test_distill_takes_the_train_split_and_its_traces_keep_their_draw(folder, tmp_path, distractors):
    asked = questions(TRAIN, distractors=distractors)
    answers, out = {q.prompt("reason"): q.answer for q in asked}, tmp_path / "traces"
    with serve(lambda body: trace_text(answers[prompt_of(body)])) as server:
        given = {"teacher": server.model(), "tasks": ["ad", "vs"], "distractors": distractors}
        distill(DistillSettings(stories=folder, **given), out)
    assert len(server.bodies) == 6

    # As an earlier release left it: every split's stories and traces, and no word of the draw.
    traces = rows(out, "traces.jsonl")
    if distractors == "paper":
        traces = [{key: cell for key, cell in row.items() if key != "distractors"} for row in traces]
    write_rows(out / "traces.jsonl", [*traces, traces[0] | {"id": "s1/ad/0", "story": "s1"}])
    write_rows(out / "stories.jsonl", STORIES)
    found = corpus.gather([str(out)], corpus.traces(["ad", "vs"], Prompts()), None, 0)
    assert ids(found) == ["s0", "s2", "s4"] and not found.left_out.total()
    assert {example.prompt for examples in found.stories for example in examples} == set(answers)
