"""Tiny checkpoints of the neural metrics, in their real formats. Their scores are meaningless."""

import json
import random

import pytorch_lightning
import torch
import transformers as hf
import yaml
from safetensors.torch import save_file

from mtcore.metrics import METRICS
from mtcore.metrics.comet_compat import patch_model
from mtcore.runtime import hub
from tests.support.texts import PAIRS
from tests.support.tiny_models import untie_output_layer
from tests.support.tiny_tokenizers import from_sentencepiece, t5_tokenizer, xlmr_tokenizer

# The tiny xCOMET is trained to mark these words at any position.
MARKED_WORDS = {"Vogel": "major", "heute": "minor", "Tische": "critical"}
_ENCODER_SHAPE = {
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 32,
}


def create_metric(name, folder, **options):
    """The metric with this name, for the checkpoint in `folder`."""
    metric_class = METRICS[name]
    metric_options = metric_class.options_class(model=str(folder), **options)
    return metric_class(metric_options, hub.pin_model(str(folder), folder))


def _build_comet(model_class, folder, **options):
    encoder = folder.with_name(f"{folder.name}-encoder")
    tokenizer = xlmr_tokenizer(encoder)
    hf.XLMRobertaConfig(
        vocab_size=len(tokenizer), max_position_embeddings=514, **_ENCODER_SHAPE
    ).save_pretrained(encoder)
    torch.manual_seed(0)
    model = model_class(
        encoder_model="XLM-RoBERTa",
        pretrained_model=str(encoder),
        load_pretrained_weights=False,
        hidden_sizes=[16],
        nr_frozen_epochs=0,
        keep_embeddings_frozen=False,
        **options,
    )
    return patch_model(model)


def save_comet(model, folder):
    (folder / "checkpoints").mkdir(parents=True)
    (folder / "hparams.yaml").write_text(yaml.safe_dump(dict(model.hparams)))
    checkpoint = {
        "state_dict": model.state_dict(),
        "hyper_parameters": dict(model.hparams),
        "pytorch-lightning_version": pytorch_lightning.__version__,
    }
    torch.save(checkpoint, folder / "checkpoints" / "model.ckpt")


def comet(folder):
    from comet.models import RegressionMetric

    save_comet(_build_comet(RegressionMetric, folder), folder)


def cometkiwi(folder):
    from comet.models import UnifiedMetric

    model = _build_comet(UnifiedMetric, folder, input_segments=["mt", "src"], word_layer=2)
    save_comet(model, folder)


def xcomet(folder):
    from comet.models import XCOMETMetric

    model = _build_comet(XCOMETMetric, folder, word_layer=0).eval()
    model.encoder.model.embeddings.position_embeddings.requires_grad_(False).weight.zero_()
    optimizer = torch.optim.Adam(model.parameters(), 2e-2)
    rng = random.Random(0)
    for _ in range(60):
        texts = [target for _, target in rng.sample(PAIRS, 16)]
        spans = [
            [
                {
                    "start": text.index(word) - 1,
                    "end": text.index(word) + len(word),
                    "severity": severity,
                }
                for word, severity in MARKED_WORDS.items()
                if word in text
            ]
            for text in texts
        ]
        batch = model.encoder.prepare_sample(texts, True, spans)
        logits = model(batch["input_ids"], batch["attention_mask"]).logits
        torch.nn.functional.cross_entropy(
            logits.transpose(1, 2), batch["label_ids"], ignore_index=-1
        ).backward()
        optimizer.step()
        optimizer.zero_grad()
    save_comet(model, folder)


def bleurt(folder):
    """Write a checkpoint in BLEURT-20's format. Returns the same model as a standard RemBERT."""
    tokenizer = from_sentencepiece(
        hf.DebertaV2Tokenizer,
        folder,
        pad_id=0,
        unk_id=3,
        pad_piece="[PAD]",
        bos_piece="[CLS]",
        eos_piece="[SEP]",
        unk_piece="[UNK]",
    )
    shared_config = {"vocab_size": len(tokenizer), "initializer_range": 0.3, **_ENCODER_SHAPE}
    torch.manual_seed(0)
    model = hf.RemBertForSequenceClassification(
        hf.RemBertConfig(input_embedding_size=8, num_labels=1, **shared_config)
    )
    weights = {
        key.replace("rembert.", "bleurt.").replace(
            "embedding_hidden_mapping_in", "embedding_projection"
        ): value
        for key, value in model.state_dict().items()
    }
    save_file(
        weights | {"bleurt.embeddings.position_ids": torch.arange(512)[None]},
        folder / "model.safetensors",
        {"format": "pt"},
    )
    config = shared_config | {
        "model_type": "bleurt",
        "embedding_size": 8,
        "id2label": {"0": "LABEL_0"},
    }
    (folder / "config.json").write_text(json.dumps(config))
    return model.eval(), tokenizer


def metricx(folder):
    tokenizer = t5_tokenizer(folder)
    torch.manual_seed(1)
    model = hf.MT5ForConditionalGeneration(
        hf.MT5Config(vocab_size=250112, d_model=8, d_kv=4, d_ff=8, num_layers=1, num_heads=2)
    ).eval()
    untie_output_layer(model)
    # Align the score token's weights with a hidden state, so that scores are between 0 and 25.
    with torch.no_grad():
        inputs = {"input_ids": torch.tensor([[5, 6, 7]]), "decoder_input_ids": torch.tensor([[0]])}
        hidden_states = model(**inputs, output_hidden_states=True).decoder_hidden_states
        model.lm_head.weight[250089] = hidden_states[-1][0, 0]
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return model, tokenizer


def encoder(folder):
    """A plain encoder, for an annotator to start from."""
    tokenizer = xlmr_tokenizer(folder)
    torch.manual_seed(0)
    config = hf.XLMRobertaConfig(
        vocab_size=len(tokenizer), max_position_embeddings=514, **_ENCODER_SHAPE
    )
    hf.XLMRobertaForMaskedLM(config).save_pretrained(folder)


BUILDERS = {build.__name__: build for build in (comet, cometkiwi, xcomet, bleurt, metricx, encoder)}
