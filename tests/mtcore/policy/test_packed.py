"""The fast path against each model's own forward pass."""

from copy import deepcopy

import numpy as np
import pytest
import torch
import transformers as hf

from mtcore.policy.backends.base import Prompt
from mtcore.policy.backends.packed.architectures import STACKS
from mtcore.policy.backends.packed.network import PackedNetwork
from mtcore.policy.backends.padded import PaddedNetwork
from mtcore.policy.log_probs import token_log_probs
from mtcore.runtime.hardware import move_to_device
from tests.support.tiny_models import BART, CAUSAL, GEMMA3, GEMMA4, gemma3_config, gemma4_config

WINDOW = {"sliding_window": 5}
T5 = {"d_model": 32, "d_kv": 8, "d_ff": 32, "num_layers": 2, "num_heads": 2}
CONFIGS = {
    "t5": T5,
    "t5-untied": T5 | {"tie_word_embeddings": False},
    "mt5": T5,
    "marian": BART | {"scale_embedding": True, "pad_token_id": 1},
    "m2m_100": BART,
    "mbart": BART | {"scale_embedding": True},
    "bloom": {"hidden_size": 48, "n_head": 6, "initializer_range": 0.2},
    "llama": CAUSAL,
    "mistral": CAUSAL | WINDOW,
    "qwen2": CAUSAL | WINDOW | {"use_sliding_window": True, "max_window_layers": 1},
    "qwen3": CAUSAL,
    "gemma": CAUSAL,
    "gemma2": CAUSAL | WINDOW | {"attn_logit_softcapping": 0.5, "query_pre_attn_scalar": 8},
    "gemma3_text": GEMMA3,
    "gemma4_text": GEMMA4 | {"vocab_size_per_layer_input": 50},
}
MULTIMODAL = {"gemma3": gemma3_config, "gemma4": gemma4_config}
# Sources that share a start, one twice; and more targets than fit a group, some the same.
SOURCES = [[5, 6, 7, 8, 9, 10, 11], [5, 6, 7], [5, 6, 12, 13], [5, 6, 7]]
TARGETS = [
    [[20, 21, 22, 2], [20, 21, 23, 24, 25, 26, 2], [20, 21, 22, 2], [2]],
    [[8, 9, 2]],
    [[30 + i % 3, 30 + i, 2] for i in range(11)],
    [[8, 14, 2]],
]


def networks(kind):
    torch.manual_seed(0)
    if kind in MULTIMODAL:
        config = MULTIMODAL[kind](vocab_size=50)
    else:
        name = kind.removesuffix("-untied")
        config = hf.AutoConfig.for_model(name, vocab_size=50, **CONFIGS[kind])
    auto = hf.AutoModelForSeq2SeqLM if config.is_encoder_decoder else hf.AutoModelForCausalLM
    # Two models, since the fast path changes how its model attends.
    own = auto.from_config(config, attn_implementation="eager").eval()
    model = deepcopy(own)
    move_to_device(model)
    prompts = [Prompt(ids, [2, 4] if config.is_encoder_decoder else [], 99) for ids in SOURCES]
    return PaddedNetwork(own, False), PackedNetwork(model, False), prompts


@pytest.mark.parametrize("kind", [*STACKS, "t5-untied"])
def test_logits_and_gradients_are_the_models_own(kind):
    *both, prompts = networks(kind)
    ids = torch.tensor([token for group in TARGETS for target in group for token in target])
    found = []
    for network in both:
        forced = network.teacher_force(prompts, TARGETS)
        logits = forced.logits[forced.rows]
        torch.nn.functional.cross_entropy(logits, ids).backward()
        found.append([logits, {name: w.grad for name, w in network.model.named_parameters()}])
        network.model.zero_grad()
    assert len(forced.logits) < len(ids)
    torch.testing.assert_close(*found, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("kind", [*STACKS, "t5-untied"])
@torch.no_grad()
def test_rows_that_fork_and_end_at_random_each_see_only_their_own_past(kind):
    plain, packed, prompts = networks(kind)
    random, stepper = np.random.default_rng(0), packed.stepper(prompts)
    written = [(prompt, []) for prompt in prompts]
    for step in range(40):
        kept = np.arange(len(written))
        rows = np.sort(np.append(kept, random.choice(kept, 2)))
        rows = np.sort(random.choice(rows, min(len(rows), 12 - step // 4), replace=False))
        tokens = random.integers(5, 50, len(rows))
        stepper.step(rows, tokens)
        written = [
            (written[row][0], [*written[row][1], token])
            for row, token in zip(rows, tokens.tolist(), strict=True)
        ]
    expected = [plain.teacher_force([prompt], [[[*ids, 2]]]).logits[-1] for prompt, ids in written]
    torch.testing.assert_close(stepper.logits, torch.stack(expected), atol=1e-3, rtol=1e-3)


def test_token_log_probabilities_and_their_gradient_are_log_softmaxs():
    torch.manual_seed(0)
    logits = (3 * torch.randn(11, 2**17)).requires_grad_()  # wide enough for three slices
    rows, ids = torch.tensor([0, 10, 3, 3, 3, 4, 7]), torch.tensor([5, 9, 1, 1, 2, 0, 77])
    ours, entropy = token_log_probs(logits, rows, ids, 0.7, entropy=True)
    plain, weights = torch.distributions.Categorical(logits=logits[rows] / 0.7), torch.randn(7)
    torch.testing.assert_close(
        (ours, entropy), (plain.log_prob(ids), plain.entropy()), atol=1e-3, rtol=1e-4
    )
    torch.testing.assert_close(
        *(torch.autograd.grad(found @ weights, logits) for found in (ours, plain.log_prob(ids))),
        atol=1e-4,
        rtol=1e-3,
    )
