"""Checks whether translations use the terms of a glossary."""

from collections import Counter, defaultdict
from collections.abc import Iterable

import regex
from pydantic import BaseModel

from mtcore.core.segments import Segment
from mtcore.core.text import SPACED_LETTER


class TermUse(BaseModel):
    due: int
    """The number of times that a source contains a term. A term counts once in each source."""
    missed: dict[str, int]
    """For each term, the number of translations that contain none of its target terms."""


def check_terms(glossary: Iterable[Segment], translations: Iterable[tuple[str, str]]) -> TermUse:
    """`translations` are pairs of a source and its translation. Case is ignored.

    A source term must match whole words. A target term may match part of a word, because it may be
    inflected or be part of a compound.
    """
    target_terms: dict[str, list[str]] = defaultdict(list)
    for entry in glossary:
        target_terms[entry.source.casefold()] += [target.casefold() for target in entry.references]
    term_pattern = regex.compile(
        rf"(?<!{SPACED_LETTER}(?={SPACED_LETTER}))\L<terms>(?!(?<={SPACED_LETTER}){SPACED_LETTER})",
        regex.V1,
        terms=list(target_terms),
    )
    term_count = 0
    missed = Counter[str]()
    for source, text in translations:
        source_terms = set(term_pattern.findall(source.casefold()))
        term_count += len(source_terms)
        missed.update(
            term
            for term in source_terms
            if not any(target in text.casefold() for target in target_terms[term])
        )
    return TermUse(due=term_count, missed=dict(missed.most_common()))
