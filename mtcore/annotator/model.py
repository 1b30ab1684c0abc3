"""The annotator's network, which is COMET's own xCOMET class: making, running and saving it."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pytorch_lightning
import torch
import yaml
from comet.models import XCOMETMetric
from torch import Tensor, nn
from torch.nn import functional
from transformers import AutoModel

from mtcore.annotator.agreement import labels
from mtcore.annotator.examples import Example
from mtcore.core.segments import Annotation
from mtcore.metrics.annotator import AnnotatorMetadata, read_metadata
from mtcore.metrics.comet_base import ANNOTATOR_FILE, ENCODERS, inputs_of, load_comet
from mtcore.metrics.comet_compat import adapt
from mtcore.metrics.neural import Row, by_mode
from mtcore.metrics.xcomet import Tagged, tag
from mtcore.policy.loading import loading
from mtcore.runtime import hub
from mtcore.runtime.atomic import atomic_directory
from mtcore.runtime.batching import by_length, map_by_length
from mtcore.runtime.hardware import hardware, move_to_device, to_device
from mtcore.runtime.tokenizer_files import copy_tokenizer

_IGNORED = -1
_FIRST_ODDS = [1, 0.05, 0.05, 0.05]  # of each label, before training
_MATCHING_WEIGHT = 0.5


def load_annotator(pin: hub.ModelPin) -> Any:
    """An earlier annotator, without its thresholds; or a new one on a plain encoder."""
    folder = hub.download(pin)
    if ANNOTATOR_FILE in pin.files:
        model = load_comet(folder)
        model.hidden2tag.bias.data -= torch.tensor(read_metadata(pin).bias)
    else:
        model = _on_encoder(pin, folder)
    # The table of a multilingual vocabulary is most of the weights, and few rows would be trained.
    model.requires_grad_(True).encoder.model.embeddings.word_embeddings.requires_grad_(False)
    for layer in model.modules():  # in so few epochs, dropout only costs time
        if isinstance(layer, nn.Dropout):
            layer.p = 0.0
        if hasattr(layer, "dropout_prob"):
            layer.dropout_prob = 0.0
    # Whether each word is in the reference: a second task, for training only. Raters mark few
    # words and disagree, while this has a sure label for every one, and teaches the comparing.
    model.matching = nn.Linear(model.encoder.output_units, 1)
    move_to_device(model)
    return model


def _on_encoder(pin: hub.ModelPin, folder: Path) -> Any:
    with loading(pin.name) as check_whole:
        encoder, report = AutoModel.from_pretrained(
            folder,
            add_pooling_layer=False,
            trust_remote_code=False,
            output_loading_info=True,
        )
        config = encoder.config
        kind = ENCODERS[config.model_type]
        if kind == "BERT" and "vocab.txt" not in pin.files and config.pad_token_id == 0:
            kind = "XLM-RoBERTa"  # multilingual MiniLM: BERT's layers, with XLM-R's tokenizer
        model = XCOMETMetric(
            encoder_model=kind,
            pretrained_model=str(folder),
            load_pretrained_weights=False,
            word_layer=config.num_hidden_layers,
            sent_layer=config.num_hidden_layers,
            hidden_sizes=[config.hidden_size],
            nr_frozen_epochs=0,
        )
        check_whole(report)
    model.encoder.model.load_state_dict(encoder.state_dict(), strict=False)
    model.hidden2tag.bias.data = torch.tensor(_FIRST_ODDS).log()
    return adapt(model)


def backward(model: Any, batch: Sequence[Example], modes: Sequence[int]) -> dict[str, float]:
    """Gather the batch's gradients. A mode is one of xCOMET's passes: source, reference or both."""
    rows = [example.row(mode > 0) for example, mode in zip(batch, modes, strict=True)]
    tokenized = model.encoder.tokenizer([row.text for row in rows], verbose=False).input_ids
    subwords, lengths = sum(map(len, tokenized)), _lengths(model, rows)
    totals = torch.zeros(3, device=model.device)
    model.train()
    with precision(model):
        for mode in set(modes):
            members = [index for index, own in enumerate(modes) if own == mode]
            sizes = [lengths[index] for index in members]
            for part in by_length(sizes, hardware().batch_tokens, hardware().batch_overhead):
                inputs = inputs_of(model, [rows[members[i]] for i in part])[mode]
                sums = _loss_sums(model, [batch[members[i]] for i in part], inputs)
                losses = sums / to_device(
                    [subwords, subwords / _MATCHING_WEIGHT, len(batch)], model.device
                )
                losses.sum().backward()
                totals += losses.detach()
    values = dict(zip(("span_loss", "matching_loss", "score_loss"), totals.tolist(), strict=True))
    return {"loss": sum(values.values()), **values}


def precision(model: Any) -> torch.autocast:
    return torch.autocast(model.device.type, torch.bfloat16, enabled=hardware().fast_bf16)


def _loss_sums(model: Any, examples: Sequence[Example], inputs: Any) -> Tensor:
    states: list[Tensor] = []
    with model.hidden2tag.register_forward_pre_hook(lambda _, given: states.extend(given)):
        output = model(**inputs)

    def by_subword(annotations: list[Annotation | None]) -> Tensor:
        texts, width = [one.text for one in examples], output.logits.shape[1]
        rows = map(_labels, texts, annotations, inputs["mt_offsets"])
        return to_device([(row + [_IGNORED] * width)[:width] for row in rows], model.device)

    wrong, novel = (
        by_subword([one.annotation for one in examples]),
        by_subword([one.novel_words for one in examples]),
    )
    spans = functional.cross_entropy(
        output.logits.float().transpose(1, 2), wrong, ignore_index=_IGNORED, reduction="sum"
    )
    matching = functional.binary_cross_entropy_with_logits(
        model.matching(states[0])[..., 0].float(),
        (novel > 0).float(),
        (novel != _IGNORED).float(),
        reduction="sum",
    )
    errors = output.score.float() - to_device(
        [one.score for one in examples], spans.device, spans.dtype
    )
    return torch.stack([spans, matching, errors.square().sum()])


def _labels(
    text: str, annotation: Annotation | None, subwords: Sequence[tuple[int, int]]
) -> list[int]:
    """Special tokens are right, since COMET drops a span that is open at the end token."""
    if annotation is None:
        return []
    characters = labels([text], [annotation]).tolist()
    return [
        max((characters[i] for i in range(start, end) if not text[i].isspace()), default=0)
        for start, end in subwords
    ]


def _lengths(model: Any, rows: Sequence[Row]) -> list[int]:
    joined = [" ".join(filter(None, row)) for row in rows]
    return [min(len(ids), 512) for ids in model.encoder.tokenizer(joined, verbose=False).input_ids]


@torch.no_grad()
def tag_all(
    model: Any, rows: Sequence[Row], advance: Callable[[int], None] | None = None
) -> list[Tagged]:
    model.eval()

    def work(alike: list[Row]) -> list[Tagged]:
        def tag_batch(batch: list[int]) -> list[Tagged]:
            if advance:
                advance(len(batch))
            return tag(model, [alike[index] for index in batch])

        sizes = hardware().batch_tokens, hardware().batch_overhead
        return map_by_length(tag_batch, _lengths(model, alike), *sizes)

    return by_mode(work, rows)


def save_annotator(
    model: Any, described: AnnotatorMetadata, folder: Path, tokenizer_from: str
) -> None:
    """COMET's layout. Plain COMET fetches the tokenizer from `tokenizer_from`; we use our copy."""
    with atomic_directory(folder) as building:
        (building / "checkpoints").mkdir(parents=True, exist_ok=True)
        options = dict(model.hparams) | {"pretrained_model": tokenizer_from}
        (building / "hparams.yaml").write_text(yaml.safe_dump(options))
        weights = model.state_dict().items()
        checkpoint = {
            "state_dict": {
                name: weight.cpu() for name, weight in weights if not name.startswith("matching.")
            },
            "hyper_parameters": options,
            "pytorch-lightning_version": pytorch_lightning.__version__,
        }
        with (building / "checkpoints" / "model.ckpt").open("wb") as file:
            torch.save(checkpoint, file)
        copy_tokenizer(model.encoder.tokenizer, building)
        model.encoder.model.config.save_pretrained(building)
        (building / ANNOTATOR_FILE).write_text(
            described.model_dump_json(indent=2), encoding="utf-8"
        )
