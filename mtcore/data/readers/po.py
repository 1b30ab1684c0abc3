"""Reads gettext catalogues: PO files, and the compiled MO files that many packages ship instead."""

import re
import struct
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import polib

from mtcore.data import limits
from mtcore.data.input_file import InputFile
from mtcore.data.readers import keys
from mtcore.data.readers.base import ImportContext, TranslationUnit, UnitStream
from mtcore.data.readers.inline_codes import TaggedText
from mtcore.data.readers.language_matching import is_reversed

_CHARSET = re.compile(r'^(?:msgstr )?"Content-Type:[^"]*charset=(?!CHARSET)([\w.:-]+)', re.M)
# polib refuses some comments that gettext accepts. Only flags and obsolete entries are needed.
_IGNORED_COMMENT = re.compile(r"\s*#(?![,~])")

_Catalogue = polib.POFile | polib.MOFile


class _Message(NamedTuple):
    position: int
    context: str
    id: str
    text: str
    skip_reason: str | None


def read_po(context: ImportContext) -> UnitStream:
    yield from _read(context, _parse_po)


def read_mo(context: ImportContext) -> UnitStream:
    yield from _read(context, _parse_mo)


def is_monolingual_po(file: InputFile) -> bool:
    return _ids_are_keys(_parse_po(file))


def is_monolingual_mo(file: InputFile) -> bool:
    return _ids_are_keys(_parse_mo(file))


def _read(context: ImportContext, parse: Callable[[InputFile], _Catalogue]) -> UnitStream:
    catalogue = parse(context.file)
    has_keys = _ids_are_keys(catalogue)
    if len(context.files) == 1:
        if has_keys and not context.options.format:
            raise keys.lone_keyed_file_error(
                context.file, "choose its format, po or mo, if its message ids are real texts"
            )
        return _read_bilingual(context, catalogue)
    if not has_keys:
        raise keys.bilingual_file_error(context.file)
    texts = [
        _read_keyed_texts(file, catalogue if file is context.file else parse(file), language)
        for file, language in keys.expected_languages(context)
    ]
    return keys.join_by_key(context, texts)


def _read_bilingual(context: ImportContext, catalogue: _Catalogue) -> UnitStream:
    language = _declared_language(catalogue)
    source_language = catalogue.metadata.get("X-Source-Language")
    swap_sides = is_reversed(context, source_language, language)
    if swap_sides and not source_language:  # gettext assumes that message ids are English.
        swap_sides = is_reversed(context, "en", language)
    for number, (position, _, source, target, skip_reason) in enumerate(_messages(catalogue), 1):
        context.file.fraction_read = number / len(catalogue)
        if swap_sides:
            source, target = target, source
        yield TranslationUnit(position, source, [target], skip_reason)


def _read_keyed_texts(
    file: InputFile, catalogue: _Catalogue, language: str
) -> Iterator[keys.KeyedText]:
    keys.check_declared_language(file, _declared_language(catalogue), language)
    for position, context, message_id, text, skip_reason in _messages(catalogue):
        yield keys.KeyedText(position, f"{context}\0{message_id}", TaggedText(text), skip_reason)


def _declared_language(catalogue: _Catalogue) -> str:
    # gettext writes a script after an at sign, as in sr@latin.
    return catalogue.metadata.get("Language", "").replace("@latin", "-Latn").partition("@")[0]


def _ids_are_keys(catalogue: _Catalogue) -> bool:
    return keys.sources_are_keys((message.id, message.text) for message in _messages(catalogue))


def _messages(catalogue: _Catalogue) -> Iterator[_Message]:
    for number, entry in enumerate(catalogue, 1):
        # Only the first plural form is used. The form that matches msgid_plural varies by language.
        text = entry.msgstr or entry.msgstr_plural.get(0, "")
        skip_reason = None
        if entry.obsolete:
            skip_reason = "obsolete"
        elif isinstance(entry, polib.POEntry) and entry.fuzzy:
            skip_reason = "fuzzy"
        position = max(entry.linenum or 0, 1) if isinstance(entry, polib.POEntry) else number
        yield _Message(position, entry.msgctxt or "", entry.msgid, text, skip_reason)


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
