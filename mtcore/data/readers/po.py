"""Reads gettext catalogues: PO files, and the compiled MO files that many packages ship instead."""

import re
import struct

import numpy as np
import polib

from mtcore.data import limits
from mtcore.data.input_file import InputFile
from mtcore.data.readers.base import ImportContext, TranslationUnit, UnitStream, collapse_whitespace
from mtcore.data.readers.language_matching import is_reversed

_CHARSET = re.compile(r'^(?:msgstr )?"Content-Type:[^"]*charset=(?!CHARSET)([\w.:-]+)', re.M)
# polib refuses some comments that gettext accepts. Only flags and obsolete entries are needed.
_IGNORED_COMMENT = re.compile(r"\s*#(?![,~])")


def read_po(context: ImportContext) -> UnitStream:
    yield from _read_catalogue(context, _parse_po(context.file))


def read_mo(context: ImportContext) -> UnitStream:
    yield from _read_catalogue(context, _parse_mo(context.file))


def _read_catalogue(context: ImportContext, catalogue: polib.POFile | polib.MOFile) -> UnitStream:
    # gettext writes a script after an at sign, as in sr@latin.
    language = catalogue.metadata.get("Language", "").replace("@latin", "-Latn").partition("@")[0]
    source_language = catalogue.metadata.get("X-Source-Language")
    swap_sides = is_reversed(context, source_language, language)
    if swap_sides and not source_language:  # gettext assumes that message ids are English.
        swap_sides = is_reversed(context, "en", language)
    for number, entry in enumerate(catalogue, 1):
        context.file.fraction_read = number / len(catalogue)
        source = collapse_whitespace(entry.msgid)
        # Only the first plural form is used. The form that matches msgid_plural varies by language.
        target = collapse_whitespace(entry.msgstr or entry.msgstr_plural.get(0, ""))
        if swap_sides:
            source, target = target, source
        skip_reason = None
        if entry.obsolete:
            skip_reason = "obsolete"
        elif isinstance(entry, polib.POEntry) and entry.fuzzy:
            skip_reason = "fuzzy"
        position = max(entry.linenum or 0, 1) if isinstance(entry, polib.POEntry) else number
        yield TranslationUnit(position, source, [target], skip_reason)


def _parse_mo(file: InputFile) -> polib.MOFile:
    with file.open_binary(limits.MAX_LOADED_BYTES) as stream:
        content = stream.read()
    byte_order = "<" if content.startswith(b"\xde") else ">"
    try:
        # Entries may point to the same bytes, so a small file can hold any amount of text.
        entry_count, *table_offsets = struct.unpack_from(f"{byte_order}3I", content, 8)
        lengths = [
            np.frombuffer(content, f"{byte_order}u4", 2 * entry_count, offset)[::2]
            for offset in table_offsets
        ]
        file.check_size(int(np.sum(lengths, dtype=np.uint64)), limits.MAX_LOADED_BYTES)
        copy = file.temp_dir / "catalogue.mo"
        copy.write_bytes(content)
        return polib.mofile(str(copy))
    except (OSError, ValueError, LookupError, struct.error) as error:
        raise file.error(f"this is not a readable MO file ({error})") from error


def _parse_po(file: InputFile) -> polib.POFile:
    charset = _CHARSET.search(file.head())
    # polib is given a path, because it would also split a string at Unicode line separators.
    copy = file.temp_dir / "catalogue.po"
    with copy.open("w", encoding="utf-8") as out:
        for line in file.lines(charset[1] if charset else None, limits.MAX_LOADED_BYTES):
            out.write("\n" if _IGNORED_COMMENT.match(line) else line + "\n")
    try:
        return polib.pofile(str(copy), encoding="utf-8")
    except (OSError, ValueError, IndexError) as error:
        line_match = re.search(r"\(line (\d+)\)", str(error))
        line_number = int(line_match[1]) if line_match else None
        raise file.error("this is not valid PO syntax", line_number) from error
