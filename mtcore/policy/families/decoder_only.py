"""Decoder-only models, with a chat template or without."""

from datetime import date
from functools import cached_property
from typing import Any

import regex
from jinja2 import TemplateError

from mtcore.core.errors import InputError
from mtcore.core.languages import Direction
from mtcore.policy.families.base import Family, without_variants

_MARK = "\x00"  # stands for a turn's text, to see what a template writes around it
# Some templates write today's date, so a cached or resumed run would get another prompt.
_TODAY = regex.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")
_DATE = date(2024, 7, 26)


class Chat(Family):
    """A model with a chat template. Demonstrations are earlier turns."""

    default_prompt = (
        "Translate this text from {source_lang} to {target_lang}. "
        "Reply with the translation only.\n\n{source}"
    )

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        question = self.user_turn("?", Direction("en", "de"))
        exchange = self._apply_template([question, self._turn("assistant", _MARK)], answer=False)
        before, _, after = exchange.rpartition(_MARK)
        opening = self._apply_template([question], answer=True)
        self._answer_start = _skip_thinking(opening, before) if self.settings.skip_thinking else ""

        # Train on the token that closes a turn, which for Gemma is not the tokenizer's EOS.
        marks = self.detokenizer.special_ids | set(self.tokenizer.added_tokens_decoder)
        ends = [token for token in self.encode(after.strip()) if token in marks]
        self.end_ids = list(dict.fromkeys([*ends[:1], *self.end_ids]))
        self.detokenizer.special_ids.update(self.end_ids)
        self.detokenizer.special_tokens.update(self.tokenizer.convert_ids_to_tokens(ends[:1]))

    def prompt_ids(self, source: str, direction: Direction) -> list[int]:
        turns = []
        for shown in self.demonstrations:
            turns.append(self.user_turn(shown.source, direction))
            turns.append(self._turn("assistant", self.as_text(shown.translation)))
        turns.append(self.user_turn(source, direction))
        return self.encode(self._apply_template(turns, answer=True) + self._answer_start)

    def user_turn(self, source: str, direction: Direction) -> dict[str, Any]:
        return self._turn("user", self.render(source, direction))

    def _turn(self, role: str, text: str) -> dict[str, Any]:
        content = text if self.takes_plain_text else [{"type": "text", "text": text}]
        return {"role": role, "content": content}

    @cached_property
    def takes_plain_text(self) -> bool:
        """Some multimodal templates take only a list of parts, and silently drop a string."""
        try:
            return _MARK in self._apply_template([{"role": "user", "content": _MARK}], answer=True)
        except InputError:
            return False

    @cached_property
    def _template(self) -> str:
        template = self.tokenizer.get_chat_template()
        return _TODAY.sub(lambda found: repr(_DATE.strftime(found[2])), template)

    def _apply_template(self, turns: list[dict[str, Any]], answer: bool) -> str:
        thinking = {"enable_thinking": False} if self.settings.skip_thinking else {}
        try:
            return self.tokenizer.apply_chat_template(
                turns,
                add_generation_prompt=answer,
                tokenize=False,
                chat_template=self._template,
                **thinking,
            )
        except TemplateError as error:
            raise InputError(f"the model's chat template refuses the prompt: {error}") from error


def _skip_thinking(opening: str, before_answer: str) -> str:
    """What must follow the start of the model's turn, if its template always thinks."""
    if opening.rstrip().endswith("<think>"):
        return "\n</think>\n\n" if opening.endswith("\n") else "</think>"
    # Others, such as gpt-oss, let the model choose between a thinking channel and a final one.
    rest = before_answer.removeprefix(opening) if before_answer.startswith(opening) else ""
    return rest if rest.strip() and "<think>" not in rest else ""


class TranslateGemma(Chat):
    """Its template writes the instruction itself, from the text and two language codes."""

    default_prompt = "{source}"
    takes_plain_text = True  # in the model's turns

    @cached_property
    def _codes(self) -> list[str]:
        """The keys of the template's table of languages, such as `"pt-BR": "Portuguese"`."""
        key = r"""["']([a-z]{2,3}(?:[-_]\w+)*)["']\s*:"""
        return regex.findall(key, self._template)

    def user_turn(self, source: str, direction: Direction) -> dict[str, Any]:
        codes = [self.tag_for(code, self._codes) if self._codes else code for code in direction]
        part = {"type": "text", "text": self.render(source, direction)}
        part |= {"source_lang_code": codes[0], "target_lang_code": codes[1]}
        return {"role": "user", "content": [part]}


class Completion(Family):
    """A model that continues a list of translations, one a line."""

    default_prompt = "{source_lang}: {source}\n{target_lang}:"
    one_line = True
    needs_demonstrations = True

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.end_ids += self.detokenizer.line_break_ids()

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
        spaced = self.detokenizer.bytes_of(self.encode("a")[0]).startswith(b" ")
        return super().target_ids(("" if spaced else " ") + _one_line(text))


class SeedX(Completion):
    """It was trained on this one prompt, which must end with the target language's tag."""

    default_prompt = (
        "Translate the following {source_lang} sentence into {target_lang}:\n"
        "{source} <{target_code}>"
    )
    needs_demonstrations = False

    def named_languages(self, direction: Direction) -> Direction:
        return without_variants(direction)


def _one_line(text: str) -> str:
    return text.replace("\n", " ")
