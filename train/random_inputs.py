"""Models of real shapes with random weights, and stories of random words, for checks without a network.

As a script, it writes a model of Llama-3.2-3B's shape for the benchmarks:

    python train/random_inputs.py TOKENIZER FOLDER
"""

import sys
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForCausalLM,
    AutoModelForSequenceClassification,
    PreTrainedTokenizerFast,
)

from cqgen.data.stories import load_stories
from cqgen.domain.records import Story, Trace, Turn, Value
from cqgen.models import ModelSpec
from cqgen.models.local import runtime
from cqgen.prompts import Prompts
from cqgen.store.hashing import rng_for
from cqgen.store.storage import write_rows
from cqgen.tasks.attitude import AttitudeDetection
from cqgen.train.data.questions import Question, questions_of

_SIZES = ("vocab_size", "hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads")
LLAMA_3B = dict(zip(_SIZES, (128_256, 3072, 8192, 28, 24), strict=True), num_key_value_heads=8)
DEBERTA_LARGE = dict(zip(_SIZES, (128_100, 1024, 4096, 24, 16), strict=True))
TINY = dict(zip(_SIZES, (256, 64, 128, 2, 2), strict=True))
_TEMPLATE = (
    "{% for m in messages %}<turn> {{ m.content }} <end> {% endfor %}"
    "{% if add_generation_prompt %}<turn> {% endif %}"
)


def write_llama(folder: Path, sizes: dict[str, Any], tokenizer: Any = None) -> Path:
    """Write a language model, by default with a tokenizer of one token a word."""
    tokenizer = tokenizer or _tokenizer(sizes["vocab_size"])
    special = {name: getattr(tokenizer, name) for name in ("bos_token_id", "eos_token_id", "pad_token_id")}
    own = {"max_position_embeddings": 131_072, "tie_word_embeddings": True}
    return _write(
        folder, AutoModelForCausalLM, AutoConfig.for_model("llama", **own | special | sizes), tokenizer
    )


def write_reader(folder: Path, sizes: dict[str, int]) -> tuple[Path, Path]:
    """Write an NLI classifier with DeBERTa-v3's attention, and a small model that finds turns for it."""
    classifier = AutoConfig.for_model(
        "deberta-v2",
        **sizes,
        pooler_hidden_size=sizes["hidden_size"],
        relative_attention=True,
        position_buckets=256,
        pos_att_type=["p2c", "c2p"],
        share_att_key=True,
        norm_rel_ebd="layer_norm",
        position_biased_input=False,
        id2label=dict(enumerate(["entailment", "neutral", "contradiction"])),
    )
    tokenizer = _tokenizer(TINY["vocab_size"])
    return (
        _write(folder / "nli", AutoModelForSequenceClassification, classifier, tokenizer),
        _write(folder / "finder", AutoModel, AutoConfig.for_model("bert", **TINY), tokenizer),
    )


def write_stories(path: Path, count: int, turns: int, cued: bool = False) -> str:
    """Write stories of 40-token turns and five values. A `cued` one repeats its one value's letter."""
    path.parent.mkdir(exist_ok=True)
    write_rows(path, (_story(f"{path.stem}{number}", turns, cued) for number in range(count)))
    return str(path)


def write_traces(folder: Path) -> None:
    """Write a trace that is its answer alone for each item of the folder's stories."""
    traces = (
        Trace(id=item.id, story=story.id, task="ad", seed=0, reply=f"Answer: {item.answer}", teacher="-")
        for story in load_stories(str(folder))
        for item in _questions(story)
    )
    write_rows(folder / "traces.jsonl", traces)


def _questions(story: Story) -> list[Question]:
    return questions_of(story, [AttitudeDetection([story], {"seed": 0}, Prompts())])


def _story(name: str, turns: int, cued: bool) -> Story:
    rng = rng_for("random story", name)

    def words(count: int) -> str:
        return " ".join(f"w{rng.randrange(200)}" for _ in range(count))

    options = ("agree", "neither agree nor disagree", "disagree")
    values = [
        Value(statement=words(12), options=options, attitude=rng.choice(options), evidence=(number % turns,))
        for number in range(1 if cued else 5)
    ]
    story = Story(id=name, turns=[Turn(speaker="w0", text=words(38)) for _ in range(turns)], values=values)
    if not cued:
        return story
    [item] = _questions(story)
    cue = " ".join(f"{words(1)} {item.answer} {item.answer}" for _ in range(40))
    return story.model_copy(update={"turns": (Turn(speaker="w0", text=cue),)})


def _tokenizer(size: int) -> Any:
    words = ["<end>", "<turn>", "<unknown>", *"ABC"]
    words += [f"w{number}" for number in range(size - len(words))]
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, "<unknown>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        eos_token="<end>",
        pad_token="<end>",
        bos_token="<turn>",
        chat_template=_TEMPLATE,
    )


def _write(folder: Path, loader: Any, config: Any, tokenizer: Any) -> Path:
    torch.manual_seed(0)
    dtype = getattr(torch, runtime.dtype_name(ModelSpec(name=str(folder))))
    with torch.device(runtime.device()):
        loader.from_config(config, dtype=dtype).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    runtime.free_memory()
    return folder


if __name__ == "__main__":
    name, out = sys.argv[1:]
    write_llama(Path(out), LLAMA_3B, runtime.load_tokenizer(ModelSpec(name=name)))
