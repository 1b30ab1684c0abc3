"""Streams files to the client without loading them into memory."""

from collections.abc import AsyncIterator, Iterable, Iterator
from pathlib import Path

from asgiref.sync import sync_to_async
from django.http import StreamingHttpResponse
from zipstream import ZipStream

from jobs.models import Dataset, Run
from mtcore.core.errors import InputError
from mtcore.data.corpus import Corpus
from mtcore.data.writers.registry import OUTPUT_FORMATS
from mtcore.reporting.results import SegmentOutputs

_CHUNK_BYTES = 1 << 20
_CONTENT_TYPES = {
    ".zip": "application/zip",
    ".csv": "text/csv; charset=utf-8",
    ".txt": "text/plain; charset=utf-8",
    ".tsv": "text/tab-separated-values; charset=utf-8",
    ".jsonl": "application/jsonl; charset=utf-8",
    ".tmx": "application/x-tmx+xml; charset=utf-8",
    ".xlf": "application/x-xliff+xml; charset=utf-8",
    ".xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    ".tex": "application/x-tex; charset=utf-8",
    ".html": "text/html; charset=utf-8",
}


def file_response(name: str, pieces: Iterable[bytes]) -> StreamingHttpResponse:
    """`name` is not escaped, so it must never come from a user."""
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    content_type = _CONTENT_TYPES[Path(name).suffix]
    return StreamingHttpResponse(_stream(iter(pieces)), content_type=content_type, headers=headers)


def zip_response(folder: Path, name: str) -> StreamingHttpResponse:
    archive = ZipStream(sized=True)
    archive.add_path(folder, name)
    response = file_response(f"{name}.zip", archive)
    response["Content-Length"] = len(archive)
    return response


def dataset_response(dataset: Dataset, format_name: str) -> StreamingHttpResponse:
    if not (output := OUTPUT_FORMATS.get(format_name)):
        raise InputError(f"choose one of the formats {', '.join(OUTPUT_FORMATS)}")
    if not dataset.is_ready:
        raise InputError("this dataset is not ready")
    name = f"errata-dataset-{dataset.pk}{output.suffix}"
    return file_response(name, output.write(dataset.corpus()))


def translation_rows(run: Run, test: int) -> Iterator[list[object]]:
    systems = run.test_summaries[test].systems
    yield ["segment", "source", "reference", *systems, "gain"]
    with run.folder.translations(test).open("rb") as lines:
        for number, row in enumerate(map(SegmentOutputs.model_validate_json, lines), 1):
            texts = (row.outputs[system].text for system in systems)
            yield [row.number or number, row.source, row.reference, *texts, row.gain]


def source_lines(corpus: Corpus) -> Iterator[bytes]:
    """One line for each source. Every kind of line break in a source becomes a space."""
    return (f"{' '.join(segment.source.splitlines())}\n".encode() for segment in corpus)


async def _stream(pieces: Iterator[bytes]) -> AsyncIterator[bytes]:
    """Under ASGI, Django reads a synchronous iterator to its end before it sends anything."""

    def read_chunk() -> bytes:
        chunk = bytearray()
        for piece in pieces:
            chunk += piece
            if len(chunk) >= _CHUNK_BYTES:
                break
        return bytes(chunk)

    while chunk := await sync_to_async(read_chunk, thread_sensitive=False)():
        yield chunk
