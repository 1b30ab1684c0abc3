"""Decides which columns of a table to import, or raises an error that asks the user to choose."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from mtcore.data.import_options import AmbiguousColumnsError, Preview
from mtcore.data.language_id import wrong_language
from mtcore.data.readers.base import ImportContext
from mtcore.data.readers.headers import is_metadata, match_header, match_post_edit_columns

_PREVIEW_ROWS = 8
_PREVIEW_COLUMNS = 50
_PREVIEW_CHARACTERS = 200
_MAX_COLUMN_NUMBER_DIGITS = 8
_LIKELY_COLUMN_NAME = re.compile(r"[a-z][a-z0-9_]*|[A-Za-z]+[ _]?[0-9A-B]")
_LIKELY_KEY = re.compile(r"\S*[\d_]\S*", re.ASCII)

_Sample = Sequence[Sequence[str]]  # The cells of the first rows below the header.


class Columns(NamedTuple):
    source: int
    targets: list[int]
    machine: int | None = None  # For post-edits: the translations that the target corrects.


def choose_columns(context: ImportContext, names: Sequence[str], sample: _Sample) -> Columns:
    """Uses the columns that the user chose, and finds the others by their names."""
    options = context.options
    width = len(names) or max(map(len, sample))

    def column_index(choice: str) -> int:
        wanted = normalize_name(choice)
        matches = [i for i, name in enumerate(names) if normalize_name(name) == wanted]
        if len(matches) == 1:
            return matches[0]
        is_number = choice.strip().isdecimal() and len(choice) <= _MAX_COLUMN_NUMBER_DIGITS
        if is_number and 1 <= int(choice) <= width:
            return int(choice) - 1
        problem = "more than one column is" if matches else "no column is"
        raise _ambiguous_columns_error(context, f"{problem} called {choice!r}", names, sample)

    def quoted_names(columns: Sequence[int]) -> str:
        return ", ".join(repr(names[i].strip()) for i in columns[:_PREVIEW_COLUMNS])

    sources, targets, targets_are_ambiguous = match_header(names, context.direction)
    machine = None
    if not options.source_column and (post_edits := match_post_edit_columns(names, targets)):
        machine = post_edits.machine
        targets = [post_edits.post_edit]
        targets_are_ambiguous = False
    if options.machine_column:
        machine = column_index(options.machine_column)
        targets = [i for i in targets if i != machine]
    if options.source_column:
        sources = [column_index(options.source_column)]
    if options.source_column or options.target_columns:
        targets = [column_index(choice) for choice in options.target_columns]
        targets_are_ambiguous = False
    elif len(names) == 1 and not targets:
        sources = [0]
    filled = {i for cells in sample for i, cell in enumerate(cells[:width]) if cell.strip()}
    possible_targets = [
        i for i, name in enumerate(names) if i in filled - {*sources} and not is_metadata(name)
    ]
    source_language, target_language = context.direction
    if not sources:
        problem = f"none of {quoted_names(range(len(names)))} names the source, {source_language}"
    elif len(sources) > 1:
        problem = f"each of {quoted_names(sources)} could be the source"
    elif targets_are_ambiguous:
        problem = f"each of {quoted_names(targets)} could be the target"
    elif sources[0] in targets:
        problem = "one column cannot be both the source and a target"
    elif not targets and possible_targets and not options.source_column:
        problem = f"none of {quoted_names(possible_targets)} names the target, {target_language}"
    elif machine is not None and (len(targets) != 1 or machine in (*sources, *targets)):
        problem = "post-edits need three columns: source, machine translation and its correction"
    else:
        if machine is not None:
            context.notes.append(
                "These are post-edits: each reference corrects the machine translation beside it."
            )
        return Columns(sources[0], targets, machine)
    raise _ambiguous_columns_error(context, problem, names, sample)


def guess_unnamed_columns(context: ImportContext, sample: _Sample, width: int) -> Columns:
    """Takes two columns as source and target, unless their texts suggest that this is wrong."""
    options = context.options

    def error(problem: str) -> AmbiguousColumnsError:
        return _ambiguous_columns_error(context, problem, [], sample)

    # The texts of each column that has any, by the column's index.
    columns = {
        i: texts
        for i in range(width)
        if (texts := [cells[i].strip() for cells in sample if i < len(cells) and cells[i].strip()])
    }
    if len(columns) > 2 or options.target_columns or options.machine_column:
        raise error(f"no header says what its {len(columns)} columns hold")
    if min(map(len, columns.values())) < len(sample) / 2:
        raise error("there is no header, and most rows have one cell only")
    has_phrases = any(_are_mostly_phrases(texts[1:]) for texts in columns.values())
    starts_with_names = all(_LIKELY_COLUMN_NAME.fullmatch(texts[0]) for texts in columns.values())
    if options.header is None and len(sample) > 3 and starts_with_names and has_phrases:
        raise error("the first row may be a header, but its names are not recognised")
    for (i, texts), language in zip(columns.items(), context.direction, strict=False):
        if has_phrases and all(map(_LIKELY_KEY.fullmatch, texts)):
            raise error(f"there is no header, and column {i + 1} seems to hold identifiers")
        if sum(wrong_language(texts, language)) > len(texts) / 5:
            raise error(f"there is no header, and column {i + 1} does not seem to be in {language}")
    source, *targets = columns
    if targets:
        context.notes.append(
            f"There is no header, so column {source + 1} was taken as the source "
            f"and column {targets[0] + 1} as the target."
        )
    return Columns(source, targets)


def make_preview(names: Sequence[str], sample: _Sample) -> Preview:
    rows = sample[:_PREVIEW_ROWS]
    width = min(max(map(len, [names, *rows])), _PREVIEW_COLUMNS)
    name_counts = Counter(map(normalize_name, names))

    def padded(cells: Sequence[str]) -> list[str]:
        return [*cells, *[""] * width][:width]

    return Preview(
        columns=[
            name.strip() if name.strip() and name_counts[normalize_name(name)] == 1 else str(number)
            for number, name in enumerate(padded(names), 1)
        ],
        rows=[[cell[:_PREVIEW_CHARACTERS] for cell in padded(cells)] for cells in rows],
    )


def normalize_name(name: str) -> str:
    return " ".join(name.casefold().split())


def _ambiguous_columns_error(
    context: ImportContext, problem: str, names: Sequence[str], sample: _Sample
) -> AmbiguousColumnsError:
    message = f"{context.file.name}: {problem}; choose the source and target columns"
    return AmbiguousColumnsError(message, make_preview(names, sample))


def _are_mostly_phrases(texts: Sequence[str]) -> bool:
    return sum(" " in text for text in texts) > len(texts) / 2
