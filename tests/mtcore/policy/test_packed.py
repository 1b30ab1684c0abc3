"""The packed backend, compared with each model's own forward pass."""

from copy import deepcopy

import numpy as np
import pytest
import torch
import transformers as hf

from mtcore.policy.backends.base import Prompt
from mtcore.policy.backends.packed.architectures import PACKED_ARCHITECTURES
from mtcore.policy.backends.packed.network import PackedNetwork
from mtcore.policy.backends.packed.prefix_tree import SequenceGroup, build_prefix_tree
from mtcore.policy.backends.padded import PaddedNetwork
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
# The sources share a prefix, and one occurs twice. One source has a repeated target, and another
# has more targets than fit in one group.
SOURCES = [[5, 6, 7, 8, 9, 10, 11], [5, 6, 7], [5, 6, 12, 13], [5, 6, 7]]
TARGETS = [
    [[20, 21, 22, 2], [20, 21, 23, 24, 25, 26, 2], [20, 21, 22, 2], [2]],
    [[8, 9, 2]],
    [[30 + i % 3, 30 + i, 2] for i in range(11)],
    [[8, 14, 2]],
]


def make_networks_and_prompts(model_type):
    torch.manual_seed(0)
    if model_type in MULTIMODAL:
        config = MULTIMODAL[model_type](vocab_size=50)
    else:
        name = model_type.removesuffix("-untied")
        config = hf.AutoConfig.for_model(name, vocab_size=50, **CONFIGS[model_type])
    auto_class = hf.AutoModelForSeq2SeqLM if config.is_encoder_decoder else hf.AutoModelForCausalLM
    padded_model = auto_class.from_config(config, attn_implementation="eager").eval()
    # The packed backend needs its own copy, because it replaces the model's attention.
    packed_model = deepcopy(padded_model)
    move_to_device(packed_model)
    decoder_prefix = [2, 4] if config.is_encoder_decoder else []
    prompts = [Prompt(ids, decoder_prefix, max_new_tokens=99) for ids in SOURCES]
    return PaddedNetwork(padded_model, bf16=False), PackedNetwork(packed_model, bf16=False), prompts


@pytest.mark.parametrize("model_type", [*PACKED_ARCHITECTURES, "t5-untied"])
def test_logits_and_gradients_match_the_models_own_forward_pass(model_type):
    padded, packed, prompts = make_networks_and_prompts(model_type)
    token_ids = torch.tensor([token for group in TARGETS for target in group for token in target])
    results = []
    for network in (padded, packed):
        output = network.teacher_force(prompts, TARGETS)
        logits = output.logits[output.token_rows]
        torch.nn.functional.cross_entropy(logits, token_ids).backward()
        gradients = {name: parameter.grad for name, parameter in network.model.named_parameters()}
        results.append([logits, gradients])
        network.model.zero_grad()
    assert len(output.logits) < len(token_ids)  # the packed backend shares common prefixes
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("model_type", [*PACKED_ARCHITECTURES, "t5-untied"])
@torch.no_grad()
def test_rows_that_are_duplicated_and_dropped_attend_only_to_their_own_tokens(model_type):
    padded, packed, prompts = make_networks_and_prompts(model_type)
    rng = np.random.default_rng(0)
    decoder = packed.start_decoding(prompts)
    row_prompts = prompts
    row_outputs = [[] for _ in prompts]
    for step in range(40):
        rows = np.arange(len(row_prompts))
        rows = np.sort(np.append(rows, rng.choice(rows, 2)))
        rows = np.sort(rng.choice(rows, min(len(rows), 12 - step // 4), replace=False))
        tokens = rng.integers(5, 50, len(rows))
        decoder.step(rows, tokens)
        row_prompts = [row_prompts[row] for row in rows]
        row_outputs = [
            [*row_outputs[row], token] for row, token in zip(rows, tokens.tolist(), strict=True)
        ]
    expected = [
        padded.teacher_force([prompt], [[[*ids, 2]]]).logits[-1]
        for prompt, ids in zip(row_prompts, row_outputs, strict=True)
    ]
    torch.testing.assert_close(decoder.logits, torch.stack(expected), atol=1e-3, rtol=1e-3)


def test_a_prefix_tree_shares_a_common_prefix_and_hides_other_branches():
    tree = build_prefix_tree([SequenceGroup(root=0, sequences=[[5, 6, 7], [5, 6, 8]])])
    assert tree.input_ids.tolist() == [5, 6, 7, 8]
    assert tree.position_ids.tolist() == [0, 1, 2, 2]
    assert tree.paths == [[0, 1, 2], [0, 1, 3]]
    assert tree.attention_mask[3].tolist() == [True, True, False, True]
