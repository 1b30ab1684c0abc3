"""CTranslate2's converter, corrected for what it assumes of the published checkpoints."""

from typing import Any

from ctranslate2.converters import TransformersConverter


class Converter(TransformersConverter):
    def _load(self) -> Any:
        spec = super()._load()
        # It would name a Marian model's output by the source's vocabulary.
        if pieces := getattr(self._tokenizer, "target_encoder", None):
            rows = len(spec.decoder.embeddings.weight)
            spec._vocabularies["target"] = [sorted(pieces, key=pieces.get)[:rows]]
        return spec

    def load_model(self, *arguments: Any, **options: Any) -> Any:
        model = super().load_model(*arguments, **options)
        if model.config.model_type == "marian":
            # It starts the decoder from a zero embedding, but training moves that embedding.
            # Only the first position ever has it, so it can be added to that position's own.
            decoder = model.model.decoder
            start = decoder.embed_tokens.weight[model.generation_config.decoder_start_token_id]
            decoder.embed_positions.weight[0] += start * decoder.embed_scale
        if model.config.model_type == "mbart":
            # With no class named, it takes any mBART for mBART-25, which starts with a tag.
            if model.generation_config.forced_bos_token_id is not None:
                model.config.tokenizer_class = "MBart50Tokenizer"
            model.config.normalize_before = True
        return model

    def load_tokenizer(self, *arguments: Any, **options: Any) -> Any:
        tokenizer = self._tokenizer = super().load_tokenizer(*arguments, **options)
        if tokenizer.bos_token is None:  # it never uses this, but cannot load a model without one
            tokenizer.bos_token = tokenizer.eos_token
        if tags := getattr(tokenizer, "lang_token_to_id", None):  # M2M100 lists them apart
            vocabulary = tokenizer.get_vocab() | tags
            tokenizer.get_vocab = lambda: vocabulary
        return tokenizer
