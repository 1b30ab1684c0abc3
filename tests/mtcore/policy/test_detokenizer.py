"""Decoded text and token offsets, for SentencePiece, byte-level BPE and byte fallback."""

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

for_each_tokenizer_type = pytest.mark.parametrize("family", ["t5", "marian", "bloom", "gemma"])
WORDS = ["Wir", "Krankenhaus", "Vogel", "grüne", "Tische", "quäl", "72"]
WORDS_IN_MANY_SCRIPTS = [*WORDS, "😀", "مرحبا", "园", "č"]


@pytest.fixture(scope="module")
def cached_policy_of(load_test_policy):
    return cache(load_test_policy)


@for_each_tokenizer_type
@given(data=st.data())
def test_any_ids_get_ordered_offsets_that_cover_the_text(cached_policy_of, family, data):
    detokenizer = cached_policy_of(family).family.detokenizer
    ids = data.draw(st.lists(st.sampled_from(sorted(detokenizer.ids)), max_size=30))
    decoded = detokenizer.decode_with_offsets(ids)
    assert len(decoded.offsets) == len(ids)
    assert decoded.offsets == sorted(decoded.offsets)
    assert {i for start, end in decoded.offsets for i in range(start, end)} == set(
        range(len(decoded.text))
    )


@pytest.mark.parametrize("family", ["t5", "bloom"])
@given(data=st.data())
def test_the_text_is_what_the_tokenizer_decodes(cached_policy_of, family, data):
    family = cached_policy_of(family).family
    ids = data.draw(st.lists(st.sampled_from(sorted(family.detokenizer.ids)), max_size=30))
    expected = family.tokenizer.decode(
        ids, skip_special_tokens=True, clean_up_tokenization_spaces=False
    )
    assert family.detokenizer.decode_with_offsets(ids).text == expected.strip()


@for_each_tokenizer_type
@given(data=st.data())
def test_a_span_marks_all_of_its_words_tokens_and_no_others(cached_policy_of, family, data):
    policy = cached_policy_of(family)
    words = data.draw(
        st.lists(
            st.sampled_from(WORDS if family in ("t5", "marian") else WORDS_IN_MANY_SCRIPTS),
            min_size=1,
            max_size=6,
        )
    )
    marked_index = data.draw(st.integers(0, len(words) - 1))
    severity = data.draw(st.sampled_from(SEVERITIES))
    space = "" if family in ("t5", "marian") else " "
    ids_by_word = [
        policy.family.tokenizer(text_target=space + word, add_special_tokens=False).input_ids
        for word in words
    ]
    decoded = policy.decode_with_offsets([token for word_ids in ids_by_word for token in word_ids])
    assert decoded.text == " ".join(words)

    # The span is any one character of the word, as an annotator with another tokenizer may give.
    word_start = sum(len(word) + 1 for word in words[:marked_index])
    start = word_start + data.draw(st.integers(0, len(words[marked_index]) - 1))
    annotation = Annotation((Span(start, start + 1, severity),))
    assert token_severities(decoded.text, decoded.offsets, annotation) == [
        severity if index == marked_index else None
        for index, word_ids in enumerate(ids_by_word)
        for _ in word_ids
    ]


@pytest.mark.parametrize(
    "family", [*REAL_VOCABULARIES, "nllb", "m2m100", "marian_separate", "gemma"]
)
def test_the_news_in_five_languages_decodes_to_the_same_text_as_in_the_tokenizer(
    tiny, test_data, family
):
    tokenizer = AutoTokenizer.from_pretrained(tiny(family))
    files = sorted((test_data / "parallel/ntrex").glob("newstest*.txt"))
    lines = [line for file in files for line in file.read_text().splitlines()]
    assert len(lines) == 5 * 1997
    lines = [*lines[:: 1 if family in REAL_VOCABULARIES else 10], "Ġurnata fil-Ċentru"]
    side = "text_target" if family == "marian_separate" else "text"
    encoded = tokenizer(**{side: lines}, add_special_tokens=False, verbose=False).input_ids
    expected_texts = tokenizer.decode(
        encoded, skip_special_tokens=True, clean_up_tokenization_spaces=False
    )
    detokenizer = Detokenizer(tokenizer)
    for ids, expected in zip(encoded, expected_texts, strict=True):
        decoded = detokenizer.decode_with_offsets(ids)
        assert decoded.text == expected.strip()
        # A token's offsets cover its text. For part of a character, they cover that character.
        for token, (start, end) in zip(ids, decoded.offsets, strict=True):
            assert detokenizer.token_bytes(token).strip() in decoded.text[start:end].encode()


def test_a_tokenizer_of_an_unsupported_type_is_refused():
    with pytest.raises(InputError, match="a ByT5Tokenizer, is not SentencePiece"):
        Detokenizer(ByT5Tokenizer())
