"""Tells other commands the address at which `errata serve` is listening."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from django.conf import settings

DEFAULT_PORT = 8000


@contextmanager
def recorded_server_url(url: str) -> Iterator[None]:
    with suppress(OSError):  # the server must start on a full disk, so that runs can be deleted
        _url_file().write_text(url)
    try:
        yield
    finally:
        _url_file().unlink(missing_ok=True)


def running_server_url() -> str:
    """If no server is running, this is the address that one would have by default."""
    with suppress(FileNotFoundError):
        if url := _url_file().read_text():
            return url
    return f"http://127.0.0.1:{DEFAULT_PORT}"


def _url_file() -> Path:
    return settings.ERRATA_HOME / "server_url"
