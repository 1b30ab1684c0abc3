"""Converts token ids to text, with each token's offsets in that text, without tokenising again."""

import codecs
from collections.abc import Sequence
from dataclasses import dataclass

import regex
from transformers import PreTrainedTokenizerBase
from transformers.convert_slow_tokenizer import bytes_to_unicode

from mtcore.core.errors import InputError

_BYTE_FALLBACK_PIECE = regex.compile(r"<0x([0-9A-F]{2})>")
# Byte-level BPE writes each byte as a printable character.
_BYTE_OF_CHARACTER = {character: byte for byte, character in bytes_to_unicode().items()}
_LINE_BREAK_IN_PIECE = regex.compile("\n|Ċ|<0x0A>")
_TEST_TEXT = "Grüße, world: it's 3.5 (or so) 世界 😀."


@dataclass(frozen=True, slots=True)
class DecodedText:
    text: str
    # The (start, end) of each token. Tokens that hold bytes of the same character overlap.
    offsets: list[tuple[int, int]]


def target_vocabulary(tokenizer: PreTrainedTokenizerBase) -> dict[str, int]:
    """A Marian model can have a separate vocabulary for the target language."""
    if separate := getattr(tokenizer, "target_encoder", None):
        return tokenizer.get_added_vocab() | separate
    return tokenizer.get_vocab()


class Detokenizer:
    """Supports SentencePiece (with or without byte fallback), byte-level BPE and WordPiece."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase, for_source: bool = False) -> None:
        vocabulary = tokenizer.get_vocab() if for_source else target_vocabulary(tokenizer)
        self._pieces: dict[int, str] = {token_id: piece for piece, token_id in vocabulary.items()}
        self.ids = self._pieces.keys()
        self.special_tokens = {
            *tokenizer.all_special_tokens,
            *(token.content for token in tokenizer.added_tokens_decoder.values() if token.special),
        }
        self.special_ids = {
            vocabulary[piece] for piece in self.special_tokens if piece in vocabulary
        }
        self.unknown_id: int | None = vocabulary.get(tokenizer.unk_token)

        # The vocabulary alone does not show the tokenizer's type, so test how it joins pieces.
        # For example, `Ġ` is a space in byte-level BPE, but an ordinary letter in the other types.
        self._join = tokenizer.convert_tokens_to_string
        self._is_byte_level = "Ġ" in vocabulary and self._join(["a", "Ġ", "a"]) == "a a"
        self._has_byte_fallback = "<0x41>" in vocabulary and self._join(["a", "<0x41>"]) == "aA"
        self._bytes_cache: dict[int, bytes] = {}

        test_pieces = tokenizer.tokenize(_TEST_TEXT)
        test_ids = [vocabulary[piece] for piece in test_pieces if piece in vocabulary]
        if not for_source:
            self._check_matches_tokenizer(tokenizer, test_ids)

    def _check_matches_tokenizer(self, tokenizer: PreTrainedTokenizerBase, ids: list[int]) -> None:
        expected = tokenizer.decode(
            ids, skip_special_tokens=True, clean_up_tokenization_spaces=False
        )
        if self.decode_with_offsets(ids).text != expected.strip():
            raise InputError(
                f"the model's tokenizer, a {type(tokenizer).__name__}, is not SentencePiece, "
                "byte-level BPE or WordPiece, so its tokens cannot be matched to the text"
            )

    def token_bytes(self, token_id: int) -> bytes:
        """The UTF-8 bytes that a token adds to the text. A special token adds none."""
        if token_id in self.special_ids or token_id not in self._pieces:
            return b""
        if token_id not in self._bytes_cache:
            self._bytes_cache[token_id] = self._piece_bytes(self._pieces[token_id])
        return self._bytes_cache[token_id]

    def _piece_bytes(self, piece: str) -> bytes:
        if self._is_byte_level and set(piece) <= _BYTE_OF_CHARACTER.keys():
            return bytes(_BYTE_OF_CHARACTER[character] for character in piece)
        if self._has_byte_fallback and (match := _BYTE_FALLBACK_PIECE.fullmatch(piece)):
            return bytes.fromhex(match[1])
        # Decode the piece between two others, because a tokenizer strips spaces from both ends.
        suffix = self._join(["a", "a"])[1:]
        return self._join(["a", piece, "a"])[1:].removesuffix(suffix).encode()

    def line_break_ids(self) -> list[int]:
        """The tokens whose text contains a line break."""
        # Filter the pieces first, because decoding a whole vocabulary takes seconds.
        candidates = sorted(
            token_id
            for token_id, piece in self._pieces.items()
            if _LINE_BREAK_IN_PIECE.search(piece)
        )
        return [token_id for token_id in candidates if b"\n" in self.token_bytes(token_id)]

    def decode_with_offsets(self, ids: Sequence[int], first_line_only: bool = False) -> DecodedText:
        utf8_decoder = codecs.getincrementaldecoder("utf-8")("replace")
        text = ""
        offsets = []
        for token_id in ids:
            start = len(text)
            text += utf8_decoder.decode(self.token_bytes(token_id))
            # A token that ends in the middle of a character also covers that character.
            pending_bytes, _ = utf8_decoder.getstate()
            offsets.append((start, len(text) + 1 if pending_bytes else len(text)))
        text += utf8_decoder.decode(b"", final=True)
        if first_line_only:
            text = text.partition("\n")[0]
        leading_spaces = len(text) - len(text.lstrip())
        text = text.strip()

        def in_stripped_text(offset: int) -> int:
            return min(max(offset - leading_spaces, 0), len(text))

        return DecodedText(
            text, [(in_stripped_text(start), in_stripped_text(end)) for start, end in offsets]
        )
