"""Translations with their errors: Google's MQM table, and JSON records with `spans`."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from pydantic import BaseModel, ValidationError

from mtcore.core.errors import message_of
from mtcore.core.segments import SEVERITIES
from mtcore.data.limits import MAX_MQM_ROWS
from mtcore.data.ratings import MOST_SPANS, Mark, Rating
from mtcore.data.readers.base import Reading, TranslationUnit, Units

_NO_ERROR = {"no-error", "no_error", "no error", "neutral"}
_HUMAN = re.compile(r"ref(-?A)?")
_SEGMENT_IDS = ("seg_id", "globalsegid", "docsegid", "doc_id")


def is_mqm(names: Sequence[str]) -> bool:
    return {"source", "target", "category", "severity"} <= {n.strip().lower() for n in names}


def read_mqm(
    reading: Reading, names: Sequence[str], rows: Iterable[tuple[int, Sequence[str]]]
) -> Units:
    """A row is one error. Those of one rater on one translation, wherever they are, make a unit."""
    keys = [name.strip().lower() for name in names]
    units: dict[tuple[str, ...], TranslationUnit] = {}
    for count, (position, cells) in enumerate(rows):
        if count == MAX_MQM_ROWS:
            raise reading.file.error(
                f"an MQM table has at most {count:,} rows; split it into parts"
            )
        if cells == names:  # files that were joined
            continue
        row = dict.fromkeys(keys, "") | dict(zip(keys, cells, strict=False))
        (source, lost), (text, wrong) = _untag(row["source"]), _untag(row["target"])
        severity: Any = row["severity"].strip().lower()
        if severity == "hotw-test":
            yield TranslationUnit(position, source, skip="a rater's attention check")
            continue
        if severity not in {*SEVERITIES, *_NO_ERROR}:
            raise reading.file.error(
                f"the severity {row['severity'][:50]!r} is not Minor, Major, Critical or No-error",
                position,
            )
        about = {name: row.get(name, "") for name in ("system", "doc", "rater")}
        about["seg_id"] = next(filter(None, map(row.get, _SEGMENT_IDS)), "")
        # A span can take in a space that the other rows do not have.
        key = (*about.values(), source.strip(), text.strip())
        if key not in units:
            rating = Rating(translation=text.strip(), spans=[], **about)
            units[key] = TranslationUnit(
                position, source, [row.get("reference", "")], rating=rating
            )
        if severity in SEVERITIES:
            size, lead = len(text.strip()), len(text) - len(text.lstrip())
            start, end = (min(max(at - lead, 0), size) for at in wrong or (len(text), len(text)))
            missing = source[slice(*lost)].strip() if lost and not wrong else ""
            category = row["category"][:200]
            spans: Any = getattr(units[key].rating, "spans", None)
            if len(spans) == MOST_SPANS:
                raise reading.file.error(
                    f"a translation has at most {MOST_SPANS:,} errors", position
                )
            spans.append(
                Mark(start=start, end=end, severity=severity, category=category, missing=missing)
            )
    reading.notes.append("Each row is one rater's errors in one translation.")
    human = {
        unit.source: unit.rating.translation
        for unit in units.values()
        if unit.rating and _HUMAN.fullmatch(unit.rating.system)
    }
    if human:
        reading.notes.append(
            "The human translation (ref or refA) is also the reference of the other systems."
        )
    for unit in units.values():
        is_machine = unit.rating and not _HUMAN.fullmatch(unit.rating.system)
        wanted = is_machine and unit.source in human and not any(unit.references)
        yield unit._replace(references=[human[unit.source]]) if wanted else unit


def _untag(text: str) -> tuple[str, tuple[int, int] | None]:
    """The text without `<v>…</v>`, and where that was. An open tag runs to the end."""
    before, opened, rest = text.partition("<v>")
    plain = text.replace("<v>", "").replace("</v>", "")
    if not opened:
        return plain, None
    start = len(before.replace("</v>", ""))
    return plain, (start, start + len(rest.partition("</v>")[0].replace("<v>", "")))


class _Record(BaseModel):
    source: str
    reference: str | None = None
    spans: list[Any]


def read_spans(reading: Reading, records: Iterable[tuple[int, dict[str, Any]]]) -> Units:
    for position, fields in records:
        try:
            record, rating = _Record.model_validate(fields), Rating.model_validate(fields)
            for text in (record.source, record.reference or "", rating.model_dump_json()):
                text.encode()
        except ValidationError as error:
            problem = error.errors()[0]
            cause = [".".join(map(str, problem["loc"])), message_of(problem)]
            raise reading.file.error(": ".join(filter(None, cause)), position) from error
        except ValueError:
            yield TranslationUnit(position, "", skip="broken Unicode")
        else:
            yield TranslationUnit(position, record.source, [record.reference or ""], rating=rating)
