"""Loading and calling the checkpoints of unbabel-comet."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar

import yaml

from mtcore.core.errors import InputError
from mtcore.metrics.neural import NeuralMetric, Row
from mtcore.runtime import comet_install, hub
from mtcore.runtime.imports import large_imports

# The model types that COMET's checkpoint format can hold, and its names for them.
ENCODERS = {
    "bert": "BERT",
    "xlm-roberta": "XLM-RoBERTa",
    "xlm-roberta-xl": "XLM-RoBERTa-XL",
    "rembert": "RemBERT",
}
ANNOTATOR_FILE = "annotator.json"  # marks the folder of a model that Errata trained


class CometMetric(NeuralMetric):
    max_tokens = 512
    gpu_precision = "fp16"  # as COMET's own commands use
    class_identifiers: ClassVar[tuple[str, ...]]  # COMET's names for the classes it may be

    @classmethod
    def check_model(cls, pin: hub.ModelPin) -> None:
        if ANNOTATOR_FILE in pin.files:
            raise InputError(
                f"{pin.name} is a trained annotator, not {cls.title}; "
                "use it through the metric `annotator`"
            )

    def load(self) -> Any:
        from mtcore.runtime.hardware import hardware

        comet_install.require()
        device = hardware().metric_device
        model = _shared(hub.download(self.pin), self.pin.revision, device, self.precision)
        found = model.hparams.get("class_identifier")
        if found not in self.class_identifiers:
            raise InputError(f"{self.pin.name} is a COMET {found}, not a {self.title} model")
        return model

    def length(self, row: Row) -> int:
        return sum(self.token_counts(row))

    def token_counts(self, row: Row) -> list[int]:
        texts = [text for text in row if text is not None]
        return [len(ids) for ids in self.model.encoder.tokenizer(texts, verbose=False).input_ids]

    def predict(self, rows: list[Row]) -> list[float]:
        # COMET's `predict` builds a Lightning trainer for each call and then leaves the GPU.
        return self.model.predict_step(inputs_of(self.model, rows)).scores.tolist()


def inputs_of(model: Any, rows: Sequence[Row]) -> Any:
    from accelerate.utils import send_to_device

    samples = [
        {"src": row.source, "mt": row.text}
        | ({} if row.reference is None else {"ref": row.reference})
        for row in rows
    ]
    return send_to_device(model.prepare_for_inference(samples), model.device, non_blocking=True)


@lru_cache(maxsize=4)
def _shared(folder: Path, revision: str, device: Any, precision: str) -> Any:
    """`xcomet` and `xcomet_mqm` share one copy of the weights."""
    import torch

    from mtcore.runtime.hardware import move_to_device

    model = load_comet(folder)
    move_to_device(model, device)
    if precision == "fp16":  # not the layers after the encoder, or close scores would tie
        model.encoder.forward = torch.autocast(device.type, torch.float16)(model.encoder.forward)
    if decode := getattr(model, "decode", None):  # it reads its input one subword at a time
        model.decode = lambda probs, ids, offsets: decode(probs.cpu(), ids.cpu(), offsets)
    return model.eval()


def load_comet(folder: Path) -> Any:
    """As `comet.load_from_checkpoint`, which cannot be told where the tokenizer is."""
    with large_imports():
        import torch
        from comet.models import str2model
        from transformers.initialization import no_init_weights

        from mtcore.metrics import comet_compat

    checkpoint = folder / "checkpoints" / "model.ckpt"
    if not checkpoint.is_file() or not (folder / "hparams.yaml").is_file():
        raise InputError(
            f"{folder.name} is not a COMET model: it needs hparams.yaml and checkpoints/model.ckpt"
        )
    hparams = yaml.safe_load((folder / "hparams.yaml").read_bytes())
    saved = torch.load(checkpoint, "cpu", weights_only=True, mmap=True)
    encoder = (hparams | saved.get("hyper_parameters", {}))["pretrained_model"]
    is_annotator = (folder / ANNOTATOR_FILE).exists()  # it carries its tokenizer
    tokenizer = folder if is_annotator else hub.download_tokenizer(encoder)
    # Drawing random weights first would take minutes at xCOMET-XL's size.
    with torch.random.fork_rng(devices=[]), no_init_weights():
        model = str2model[hparams["class_identifier"]].load_from_checkpoint(
            checkpoint,
            "cpu",
            strict=False,  # real checkpoints have spare keys
            pretrained_model=str(tokenizer),
            load_pretrained_weights=False,
            **comet_compat.overrides(hparams),
        )
    if missing := [name for name, _ in model.named_parameters() if name not in saved["state_dict"]]:
        raise InputError(f"the checkpoint in {folder.name} lacks weights, such as {missing[0]}")
    return comet_compat.adapt(model)
