"""What the tests hold of each model family. Run this file to print the table of docs/models.md."""

import runpy
from dataclasses import dataclass
from pathlib import Path

from training_support import story, story_file

from cqgen.models import Question, Scoring
from cqgen.prompts import Prompts
from cqgen.store.storage import write_rows
from cqgen.tasks.attitude import AttitudeDetection
from cqgen.train.data.questions import questions_of
from cqgen.train.grpo import train_grpo
from cqgen.train.settings import GrpoSettings, SftSettings
from cqgen.train.sft import train_sft

ROOT = Path(__file__).parents[2]
_TINY_MODELS = runpy.run_path(str(ROOT / "train" / "tiny_models.py"))
FAMILIES, WINDOW, write_model = (_TINY_MODELS[name] for name in ("FAMILIES", "WINDOW", "write_model"))

_ATTENTION = {"attention": "q_proj k_proj v_proj o_proj"}
_MLP = {"MLP": "gate_proj up_proj down_proj"}
_LINEAR_ATTENTION = {"linear attention": "in_proj_qkv in_proj_z in_proj_a in_proj_b out_proj"}


@dataclass(frozen=True)
class Claim:
    architecture: str
    adapted: dict[str, str]
    """The parts that get an adapter, each with the names of its layers."""
    shares: bool = True
    thinks: bool = False
    engine: str | None = "float32"
    """The dtype in which a vLLM engine scores with the adapter. None where the CPU build cannot."""


CLAIMS = {
    "llama": Claim("LlamaForCausalLM", _ATTENTION | _MLP),
    "qwen3": Claim("Qwen3ForCausalLM", _ATTENTION | _MLP),
    "qwen3_moe": Claim("Qwen3MoeForCausalLM", _ATTENTION, engine=None),
    "qwen3_5": Claim(
        "Qwen3_5ForConditionalGeneration",
        _ATTENTION | _LINEAR_ATTENTION | _MLP,
        shares=False,
        engine="bfloat16",
    ),
    "gemma3": Claim("Gemma3ForConditionalGeneration", _ATTENTION | _MLP),
    "mistral3": Claim("Mistral3ForConditionalGeneration", _ATTENTION | _MLP),
    "phi": Claim("Phi3ForCausalLM", {"attention": "qkv_proj o_proj", "MLP": "gate_up_proj down_proj"}),
    "gpt_oss": Claim("GptOssForCausalLM", _ATTENTION, thinks=True, engine=None),
}

STORY = " ".join(f"w{number}" for number in range(3 * WINDOW)) + " "
QUESTIONS = ["w90", "w91 w92 w93", " ".join(f"w{100 + number}" for number in range(WINDOW + 4))]
LABELS = tuple("ABC")


@dataclass(frozen=True)
class Trained:
    name: str
    model: Path
    stories: str
    sft: Path
    grpo: Path

    @property
    def claim(self):
        return CLAIMS[self.name]

    def scoring(self):
        """Questions on a story that is longer than the window. A model that thinks is asked raw."""
        questions = tuple(Question(STORY + text, text, LABELS) for text in QUESTIONS)
        return Scoring("s", STORY, questions, raw=self.claim.thinks)


def train(name, folder):
    """Write the family's tiny model, and take it through SFT and then GRPO."""
    model, thinks = write_model(name, folder / "model"), CLAIMS[name].thinks
    whole = story(0, values=3)
    stories = story_file(folder / "data" / "stories.jsonl", [whole])
    trace = {"story": whole.id, "task": "ad", "seed": 0, "teacher": "t"}
    traces = [
        trace | {"id": one.id, "reply": f"Answer: {one.answer}"}
        for one in questions_of(whole, [AttitudeDetection([whole], {"seed": 0}, Prompts())])
    ]
    write_rows(folder / "data" / "traces.jsonl", traces)
    # Enough to learn the form of an answer, so that GRPO finds both right and wrong ones.
    recipe = {
        "answers_only": not thinks,
        "both_orders": False,
        "steps": 30 if thinks else 12,
        "learning_rate": 3e-3,
    }
    sft = train_sft(SftSettings(data=str(folder / "data"), model=f"hf:{model}", **recipe), folder / "sft")
    student = {"name": f"hf:{model}", "adapter": sft}
    settings = GrpoSettings(
        stories=stories, model=student, steps=2, rollouts=6, max_tokens=7 if thinks else 3
    )
    return Trained(name, model, stories, sft, train_grpo(settings, folder / "grpo"))


def table():
    lines = [
        "| Family | Checkpoint | LoRA goes on | Shares the story | SFT on | Evaluated in mode | vLLM |",
        "|---|---|---|---|---|---|---|",
    ]
    for name, claim in CLAIMS.items():
        cells = [
            FAMILIES[name].title,
            f"`{claim.architecture}`",
            ", ".join(claim.adapted),
            "yes" if claim.shares else "no",
            "traces" if claim.thinks else "answers",
            "`reason`" if claim.thinks else "`score`",
            f"loader; engine in {claim.engine}" if claim.engine else "loader only",
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


if __name__ == "__main__":
    print(table())
