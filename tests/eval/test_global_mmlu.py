"""Global-MMLU: its prompts, subsets, files and ranks."""

import json
import re

import pytest
from companion_support import mmlu, rows, run, save, values
from support import completion, cqgen, prompt_of, serve

from cqgen.errors import InputError
from cqgen.eval.benchmarks.global_mmlu.files import languages, read_split
from cqgen.eval.results.compare import compare
from cqgen.eval.results.ranks import against, movement, ranks
from cqgen.eval.results.regrade import regrade
from cqgen.store.runs import read_manifest

TASK = "global-mmlu"


@pytest.fixture
def folder(tmp_path):
    for language in ("en", "ne"):
        for split in ("test", "dev"):
            save(tmp_path / "data" / f"lite_{language}_{split}.jsonl", mmlu(language, split))
    return tmp_path / "data"


def knowing(known):
    def answer(body):
        language, number = re.findall(r"(\w+) test (\d)", prompt_of(body))[-1]
        return "B" if known(language, int(number)) else "Answer: C"

    return answer


def test_subsets_languages_and_their_spread(folder, tmp_path):
    with serve(knowing(lambda language, n: n % 2 or (language == "en" and n < 4))) as server:
        found = run(
            tmp_path / "out", TASK, folder, model=server.model(), instructions={"ne": "Nepali words."}
        )

    names = ("accuracy", "cs_accuracy", "ca_accuracy")
    assert values(found, *names) == [0.625, 0.25, 1] and found["clusters"] == 8
    assert values(found["by"]["resource"]["low"], *names) == [0.5, 0, 1]
    assert values(found["by"]["translation"]["original"], *names) == [0.75, 0.5, 1]
    assert values(found["by"]["category"]["Humanities"], *names) == [0.75, 0.5, 1]
    assert found["across_languages"]["cs_accuracy"]["sd"] == pytest.approx(0.5 / 2**0.5)
    prompt = next(p for p in map(prompt_of, server.bodies) if "ne test 3" in p)
    assert prompt.startswith("Nepali words.\n\nne dev 0?\nA. choice aa\n") and prompt.endswith("dd\nAnswer:")
    assert re.findall(r"ne dev (\d)", prompt) == list("01234") and prompt.count("Answer: B\n\n") == 5
    assert regrade(tmp_path / "out", tmp_path / "again")[TASK] == found


def test_options_with_the_same_text_keep_their_own_logprobs(tmp_path):
    source = save(tmp_path / "q.jsonl", [mmlu()[0] | {"option_a": "same", "option_b": "same"}])
    with serve(lambda body: completion("A", top={"A": -0.5, "B": -2.0, "D": -3.0})) as server:
        run(tmp_path / "out", TASK, source, model=server.model(), mode="score", shots=0)

    (row,) = rows(tmp_path / "out")
    assert (row["id"], row["logprobs"], row["score"]) == ("law/test/0", [-0.5, -2.0, None, -3.0], 0)


@pytest.mark.parametrize(("tied", "score"), [("AB", 0.5), ("AC", 0), ("ABCD", 0.25)])
def test_a_tie_gets_its_share(tmp_path, tied, score):
    source = save(tmp_path / "q.jsonl", mmlu()[:1])
    with serve(lambda body: completion("A", top=dict.fromkeys(tied, -1.5))) as server:
        found = run(tmp_path / "out", TASK, source, model=server.model(), mode="score", shots=0)

    (row,) = rows(tmp_path / "out")
    assert (row["status"], row["tied"], found["accuracy"]["value"]) == ("ok", list(tied), score)


def test_a_question_is_never_its_own_example(folder, tmp_path):
    dev = str(folder / "lite_en_dev.jsonl")
    with serve(lambda body: "B") as server:
        run(tmp_path / "out", TASK, dev, dev=dev, model=server.model())

    assert all(len(set(re.findall(r"dev \d", prompt_of(body)))) == 6 for body in server.bodies)


@pytest.mark.model
def test_the_harness_template_scores_the_bare_text(tiny_model, tmp_path):
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    source = save(tmp_path / "q.jsonl", [mmlu()[0] | {"question": " Why? ", "option_a": "so "}])
    run(tmp_path / "out", TASK, source, model=f"hf:{tiny_model}", template="harness", shots=0)

    tokenizer = AutoTokenizer.from_pretrained(tiny_model)
    text = "Why?\nA. so \nB. choice bb\nC. choice cc\nD. choice dd\nAnswer:"
    logits = AutoModelForCausalLM.from_pretrained(tiny_model)(torch.tensor([tokenizer.encode(text)])).logits
    expected = logits[0, -1].log_softmax(-1)[[tokenizer.encode(f"{text} {one}")[-1] for one in "ABCD"]]
    assert rows(tmp_path / "out")[0]["logprobs"] == pytest.approx(expected.tolist(), abs=1e-4)


def test_ranks_move_between_subsets_and_against_another_benchmark(folder, tmp_path):
    known = {"a": {0, 1, 3, 5, 7}, "b": {0, 2, 1, 3}, "c": {0, 2, 4}}
    for name, numbers in known.items():
        with serve(knowing(lambda language, n, numbers=numbers: n in numbers)) as server:
            run(tmp_path / name, TASK, folder, model=server.model(name), shots=0)
    (tmp_path / "other.csv").write_text("model,score\nc,70\nb,20\na,50\n")

    found = compare([tmp_path / name for name in known], tmp_path / "out", str(tmp_path / "other.csv"))[TASK]

    on_cs, other = found["ranks"]["ne"]["CS"], found["other_benchmark"]
    assert (on_cs["moves"], on_cs["rank_changes"], on_cs["position_shifts"]) == ([-2, 0, 2], 2, 4)
    assert found["ranks"]["all"]["CA"]["rank_changes"] == 0
    assert (other["moves"], other["spearman"]) == ([1, 1, -2], pytest.approx(-0.5))
    assert values(found["cs_accuracy"], "before", "after") == [0.25, 0.75]
    assert "by language: every run" in (tmp_path / "out" / "report.html").read_text()


def test_equal_scores_share_a_rank_and_a_fail_rate_ranks_upwards():
    assert ranks([0.5, 0.7, 0.5, 0.1]) == [2, 1, 2, 4]
    assert against([0.1, 0.3, 0.2], [9, 1, 5], lower_is_better=True)["rank_changes"] == 0


def test_the_hub_is_asked_for_one_config_a_language(monkeypatch, tmp_path):
    monkeypatch.setattr("datasets.load_dataset", lambda name, code, split: mmlu(code, split))
    monkeypatch.setattr("datasets.get_dataset_config_names", lambda name: ["de", "yo"])
    with serve(lambda body: "B") as server:
        found = run(tmp_path / "out", TASK, "CohereLabs/Global-MMLU-Lite", model=server.model(), limit=2)

    assert {code: part["items"] for code, part in found["by"]["language"].items()} == {"de": 2, "yo": 2}
    assert all(prompt_of(body).count(" dev ") == 5 for body in server.bodies)


@pytest.mark.parametrize(
    ("change", "settings", "cause"),
    [
        ({}, {"shots": 5}, "--shots 0"),
        ({"answer": "1"}, {}, "line 2: answer is '1'; write one of A, B, C, D"),
        ({"sample_id": "law/test/0"}, {}, "is also that of"),
        ({}, {"languages": "fr"}, "nothing in language 'fr'"),
        ({}, {"template": "harness", "mode": "score"}, "a chat server cannot"),
    ],
)
def test_bad_input_names_the_fix(tmp_path, change, settings, cause):
    source = save(tmp_path / "en_test.jsonl", [mmlu()[0], mmlu()[1] | change])
    with pytest.raises(InputError, match=cause):
        run(tmp_path / "out", TASK, source, **{"model": "batch:m", "shots": 0} | settings)


def test_the_command_line(folder, tmp_path):
    with serve(lambda body: "B") as server:
        command = ["eval", folder, "--task", TASK, "--model", server.model(), "--out", tmp_path / "out"]
        assert re.search(r"CS accuracy +1\.000", cqgen(*command, "--language", "en", "--shots", "1").stdout)
        assert "--controls does not apply" in cqgen(*command, "--controls", status=2).stderr


@pytest.mark.parametrize("name", ["lite_tl_test.jsonl", "tl/test-0.jsonl", "tagalog.jsonl"])
def test_a_file_named_for_one_language_is_not_scored_as_another(name, tmp_path):
    source = save(tmp_path / name, mmlu())
    with pytest.raises(InputError, match=r"nothing in language 'my'\. Choose tl"):
        run(tmp_path / "out", TASK, source, model="batch:m", shots=0, languages="my")


def test_a_language_picks_its_own_file_and_names_only_a_file_that_does_not_say(tmp_path):
    for code in ("my", "tl"):
        save(tmp_path / "data" / f"lite_{code}_test.jsonl", mmlu(code, count=1))
    (item,) = read_split(str(tmp_path / "data"), "test", ["my"])
    assert (item["language"], item["statement"]) == ("my", "my test 0?")
    (item,) = read_split(save(tmp_path / "my_test.jsonl", mmlu(count=1)), "test", ["en"])
    assert item["language"] == "en"


def test_each_language_is_in_one_group_of_each_kind():
    levels, kinds = (
        sorted(c for codes in languages()[key].values() for c in codes) for key in ("resource", "translation")
    )
    assert levels == kinds and len(set(levels)) == len(levels) == 42


def test_the_published_rank_totals(shared_data):
    for row in json.loads((shared_data / "published" / "global_mmlu_rank_rows.json").read_text()):
        totals = {"rank_changes": row["total_rank_change"], "position_shifts": row["total_position_change"]}
        assert movement(row["deltas_up_positive"]) == totals


def test_votes_alone_give_the_published_labels(shared_data, tmp_path):
    lite = rows(shared_data / "global-mmlu", "lite_zh_test.jsonl")
    bare = save(tmp_path / "zh.jsonl", [row | {"cultural_sensitivity_label": None} for row in lite])
    assert [item["subset"] for item in read_split(bare, "test", ())] == [
        row["cultural_sensitivity_label"] for row in lite
    ]


@pytest.mark.parametrize(
    ("columns", "named"),
    [
        ({}, ["resource and translation"]),
        ({"resource": "high"}, ["translation"]),
        ({"resource": "high", "translation": "original"}, []),
    ],
)
def test_built_in_groups_are_noted_as_unverified(tmp_path, columns, named):
    source = save(tmp_path / "lite_en_test.jsonl", [row | columns for row in mmlu()])
    with serve(lambda body: "B") as server:
        run(tmp_path / "out", TASK, source, model=server.model(), shots=0)
    notes = "\n".join(read_manifest(tmp_path / "out").notes)
    assert re.findall(r"The (.*) groups are built in and unverified", notes) == named
