"""Prepares a source and its reference for training, as the model will see text when translating."""

from collections.abc import Iterator
from dataclasses import replace

from mtcore.processing.preprocess import Preprocessor
from mtcore.processing.sentences import Unit
from mtcore.processing.template import IcuBranch, Placeholder, Sentence, Template

# A sentence pair's length ratio may differ from its segment's by this factor.
_MAX_RATIO_CHANGE = 1.7
_LENGTH_SMOOTHING = 15  # characters, because the ratio of two short sentences says little
_FALLBACK_UNITS: dict[Unit, tuple[Unit, ...]] = {
    "sentence": ("sentence", "line"),
    "line": ("line",),
    "segment": (),
}


def training_pairs(
    preprocessor: Preprocessor, source: str, reference: str, target_language: str
) -> list[tuple[str, str]]:
    """Plain pairs of sentences if the two sides agree, or else of lines, or else one pair.

    A placeholder has the same stand-in on both sides.
    """
    unreadable = {character for character in set(source) if not preprocessor.can_read(character)}
    for_reference = replace(
        preprocessor,
        language=target_language,
        can_read=lambda character: character not in unreadable,
        fits=lambda _: True,
        is_source=False,
    )
    for_source = replace(preprocessor, fits=lambda _: True)
    for unit in (*_FALLBACK_UNITS[preprocessor.unit], "segment"):
        source_template = replace(for_source, unit=unit).template(source)
        reference_template = replace(for_reference, unit=unit).template(reference)
        if _agree(_sentences(source_template), _sentences(reference_template)):
            return list(_pairs(source_template, reference_template))
    return []  # one side has no words


def _sentences(template: Template) -> list[Sentence]:
    return [part for part in template if isinstance(part, Sentence)]


def _agree(sources: list[Sentence], references: list[Sentence]) -> bool:
    if len(sources) != len(references):
        return False
    if len(sources) < 2:
        return True
    ratio = sum(len(item.text) for item in references) / sum(len(item.text) for item in sources)
    for source, reference in zip(sources, references, strict=True):
        expected = ratio * (len(source.text) + _LENGTH_SMOOTHING)
        change = (len(reference.text) + ratio * _LENGTH_SMOOTHING) / expected
        if not 1 / _MAX_RATIO_CHANGE < change < _MAX_RATIO_CHANGE:
            return False
        if _names(source) != _names(reference):
            return False
    return True


def _names(sentence: Sentence) -> list[str]:
    return sorted(placeholder.name for placeholder in sentence.placeholders)


def _pairs(source: Template, reference: Template) -> Iterator[tuple[str, str]]:
    sources, references = _sentences(source), _sentences(reference)
    if _agree(sources, references):
        for source_sentence, reference_sentence in zip(sources, references, strict=True):
            yield from _sentence_pairs(source_sentence, reference_sentence)
    branches = [part for part in reference if isinstance(part, IcuBranch)]
    for branch in (part for part in source if isinstance(part, IcuBranch)):
        # Languages have different plural forms, so only some branches have a counterpart.
        if other := next((item for item in branches if item.selector == branch.selector), None):
            branches.remove(other)
            yield from _pairs(branch.parts, other.parts)


def _sentence_pairs(source: Sentence, reference: Sentence) -> Iterator[tuple[str, str]]:
    unmatched = list(source.placeholders)
    in_reference = []
    nested: list[tuple[str, str]] = []
    for placeholder in reference.placeholders:
        match = next((item for item in unmatched if item.name == placeholder.name), None)
        in_reference.append(
            (placeholder, source.stand_in(match) if match else _literal(placeholder))
        )
        if match:
            unmatched.remove(match)
            nested += _pairs(match.parts, placeholder.parts)
    source_text = _substitute(source.text, [(item, _literal(item)) for item in unmatched])
    reference_text = _substitute(reference.text, in_reference)
    # Capitals cannot be turned back into ordinary case in every language, so such a pair stays.
    if source.in_capitals and reference_text.isupper():
        source_text = source_text.upper()
    yield source_text, reference_text
    yield from nested


def _literal(placeholder: Placeholder) -> str:
    """What to train on for a placeholder that only one side has."""
    return "" if placeholder.name.startswith(("<", "{", "%", "&")) else placeholder.name


def _substitute(text: str, replacements: list[tuple[Placeholder, str]]) -> str:
    for placeholder, replacement in reversed(replacements):
        text = text[: placeholder.start] + replacement + text[placeholder.end :]
    return " ".join(filter(None, text.split(" "))) if replacements else text
