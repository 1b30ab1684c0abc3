"""Marks a translation's errors by aligning it with its reference. It needs no model.

It cannot tell a good paraphrase from a mistake: any other wording counts as an error.
"""

from collections.abc import Sequence
from typing import NamedTuple

from rapidfuzz import fuzz
from rapidfuzz.distance import Indel

from mtcore.core.segments import (
    MQM_PENALTY,
    Annotation,
    Omission,
    Segment,
    Severity,
    Span,
    worst_severity,
)
from mtcore.core.text import TextToken, tokenize
from mtcore.metrics.base import CorpusScore, Metric

# Similarities of spelling, from 0 to 100.
_IDENTICAL = 100
_SIMILAR = 70  # for example, `kleine` and `kleinen`
# The severity of adding, changing or dropping a token of each kind.
_SEVERITY_BY_KIND: dict[str, Severity] = {
    "placeholder": "critical",
    "number": "critical",
    "word": "major",
    "punctuation": "minor",
}


class ReferenceSpans(Metric):
    name = "reference_spans"
    title = "Reference spans"
    licence = "part of Errata"
    marks_omissions = True
    scale = 100

    def annotate(self, segments: Sequence[Segment], texts: Sequence[str]) -> list[Annotation]:
        return [
            _compare_with_closest_reference(segment, text).annotation
            for segment, text in zip(segments, texts, strict=True)
        ]

    def score_sentences(self, segments: Sequence[Segment], texts: Sequence[str]) -> list[float]:
        return [
            _compare_with_closest_reference(segment, text).score
            for segment, text in zip(segments, texts, strict=True)
        ]

    def score_corpus(self, segments: Sequence[Segment], texts: Sequence[str]) -> CorpusScore:
        scores = self.score_sentences(segments, texts)
        reference_count = max(len(segment.references) for segment in segments)
        return CorpusScore.from_mean(scores, f"nrefs:{reference_count}|rules:1")


class _Comparison(NamedTuple):
    score: float  # 100 for no errors, and 0 if every token is a major error
    annotation: Annotation


class _Difference(NamedTuple):
    """The tokens between two aligned runs of equal tokens."""

    extra: range  # indices of tokens that only the translation has
    missing: range  # indices of tokens that only the reference has
    offset: int  # where in the translation the missing tokens belong


class _OmittedToken(NamedTuple):
    offset: int  # where in the translation it belongs
    token: TextToken  # a token of the reference


def _compare_with_closest_reference(segment: Segment, text: str) -> _Comparison:
    comparisons = (_compare(segment.source, reference, text) for reference in segment.references)
    return max(comparisons, key=lambda comparison: comparison.score)


def _compare(source: str, reference: str, text: str) -> _Comparison:
    source_tokens, reference_tokens, tokens = tokenize(source), tokenize(reference), tokenize(text)
    differences = _align(tokens, reference_tokens)
    extra = [index for difference in differences for index in difference.extra]
    unmatched = [index for difference in differences for index in difference.missing]

    # A moved or misspelt token is a minor error, and its reference token is not an omission.
    severities: dict[int, Severity] = {}  # by index in `tokens`
    for min_similarity in (_IDENTICAL, _SIMILAR):
        for index in [index for index in extra if index not in severities]:
            similarities = {
                candidate: _similarity(tokens[index], reference_tokens[candidate])
                for candidate in unmatched
            }
            match = max(similarities, key=similarities.__getitem__, default=None)
            if match is not None and similarities[match] >= min_similarity:
                unmatched.remove(match)
                severities[index] = "minor"
    if _numbers_are_swapped(tokens, reference_tokens, source_tokens):
        severities.update(
            {index: "critical" for index in severities if tokens[index].kind == "number"}
        )

    # The other extra tokens are wrong. A number that is copied from the source is only a major
    # error, because the reference may write the same number as a word.
    source_only_values = {token.value for token in source_tokens}
    source_only_values -= {token.value for token in reference_tokens}
    omitted: list[_OmittedToken] = []
    for difference in differences:
        wrong_tokens = []
        for index in difference.extra:
            if index not in severities:
                token = tokens[index]
                is_copied_number = token.kind == "number" and token.value in source_only_values
                severities[index] = "major" if is_copied_number else _SEVERITY_BY_KIND[token.kind]
                wrong_tokens.append(token)
        missing = [reference_tokens[index] for index in difference.missing if index in unmatched]
        omitted += [
            _OmittedToken(difference.offset, token)
            for token in _drop_substituted(missing, wrong_tokens, source_only_values)
        ]

    errors = [*severities.values(), *(_SEVERITY_BY_KIND[token.kind] for _, token in omitted)]
    penalty = sum(MQM_PENALTY[severity] for severity in errors)
    all_major_penalty = MQM_PENALTY["major"] * max(len(tokens) + len(omitted), 1)
    score = 100 * max(0, 1 - penalty / all_major_penalty) if tokens else 0.0
    annotation = Annotation(_join_spans(tokens, severities), _join_omissions(reference, omitted))
    return _Comparison(score, annotation)


def _align(tokens: list[TextToken], reference_tokens: list[TextToken]) -> list[_Difference]:
    """Align the two by their longest common subsequence, and return the parts that differ."""
    opcodes = Indel.opcodes(
        [token.text for token in tokens], [token.text for token in reference_tokens]
    )
    differences = []
    position = reference_position = 0
    for block in opcodes.as_matching_blocks():
        if (position, reference_position) != (block.a, block.b):
            offset = tokens[block.a - 1].end if block.a else 0
            differences.append(
                _Difference(range(position, block.a), range(reference_position, block.b), offset)
            )
        position, reference_position = block.a + block.size, block.b + block.size
    return differences


def _similarity(token: TextToken, other: TextToken) -> float:
    if token.kind != other.kind:
        return 0
    if token.kind == "word":
        return fuzz.ratio(token.value, other.value)
    return _IDENTICAL if token.value == other.value else 0


def _numbers_are_swapped(
    tokens: list[TextToken], reference_tokens: list[TextToken], source_tokens: list[TextToken]
) -> bool:
    """Whether the numbers are right, but their order differs from the reference and the source."""
    numbers, reference_numbers, source_numbers = (
        [token.value for token in side if token.kind == "number"]
        for side in (tokens, reference_tokens, source_tokens)
    )
    has_same_numbers = sorted(numbers) == sorted(reference_numbers)
    return has_same_numbers and numbers not in (reference_numbers, source_numbers)


def _drop_substituted(
    missing: list[TextToken], wrong_tokens: list[TextToken], source_only_values: set[str]
) -> list[TextToken]:
    """Drop one missing token of the same kind for each wrong token, so a mistake counts once."""
    remaining = list(missing)
    for wrong_token in wrong_tokens:
        token_kinds = [wrong_token.kind]
        if wrong_token.value in source_only_values:  # "2" may replace the reference's "zwei"
            token_kinds.append("word")
        candidates = [
            token for token_kind in token_kinds for token in remaining if token.kind == token_kind
        ]
        if candidates:
            remaining.remove(candidates[0])
    return remaining


def _join_spans(tokens: list[TextToken], severities: dict[int, Severity]) -> tuple[Span, ...]:
    """Join neighbouring tokens of the same severity into one span."""
    spans: list[Span] = []
    for index, severity in sorted(severities.items()):
        start = spans.pop().start if severities.get(index - 1) == severity else tokens[index].start
        spans.append(Span(start, tokens[index].end, severity))
    return tuple(spans)


def _join_omissions(reference: str, omitted: list[_OmittedToken]) -> tuple[Omission, ...]:
    """Join omitted tokens that are neighbours in the reference into one omission."""
    groups: list[list[_OmittedToken]] = []
    for current in omitted:
        previous = groups[-1][-1] if groups else None
        if (
            previous
            and previous.offset == current.offset
            and not reference[previous.token.end : current.token.start].strip()
        ):
            groups[-1].append(current)
        else:
            groups.append([current])
    return tuple(
        Omission(
            group[0].offset,
            reference[group[0].token.start : group[-1].token.end],
            worst_severity(*(_SEVERITY_BY_KIND[token.kind] for _, token in group)) or "minor",
        )
        for group in groups
    )
