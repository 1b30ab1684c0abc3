"""What the run form remembers from one request to the next."""

from typing import Any, Self

from django.core import signing
from pydantic import BaseModel, ValidationError


class RunDraft(BaseModel):
    """Says where each value came from, so that a preset never replaces what the user typed.

    The keys are field names, such as `reward.metric`.
    """

    preset: str = ""
    original: int | None = None  # the run that is cloned
    given: dict[str, Any] = {}  # option values from an earlier run, or from the page's address
    typed: dict[str, Any] = {}  # as the browser sent them, including those of other methods

    def dumps(self) -> str:
        return signing.dumps(self.model_dump(), salt=__name__, compress=True)

    @classmethod
    def loads(cls, text: str) -> Self:
        try:
            return cls.model_validate(signing.loads(text, salt=__name__))
        except (signing.BadSignature, ValidationError):
            return cls()  # every value in the form then counts as typed
