"""Loads and runs the checkpoints of unbabel-comet."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import yaml

from mtcore.core.errors import InputError
from mtcore.metrics.neural import MetricInput, NeuralMetric
from mtcore.runtime import comet_install, hub
from mtcore.runtime.imports import gc_paused

if TYPE_CHECKING:
    import torch
    from comet.models import CometModel

# The model types that COMET's checkpoint format supports, and COMET's names for them.
ENCODERS = {
    "bert": "BERT",
    "xlm-roberta": "XLM-RoBERTa",
    "xlm-roberta-xl": "XLM-RoBERTa-XL",
    "rembert": "RemBERT",
}
MAX_TOKENS = 512
ANNOTATOR_FILE = "annotator.json"  # marks the folder of a model that Errata trained


class CometMetric(NeuralMetric["CometModel"]):
    max_tokens = MAX_TOKENS
    gpu_precision = "fp16"  # the same as COMET's command-line tools
    class_identifiers: ClassVar[tuple[str, ...]]  # COMET's names for the accepted model classes

    @classmethod
    def check_model(cls, pin: hub.ModelPin) -> None:
        if ANNOTATOR_FILE in pin.files:
            raise InputError(
                f"{pin.name} is a trained annotator, not {cls.title}; "
                "use it through the metric `annotator`"
            )

    def load(self) -> CometModel:
        from mtcore.runtime.hardware import hardware

        comet_install.require()
        device = hardware().metric_device
        model = _load_cached(hub.download(self.pin), self.pin.revision, device, self.precision)
        class_identifier = model.hparams.get("class_identifier")
        if class_identifier not in self.class_identifiers:
            raise InputError(
                f"{self.pin.name} is a COMET {class_identifier}, not a model for {self.title}"
            )
        return model

    def input_length(self, metric_input: MetricInput) -> int:
        return sum(self.token_counts(metric_input))

    def token_counts(self, metric_input: MetricInput) -> list[int]:
        """The number of tokens in the source, the translation and the reference, if it has one."""
        texts = [text for text in metric_input if text is not None]
        return [len(ids) for ids in self.model.encoder.tokenizer(texts, verbose=False).input_ids]

    def predict(self, batch: list[MetricInput]) -> list[float]:
        # COMET's `predict` builds a Lightning trainer for each call, and moves the model to the
        # CPU afterwards.
        return self.model.predict_step(encode_batch(self.model, batch)).scores.tolist()


def encode_batch(model: CometModel, batch: Sequence[MetricInput]) -> Any:
    """Tokenise a batch and move it to the model's device. Each model class has its own format."""
    from accelerate.utils import send_to_device

    samples = [
        {"src": source, "mt": text} | ({} if reference is None else {"ref": reference})
        for source, text, reference in batch
    ]
    return send_to_device(model.prepare_for_inference(samples), model.device, non_blocking=True)


@lru_cache(maxsize=4)
def _load_cached(folder: Path, revision: str, device: torch.device, precision: str) -> CometModel:
    """The cache lets `xcomet` and `xcomet_mqm` share one copy of the weights."""
    import torch

    from mtcore.runtime.hardware import move_to_device

    model = load_comet(folder)
    move_to_device(model, device)
    if precision == "fp16":  # the layers after the encoder stay in fp32, or close scores would tie
        model.encoder.forward = torch.autocast(device.type, torch.float16)(model.encoder.forward)
    # COMET's `decode` reads its tensors one subword at a time, which is slow on a GPU.
    if decode := getattr(model, "decode", None):
        model.decode = lambda probs, ids, offsets: decode(probs.cpu(), ids.cpu(), offsets)
    return model.eval()


def load_comet(folder: Path) -> CometModel:
    """Replaces `comet.load_from_checkpoint`, which has no argument for the tokenizer's folder."""
    with gc_paused():
        import torch
        from comet.models import str2model
        from transformers.initialization import no_init_weights

        from mtcore.metrics import comet_compat

    checkpoint_file = folder / "checkpoints" / "model.ckpt"
    hparams_file = folder / "hparams.yaml"
    if not checkpoint_file.is_file() or not hparams_file.is_file():
        raise InputError(
            f"{folder.name} is not a COMET model: it needs hparams.yaml and checkpoints/model.ckpt"
        )
    hparams = yaml.safe_load(hparams_file.read_bytes())
    checkpoint = torch.load(checkpoint_file, "cpu", weights_only=True, mmap=True)
    encoder_name = (hparams | checkpoint.get("hyper_parameters", {}))["pretrained_model"]
    is_annotator = (folder / ANNOTATOR_FILE).exists()  # an annotator includes its tokenizer
    tokenizer_folder = folder if is_annotator else hub.download_tokenizer(encoder_name)
    # Random initialisation would take minutes for a model as large as xCOMET-XL.
    with torch.random.fork_rng(devices=[]), no_init_weights():
        model = str2model[hparams["class_identifier"]].load_from_checkpoint(
            checkpoint_file,
            "cpu",
            strict=False,  # the published checkpoints have unused keys
            pretrained_model=str(tokenizer_folder),
            load_pretrained_weights=False,
            **comet_compat.hparam_overrides(hparams),
        )
    missing = [name for name, _ in model.named_parameters() if name not in checkpoint["state_dict"]]
    if missing:
        raise InputError(f"the checkpoint in {folder.name} lacks weights, such as {missing[0]}")
    return comet_compat.patch_model(model)
