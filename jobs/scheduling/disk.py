"""Whether the disk of ERRATA_HOME is full, and a reserve of space for when it is.

On a full disk SQLite cannot write, so it could store neither a run's failure nor a delete. The
server therefore keeps a reserve file, which any process deletes when the disk becomes full.
"""

import errno
import os
import shutil
from pathlib import Path

from django.conf import settings

RESERVE_BYTES = 16 * 2**20  # several times the usual size of SQLite's write-ahead log
_MIN_FREE_BYTES = 2**20


def is_full() -> bool:
    """A released reserve does not count as free space, because it is only for the database."""
    # If the reserve is released between these two lines, the answer must still be True.
    free_bytes = shutil.disk_usage(settings.ERRATA_HOME).free
    return free_bytes + _reserved_bytes() < RESERVE_BYTES + _MIN_FREE_BYTES


def require_space() -> None:
    """Call this before work that writes files, which would otherwise use a released reserve."""
    if is_full():
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def release_reserve() -> None:
    _reserve_file().unlink(missing_ok=True)


def release_reserve_if_full() -> None:
    if is_full():
        release_reserve()


def update_reserve() -> None:
    """Release the reserve, or write it again if there is space. Only `errata serve` calls this."""
    if is_full():
        release_reserve()
    elif _reserved_bytes() < RESERVE_BYTES:
        # Random bytes, because some file systems compress zeros. It has its final name from the
        # start, so that `is_full` counts the part that is written.
        try:
            _reserve_file().write_bytes(os.urandom(RESERVE_BYTES))
        except OSError:
            release_reserve()


def _reserve_file() -> Path:
    return settings.ERRATA_HOME / "reserved-space"


def _reserved_bytes() -> int:
    try:
        return _reserve_file().stat().st_size
    except FileNotFoundError:
        return 0
