"""Marks a translation's errors by aligning it with its reference. It needs no model.

It cannot tell a good paraphrase from a mistake: any other wording counts as an error.
"""

import re
from collections import defaultdict, deque
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from rapidfuzz import fuzz, process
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

_SIMILAR = 70  # a similarity of spelling, from 0 to 100; for example, `kleine` and `kleinen`
# A loop is a phrase of up to 32 tokens that occurs four or more times in a row. In the text that
# this pattern reads, each character stands for one token.
_LOOP = re.compile(r"(.{1,32}?)(\1{3,})", re.DOTALL)
_MIN_LOOP_TOKENS = 16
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
        return CorpusScore.from_mean(scores, f"nrefs:{reference_count}|rules:2")


class _Comparison(NamedTuple):
    score: float  # 100 for no errors, and 0 if every token is a major error
    annotation: Annotation


class _Difference(NamedTuple):
    """The tokens between two aligned runs of equal tokens."""

    extra: list[int]  # indices of tokens that only the translation has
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
    # A loop is an error of its own. If it were aligned, its tokens would hide omissions.
    looped = _find_loops(tokens, reference_tokens)
    aligned = [index for index in range(len(tokens)) if index not in looped]
    differences = _align(tokens, aligned, reference_tokens)
    extra = [index for difference in differences for index in difference.extra]
    unmatched = {
        index: reference_tokens[index] for difference in differences for index in difference.missing
    }

    # A moved or misspelt token is a minor error, and its reference token is not an omission.
    severities: dict[int, Severity] = {}  # by index in `tokens`
    for find_matches in (_match_identical, _match_similar):
        candidates = {index: tokens[index] for index in extra if index not in severities}
        for index, reference_index in find_matches(candidates, unmatched).items():
            del unmatched[reference_index]
            severities[index] = "minor"
    if _numbers_are_swapped([tokens[index] for index in aligned], reference_tokens, source_tokens):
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

    severities |= {index: _SEVERITY_BY_KIND[tokens[index].kind] for index in looped}
    errors = [*severities.values(), *(_SEVERITY_BY_KIND[token.kind] for _, token in omitted)]
    penalty = sum(MQM_PENALTY[severity] for severity in errors)
    all_major_penalty = MQM_PENALTY["major"] * max(len(tokens) + len(omitted), 1)
    score = 100 * max(0, 1 - penalty / all_major_penalty) if tokens else 0.0
    spans = _join_spans(tokens, severities, looped)
    return _Comparison(score, Annotation(spans, _join_omissions(reference, omitted)))


def _find_loops(tokens: list[TextToken], reference_tokens: list[TextToken]) -> set[int]:
    """The indices of the tokens that repeat a phrase many times, unless the reference does so."""
    if len(tokens) - len({token.text for token in tokens}) < _MIN_LOOP_TOKENS:
        return set()
    symbols: dict[str, str] = {}
    text, reference = (
        "".join(symbols.setdefault(token.text, chr(len(symbols))) for token in side)
        for side in (tokens, reference_tokens)
    )
    return {
        index
        for loop in _LOOP.finditer(text)
        if len(loop[2]) >= _MIN_LOOP_TOKENS and loop[1] * 3 not in reference
        for index in range(*loop.span(2))
    }


def _align(
    tokens: list[TextToken], indices: list[int], reference_tokens: list[TextToken]
) -> list[_Difference]:
    """Align the tokens at `indices` by longest common subsequence, and return what differs."""
    opcodes = Indel.opcodes(
        [tokens[index].text for index in indices], [token.text for token in reference_tokens]
    )
    differences = []
    position = reference_position = 0
    for block in opcodes.as_matching_blocks():
        if (position, reference_position) != (block.a, block.b):
            offset = tokens[indices[block.a - 1]].end if block.a else 0
            differences.append(
                _Difference(indices[position : block.a], range(reference_position, block.b), offset)
            )
        position, reference_position = block.a + block.size, block.b + block.size
    return differences


def _match_identical(extra: dict[int, TextToken], missing: dict[int, TextToken]) -> dict[int, int]:
    """For each extra token, the first missing token that has the same value and is still free."""
    free: dict[tuple[str, str], deque[int]] = defaultdict(deque)
    for index, token in missing.items():
        free[token.kind, token.value].append(index)
    return {
        index: same.popleft()
        for index, token in extra.items()
        if (same := free.get((token.kind, token.value)))
    }


def _match_similar(extra: dict[int, TextToken], missing: dict[int, TextToken]) -> dict[int, int]:
    """For each extra word, the most similar missing word that is still free, if it is similar."""
    # One character is never similar to another word, and Chinese text has thousands of them.
    words, free = (
        {
            index: value
            for index, token in side.items()
            if token.kind == "word" and len(value := token.value) > 1
        }
        for side in (extra, missing)
    )
    matches = {}
    for index, word in words.items():
        # The cut-off only saves time. It is lower, because it rounds differently from the score.
        best = process.extractOne(word, free, scorer=fuzz.ratio, score_cutoff=_SIMILAR - 1)
        if best and best[1] >= _SIMILAR:
            matches[index] = best[2]
            del free[best[2]]
    return matches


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
    remaining: dict[str, deque[TextToken]] = defaultdict(deque)  # by kind
    for token in missing:
        remaining[token.kind].append(token)
    for wrong_token in wrong_tokens:
        if remaining[wrong_token.kind]:
            remaining[wrong_token.kind].popleft()
        elif wrong_token.value in source_only_values and remaining["word"]:
            remaining["word"].popleft()  # "2" may replace the reference's "zwei"
    return sorted(chain(*remaining.values()), key=lambda token: token.start)


def _join_spans(
    tokens: list[TextToken], severities: dict[int, Severity], looped: set[int]
) -> tuple[Span, ...]:
    """Join neighbouring tokens of the same severity into one span. A loop joins no other error."""
    spans: list[Span] = []
    for index, severity in sorted(severities.items()):
        is_loop_edge = (index in looped) != (index - 1 in looped)
        continues = severities.get(index - 1) == severity and not is_loop_edge
        start = spans.pop().start if continues else tokens[index].start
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
