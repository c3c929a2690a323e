import json
import re
from collections import Counter
from functools import partial
from itertools import count

import pytest
import scripted_models
from scripted_models import crew, step_of, survey
from support import completion, cqgen, prompt_of, serve

from cqgen.data.stories import load_stories, load_together
from cqgen.errors import CqgenError, InputError, WaitingForBatch
from cqgen.generate.check import check
from cqgen.generate.identity import plan_id
from cqgen.generate.pipeline import generate
from cqgen.generate.prepare import prepare
from cqgen.generate.preview import preview
from cqgen.generate.settings import CheckSettings, GenerateSettings
from cqgen.store.storage import read_json, read_rows, write_rows


def settings(tmp_path, server, **changes):
    base = {
        "values": str(survey(tmp_path)),
        "stories": 2,
        "words": [25, 80],
        "values_per_story": 3,
        "votes": 1,
    }
    models = {"writer": server.model("writer"), "checker": server.model("checker")} if server else {}
    return GenerateSettings.parse(base | models | changes)


def run(tmp_path, answer, **changes):
    with serve(answer) as server:
        metrics = generate(settings(tmp_path, server, **changes), tmp_path / "run")["generate"]
    return load_stories(str(tmp_path / "run")), metrics, server


def steps(server):
    return Counter(map(step_of, server.bodies))


@pytest.mark.parametrize("regime", ["random", "category", "multiple"])
def test_a_sound_pair_costs_three_calls_a_story_and_keeps_every_label(tmp_path, regime):
    (first, twin), metrics, server = run(tmp_path, crew(), regime=regime)
    assert steps(server) == {"write": 1, "twin": 1, "check": 2, "blind": 2}
    assert metrics["cost"]["calls_per_story"] == 3
    assert first.pair == twin.pair and first.id != twin.id
    assert len(first.values) == len(twin.values) == (12 if regime == "multiple" else 3)
    for story in (first, twin):
        for value in story.values:
            assert [value.attitude in story.turns[n].text for n in value.evidence] == [True]
            assert set(value.checks.model_dump().values()) == {True}
    evidence = {n for value in first.values for n in value.evidence}
    assert {n for n, (a, b) in enumerate(zip(first.turns, twin.turns, strict=True)) if a != b} <= evidence


def test_the_blind_prompt_is_the_same_whatever_the_labels(tmp_path):
    (story, _), _, _ = run(tmp_path, crew())
    wrong = [
        v.model_copy(update={"attitude": next(o for o in v.options if o != v.attitude)}) for v in story.values
    ]
    write_rows(tmp_path / "both.jsonl", [story, story.model_copy(update={"id": "x", "values": tuple(wrong)})])
    with serve(crew()) as server:
        given = {"stories": str(tmp_path / "both.jsonl"), "checker": server.model(), "votes": 1}
        check(CheckSettings.parse(given), tmp_path / "check")
    assert len({prompt_of(body) for body in server.bodies if step_of(body) == "blind"}) == 1
    right, relabelled = load_stories(str(tmp_path / "check"))
    assert (right.turns, relabelled.turns) == (story.turns, story.turns)
    assert [value.checks.recovered for value in (*right.values, *relabelled.values)] == [True] * 3 + [
        False
    ] * 3


@pytest.mark.parametrize("flaw", ["STATED", "DISSENT"])
def test_a_repair_is_checked_again_and_every_draft_is_kept(tmp_path, flaw):
    (story,), _, server = run(tmp_path, crew(write=partial(scripted_models.write, flaw=flaw)), stories=1)
    assert steps(server) == {"write": 1, "repair": 1, "check": 2, "blind": 2}
    assert len(story.values) == 3 and flaw not in str(story.turns)
    draft, mended = read_rows(tmp_path / "run" / "history.jsonl")
    assert flaw in str(draft["turns"]) and (draft["step"], mended["step"]) == ("write", "repair")
    assert draft["findings"][0]["implicit" if flaw == "STATED" else "consistent"] is False


def test_a_repair_that_states_the_value_is_caught_and_the_label_leaves_with_its_reason(tmp_path):
    def clumsy(prompt):
        return scripted_models.rewrite(prompt, lambda _, text: text.replace("DISSENT", "STATED") + " hm")

    answer = crew(write=partial(scripted_models.write, flaw="DISSENT"), repair=clumsy)
    (story,), metrics, server = run(tmp_path, answer, stories=1, repairs=2)
    assert steps(server)["repair"] == 2
    assert len(story.values) == 2 and "stated outright in turns" in story.dropped[0].reasons[0]
    assert [stage["values"] for stage in metrics["funnel"]] == [3, 3, 3, 3, 2, 2]


def test_a_repair_that_breaks_more_than_it_mends_is_not_kept(tmp_path):
    def ruinous(prompt):
        return scripted_models.rewrite(prompt, lambda _, text: "never mind all that" if "<" in text else text)

    (story,), _, _ = run(
        tmp_path, crew(write=partial(scripted_models.write, flaw="STATED"), repair=ruinous), stories=1
    )
    assert len(story.values) == 2 and "never mind" not in str(story.turns)


def test_the_statements_own_words_fail_a_value_that_the_judge_passed(tmp_path):
    def echo(prompt):
        said = " ".join(line.split('"')[1] for line in prompt.splitlines() if line.startswith('"'))
        return scripted_models.write(prompt).replace(scripted_models.PADDING, said, 1)

    (story,), _, _ = run(tmp_path, crew(write=echo), stories=1, repairs=0)
    assert [value.checks.implicit for value in story.dropped] == [False] * 3


@pytest.mark.parametrize(
    "reply", ["I think it is fine.", '{"verdicts": []}', completion(None, "content_filter")]
)
def test_no_verdict_is_never_a_pass(tmp_path, reply):
    (story,), metrics, _ = run(tmp_path, crew(check=lambda _: reply), stories=1)
    assert story.values == () and metrics["labels"] == 0
    assert story.dropped[0].checks.incorporated is None
    assert "no verdict on incorporated" in story.dropped[0].reasons
    assert any("None of the 3" in note for note in read_json(tmp_path / "run" / "manifest.json")["notes"])


@pytest.mark.parametrize(("doubters", "kept"), [(0, 3), (1, 3), (2, 0)])
def test_three_votes_decide_by_majority(tmp_path, doubters, kept):
    cast = count()

    def vote(prompt):
        verdicts = json.loads(scripted_models.check(prompt))
        if 0 < next(cast) <= doubters:
            for verdict in verdicts["verdicts"]:
                verdict["stated_in"] = [0]
        return json.dumps(verdicts)

    (story,), _, server = run(tmp_path, crew(check=vote), stories=1, votes=3)
    assert len(story.values) == kept
    assert len({body["seed"] for body in server.bodies if step_of(body) == "check"}) == 3


@pytest.mark.parametrize(("required", "kept"), [(True, 0), (False, 3)])
def test_labels_that_fail_only_the_blind_reading_can_be_kept(tmp_path, required, kept):
    lost = json.dumps({"readings": [{"number": n, "turns": [], "answer": "not shown"} for n in (1, 2, 3)]})
    (story,), _, _ = run(
        tmp_path, crew(blind=lambda _: lost), stories=1, repairs=0, require_recovered=required
    )
    assert len(story.values) == kept
    assert [value.checks.recovered for value in (*story.values, *story.dropped)] == [False] * 3


def test_a_story_of_the_wrong_length_is_asked_for_again_and_then_given_up(tmp_path):
    with serve(crew()) as server, pytest.raises(CqgenError, match="wrote no usable story"):
        generate(settings(tmp_path, server, words=[500, 900]), tmp_path / "run")
    assert steps(server) == {"write": 3} and "must have 500 to 900" in prompt_of(server.bodies[-1])
    assert "no usable reply" in next(read_rows(tmp_path / "run" / "history.jsonl"))["failure"]


def test_more_stories_extend_a_run_and_fewer_are_refused(tmp_path):
    with serve(crew()) as server:
        generate(settings(tmp_path, server, stories=3), tmp_path / "run")
        generate(settings(tmp_path, server, stories=6), tmp_path / "run")
        assert len(server.bodies) == 18
        generate(settings(tmp_path, server, stories=6), tmp_path / "fresh")
        with pytest.raises(InputError, match="can only grow"):
            generate(settings(tmp_path, server, stories=2), tmp_path / "run")
    assert read_json(tmp_path / "run" / "manifest.json")["status"] == "complete"
    assert load_stories(str(tmp_path / "run")) == load_stories(str(tmp_path / "fresh"))


def test_splits_keep_pairs_together_and_statements_apart(tmp_path):
    run(tmp_path, crew(), stories=12, splits={"train": 2, "test": 1})
    train, test = (load_stories(str(tmp_path / "run" / f"{split}.jsonl")) for split in ("train", "test"))
    assert (len(train), len(test)) == (8, 4)
    assert {s.pair for s in train}.isdisjoint(s.pair for s in test)
    assert {v.statement for s in train for v in s.values}.isdisjoint(
        v.statement for s in test for v in s.values
    )


def test_excluded_stories_lend_no_statement(tmp_path):
    (held_out, _), _, _ = run(tmp_path, crew())
    with serve(crew()) as server:
        generate(settings(tmp_path, server, stories=8, exclude=str(tmp_path / "run")), tmp_path / "more")
    used = {value.statement for story in load_stories(str(tmp_path / "more")) for value in story.values}
    assert len(used) == 5 and used.isdisjoint(value.statement for value in held_out.values)


def test_batch_files_give_the_same_stories_as_a_server(tmp_path):
    answer = crew(write=partial(scripted_models.write, flaw="STATED"))
    expected, _, _ = run(tmp_path, answer, stories=4)
    batch = settings(tmp_path, None, stories=4, writer="batch:writer", checker="batch:checker")
    for wave in range(1, 7):
        with pytest.raises(WaitingForBatch):
            generate(batch, tmp_path / "batch")
        requests = list(read_rows(tmp_path / "batch" / "batch" / f"{wave}.requests.jsonl"))
        replies = [
            {"custom_id": r["custom_id"], "response": {"body": completion(answer(r["body"]))}}
            for r in requests
        ]
        write_rows(tmp_path / "batch" / "batch" / f"{wave}.replies.jsonl", replies[::-1])
    generate(batch, tmp_path / "batch")
    assert load_stories(str(tmp_path / "batch")) == expected


def test_every_schema_sent_passes_strict_mode(tmp_path):
    _, _, server = run(tmp_path, crew(write=partial(scripted_models.write, flaw="STATED")))
    assert len(steps(server)) == 5
    for body in server.bodies:
        schema = body["response_format"]["json_schema"]["schema"]
        for shape in (schema, *schema["$defs"].values()):
            assert shape["additionalProperties"] is False and shape["required"] == list(shape["properties"])


def test_a_dry_run_shows_the_prompts_and_counts_the_calls_that_a_run_then_makes(tmp_path):
    with serve(crew()) as server:
        arguments = ["generate", "--values", survey(tmp_path), "--stories", 4, "--writer", server.model()]
        arguments += ["--set", "words=[25, 80]", "--out", tmp_path / "run"]
        shown = cqgen(*arguments, "--dry-run").stdout
        assert server.bodies == [] and not (tmp_path / "run").exists()
        done = cqgen(*arguments, "--concurrency", 1)
    assert prompt_of(server.bodies[0]) in shown
    assert f"needs a repair: {len(server.bodies)} calls" in shown
    assert "uncalibrated" in done.stdout and "checks its own stories" in done.stderr


def test_the_default_checker_refuses_other_languages_before_any_model_loads(tmp_path):
    with pytest.raises(InputError, match="reads English alone"):
        generate(settings(tmp_path, None, language="th"), tmp_path / "run")


def test_a_verdict_without_a_note_is_not_asked_for_again(tmp_path):
    answer = crew(check=lambda prompt: scripted_models.check(prompt).replace(', "note": ""', ""))
    (story,), _, server = run(tmp_path, answer, stories=1)
    assert len(story.values) == 3 and steps(server)["check"] == 1


def test_a_twin_is_never_made_from_another_draft_than_the_stored_story(tmp_path, monkeypatch):
    drafts = count()
    with serve(
        crew(write=lambda prompt: scripted_models.write(prompt).replace("by", f"by{next(drafts)}"))
    ) as server:
        generate(settings(tmp_path, server, stories=1), tmp_path / "run")
        monkeypatch.setenv("CQGEN_CACHE", str(tmp_path / "empty"))
        generate(settings(tmp_path, server, stories=2), tmp_path / "run")
    assert [plan_id(story.id) for story in load_stories(str(tmp_path / "run"))] == ["s0001a"]
    assert "1 of 2 stories could not" in str(read_json(tmp_path / "run" / "manifest.json")["notes"])


def test_a_stray_blind_answer_costs_its_own_label_alone(tmp_path):
    def stray(prompt):
        first, second, third = json.loads(scripted_models.blind(prompt))["readings"]
        quoted = second | {"answer": f'"{second["answer"].title()}".'}
        return json.dumps({"readings": [first | {"answer": "sort of", "turns": None}, quoted, third]})

    (story,), _, _ = run(tmp_path, crew(blind=stray), stories=1)
    assert len(story.values) == 2 and "'sort of' is no option" in story.dropped[0].reasons[-1]


def test_a_refused_blind_reading_is_logged(tmp_path):
    (story,), _, _ = run(tmp_path, crew(blind=lambda _: completion(None, "content_filter")), stories=1)
    assert story.values == () and "refused" in story.dropped[0].reasons[-1]


def test_the_turn_writer_never_passes_english_off_as_another_language(tmp_path):
    with pytest.raises(InputError, match="writes English alone"):
        generate(settings(tmp_path, None, language="zh", checker="batch:c", method="turns"), tmp_path / "run")


def test_a_dry_run_counts_the_checks_on_each_candidate_line(tmp_path):
    def answer(body):
        asked = prompt_of(body)
        if topic := re.findall("Topic: (.*)", asked):
            return f"{topic[-1]} Well?"
        return crew()(body) if asked.startswith("Conversation") else f"Says: line {body['seed']}."

    with serve(answer) as server:
        turns = settings(tmp_path, server, method="turns", repairs=0, stories=1)
        generate(turns, tmp_path / "run")
    assert f"needs a repair: {len(server.bodies)} calls" in preview(turns)


@pytest.mark.parametrize(("writer", "checker"), [("openai:w", "openai:w"), ("hf:w", "builtin:reader")])
def test_a_checker_setting_alone_keeps_the_default_checker(writer, checker):
    chosen = GenerateSettings.parse({"stories": 1, "writer": writer, "checker": {"timeout": 60}}).checker
    assert (chosen.name, chosen.timeout) == (checker, 60)


def test_an_nli_checker_is_given_no_statement_that_it_cannot_confirm(tmp_path):
    rows = ["Cats are good.,agree | disagree", "Are dogs good?,yes | no", "My drink is this.,tea | coffee"]
    (tmp_path / "mixed.csv").write_text("\n".join(["statement,options", *rows]))
    prepared = prepare(GenerateSettings(stories=2, method="turns", values=str(tmp_path / "mixed.csv")))
    assert [statement.statement for statement in prepared.statements] == ["Cats are good."]
    assert (
        "cannot confirm" in prepared.notes[0] and "'Are dogs good?', 'My drink is this.'" in prepared.notes[0]
    )
    bank = prepare(GenerateSettings(stories=2, method="turns")).statements
    assert {len(statement.options) for statement in bank} == {3, 4, 5}


def test_two_vllm_engines_share_the_gpu():
    checker = {"name": "vllm:b", "engine": {"gpu_memory_utilization": 0.3}}
    chosen = prepare(GenerateSettings.parse({"stories": 1, "writer": "vllm:a", "checker": checker})).settings
    assert [spec.engine["gpu_memory_utilization"] for spec in (chosen.writer, chosen.checker)] == [0.45, 0.3]


def reworded(change):
    """A writer whose first draft's turns go through `change`."""

    def write(prompt):
        turns = json.loads(scripted_models.write(prompt))["turns"]
        return json.dumps({"turns": turns if "An earlier reply" in prompt else change(turns)})

    return crew(write=write)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda turns: turns + [turns[0] | {"text": "Quite."}] * 38, "repeats itself"),
        (lambda turns: [*turns, turns[0] | {"text": "and round " * 20}], "repeats itself"),
        (lambda turns: [*turns, turns[0] | {"text": f"{turns[1]['speaker']}: Hm."}], "one speaker's words"),
    ],
)
def test_a_story_that_loops_or_mixes_its_speakers_is_asked_for_again(tmp_path, change, complaint):
    (story,), _, server = run(tmp_path, reworded(change), stories=1)
    assert complaint in prompt_of(server.bodies[1]) and len(story.turns) == len(story.speakers) + 3


def test_a_turn_holds_neither_its_speakers_name_nor_escape_bytes(tmp_path):
    def labelled(turns):
        return [t | {"text": f"{t['speaker']}: **{t['speaker']}:** \x1b[31m{t['text']}"} for t in turns]

    (story,), _, server = run(tmp_path, reworded(labelled), stories=1)
    assert story.turns[0].text == scripted_models.PADDING and steps(server)["write"] == 1


def test_two_sets_join_and_a_repeated_one_says_so(tmp_path):
    with serve(crew()) as server:
        for name, seed in (("one", 0), ("one", 0), ("two", 1), ("again", 0)):
            generate(settings(tmp_path, server, seed=seed), tmp_path / name)
    notes = {name: read_json(tmp_path / name / "manifest.json")["notes"] for name in ("one", "two", "again")}
    assert notes["one"] == notes["two"] == []
    assert f"repeat those written to {tmp_path / 'one'}," in notes["again"][0]
    joined = load_together([str(tmp_path / "one"), str(tmp_path / "two")])
    assert (len({story.id for story in joined}), len({story.pair for story in joined})) == (4, 2)
    with pytest.raises(InputError, match="is in both"):
        load_together([str(tmp_path / "one"), str(tmp_path / "again")])


def test_a_run_with_bare_ids_resumes_under_them(tmp_path):
    path = tmp_path / "run" / "stories.jsonl"
    with serve(crew()) as server:
        generate(settings(tmp_path, server, stories=3), path.parent)
        bare = [row | {key: plan_id(row[key]) for key in ("id", "pair")} for row in read_rows(path)]
        write_rows(path, bare)
        generate(settings(tmp_path, server, stories=4), path.parent)
    *earlier, twin = read_rows(path)
    assert earlier == bare and (twin["id"], twin["pair"]) == ("s0002b", "s0002")


def test_a_resumed_run_keeps_statements_in_the_splits_of_its_stories(tmp_path):
    path, splits = tmp_path / "run" / "stories.jsonl", {"train": 1, "test": 1}
    with serve(crew()) as server:
        generate(settings(tmp_path, server, stories=4, splits=splits), path.parent)
        other = {"train": "test", "test": "train"}
        write_rows(path, [row | {"split": other[row["split"]]} for row in read_rows(path)])
        generate(settings(tmp_path, server, stories=12, splits=splits), path.parent)
    stories = load_stories(str(path))
    used = {(value.statement, story.split) for story in stories for value in story.values}
    assert len(stories) == 12 and len(used) == len(dict(used))


def test_a_second_language_is_not_dropped_in_silence():
    languages = ["--language", "zh", "--language", "th"]
    done = cqgen("generate", "--stories", 2, *languages, "--checker", "batch:c", "--dry-run")
    assert "Estimate for 4 stories" in done.stdout
