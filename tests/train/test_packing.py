import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from peft import LoraConfig, get_peft_model
from training_support import toy

from cqgen.models.local import branches
from cqgen.models.local.kernels import cpu_attention
from cqgen.models.local.tree import Tree, ancestry
from cqgen.train.data import schedule
from cqgen.train.data.packing import Pair, collate, obstacle, reply_logprobs
from cqgen.train.trl import rollouts

STORY = list(range(10, 30))
SLIDING = {"sliding_window": 4, "layer_types": ["sliding_attention", "full_attention"]}
GROUPS = [
    [
        Pair([*STORY, 3, 4, 5], [6, 7, 2]),
        Pair([*STORY, 8], [9, 2]),
        Pair([*STORY, 3, 4, 5], [6, 9, 9, 2]),
        Pair([*STORY, 8], [9, 2]),
        Pair([*STORY, 8], [9]),
    ],
    [Pair([40, 41, 42], [43, 2]), Pair([50], [2])],
]


def loss_alone(model, pair):
    ids = torch.tensor([pair.prompt + pair.reply])
    labels = torch.tensor([[-100] * len(pair.prompt) + pair.reply])
    return model(input_ids=ids, labels=labels).loss * len(pair.reply)


def gradient(model, loss):
    return torch.cat(
        [g.flatten() for g in torch.autograd.grad(loss, [p for p in model.parameters() if p.requires_grad])]
    )


@pytest.mark.parametrize(
    ("architecture", "fields", "packs"),
    [
        ("llama", {}, True),
        ("llama", {"attn_implementation": "eager"}, True),
        ("qwen3", {}, True),
        ("gpt2", {}, True),
        ("granite", {"logits_scaling": 4.0}, True),
        ("mistral", {"sliding_window": 4}, True),
        ("gemma2", {"sliding_window": 4, "head_dim": 8}, True),
        ("gemma3_text", {"head_dim": 8, **SLIDING}, True),
        (
            "gemma4_text",
            {"head_dim": 8, "global_head_dim": 8, "vocab_size_per_layer_input": 64, **SLIDING},
            True,
        ),
        ("gpt_oss", {"head_dim": 8, "num_local_experts": 4, **SLIDING}, True),
        # Llama ignores a window in its config.
        ("llama", {"sliding_window": 4096}, False),
        ("bloom", {}, False),
    ],
)
@pytest.mark.filterwarnings("ignore:fan_in_fan_out")
def test_gradients_are_those_of_each_sequence_alone(architecture, fields, packs, monkeypatch):
    base = toy(architecture, **fields)
    assert (obstacle(base) is None) == packs
    model = get_peft_model(base, LoraConfig(target_modules="all-linear", init_lora_weights=False)).eval()
    alone = sum(loss_alone(model, pair) for group in GROUPS for pair in group)
    # As the trainers do, with blocks small enough for these rows to have several.
    cpu_attention.install(base)
    monkeypatch.setattr(cpu_attention, "_FEW_QUERIES", 2)
    monkeypatch.setattr(cpu_attention, "_BLOCK", 7)
    together = -reply_logprobs(model, model, collate(GROUPS, packs))[0].sum()
    assert together.item() == pytest.approx(alone.item(), rel=1e-5)
    expected = gradient(model, alone)
    assert (gradient(model, together) - expected).norm() / expected.norm() < 1e-4


def test_a_model_whose_config_hides_an_obstacle_is_found_out(monkeypatch):
    monkeypatch.setattr("cqgen.models.local.tree.attends_by_mask", lambda config: True)
    model = toy("lfm2", layer_types=["conv", "full_attention"])
    assert obstacle(model) is not None
    assert branches.obstacle(model) is not None


def test_the_story_is_computed_once_and_logits_only_at_labels():
    model, seen = toy("llama"), []
    model.lm_head.register_forward_hook(lambda _, inputs, output: seen.append(output.shape))
    batch = collate(GROUPS[:1], packed=True)
    reply_logprobs(model, model, batch)
    # After the story: 3 4 5 6, then 7 or 9 9; and 8 9.
    assert batch["input_ids"].shape == (1, len(STORY) + 9)
    assert seen == [(1, 7, 64)]


@given(st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=6), min_size=1, max_size=6))
def test_each_token_sees_exactly_its_own_sequence(sequences):
    tree = Tree(sequences)
    visible = ancestry(torch.tensor([tree.ends]))[0]
    assert len(tree.tokens) == len({tuple(s[: n + 1]) for s in sequences for n in range(len(s))})
    for sequence, path in zip(sequences, tree.paths, strict=True):
        for depth, place in enumerate(path):
            assert tree.depths[place] == depth
            assert [tree.tokens[j] for j in visible[place].nonzero()[:, 0]] == sequence[: depth + 1]


def test_cold_rollouts_are_the_greedy_replies_of_each_prompt_alone():
    model = toy("llama")
    prompts = [pair.prompt for group in GROUPS for pair in group]

    def greedy(prompt, stops):
        reply = []
        while len(reply) < 8 and not stops.intersection(reply):
            reply.append(int(model(torch.tensor([prompt + reply])).logits[0, -1].argmax()))
        return reply

    stops = {greedy(prompts[0], set())[2]}
    expected = [greedy(prompt, stops) for prompt in prompts]
    assert len({len(reply) for reply in expected}) > 1
    assert rollouts.sample(model, prompts, 8, 1e-6, stops) == expected


def test_rollouts_of_one_prompt_follow_the_models_distribution():
    model = toy("llama")
    firsts = torch.tensor(rollouts.sample(model, [STORY] * 4000, 1, 0.7, ()))[:, 0]
    expected = (model(torch.tensor([STORY])).logits[0, -1] / 0.7).softmax(-1)
    assert (firsts.bincount(minlength=64) / 4000 - expected).abs().max() < 0.025


@given(st.lists(st.integers(1, 7), min_size=1, max_size=8), st.integers(1, 9))
def test_every_epoch_of_the_schedule_holds_each_item_once(sizes, per_step):
    items = sum(sizes)
    order = schedule.order(sizes, per_step, 3 * items, seed=0)
    for epoch in range(3):
        assert sorted(order[epoch * items : (epoch + 1) * items]) == list(range(items))


@pytest.mark.parametrize(("size", "per_step"), [(3, 3), (5, 5), (20, 5)])
def test_a_step_takes_its_prompts_from_one_story(size, per_step):
    assert schedule.usual_step([size] * 6) == per_step
    order = schedule.order([size] * 6, per_step, 12 * size, seed=0)
    assert all(len({n // size for n in order[s : s + per_step]}) == 1 for s in range(0, len(order), per_step))
    assert order[: 6 * size] != order[6 * size :]
