"""Sending a run's model."""

from collections.abc import AsyncIterator, Iterator

from asgiref.sync import sync_to_async
from django.http import Http404, StreamingHttpResponse
from zipstream import ZipStream

from jobs.models import Run

_CHUNK_BYTES = 1 << 20


def model_response(run: Run) -> StreamingHttpResponse:
    if not run.has_model:
        raise Http404("this run has no tuned model")
    name = f"errata-run-{run.pk}"
    archive = ZipStream(sized=True)
    archive.add_path(run.folder.model, name)
    headers = {
        "Content-Length": len(archive),
        "Content-Disposition": f'attachment; filename="{name}.zip"',
    }
    return StreamingHttpResponse(
        _stream(iter(archive)), content_type="application/zip", headers=headers
    )


async def _stream(pieces: Iterator[bytes]) -> AsyncIterator[bytes]:
    """Under ASGI, Django would gather all that a plain iterator yields before sending any of it."""

    def read() -> bytes:
        chunk = bytearray()
        for piece in pieces:
            chunk += piece
            if len(chunk) >= _CHUNK_BYTES:
                break
        return bytes(chunk)

    while chunk := await sync_to_async(read, thread_sensitive=False)():
        yield chunk
