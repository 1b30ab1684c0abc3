"""The formats, and how a file's name picks one."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from mtcore.data.import_options import FormatName, ImportOptions
from mtcore.data.input_file import Upload
from mtcore.data.readers import delimited, jsonl, parquet, po, text, tmx, wmt, xliff, xlsx
from mtcore.data.readers.base import Reading, Units
from mtcore.data.readers.xml_stream import root_name


class Format(NamedTuple):
    read: Callable[[Reading], Units]
    suffixes: tuple[str, ...] = ()
    root: str | None = None  # the XML element that tells it when the name does not


FORMATS: dict[FormatName, Format] = {
    "text": Format(text.read),  # any other name: corpus.txt, train.de, newstest
    "tsv": Format(delimited.read_tsv, (".tsv", ".tab")),
    "csv": Format(delimited.read_csv, (".csv",)),
    "xlsx": Format(xlsx.read, (".xlsx", ".xlsm")),
    "jsonl": Format(jsonl.read, (".jsonl", ".ndjson", ".json")),
    "parquet": Format(parquet.read, (".parquet", ".pq")),
    "tmx": Format(tmx.read, (".tmx",), "tmx"),
    "xliff": Format(xliff.read, (".xlf", ".xliff", ".sdlxliff", ".mqxliff", ".mxliff"), "xliff"),
    "po": Format(po.read_po, (".po", ".pot")),
    "mo": Format(po.read_mo, (".mo",)),
    "wmt": Format(wmt.read, (), "dataset"),
}
# These would pass for plain text, or fail as it with a puzzling message.
_UNREAD = {".xml", ".sgm", ".sgml", ".html", ".htm", ".rtf", ".srt", ".tbx", ".yaml", ".yml"}
_UNREAD |= {".zip", ".tar", ".tgz", ".bz2", ".xz", ".zst", ".7z", ".sdltm", ".mqxlz"}
_UNREAD |= {".pdf", ".doc", ".docx", ".xls", ".ods"}


def format_of(files: Sequence[Upload], options: ImportOptions) -> FormatName:
    if len(files) == 1:
        return options.format or _named(files[0]) or _bare(files[0], options)
    for file in files:
        if (name := options.format or _named(file) or "text") != "text":
            raise file.error(f"only plain text comes as several files; import {name} on its own")
    return "text"


def _named(file: Upload) -> FormatName | None:
    root = root_name(file)
    for name, known in FORMATS.items():
        if file.suffix in known.suffixes:
            return name
    for name, known in FORMATS.items():
        if root and root == known.root:
            return name
    if file.suffix in _UNREAD:
        what = f"XML with the root <{root}>" if root else f"a {file.suffix} file"
        raise file.error(f"{what} cannot be imported; the formats are {', '.join(FORMATS)}")
    return None


def _bare(file: Upload, options: ImportOptions) -> FormatName:
    """Excel's "Unicode text", and many a published corpus, is TSV in a file called .txt."""
    lines = [line for line in file.sample().splitlines() if line.strip()]
    tabbed = sum("\t" in line.strip() for line in lines)
    return "tsv" if tabbed > len(lines) / 2 or options.source_column else "text"
