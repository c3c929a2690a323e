"""Against servers, each story goes at its own pace, within one limit on the requests in flight."""

import random
import signal
import subprocess
import sys
import threading
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scripted_models import crew, step_of, survey
from support import cqgen, error_body, serve

from cqgen.errors import CqgenError
from cqgen.generate.check import check
from cqgen.generate.pipeline import generate
from cqgen.generate.settings import CheckSettings, GenerateSettings
from cqgen.models.remote.interleave import interleave
from cqgen.models.remote.pool import in_flight
from cqgen.store.runs import read_manifest
from cqgen.store.storage import read_rows, write_json

PATIENCE = 60
"""Seconds after which a held reply goes out anyway, and the test fails."""


def config(folder, writer, checker=None, stories=40, **model):
    models = {"writer": writer.model("writer"), "checker": (checker or writer).model("checker")}
    given = {"values": str(survey(folder)), "stories": stories, "words": [25, 80], "votes": 1}
    return given | {role: {"name": name, "concurrency": 2} | model for role, name in models.items()}


def write(folder, *servers, **changes):
    return generate(GenerateSettings.parse(config(folder.parent, *servers, **changes)), folder)


def stories(folder):
    return (folder / "stories.jsonl").read_text()


@pytest.fixture
def one_at_a_time(tmp_path):
    with serve(crew()) as server:
        write(tmp_path / "whole", server, concurrency=1)
    return tmp_path / "whole"


class HoldsTheFirst:
    """Answers its first request only after `others` more."""

    def __init__(self, others):
        self.left, self.lock, self.enough, self.held = others + 1, threading.Lock(), threading.Event(), []

    def __call__(self, body):
        with self.lock:
            first = not self.held
            self.held.append(body)
            self.left -= 1
        if not self.left:
            self.enough.set()
        if first:
            self.overtaken = self.enough.wait(PATIENCE)
        return crew()(body)


def test_every_other_pair_is_finished_while_one_reply_is_awaited(tmp_path, one_at_a_time):
    answer = HoldsTheFirst(19 * 6)
    with serve(answer) as server:
        write(tmp_path / "run", server)

    assert answer.overtaken
    assert stories(tmp_path / "run") == stories(one_at_a_time)
    histories = [list(read_rows(folder / "history.jsonl")) for folder in (tmp_path / "run", one_at_a_time)]
    assert len(histories[0]) == 40 and all(row in histories[1] for row in histories[0])


def test_every_other_story_is_checked_while_one_reply_is_awaited(tmp_path, one_at_a_time, monkeypatch):
    monkeypatch.setattr("cqgen.generate.check._CHUNK", 4)
    answer = HoldsTheFirst(40 * 2 - 1)
    with serve(answer) as server:
        given = {"stories": str(one_at_a_time), "checker": {"name": server.model(), "concurrency": 2}}
        check(CheckSettings.parse(given | {"votes": 1}), tmp_path / "run")

    assert answer.overtaken
    assert stories(tmp_path / "run") == stories(one_at_a_time)


class Counts:
    """Holds the first replies until `full` requests are in flight, and notes the most that ever were."""

    def __init__(self, full):
        self.now = self.most = 0
        self.full, self.lock, self.filled = full, threading.Lock(), threading.Event()

    def __call__(self, body):
        with self.lock:
            self.now += 1
            self.most = max(self.most, self.now)
            if self.now == self.full:
                self.filled.set()
        self.filled.wait(PATIENCE)
        threading.Event().wait(0.03)
        with self.lock:
            self.now -= 1
        return crew()(body)


def test_a_writer_and_a_checker_on_one_server_share_its_limit(tmp_path):
    answer = Counts(3)
    with serve(answer) as server:
        write(tmp_path / "run", server, stories=60, concurrency=3)
    assert answer.most == 3


def test_a_second_server_has_a_limit_of_its_own(tmp_path):
    checked = threading.Event()
    waits = []

    def writer(body):
        # Once the first story is written, both of the writer's places stay taken until it is checked.
        if body is not first.bodies[0]:
            waits.append(checked.wait(PATIENCE))
        return crew()(body)

    with serve(writer) as first, serve(lambda body: checked.set() or crew()(body)) as second:
        write(tmp_path / "run", first, second, stories=8)
    assert waits == [True] * 7


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ((503, error_body("Busy")), "got no reply; the last failed with HTTP 503"),
        ((429, error_body("No", code="insufficient_quota")), "out of credit"),
    ],
)
def test_a_failure_stops_every_pair_and_no_reply_is_paid_for_twice(tmp_path, one_at_a_time, fault, message):
    failed = []

    def answer(body):
        if step_of(body) == "twin" and not failed:
            failed.append(len(server.bodies))
            return fault
        threading.Event().wait(0.02)
        return crew()(body)

    with serve(answer) as server:
        with pytest.raises(CqgenError, match=message):
            write(tmp_path / "run", server, retries=0)
        assert len(server.bodies) < 90 and read_manifest(tmp_path / "run").status == "incomplete"
        write(tmp_path / "run", server, retries=0)

    assert len(server.bodies) == 120 + 1
    assert stories(tmp_path / "run") == stories(one_at_a_time)


def test_a_spent_budget_counts_the_replies_that_other_pairs_awaited(tmp_path):
    with serve(Counts(4)) as server, pytest.raises(CqgenError, match=r"writer.* has used 4,020 tokens"):
        write(tmp_path / "run", server, concurrency=4, token_budget=1)
    assert Counter(map(step_of, server.bodies))["write"] == 4


def test_kills_and_interrupts_give_the_stories_of_an_uninterrupted_run(tmp_path, one_at_a_time):
    reached, rng, cue = threading.Event(), random.Random(0), 0

    def answer(body):
        if len(server.bodies) >= cue:
            reached.set()
        return crew()(body) if len(server.bodies) < cue + 2 else (503, error_body("Busy"))

    with serve(answer) as server:
        write_json(tmp_path / "config.json", config(tmp_path, server))
        command = ["generate", "--config", str(tmp_path / "config.json"), "--out", str(tmp_path / "run")]
        for stop in [signal.SIGKILL, signal.SIGINT] * 2:
            cue = len(server.bodies) + rng.randint(20, 26)
            reached.clear()
            with subprocess.Popen(
                [sys.executable, "-m", "cqgen", *command], stderr=subprocess.PIPE
            ) as process:
                assert reached.wait(120)
                process.send_signal(stop)
                assert b"Traceback" not in process.stderr.read()
            assert process.returncode in (-signal.SIGKILL, 130)
        cue = 10**9
        cqgen(*command)

    assert stories(tmp_path / "run") == stories(one_at_a_time)
    assert len(server.bodies) <= 120 + 4 * 4


@given(st.lists(st.lists(st.integers(0, 3), max_size=3), max_size=8), st.integers(1, 4), st.integers(1, 3))
def test_any_pattern_of_requests_is_answered_whole_and_in_order(items, at_once, width):
    def work(waves):
        return [
            sorted(in_flight([lambda _, n=n: n for n in range(size)], width, lambda: False, "server"))
            for size in waves
        ]

    saved = []
    interleave(items, work, saved.append, at_once)
    assert saved == [[list(range(size)) for size in waves] for waves in items]


def test_coroutines_are_unwound_when_a_result_cannot_be_saved():
    unwound, over = [], threading.Event()

    def work(item):
        try:
            return list(
                in_flight([lambda _: over.wait(PATIENCE if item else 0.2)], 9, lambda: False, "server")
            )
        finally:
            unwound.append(item)

    def save(_):
        raise OSError("the disk is full")

    with pytest.raises(OSError, match="disk is full"):
        interleave(range(3), work, save, 3)
    over.set()
    assert unwound == [0, 1, 2]
