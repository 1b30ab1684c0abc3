"""gettext catalogues."""

import re

import polib

from mtcore.data import limits
from mtcore.data.readers.base import Reading, Unit, Units, collapse
from mtcore.data.readers.sides import is_reversed

_CHARSET = re.compile(r'^(?:msgstr )?"Content-Type:[^"]*charset=(?!CHARSET)([\w.:-]+)', re.M)
# polib refuses comments that gettext accepts, and only flags and obsolete entries matter here.
_COMMENT = re.compile(r"\s*#(?![,~])")


def read(reading: Reading) -> Units:
    catalogue = _parse(reading)
    # gettext spells a script after an at sign, and takes message ids to be English.
    language = catalogue.metadata.get("Language", "").replace("@latin", "-Latn").partition("@")[0]
    source_language = catalogue.metadata.get("X-Source-Language")
    swap = is_reversed(reading, source_language, language)
    if swap and not source_language:
        swap = is_reversed(reading, "en", language)
    for count, entry in enumerate(catalogue, 1):
        reading.file.done = count / len(catalogue)
        skip = "obsolete" if entry.obsolete else "fuzzy" if entry.fuzzy else None
        # Only the first plural form: which of the others translates msgid_plural varies.
        pair = collapse(entry.msgid), collapse(entry.msgstr or entry.msgstr_plural.get(0, ""))
        yield Unit(max(entry.linenum or 0, 1), pair[swap], [pair[not swap]], skip)


def _parse(reading: Reading) -> polib.POFile:
    file = reading.file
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
