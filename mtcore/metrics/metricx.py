"""MetricX-24: a standard mT5 model. The error score is one token's logit at the first step."""

from mtcore.core.errors import InputError
from mtcore.metrics.neural import (
    MetricInput,
    ModelWithTokenizer,
    NeuralMetric,
    OptionalReferenceOptions,
    model_field,
)
from mtcore.runtime import hub
from mtcore.runtime.hub import ModelName

_SCORE_TOKEN_ID = 250089  # a sentinel token
_DEFAULT_TOKENIZER = "google/mt5-xl"  # the published checkpoints include no tokenizer


class MetricXOptions(OptionalReferenceOptions):
    model: ModelName = model_field("google/metricx-24-hybrid-large-v2p6")


class MetricX(NeuralMetric[ModelWithTokenizer]):
    name = "metricx"
    title = "MetricX-24"
    licence = "Apache-2.0"
    higher_is_better = False
    needs_reference = False
    scale = 25
    max_tokens = 1536
    options_name = "metricx"
    options_class = MetricXOptions

    def load(self) -> ModelWithTokenizer:
        from transformers import AutoTokenizer, MT5ForConditionalGeneration

        from mtcore.runtime.hardware import hardware, move_to_device

        folder = hub.download(self.pin)
        network, loading_info = MT5ForConditionalGeneration.from_pretrained(
            folder, dtype="float32", output_loading_info=True
        )
        if loading_info["missing_keys"] or network.config.vocab_size <= _SCORE_TOKEN_ID:
            raise InputError(f"{self.pin.name} is not a MetricX checkpoint")
        move_to_device(network, hardware().metric_device)
        has_tokenizer = (folder / "tokenizer_config.json").exists()
        tokenizer_folder = folder if has_tokenizer else hub.download_tokenizer(_DEFAULT_TOKENIZER)
        return ModelWithTokenizer(network.eval(), AutoTokenizer.from_pretrained(tokenizer_folder))

    def input_length(self, metric_input: MetricInput) -> int:
        return len(self.model.tokenizer(_format_input(metric_input), verbose=False).input_ids)

    def predict(self, batch: list[MetricInput]) -> list[float]:
        network, tokenizer = self.model
        texts = list(map(_format_input, batch))
        encoded = tokenizer(texts, truncation=True, max_length=self.max_tokens)
        without_eos = {"input_ids": [ids[:-1] for ids in encoded.input_ids]}
        padded = tokenizer.pad(without_eos, return_tensors="pt").to(network.device)
        decoder_input_ids = padded.input_ids.new_zeros(len(batch), 1)
        logits = network(**padded, decoder_input_ids=decoder_input_ids).logits
        return logits[:, 0, _SCORE_TOKEN_ID].clamp(0, self.scale).tolist()


def _format_input(metric_input: MetricInput) -> str:
    source, text, reference = metric_input
    suffix = "" if reference is None else f" reference: {reference}"
    return f"source: {source} candidate: {text}{suffix}"
