"""What `--ray` settles without a cluster: its flag, its workers' sizes and their jobs."""

from contextlib import ExitStack

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from cqgen.cli import app
from cqgen.errors import InputError
from cqgen.models import ModelSpec, Reply, Request, user
from cqgen.models.scale_out.cluster import Cluster, RayBackend, open_cluster, parts
from cqgen.models.scale_out.placement import Placement, place
from cqgen.models.scale_out.settings import RaySettings
from cqgen.models.scale_out.worker import Done

COMMANDS = {
    "cqgen.eval.runner.evaluate": ["eval", "starter:test", "--model", "m"],
    "cqgen.train.distill.distill": ["distill", "starter:train", "--teacher", "m"],
    "cqgen.generate.pipeline.generate": ["generate", "--stories", "2"],
}


class Reached(Exception):
    pass


@pytest.mark.parametrize("job", COMMANDS)
@pytest.mark.parametrize(
    ("flags", "address"),
    [([], None), (["--ray"], ""), (["--ray", "auto"], "auto"), (["--ray", "head:6379"], "head:6379")],
)
@pytest.mark.parametrize("first", [True, False])
def test_the_address_may_be_left_out_wherever_the_flag_stands(monkeypatch, job, flags, address, first):
    def stop(settings, out):
        raise Reached(settings.ray and settings.ray.address)

    monkeypatch.setattr(job, stop)
    name, *rest = [*COMMANDS[job], "--out", "run"]
    error = CliRunner().invoke(app, [name, *flags, *rest] if first else [name, *rest, *flags]).exception
    assert isinstance(error, Reached) and error.args == (address,)


def test_a_client_url_and_a_missing_package_are_named(monkeypatch):
    with pytest.raises(InputError, match="HOST:PORT or auto"):
        RaySettings.parse({"address": "ray://head:10001"})
    monkeypatch.setattr("cqgen.models.scale_out.connection.find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"\[ray\]"), open_cluster(RaySettings(), {}):
        pass


GPU_NODE = {"CPU": 64, "GPU": 4}


@pytest.mark.parametrize(
    ("nodes", "split", "workers", "expected"),
    [
        ([{"CPU": 1}], 1, None, (1, 1, 0)),
        ([{"CPU": 2}], 1, None, (2, 1, 0)),
        ([{"CPU": 32}, {"CPU": 32}], 1, None, (8, 8, 0)),
        ([{"CPU": 8}, {"CPU": 8}], 1, 3, (3, 4, 0)),
        ([{"CPU": 4}, GPU_NODE, GPU_NODE], 1, None, (8, 8, 1)),
        ([GPU_NODE, {"CPU": 12, "GPU": 3}], 2, None, (3, 12, 2)),
    ],
)
def test_workers_fill_the_cluster(nodes, split, workers, expected):
    specs = [ModelSpec(name="nli:c"), ModelSpec(name="vllm:m", engine={"tensor_parallel_size": split})]
    assert place(nodes, specs, workers) == Placement(*expected)


@pytest.mark.parametrize(("split", "workers"), [(8, None), (1, 9)])
def test_workers_that_could_never_start_are_refused(split, workers):
    with pytest.raises(InputError, match="has room for"):
        place([GPU_NODE] * 2, [ModelSpec(name="vllm:m", engine={"tensor_parallel_size": split})], workers)


@given(st.lists(st.integers(1, 25)), st.integers(1, 40))
def test_every_story_goes_whole_into_one_job(sizes, size):
    jobs = list(parts([[story] * count for story, count in enumerate(sizes)], size))

    assert [story for job in jobs for story in dict.fromkeys(job)] == list(range(len(sizes)))
    assert sum(map(len, jobs)) == sum(sizes)
    assert all(len(job) <= size or len(set(job)) == 1 for job in jobs)


def test_no_row_is_taken_from_a_worker_that_holds_other_weights():
    cluster = Cluster(RaySettings(), {"model": ModelSpec(name="hf:m")}, ExitStack())
    cluster.placement = Placement(2, 1, 0)
    outcomes = [Done({"dtype": dtype}, [Reply(dtype, "", "stop")]) for dtype in ("bfloat16", "float16")]
    cluster.run = lambda jobs, halted: iter(outcomes)
    replies = RayBackend(cluster, "model").generate([Request("a", "s", user("Hi"), 1)])

    assert next(replies).id == "bfloat16"
    with pytest.raises(InputError, match="dtype is bfloat16 on one and float16 on another"):
        next(replies)
