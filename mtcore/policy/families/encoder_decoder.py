"""Encoder-decoder models. Most take their languages as tags."""

from functools import cached_property
from operator import itemgetter
from typing import Any

import regex

from mtcore.core.languages import Direction, closest, english_name
from mtcore.policy.families.base import Family, without_variants


def _tags_in(tokenizer: Any, pattern: str) -> dict[str, int]:
    """The ids of the vocabulary's language tags, by the code that the pattern's group holds."""
    tag = regex.compile(pattern)
    vocabulary = tokenizer.get_vocab()
    found = filter(None, map(tag.fullmatch, vocabulary))
    return dict(sorted(((one[1], vocabulary[one[0]]) for one in found), key=itemgetter(1)))


class EncoderDecoder(Family):
    def prompt_ids(self, source: str, direction: Direction) -> list[int]:
        return self.encode(self.render(source, direction), special_tokens=True)

    def decoder_prefix(self, direction: Direction) -> list[int]:
        return [self.decoder_start]


class T5(EncoderDecoder):
    """T5 and any other encoder-decoder that takes its task as text."""

    default_prompt = "translate {source_lang} to {target_lang}: {source}"

    @cached_property
    def _taught(self) -> list[str]:
        """The translation tasks that its configuration lists, if they are asked for."""
        tasks = (getattr(self.config, "task_specific_params", None) or {}).values()
        prefixes = [task.get("prefix", "").strip(": ") for task in tasks]
        is_default = self.prompt == self.default_prompt
        return [prefix for prefix in prefixes if is_default and prefix.startswith("translate")]

    def _was_taught(self, direction: Direction) -> bool:
        source, target = map(english_name, without_variants(direction))
        return f"translate {source} to {target}" in self._taught

    def named_languages(self, direction: Direction) -> Direction:
        """The model knows these tasks only by their exact words."""
        if self._was_taught(direction):
            return without_variants(direction)
        return super().named_languages(direction)

    def check(self, direction: Direction) -> str | None:
        if self._taught and not self._was_taught(direction):
            return f"The model was only taught to {', '.join(self._taught)}."
        return None


class Madlad(EncoderDecoder):
    """A T5 whose source starts with the target language's tag, such as `<2de>`."""

    @cached_property
    def _tags(self) -> dict[str, int]:
        return _tags_in(self.tokenizer, r"<2(\w+)>")

    def render(self, source: str, direction: Direction) -> str:
        tag = self.tag_for(direction.target, self._tags)
        return f"<2{tag}> {super().render(source, direction)}"


class Marian(EncoderDecoder):
    """A model with several target languages takes a `>>deu<<` tag before the source."""

    @cached_property
    def _tags(self) -> dict[str, int]:
        return _tags_in(self.tokenizer, r">>(\w+)<<")

    def prompt_ids(self, source: str, direction: Direction) -> list[int]:
        tag = [self._tags[self.tag_for(direction.target, self._tags)]] if self._tags else []
        return tag + super().prompt_ids(source, direction)

    def target_ids(self, text: str) -> list[int]:
        """The target side has a SentencePiece model of its own."""
        return self.tokenizer(text_target=self.as_text(text), verbose=False).input_ids

    def check(self, direction: Direction) -> str | None:
        super().check(direction)
        made_for = (self.tokenizer.source_lang, self.tokenizer.target_lang)
        for wanted, codes in zip(direction, made_for, strict=True):
            if codes and len(codes) == 2 and not closest(wanted, [codes]):
                return f"The model was made for {made_for[0]} → {made_for[1]}."
        return None


class Nllb(Family):
    """The source starts with its language's tag, and the decoder is fed the target's."""

    tag_pattern = r"([a-z]{3}_[A-Z][a-z]{3})"

    @cached_property
    def _tags(self) -> dict[str, int]:
        return _tags_in(self.tokenizer, self.tag_pattern)

    def _tag_id(self, language: str) -> int:
        return self._tags[self.tag_for(language, self._tags)]

    def prompt_ids(self, source: str, direction: Direction) -> list[int]:
        text = self.encode(self.render(source, direction))
        return [self._tag_id(direction.source), *text, self.tokenizer.eos_token_id]

    def decoder_prefix(self, direction: Direction) -> list[int]:
        return [self.tokenizer.eos_token_id, self._tag_id(direction.target)]

    def tokenizer_settings(self, direction: Direction) -> dict[str, str]:
        source, target = (self.tag_for(language, self._tags) for language in direction)
        return {"src_lang": source, "tgt_lang": target}


class M2M100(Nllb):
    @cached_property
    def _tags(self) -> dict[str, int]:
        return self.tokenizer.lang_code_to_id  # its vocabulary need not list them


class MBart50(Nllb):
    tag_pattern = r"([a-z]{2}_[A-Z]{2})"


class MBart25(MBart50):
    """The source ends with its language's tag, and the decoder starts with the target's."""

    def prompt_ids(self, source: str, direction: Direction) -> list[int]:
        tag, *rest = super().prompt_ids(source, direction)
        return [*rest, tag]

    def decoder_prefix(self, direction: Direction) -> list[int]:
        return super().decoder_prefix(direction)[1:]
