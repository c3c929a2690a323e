"""Inference on prefix trees gives each prompt its own result, and computes no token twice."""

from copy import deepcopy
from functools import cache

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from training_support import toy

from cqgen.models import Request, user
from cqgen.models.local.branches import Branches, obstacle
from cqgen.models.local.kernels import cpu_linear
from cqgen.models.local.prefixes import by_story, even_size, in_rows

pytestmark = pytest.mark.model

PROMPT = st.lists(st.integers(3, 5), min_size=1, max_size=7)
ROWS = st.lists(st.lists(PROMPT, min_size=1, max_size=4), min_size=1, max_size=3)
STORY = list(range(3, 43))
WINDOWS = {"mistral": {"sliding_window": 4}, "gemma2": {"sliding_window": 2, "head_dim": 8}}
model_of = cache(toy)


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


def alone(model, ids):
    return model(torch.tensor([ids])).logits[0, -1]


@pytest.mark.parametrize("family", ["llama", "qwen3", "gpt2", "mistral", "gemma2"])
@settings(max_examples=25, deadline=None, derandomize=True)
@given(rows=ROWS, lengths=st.lists(st.integers(1, 5), min_size=12, max_size=12))
def test_every_step_of_every_reply_has_the_logits_of_its_own_sequence(family, rows, lengths):
    model = model_of(family, **WINDOWS.get(family, {}))
    cpu_linear.install(model)
    prompts = [prompt for row in rows for prompt in row]
    replies = [[] for _ in prompts]

    def choose(live, logits):
        for number, found in zip(live, logits, strict=True):
            assert torch.allclose(found, alone(model, prompts[number] + replies[number]), atol=1e-4)
            replies[number].append(6 + number + len(replies[number]))
        return [None if len(replies[n]) == lengths[n] else replies[n][-1] for n in live]

    Branches(model).write(rows, choose)
    assert [len(reply) for reply in replies] == lengths[: len(prompts)]
    assert obstacle(model) is None


@pytest.fixture
def counted():
    model, shapes = toy("llama"), []
    model.get_input_embeddings().register_forward_hook(lambda _, ids, out: shapes.append(tuple(ids[0].shape)))
    return Branches(model), shapes


def test_a_story_is_computed_once_across_passes_and_the_count_is_true(counted):
    engine, shapes = counted
    counts = [engine.next_logits([[*STORY, n, 7], [*STORY, n + 1, 7, 8]])[1] for n in (50, 52)]

    assert counts == [[len(STORY) + 2, 3], [2, 3]]
    assert shapes == [(1, len(STORY)), (1, 5), (1, 5)]


def test_a_finished_reply_is_no_longer_computed(counted):
    engine, shapes = counted
    left = [4, 2, 1, 3]

    def choose(live, logits):
        for number in live:
            left[number] -= 1
        return [9 if left[number] else None for number in live]

    engine.write([[[*STORY, 50], [*STORY, 51], [*STORY, 52]], [[60, 61]]], choose)
    assert shapes[-3:] == [(2, 2), (2, 1), (1, 1)]


@pytest.mark.skipif(not torch.backends.mkl.is_available(), reason="needs an x86 CPU")
def test_linear_layers_skip_the_slots_that_no_reply_takes():
    model, computed = toy("llama"), []
    cpu_linear.install(model)
    model.lm_head.register_forward_hook(lambda _, states, logits: computed.append(logits.any(-1).tolist()))
    tokens = iter([9, None])
    Branches(model).write([[[5, 6], [5, 7]], [[8]]], lambda live, _: [next(tokens)] * len(live))
    assert computed[-1] == [[True, True], [True, False]]


@pytest.mark.parametrize("length", [2, 40, 400])
def test_linear_layers_give_torchs_own_results_and_gradients(length):
    stock = toy("llama").requires_grad_(False)
    stock.model.layers[0].mlp.requires_grad_(True)
    fast = deepcopy(stock)
    cpu_linear.install(fast)
    ids = torch.arange(length)[None] % 50
    with torch.enable_grad():
        losses = [model(ids, labels=ids).loss for model in (stock, fast)]
        sum(losses).backward()
    torch.testing.assert_close(*losses)
    torch.testing.assert_close(*(model.model.layers[0].mlp.up_proj.weight.grad for model in (stock, fast)))


def test_requests_are_grouped_by_the_story_that_they_open_with():
    texts = ["a" * 50 + "Why?", "a" * 50 + "Who is it?", "a" * 10 + "b" * 40 + "Why?", "a" * 50 + "When?"]
    groups = by_story(Request(str(n), "s", user(text), 1) for n, text in enumerate(texts))
    assert [[request.id for request in group] for group in groups] == [["0", "1"], ["2"], ["3"]]


def test_rows_are_cut_by_count_and_by_the_tokens_of_their_branches():
    prompts = [(n, [*STORY, *[n] * length]) for n, length in enumerate([2, 2, 2, 2, 9, 2, 30, 1])]
    rows = [[n for n, _ in row] for row in in_rows(prompts, 3, 10)]
    assert rows == [[0, 1, 2], [3, 4], [5], [6, 7]]
    assert [even_size(count, 16) for count in (0, 5, 16, 20, 33)] == [16, 5, 16, 10, 11]
