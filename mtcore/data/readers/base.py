"""What every reader is given, and what it yields."""

import re
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from mtcore.core.languages import Direction
from mtcore.data.import_options import ImportOptions
from mtcore.data.input_file import Upload
from mtcore.data.ratings import Rating

_LAYOUT = re.compile(r"[ \t\r\n]+")


class TranslationUnit(NamedTuple):
    """One candidate for a segment. The importer trims it, and skips it if a side is missing."""

    position: int
    source: str
    references: Sequence[str] = ()
    skip: str | None = None  # the reason, if the file itself says not to use it
    rating: Rating | None = None


Units = Generator[TranslationUnit, None, None]


@dataclass
class Reading:
    files: Sequence[Upload]
    direction: Direction
    options: ImportOptions
    notes: list[str] = field(default_factory=list)

    @property
    def file(self) -> Upload:
        return self.files[0]


def collapse(text: str) -> str:
    """One space for each run of ASCII white space, which in markup is only layout."""
    if "  " in text or "\n" in text or "\t" in text or "\r" in text:
        return _LAYOUT.sub(" ", text)
    return text
