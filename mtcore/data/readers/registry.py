"""Lists the file formats, and detects the format of a file."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from mtcore.data.import_options import FormatName, ImportOptions
from mtcore.data.input_file import InputFile
from mtcore.data.readers import (
    delimited,
    jsonl,
    keyed_json,
    parquet,
    po,
    tbx,
    text,
    tmx,
    wmt,
    xliff,
    xlsx,
)
from mtcore.data.readers.base import ImportContext, UnitStream
from mtcore.data.readers.json_file import is_one_object
from mtcore.data.readers.xml_stream import root_tag


class Format(NamedTuple):
    read: Callable[[ImportContext], UnitStream]
    suffixes: tuple[str, ...] = ()
    xml_roots: tuple[str, ...] = ()  # These identify the format if the file's suffix does not.
    # For a format that can join several files: whether this one holds a single language.
    is_monolingual: Callable[[InputFile], bool] | None = None


FORMATS: dict[FormatName, Format] = {
    # Any other name, such as corpus.txt, train.de or newstest.
    "text": Format(text.read, is_monolingual=lambda file: not _has_tabs(file)),
    "tsv": Format(delimited.read_tsv, (".tsv", ".tab")),
    "csv": Format(delimited.read_csv, (".csv",)),
    "xlsx": Format(xlsx.read, (".xlsx", ".xlsm")),
    "jsonl": Format(jsonl.read, (".jsonl", ".ndjson", ".json", ".arb")),
    "keyed_json": Format(keyed_json.read, is_monolingual=is_one_object),
    "parquet": Format(parquet.read, (".parquet", ".pq")),
    "tmx": Format(tmx.read, (".tmx",), ("tmx",)),
    "xliff": Format(
        xliff.read,
        (".xlf", ".xliff", ".sdlxliff", ".mqxliff", ".mxliff"),
        ("xliff",),
        xliff.is_monolingual,
    ),
    "tbx": Format(tbx.read, (".tbx",), tbx.ROOTS),
    "po": Format(po.read_po, (".po", ".pot"), is_monolingual=po.is_monolingual_po),
    "mo": Format(po.read_mo, (".mo",), is_monolingual=po.is_monolingual_mo),
    "wmt": Format(wmt.read, (), ("dataset",)),
}
# These files would be read as plain text by mistake, or would fail with a confusing message.
_UNSUPPORTED_SUFFIXES = {
    *(".xml", ".sgm", ".sgml", ".html", ".htm", ".rtf", ".srt", ".yaml", ".yml"),
    *(".zip", ".tar", ".tgz", ".bz2", ".xz", ".zst", ".7z", ".sdltm", ".mqxlz"),
    *(".pdf", ".doc", ".docx", ".xls", ".ods"),
}


def detect_format(files: Sequence[InputFile], options: ImportOptions) -> FormatName:
    if len(files) == 1:
        [file] = files
        return options.format or _format_by_suffix_or_root(file) or _text_or_tsv(file, options)
    names = _formats_of_several(files, options)
    for file, name in zip(files, names, strict=True):
        if name != names[0] or not FORMATS[name].is_monolingual:
            raise file.error(
                "only plain text, or files of one format whose texts have keys, can be read side "
                f"by side; import this {name} file alone"
            )
    return names[0]


def can_join(files: Sequence[InputFile], options: ImportOptions) -> bool:
    """Whether the files can be read side by side, with the first as the source."""
    names = set(_formats_of_several(files, options))
    is_monolingual = FORMATS[names.pop()].is_monolingual
    return not names and is_monolingual is not None and is_monolingual(files[0])


def _formats_of_several(files: Sequence[InputFile], options: ImportOptions) -> list[FormatName]:
    names = [options.format or _format_by_suffix_or_root(file) or "text" for file in files]
    if names[0] == "jsonl" and is_one_object(files[0]):
        return ["keyed_json" if name == "jsonl" else name for name in names]
    return names


def _format_by_suffix_or_root(file: InputFile) -> FormatName | None:
    root = root_tag(file)
    for name, file_format in FORMATS.items():
        if file.suffix in file_format.suffixes:
            return name
    for name, file_format in FORMATS.items():
        if root in file_format.xml_roots:
            return name
    if file.suffix in _UNSUPPORTED_SUFFIXES:
        file_type = f"XML with the root <{root}>" if root else f"a {file.suffix} file"
        raise file.error(f"{file_type} cannot be imported; the formats are {', '.join(FORMATS)}")
    return None


def _text_or_tsv(file: InputFile, options: ImportOptions) -> FormatName:
    has_columns = options.source_column or options.machine_column or options.header_row
    return "tsv" if has_columns or _has_tabs(file) else "text"


def _has_tabs(file: InputFile) -> bool:
    """Excel's "Unicode text" format and many published corpora are TSV with a .txt suffix."""
    lines = [line for line in file.head().splitlines() if line.strip()]
    return sum("\t" in line.strip() for line in lines) > len(lines) / 2
