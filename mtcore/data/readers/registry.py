"""The formats, and how a file's name picks one."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from mtcore.data.import_options import FormatName, ImportOptions
from mtcore.data.readers import delimited, po, text
from mtcore.data.readers.base import Reading, Units
from mtcore.data.upload import Upload


class Format(NamedTuple):
    read: Callable[[Reading], Units]
    suffixes: tuple[str, ...] = ()


FORMATS: dict[FormatName, Format] = {
    "text": Format(text.read),
    "tsv": Format(delimited.read_tsv, (".tsv", ".tab")),
    "csv": Format(delimited.read_csv, (".csv",)),
    "po": Format(po.read, (".po", ".pot")),
}


def format_of(files: Sequence[Upload], options: ImportOptions) -> FormatName:
    if len(files) > 1:
        return "text"
    return options.format or next(
        (n for n, f in FORMATS.items() if files[0].suffix in f.suffixes), "text"
    )
