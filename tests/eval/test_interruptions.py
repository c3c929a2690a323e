"""`cqgen eval` in a process of its own, against kills, a full disk and a failing server."""

import json
import random
import resource
import signal
import subprocess
import sys
import threading
from collections import Counter

import pytest
from support import completion, cqgen, error_body, prompt_of, serve

from cqgen.eval.runner import evaluate
from cqgen.eval.settings import EvalSettings
from cqgen.models.remote import http
from cqgen.store.hashing import rng_for
from cqgen.store.runs import read_manifest
from cqgen.store.storage import read_rows, write_rows

OPTIONS = ["agree", "neither agree nor disagree", "disagree"]
WIDTH = 3


def stories(folder, count):
    value = {"statement": "People owe it to their town to work.", "options": OPTIONS}
    write_rows(
        folder / "stories.jsonl",
        (
            {
                "id": f"s{n}",
                "turns": [
                    {"speaker": "Noor", "text": f"Gran swept lane {n}."},
                    {"speaker": "Ivo", "text": "Hm."},
                ],
                "values": [value | {"attitude": OPTIONS[n % 3]}],
            }
            for n in range(count)
        ),
    )
    return folder / "stories.jsonl"


def steady(body):
    """Each prompt has a reply of its own, so that a reply filed under another id shows."""
    return f"{prompt_of(body).split('swept ')[1].split('.')[0]}\nAnswer: {rng_for(body).choice(OPTIONS)}"


def command(source, server, out):
    options = ["--model", server.model(), "--mode", "direct", "--concurrency", str(WIDTH)]
    return ["eval", str(source), *options, "--out", str(out)]


def results(folder):
    return list(read_rows(folder / "predictions.jsonl")), json.loads((folder / "metrics.json").read_text())


def uninterrupted(source, folder):
    with serve(steady) as server:
        evaluate(EvalSettings(stories=str(source), model=server.model(), mode="direct"), folder)
    return results(folder)


def test_twenty_kills_give_the_rows_of_an_uninterrupted_run(tmp_path):
    source, out, rng = stories(tmp_path, 200), tmp_path / "run", random.Random(0)
    reached = threading.Event()
    kill_at = 0

    def answer(body):
        if len(server.bodies) >= kill_at:
            reached.set()
        # A process that outlives its cue must not finish the run.
        return steady(body) if len(server.bodies) < kill_at + WIDTH else (503, error_body("Busy"))

    with serve(answer) as server:
        for _ in range(20):
            saved = {row["story"] for row in read_rows(out / "predictions.jsonl")}
            start = len(server.bodies)
            kill_at = start + rng.randint(1, 8)
            reached.clear()
            arguments = [sys.executable, "-m", "cqgen", *command(source, server, out)]
            with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
                assert reached.wait(120)
                threading.Event().wait(rng.uniform(0, 0.01))
                process.send_signal(rng.choice([signal.SIGKILL] * 3 + [signal.SIGINT]))
                assert "Traceback" not in process.stderr.read()
            assert process.returncode in (-signal.SIGKILL, 130)
            assert not saved & {f"s{steady(body).split()[1]}" for body in server.bodies[start:]}
        kill_at = 10**9
        cqgen(*command(source, server, out))

    rows, metrics = results(out)
    assert (rows, metrics) == uninterrupted(source, tmp_path / "whole")
    assert len({row["id"] for row in rows}) == len(rows) == metrics["ad"]["status"]["ok"] == 200
    assert read_manifest(out).usage["model"]["requests"] == 200
    # Only what was in flight at a kill is asked twice, beside the refusals above.
    assert len(server.bodies) <= 200 + 20 * 2 * WIDTH


def test_500_stories_complete_against_a_server_that_fails_a_fifth_of_requests(tmp_path, monkeypatch):
    monkeypatch.setattr(http, "FIRST_DELAY", 0.001)
    over = threading.Event()
    faults = {
        "hang up": None,
        "time-out": None,
        "429": (429, error_body("Slow down"), {"Retry-After": "0.01"}),
        "500": (500, error_body("Oops")),
        "502": (502, b"<html>Bad gateway</html>"),
        "half a body": (200, b'{"choices": [', {"Content-Length": 99}),
        "not JSON": (200, b"upstream error"),
        "error in a 200": error_body("Overloaded"),
        "aborted": completion("Answer: agree", "abort"),
    }
    tries, met = Counter(), []

    def answer(body):
        tries[prompt_of(body)] += 1
        rng = rng_for(prompt_of(body), tries[prompt_of(body)])
        if rng.random() >= 0.2:
            return steady(body)
        met.append(fault := rng.choice(list(faults)))
        if fault == "time-out":
            over.wait(30)
        return faults[fault]

    source = stories(tmp_path, 500)
    with serve(answer) as server:
        model = {"name": server.model(), "timeout": 1, "concurrency": 16, "retries": 10}
        evaluate(EvalSettings(stories=str(source), model=model, mode="direct"), tmp_path / "run")
        over.set()

    assert set(met) == set(faults) and len(met) / len(server.bodies) == pytest.approx(0.2, abs=0.04)
    assert results(tmp_path / "run") == uninterrupted(source, tmp_path / "whole")
    assert results(tmp_path / "run")[1]["ad"]["status"]["ok"] == 500


def test_a_full_disk_stops_the_run_in_one_line_and_it_resumes(tmp_path):
    source, out = stories(tmp_path, 60), tmp_path / "run"
    with serve(steady) as server:
        limit = (100_000, 100_000)
        full = cqgen(
            *command(source, server, out),
            status=1,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit),
        )
        assert full.stderr.splitlines()[-1].startswith("error: ")
        assert 0 < len(list(read_rows(out / "predictions.jsonl"))) < 60
        cqgen(*command(source, server, out))

    assert results(out) == uninterrupted(source, tmp_path / "whole")
    assert len(server.bodies) <= 60 + WIDTH


def test_a_wrong_key_ends_the_command_in_one_line_without_importing_torch(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    with serve(lambda body: (401, error_body("Incorrect API key"))) as server:
        done = cqgen(*command(stories(tmp_path, 50), server, tmp_path / "run"), status=2)

    assert done.stderr.splitlines()[-1].startswith(f"error: {server.model()} refused the key")
    assert not any(line.endswith(" torch") for line in done.stderr.splitlines())
    assert len(server.bodies) <= WIDTH
