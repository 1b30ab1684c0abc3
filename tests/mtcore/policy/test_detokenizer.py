"""Token ids to text, and spans to tokens: SentencePiece, byte-level BPE and byte fallback."""

from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoTokenizer, ByT5Tokenizer

from mtcore.core.errors import InputError
from mtcore.core.segments import SEVERITIES, Annotation, Span
from mtcore.policy.detokenizer import Detokenizer
from mtcore.training.rl.token_rewards import token_severities
from tests.support.shorthand import REAL_VOCABULARIES

KINDS = pytest.mark.parametrize("family", ["t5", "marian", "bloom", "gemma"])
WORDS = ["Wir", "Krankenhaus", "Vogel", "grüne", "Tische", "quäl", "72"]
ANY_SCRIPT = [*WORDS, "😀", "مرحبا", "园", "č"]


@pytest.fixture(scope="module")
def policies(policy_of):
    return cache(policy_of)


@KINDS
@given(data=st.data())
def test_any_ids_get_ordered_ranges_that_cover_the_text(policies, family, data):
    speller = policies(family).family.detokenizer
    ids = data.draw(st.lists(st.sampled_from(sorted(speller.ids)), max_size=30))
    spelled = speller.decode_with_offsets(ids)
    assert len(spelled.offsets) == len(ids)
    assert spelled.offsets == sorted(spelled.offsets)
    assert {i for start, end in spelled.offsets for i in range(start, end)} == set(
        range(len(spelled.text))
    )


@pytest.mark.parametrize("family", ["t5", "bloom"])
@given(data=st.data())
def test_the_text_is_what_the_tokenizer_decodes(policies, family, data):
    family = policies(family).family
    ids = data.draw(st.lists(st.sampled_from(sorted(family.detokenizer.ids)), max_size=30))
    decoded = family.tokenizer.decode(
        ids, skip_special_tokens=True, clean_up_tokenization_spaces=False
    )
    assert family.detokenizer.decode_with_offsets(ids).text == decoded.strip()


@KINDS
@given(data=st.data())
def test_a_span_marks_all_of_its_words_tokens_and_no_others(policies, family, data):
    policy = policies(family)
    words = data.draw(
        st.lists(
            st.sampled_from(WORDS if family in ("t5", "marian") else ANY_SCRIPT),
            min_size=1,
            max_size=6,
        )
    )
    chosen, severity = (
        data.draw(st.integers(0, len(words) - 1)),
        data.draw(st.sampled_from(SEVERITIES)),
    )
    space = "" if family in ("t5", "marian") else " "
    pieces = [
        policy.family.tokenizer(text_target=space + word, add_special_tokens=False).input_ids
        for word in words
    ]
    spelled = policy.decode_with_offsets([token for piece in pieces for token in piece])
    assert spelled.text == " ".join(words)

    # Any one character of the word, as an annotator with another tokenizer might give it.
    start = len("".join(word + " " for word in words[:chosen])) + data.draw(
        st.integers(0, len(words[chosen]) - 1)
    )
    found = token_severities(
        spelled.text, spelled.offsets, Annotation((Span(start, start + 1, severity),))
    )
    assert found == [
        severity if index == chosen else None for index, piece in enumerate(pieces) for _ in piece
    ]


@pytest.mark.parametrize(
    "family", [*REAL_VOCABULARIES, "nllb", "m2m100", "marian_separate", "gemma"]
)
def test_the_news_in_five_languages_is_spelled_as_the_tokenizer_decodes_it(tiny, test_data, family):
    tokenizer = AutoTokenizer.from_pretrained(tiny(family))
    files = sorted((test_data / "parallel/ntrex").glob("newstest*.txt"))
    lines = [line for file in files for line in file.read_text().splitlines()]
    assert len(lines) == 5 * 1997
    lines = [*lines[:: 1 if family in REAL_VOCABULARIES else 10], "Ġurnata fil-Ċentru"]
    side = "text_target" if family == "marian_separate" else "text"
    encoded = tokenizer(**{side: lines}, add_special_tokens=False, verbose=False).input_ids
    decoded = tokenizer.decode(
        encoded, skip_special_tokens=True, clean_up_tokenization_spaces=False
    )
    speller = Detokenizer(tokenizer)
    for ids, own in zip(encoded, decoded, strict=True):
        spelled = speller.decode_with_offsets(ids)
        assert spelled.text == own.strip()
        # Each token's range holds its text, or for part of a character that whole character.
        for token, (start, end) in zip(ids, spelled.offsets, strict=True):
            assert speller.bytes_of(token).strip() in spelled.text[start:end].encode()


def test_a_tokenizer_whose_pieces_cannot_be_placed_is_refused():
    with pytest.raises(InputError, match="a ByT5Tokenizer, is not SentencePiece"):
        Detokenizer(ByT5Tokenizer())
