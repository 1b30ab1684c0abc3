"""BLEURT: the checkpoints of its PyTorch port, loaded as a standard RemBERT or BERT classifier."""

import json

from mtcore.core.errors import InputError
from mtcore.metrics.neural import (
    MetricInput,
    ModelOptions,
    ModelWithTokenizer,
    NeuralMetric,
    model_field,
)
from mtcore.runtime import hub
from mtcore.runtime.hub import ModelName

_MAX_TOKENS = 512


class BleurtOptions(ModelOptions):
    model: ModelName = model_field("lucadiliello/BLEURT-20")


class Bleurt(NeuralMetric[ModelWithTokenizer]):
    name = "bleurt"
    title = "BLEURT"
    licence = "Apache-2.0"
    max_tokens = _MAX_TOKENS
    options_name = "bleurt"
    options_class = BleurtOptions

    def load(self) -> ModelWithTokenizer:
        import transformers
        from transformers.modeling_utils import load_state_dict

        from mtcore.runtime.hardware import hardware, move_to_device

        folder = hub.download(self.pin)
        weight_files = [*folder.glob("model.safetensors"), *folder.glob("pytorch_model.bin")]
        config_file = folder / "config.json"
        config = json.loads(config_file.read_bytes()) if config_file.exists() else {}
        if not weight_files or config.pop("model_type", None) != "bleurt":
            raise InputError(f"{self.pin.name} is not a BLEURT checkpoint for PyTorch")
        state_dict = load_state_dict(str(weight_files[0]))
        config |= {"num_labels": 1, "id2label": None, "label2id": None}
        if any("embedding_projection" in key for key in state_dict):
            config["input_embedding_size"] = config["embedding_size"]
            model_class = transformers.RemBertForSequenceClassification
        else:
            model_class = transformers.BertForSequenceClassification
        renamed_state_dict = {
            key.replace("bleurt.", f"{model_class.base_model_prefix}.", 1).replace(
                "embedding_projection", "embedding_hidden_mapping_in"
            ): weight
            for key, weight in state_dict.items()
            if not key.endswith("position_ids")
        }
        network, loading_info = model_class.from_pretrained(
            None,
            config=model_class.config_class(**config),
            state_dict=renamed_state_dict,
            dtype="float32",
            output_loading_info=True,
        )
        if missing_keys := loading_info["missing_keys"]:
            raise InputError(f"{self.pin.name} lacks weights, such as {min(missing_keys)}")
        move_to_device(network, hardware().metric_device)
        if (folder / "spm.model").exists():
            tokenizer_class = transformers.DebertaV2Tokenizer
        else:
            tokenizer_class = transformers.BertTokenizer
        return ModelWithTokenizer(network.eval(), tokenizer_class.from_pretrained(folder))

    def input_length(self, metric_input: MetricInput) -> int:
        encoded = self.model.tokenizer([metric_input.reference], [metric_input.text], verbose=False)
        return len(encoded.input_ids[0])

    def predict(self, batch: list[MetricInput]) -> list[float]:
        network, tokenizer = self.model
        encoded = tokenizer(
            [metric_input.reference for metric_input in batch],
            [metric_input.text for metric_input in batch],
            padding=True,
            truncation=True,
            max_length=min(_MAX_TOKENS, network.config.max_position_embeddings),
            return_token_type_ids=True,
            return_tensors="pt",
        )
        return network(**encoded.to(network.device)).logits[:, 0].tolist()
