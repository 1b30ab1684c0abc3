"""gettext catalogues: PO, and the compiled MO that is all that many packages ship."""

import re
import struct

import numpy as np
import polib

from mtcore.data import limits
from mtcore.data.input_file import Upload
from mtcore.data.readers.base import Reading, TranslationUnit, Units, collapse
from mtcore.data.readers.sides import is_reversed

_CHARSET = re.compile(r'^(?:msgstr )?"Content-Type:[^"]*charset=(?!CHARSET)([\w.:-]+)', re.M)
# polib refuses comments that gettext accepts, and only flags and obsolete entries matter here.
_COMMENT = re.compile(r"\s*#(?![,~])")


def read_po(reading: Reading) -> Units:
    yield from _units(reading, _parse_po(reading.file))


def read_mo(reading: Reading) -> Units:
    yield from _units(reading, _parse_mo(reading.file))


def _units(reading: Reading, catalogue: polib.POFile | polib.MOFile) -> Units:
    # gettext spells a script after an at sign, and takes message ids to be English.
    language = catalogue.metadata.get("Language", "").replace("@latin", "-Latn").partition("@")[0]
    source_language = catalogue.metadata.get("X-Source-Language")
    swap = is_reversed(reading, source_language, language)
    if swap and not source_language:
        swap = is_reversed(reading, "en", language)
    for count, entry in enumerate(catalogue, 1):
        reading.file.done = count / len(catalogue)
        skip = "obsolete" if entry.obsolete else "fuzzy" if getattr(entry, "fuzzy", False) else None
        # Only the first plural form: which of the others translates msgid_plural varies.
        pair = collapse(entry.msgid), collapse(entry.msgstr or entry.msgstr_plural.get(0, ""))
        position = max(entry.linenum or 0, 1) if isinstance(entry, polib.POEntry) else count
        yield TranslationUnit(position, pair[swap], [pair[not swap]], skip)


def _parse_mo(file: Upload) -> polib.MOFile:
    with file.binary(limits.MAX_LOADED_BYTES) as stream:
        content = stream.read()
    order = "<" if content.startswith(b"\xde") else ">"
    try:
        # Entries may share their bytes, so a small file can hold any amount of text.
        count, *tables = struct.unpack_from(f"{order}3I", content, 8)
        lengths = [np.frombuffer(content, f"{order}u4", 2 * count, at)[::2] for at in tables]
        file.check_size(int(np.sum(lengths, dtype=np.uint64)), limits.MAX_LOADED_BYTES)
        copy = file.scratch / "catalogue.mo"
        copy.write_bytes(content)
        return polib.mofile(str(copy))
    except (OSError, ValueError, LookupError, struct.error) as error:
        raise file.error(f"this is not a readable MO file ({error})") from error


def _parse_po(file: Upload) -> polib.POFile:
    charset = _CHARSET.search(file.sample())
    # polib reads a path or a string, and cuts a string at Unicode line separators too.
    copy = file.scratch / "catalogue.po"
    with copy.open("w", encoding="utf-8") as out:
        for line in file.lines(charset[1] if charset else None, limits.MAX_LOADED_BYTES):
            out.write("\n" if _COMMENT.match(line) else line + "\n")
    try:
        return polib.pofile(str(copy), encoding="utf-8")
    except (OSError, ValueError, IndexError) as error:
        place = re.search(r"\(line (\d+)\)", str(error))
        raise file.error("this is not valid PO syntax", int(place[1]) if place else None) from error
