"""The checks find the same numbers and placeholders as the tokeniser in `mtcore.core.text`."""

import pytest

from mtcore.core.text import normalized_numbers, remove_placeholders, tokenize


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ("1,200 or 1.200 or 1 200", ["1200"] * 3),
        ("1,234.5 and 1.234,5", ["1234.5"] * 2),
        ("At 14:45 on day ١٢", ["14.45", "12"]),
    ],
)
def test_numbers_are_normalised_as_in_tokens(text, numbers):
    assert normalized_numbers(text) == numbers
    assert [token.value for token in tokenize(text) if token.kind == "number"] == numbers


def test_a_digit_from_a_recent_unicode_version_has_a_value():
    [token] = tokenize("\U00011f51")  # The Kawi digit one, from Unicode 15.
    assert token.value in ("1", token.text)


@pytest.mark.parametrize(
    "placeholder",
    ["%s", "%1$d", "%(name)s", "{{ name }}", "${name}", "<b>", "https://a.example", "a@b.example"],
)
def test_every_placeholder_token_is_removed(placeholder):
    assert [token.kind for token in tokenize(placeholder)] == ["placeholder"]
    assert remove_placeholders(f"See {placeholder} now").split() == ["See", "now"]
