"""Loading and calling the checkpoints of unbabel-comet."""

from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar

from mtcore import hub
from mtcore.errors import InputError
from mtcore.metrics.neural import NeuralMetric, Row


class CometMetric(NeuralMetric):
    max_tokens = 512
    class_identifiers: ClassVar[tuple[str, ...]]  # COMET's names for the classes it may be

    def load(self) -> Any:
        model = _load(hub.download(self.pin), self.pin.revision)
        found = model.hparams.get("class_identifier")
        if found not in self.class_identifiers:
            raise InputError(f"{self.pin.name} is a COMET {found}, not a {self.title} model")
        return model

    def length(self, row: Row) -> int:
        return sum(self.token_counts(row))

    def token_counts(self, row: Row) -> list[int]:
        texts = [text for text in row if text is not None]
        return [len(ids) for ids in self.model.encoder.tokenizer(texts, verbose=False).input_ids]

    def inputs(self, rows: list[Row]) -> Any:
        from accelerate.utils import send_to_device

        samples = [
            {"src": row.source, "mt": row.text}
            | ({} if row.reference is None else {"ref": row.reference})
            for row in rows
        ]
        return send_to_device(self.model.prepare_for_inference(samples), self.model.device)

    def predict(self, rows: list[Row]) -> list[float]:
        # COMET's `predict` builds a Lightning trainer for each call and then leaves the GPU.
        return self.model.predict_step(self.inputs(rows)).scores.tolist()


@lru_cache(maxsize=4)
def _load(folder: Path, revision: str) -> Any:
    """`xcomet` and `xcomet_mqm` share one copy of the weights."""
    import torch
    from comet import load_from_checkpoint

    from mtcore.hardware import place

    checkpoint = folder / "checkpoints" / "model.ckpt"
    if not checkpoint.is_file() or not (folder / "hparams.yaml").is_file():
        raise InputError(
            f"{folder.name} is not a COMET model: it needs hparams.yaml and checkpoints/model.ckpt"
        )
    # Building the model draws random weights, which must not disturb a run's own random numbers.
    with torch.random.fork_rng(devices=[]):
        model = load_from_checkpoint(str(checkpoint))
    # COMET loads loosely, and would leave a missing head random. Real checkpoints have spare keys.
    saved = torch.load(checkpoint, "cpu", weights_only=True, mmap=True)["state_dict"]
    if missing := [name for name, _ in model.named_parameters() if name not in saved]:
        raise InputError(f"the checkpoint in {folder.name} lacks weights, such as {missing[0]}")
    place(model)
    return model.eval()
