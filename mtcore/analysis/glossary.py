"""Whether translations use a glossary's terms."""

from collections import Counter, defaultdict
from collections.abc import Iterable

import regex
from pydantic import BaseModel

from mtcore.core.segments import Segment
from mtcore.core.text import LETTER


class TermUse(BaseModel):
    due: int
    """Times that a source has a term."""
    missed: dict[str, int]
    """By term, the times that the translation has none of its targets."""


def check_terms(glossary: Iterable[Segment], translations: Iterable[tuple[str, str]]) -> TermUse:
    """A term is whole words of the source. Its target may be inflected or part of a compound."""
    targets: dict[str, list[str]] = defaultdict(list)
    for entry in glossary:
        targets[entry.source.casefold()] += [target.casefold() for target in entry.references]
    term = regex.compile(
        rf"(?<!{LETTER}(?={LETTER}))\L<terms>(?!(?<={LETTER}){LETTER})",
        regex.V1,
        terms=list(targets),
    )
    due, missed = 0, Counter[str]()
    for source, text in translations:
        found = set(term.findall(source.casefold()))
        due += len(found)
        missed.update(
            name for name in found if not any(t in text.casefold() for t in targets[name])
        )
    return TermUse(due=due, missed=dict(missed.most_common()))
