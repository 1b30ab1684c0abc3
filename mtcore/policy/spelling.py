"""From token ids to text, with each token's place in it. Nothing is re-tokenised."""

import codecs
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import regex
from transformers.models.gpt2.tokenization_gpt2 import bytes_to_unicode

from mtcore.errors import InputError

_BYTE_PIECE = regex.compile(r"<0x([0-9A-F]{2})>")
_BYTE_OF = {character: byte for byte, character in bytes_to_unicode().items()}


@dataclass(frozen=True, slots=True)
class Spelled:
    text: str
    ranges: list[tuple[int, int]]  # one a token; they overlap where tokens share a character


class Speller:
    """Reads SentencePiece, with or without byte fallback, and byte-level BPE."""

    def __init__(self, tokenizer: Any) -> None:
        vocabulary = tokenizer.get_vocab()
        byte_level = "Ġ" in vocabulary and "Ċ" in vocabulary
        if not byte_level and not any(piece.startswith("▁") for piece in vocabulary):
            raise InputError("the model's tokenizer is neither SentencePiece nor byte-level BPE")
        added = tokenizer.added_tokens_decoder
        self._pieces: dict[int, str] = {index: piece for piece, index in vocabulary.items()}
        self._added = set(added)
        self._byte_level = byte_level
        self.ids = self._pieces.keys()
        self.special_ids = set(tokenizer.all_special_ids) | {
            index for index, token in added.items() if token.special
        }

    def bytes_of(self, token: int) -> bytes:
        piece = "" if token in self.special_ids else self._pieces.get(token, "")
        if self._byte_level and token not in self._added:
            return bytes(_BYTE_OF[character] for character in piece)
        if byte := _BYTE_PIECE.fullmatch(piece):
            return bytes.fromhex(byte[1])
        return piece.replace("▁", " ").encode()

    def spell(self, tokens: Sequence[int], one_line: bool = False) -> Spelled:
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

        return Spelled(text, [(place(start), place(end)) for start, end in ranges])
