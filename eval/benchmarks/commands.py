"""Whole `cqgen` commands, timed from their start to their exit."""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks.bench import HERE, Bench, Result, long_stories
from benchmarks.server import Server, serving
from cqgen.store.storage import read_json, write_rows

_VALUES, _IN_FLIGHT = 5, 64
# A process inherits its parent's peak memory, so a small one starts the command and measures it.
_TIMED = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:])
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
print("\\nmeasured", time.perf_counter() - start, peak)
sys.exit(status)
"""


def throughput(bench: Bench) -> Iterator[Result]:
    for command, run in _COMMANDS.items():
        seconds, _, server = run(bench, 1.0, 1000, f"http-{command}")
        limit = sum(server.latencies) / _IN_FLIGHT
        remark = (
            f"{len(server.latencies):,} requests, of 1 s on average and up to {max(server.latencies):.1f} s. "
            f"At most {server.most_in_flight} were in flight."
        )
        cells = f"{seconds:.1f} s", f"total latency ÷ {_IN_FLIGHT}: {limit:.1f} s", f"{limit / seconds:.0%}"
        yield Result(f"`{command}`, 1,000 stories", *cells, "at least 85%", limit / seconds >= 0.85, remark)


def scale(command: str, bench: Bench) -> Iterator[Result]:
    # With next to no latency, the time is all cqgen's, and waiting cannot hide a cost that grows.
    run = _COMMANDS[command]
    (few, _), (many, memory) = (run(bench, 0.005, n, f"scale-{command}-{n}")[:2] for n in (1000, 10_000))
    name = f"`{command}`, 10,000 stories"
    cells = f"{many:.0f} s", f"1,000 stories: {few:.0f} s", f"{many / few:.1f}×"
    yield Result(f"{name}: time", *cells, "at most 11×", many / few <= 11)
    yield Result(f"{name}: peak memory", f"{memory:.0f} MiB", "", "", "at most 1 GiB", memory <= 1024)


def repeat(bench: Bench) -> Iterator[Result]:
    """Each run has an empty cache, so only the run folder can spare the work."""
    stories = _stories(bench, 2)
    command = [sys.executable, "-X", "importtime", "-m", "cqgen", "eval", stories]
    requests, loads = [], []
    with serving(0.005) as server:
        for name in ("first", "again"):
            before = len(server.latencies)
            bench.run([*command, "--model", server.model, "--out", bench.out / "repeat-http"], f"http-{name}")
            requests.append(len(server.latencies) - before)
            local = ["--model", f"hf:{bench.model}", "--out", bench.out / "repeat-local"]
            log = bench.run([*command, *local], f"local-{name}")
            loads.append(int(bool(re.search(r"\| +transformers$", log, re.MULTILINE))))
    again, first = (f"{requests[n]} requests, {loads[n]} models loaded" for n in (1, 0))
    met = all([requests[0], loads[0], not requests[1], not loads[1]])
    yield Result("Repeating a finished run", again, f"the first time: {first}", "", "none", met)


def help_time(bench: Bench) -> Iterator[Result]:
    seconds = median(timed(bench, ["--help"], "help")[0] for _ in range(9))
    yield Result("`cqgen --help`, median of 9", f"{seconds:.2f} s", "", "", "under 0.5 s", seconds < 0.5)


def _stories(bench: Bench, count: int) -> Path:
    path = bench.out / f"stories-{count}.jsonl"
    if not path.exists():
        write_rows(path, long_stories(count, _VALUES))
    return path


def _evaluate(bench: Bench, latency: float, count: int, name: str) -> tuple[float, float, Server]:
    options = ["--mode", "direct", "--concurrency", _IN_FLIGHT, "--out", bench.out / name]
    with serving(latency) as server:
        measured = timed(bench, ["eval", _stories(bench, count), "--model", server.model, *options], name)
    read = read_json(bench.out / name / "metrics.json")["ad"]["status"]["ok"]
    if not len(server.latencies) == read == count * _VALUES:
        raise SystemExit(f"{name} sent {len(server.latencies)} requests and read {read} replies")
    return *measured, server


def _generate(bench: Bench, latency: float, count: int, name: str) -> tuple[float, float, Server]:
    """The tests' scripted writer and checker play the model, with stories filled up to 700 words."""
    sys.path += [str(HERE.parents[1] / folder) for folder in ("tests", "tests/support")]
    import scripted_models

    talk = [turn.text for turn in next(long_stories(1, _VALUES)).turns]

    def write(prompt: str) -> str:
        turns = json.loads(scripted_models.write(prompt))["turns"]
        filling = [{"speaker": turns[n % 2]["speaker"], "text": text} for n, text in enumerate(talk)]
        return json.dumps({"turns": turns + filling})

    options = ["--values", scripted_models.survey(bench.out), "--votes", 1, "--concurrency", _IN_FLIGHT]
    with serving(latency, scripted_models.crew(write=write)) as server:
        command = ["generate", "--stories", count, "--writer", server.model, "--out", bench.out / name]
        measured = timed(bench, [*command, *options], name)
    if (labels := read_json(bench.out / name / "metrics.json")["generate"]["labels"]) != count * _VALUES:
        raise SystemExit(f"{name} kept {labels} labels of {count * _VALUES}")
    return *measured, server


_COMMANDS = {"eval": _evaluate, "generate": _generate}


def timed(bench: Bench, arguments: list[object], name: str) -> tuple[float, float]:
    """Seconds, and peak memory in MiB."""
    log = bench.run([sys.executable, "-c", _TIMED, sys.executable, "-m", "cqgen", *arguments], name)
    seconds, memory = log.rpartition("measured")[2].split()
    return float(seconds), float(memory)
