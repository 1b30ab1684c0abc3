"""Reads MQM ratings in the JSON layout of Amazon's biomedical dataset (Zouhar et al. 2024)."""

from collections.abc import Iterator, Mapping

from pydantic import BaseModel, Field

from mtcore.core.languages import same_language
from mtcore.data.ratings import MAX_SPANS, Mark, Rating
from mtcore.data.readers.base import ImportContext, TranslationUnit
from mtcore.data.readers.language_matching import is_language_code, language_mismatch_error
from mtcore.data.readers.mqm import make_mark, parse_severity


class _Error(BaseModel):
    start: int = Field(alias="startIndex", ge=0)
    last: int = Field(alias="endIndex", ge=-1)  # The error includes this character.
    term: str | None = None  # The marked text.
    severity: str
    error_category: str = ""
    error_subcategory: str = ""

    @property
    def category(self) -> str:
        return "/".join(filter(None, [self.error_category, self.error_subcategory]))

    def marked_text(self, text: str) -> str:
        return text[self.start : self.last + 1]

    def fits(self, text: str) -> bool:
        return self.term is None or self.term.strip() == self.marked_text(text).strip()


class _Record(BaseModel, coerce_numbers_to_str=True):
    source: str
    target: str
    target_errors: list[_Error] = Field(max_length=MAX_SPANS)
    source_errors: list[_Error] = Field([], max_length=MAX_SPANS)
    source_locale: str = ""  # Such as "enus".
    target_locale: str = ""
    system: str = Field("", alias="MT_Engine")
    doc: str = Field("", alias="DOC_ID")
    seg_id: str = Field("", alias="SEG_ID")
    rater: str = Field("", alias="Annotator_ID")


def is_bio_mqm_record(fields: Mapping[str, object]) -> bool:
    return "target_errors" in fields


def read_bio_mqm_record(
    context: ImportContext, position: int, fields: Mapping[str, object]
) -> TranslationUnit:
    """Raises pydantic's ValidationError for a faulty record."""
    record = _Record.model_validate(fields)
    declared = (record.source_locale[:2], record.target_locale[:2])
    for code, language in zip(declared, context.direction, strict=True):
        if is_language_code(code) and not same_language(code, language[:2]):
            raise language_mismatch_error(context, [" → ".join(declared)])
    rating = Rating(
        translation=record.target.strip(),
        spans=list(_read_marks(context, position, record)),
        **record.model_dump(include={"system", "doc", "seg_id", "rater"}),
    )
    # In the published files, about one record in ten has the errors of another segment.
    errors_fit = all(error.fits(record.target) for error in record.target_errors)
    skip_reason = None if errors_fit else "errors of another text"
    return TranslationUnit(position, record.source, (), skip_reason, rating)


def _read_marks(context: ImportContext, position: int, record: _Record) -> Iterator[Mark]:
    for error in record.target_errors:
        if severity := parse_severity(context, error.severity, position):
            span = (error.start, error.last + 1)
            yield make_mark(record.target, span, severity, error.category)
    # An omission is marked in the source. The other marks there are faults of the source itself.
    for error in record.source_errors:
        severity = parse_severity(context, error.severity, position)
        if severity and error.error_subcategory.lower() == "omission":
            missing = error.marked_text(record.source)
            yield make_mark(record.target, None, severity, error.category, missing)
