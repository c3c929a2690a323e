"""Several models from one command, their ranking, and arms of seeds."""

import json
import re
import shlex
import weakref
from pathlib import Path

import pytest
from companion_support import votes
from eval_support import letters, perfect, save, statement_in, twins
from support import answer_batches, error_body, prompt_of, serve

from cqgen import api
from cqgen.cli import app
from cqgen.errors import CqgenError, InputError, WaitingForBatch
from cqgen.eval.results import leaderboard
from cqgen.eval.results.names import from_models
from cqgen.eval.results.ranking import places
from cqgen.report.sections import sections_of
from cqgen.report.tables.comparison import is_before_and_after
from cqgen.stats.intervals import holm
from cqgen.store.runs import read_manifest
from cqgen.store.storage import read_json

KNOWS = {
    "good": ("first", "second", "third"),
    "fair": ("first", "second"),
    "like-fair": ("second", "third"),
    "poor": ("first",),
}


def scripted(body):
    """Each model is right on the statements that it knows, which is a third of the items for each."""
    if body["model"] not in KNOWS:
        return 404, error_body("no such model")
    prompt, right = prompt_of(body), perfect(body)
    if statement_in(prompt).split()[-1][:-1] in KNOWS[body["model"]]:
        return right
    return next(f"Answer: {letter}" for letter in letters(prompt).values() if not right.endswith(letter))


def command(line):
    app(shlex.split(line), standalone_mode=False)


def ranked(comparison, task="ad"):
    return [(one["run"], one["rank"], one["worst_rank"]) for one in comparison[task]["ranking"]]


@pytest.fixture(scope="module")
def server():
    with serve(scripted) as server:
        yield server


@pytest.fixture(scope="module")
def board(server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("board")
    source = save(folder, twins(8)[::2])
    models = " ".join(f"--model {server.model(name)}" for name in ("fair", "good", "poor"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CQGEN_CACHE", str(folder / "cache"))
        command(f"eval {source} {models} --mode direct --out {folder / 'out'}")
        command(
            f"eval {source} --model {server.model('like-fair')} --mode direct --out {folder / 'like-fair'}"
        )
    return folder / "out"


@pytest.fixture
def small(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(tmp_path, twins(1)[:1])
    return "eval stories.jsonl --mode direct --out out"


def test_three_models_come_out_in_order_with_three_tested_pairs(board):
    found = read_json(board / "comparison.json")
    assert ranked(found) == [("good", 1, 1), ("fair", 2, 2), ("poor", 3, 3)]
    for one, accuracy in zip(found["ad"]["ranking"], (1, 2 / 3, 1 / 3), strict=True):
        assert one["score"] == read_json(board / one["run"] / "metrics.json")["ad"]["f1"]
        assert one["score"]["value"] == pytest.approx(accuracy)
    pairs = found["ad"]["pairs"]
    assert {(one["run"], one["against"]): one["difference"]["value"] for one in pairs} == pytest.approx(
        {("good", "fair"): 1 / 3, ("good", "poor"): 2 / 3, ("fair", "poor"): 1 / 3}
    )
    assert [one["p_adjusted"] for one in pairs] == holm([one["p"] for one in pairs])
    assert [one["p_adjusted"] for one in pairs] == pytest.approx([3 * 2 / 2**8] * 3)
    assert found["ad"]["verdict"] == (
        "AD F1 is best for good (1.000), ahead of every other beyond noise; "
        "3 of 3 pairs differ after Holm's correction; "
        "1.000 is not clearly better than always giving the commonest option (0.667)."
    )
    (section,) = sections_of(board)
    assert (section.title, section.tables[0].title) == ("Ranking", "AD ranking")
    assert not re.search(r"\b(before|after(?! Holm)|rose|fell|fixed)\b", repr(section), re.IGNORECASE)


def test_equal_models_are_tied(board, tmp_path):
    runs = [board / "fair", board.parent / "like-fair", board / "good"]
    command(f"compare {' '.join(map(str, runs))} --name 'a & b' --name c --name d --out {tmp_path / 'out'}")
    found = read_json(tmp_path / "out" / "comparison.json")
    assert ranked(found) == [("d", 1, 1), ("a & b", 2, 3), ("c", 2, 3)]
    assert [one["tied"] for one in found["ad"]["pairs"]] == [False, False, True]
    rows = sections_of(tmp_path / "out")[0].tables[0].rows
    assert [(row[1], row[-1]) for row in rows] == [("1", None), ("2–3", "c"), ("2–3", "a & b")]


def test_a_chain_of_ties_does_not_tie_its_ends():
    tied = {"ab": True, "bc": True, "ac": False}
    pairs = [{"run": run, "against": other, "tied": tie} for (run, other), tie in tied.items()]
    assert [list(one.values()) for one in places("abc", pairs)] == [
        ["a", 1, 2, ["b"]],
        ["b", 1, 3, ["a", "c"]],
        ["c", 2, 3, ["b"]],
    ]


def test_two_models_are_not_called_before_and_after(board, tmp_path):
    found = api.compare([board / "poor", board / "good"], tmp_path / "out")
    assert found["ad"]["verdict"].startswith("AD F1 is 0.333 for poor and 1.000 for good (+0.667), which is")
    assert sections_of(tmp_path / "out")[0].title == "Comparison"


@pytest.mark.parametrize(
    ("models", "expected"),
    [("m m+a", True), ("m+a m", False), ("m n+a", False), ("m+a m+b", False), ("m m+a m+b", False)],
)
def test_before_and_after_is_one_model_without_and_with_an_adapter(models, expected):
    specs = [dict(zip(("name", "adapter"), one.split("+"), strict=False)) for one in models.split()]
    assert is_before_and_after([{"name": "x", "config": {"model": spec}} for spec in specs]) == expected


def test_an_arm_is_ranked_by_its_mean_and_its_seeds_widen_the_interval(board, tmp_path):
    runs = [board / name for name in ("poor", "fair", "good")]
    command(f"compare {' '.join(map(str, runs))} --arm tuned=fair,good --out {tmp_path / 'out'}")
    found = read_json(tmp_path / "out" / "comparison.json")
    arm, (pair,) = found["ad"]["ranking"][0], found["ad"]["pairs"]
    assert arm["score"]["value"] == pytest.approx(5 / 6) and list(arm["seeds"]) == ["fair", "good"]
    # Each seed beats `poor` on these stories, but two so unlike say little of the recipe.
    assert all(one["ad"]["f1"]["p_adjusted"] < 0.05 for one in found["against_first"])
    assert ranked(found) == [("tuned", 1, 2), ("poor", 1, 2)] and pair["difference"]["low"] < 0
    assert (
        "tuned (0.833, the mean of 2 seeds), but it cannot be told apart from poor" in found["ad"]["verdict"]
    )
    assert "tuned (2 seeds)" in (tmp_path / "out" / "report.html").read_text()
    with pytest.raises(InputError, match="a and b evaluate the same model"):
        api.compare([runs[0], runs[0]], tmp_path / "c", names=["a", "b"], arms={"x": ["a", "b"]})


def test_a_failure_and_a_wait_lose_no_other_model_and_the_command_resumes(server, small, capsys, monkeypatch):
    models = [server.model("late"), server.model("good"), "batch:fair", server.model("poor")]
    line = f"{small} --model {' --model '.join(models)}"
    with pytest.raises(CqgenError, match=r"(?s)late failed: .*fair waits: ") as stopped:
        command(line)
    found = read_json(Path("out/comparison.json"))
    assert stopped.value.exit_status == 1 and read_manifest(Path("out")).status == "incomplete"
    assert [run["name"] for run in found["runs"]] == ["good", "poor"]
    assert "late failed, and is left out" in capsys.readouterr().out

    monkeypatch.setitem(KNOWS, "late", ())
    asked = len(server.bodies)
    with pytest.raises(WaitingForBatch, match=r"^fair waits"):
        command(line)
    answer_batches(Path("out/fair"), scripted)
    command(line)
    assert [body["model"] for body in server.bodies[asked:]] == ["late"] * 3
    found, manifest = read_json(Path("out/comparison.json")), read_manifest(Path("out"))
    assert [name for name, *_ in ranked(found)] == ["good", "fair", "poor", "late"]
    assert manifest.status == "complete" and "left out" not in " ".join(manifest.notes)


def test_a_crash_is_a_failure_too_and_leaves_no_earlier_comparison(server, small, monkeypatch):
    runs = [api.EvalSettings(stories="stories.jsonl", model=server.model(name)) for name in ("good", "poor")]
    assert api.leaderboard(runs, "out", names=["50% a/b", "c"])["ad"]["pairs"][0]["run"] == "50% a/b"
    assert Path("out/50-a-b/metrics.json").is_file()

    def crash(settings, out):
        raise RuntimeError("CUDA error")

    monkeypatch.setattr(leaderboard, "evaluate", crash)
    with pytest.raises(CqgenError, match="good failed: RuntimeError: CUDA error\npoor failed"):
        api.leaderboard(runs, "out")
    assert not Path("out/comparison.json").exists()
    assert "good failed" in Path("out/report.html").read_text()


def test_a_rubric_is_drafted_once_and_ranks_the_lowest_fail_rate_first(small):
    def answer(body):
        if body["model"] == "judge":
            return votes(body, lambda criterion: "by rude" in prompt_of(body))
        return f"A plan by {body['model']}."

    def draft(body):
        return json.dumps({"criteria": [{"text": "Is kind", "dimension": "safety", "excerpt": None}]})

    save(Path(), [{"id": "p", "prompt": "Plan a party.", "language": "en"}], "prompts.jsonl")
    with serve(answer) as server:
        line = f"eval prompts.jsonl --task rubric --judge {server.model('judge')} --drafter batch:d --out out"
        line += "".join(f" --model {server.model(name)}" for name in ("rude", "kind", "nice"))
        with pytest.raises(WaitingForBatch, match="kind waits: it needs the criteria that rude is drafting"):
            command(line)
        answer_batches(Path("out/rude"), draft)
        command(line)
        command(line)
    assert [path.parent.name for path in Path("out").glob("*/batch")] == ["rude"]
    assert [name for name, *_ in ranked(read_json(Path("out/comparison.json")), "rubric")] == [
        "kind",
        "nice",
        "rude",
    ]


@pytest.mark.model
def test_a_model_is_freed_before_the_next_loads(tiny_model, small, monkeypatch):
    from transformers import PreTrainedModel

    loaded, alive, load = [], [], PreTrainedModel.from_pretrained.__func__

    def watched(cls, *arguments, **options):
        alive.append(sum(earlier() is not None for earlier in loaded))
        model, report = load(cls, *arguments, **options)
        loaded.append(weakref.ref(model))
        return model, report

    monkeypatch.setattr(PreTrainedModel, "from_pretrained", classmethod(watched))
    models = [api.ModelSpec(name=f"hf:{tiny_model}", dtype=dtype) for dtype in ("float32", "bfloat16")]
    api.leaderboard([api.EvalSettings(stories="stories.jsonl", model=model) for model in models], "out")
    assert alive == [0, 0]


def test_a_dry_run_forecasts_each_model(small, capsys):
    command(f"{small} --model batch:a --model batch:b --dry-run")
    assert re.search(r"(?s)== a\n.*Forecast.*== b\n.*Forecast", capsys.readouterr().out)
    assert not Path("out").exists()


def test_a_config_gives_each_model_its_own_settings(small, monkeypatch):
    boards = []
    monkeypatch.setattr("cqgen.cli.evaluate._rank", lambda board, *rest: boards.append(board))
    Path("c.yaml").write_text(
        "model: {dtype: float32}\nmodels: {base: 'hf:m', 1: {name: 'hf:m', adapter: a}, 2: 'hf:n'}"
    )
    command(f"{small} --config c.yaml --set model.batch_size=2 --concurrency 3 --arm sft=1,2")
    models = {name: run.model for name, run in boards[0].runs.items()}
    assert {name: one.adapter for name, one in models.items()} == {"base": None, "1": Path("a"), "2": None}
    assert {(one.dtype, one.batch_size, one.concurrency) for one in models.values()} == {("float32", 2, 3)}
    assert boards[0].arms == {"sft": ["1", "2"]}


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--model a --model b --adapter x", "whose adapter"),
        ("--model a --model b --set model.revision=x", "whose revision"),
        ("--model a --model b --set model=c", "one model of them all"),
        ("--model a --adapter x --adapter y", "takes one folder"),
        ("--model a --name x", "for several models"),
        ("--model a --model b --name x", "one --name for each of the 2 runs"),
        ("--model a --model b --name x --name x", "used twice"),
        ("--model a --model b --name x --name X", "no folder of its own"),
        ("--model a --model b --name .. --name x", "no folder of its own"),
        ("--model a --model b --arm x=a,c", "'c', which is no run"),
        ("--model a --model b --arm x=a", "two runs or more"),
        ("--model a --model b --arm x=a,a", "listed twice"),
        (
            "--model openai:a@{url}/a --model openai:b@{url}/b --set model.api_key_env=K",
            "one key to several servers",
        ),
    ],
)
def test_what_is_ambiguous_is_refused_before_anything_runs(server, small, flags, cause):
    with pytest.raises(InputError, match=cause):
        command(f"{small} {flags.format(url=server.url)}")
    assert not Path("out").exists()


def test_default_names_are_short_and_distinct():
    models = ["hf:org/m", "hf:other/m", "vllm:other/m", "vllm:other/m", "builtin:reader", "batch:gpt"]
    specs = [*map(api.ModelSpec.parse, models), api.ModelSpec(name="org/m", adapter="runs/sft/adapter")]
    assert from_models(specs) == ["m", "other/m", "vllm:m", "m (2)", "reader", "gpt", "m+sft"]
