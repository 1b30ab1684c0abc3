"""MetricX-24: a stock mT5 whose first output logit for one sentinel token is an error score."""

from typing import Any

from mtcore.core.errors import InputError
from mtcore.metrics.neural import NeuralMetric, ReferenceOptional, Row, model_field
from mtcore.runtime import hub
from mtcore.runtime.hub import ModelName

_SCORE_TOKEN = 250089
_TOKENIZER = "google/mt5-xl"  # the published checkpoints come without one


class MetricXOptions(ReferenceOptional):
    model: ModelName = model_field("google/metricx-24-hybrid-large-v2p6")


class MetricX(NeuralMetric):
    name = "metricx"
    title = "MetricX-24"
    licence = "Apache-2.0"
    higher_is_better = False
    needs_reference = False
    scale = 25
    max_tokens = 1536
    options_name = "metricx"
    options_class = MetricXOptions

    def load(self) -> Any:
        from transformers import AutoTokenizer, MT5ForConditionalGeneration

        from mtcore.runtime.hardware import hardware, move_to_device

        folder = hub.download(self.pin)
        model, report = MT5ForConditionalGeneration.from_pretrained(
            folder, dtype="float32", output_loading_info=True
        )
        if report["missing_keys"] or model.config.vocab_size <= _SCORE_TOKEN:
            raise InputError(f"{self.pin.name} is not a MetricX checkpoint")
        move_to_device(model, hardware().metric_device)
        has_tokenizer = (folder / "tokenizer_config.json").exists()
        tokenizer = folder if has_tokenizer else hub.download_tokenizer(_TOKENIZER)
        return model.eval(), AutoTokenizer.from_pretrained(tokenizer)

    def length(self, row: Row) -> int:
        return len(self.model[1](_input(row), verbose=False).input_ids)

    def predict(self, rows: list[Row]) -> list[float]:
        model, tokenizer = self.model
        encoded = tokenizer(list(map(_input, rows)), truncation=True, max_length=self.max_tokens)
        without_end = {"input_ids": [ids[:-1] for ids in encoded.input_ids]}
        inputs = tokenizer.pad(without_end, return_tensors="pt").to(model.device)
        logits = model(**inputs, decoder_input_ids=inputs.input_ids.new_zeros(len(rows), 1)).logits
        return logits[:, 0, _SCORE_TOKEN].clamp(0, self.scale).tolist()


def _input(row: Row) -> str:
    reference = "" if row.reference is None else f" reference: {row.reference}"
    return f"source: {row.source} candidate: {row.text}{reference}"
