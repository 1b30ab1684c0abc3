"""Decides which sheets of a workbook hold the data."""

import re
from collections.abc import Mapping

from mtcore.core.languages import closest_language, english_name, primary_language
from mtcore.data.import_options import AmbiguousColumnsError
from mtcore.data.notes import list_names
from mtcore.data.readers.base import ImportContext
from mtcore.data.readers.column_content import Sample, are_translations, column_texts
from mtcore.data.readers.columns import make_preview
from mtcore.data.readers.header_row import count_filled, names_both_sides
from mtcore.data.readers.headers import match_header

_MAX_JUDGED_COLUMNS = 50


def choose_sheets(context: ImportContext, samples: Mapping[str, Sample]) -> list[str]:
    """`samples` has the first rows of each visible sheet that has cells."""
    if requested := context.options.sheet:
        raise _question(context, f"no sheet is called {requested!r}", samples)
    if len(samples) == 1:
        return list(samples)
    tables = [name for name, rows in samples.items() if max(map(count_filled, rows)) > 1]
    with_header = [name for name in tables if _has_header(context, samples[name])]
    # A sheet that continues another may have no header.
    recognised = [
        name for name in tables if name in with_header or _has_translations(context, samples[name])
    ]
    if with_header:
        chosen = recognised
    elif context.options.source_column or (tables and recognised in ([], tables)):
        chosen = tables or list(samples)
    else:
        raise _question(context, "several sheets could hold the data", samples)
    # Short texts do not show their language, but a sheet named `fr` beside `de` probably does.
    is_named_for_target = {_names_language(name, context.direction.target) for name in chosen}
    if len(is_named_for_target) > 1 and not context.options.source_column:
        raise _question(context, "its sheets may be in different languages", samples)
    if left_out := [name for name in samples if name not in chosen]:
        context.notes.append(
            "These sheets were not read, because no source and target columns were found in them: "
            f"{list_names(left_out)}."
        )
    return chosen


def _names_language(sheet_name: str, code: str) -> bool:
    words = re.findall(r"[^\W\d_]+", sheet_name.casefold())
    language = primary_language(code)
    return english_name(language).casefold() in words or bool(closest_language(language, words))


def _has_header(context: ImportContext, rows: Sample) -> bool:
    """A recognised header counts even if the user chose other names, or its sheet would be lost."""
    return any(
        names_both_sides(context, cells) or match_header(cells, context.direction).has_both_sides
        for cells in rows
    )


def _has_translations(context: ImportContext, rows: Sample) -> bool:
    columns = range(min(max(map(len, rows)), _MAX_JUDGED_COLUMNS))
    return any(are_translations(column_texts(rows, index), *context.direction) for index in columns)


def _question(
    context: ImportContext, problem: str, samples: Mapping[str, Sample]
) -> AmbiguousColumnsError:
    preview = make_preview([], max(samples.values(), key=lambda rows: max(map(count_filled, rows))))
    preview.sheets = list(samples)
    return AmbiguousColumnsError(
        f"{context.file.name}: {problem}; choose one of {list_names(preview.sheets)}, "
        "or choose the columns to read from all of them",
        preview,
    )
