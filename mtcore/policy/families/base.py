"""What all families of models share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, Literal

import regex

from mtcore.config.base import Demonstration
from mtcore.config.upgrades import VERSION
from mtcore.core.errors import InputError
from mtcore.core.languages import Direction, english_name, primary
from mtcore.core.options import Options
from mtcore.policy.detokenizer import Detokenizer
from mtcore.policy.language_tags import choose_tag


class PromptSettings(Options):
    """Saved beside the weights, so that a run which starts from them asks in the same words."""

    version: int = VERSION
    prompt: str | None = None
    demonstrations: list[Demonstration] = []
    language_variants: Literal["exact", "loose"] = "exact"
    skip_thinking: bool = True


class Family(ABC):
    default_prompt = "{source}"
    one_line = False  # a line break ends the translation
    needs_demonstrations = False

    def __init__(self, model: Any, tokenizer: Any, settings: PromptSettings) -> None:
        self.config = model.config
        generation = model.generation_config
        start = generation.decoder_start_token_id
        self.decoder_start = generation.bos_token_id if start is None else start
        self.tokenizer = tokenizer
        self.detokenizer = Detokenizer(tokenizer)
        self.prompt = settings.prompt or self.default_prompt
        self.settings = settings.model_copy(update={"prompt": self.prompt})
        stops = generation.eos_token_id
        stops = [tokenizer.eos_token_id, *(stops if isinstance(stops, list) else [stops])]
        self.end_ids: list[int] = list(dict.fromkeys(stop for stop in stops if stop is not None))
        if not self.end_ids:
            raise InputError("the model has no token that ends a text")

    @property
    def demonstrations(self) -> Sequence[Demonstration]:
        return self.settings.demonstrations

    def show_examples(self, demonstrations: Sequence[Demonstration]) -> None:
        self.settings = self.settings.model_copy(update={"demonstrations": list(demonstrations)})

    @abstractmethod
    def prompt_ids(self, source: str, direction: Direction) -> list[int]:
        """What the encoder reads, or what a decoder-only model continues."""

    def decoder_prefix(self, direction: Direction) -> list[int]:
        """Tokens that are fed to the decoder, and so are neither sampled nor rewarded."""
        return []

    def target_ids(self, text: str) -> list[int]:
        """A reference as the model would write it, with the token that ends it."""
        return [*self.encode(self.as_text(text)), self.end_ids[0]]

    def check(self, direction: Direction) -> str | None:
        """Raise InputError for a language that the model has no tag for; return any doubt."""
        self.prompt_ids("", direction)
        self.decoder_prefix(direction)
        return None

    def tokenizer_settings(self, direction: Direction) -> dict[str, str]:
        """What makes the saved tokenizer tag its input for this direction."""
        return {}

    def render(self, source: str, direction: Direction) -> str:
        named = self.named_languages(direction)
        return self.prompt.format(
            source=self.as_text(source),
            source_lang=english_name(named.source),
            target_lang=english_name(named.target),
            source_code=named.source,
            target_code=named.target,
        )

    def named_languages(self, direction: Direction) -> Direction:
        """The languages as a prompt names them: with their script and region, or without."""
        is_loose = self.settings.language_variants == "loose"
        return without_variants(direction) if is_loose else direction

    def tag_for(self, language: str, tags: Iterable[str]) -> str:
        return choose_tag(language, tags, self.settings.language_variants == "loose")

    def encode(self, text: str, special_tokens: bool = False) -> list[int]:
        return self.tokenizer(text, add_special_tokens=special_tokens, verbose=False).input_ids

    def as_text(self, text: str) -> str:
        """Break up a literal `</s>` with a zero-width space, or it would become the token."""
        return self._special_text.sub(lambda found: f"{found[0][0]}\u200b{found[0][1:]}", text)

    @cached_property
    def _special_text(self) -> regex.Pattern[str]:
        return regex.compile(r"\L<tokens>", tokens=sorted(self.detokenizer.special_tokens))


def without_variants(direction: Direction) -> Direction:
    return Direction(*map(primary, direction))
