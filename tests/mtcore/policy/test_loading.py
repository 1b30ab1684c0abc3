"""Loading and saving published checkpoints: many architectures, adapters, and old formats."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import peft
import pytest
import torch
import transformers as hf
from safetensors.torch import load_file

from mtcore.core.errors import InputError, SpecError
from mtcore.policy.backends.padded import PaddedNetwork
from mtcore.policy.loading import _auto_class
from tests.support import official_comet
from tests.support.shorthand import segment
from tests.support.texts import TEST
from tests.support.tiny_models import BART, CAUSAL, GEMMA3, VISION
from tests.support.tiny_tokenizers import byte_level_tokenizer

QUICK = {"guard": {"enabled": False, "size": 2}, "decode": "greedy", "max_length": 8}
IDS = {"vocab_size": 400, "bos_token_id": 0, "eos_token_id": 0, "pad_token_id": 1}
T5 = {"d_model": 32, "d_kv": 8, "d_ff": 32, "num_layers": 2, "num_heads": 2, **IDS}
T5 |= {"decoder_start_token_id": 1}
EXPERTS = {"num_experts_per_tok": 2, "num_experts": 4, "moe_intermediate_size": 8}
SIGLIP = VISION | {"image_size": 8, "patch_size": 4}
PADDED_ARCHITECTURES = {
    "phi3": CAUSAL | IDS,
    "cohere2": CAUSAL | IDS | {"sliding_window": 5},
    "qwen3_moe": CAUSAL | IDS | EXPERTS,
    "lfm2": CAUSAL | IDS | {"layer_types": ["conv", "full_attention"], "block_multiple_of": 8},
    "falcon_mamba": IDS | {"hidden_size": 32, "num_hidden_layers": 2, "initializer_range": 0.2},
    "mistral3": {
        "text_config": CAUSAL | IDS | {"model_type": "mistral"},
        "vision_config": SIGLIP | {"model_type": "pixtral", "head_dim": 4},
    },
    "umt5": T5 | {"tie_word_embeddings": False},
    "nllb-moe": BART
    | IDS
    | {"num_experts": 2, "decoder_sparse_step": 2, "decoder_start_token_id": 0},
    "t5gemma": {
        **dict.fromkeys(["encoder", "decoder"], GEMMA3 | IDS | {"attn_logit_softcapping": 1.0}),
        "vocab_size": 400,
    },
    "t5gemma2": {
        "encoder": {"text_config": GEMMA3 | IDS, "vision_config": SIGLIP, "mm_tokens_per_image": 4},
        "decoder": GEMMA3 | IDS,
    },
}


@pytest.mark.parametrize("model_type", PADDED_ARCHITECTURES)
def test_an_architecture_without_a_packed_backend_trains_and_translates(
    launch, tmp_path, model_type
):
    torch.manual_seed(0)
    config = hf.AutoConfig.for_model(model_type, **PADDED_ARCHITECTURES[model_type])
    _auto_class(config).from_config(config).save_pretrained(tmp_path / model_type)
    byte_level_tokenizer().save_pretrained(tmp_path / model_type)
    options = QUICK | {"reward": {"metric": "reference_spans"}, "learning_rate": 1e-3}
    done = launch("grpo", model=str(tmp_path / model_type), samples=2, **options)
    assert (done.finished.summary.kept_step, done.finished.summary.export_error) == (2, None)

    policy = done.run.policy
    assert isinstance(policy.network, PaddedNetwork)
    prompts = [policy.prompt(segment(source)) for source in ("Hi.", TEST[1][0])]
    with torch.no_grad():  # the prompts differ in length; a row is duplicated, then one is dropped
        decoder = policy.network.start_decoding(prompts)
        decoder.step(np.array([0, 0, 1]), np.array([5, 6, 7]))
        decoder.step(np.array([1, 2]), np.array([8, 9]))
        expected = [
            policy.network.teacher_force([prompt], [[ids]]).logits[-1]
            for prompt, ids in zip(prompts, ([6, 8, 0], [7, 9, 0]), strict=True)
        ]
    torch.testing.assert_close(decoder.logits, torch.stack(expected), atol=1e-3, rtol=1e-3)


def test_a_recurrent_state_limits_the_rows_that_are_decoded_at_once(load_test_policy, monkeypatch):
    policy = load_test_policy("qwen3_5", max_length=2)
    policy.search([segment("Hi.")], 1)
    assert policy.network.state_bytes_per_row() > 2 * 8 * 8 * 4

    batch_sizes = []
    start_decoding = policy.network.start_decoding

    def record_batch_size(prompts):
        batch_sizes.append(len(prompts))
        return start_decoding(prompts)

    monkeypatch.setattr(policy.network, "state_bytes_per_row", lambda: 2**27 // 3)
    monkeypatch.setattr(policy.network, "start_decoding", record_batch_size)
    policy.search([segment(source) for source, _ in TEST], 1)
    assert max(batch_sizes) == 3


@pytest.mark.parametrize("family", ["translategemma", "gemma4", "qwen3_5"])
@pytest.mark.parametrize("tuning", ["full", "lora"])
def test_only_the_text_model_of_a_multimodal_checkpoint_is_trained(
    load_test_policy, family, tuning
):
    weights = dict(load_test_policy(family, tuning=tuning).model.named_parameters())
    trained = {name for name, weight in weights.items() if weight.requires_grad}
    assert trained
    assert all("language_model" in name or "lm_head" in name for name in trained)
    assert any("vision" in name or "visual" in name for name in weights)


def test_gradient_checkpointing_keeps_the_gradients_of_layers_that_share_keys(launch):
    plain, checkpointed = (
        launch("cpo", "gemma4", gradient_checkpointing=enabled, **QUICK)
        for enabled in (False, True)
    )
    assert checkpointed.curve("grad_norm") == pytest.approx(plain.curve("grad_norm"), rel=1e-4)


def test_a_greedy_run_saves_a_greedy_model_whatever_its_base_configures(launch, tiny):
    assert json.loads((tiny("marian") / "config.json").read_text())["num_beams"] == 6
    folder = launch("sft", "marian", **QUICK).run.folder.model
    assert hf.AutoModelForSeq2SeqLM.from_pretrained(folder).generation_config.num_beams == 1
    assert not {"num_beams", "max_length"} & json.loads((folder / "config.json").read_text()).keys()


def test_every_trainable_weight_of_a_marian_model_is_one_that_is_saved(load_test_policy, tiny):
    parameters = load_test_policy("marian", tuning="full").model.named_parameters()
    trainable_names = {name for name, parameter in parameters if parameter.requires_grad}
    assert trainable_names
    assert trainable_names <= load_file(tiny("marian") / "model.safetensors").keys()


@pytest.mark.skipif(sys.version_info >= (3, 13), reason="these libraries need Python 3.12")
def test_a_model_tuned_from_a_transformers_4_base_has_the_same_loss_in_both_versions(
    launch, tiny, tmp_path
):
    """transformers 4 ignores `rope_parameters`, and ties a T5 that version 5 saved as untied."""
    old_settings = {"gemma": {"rope_theta": 50.0}, "flan": {"tie_word_embeddings": False}}
    folders = []
    for family, settings in old_settings.items():
        base = shutil.copytree(tiny(family), tmp_path / family)
        config = json.loads((base / "config.json").read_text())
        for new_setting in ("rope_parameters", "scale_decoder_outputs"):
            config.pop(new_setting, None)
        (base / "config.json").write_text(json.dumps(config | settings))
        folders.append(str(launch("sft", model=str(base), **QUICK).run.folder.model))
    code = """
import gc; gc.disable()  # this makes the imports faster
import json, sys, torch, transformers as hf
ids = torch.arange(5, 25)[None]
losses = []
for folder, auto_class in zip(sys.argv[1:], (hf.AutoModelForCausalLM, hf.AutoModelForSeq2SeqLM)):
    model = auto_class.from_pretrained(folder, attn_implementation="eager")
    losses.append(model(ids, labels=ids).loss.item())
print(json.dumps([hf.__version__[0], losses]))
"""

    def version_and_losses(**variables):
        command = [sys.executable, "-c", code, *folders]
        return json.loads(subprocess.check_output(command, env=os.environ | variables))

    old_version, old_losses = version_and_losses(PYTHONPATH=str(official_comet.packages()))
    new_version, new_losses = version_and_losses()
    assert (old_version, new_version) == ("4", "5")
    assert old_losses == pytest.approx(new_losses, abs=1e-4)


def test_a_folder_with_no_tokenizer_is_refused(launch, tiny, tmp_path):
    folder = shutil.copytree(tiny("t5"), tmp_path / "bare", ignore=shutil.ignore_patterns("tok*"))
    with pytest.raises(InputError, match="cannot be loaded: it has no tokenizer"):
        launch("sft", model=str(folder))


def save_adapter(base, folder, new_tokens=()):
    """Saves a random LoRA adapter, and returns the base model with that adapter."""
    torch.manual_seed(0)
    model = hf.AutoModelForSeq2SeqLM.from_pretrained(base)
    if new_tokens:
        tokenizer = hf.AutoTokenizer.from_pretrained(base)
        tokenizer.add_tokens(list(new_tokens), special_tokens=True)
        tokenizer.save_pretrained(folder)
        model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    lora_config = peft.LoraConfig(target_modules=["q_proj", "v_proj"], init_lora_weights=False)
    adapted = peft.get_peft_model(model, lora_config)
    adapted.save_pretrained(folder, save_embedding_layers=bool(new_tokens))
    return adapted.eval()


@pytest.mark.parametrize(("tuning", "new_tokens"), [("full", ()), ("lora", ["bre_Latn"])])
def test_a_peft_adapter_is_merged_into_its_base_and_trained_further(
    prepare, tiny, tmp_path, tuning, new_tokens
):
    adapted = save_adapter(tiny("nllb"), tmp_path / "adapter", new_tokens)
    options = QUICK | {"model": str(tmp_path / "adapter"), "tuning": tuning}
    launched = prepare("ppo", reward={"metric": "reference_spans"}, **options)
    ids = {"input_ids": torch.tensor([[5, 6, 7]]), "decoder_input_ids": torch.tensor([[2, 8]])}
    base = hf.AutoModelForSeq2SeqLM.from_pretrained(tiny("nllb"))
    merged_logits, adapted_logits, base_logits = (
        model(**ids).logits[..., :300] for model in (launched.run.policy.model, adapted, base)
    )
    torch.testing.assert_close(merged_logits, adapted_logits, atol=1e-4, rtol=1e-4)
    assert (merged_logits - base_logits).abs().max() > 0.1

    folder = launched.execute().run.folder.model
    assert launched.curve("kl")[0] == pytest.approx(0, abs=1e-4)
    assert launched.finished.summary.export_error is None
    assert "adapter on nllb" in (folder / "README.md").read_text()
    assert not list(folder.glob("adapter*"))
    assert len(load_file(folder / "model.safetensors")["model.shared.weight"]) == len(
        hf.AutoTokenizer.from_pretrained(folder)
    )


@pytest.mark.parametrize(
    ("base", "message"),
    [("/no/such/folder", "adapter for /no/such/folder, but there is no folder"), (None, "no base")],
)
def test_an_adapter_whose_base_cannot_be_found_is_refused(prepare, tiny, tmp_path, base, message):
    save_adapter(tiny("nllb"), tmp_path / "adapter")
    file = tmp_path / "adapter/adapter_config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"base_model_name_or_path": base}))
    with pytest.raises(SpecError, match=message):
        prepare("sft", model=str(tmp_path / "adapter"))


def test_on_the_server_an_adapters_base_must_also_be_in_a_model_folder(
    db, stored, tiny, tmp_path, settings
):
    save_adapter(tiny("nllb"), tmp_path / "models/adapter")
    spec = stored.spec(model="adapter")
    settings.MODEL_DIRS = [tmp_path / "models"]
    from jobs.services import runs

    with pytest.raises(SpecError, match="a local model must be in ERRATA_HOME/models"):
        runs.launch(stored.user, "", spec)
    settings.MODEL_DIRS.append(tiny("nllb").parent)
    assert runs.launch(stored.user, "", spec).pins["models"]["adapter"]["base"]["folder"]


def test_an_adapter_for_another_architecture_is_refused(launch, tiny, tmp_path):
    save_adapter(tiny("nllb"), tmp_path / "adapter")
    file = tmp_path / "adapter/adapter_config.json"
    other_base = {"base_model_name_or_path": str(tiny("gemma"))}
    file.write_text(json.dumps(json.loads(file.read_text()) | other_base))
    with pytest.raises(InputError, match="does not fit its base model"):
        launch("sft", model=str(tmp_path / "adapter"))
