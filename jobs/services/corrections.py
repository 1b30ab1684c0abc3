"""Saves reviewers' corrections, and converts them into MQM data and datasets."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from django.contrib.auth.models import User
from django.db.models import QuerySet
from pydantic import ValidationError

from jobs.models import Correction, Dataset, Run
from jobs.models.deletion import deletion_lock
from jobs.models.sanitize import replace_nul
from jobs.services import datasets, uploads
from mtcore.core.errors import InputError
from mtcore.core.languages import Direction
from mtcore.core.validation import pydantic_error_message
from mtcore.data.import_options import ImportOptions
from mtcore.data.limits import MAX_SEGMENT_CHARACTERS
from mtcore.data.ratings import Mark, Rating
from mtcore.data.writers.jsonl import json_line
from mtcore.reporting.results import SegmentOutputs

_MQM_COLUMNS = "system doc seg_id rater source target category severity reference"


class StaleCorrectionError(InputError):
    """The correction was saved or deleted after the editor was opened."""

    def __init__(self, saved: Correction | None) -> None:
        change = "saved" if saved else "deleted"
        super().__init__(
            f"your correction was {change} on another page after you opened this editor, "
            "so nothing was changed"
        )


def read_segment_outputs(run: Run, test: int, number: int, system: str) -> SegmentOutputs:
    row = run.translations.filter(test=test, number=number).first()
    segment = row.read_outputs() if row else None
    if segment is None or system not in segment.outputs:
        raise InputError("this run has no such translation")
    return segment


def save(
    user: User,
    run: Run,
    test: int,
    number: int,
    system: str,
    spans: Sequence[object] | None,
    edit: str,
    version: str | None = None,
) -> Correction:
    """Save or replace the user's correction. If `spans` is None, it only edits the text.

    `version` is that of the correction to replace, or empty if there should be none yet.
    """
    row = read_segment_outputs(run, test, number, system)
    text = row.outputs[system].text
    edit = _normalize_whitespace(edit)
    if edit == _normalize_whitespace(text):
        edit = ""
    try:
        rating = Rating(translation=text, spans=spans)
    except ValidationError as error:
        raise InputError(pydantic_error_message(error.errors()[0])) from error
    if spans is None and not edit:
        raise InputError(
            "nothing is corrected: mark or confirm an error, or change the translation"
        )
    if len(edit) > MAX_SEGMENT_CHARACTERS:
        raise InputError(f"a translation may have at most {MAX_SEGMENT_CHARACTERS:,} characters")
    fields = row.model_dump(include={"source", "source_lang", "target_lang"}) | {
        "reference": row.reference or "",
        "translation": text,
        "author": user.get_username(),
        "spans": rating.model_dump()["spans"],
        "edit": edit,
    }
    key: dict[str, Any] = {
        "run": run,
        "test": test,
        "number": number,
        "system": system,
        "owner": user,
    }
    with deletion_lock(run):  # it also keeps two saves apart
        saved = Correction.objects.filter(**key).first()
        # A save that is repeated because its answer was lost changes nothing.
        is_same = saved and (saved.spans, saved.edit) == (fields["spans"], edit)
        if version not in (None, saved.version if saved else "") and not is_same:
            raise StaleCorrectionError(saved)
        correction, _ = Correction.objects.update_or_create(replace_nul(fields), **key)
    return correction


@deletion_lock()
def delete_own(user: User, corrections: QuerySet[Correction], version: str) -> None:
    """Delete the user's correction of a translation, unless it has changed since `version`."""
    if saved := corrections.filter(owner=user).first():
        if saved.version != version:
            raise StaleCorrectionError(saved)
        saved.delete()


def as_json_lines(corrections: Iterable[Correction]) -> Iterator[bytes]:
    for correction in corrections:
        texts = {
            "source": correction.source,
            "reference": correction.reference or None,
            "edit": correction.edit or None,
        }
        yield json_line(texts | correction.rating.model_dump())


def as_mqm_rows(corrections: Iterable[Correction]) -> Iterator[list[str]]:
    """Google's MQM format: a row for each error, or a "No-error" row if there is no error."""
    yield _MQM_COLUMNS.split()
    for correction in corrections:
        rating = correction.rating
        source = _escape_mqm_tags(correction.source)
        text = _escape_mqm_tags(correction.translation)
        identifiers = [rating.system, rating.doc, rating.seg_id, rating.rater]
        for mark in rating.spans or ():
            severity = mark.severity.capitalize()
            yield [*identifiers, *_tag_error(source, text, mark), severity, correction.reference]
        if not rating.spans:
            yield [*identifiers, source, text, "No-error", "No-error", correction.reference]


def make_datasets(owner: User, corrections: QuerySet[Correction]) -> list[Dataset]:
    """For each direction, make a dataset of spans for an annotator, and one of edits for CPO."""
    new_datasets = []
    directions = corrections.order_by("source_lang", "target_lang")
    for source, target in directions.values_list("source_lang", "target_lang").distinct():
        direction = Direction(source, target)
        selected = list(corrections.filter(source_lang=source, target_lang=target).order_by("pk"))
        contents = {
            "Corrections: spans": b"".join(as_json_lines(selected)),
            "Corrections: edits": b"".join(_as_post_edit_lines(selected)),
        }
        for name, content in contents.items():
            if content:
                upload = uploads.save_content("corrections.jsonl", content)
                new_datasets.append(
                    datasets.import_upload(owner, name, direction, upload, ImportOptions())
                )
    if not new_datasets:
        raise InputError("there are no corrections to make a dataset from")
    return new_datasets


def _normalize_whitespace(text: str) -> str:
    """A browser sends each line break in a text area as CRLF."""
    return text.replace("\r\n", "\n").strip()


def _escape_mqm_tags(text: str) -> str:
    """The MQM format has no escape for its `<v>` tags, so a similar character replaces the `<`."""
    return text.replace("<v>", "‹v>").replace("</v>", "‹/v>")


def _tag_error(source: str, text: str, mark: Mark) -> tuple[str, str, str]:
    """Return the source, the translation and the category, with the error between `<v>` tags."""
    if mark.start < mark.end:
        tagged = f"{text[: mark.start]}<v>{text[mark.start : mark.end]}</v>{text[mark.end :]}"
        return source, tagged, mark.category or "Other"
    if mark.missing:
        source = source.replace(mark.missing, f"<v>{mark.missing}</v>", 1)
    return source, text, mark.category or "Accuracy/Omission"


def _as_post_edit_lines(corrections: Iterable[Correction]) -> Iterator[bytes]:
    for correction in corrections:
        if correction.edit:
            texts = {"source": correction.source, "mt": correction.translation}
            yield json_line(texts | {"post_edit": correction.edit})
