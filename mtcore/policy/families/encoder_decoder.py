"""Families of encoder-decoder models. Most of them receive their languages as tags."""

from functools import cached_property
from operator import itemgetter

import regex
from transformers import PreTrainedTokenizerBase

from mtcore.core.languages import Direction, closest_language, english_name
from mtcore.policy.families.base import Family, without_variants


def _find_tags(tokenizer: PreTrainedTokenizerBase, pattern: str) -> dict[str, int]:
    """Maps each language code, which is the pattern's group, to its tag's id, in order of ids."""
    vocabulary = tokenizer.get_vocab()
    matches = filter(None, map(regex.compile(pattern).fullmatch, vocabulary))
    tags = [(match[1], vocabulary[match[0]]) for match in matches]
    return dict(sorted(tags, key=itemgetter(1)))


class EncoderDecoder(Family):
    def prompt_ids(self, source: str, direction: Direction) -> list[int]:
        return self.encode(self.render(source, direction), add_special_tokens=True)

    def decoder_prefix(self, direction: Direction) -> list[int]:
        return [self.decoder_start_id]


class T5(EncoderDecoder):
    """T5 and any other encoder-decoder that takes its task as text."""

    default_prompt = "translate {source_lang} to {target_lang}: {source}"

    @cached_property
    def _pretraining_tasks(self) -> list[str]:
        """The translation tasks that the configuration lists. A custom prompt uses none of them."""
        if self.prompt != self.default_prompt:
            return []
        tasks = (getattr(self.config, "task_specific_params", None) or {}).values()
        prefixes = [task.get("prefix", "").strip(": ") for task in tasks]
        return [prefix for prefix in prefixes if prefix.startswith("translate")]

    def _is_pretraining_task(self, direction: Direction) -> bool:
        source, target = map(english_name, without_variants(direction))
        return f"translate {source} to {target}" in self._pretraining_tasks

    def prompt_languages(self, direction: Direction) -> Direction:
        """The model recognises a pretraining task only by its exact words."""
        if self._is_pretraining_task(direction):
            return without_variants(direction)
        return super().prompt_languages(direction)

    def check_direction(self, direction: Direction) -> str | None:
        if self._pretraining_tasks and not self._is_pretraining_task(direction):
            return f"The model was only trained to {', '.join(self._pretraining_tasks)}."
        return None


class Madlad(EncoderDecoder):
    """A T5 whose source starts with the target language's tag, such as `<2de>`."""

    @cached_property
    def _tag_ids(self) -> dict[str, int]:
        return _find_tags(self.tokenizer, r"<2(\w+)>")

    def render(self, source: str, direction: Direction) -> str:
        tag = self.tag_for(direction.target, self._tag_ids)
        return f"<2{tag}> {super().render(source, direction)}"


class Marian(EncoderDecoder):
    """A model with several target languages takes a `>>deu<<` tag before the source."""

    @cached_property
    def _tag_ids(self) -> dict[str, int]:
        return _find_tags(self.tokenizer, r">>(\w+)<<")

    def prompt_ids(self, source: str, direction: Direction) -> list[int]:
        ids = super().prompt_ids(source, direction)
        if not self._tag_ids:
            return ids
        return [self._tag_ids[self.tag_for(direction.target, self._tag_ids)], *ids]

    def prompt_text(self, source: str, direction: Direction) -> str:
        tag = f">>{self.tag_for(direction.target, self._tag_ids)}<< " if self._tag_ids else ""
        return tag + super().prompt_text(source, direction)

    def encode_target(self, text: str) -> list[int]:
        """The target language has its own SentencePiece model."""
        return self.tokenizer(text_target=text, add_special_tokens=False, verbose=False).input_ids

    def check_direction(self, direction: Direction) -> str | None:
        super().check_direction(direction)
        model_languages = self.tokenizer.source_lang, self.tokenizer.target_lang
        for language, model_language in zip(direction, model_languages, strict=True):
            # Compare only two-letter codes, because a longer one may name a group of languages.
            is_comparable = model_language and len(model_language) == 2
            if is_comparable and not closest_language(language, [model_language]):
                return "The model was trained for {} → {}.".format(*model_languages)
        return None


class Nllb(Family):
    """The source starts with its language's tag. The decoder starts with EOS and the target's."""

    tag_pattern = r"([a-z]{3}_[A-Z][a-z]{3})"

    @cached_property
    def _tag_ids(self) -> dict[str, int]:
        return _find_tags(self.tokenizer, self.tag_pattern)

    def _language_id(self, language: str) -> int:
        return self._tag_ids[self.tag_for(language, self._tag_ids)]

    def prompt_ids(self, source: str, direction: Direction) -> list[int]:
        text_ids = self.encode(self.render(source, direction))
        return [self._language_id(direction.source), *text_ids, self.tokenizer.eos_token_id]

    def decoder_prefix(self, direction: Direction) -> list[int]:
        return [self.tokenizer.eos_token_id, self._language_id(direction.target)]

    def tokenizer_settings(self, direction: Direction) -> dict[str, str]:
        source, target = (self.tag_for(language, self._tag_ids) for language in direction)
        return {"src_lang": source, "tgt_lang": target}


class M2M100(Nllb):
    @cached_property
    def _tag_ids(self) -> dict[str, int]:
        return self.tokenizer.lang_code_to_id  # the tags may be missing from its vocabulary


class MBart50(Nllb):
    tag_pattern = r"([a-z]{2}_[A-Z]{2})"


class MBart25(MBart50):
    """The source ends with its language's tag. The decoder starts with the target's tag alone."""

    def prompt_ids(self, source: str, direction: Direction) -> list[int]:
        tag_id, *other_ids = super().prompt_ids(source, direction)
        return [*other_ids, tag_id]

    def decoder_prefix(self, direction: Direction) -> list[int]:
        return super().decoder_prefix(direction)[1:]
