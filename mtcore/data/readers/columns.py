"""Decides which columns of a table to import, or raises an error that asks the user to choose."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mtcore.data.import_options import AmbiguousColumnsError, Preview
from mtcore.data.language_id import wrong_language
from mtcore.data.readers.base import ImportContext
from mtcore.data.readers.column_content import (
    Sample,
    are_corrections,
    are_data_beside,
    are_in_another_language,
    are_labels_beside,
    column_texts,
    is_data,
)
from mtcore.data.readers.headers import (
    is_metadata,
    match_header,
    match_post_edit_columns,
    names_language,
)

_PREVIEW_ROWS = 8
_PREVIEW_COLUMNS = 50
_PREVIEW_CHARACTERS = 200
_MAX_COLUMN_NUMBER_DIGITS = 8
_LIKELY_COLUMN_NAME = re.compile(r"[a-z][a-z0-9_]*|[A-Za-z]+[ _]?[0-9A-B]")
# If no other column could be meant, a few odd rows are no reason to ask.
_MIN_ROWS_TO_DOUBT = 5
# A table in which fewer rows have a correction is a list of translations with some changes.
_MIN_POST_EDITED_FRACTION = 0.9


class Columns(NamedTuple):
    source: int
    targets: list[int]
    machine: int | None = None  # For post-edits: the translations that the target corrects.
    correction: int | None = None  # Where this cell is filled, it replaces the target.


class _Doubt(NamedTuple):
    column: int
    problem: str  # It follows the column's name in a sentence.
    is_misnamed: bool  # Whether the column holds no sentences at all.


def choose_columns(context: ImportContext, names: Sequence[str], sample: Sample) -> Columns:
    """Uses the columns that the user chose, and finds the others by their names and content."""
    options = context.options
    table = _Table(context, names, sample)
    columns = table.match_columns(ignored=[])
    chosen = [
        *([columns.source] if options.source_column else []),
        *(columns.targets if options.target_columns else []),
    ]
    doubts = list(table.find_doubts(columns))
    if unchosen := [doubt for doubt in doubts if doubt.column not in chosen]:
        columns = table.match_other_columns(columns, unchosen)
    context.notes.append(table.describe(columns))
    context.notes += [
        f"Check the chosen columns: {table.label(column)} {problem}."
        for column, problem, _ in doubts
        if column in chosen and not unchosen
    ]
    return columns


class _Table:
    """The header and the first rows of a table. `names` is empty if there is no header."""

    def __init__(self, context: ImportContext, names: Sequence[str], sample: Sample) -> None:
        self._context = context
        self._names = names
        self._sample = sample
        self._width = max(map(len, [names, *sample])) if len(names) < 2 else len(names)
        self._filled = {i for cells in sample for i, cell in enumerate(cells) if cell.strip()}

    def match_columns(self, ignored: Sequence[int]) -> Columns:
        """Finds the columns by the options, and by their names. `ignored` are never found."""
        options = self._context.options
        names = ["" if i in ignored else name for i, name in enumerate(self._names)]
        sources, targets, targets_are_ambiguous = match_header(names, self._context.direction)
        machine = correction = None
        if options.source_column:
            sources = [self._column_index(options.source_column)]
        elif len(names) == 1 and not targets:
            sources = [0]
        if options.machine_column:
            machine = self._column_index(options.machine_column)
            targets = [i for i in targets if i != machine]
        post_edits = None if options.source_column else match_post_edit_columns(names, targets)
        if options.source_column or options.target_columns:
            targets = [self._column_index(choice) for choice in options.target_columns]
            targets_are_ambiguous = False
            if post_edits and machine is None and targets == [post_edits.post_edit]:
                machine = post_edits.machine
        elif machine is not None:
            names[machine : machine + 1] = ["mt"]  # So that only its correction is looked for.
            if post_edits := match_post_edit_columns(names, targets):
                targets, targets_are_ambiguous = [post_edits.post_edit], False
        elif post_edits:
            targets, machine, correction = self._judge_post_edits(*post_edits)
            targets_are_ambiguous = False
        if problem := self._find_problem(sources, targets, targets_are_ambiguous, machine):
            raise self._error(problem)
        return Columns(sources[0], targets, machine, correction)

    def find_doubts(self, columns: Columns) -> Iterator[_Doubt]:
        """Compares the source with each target, and each with its language."""
        has_other_columns = bool(self._other_columns(columns.source, *columns.targets))
        source_language, target_language = self._context.direction
        sides = [
            (columns.source, next(iter(columns.targets), None), source_language),
            *((target, columns.source, target_language) for target in columns.targets),
        ]
        for column, other_column, language in sides:
            texts = column_texts(self._sample, column)
            other_side = [] if other_column is None else column_texts(self._sample, other_column)
            if len(texts) < (2 if has_other_columns else _MIN_ROWS_TO_DOUBT):
                continue
            # A lone target column of short texts may be the output of a very bad system.
            may_be_labels = has_other_columns or column == columns.source
            # `Source` may mean a row's origin, but a language's name has only one meaning.
            may_be_labels &= not names_language(self._name(column), self._context.direction)
            if are_data_beside(texts, other_side):
                yield _Doubt(column, "seems to hold keys, numbers or dates", is_misnamed=True)
            elif may_be_labels and are_labels_beside(texts, other_side):
                yield _Doubt(column, "seems to hold labels, not texts", is_misnamed=True)
            elif are_in_another_language(texts, other_side, language):
                yield _Doubt(column, f"does not seem to be in {language}", is_misnamed=False)

    def match_other_columns(self, columns: Columns, doubts: Sequence[_Doubt]) -> Columns:
        """Looks for names again, without the columns that their names describe wrongly."""
        error = self._error(f"{self.label(doubts[0].column)} {doubts[0].problem}")
        if not all(doubt.is_misnamed for doubt in doubts):
            raise error
        try:
            others = self.match_columns(ignored=[doubt.column for doubt in doubts])
        except AmbiguousColumnsError:
            raise error from None
        if (columns.targets and not others.targets) or any(self.find_doubts(others)):
            raise error
        return others

    def describe(self, columns: Columns) -> str:
        source = f"The sources are from {self.label(columns.source)}"
        if not columns.targets:
            return f"{source}."
        targets = " and ".join(map(self.label, columns.targets))
        if columns.machine is not None:
            return (
                f"These are post-edits. {source}, the machine translations from "
                f"{self.label(columns.machine)}, and their corrections from {targets}."
            )
        if columns.correction is not None:
            correction = self.label(columns.correction)
            return f"{source}, and the references from {targets}, or from {correction} if filled."
        return f"{source}, and the references from {targets}."

    def label(self, column: int) -> str:
        name = self._name(column)[:_PREVIEW_CHARACTERS]
        return f"the column {name!r}" if name else f"column {column + 1}"

    def _name(self, column: int) -> str:
        return "".join(self._names[column : column + 1]).strip()

    def _judge_post_edits(
        self, draft: int, correction: int, is_machine_named: bool
    ) -> tuple[list[int], int | None, int | None]:
        """The targets, the machine column and the correction column, as in `Columns`."""
        drafts, corrections = (column_texts(self._sample, i) for i in (draft, correction))
        if is_machine_named:
            if len(corrections) < len(drafts) / 2:
                raise self._error(f"{self.label(correction)} is empty in most rows")
            return [correction], draft, None
        if are_data_beside(corrections, drafts):  # Such as the date of the last edit.
            return [draft], None, None
        if not are_corrections(self._sample, draft, correction):
            raise self._error(
                f"{self.label(correction)} does not seem to correct {self.label(draft)}"
            )
        if len(corrections) < _MIN_POST_EDITED_FRACTION * len(drafts):
            return [draft], None, correction
        return [correction], draft, None

    def _find_problem(
        self, sources: list[int], targets: list[int], are_ambiguous: bool, machine: int | None
    ) -> str | None:
        source_language, target_language = self._context.direction
        others = self._other_columns(*sources)
        if not sources:
            all_names = self._quoted_names(range(len(self._names)))
            return f"none of {all_names} names the source, {source_language}"
        if len(sources) > 1:
            return f"each of {self._quoted_names(sources)} could be the source"
        if are_ambiguous:
            return f"each of {self._quoted_names(targets)} could be the target"
        if sources[0] in targets:
            return "one column cannot be both the source and a target"
        if not targets and others and not self._context.options.source_column:
            return f"none of {self._quoted_names(others)} names the target, {target_language}"
        if machine is not None and (len(targets) != 1 or machine in (*sources, *targets)):
            return "post-edits need three columns: source, machine translation and its correction"
        return None

    def _other_columns(self, *used: int) -> list[int]:
        """The columns that have text and a name, and that could also be a source or a target."""
        unused = self._filled - set(used)
        return [i for i, name in enumerate(self._names) if i in unused and not is_metadata(name)]

    def _column_index(self, choice: str) -> int:
        wanted = normalize_name(choice)
        matches = [i for i, name in enumerate(self._names) if normalize_name(name) == wanted]
        if len(matches) == 1:
            return matches[0]
        is_number = choice.strip().isdecimal() and len(choice) <= _MAX_COLUMN_NUMBER_DIGITS
        if is_number and 1 <= int(choice) <= self._width:
            return int(choice) - 1
        problem = "more than one column is" if matches else "no column is"
        raise self._error(f"{problem} called {choice!r}")

    def _quoted_names(self, columns: Sequence[int]) -> str:
        return ", ".join(repr(self._names[i].strip()) for i in columns[:_PREVIEW_COLUMNS])

    def _error(self, problem: str) -> AmbiguousColumnsError:
        return _ambiguous_columns_error(self._context, problem, self._names, self._sample)


def guess_unnamed_columns(context: ImportContext, sample: Sample, width: int) -> Columns:
    """Takes two columns as source and target, unless their texts suggest that this is wrong."""
    options = context.options

    def error(problem: str) -> AmbiguousColumnsError:
        return _ambiguous_columns_error(context, problem, [], sample)

    # The texts of each column that has any, by the column's index.
    columns = {i: texts for i in range(width) if (texts := column_texts(sample, i))}
    if len(columns) > 2 or options.target_columns or options.machine_column:
        raise error(f"no header says what its {len(columns)} columns hold")
    if min(map(len, columns.values())) < len(sample) / 2:
        raise error("there is no header, and most rows have one cell only")
    has_phrases = any(_are_mostly_phrases(texts[1:]) for texts in columns.values())
    starts_with_names = all(_LIKELY_COLUMN_NAME.fullmatch(texts[0]) for texts in columns.values())
    if options.header is None and len(sample) > 3 and starts_with_names and has_phrases:
        raise error("the first row may be a header, but its names are not recognised")
    for (i, texts), language in zip(columns.items(), context.direction, strict=False):
        if has_phrases and all(map(is_data, texts)):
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


def make_preview(names: Sequence[str], sample: Sample) -> Preview:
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
    context: ImportContext, problem: str, names: Sequence[str], sample: Sample
) -> AmbiguousColumnsError:
    message = f"{context.file.name}: {problem}; choose the source and target columns"
    return AmbiguousColumnsError(message, make_preview(names, sample))


def _are_mostly_phrases(texts: Sequence[str]) -> bool:
    return sum(" " in text for text in texts) > len(texts) / 2
