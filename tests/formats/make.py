"""Make the fixtures of a new format version, with the real commands on scripted and toy models.

PYTHONPATH=tests:tests/support python tests/formats/make.py tests/formats/vN
"""

import csv
import json
import os
import re
import shutil
import sys
from contextlib import chdir, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from companion_support import mmlu
from eval_support import noisy, perfect, twins
from scripted_models import crew, survey
from support import SMALL_MODEL, answer_batches, prompt_of, serve
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from cqgen.cli import app
from cqgen.errors import WaitingForBatch
from cqgen.store.storage import read_json, write_rows

EXPERIMENT = """\
format: 1
model: hf:toy
seed: 3
generate: {values: survey.jsonl, stories: 2, writer: "batch:writer", checker: "batch:checker"}
distill: {stories: stories.jsonl, teacher: "batch:teacher"}
sft: {data: distilled, epochs: 2}
grpo: {stories: stories.jsonl, rollouts: 4}
eval: {stories: "starter:test", limit: 4}
"""
LEFT_OUT = (
    "report.html",
    ".lock",
    "*.lock",
    "toy",
    "scratch",
    "tokenizer*",
    "checkpoint*",
    "*.jinja",
    "*.bin",
)


def cqgen(command):
    app(command.split(), standalone_mode=False)


def answer(body):
    prompt = prompt_of(body)
    if body["model"] == "crew" and prompt.startswith("Statement:"):
        return json.dumps({"line": f"<{prompt.splitlines()[0].count('!')}|STATED>"})
    return {"crew": crew(), "noisy": noisy(0.5, 0.2), "always-b": lambda _: "B"}.get(body["model"], perfect)(
        body
    )


def teach(body):
    quotation = re.search(r"On .*!", prompt_of(body))[0]
    return f'Related speech: "{quotation}"\nAnalysis: They say so.\n{perfect(body)}'


def save_toy():
    """Random weights, nudged to reply with A, B or C, so that GRPO's rewards differ."""
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "head_dim": 32}
    config = AutoConfig.from_pretrained(
        SMALL_MODEL, num_attention_heads=2, num_key_value_heads=1, tie_word_embeddings=False, **sizes
    )
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(config, dtype=torch.float32)
    tokenizer = AutoTokenizer.from_pretrained(SMALL_MODEL)
    letters, newline = tokenizer.convert_tokens_to_ids(["A", "B", "C"]), tokenizer.encode("\n")[0]
    with torch.no_grad():
        embeddings, head = model.get_input_embeddings().weight, model.lm_head.weight
        embeddings[newline, 0] = embeddings[letters, 1] = 3
        head[letters, 0] = head[tokenizer.eos_token_id, 1] = 2.5
    model.save_pretrained("toy")
    tokenizer.save_pretrained("toy")


def scripted_runs(server):
    crew, judge = server.model("crew"), server.model("judge")
    cqgen(
        f"generate --values survey.jsonl --stories 2 --votes 1 --set words=[25,80] --writer {crew} "
        f"--checker {crew} --out generate"
    )
    cqgen(f"check generate --checker {crew} --votes 1 --out check")
    cqgen(f"calibrate --stories generate --defects 1 --writer {crew} --checker {crew} --out calibrate")
    cqgen(
        f"eval mmlu_en_test.jsonl --task global-mmlu --shots 0 --model {server.model('always-b')} --out mmlu"
    )
    tasks = f"eval stories.jsonl --task ad --task vs --task ve --mode direct --judge {judge}"
    cqgen(f"{tasks} --model {server.model('perfect')} --controls --out after")
    # Only this run's replies are kept as the cache's fixture.
    os.environ["CQGEN_CACHE"] = "cache"
    cqgen(f"{tasks} --model {server.model('noisy')} --out before")
    os.environ["CQGEN_CACHE"] = "scratch"
    cqgen("compare before after --out compare")


def batch_runs():
    with suppress(WaitingForBatch):
        cqgen("eval stories.jsonl --model batch:m --mode direct --limit 2 --out waiting")
    distill = "distill stories.jsonl --teacher batch:teacher --limit 2 --out distill"
    with suppress(WaitingForBatch):
        cqgen(distill)
    answer_batches(Path("distill"), teach)
    cqgen(distill)


def review():
    """A sheet, and a copy that is filled in rightly but for its first answer."""
    cqgen("review export stories.jsonl --out review")
    questions = read_json(Path("review/key.json"))["questions"]
    answers = {one["id"]: one["label"] for one in questions}
    answers[questions[0]["id"]] = next(o for o in questions[0]["options"] if o != questions[0]["label"])
    with Path("review/sheet.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = [[*row[:3], answers.get(row[0], row[3]), row[4]] for row in csv.reader(file)]
    with Path("filled.csv").open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows(rows)


def training():
    save_toy()
    lora = "--set lora.r=1 --set lora.target_modules=[q_proj]"
    cqgen(f"train sft distill --model hf:toy --set steps=2 {lora} --out sft")
    cqgen(
        "train grpo stories.jsonl --model hf:toy --adapter sft/adapter --set mode=direct --set steps=2 "
        "--set rollouts=4 --set max_tokens=3 --out grpo"
    )


def main(out):
    if out.exists():
        sys.exit(f"{out} exists, and a version's fixtures are never made again.")
    with TemporaryDirectory() as scratch, chdir(scratch):
        os.environ["CQGEN_CACHE"] = "scratch"
        survey(Path())
        write_rows(Path("stories.jsonl"), twins(2))
        write_rows(Path("mmlu_en_test.jsonl"), mmlu(count=4))
        Path("experiment.yaml").write_text(EXPERIMENT)
        with serve(answer) as server:
            scripted_runs(server)
        batch_runs()
        review()
        training()
        shutil.copytree(scratch, out, ignore=shutil.ignore_patterns(*LEFT_OUT))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
