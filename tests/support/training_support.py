"""Stories and models for the training tests."""

from cqgen.domain.records import Story
from cqgen.models.local.transformers import TransformersBackend
from cqgen.prompts import Prompts
from cqgen.store.storage import read_json, write_rows
from cqgen.tasks import task_class
from cqgen.train.data.questions import questions_of

OPTIONS = ["agree", "neither", "disagree"]


def story(number, values=2, **fields):
    return Story.model_validate(
        {
            "id": f"s{number}",
            "turns": [
                {"speaker": "Noor", "text": f"Gran swept all {number} lanes before breakfast."},
                {"speaker": "Ivo", "text": "I could not sit at home."},
            ],
            "values": [
                {
                    "statement": f"Duty {number}.{n} matters.",
                    "options": OPTIONS,
                    "attitude": OPTIONS[(number + n) % 3],
                }
                for n in range(values)
            ],
            **fields,
        }
    )


def questions(stories, names=("ad", "vs"), **settings):
    tasks = [task_class(name)(stories, {"seed": 0} | settings, Prompts()) for name in names]
    return [question for one in stories for question in questions_of(one, tasks)]


def with_failed_check(whole, index=0):
    plain = whole.model_dump()
    plain["values"][index]["checks"] = {"consistent": False}
    return Story.model_validate(plain)


def story_file(path, stories):
    path.parent.mkdir(parents=True, exist_ok=True)
    write_rows(path, stories)
    return str(path)


def trace_text(answer, quotation="I could not sit at home."):
    return f'Related speech: "{quotation}"\nAnalysis: Ivo feels bound to work.\nAnswer: {answer}'


def metrics_of(folder):
    return next(iter(read_json(folder / "metrics.json").values()))


def weights_of(adapter):
    from safetensors.torch import load_file

    return load_file(adapter / "adapter_model.safetensors")


def largest_gap(first, second):
    first, second = weights_of(first), weights_of(second)
    assert first.keys() == second.keys()
    return max(float((first[name] - second[name]).abs().max()) for name in first)


def toy(architecture, **fields):
    """A model with random weights, large enough that a token's context matters to its logits."""
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
    sizes |= {"num_key_value_heads": 2, "vocab_size": 64, "initializer_range": 0.2, "pad_token_id": 0}
    torch.manual_seed(0)
    config = AutoConfig.for_model(architecture, **sizes | {"bos_token_id": 1, "eos_token_id": 2} | fields)
    return AutoModelForCausalLM.from_config(config, dtype=torch.float32).eval()


def record_prompts(monkeypatch):
    """The token ids of every prompt that the transformers backend goes on to score or answer."""
    seen, score, generate = [], TransformersBackend._next_token_logprobs, TransformersBackend._generate

    def answer(backend, batch):
        seen.extend(ids for row in batch for _, ids in row)
        return generate(backend, batch)

    monkeypatch.setattr(TransformersBackend, "_generate", answer)
    monkeypatch.setattr(
        TransformersBackend, "_next_token_logprobs", lambda s, rows: seen.extend(rows) or score(s, rows)
    )
    return seen
