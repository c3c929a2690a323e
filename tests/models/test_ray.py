"""A real Ray cluster gives the rows of one process."""

import ipaddress
import os
from contextlib import suppress

import psutil
import pytest
from scripted_models import crew, survey
from support import cqgen, serve
from training_support import story, story_file

from cqgen import api
from cqgen.models.local.transformers import TransformersBackend
from cqgen.models.scale_out.cluster import Cluster
from cqgen.models.scale_out.connection import connected
from cqgen.store.storage import read_json, read_rows

pytestmark = [pytest.mark.model, pytest.mark.ray]

FLOATS = ("logprobs", "label_mass")


@pytest.fixture(scope="module", autouse=True)
def cluster():
    with pytest.MonkeyPatch.context() as patch:
        # Ray's workers otherwise yield to every other process, and starve beside another test suite.
        patch.setenv("RAY_worker_niceness", "0")
        with connected("local"):
            yield


def processes(name):
    found = []
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            found += [child] if name in " ".join(child.cmdline()) else []
    return found


@pytest.fixture
def both(tmp_path, monkeypatch):
    """Run a job here and then on Ray, with caches of their own. On Ray, no weights may load here."""

    def run(job, shape, workers, **settings):
        for name, ray in (("here", None), ("ray", {"workers": workers})):
            monkeypatch.setenv("CQGEN_CACHE", str(tmp_path / f"{name}-cache"))
            if ray:
                monkeypatch.setattr(TransformersBackend, "_model", None)
            job(shape(**settings, ray=ray), tmp_path / name)
        return tmp_path / "here", tmp_path / "ray"

    return run


def rows(folder, name):
    found = sorted(read_rows(folder / name), key=lambda row: row["id"])
    assert len({row["id"] for row in found}) == len(found) > 0
    return found


def test_evaluation_gives_the_same_rows_when_a_worker_is_killed(both, tmp_path, tiny_model, monkeypatch):
    jobs, killed, run = [], [], Cluster.run

    def run_and_kill(self, given, halted):
        given = list(given)
        jobs.extend(given)
        for done in run(self, given, halted):
            if done.results and not killed:
                workers = processes("ray::MapWorker")
                assert len(workers) == 2
                # The other worker has the second story, and is the one that is busy.
                killed.append(max(workers, key=lambda worker: ".submit" in " ".join(worker.cmdline())))
                killed[0].kill()
            yield done

    monkeypatch.setattr(Cluster, "run", run_and_kill)
    settings = {
        "stories": str(story_file(tmp_path / "stories.jsonl", [story(n) for n in range(24)])),
        "model": {"name": f"hf:{tiny_model}", "batch_size": 3},
        "tasks": ["ad", "vs"],
        "max_tokens": 3,
    }
    here, there = both(api.evaluate, api.EvalSettings, 2, **settings)

    assert killed and not killed[0].is_running()
    for ours, theirs in zip(*(rows(f, "predictions.jsonl") for f in (here, there)), strict=True):
        assert theirs == ours | {key: pytest.approx(ours[key], abs=1e-4) for key in ours if key in FLOATS}
    assert all(len(s.questions) == 2 for job in jobs if job.verb == "score" for s in job.requests)
    manifests = [read_json(folder / "manifest.json") for folder in (here, there)]
    assert manifests[0]["models"] == manifests[1]["models"]

    # It goes on without Ray as the same run, and needs no model to do so.
    assert api.evaluate(api.EvalSettings(**settings), there)["ad"]["items"] == 48


def test_distillation_samples_the_same_replies(both, tmp_path, tiny_model):
    stories = str(story_file(tmp_path / "stories.jsonl", [story(n) for n in range(4)]))
    here, there = both(
        api.distill,
        api.DistillSettings,
        1,
        stories=stories,
        teacher=f"hf:{tiny_model}",
        max_tokens=3,
        attempts=2,
    )

    assert rows(here, "rejected.jsonl") == rows(there, "rejected.jsonl")
    assert len({row["reply"] for row in rows(there, "rejected.jsonl")}) == 16


def test_generation_keeps_its_workers_from_wave_to_wave(both, tmp_path, tiny_model, monkeypatch, capsys):
    streams, waves, run = set(), [], Cluster.run

    def watched(self, jobs, halted):
        for done in run(self, jobs, halted):
            streams.add(self._stream)
            yield done
        waves.append(1)

    monkeypatch.setattr(Cluster, "run", watched)
    sizes = {
        "stories": 2,
        "values_per_story": 1,
        "words": [40, 80],
        "candidates": 2,
        "repairs": 1,
        "votes": 1,
    }
    with serve(crew()) as server:
        # Left open, the dtype may be bfloat16 here. A worker's CPU is unknown, so it takes float32.
        models = {"writer": {"name": f"hf:{tiny_model}", "dtype": "float32"}, "checker": server.model()}
        here, there = both(
            api.generate, api.GenerateSettings, 1, values=str(survey(tmp_path)), **models, **sizes
        )

    for name in ("stories.jsonl", "history.jsonl"):
        assert rows(here, name) == rows(there, name)
    assert len(streams) == 1 and len(waves) > 2
    assert "has no engine to put on Ray" in capsys.readouterr().err


def test_the_command_joins_a_cluster_by_its_address_and_leaves_it_running(tmp_path, tiny_model):
    import ray

    stories = story_file(tmp_path / "stories.jsonl", [story(n) for n in range(2)])
    options = ["--ray", ray.get_runtime_context().gcs_address, "--set", "ray.workers=1"]
    before = set(ray._private.state.actors())
    # The variable keeps the command on loopback, where the cluster listens.
    environment = os.environ | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    cqgen(
        "eval", stories, "--model", f"hf:{tiny_model}", *options, "--out", tmp_path / "run", env=environment
    )

    assert read_json(tmp_path / "run" / "metrics.json")["ad"]["status"]["ok"] == 4
    started = [actor for key, actor in ray._private.state.actors().items() if key not in before]
    assert [actor["State"] for actor in started if "MapWorker" in actor["ActorClassName"]] == ["DEAD"]


def test_a_workers_error_reaches_the_user_as_it_would_here(tmp_path):
    (tmp_path / "empty").mkdir()
    settings = api.EvalSettings(
        stories="starter:test", model=f"vllm:{tmp_path / 'empty'}", ray={"workers": 1}
    )

    with pytest.raises(api.InputError, match=r"vLLM is not installed|has no config.json"):
        api.evaluate(settings, tmp_path / "run")


def test_a_local_cluster_listens_on_loopback_and_has_no_process_that_reports_usage():
    assert processes("raylet") and not processes("dashboard/dashboard.py")
    listening = [
        ipaddress.ip_address(socket.laddr.ip.removeprefix("::ffff:"))
        for process in processes("ray")
        for socket in sockets_of(process)
        if socket.status == psutil.CONN_LISTEN
    ]
    assert listening and all(address.is_loopback for address in listening)


def sockets_of(process):
    with suppress(psutil.NoSuchProcess):
        return process.net_connections()
    return []
