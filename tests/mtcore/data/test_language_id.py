"""Detecting text in the wrong language."""

import pytest

from mtcore.data.language_id import wrong_language

TEXTS = {
    "en": "The train to the airport leaves every ten minutes.",
    "de-CH": "Der Zug zum Flughafen fährt alle zehn Minuten ab.",
    "zho_Hant": "開往機場的火車每十分鐘就會發出一班。",
    "he": "הרכבת לשדה התעופה יוצאת כל עשר דקות.",
    "nb": "Toget til flyplassen går hvert tiende minutt hele dagen.",
}


@pytest.mark.parametrize("expected", TEXTS)
def test_only_texts_in_other_languages_are_flagged(expected):
    assert wrong_language(list(TEXTS.values()), expected) == [code != expected for code in TEXTS]


def test_unclear_texts_and_unknown_languages_are_never_flagged():
    unclear_texts = ["", "Thank you", "12345 " * 20, "\0\x85\ufffe\ud800" * 20]
    unclear_texts += [
        "Zur Royal Academy of Dramatic Art in New York.",
        "https://example.org/the/long/way",
    ]
    assert not any(wrong_language(unclear_texts, "de"))
    for unknown in ("liv", "hi-Latn"):  # Livonian, and Hindi in Latin letters
        assert wrong_language([TEXTS["en"]], unknown) == [False]
