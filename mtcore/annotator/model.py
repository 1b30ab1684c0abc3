"""Loads, runs and saves the annotator's model, which is an instance of COMET's xCOMET class."""

from collections.abc import Callable, Sequence
from pathlib import Path

import pytorch_lightning
import torch
import yaml
from comet.models import XCOMETMetric
from torch import nn
from transformers import AutoModel

from mtcore.metrics.annotator import AnnotatorMetadata, read_metadata
from mtcore.metrics.comet_base import ANNOTATOR_FILE, ENCODERS, MAX_TOKENS, load_comet
from mtcore.metrics.comet_compat import patch_model
from mtcore.metrics.neural import MetricInput, map_by_reference_use
from mtcore.metrics.xcomet_spans import SpanLogits, predict_span_logits
from mtcore.policy.loading import load_errors_as_input_errors
from mtcore.runtime import hub
from mtcore.runtime.atomic import atomic_directory
from mtcore.runtime.batching import map_in_batches
from mtcore.runtime.hardware import hardware, move_to_device
from mtcore.runtime.tokenizer_files import copy_tokenizer

_INITIAL_LABEL_ODDS = [1, 0.05, 0.05, 0.05]  # correct, minor, major and critical


def load_annotator(pin: hub.ModelPin) -> XCOMETMetric:
    """A model to train: an earlier annotator without its thresholds, or a new one on an encoder."""
    folder = hub.download(pin)
    if ANNOTATOR_FILE in pin.files:
        model = load_comet(folder)
        model.hidden2tag.bias.data -= torch.tensor(read_metadata(pin).bias)
    else:
        model = _build_from_encoder(pin, folder)
    model.requires_grad_(True)
    # A multilingual embedding table holds most of the weights, and few of its rows get gradients.
    model.encoder.model.embeddings.word_embeddings.requires_grad_(False)
    for module in model.modules():  # with so few epochs, dropout only makes training slower
        if isinstance(module, nn.Dropout):
            module.p = 0.0
        if hasattr(module, "dropout_prob"):
            module.dropout_prob = 0.0
    # The head of the auxiliary matching task in `losses.py`. It is not saved with the model.
    model.matching = nn.Linear(model.encoder.output_units, 1)
    move_to_device(model)
    return model


def _build_from_encoder(pin: hub.ModelPin, folder: Path) -> XCOMETMetric:
    with load_errors_as_input_errors(pin.name) as check_loading_info:
        encoder, loading_info = AutoModel.from_pretrained(
            folder,
            add_pooling_layer=False,
            trust_remote_code=False,
            output_loading_info=True,
        )
        config = encoder.config
        encoder_type = ENCODERS[config.model_type]
        if encoder_type == "BERT" and "vocab.txt" not in pin.files and config.pad_token_id == 0:
            encoder_type = "XLM-RoBERTa"  # multilingual MiniLM: BERT's layers, XLM-R's tokenizer
        model = XCOMETMetric(
            encoder_model=encoder_type,
            pretrained_model=str(folder),
            load_pretrained_weights=False,
            word_layer=config.num_hidden_layers,
            sent_layer=config.num_hidden_layers,
            hidden_sizes=[config.hidden_size],
            nr_frozen_epochs=0,
        )
        check_loading_info(loading_info)
    model.encoder.model.load_state_dict(encoder.state_dict(), strict=False)
    model.hidden2tag.bias.data = torch.tensor(_INITIAL_LABEL_ODDS).log()
    return patch_model(model)


def autocast(model: XCOMETMetric) -> torch.autocast:
    """Use bf16 if the device computes it quickly."""
    return torch.autocast(model.device.type, torch.bfloat16, enabled=hardware().fast_bf16)


def input_lengths(model: XCOMETMetric, inputs: Sequence[MetricInput]) -> list[int]:
    """The approximate number of tokens in each input, for batching by length."""
    joined_texts = [" ".join(filter(None, metric_input)) for metric_input in inputs]
    encoded = model.encoder.tokenizer(joined_texts, verbose=False)
    return [min(len(ids), MAX_TOKENS) for ids in encoded.input_ids]


@torch.no_grad()
def predict_in_batches(
    model: XCOMETMetric,
    inputs: Sequence[MetricInput],
    advance_progress: Callable[[int], None] | None = None,
) -> list[SpanLogits]:
    model.eval()

    def predict_group(group: list[MetricInput]) -> list[SpanLogits]:
        def predict_batch(indices: list[int]) -> list[SpanLogits]:
            if advance_progress:
                advance_progress(len(indices))
            return predict_span_logits(model, [group[index] for index in indices])

        lengths = input_lengths(model, group)
        return map_in_batches(
            predict_batch, lengths, hardware().batch_tokens, hardware().batch_overhead
        )

    return map_by_reference_use(predict_group, inputs)


def save_annotator(model: XCOMETMetric, metadata: AnnotatorMetadata, folder: Path) -> None:
    """Save the model in COMET's format, with a copy of its tokenizer."""
    # Errata reads that copy, but COMET itself loads the tokenizer from `pretrained_model`. A hub
    # name is better than a path there, because it also works on another machine.
    is_on_hub = "/" in metadata.encoder
    tokenizer_location = metadata.encoder if is_on_hub else str(folder.resolve())
    hparams = dict(model.hparams) | {"pretrained_model": tokenizer_location}
    checkpoint = {
        "state_dict": {
            name: weight.cpu()
            for name, weight in model.state_dict().items()
            if not name.startswith("matching.")
        },
        "hyper_parameters": hparams,
        "pytorch-lightning_version": pytorch_lightning.__version__,
    }
    with atomic_directory(folder) as staging:
        (staging / "checkpoints").mkdir(parents=True, exist_ok=True)
        (staging / "hparams.yaml").write_text(yaml.safe_dump(hparams))
        with (staging / "checkpoints" / "model.ckpt").open("wb") as file:
            torch.save(checkpoint, file)
        copy_tokenizer(model.encoder.tokenizer, staging)
        model.encoder.model.config.save_pretrained(staging)
        (staging / ANNOTATOR_FILE).write_text(metadata.model_dump_json(indent=2), encoding="utf-8")
