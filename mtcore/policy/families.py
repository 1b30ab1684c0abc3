"""How each family of models is told what to translate, and into which language."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import regex

from mtcore.errors import InputError
from mtcore.languages import Direction, closest, english_name
from mtcore.policy.spelling import Speller
from mtcore.spec import Demonstration


class Family(ABC):
    default_prompt = "{source}"
    one_line = False  # a line break ends the translation

    def __init__(
        self,
        model: Any,
        tokenizer: Any,
        prompt: str | None,
        demonstrations: Sequence[Demonstration],
    ) -> None:
        self.config = model.config
        self.decoder_start = model.generation_config.decoder_start_token_id
        self.tokenizer = tokenizer
        self.speller = Speller(tokenizer)
        self.prompt = prompt or self.default_prompt
        self.demonstrations = demonstrations
        stops = model.generation_config.eos_token_id
        stops = [tokenizer.eos_token_id, *(stops if isinstance(stops, list) else [stops])]
        self.end_ids: list[int] = list(dict.fromkeys(stop for stop in stops if stop is not None))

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

    def configure_tokenizer(self, direction: Direction) -> None:  # noqa: B027
        """Make the saved tokenizer tag its input for this direction."""

    def render(self, source: str, direction: Direction) -> str:
        names = {
            "source_lang": english_name(direction.source),
            "target_lang": english_name(direction.target),
        }
        return self.prompt.format(source=self.as_text(source), **names)

    def encode(self, text: str, special_tokens: bool = False) -> list[int]:
        return self.tokenizer(text, add_special_tokens=special_tokens, verbose=False).input_ids

    def as_text(self, text: str) -> str:
        """Break up a literal `</s>` with a zero-width space, or it would become the token."""
        return self._special_text.sub(lambda found: f"{found[0][0]}\u200b{found[0][1:]}", text)

    @cached_property
    def _special_text(self) -> regex.Pattern[str]:
        tokens = self.tokenizer.convert_ids_to_tokens(sorted(self.speller.special_ids))
        return regex.compile(r"\L<tokens>", tokens=tokens)

    def tags(self, pattern: str) -> dict[str, int]:
        """The language tags in the vocabulary, by the code that the pattern's group holds."""
        tag = regex.compile(pattern)
        found = (
            (tag.fullmatch(piece), index) for piece, index in self.tokenizer.get_vocab().items()
        )
        return {
            match[1]: index for match, index in sorted(found, key=lambda pair: pair[1]) if match
        }


def tag_for(language: str, tags: dict[str, int]) -> tuple[str, int]:
    code = closest(language, tags)
    if code is None:
        raise InputError(f"the model has no tag for {english_name(language)} ({language})")
    return code, tags[code]


class T5(Family):
    """T5 and any other encoder-decoder that takes its task as text."""

    default_prompt = "translate {source_lang} to {target_lang}: {source}"

    def prompt_ids(self, source: str, direction: Direction) -> list[int]:
        return self.encode(self.render(source, direction), special_tokens=True)

    def decoder_prefix(self, direction: Direction) -> list[int]:
        return [self.decoder_start]

    def check(self, direction: Direction) -> str | None:
        tasks = [
            task.get("prefix", "") for task in (self.config.task_specific_params or {}).values()
        ]
        taught = [task.strip(": ") for task in tasks if task.startswith("translate")]
        if (
            taught
            and self.prompt == self.default_prompt
            and self.render("", direction) not in tasks
        ):
            return f"The model was only taught to {', '.join(taught)}."
        return None


class Marian(T5):
    """A model with several target languages takes a `>>deu<<` tag before the source."""

    default_prompt = "{source}"

    @cached_property
    def _tags(self) -> dict[str, int]:
        return self.tags(r">>(\w+)<<")

    def prompt_ids(self, source: str, direction: Direction) -> list[int]:
        tag = [tag_for(direction.target, self._tags)[1]] if self._tags else []
        return tag + super().prompt_ids(source, direction)

    def target_ids(self, text: str) -> list[int]:
        """The target side has a SentencePiece model of its own."""
        return self.tokenizer(text_target=self.as_text(text), verbose=False).input_ids

    def check(self, direction: Direction) -> str | None:
        Family.check(self, direction)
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
        return self.tags(self.tag_pattern)

    def prompt_ids(self, source: str, direction: Direction) -> list[int]:
        tag = tag_for(direction.source, self._tags)[1]
        return [tag, *self.encode(self.render(source, direction)), self.tokenizer.eos_token_id]

    def decoder_prefix(self, direction: Direction) -> list[int]:
        return [self.tokenizer.eos_token_id, tag_for(direction.target, self._tags)[1]]

    def configure_tokenizer(self, direction: Direction) -> None:
        source, target = (tag_for(language, self._tags)[0] for language in direction)
        self.tokenizer.src_lang, self.tokenizer.tgt_lang = source, target
        self.tokenizer.init_kwargs.update(src_lang=source, tgt_lang=target)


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


class Chat(Family):
    """A decoder-only model with a chat template; demonstrations are earlier turns."""

    default_prompt = (
        "Translate this text from {source_lang} to {target_lang}. "
        "Reply with the translation only.\n\n{source}"
    )

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        # Train on the token that closes a turn, which for Gemma is not the tokenizer's EOS.
        turns = [{"role": "user", "content": "?"}, {"role": "assistant", "content": "\x00"}]
        closing = self.tokenizer.apply_chat_template(turns, tokenize=False).rpartition("\x00")[2]
        marks = self.speller.special_ids | set(self.tokenizer.added_tokens_decoder)
        ends = [token for token in self.encode(closing.strip()) if token in marks]
        self.end_ids = list(dict.fromkeys([*ends[:1], *self.end_ids]))
        self.speller.special_ids.update(self.end_ids)

    def prompt_ids(self, source: str, direction: Direction) -> list[int]:
        turns = []
        for shown in self.demonstrations:
            turns.append({"role": "user", "content": self.render(shown.source, direction)})
            turns.append({"role": "assistant", "content": self.as_text(shown.translation)})
        turns.append({"role": "user", "content": self.render(source, direction)})
        return self.encode(
            self.tokenizer.apply_chat_template(turns, add_generation_prompt=True, tokenize=False)
        )


class Completion(Family):
    """A decoder-only model that continues a list of translations, one a line."""

    default_prompt = "{source_lang}: {source}\n{target_lang}:"
    one_line = True

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.end_ids += [
            token for token in sorted(self.speller.ids) if b"\n" in self.speller.bytes_of(token)
        ]

    def prompt_ids(self, source: str, direction: Direction) -> list[int]:
        shown = [
            f"{self.render(_one_line(example.source), direction)} "
            f"{self.as_text(_one_line(example.translation))}"
            for example in self.demonstrations
        ]
        text = "\n\n".join([*shown, self.render(_one_line(source), direction)])
        ids = self.encode(text, special_tokens=True)
        return ids[:-1] if ids[-1] == self.tokenizer.eos_token_id else ids

    def target_ids(self, text: str) -> list[int]:
        # SentencePiece adds the leading space by itself; byte-level BPE must be given it.
        spaced = self.speller.bytes_of(self.encode("a")[0]).startswith(b" ")
        return super().target_ids(("" if spaced else " ") + _one_line(text))


def _one_line(text: str) -> str:
    return text.replace("\n", " ")


_BY_TOKENIZER: dict[str, type[Family]] = {
    "MarianTokenizer": Marian,
    "NllbTokenizer": Nllb,
    "M2M100Tokenizer": M2M100,
    "MBart50Tokenizer": MBart50,
    "MBartTokenizer": MBart25,
}


def family_of(model: Any, tokenizer: Any) -> type[Family]:
    if not model.config.is_encoder_decoder:
        return Chat if tokenizer.chat_template else Completion
    return _BY_TOKENIZER.get(type(tokenizer).__name__.removesuffix("Fast"), T5)
