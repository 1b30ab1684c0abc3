"""Marks a translation's errors by aligning it with its reference. It needs no model.

It cannot tell a good paraphrase from a mistake: any other wording counts as an error.
"""

from collections.abc import Sequence

from rapidfuzz import fuzz
from rapidfuzz.distance import Indel

from mtcore.core.segments import MQM_PENALTY, Annotation, Omission, Segment, Severity, Span, worst
from mtcore.core.text import TextToken, split
from mtcore.metrics.base import CorpusScore, Metric

_NEAR_MISS = 70  # similarity of spelling, out of 100, as of `kleine` and `kleinen`
# How bad it is to add, change or drop a unit of each kind.
_SEVERITY: dict[str, Severity] = {
    "placeholder": "critical",
    "number": "critical",
    "word": "major",
    "punctuation": "minor",
}


class ReferenceSpans(Metric):
    name = "reference_spans"
    marks_omissions = True
    title = "Reference spans"
    licence = "part of Errata"
    scale = 100

    def annotate(self, segments: Sequence[Segment], texts: Sequence[str]) -> list[Annotation]:
        return [_best(*pair)[1] for pair in zip(segments, texts, strict=True)]

    def score_sentences(self, segments: Sequence[Segment], texts: Sequence[str]) -> list[float]:
        return [_best(*pair)[0] for pair in zip(segments, texts, strict=True)]

    def score_corpus(self, segments: Sequence[Segment], texts: Sequence[str]) -> CorpusScore:
        scores = self.score_sentences(segments, texts)
        references = max(len(segment.references) for segment in segments)
        return CorpusScore.mean(scores, f"nrefs:{references}|rules:1")


def _best(segment: Segment, text: str) -> tuple[float, Annotation]:
    marked = (_mark(segment.source, reference, text) for reference in segment.references)
    return max(marked, key=lambda pair: pair[0])


def _mark(source: str, reference: str, text: str) -> tuple[float, Annotation]:
    """The annotation, and a score: 100 less MQM points per unit, so that all-major is 0."""
    units, wanted = split(text), split(reference)
    gaps = _gaps(units, wanted)
    wrong = [index for extra, _, _ in gaps for index in extra]
    unmatched = [index for _, missing, _ in gaps for index in missing]

    # A moved or misspelt unit is a minor error, and accounts for its unit in the reference.
    severities: dict[int, Severity] = {}
    source_units = split(source)
    for least in (100, _NEAR_MISS):
        for index in [index for index in wrong if index not in severities]:
            likeness = {other: _likeness(units[index], wanted[other]) for other in unmatched}
            match = max(likeness, key=likeness.__getitem__, default=None)
            if match is not None and likeness[match] >= least:
                unmatched.remove(match)
                severities[index] = "minor"
    if _numbers_swapped(units, wanted, source_units):
        severities.update(
            {index: "critical" for index in severities if units[index].kind == "number"}
        )

    # A number taken over from the source is not changed, though the reference words it otherwise.
    carried = {unit.value for unit in source_units} - {unit.value for unit in wanted}
    omitted: list[tuple[int, TextToken]] = []
    for extra, missing, at in gaps:
        replacements = [index for index in extra if index not in severities]
        for index in replacements:
            unit = units[index]
            kept = unit.kind == "number" and unit.value in carried
            severities[index] = "major" if kept else _SEVERITY[unit.kind]
        lost = [wanted[index] for index in missing if index in unmatched]
        omitted += [
            (at, unit) for unit in _not_replaced(lost, [units[i] for i in replacements], carried)
        ]

    found = [*severities.values(), *(_SEVERITY[unit.kind] for _, unit in omitted)]
    points = sum(MQM_PENALTY[severity] for severity in found)
    most = MQM_PENALTY["major"] * max(len(units) + len(omitted), 1)
    score = 100 * max(0, 1 - points / most) if units else 0.0
    return score, Annotation(_spans(units, severities), _omissions(reference, omitted))


def _gaps(units: list[TextToken], wanted: list[TextToken]) -> list[tuple[range, range, int]]:
    """Between runs of equal units: the extra ones, the missing ones, and the offset there."""
    gaps = []
    i = j = 0
    texts = ([unit.text for unit in side] for side in (units, wanted))
    for block in Indel.opcodes(*texts).as_matching_blocks():
        if (i, j) != (block.a, block.b):
            at = units[block.a - 1].end if block.a else 0
            gaps.append((range(i, block.a), range(j, block.b), at))
        i, j = block.a + block.size, block.b + block.size
    return gaps


def _likeness(unit: TextToken, other: TextToken) -> float:
    if unit.kind != other.kind:
        return 0
    if unit.kind == "word":
        return fuzz.ratio(unit.value, other.value)
    return 100 * (unit.value == other.value)


def _numbers_swapped(
    units: list[TextToken], wanted: list[TextToken], source: list[TextToken]
) -> bool:
    """The right numbers, in neither the reference's order nor the source's: "from 5 to 3"."""
    have, want, given = (
        [unit.value for unit in side if unit.kind == "number"] for side in (units, wanted, source)
    )
    return sorted(have) == sorted(want) and have not in (want, given)


def _not_replaced(
    lost: list[TextToken], replacements: list[TextToken], carried: set[str]
) -> list[TextToken]:
    """A wrong unit stands in for one lost unit of its kind, so one mistake is not counted twice."""
    left = list(lost)
    for replacement in replacements:
        kinds = [replacement.kind, "word"] if replacement.value in carried else [replacement.kind]
        stands_for = [unit for kind in kinds for unit in left if unit.kind == kind]
        if stands_for:
            left.remove(stands_for[0])
    return left


def _spans(units: list[TextToken], severities: dict[int, Severity]) -> tuple[Span, ...]:
    spans: list[Span] = []
    for index, severity in sorted(severities.items()):
        start = spans.pop().start if severities.get(index - 1) == severity else units[index].start
        spans.append(Span(start, units[index].end, severity))
    return tuple(spans)


def _omissions(reference: str, omitted: list[tuple[int, TextToken]]) -> tuple[Omission, ...]:
    """Neighbouring lost units make one omission."""
    runs: list[tuple[int, list[TextToken]]] = []
    for at, unit in omitted:
        if runs and runs[-1][0] == at and not reference[runs[-1][1][-1].end : unit.start].strip():
            runs[-1][1].append(unit)
        else:
            runs.append((at, [unit]))
    return tuple(
        Omission(
            at,
            reference[run[0].start : run[-1].end],
            worst(*(_SEVERITY[unit.kind] for unit in run)) or "minor",
        )
        for at, run in runs
    )
