"""Saving reviewers' corrections, and turning them into MQM data and datasets."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from django.contrib.auth.models import User
from django.db.models import QuerySet
from pydantic import ValidationError

from jobs.models import Correction, Dataset, Run
from jobs.models.sanitize import replace_nul
from jobs.services import datasets, uploads
from mtcore.core.errors import InputError, pydantic_error_message
from mtcore.core.languages import Direction
from mtcore.data.import_options import ImportOptions
from mtcore.data.limits import MAX_SEGMENT_CHARACTERS
from mtcore.data.ratings import Mark, Rating
from mtcore.reporting.results import SegmentOutputs

_MQM_COLUMNS = "system doc seg_id rater source target category severity reference"


def read_segment_outputs(run: Run, test: int, number: int, system: str) -> SegmentOutputs:
    row = run.translations.filter(test=test, number=number).first()
    if row is None or system not in (found := row.read_outputs()).outputs:
        raise InputError("this run has no such translation")
    return found


def save(
    user: User, run: Run, test: int, number: int, system: str, spans: list[Any] | None, edit: str
) -> Correction:
    """It replaces the user's earlier correction. With `spans` None, only the text is edited."""
    row = read_segment_outputs(run, test, number, system)
    text, edit = row.outputs[system].text, edit.replace("\r\n", "\n").strip()
    edit = "" if edit == text.replace("\r\n", "\n").strip() else edit
    try:
        rating = Rating(translation=text, spans=spans)
    except ValidationError as error:
        raise InputError(pydantic_error_message(error.errors()[0])) from error
    if spans is None and not edit:
        raise InputError("nothing is corrected: give spans, or change the translation")
    if len(edit) > MAX_SEGMENT_CHARACTERS:
        raise InputError(f"a translation has at most {MAX_SEGMENT_CHARACTERS:,} characters")
    fields = row.model_dump(include={"source", "source_lang", "target_lang"}) | {
        "reference": row.reference or "",
        "translation": text,
        "author": user.get_username(),
        "spans": rating.model_dump()["spans"],
        "edit": edit,
    }
    correction, _ = Correction.objects.update_or_create(
        replace_nul(fields), run=run, test=test, number=number, system=system, owner=user
    )
    return correction


def as_json_lines(corrections: Iterable[Correction]) -> Iterator[bytes]:
    for one in corrections:
        given = {"source": one.source, "reference": one.reference or None, "edit": one.edit or None}
        yield _line(given | one.rating.model_dump())


def as_mqm_rows(corrections: Iterable[Correction]) -> Iterator[list[str]]:
    """Google's table: a row for each error, or one that says there is none."""
    yield _MQM_COLUMNS.split()
    for one in corrections:
        rating = one.rating
        source, text = (
            each.replace("<v>", "‹v>").replace("</v>", "‹/v>")
            for each in (one.source, one.translation)
        )
        about = [rating.system, rating.doc, rating.seg_id, rating.rater]
        for mark in rating.spans or ():
            yield [*about, *_tagged(source, text, mark), mark.severity.capitalize(), one.reference]
        if not rating.spans:
            yield [*about, source, text, "No-error", "No-error", one.reference]


def _tagged(source: str, text: str, mark: Mark) -> tuple[str, str, str]:
    """The source, the translation and the category."""
    if mark.start < mark.end:
        wrong = f"{text[: mark.start]}<v>{text[mark.start : mark.end]}</v>{text[mark.end :]}"
        return source, wrong, mark.category or "Other"
    lost = source.replace(mark.missing, f"<v>{mark.missing}</v>", 1) if mark.missing else source
    return lost, text, mark.category or "Accuracy/Omission"


def make_datasets(owner: User, corrections: QuerySet[Correction]) -> list[Dataset]:
    """For each direction, one of spans for an annotator, and one of edits for CPO."""
    made = []
    directions = corrections.order_by("source_lang", "target_lang")
    for source, target in directions.values_list("source_lang", "target_lang").distinct():
        own = list(corrections.filter(source_lang=source, target_lang=target).order_by("pk"))
        edits = [
            _line({"source": one.source, "mt": one.translation, "post_edit": one.edit})
            for one in own
            if one.edit
        ]
        for kind, lines in (("spans", list(as_json_lines(own))), ("edits", edits)):
            if lines:
                upload = uploads.save_content("corrections.jsonl", b"".join(lines))
                name, direction = f"Corrections: {kind}", Direction(source, target)
                made.append(datasets.import_upload(owner, name, direction, upload, ImportOptions()))
    if not made:
        raise InputError("there are no corrections to make a dataset of")
    return made


def _line(record: Mapping[str, object]) -> bytes:
    return f"{json.dumps(record, ensure_ascii=False)}\n".encode()
