"""Finds an outside system's translation of each segment of a test set.

An import skips the units that it cannot train on, such as an empty translation. Here they are put
back in their places, so that no translation is scored against another segment's reference.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

from mtcore.core.errors import InputError
from mtcore.core.inline_codes import remove_inline_codes
from mtcore.core.segments import Segment
from mtcore.data.corpus import Corpus
from mtcore.data.skipped import Gap, SkippedUnits

# A unit that was skipped for one of these reasons is not a line of the data.
_NOT_DATA = {"above the header", "repeated header", "other languages", "obsolete"}
OLD_IMPORT = (
    "an earlier version imported it, and did not record where its empty translations are; "
    "upload the file again"
)

_Unit = Segment | Gap


@dataclass
class AlignedTranslations:
    texts: list[str]
    """One for each test segment."""
    unreferenced: dict[int, list[str]] = field(default_factory=dict)
    """The system's text on lines whose reference is blank, by the index of the nearest segment."""
    unscored_lines: int = 0
    """The number of lines that have a reference, but that the test set's import skipped."""


def align_translations(test: Corpus, system: Corpus) -> AlignedTranslations:
    """Raises InputError if a translation is missing, or if its place is not certain."""
    if system.is_rated:
        raise InputError(
            "it holds ratings or post-edits; upload the file again, and choose the system's "
            "translations as the target column"
        )
    if system.has_references:
        return AlignedTranslations(_match_by_source(test, system))
    # Pairs whose translations are all empty are imported as sources only.
    if SkippedUnits(system.path).is_plain_text is False and _sources(system) == _sources(test):
        raise InputError("it has only the sources of the test set, and no translations")
    return _match_by_line(test, system)


def _sources(corpus: Corpus) -> set[str]:
    return {segment.source for segment in corpus}


def _units_in_file_order(corpus: Corpus) -> Iterator[_Unit]:
    segments = iter(corpus)
    row = 0
    for gap in SkippedUnits(corpus.path).gaps():
        yield from islice(segments, max(gap.row - row, 0))
        row = max(gap.row, row)
        if gap.reason not in _NOT_DATA:
            yield gap
    yield from segments


def _is_unusable(unit: _Unit) -> bool:
    return isinstance(unit, Gap) and not unit.is_empty


def _translation(unit: _Unit, number: int) -> str:
    if isinstance(unit, Segment):
        return unit.reference or unit.source  # a file of lines is imported as sources
    if unit.is_empty:
        return ""
    raise InputError(
        f"its translation of segment {number:,} of the test set was skipped ({unit.reason}); "
        "correct it or leave it empty, and upload the file again"
    )


def _match_by_source(test: Corpus, system: Corpus) -> list[str]:
    """The translations of a repeated source are taken in order."""
    units = list(_units_in_file_order(system))
    sources = {unit.source for unit in units}
    if SkippedUnits(system.path).is_version_1:
        counts = Counter(unit.source for unit in units)
        if any(isinstance(unit, Gap) and counts[unit.source] > 1 for unit in units):
            raise InputError(OLD_IMPORT)
    is_exact = all(segment.source in sources for segment in test)

    def key(unit: _Unit) -> str:
        # Formats differ in what they keep of a source's white space and inline codes.
        return unit.source if is_exact else " ".join(remove_inline_codes(unit.source).split())

    candidates: dict[str, list[_Unit]] = defaultdict(list)  # for each source, the last unit first
    for unit in reversed(units):
        candidates[key(unit)].append(unit)
    needed = Counter(map(key, test))
    texts: list[str] = []
    for test_unit in _units_in_file_order(test):
        source = key(test_unit)
        remaining = candidates[source]
        if isinstance(test_unit, Gap):
            if len(remaining) > needed[source]:  # the system also has the unit that was skipped
                remaining.pop()
            continue
        while len(remaining) > needed[source] and _is_unusable(remaining[-1]):
            remaining.pop()
        if not remaining:
            raise InputError(f"it has no translation of segment {len(texts) + 1:,} of the test set")
        needed[source] -= 1
        texts.append(_translation(remaining.pop(), len(texts) + 1))
    return texts


def _match_by_line(test: Corpus, system: Corpus) -> AlignedTranslations:
    """The lines match the test set's segments, or all the lines of its plain-text files."""
    lines = list(_units_in_file_order(system))
    line_count = len(lines) + SkippedUnits(system.path).trailing_blank_lines
    # Blank lines at the end are empty translations where they are needed, and otherwise ignored.
    fitting_counts = range(len(lines), line_count + 1)
    gaps = _skipped_lines(test)
    test_line_count = len(test) + len(gaps)
    blank = Gap(len(system), "empty", "", is_empty=True)
    lines += [blank] * (min(line_count, test_line_count) - len(lines))
    if test_line_count not in fitting_counts:
        if len(test) not in fitting_counts:
            in_lines = f" on {test_line_count:,} lines" if gaps else ""
            advice = "give one line for each segment, or a table with the sources"
            if line_count < len(test) and SkippedUnits(system.path).is_plain_text is False:
                advice += (
                    ". A spreadsheet does not save the empty rows at its end, "
                    "unless another column numbers them"
                )
            raise InputError(
                f"it has {line_count:,} lines, and the test set has {len(test):,} segments"
                f"{in_lines}; {advice}"
            )
        gaps = {}
    elif len(test) in fitting_counts and any(lines[index].source for index in gaps):
        raise InputError(
            "it ends with a blank line, so its lines could match either the segments of the test "
            "set or the lines of its files; remove that line, or give a table with the sources"
        )

    aligned = AlignedTranslations([])
    for index, line in enumerate(lines[: len(test) + len(gaps)]):
        gap = gaps.get(index)
        if gap is None:
            aligned.texts.append(_translation(line, len(aligned.texts) + 1))
        elif not gap.is_empty or _is_unusable(line):
            aligned.unscored_lines += 1
        elif line.source:
            aligned.unreferenced.setdefault(max(gap.row - 1, 0), []).append(line.source)
    return aligned


def _skipped_lines(test: Corpus) -> dict[int, Gap]:
    """The lines of plain-text files that are not segments, by their index."""
    skipped = SkippedUnits(test.path)
    if not skipped.is_plain_text:
        return {}
    return {gap.row + index: gap for index, gap in enumerate(skipped.gaps())}
