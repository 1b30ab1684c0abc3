"""The rows of a corpus as records and as a table, with the names that the importer recognises."""

import json
from collections.abc import Callable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from mtcore.core.errors import InputError
from mtcore.data.corpus import Corpus
from mtcore.data.ratings import Rating


def records(corpus: Corpus) -> Iterator[dict[str, object]]:
    """Every record has the same fields. If any row has several references, they are a list."""
    has_several_references = _max_references(corpus) > 1
    for source, references, rating in corpus.rows():
        reference = references[0] if references else None
        if rating and rating.is_post_edit:
            yield {"source": source, "mt": rating.translation, "post_edit": reference}
        elif rating:
            yield {"source": source, "reference": reference, **_rating_fields(rating)}
        elif has_several_references:
            yield {"source": source, "references": references}
        else:
            yield {"source": source, "reference": reference}


def table(corpus: Corpus) -> Iterator[list[str]]:
    """Yields the header, and then each row. Each reference has a column of its own."""
    width = _max_references(corpus)
    if width > 1:
        yield ["source", *(f"reference {number}" for number in range(1, width + 1))]
        for source, references, _ in corpus.rows():
            yield [source, *references, *[""] * (width - len(references))]
        return
    for index, record in enumerate(records(corpus)):
        if index == 0:
            yield list(record)
        yield [_cell(value) for value in record.values()]


def find_row(corpus: Corpus, matches: Callable[[pa.Array], pa.Array]) -> int | None:
    """The number of a row for which `matches` is true of some stored text, counted from 1."""
    for start, batch in corpus.scan():
        for column in batch.columns:
            is_list = pa.types.is_list(column.type)
            index = pc.index(matches(column.flatten() if is_list else column), True).as_py()
            if index >= 0:
                row = pc.list_parent_indices(column)[index].as_py() if is_list else index
                return int(start + row + 1)
    return None


def refuse_nul(corpus: Corpus, format_title: str) -> None:
    """Only JSON and Parquet files can bring this character into a corpus."""

    def has_nul(texts: pa.Array) -> pa.Array:
        return pc.match_substring(texts, "\0")

    row = find_row(corpus, has_nul)
    if not row and corpus.is_rated:  # A rating is stored as JSON, in which NUL is escaped.
        ratings = enumerate((rating for _, _, rating in corpus.rows()), 1)
        row = next((n for n, rating in ratings if rating and "\0" in rating.translation), None)
    if row:
        raise InputError(
            f"row {row:,} has a NUL character, which {format_title} cannot hold; choose JSON Lines"
        )


def _max_references(corpus: Corpus) -> int:
    counts = (pc.list_value_length(batch["references"]) for _, batch in corpus.scan())
    return max((pc.max(batch_counts).as_py() for batch_counts in counts), default=0)


def _rating_fields(rating: Rating) -> dict[str, object]:
    spans = [span.model_dump(exclude_defaults=True) for span in rating.spans or ()]
    return rating.model_dump() | {"spans": spans}


def _cell(value: object) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
