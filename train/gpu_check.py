"""Run SFT, GRPO and scoring on random weights of Llama-3.2-3B's shape, and print speed and peak memory.

    python train/gpu_check.py

It needs no network, a GPU, and 7 GB of temporary disk. `--tiny` runs the same steps at toy size, anywhere.
"""

import argparse
import os
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import AutoModelForCausalLM, LlamaConfig, PreTrainedTokenizerFast

from cqgen.domain.records import Story, Turn, Value
from cqgen.errors import CqgenError
from cqgen.models import ModelSpec, Question, Scoring
from cqgen.models.local import runtime
from cqgen.models.local.transformers import TransformersBackend
from cqgen.prompts import Prompts
from cqgen.store.hashing import rng_for
from cqgen.store.storage import read_json, write_rows
from cqgen.tasks.attitude import AttitudeDetection
from cqgen.tasks.story import story_prefix
from cqgen.train.grpo import train_grpo
from cqgen.train.settings import GrpoSettings, NoSignal, SftSettings
from cqgen.train.sft import train_sft

SIZES = ("vocab_size", "hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads")
LLAMA_3B = dict(zip(SIZES, (128_256, 3072, 8192, 28, 24), strict=True), num_key_value_heads=8)
TINY = dict(zip(SIZES, (256, 32, 64, 1, 2), strict=True), num_key_value_heads=1)
TEMPLATE = (
    "{% for m in messages %}<turn> {{ m.content }} <end> {% endfor %}"
    "{% if add_generation_prompt %}<turn> {% endif %}"
)


def write_model(folder: Path, sizes: dict[str, int]) -> None:
    """Random weights, and a tokenizer of one token a word."""
    words = ["<end>", "<turn>", "<unknown>", *"ABC"]
    words += [f"w{number}" for number in range(sizes["vocab_size"] - len(words))]
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, "<unknown>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, eos_token="<end>", bos_token="<turn>", chat_template=TEMPLATE
    ).save_pretrained(folder)
    config = LlamaConfig(
        **sizes, max_position_embeddings=131_072, tie_word_embeddings=True, eos_token_id=0, bos_token_id=1
    )
    dtype = getattr(torch, runtime.dtype_name(ModelSpec(name=str(folder))))
    with torch.device(runtime.device()):
        AutoModelForCausalLM.from_config(config, dtype=dtype).save_pretrained(folder)
    runtime.free_memory()


def random_story(number: int, turns: int) -> Story:
    rng = rng_for("gpu check", number)

    def words(count: int) -> str:
        return " ".join(f"w{rng.randrange(200)}" for _ in range(count))

    options = ("w1", "w2", "w3")
    return Story(
        id=str(number),
        turns=[Turn(speaker="w0", text=words(38)) for _ in range(turns)],
        values=[Value(statement=words(12), options=options, attitude=rng.choice(options)) for _ in range(5)],
    )


def score(spec: ModelSpec, stories: list[Story]) -> dict[str, float]:
    prompts = Prompts()
    task = AttitudeDetection(stories, {"seed": 0}, prompts)
    requests = [
        Scoring(
            "check",
            story_prefix(story, prompts),
            tuple(
                Question(row["id"], task.question(row, "score"), task.labels(row))
                for row in task.items(story)
            ),
        )
        for story in stories
    ]
    backend = TransformersBackend(spec)
    if torch.cuda.is_available():
        torch.cuda.reset_peak_memory_stats()
    list(backend.score(requests[:1]))  # Loads the model, which is not what is timed.
    start = time.monotonic()
    tokens = sum(scores.prompt_tokens for scores in backend.score(requests))
    speed = {"tokens_per_second": tokens / (time.monotonic() - start)}
    backend.close()
    return speed | (
        {"peak_gpu_gib": torch.cuda.max_memory_allocated() / 2**30} if torch.cuda.is_available() else {}
    )


def check(folder: Path, tiny: bool, vllm: bool) -> None:
    write_model(folder / "model", TINY if tiny else LLAMA_3B)
    stories = [random_story(number, 2 if tiny else 25) for number in range(2 if tiny else 64)]
    data = folder / "stories.jsonl"
    write_rows(data, stories)
    base = ModelSpec(name=f"hf:{folder / 'model'}")
    adapter = train_sft(SftSettings(data=str(data), model=base, answers_only=True, epochs=1), folder / "sft")
    tuned = base.model_copy(update={"adapter": adapter})
    grpo = GrpoSettings(stories=str(data), model=tuned, steps=1 if tiny else 8, trainer={"use_vllm": vllm})
    # Random weights may never be right. The steps are computed all the same.
    with suppress(NoSignal):
        train_grpo(grpo, folder / "grpo")
    held = torch.cuda.memory_allocated() / 2**30 if torch.cuda.is_available() else 0.0
    results = {kind: read_json(folder / kind / "metrics.json")[kind] for kind in ("sft", "grpo")}
    results["score"] = score(tuned, stories)

    device = torch.cuda.get_device_name() if torch.cuda.is_available() else runtime.device()
    print(f"{device}, {runtime.dtype_name(base)}\n{'':6}{'tokens/s':>10}{'s/step':>10}{'peak GiB':>10}")
    for kind, metrics in results.items():
        cells = [metrics.get(key) for key in ("tokens_per_second", "seconds_per_step", "peak_gpu_gib")]
        print(f"{kind:6}" + "".join(f"{'-':>10}" if cell is None else f"{cell:10.2f}" for cell in cells))
    if held > 1:
        raise CqgenError(f"training left {held:.1f} GiB allocated. Run each stage as a command of its own.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--tiny", action="store_true", help="a toy model, which needs no GPU")
    parser.add_argument("--vllm", action="store_true", help="sample GRPO's rollouts in a colocated vLLM")
    options = parser.parse_args()
    try:
        if not options.tiny and not torch.cuda.is_available():
            raise CqgenError("torch finds no GPU. Install a CUDA build of torch, or pass --tiny.")
        with tempfile.TemporaryDirectory() as folder:
            os.environ["CQGEN_CACHE"] = folder
            check(Path(folder), options.tiny, options.vllm)
    except CqgenError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
