"""CTranslate2's converter, with fixes for assumptions that do not hold for our tuned models."""

from typing import Any

import torch
from ctranslate2.converters import TransformersConverter
from ctranslate2.specs import ModelSpec, TransformerSpec
from ctranslate2.specs.common_spec import LinearSpec
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from mtcore.policy.added_characters import NewToken, add_embeddings
from mtcore.policy.detokenizer import target_vocabulary

_SUPPRESSED_LOGIT = -1e4  # finite in fp16 too


class Converter(TransformersConverter):
    def _load(self) -> ModelSpec:
        spec = super()._load()
        if isinstance(spec, TransformerSpec):
            # CTranslate2 assumes one vocabulary for both languages, with no gaps in its ids.
            encoder_embeddings = spec.encoder.embeddings
            if isinstance(encoder_embeddings, list):
                [encoder_embeddings] = encoder_embeddings
            for side, vocabulary, embeddings in (
                ("source", self._tokenizer.get_vocab(), encoder_embeddings),
                ("target", target_vocabulary(self._tokenizer), spec.decoder.embeddings),
            ):
                pieces = {token_id: piece for piece, token_id in vocabulary.items()}
                ids = range(len(embeddings.weight))
                spec._vocabularies[side] = [[pieces.get(id_, f"<unused {id_}>") for id_ in ids]]
        self._suppress_unknown_and_padding(spec.decoder.projection)
        return spec

    def _suppress_unknown_and_padding(self, projection: LinearSpec) -> None:
        """A run never generates these. CTranslate2 has no setting for that in a model's files."""
        size = len(projection.weight)
        ids = {self._tokenizer.unk_token_id, self._tokenizer.pad_token_id}
        if suppressed := [id_ for id_ in ids.intersection(self._suppressed_ids) if id_ < size]:
            bias = projection.bias.clone() if projection.has_bias() else torch.zeros(size)
            bias[suppressed] = _SUPPRESSED_LOGIT
            projection.bias = bias

    def load_model(self, *arguments: Any, **options: Any) -> PreTrainedModel:
        model = super().load_model(*arguments, **options)
        self._suppressed_ids = model.generation_config.suppress_tokens or []
        if model.config.model_type == "marian":
            # CTranslate2 removes the last embedding, which is padding unless tokens were added.
            size = len(model.get_encoder().embed_tokens.weight)
            if model.config.pad_token_id != size - 1:
                add_embeddings(model, [NewToken(" ", size, [model.config.pad_token_id])])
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
