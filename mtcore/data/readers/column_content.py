"""Judges from its cells whether a column of a table holds sources or translations."""

import re
from collections.abc import Sequence
from statistics import median

from rapidfuzz.fuzz import ratio

from mtcore.data.language_id import wrong_language
from mtcore.data.readers.keys import is_key

Sample = Sequence[Sequence[str]]  # The cells of the first rows below the header.

_DATE_WITH_MONTH_NAME = re.compile(r"(\d\d?\.? \w{3,9}\.?|\w{3,9}\.? \d\d?,) \d{4}[ ,\d:APM]*")
_MAX_JUDGED_CHARACTERS = 500
_MIN_DATA_FRACTION = 0.8
_MAX_LABEL_BYTES = 30
# A translation is seldom this many times longer than its source, in bytes, or more varied.
_MAX_LENGTH_RATIO = 4
_MAX_VARIETY_RATIO = 2.5
_MIN_CORRECTION_SIMILARITY = 40  # Out of 100. Remarks on a translation score about 20.


def column_texts(sample: Sample, index: int) -> list[str]:
    """The column's cells that are not blank."""
    cells = (row[index].strip() for row in sample if index < len(row))
    return [cell[:_MAX_JUDGED_CHARACTERS] for cell in cells if cell]


def is_data(text: str) -> bool:
    """Whether a cell holds a number, a date, an identifier or a web address."""
    if not any(map(str.isalpha, text)) or _DATE_WITH_MONTH_NAME.fullmatch(text):
        return True
    is_one_word = text.isascii() and " " not in text
    return is_one_word and (any(map(str.isdigit, text)) or "://" in text or is_key(text))


def are_data(texts: Sequence[str]) -> bool:
    return bool(texts) and sum(map(is_data, texts)) >= _MIN_DATA_FRACTION * len(texts)


def are_data_beside(texts: Sequence[str], other_side: Sequence[str]) -> bool:
    """Whether only `texts` are data. If both sides are, they may be a list of localised numbers."""
    return are_data(texts) and sum(map(is_data, other_side)) < len(other_side) / 2


def are_labels_beside(texts: Sequence[str], other_side: Sequence[str]) -> bool:
    """Whether `texts` are too short or too repetitive to be one side of the pairs."""
    if not texts or not other_side:
        return False
    length, other_length = (
        median(len(text.encode()) for text in side) for side in (texts, other_side)
    )
    is_short = other_length > max(_MAX_LENGTH_RATIO * length, _MAX_LABEL_BYTES)
    is_repetitive = len(set(other_side[: len(texts)])) > _MAX_VARIETY_RATIO * len(set(texts))
    return length <= _MAX_LABEL_BYTES and (is_short or is_repetitive)


def are_in_another_language(texts: Sequence[str], other_side: Sequence[str], language: str) -> bool:
    """Copies of the other side do not count: they are untranslated rows of the right column."""
    copies = set(other_side)
    foreign_count = sum(wrong_language([text for text in texts if text not in copies], language))
    return foreign_count > max(len(texts) / 2, 2)


def are_translations(texts: Sequence[str], source_language: str, target_language: str) -> bool:
    """Whether many texts are clearly not in the source language, and may be in the target's."""
    verdicts = (wrong_language(texts, language) for language in (source_language, target_language))
    count = sum(
        not_source and not not_target for not_source, not_target in zip(*verdicts, strict=True)
    )
    return count > len(texts) / 5


def are_corrections(sample: Sample, draft: int, correction: int) -> bool:
    """Whether the cells of `correction` resemble the cells of `draft` beside them."""
    similarities = [
        ratio(*texts)
        for row in sample
        if len(texts := column_texts([row], draft) + column_texts([row], correction)) == 2
    ]
    return not similarities or median(similarities) >= _MIN_CORRECTION_SIMILARITY
