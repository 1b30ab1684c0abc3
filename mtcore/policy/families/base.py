"""The base class of all model families, and the prompt settings that are saved with a model."""

import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from typing import Literal

import regex
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from mtcore.config.base import Demonstration
from mtcore.config.upgrades import VERSION
from mtcore.core.errors import InputError
from mtcore.core.languages import Direction, english_name, primary_language
from mtcore.core.options import Options
from mtcore.policy.detokenizer import Detokenizer
from mtcore.policy.language_tags import choose_tag

# A private-use character, which no vocabulary has.
_UNKNOWN_CHARACTER = "\U000f0000"
# Unicode normalisation changes the meaning of these kinds of character: 10³ becomes 103.
_LOSSY_DECOMPOSITIONS = ("<super>", "<sub>", "<fraction>", "<circle>", "<font>")


class AddedCharacters(Options):
    """The characters that training has added to a vocabulary."""

    written: str = ""  # all of them
    read: str = ""  # those that were common enough in the sources for the model to learn to read


class PromptSettings(Options):
    """Saved with the weights, so that a run that starts from them uses the same prompt."""

    version: int = VERSION
    prompt: str | None = None
    demonstrations: list[Demonstration] = []
    language_variants: Literal["exact", "loose"] = "exact"
    skip_thinking: bool = True
    added_characters: AddedCharacters = AddedCharacters()


class Family(ABC):
    default_prompt = "{source}"
    stops_at_line_break = False
    needs_demonstrations = False
    reads_paragraphs = False
    prompt_has_special_tokens = False  # whether `prompt_text` has them, or the tokenizer adds them

    def __init__(
        self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, settings: PromptSettings
    ) -> None:
        self.config = model.config
        self.tokenizer = tokenizer
        self.detokenizer = Detokenizer(tokenizer)
        self.prompt = settings.prompt or self.default_prompt
        self.settings = settings.model_copy(update={"prompt": self.prompt})
        self.can_read = cache(self._can_read)
        self.can_write = cache(self._can_write)

        generation_config = model.generation_config
        self.decoder_start_id = generation_config.decoder_start_token_id
        if self.decoder_start_id is None:
            self.decoder_start_id = generation_config.bos_token_id
        eos_ids = generation_config.eos_token_id
        eos_ids = [tokenizer.eos_token_id, *(eos_ids if isinstance(eos_ids, list) else [eos_ids])]
        # Each of these tokens ends a translation. Training targets end with the first of them.
        self.end_ids: list[int] = [token for token in dict.fromkeys(eos_ids) if token is not None]
        if not self.end_ids:
            raise InputError("the model has no end-of-sequence token")

    @cached_property
    def source_detokenizer(self) -> Detokenizer:
        is_shared = not hasattr(self.tokenizer, "target_encoder")
        return self.detokenizer if is_shared else Detokenizer(self.tokenizer, for_source=True)

    @property
    def demonstrations(self) -> Sequence[Demonstration]:
        return self.settings.demonstrations

    def set_demonstrations(self, demonstrations: Sequence[Demonstration]) -> None:
        """Replaces the few-shot demonstrations that each prompt starts with."""
        self.settings = self.settings.model_copy(update={"demonstrations": list(demonstrations)})

    @abstractmethod
    def prompt_ids(self, source: str, direction: Direction) -> list[int]:
        """The encoder's input, or the text that a decoder-only model continues."""

    def prompt_text(self, source: str, direction: Direction) -> str:
        """The text that the saved tokenizer turns into `prompt_ids`."""
        return self.render(source, direction)

    def decoder_prefix(self, direction: Direction) -> list[int]:
        """The decoder's first input tokens. They are given, so they are not sampled or rewarded."""
        return []

    def target_ids(self, text: str) -> list[int]:
        """The tokens that the model would generate for a translation, including the end token."""
        text = self.escape_special_tokens(text)
        added = self.settings.added_characters.written
        if runs := regex.findall(f"[{regex.escape(added)}]+", text) if added else None:
            return [*self._encode_with_added(text, runs), self.end_ids[0]]
        return [*self.encode_target(text), self.end_ids[0]]

    def encode_target(self, text: str) -> list[int]:
        return self.encode(text)

    def has_unknown_token(self, ids: Sequence[int]) -> bool:
        unknown_id = self.detokenizer.unknown_id
        return unknown_id not in self.end_ids and unknown_id in ids

    def _encode_with_added(self, text: str, runs: list[str]) -> list[int]:
        """A tokenizer starts a new word after an added token, which would teach `Ä nderung`.

        So each run of added characters is encoded as an unknown character, and then replaced.
        """
        hidden = regex.sub(r"\L<runs>", _UNKNOWN_CHARACTER, text, runs=sorted(set(runs)))
        ids = self.encode_target(hidden)
        unknown_id = self.detokenizer.unknown_id
        if unknown_id is None or ids.count(unknown_id) != len(runs):
            return self.encode_target(text)
        run_ids = (self.tokenizer.convert_tokens_to_ids(list(run)) for run in runs)
        return [new for old in ids for new in (next(run_ids) if old == unknown_id else [old])]

    def _can_read(self, character: str) -> bool:
        added = self.settings.added_characters
        if character in added.written:
            return character in added.read
        ids = self.encode(character)
        if unicodedata.decomposition(character).startswith(_LOSSY_DECOMPOSITIONS):
            return self.source_detokenizer.decode_with_offsets(ids).text == character
        return character.isspace() or not self.has_unknown_token(ids)

    def _can_write(self, character: str) -> bool:
        ids = self.encode_target(character)
        if character.isspace() or character in self.settings.added_characters.written:
            return True
        if not character.isprintable():
            return not self.has_unknown_token(ids)
        return self.detokenizer.decode_with_offsets(ids).text == character

    def check_direction(self, direction: Direction) -> str | None:
        """Raises InputError if the model has no tag for a language. Returns a warning, or None."""
        self.prompt_ids("", direction)
        self.decoder_prefix(direction)
        return None

    def tokenizer_settings(self, direction: Direction) -> dict[str, str]:
        """The settings with which the saved tokenizer adds the language tags of this direction."""
        return {}

    def render(self, source: str, direction: Direction) -> str:
        """Fills in the prompt template."""
        languages = self.prompt_languages(direction)
        return self.prompt.format(
            source=self.escape_special_tokens(source),
            source_lang=english_name(languages.source),
            target_lang=english_name(languages.target),
            source_code=languages.source,
            target_code=languages.target,
        )

    def prompt_languages(self, direction: Direction) -> Direction:
        """The languages as the prompt names them, with or without their script and region."""
        is_loose = self.settings.language_variants == "loose"
        return without_variants(direction) if is_loose else direction

    def tag_for(self, language: str, tags: Iterable[str]) -> str:
        return choose_tag(language, tags, loose=self.settings.language_variants == "loose")

    def encode(self, text: str, add_special_tokens: bool = False) -> list[int]:
        return self.tokenizer(text, add_special_tokens=add_special_tokens, verbose=False).input_ids

    def escape_special_tokens(self, text: str) -> str:
        """Inserts a zero-width space into text such as `</s>`, so that it stays ordinary text."""
        return self._special_token_pattern.sub(
            lambda match: f"{match[0][0]}\u200b{match[0][1:]}", text
        )

    @cached_property
    def _special_token_pattern(self) -> regex.Pattern[str]:
        return regex.compile(r"\L<tokens>", tokens=sorted(self.detokenizer.special_tokens))


def without_variants(direction: Direction) -> Direction:
    """Removes the script and the region from both language codes."""
    return Direction(*map(primary_language, direction))
