import json

import pytest

from mtcore.methods import parse_spec
from mtcore.pipelines.memory_estimate import estimate
from mtcore.runtime.hub import ModelPin

SPEC = {"method": "dpo_mbr", "model": "7b", "source_lang": "en", "target_lang": "de", "train": 1}


@pytest.fixture
def gigabytes(tmp_path):
    config = {"torch_dtype": "bfloat16", "hidden_size": 4096, "n_layer": 30, "vocab_size": 250_000}
    (tmp_path / "config.json").write_text(json.dumps(config))
    pin = ModelPin(
        name="7b", revision="", folder=tmp_path, files=["config.json"], weight_bytes=14 * 10**9
    )

    def parts(**options):
        result = estimate(parse_spec(SPEC | options), {"7b": pin}, on_gpu=True)
        return {name: size / 1e9 for name, size in result.parts.items()}

    return parts


def test_full_tuning_with_adam_takes_sixteen_bytes_a_weight_and_fsdp_divides_them(gigabytes):
    whole, shared = gigabytes(), gigabytes(devices=4, sharding="fsdp")
    assert (whole["weights"], whole["gradients and optimiser"]) == (28, 84)
    assert (shared["weights"], shared["gradients and optimiser"]) == (7, 21)
    assert gigabytes(devices=4) == whole


def test_rl_keeps_a_reference_model_unless_it_uses_lora(gigabytes):
    ppo = {"method": "ppo", "reward": {"metric": "bleu"}}
    assert gigabytes(**ppo)["reference model"] == 14
    lora = gigabytes(**ppo, tuning="lora")
    assert (lora["weights"], lora.get("reference model")) == (14, None)


def test_dpo_needs_a_reference_model_only_if_later_rounds_use_the_starting_model(gigabytes):
    assert "reference model" not in gigabytes(rounds=2) | gigabytes(reference_model="start")
    assert gigabytes(rounds=2, reference_model="start")["reference model"] == 14


def test_bloomz_is_counted_in_16_bits_though_its_configuration_does_not_say_so(tmp_path):
    config = {"n_embed": 4096, "n_layer": 30, "vocab_size": 250_880}
    (tmp_path / "config.json").write_text(json.dumps(config))
    weights = 7_069_016_064
    pin = ModelPin(
        name="7b", revision="", folder=tmp_path, files=["config.json"], weight_bytes=2 * weights
    )
    parts = estimate(parse_spec(SPEC | {"preset": "dpo_mbr"}), {"7b": pin}, on_gpu=True).parts
    assert parts["weights"] == 4 * weights
    # RMSprop has a gradient and a mean square for each weight, and copies the largest tensor.
    assert parts["gradients and optimiser"] == 8 * weights + 4 * 250_880 * 4096
