"""What tabular formats share: finding the header and the columns, or asking for them."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from mtcore.data.import_options import AmbiguousColumns, Preview
from mtcore.data.language_id import wrong_language
from mtcore.data.ratings import Rating
from mtcore.data.readers.base import Reading, TranslationUnit, Units
from mtcore.data.readers.headers import find_post_edits, find_sides, is_metadata
from mtcore.data.readers.rated import is_mqm, read_mqm

Row = tuple[int, Sequence[str]]  # a position and its cells

SAMPLE_ROWS = 100
_TITLE_ROWS = 20
_PREVIEW_ROWS = 8
_PREVIEW_COLUMNS = 50
_PREVIEW_CHARACTERS = 200
_IDENTIFIER = re.compile(r"[a-z][a-z0-9_]*|[A-Za-z]+[ _]?[0-9A-B]")


class Columns(NamedTuple):
    source: int
    targets: list[int]
    machine: int | None = None  # the translations that the target corrects


def read_rows(reading: Reading, rows: Iterator[Row], delimited: bool = False) -> Units:
    """The units of a table that may have a header, and a title above that."""
    rows = filled(rows)
    top = list(islice(rows, SAMPLE_ROWS))
    if not top:
        return
    at = find_header(reading, top)
    if at is None:
        names: Sequence[str] = []
        width = _usual_width(top)
    else:
        # One cell above the header is a title. More could be data, so the user is told.
        for position, cells in top[:at]:
            if _count(cells) > 1:
                yield TranslationUnit(position, " ".join(cells), skip="above the header")
        names, top = top[at][1], top[at + 1 :]
        width = len(names)
    if is_mqm(names) and not reading.options.source_column:
        yield from read_mqm(reading, names, chain(top, rows))
        return
    sample = [cells for _, cells in top]
    if at is None and not reading.options.source_column:
        source, targets, machine = _unnamed_columns(reading, sample, width)
    else:
        source, targets, machine = choose_columns(reading, names, sample)
        width = max(width, *(i + 1 for i in (source, *targets, machine or 0)))
    for position, cells in chain(top, rows):
        if len(cells) < width:
            cells = [*cells, *[""] * (width - len(cells))]
        if cells == names:
            yield TranslationUnit(position, cells[source], skip="repeated header")
        elif len(cells) > width and (delimited or at is None) and _width(cells) > width:
            # A stray delimiter has moved the cells, and nothing says which.
            yield TranslationUnit(position, " | ".join(cells), skip="too many cells")
        else:
            rating = None if machine is None else Rating(translation=cells[machine].strip())
            yield TranslationUnit(
                position, cells[source], [cells[i] for i in targets], rating=rating
            )


def filled(rows: Iterator[Row]) -> Iterator[Row]:
    return (row for row in rows if any(map(str.strip, row[1])))


def find_header(reading: Reading, top: Sequence[Row]) -> int | None:
    """Which of a table's first rows names its columns."""
    options = reading.options
    if options.header is False or not top:
        return None
    rows = [cells for _, cells in top[:_TITLE_ROWS]]
    chosen = (options.source_column, *options.target_columns)
    named = {_fold(name) for name in chosen if name and not name.strip().isdecimal()}
    for at, cells in enumerate(rows):
        if named:
            if named <= set(map(_fold, cells)):
                return at
        elif all(find_sides(cells, reading.direction)[:2]):
            return at
    # Half a header counts only on the first row, or on the first that is wider than a title.
    below_title = next((at for at, cells in enumerate(rows) if _count(cells) > 1), 0)
    for at in (below_title, 0):
        if any(find_sides(rows[at], reading.direction)[:2]):
            return at
    return below_title if named or options.header else None


def choose_columns(
    reading: Reading, names: Sequence[str], sample: Sequence[Sequence[str]]
) -> Columns:
    """The columns that the user chose, or else those that the names point to."""
    options = reading.options
    width = len(names) or max(map(len, sample))

    def locate(choice: str) -> int:
        matches = [i for i, name in enumerate(names) if _fold(name) == _fold(choice)]
        if len(matches) == 1:
            return matches[0]
        if choice.strip().isdecimal() and len(choice) < 9 and 1 <= int(choice) <= width:
            return int(choice) - 1
        problem = "more than one column is" if matches else "no column is"
        raise ask(reading, f"{problem} called {choice!r}", names, sample)

    def listed(columns: Sequence[int]) -> str:
        return ", ".join(repr(names[i].strip()) for i in columns[:_PREVIEW_COLUMNS])

    sources, targets, related = find_sides(names, reading.direction)
    machine, edited = find_post_edits(names, targets)
    if edited is not None and not options.source_column:
        targets, related = [edited], True
    else:
        machine = None
    if options.machine_column:
        machine = locate(options.machine_column)
        targets = [i for i in targets if i != machine]
    if options.source_column:
        sources = [locate(options.source_column)]
    if options.source_column or options.target_columns:
        targets, related = [locate(choice) for choice in options.target_columns], True
    elif len(names) == 1 and not targets:
        sources = [0]
    used = {i for cells in sample for i, cell in enumerate(cells[:width]) if cell.strip()}
    others = [i for i, name in enumerate(names) if i in used - {*sources} and not is_metadata(name)]
    source_language, target_language = reading.direction
    if not sources:
        problem = f"none of {listed(range(len(names)))} names the source, {source_language}"
    elif len(sources) > 1:
        problem = f"each of {listed(sources)} could be the source"
    elif not related:
        problem = f"each of {listed(targets)} could be the target"
    elif sources[0] in targets:
        problem = "one column cannot be both the source and a target"
    elif not targets and others and not options.source_column:
        problem = f"none of {listed(others)} names the target, {target_language}"
    elif machine is not None and (len(targets) != 1 or machine in (*sources, *targets)):
        problem = "post-edits are three columns: source, machine translation and its correction"
    else:
        if machine is not None:
            reading.notes.append(
                "These are post-edits: each reference corrects the machine translation beside it."
            )
        return Columns(sources[0], targets, machine)
    raise ask(reading, problem, names, sample)


def _unnamed_columns(reading: Reading, sample: Sequence[Sequence[str]], width: int) -> Columns:
    """Two bare columns are by custom a source and a target, unless their text says otherwise."""
    columns = [[cells[i].strip() for cells in sample if i < len(cells)] for i in range(width)]
    used = [i for i, column in enumerate(columns) if any(column)]
    if len(used) > 2 or reading.options.target_columns or reading.options.machine_column:
        raise ask(reading, f"no header says what its {len(used)} columns hold", [], sample)
    texts = [list(filter(None, columns[i])) for i in used]
    if min(map(len, texts)) < len(sample) / 2:
        raise ask(reading, "there is no header, and most rows have one cell only", [], sample)
    phrases = [_mostly([" " in text for text in column[1:]]) for column in texts]
    first_is_names = all(_IDENTIFIER.fullmatch(column[0]) for column in texts)
    if reading.options.header is None and len(sample) > 3 and first_is_names and any(phrases):
        raise ask(reading, "the first row may be a header, but its names are unknown", [], sample)
    for i, column, language in zip(used, texts, reading.direction, strict=False):
        if any(phrases) and all(re.fullmatch(r"\S*[\d_]\S*", text, re.ASCII) for text in column):
            raise ask(reading, f"there is no header, and column {i + 1} holds keys", [], sample)
        if sum(wrong_language(column, language)) > len(column) / 5:
            problem = f"there is no header, and column {i + 1} does not read as {language}"
            raise ask(reading, problem, [], sample)
    if len(used) == 2:
        reading.notes.append(
            f"There is no header, so column {used[0] + 1} was taken as the source "
            f"and column {used[1] + 1} as the target."
        )
    return Columns(used[0], used[1:])


def ask(
    reading: Reading, problem: str, names: Sequence[str], sample: Sequence[Sequence[str]]
) -> AmbiguousColumns:
    message = f"{reading.file.name}: {problem}; choose the source and target columns"
    return AmbiguousColumns(message, preview(names, sample))


def preview(names: Sequence[str], sample: Sequence[Sequence[str]]) -> Preview:
    rows = sample[:_PREVIEW_ROWS]
    width = min(max(map(len, [names, *rows])), _PREVIEW_COLUMNS)
    uses = Counter(map(_fold, names))

    def padded(cells: Sequence[str]) -> list[str]:
        return [*cells, *[""] * width][:width]

    return Preview(
        columns=[
            name.strip() if name.strip() and uses[_fold(name)] == 1 else str(number)
            for number, name in enumerate(padded(names), 1)
        ],
        rows=[[cell[:_PREVIEW_CHARACTERS] for cell in padded(cells)] for cells in rows],
    )


def _fold(name: str) -> str:
    return " ".join(name.casefold().split())


def _mostly(truths: Sequence[bool]) -> bool:
    return sum(truths) > len(truths) / 2


def _count(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _width(cells: Sequence[str]) -> int:
    """The number of the last cell that is not blank."""
    return max(number for number, cell in enumerate(cells, 1) if cell.strip())


def _usual_width(rows: Sequence[Row]) -> int:
    """The commonest width, not counting rows of one cell, which may only lack a target."""
    widths = Counter(_width(cells) for _, cells in rows if _count(cells) > 1)
    return widths.most_common(1)[0][0] if widths else max(_width(cells) for _, cells in rows)
