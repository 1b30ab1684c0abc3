"""Families of decoder-only models, with or without a chat template."""

from datetime import date
from functools import cached_property

import regex
from jinja2 import TemplateError
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from mtcore.core.errors import InputError
from mtcore.core.languages import Direction
from mtcore.policy.families.base import Family, PromptSettings, without_variants

_PLACEHOLDER = "\x00"  # used as a message's text, to find what a template writes around the text
# Some templates write today's date, which would change the prompt of a cached or resumed run.
_STRFTIME_NOW = regex.compile(r"""strftime_now\(\s*(["'])(?P<format>.*?)\1\s*\)""")
_FIXED_DATE = date(2024, 7, 26)

# A chat message. Its content is either a string or a list of parts.
_Message = dict[str, str | list[dict[str, str]]]


class Chat(Family):
    """A model with a chat template. Demonstrations are given as earlier messages."""

    default_prompt = (
        "Translate this text from {source_lang} to {target_lang}. "
        "Reply with the translation only.\n\n{source}"
    )
    reads_paragraphs = True
    prompt_has_special_tokens = True

    def __init__(
        self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, settings: PromptSettings
    ) -> None:
        super().__init__(model, tokenizer, settings)
        # Render a test conversation, to find what the template writes around an answer.
        question = self.user_message("?", Direction("en", "de"))
        answer = self._message("assistant", _PLACEHOLDER)
        conversation = self._apply_template([question, answer], add_generation_prompt=False)
        before_answer, _, after_answer = conversation.rpartition(_PLACEHOLDER)
        generation_prompt = self._apply_template([question], add_generation_prompt=True)
        self._answer_prefix = ""
        if self.settings.skip_thinking:
            self._answer_prefix = _text_to_skip_thinking(generation_prompt, before_answer)

        # Train on the token that ends a turn, which for Gemma is not the tokenizer's EOS token.
        control_ids = self.detokenizer.special_ids | set(self.tokenizer.added_tokens_decoder)
        closing_ids = [token for token in self.encode(after_answer.strip()) if token in control_ids]
        if closing_ids:
            end_of_turn_id = closing_ids[0]
            self.end_ids = list(dict.fromkeys([end_of_turn_id, *self.end_ids]))
            self.detokenizer.special_tokens.add(tokenizer.convert_ids_to_tokens(end_of_turn_id))
            del self._special_token_pattern  # the test conversation cached it without this token
        self.detokenizer.special_ids.update(self.end_ids)

    def prompt_ids(self, source: str, direction: Direction) -> list[int]:
        return self.encode(self.prompt_text(source, direction))

    def prompt_text(self, source: str, direction: Direction) -> str:
        messages = []
        for demonstration in self.demonstrations:
            translation = self.escape_special_tokens(demonstration.translation)
            messages.append(self.user_message(demonstration.source, direction))
            messages.append(self._message("assistant", translation))
        messages.append(self.user_message(source, direction))
        return self._apply_template(messages, add_generation_prompt=True) + self._answer_prefix

    def user_message(self, source: str, direction: Direction) -> _Message:
        return self._message("user", self.render(source, direction))

    def _message(self, role: str, text: str) -> _Message:
        if self.accepts_string_content:
            return {"role": role, "content": text}
        return {"role": role, "content": [{"type": "text", "text": text}]}

    @cached_property
    def accepts_string_content(self) -> bool:
        """Some multimodal templates accept only a list of parts, and silently drop a string."""
        message: _Message = {"role": "user", "content": _PLACEHOLDER}
        try:
            return _PLACEHOLDER in self._apply_template([message], add_generation_prompt=True)
        except InputError:
            return False

    @cached_property
    def _template(self) -> str:
        template = self.tokenizer.get_chat_template()
        return _STRFTIME_NOW.sub(
            lambda match: repr(_FIXED_DATE.strftime(match["format"])), template
        )

    def _apply_template(self, messages: list[_Message], add_generation_prompt: bool) -> str:
        template_variables = {"enable_thinking": False} if self.settings.skip_thinking else {}
        try:
            return self.tokenizer.apply_chat_template(
                messages,
                add_generation_prompt=add_generation_prompt,
                tokenize=False,
                chat_template=self._template,
                **template_variables,
            )
        except TemplateError as error:
            raise InputError(f"the model's chat template rejects the prompt: {error}") from error


def _text_to_skip_thinking(generation_prompt: str, before_answer: str) -> str:
    """The text to add to the prompt, so that a model that always thinks first answers directly.

    `before_answer` is what the template writes before the answer in a finished conversation.
    """
    if generation_prompt.rstrip().endswith("<think>"):
        return "\n</think>\n\n" if generation_prompt.endswith("\n") else "</think>"
    # Other templates, such as gpt-oss's, let the model choose a thinking channel or a final one.
    if not before_answer.startswith(generation_prompt):
        return ""
    channel_header = before_answer.removeprefix(generation_prompt)
    return channel_header if channel_header.strip() and "<think>" not in channel_header else ""


class TranslateGemma(Chat):
    """Its template writes the instruction itself, from the text and two language codes."""

    default_prompt = "{source}"
    accepts_string_content = True  # in the assistant's messages

    @cached_property
    def _language_codes(self) -> list[str]:
        """The keys of the template's table of languages, such as `"pt-BR": "Portuguese"`."""
        key_pattern = r"""["']([a-z]{2,3}(?:[-_]\w+)*)["']\s*:"""
        return regex.findall(key_pattern, self._template)

    def user_message(self, source: str, direction: Direction) -> _Message:
        source_code, target_code = (
            self.tag_for(language, self._language_codes) if self._language_codes else language
            for language in direction
        )
        part = {
            "type": "text",
            "text": self.render(source, direction),
            "source_lang_code": source_code,
            "target_lang_code": target_code,
        }
        return {"role": "user", "content": [part]}


class Completion(Family):
    """A model without a chat template. It continues a list that has one translation a line."""

    default_prompt = "{source_lang}: {source}\n{target_lang}:"
    stops_at_line_break = True
    needs_demonstrations = True

    def __init__(
        self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, settings: PromptSettings
    ) -> None:
        super().__init__(model, tokenizer, settings)
        self.end_ids += self.detokenizer.line_break_ids()

    def prompt_ids(self, source: str, direction: Direction) -> list[int]:
        ids = self.encode(self.prompt_text(source, direction), add_special_tokens=True)
        return ids[:-1] if ids[-1] == self.tokenizer.eos_token_id else ids

    def prompt_text(self, source: str, direction: Direction) -> str:
        examples = [
            f"{self.render(_join_lines(demonstration.source), direction)} "
            f"{self.escape_special_tokens(_join_lines(demonstration.translation))}"
            for demonstration in self.demonstrations
        ]
        return "\n\n".join([*examples, self.render(_join_lines(source), direction)])

    def target_ids(self, text: str) -> list[int]:
        # A space comes before the translation. SentencePiece adds it, but byte-level BPE does not.
        adds_prefix_space = self.detokenizer.token_bytes(self.encode("a")[0]).startswith(b" ")
        line = _join_lines(text)
        return super().target_ids(line if adds_prefix_space else f" {line}")


class SeedX(Completion):
    """Seed-X was trained on this one prompt, which must end with the target language's tag."""

    default_prompt = (
        "Translate the following {source_lang} sentence into {target_lang}:\n"
        "{source} <{target_code}>"
    )
    needs_demonstrations = False

    def prompt_languages(self, direction: Direction) -> Direction:
        return without_variants(direction)


def _join_lines(text: str) -> str:
    return text.replace("\n", " ")
