"""From token ids to text, with each token's place in it. Nothing is re-tokenised."""

import codecs
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import regex
from transformers.convert_slow_tokenizer import bytes_to_unicode

from mtcore.core.errors import InputError

_BYTE_PIECE = regex.compile(r"<0x([0-9A-F]{2})>")
_BYTE_OF = {character: byte for byte, character in bytes_to_unicode().items()}
_TEST_TEXT = "Grüße, world: it's 3.5 (or so) 世界 😀."


@dataclass(frozen=True, slots=True)
class DecodedText:
    text: str
    offsets: list[tuple[int, int]]  # one a token; they overlap where tokens share a character


class Detokenizer:
    """Reads SentencePiece, with or without byte fallback, byte-level BPE and WordPiece."""

    def __init__(self, tokenizer: Any) -> None:
        # A Marian model can have a vocabulary for each side.
        vocabulary = getattr(tokenizer, "target_encoder", None) or tokenizer.get_vocab()
        self._pieces: dict[int, str] = {index: piece for piece, index in vocabulary.items()}
        self.ids = self._pieces.keys()
        added = tokenizer.added_tokens_decoder.values()
        self.special_tokens = {
            *tokenizer.all_special_tokens,
            *(t.content for t in added if t.special),
        }
        self.special_ids = {vocabulary[t] for t in self.special_tokens if t in vocabulary}
        self.unknown_id: int | None = vocabulary.get(tokenizer.unk_token)

        # Only the decoder can tell the kind: `Ġ` is a space in one, and a letter in the others.
        self._join = tokenizer.convert_tokens_to_string
        self._is_byte_level = "Ġ" in vocabulary and self._join(["a", "Ġ", "a"]) == "a a"
        self._has_byte_fallback = "<0x41>" in vocabulary and self._join(["a", "<0x41>"]) == "aA"
        self._bytes: dict[int, bytes] = {}
        self._check(
            tokenizer, [vocabulary[p] for p in tokenizer.tokenize(_TEST_TEXT) if p in vocabulary]
        )

    def _check(self, tokenizer: Any, ids: list[int]) -> None:
        own = tokenizer.decode(ids, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        if self.decode_with_offsets(ids).text != own.strip():
            raise InputError(
                f"the model's tokenizer, a {type(tokenizer).__name__}, is not SentencePiece, "
                "byte-level BPE or WordPiece, so its tokens cannot be matched to the text"
            )

    def bytes_of(self, token: int) -> bytes:
        if token in self.special_ids or token not in self._pieces:
            return b""
        if token not in self._bytes:
            self._bytes[token] = self._decode(self._pieces[token])
        return self._bytes[token]

    def _decode(self, piece: str) -> bytes:
        if self._is_byte_level and set(piece) <= _BYTE_OF.keys():
            return bytes(_BYTE_OF[character] for character in piece)
        if self._has_byte_fallback and (byte := _BYTE_PIECE.fullmatch(piece)):
            return bytes.fromhex(byte[1])
        # Between two other tokens, because a decoder removes the spaces at the ends of a text.
        after = self._join(["a", "a"])[1:]
        return self._join(["a", piece, "a"])[1:].removesuffix(after).encode()

    def line_break_ids(self) -> list[int]:
        mark = regex.compile("\n|Ċ|<0x0A>")  # decoding a whole vocabulary would take seconds
        marked = sorted(index for index, piece in self._pieces.items() if mark.search(piece))
        return [index for index in marked if b"\n" in self.bytes_of(index)]

    def decode_with_offsets(self, tokens: Sequence[int], one_line: bool = False) -> DecodedText:
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        text, ranges = "", []
        for token in tokens:
            start = len(text)
            text += decoder.decode(self.bytes_of(token))
            unfinished_character = bool(decoder.getstate()[0])
            ranges.append((start, len(text) + unfinished_character))
        text += decoder.decode(b"", final=True)
        if one_line:
            text = text.partition("\n")[0]
        lead, text = len(text) - len(text.lstrip()), text.strip()

        def place(offset: int) -> int:
            return min(max(offset - lead, 0), len(text))

        return DecodedText(text, [(place(start), place(end)) for start, end in ranges])
