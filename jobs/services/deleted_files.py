"""Recognises the failure of a reader whose dataset or run was deleted while it read.

A reader does not take the deletion lock, because a large download would then block every delete.
"""

import re

from django.conf import settings

from jobs.models import Dataset, Run
from jobs.models.deletion import DeletedError, is_deleted
from mtcore.core.errors import error_chain

_MODELS_BY_FOLDER: dict[str, type[Dataset | Run]] = {"datasets": Dataset, "runs": Run}


def as_deleted_error(error: BaseException) -> DeletedError | None:
    """The error to report, if a delete caused this one."""
    pattern = re.escape(str(settings.ERRATA_HOME)) + r"/(datasets|runs)/(\d+)"
    for cause in error_chain(error):
        if isinstance(cause, DeletedError):
            return cause
        # Arrow's errors have the path only in their message.
        if isinstance(cause, FileNotFoundError) and (found := re.search(pattern, str(cause))):
            model = _MODELS_BY_FOLDER[found[1]]
            if is_deleted(model(pk=int(found[2]))):
                return DeletedError(f"the {model._meta.verbose_name} has just been deleted")
    return None
