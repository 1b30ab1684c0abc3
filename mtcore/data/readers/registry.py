"""Lists the file formats, and detects the format of a file."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from mtcore.data.import_options import FormatName, ImportOptions
from mtcore.data.input_file import InputFile
from mtcore.data.readers import delimited, jsonl, parquet, po, text, tmx, wmt, xliff, xlsx
from mtcore.data.readers.base import ImportContext, UnitStream
from mtcore.data.readers.xml_stream import root_tag


class Format(NamedTuple):
    read: Callable[[ImportContext], UnitStream]
    suffixes: tuple[str, ...] = ()
    xml_root: str | None = None  # Identifies the format if the file's suffix does not.


FORMATS: dict[FormatName, Format] = {
    "text": Format(text.read),  # Any other name, such as corpus.txt, train.de or newstest.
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
# These files would be read as plain text by mistake, or would fail with a confusing message.
_UNSUPPORTED_SUFFIXES = {
    *(".xml", ".sgm", ".sgml", ".html", ".htm", ".rtf", ".srt", ".tbx", ".yaml", ".yml"),
    *(".zip", ".tar", ".tgz", ".bz2", ".xz", ".zst", ".7z", ".sdltm", ".mqxlz"),
    *(".pdf", ".doc", ".docx", ".xls", ".ods"),
}


def detect_format(files: Sequence[InputFile], options: ImportOptions) -> FormatName:
    if len(files) == 1:
        [file] = files
        return options.format or _format_by_suffix_or_root(file) or _text_or_tsv(file, options)
    for file in files:
        if (name := options.format or _format_by_suffix_or_root(file) or "text") != "text":
            raise file.error(
                f"only plain text can be imported from several files; import this {name} file alone"
            )
    return "text"


def _format_by_suffix_or_root(file: InputFile) -> FormatName | None:
    root = root_tag(file)
    for name, file_format in FORMATS.items():
        if file.suffix in file_format.suffixes:
            return name
    for name, file_format in FORMATS.items():
        if root and root == file_format.xml_root:
            return name
    if file.suffix in _UNSUPPORTED_SUFFIXES:
        file_type = f"XML with the root <{root}>" if root else f"a {file.suffix} file"
        raise file.error(f"{file_type} cannot be imported; the formats are {', '.join(FORMATS)}")
    return None


def _text_or_tsv(file: InputFile, options: ImportOptions) -> FormatName:
    """Excel's "Unicode text" format and many published corpora are TSV with a .txt suffix."""
    lines = [line for line in file.head().splitlines() if line.strip()]
    lines_with_tabs = sum("\t" in line.strip() for line in lines)
    return "tsv" if lines_with_tabs > len(lines) / 2 or options.source_column else "text"
