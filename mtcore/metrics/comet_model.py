"""Loading and calling the checkpoints of unbabel-comet."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar

from mtcore import hub
from mtcore.errors import InputError
from mtcore.metrics.neural import NeuralMetric, Row

ANNOTATOR_FILE = "annotator.json"  # marks the folder of a model that Errata trained


class CometMetric(NeuralMetric):
    max_tokens = 512
    class_identifiers: ClassVar[tuple[str, ...]]  # COMET's names for the classes it may be

    @classmethod
    def check_model(cls, pin: hub.ModelPin) -> None:
        if ANNOTATOR_FILE in pin.files:
            raise InputError(
                f"{pin.name} is a trained annotator, not {cls.title}; "
                "use it through the metric `annotator`"
            )

    def load(self) -> Any:
        model = _shared(hub.download(self.pin), self.pin.revision)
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
    return send_to_device(model.prepare_for_inference(samples), model.device)


@lru_cache(maxsize=4)
def _shared(folder: Path, revision: str) -> Any:
    """`xcomet` and `xcomet_mqm` share one copy of the weights."""
    from mtcore.hardware import hardware, place

    model = load_comet(folder)
    place(model, hardware().metric_device)
    return model.eval()


def load_comet(folder: Path) -> Any:
    import torch
    from comet import load_from_checkpoint
    from comet.models import XCOMETMetric

    checkpoint = folder / "checkpoints" / "model.ckpt"
    if not checkpoint.is_file() or not (folder / "hparams.yaml").is_file():
        raise InputError(
            f"{folder.name} is not a COMET model: it needs hparams.yaml and checkpoints/model.ckpt"
        )
    # Building the model draws random weights, which must not disturb a run's own random numbers.
    with torch.random.fork_rng(devices=[]):
        if (folder / ANNOTATOR_FILE).exists():  # it carries its tokenizer, so it can be moved
            model = XCOMETMetric.load_from_checkpoint(
                checkpoint, "cpu", pretrained_model=str(folder), load_pretrained_weights=False
            )
        else:
            model = load_from_checkpoint(str(checkpoint))
    # COMET loads loosely, and would leave a missing head random. Real checkpoints have spare keys.
    saved = torch.load(checkpoint, "cpu", weights_only=True, mmap=True)["state_dict"]
    if missing := [name for name, _ in model.named_parameters() if name not in saved]:
        raise InputError(f"the checkpoint in {folder.name} lacks weights, such as {missing[0]}")
    return model
