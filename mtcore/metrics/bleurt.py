"""BLEURT, from its PyTorch port's checkpoints, as the stock RemBERT or BERT classifier it is."""

import json
from typing import Any

from mtcore.core.errors import InputError
from mtcore.metrics.neural import ModelOptions, NeuralMetric, Row, model_field
from mtcore.runtime import hub
from mtcore.runtime.hub import ModelName


class BleurtOptions(ModelOptions):
    model: ModelName = model_field("lucadiliello/BLEURT-20")


class Bleurt(NeuralMetric):
    name = "bleurt"
    title = "BLEURT"
    licence = "Apache-2.0"
    max_tokens = 512
    options_name = "bleurt"
    options_class = BleurtOptions

    def load(self) -> Any:
        import transformers
        from transformers.modeling_utils import load_state_dict

        from mtcore.runtime.hardware import hardware, move_to_device

        folder = hub.download(self.pin)
        weights = [*folder.glob("model.safetensors"), *folder.glob("pytorch_model.bin")]
        config = folder / "config.json"
        settings = json.loads(config.read_bytes()) if config.exists() else {}
        if not weights or settings.pop("model_type", None) != "bleurt":
            raise InputError(f"{self.pin.name} is not a BLEURT checkpoint for PyTorch")
        saved = load_state_dict(str(weights[0]))
        settings |= {"num_labels": 1, "id2label": None, "label2id": None}
        if any("embedding_projection" in key for key in saved):
            settings["input_embedding_size"] = settings["embedding_size"]
            classifier = transformers.RemBertForSequenceClassification
        else:
            classifier = transformers.BertForSequenceClassification
        renamed = {
            key.replace("bleurt.", f"{classifier.base_model_prefix}.", 1).replace(
                "embedding_projection", "embedding_hidden_mapping_in"
            ): value
            for key, value in saved.items()
            if not key.endswith("position_ids")
        }
        model, report = classifier.from_pretrained(
            None,
            config=classifier.config_class(**settings),
            state_dict=renamed,
            dtype="float32",
            output_loading_info=True,
        )
        if report["missing_keys"]:
            raise InputError(
                f"{self.pin.name} lacks weights, such as {min(report['missing_keys'])}"
            )
        move_to_device(model, hardware().metric_device)
        sentencepiece = (folder / "spm.model").exists()
        tokenizer = transformers.DebertaV2Tokenizer if sentencepiece else transformers.BertTokenizer
        return model.eval(), tokenizer.from_pretrained(folder)

    def length(self, row: Row) -> int:
        return len(self.model[1]([row.reference], [row.text], verbose=False).input_ids[0])

    def predict(self, rows: list[Row]) -> list[float]:
        model, tokenizer = self.model
        inputs = tokenizer(
            [row.reference for row in rows],
            [row.text for row in rows],
            padding=True,
            truncation=True,
            max_length=min(self.max_tokens or 512, model.config.max_position_embeddings),
            return_token_type_ids=True,
            return_tensors="pt",
        )
        return model(**inputs.to(model.device)).logits[:, 0].tolist()
