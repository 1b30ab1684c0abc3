"""CTranslate2's converter, with fixes for assumptions that do not hold for our tuned models."""

from typing import Any

from ctranslate2.converters import TransformersConverter
from ctranslate2.specs import ModelSpec
from transformers import PreTrainedModel, PreTrainedTokenizerBase


class Converter(TransformersConverter):
    def _load(self) -> ModelSpec:
        spec = super()._load()
        # CTranslate2 would use a Marian model's source vocabulary for the target language too.
        if target_vocabulary := getattr(self._tokenizer, "target_encoder", None):
            vocab_size = len(spec.decoder.embeddings.weight)
            pieces = sorted(target_vocabulary, key=target_vocabulary.get)
            spec._vocabularies["target"] = [pieces[:vocab_size]]
        return spec

    def load_model(self, *arguments: Any, **options: Any) -> PreTrainedModel:
        model = super().load_model(*arguments, **options)
        if model.config.model_type == "marian":
            # CTranslate2 assumes that the start token's embedding is zero, but training changes
            # it. That token is always at position 0, so add it to that position's embedding.
            decoder = model.model.decoder
            start_id = model.generation_config.decoder_start_token_id
            start_embedding = decoder.embed_tokens.weight[start_id]
            decoder.embed_positions.weight[0] += start_embedding * decoder.embed_scale
        if model.config.model_type == "mbart":
            # Without a tokenizer class, CTranslate2 assumes mBART-25, whose decoder starts with a
            # language tag.
            if model.generation_config.forced_bos_token_id is not None:
                model.config.tokenizer_class = "MBart50Tokenizer"
            model.config.normalize_before = True
        return model

    def load_tokenizer(self, *arguments: Any, **options: Any) -> PreTrainedTokenizerBase:
        tokenizer = self._tokenizer = super().load_tokenizer(*arguments, **options)
        # CTranslate2 cannot load a model without a BOS token, although it does not use the token.
        if tokenizer.bos_token is None:
            tokenizer.bos_token = tokenizer.eos_token
        # M2M100 keeps its language tags outside its vocabulary.
        if tag_ids := getattr(tokenizer, "lang_token_to_id", None):
            vocabulary = tokenizer.get_vocab() | tag_ids
            tokenizer.get_vocab = lambda: vocabulary
        return tokenizer
