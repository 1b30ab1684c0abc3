"""Simulates a full disk in each process that has this folder on its PYTHONPATH.

The disk has no free space while the target of the link `fills-the-disk` in ERRATA_HOME exists.
"""

import os
import shutil
from pathlib import Path

_real_disk_usage = shutil.disk_usage


def _disk_usage(path):
    usage = _real_disk_usage(path)
    is_full = Path(os.environ["ERRATA_HOME"], "fills-the-disk").exists()
    return usage._replace(used=usage.total, free=0) if is_full else usage


shutil.disk_usage = _disk_usage
