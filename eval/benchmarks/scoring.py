"""AD scoring against lm-evaluation-harness, on the same model, prompts and answers."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks.bench import Bench, Result, long_stories, speed_up
from cqgen.models import ModelSpec
from cqgen.models.interface import user
from cqgen.models.local.chat import Chat
from cqgen.models.local.prefixes import common_length
from cqgen.prompts import Prompts
from cqgen.tasks.attitude import AttitudeDetection
from cqgen.tasks.story import story_prefix

_BATCH_SIZES = [1, 4, 16]


def against_the_harness(bench: Bench) -> Iterator[Result]:
    chat = Chat(ModelSpec(name=f"hf:{bench.model}"))
    sizes, computed, distinct = _BATCH_SIZES, 0, 0
    for values, count, least in ((5, 2 * bench.stories, 3), (20, bench.stories, 7)):
        stories = _asked(count, values)
        texts = [[story["prefix"] + text for text, _ in story["questions"]] for story in stories]
        labels = [letters for story in stories for _, letters in story["questions"]]
        prompts = [chat.prompt_text(user(text)) for story in texts for text in story]
        ours = bench.ours("own_scoring.py", f"scoring-{values}", {"stories": stories})
        job = {"prompts": prompts, "labels": labels, "batch_sizes": sizes}
        tried = bench.peer("harness.py", f"harness-{values}", job)
        best = min(tried, key=lambda run: run["seconds"])
        # The prompts are as long in both regimes, so the batch size is chosen once.
        sizes = [best["batch_size"]]
        same, gap = _agreement(ours["logprobs"], best["logprobs"])
        if gap > ours["tolerance"]:
            raise SystemExit(
                f"the harness's log-odds differ by {gap:.2g}, so the two did not do the same work"
            )
        times = ", ".join(f"{run['seconds']:.1f} s at batch size {run['batch_size']}" for run in tried)
        remark = (
            f"the harness took {times}. {same} of {len(labels)} answers agree, log-odds within {gap:.0e}."
        )
        work = f"AD scoring, {count} stories of {values} items"
        yield speed_up(work, ours["seconds"], "harness", best["seconds"], least, remark)
        computed += ours["tokens"]
        for story, own in zip(stories, texts, strict=True):
            ids = [chat.scoring_ids(text) for text in own]
            shared = common_length(chat.scoring_ids(story["prefix"]), ids[0])
            distinct += shared + sum(len(one) - shared for one in ids)
    ratio = computed / distinct
    against = f"{distinct:,} in prefixes and questions"
    yield Result("Tokens in scoring", f"{computed:,}", against, f"{ratio:.2f}×", "at most 1.1×", ratio <= 1.1)


def _asked(count: int, values: int) -> list[dict[str, Any]]:
    prompts, stories = Prompts(), long_stories(count, values)
    task = AttitudeDetection(stories, {"seed": 0}, prompts)
    return [
        {
            "prefix": story_prefix(story, prompts),
            "questions": [(task.question(row, "score"), task.labels(row)) for row in task.items(story)],
        }
        for story in stories
    ]


def _agreement(ours: list[list[float]], theirs: list[list[float]]) -> tuple[int, float]:
    """The harness counts the template's last line break into every option, so odds are compared."""
    pairs = [(np.array(one), np.array(other)) for one, other in zip(ours, theirs, strict=True)]
    same = sum(int(one.argmax() == other.argmax()) for one, other in pairs)
    return same, float(max(np.ptp(one - other) for one, other in pairs))
