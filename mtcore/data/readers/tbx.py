"""Reads termbases in TBX 2 and 3. Each concept gives one pair, of its preferred terms."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from mtcore.data.readers.base import ImportContext, UnitStream
from mtcore.data.readers.inline_codes import TaggedText
from mtcore.data.readers.language_matching import match_languages
from mtcore.data.readers.multilingual import MultilingualUnit, select_languages
from mtcore.data.readers.whitespace import collapse_whitespace
from mtcore.data.readers.xml_stream import stream_elements

ROOTS = ("martif", "tbx", "TBX")

_CONCEPT_TAGS = {"termEntry", "conceptEntry"}
_LANGUAGE_TAGS = {"langSet", "langSec"}
_TERM_TAGS = {"tig", "ntig", "termSec"}
# The dialects have many names for a term's status, such as administrativeStatus and usageStatus.
_STATUS_NAME = re.compile(r"(status|normativeAuthorization)$", re.I)
_PREFERRED = re.compile(r"preferred|standardized", re.I)
_ADMITTED = re.compile(r"admitted", re.I)
_DEPRECATED = re.compile(r"deprecated|superseded|obsolete|not ?recommended|forbidden", re.I)


def read(context: ImportContext) -> UnitStream:
    lacks_usable_term = False  # For the concept that was read last.

    def read_concepts() -> Iterator[MultilingualUnit]:
        nonlocal lacks_usable_term
        for line, concept, _ in stream_elements(context.file, ROOTS, _CONCEPT_TAGS):
            terms = _best_terms(concept)
            codes = match_languages(context.direction, tuple(terms))
            lacks_usable_term = any(terms[code][1] for code in codes if code)
            yield line, [(code, TaggedText(term)) for code, (term, _) in terms.items()]

    context.notes.append("Each row holds the preferred terms of one concept.")
    for unit in select_languages(context, read_concepts()):
        yield unit._replace(skip_reason="deprecated term") if lacks_usable_term else unit


def _best_terms(concept: Element) -> dict[str, tuple[str, bool]]:
    """For each language, its best term and whether that is deprecated. The first wins a tie."""
    candidates: dict[str, list[tuple[str, str]]] = {}
    for language in concept:
        if language.tag not in _LANGUAGE_TAGS:
            continue
        code = language.get("xml:lang") or language.get("lang", "")
        for section in language:
            term = section.find(".//term") if section.tag in _TERM_TAGS else None
            if term is not None and (text := collapse_whitespace("".join(term.itertext())).strip()):
                candidates.setdefault(code, []).append((text, _status(section)))
    best = {
        code: min(terms, key=lambda term: _status_rank(term[1]))
        for code, terms in candidates.items()
    }
    return {code: (text, bool(_DEPRECATED.search(status))) for code, (text, status) in best.items()}


def _status(section: Element) -> str:
    """A status is named by an element's `type`, or in TBX 3 also by the element's own tag."""
    return " ".join(
        element.text or ""
        for element in section.iter()
        if _STATUS_NAME.search(element.get("type") or element.tag)
    )


def _status_rank(status: str) -> tuple[bool, bool, bool]:
    """Sorts preferred terms first, then those with no status, then admitted and deprecated ones."""
    return (
        bool(_DEPRECATED.search(status)),
        not _PREFERRED.search(status),
        bool(_ADMITTED.search(status)),
    )
