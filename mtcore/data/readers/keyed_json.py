"""Reads the JSON files in which software keeps its texts: one file for each language, by key."""

import json
from collections.abc import Iterator

from mtcore.core.languages import closest_language
from mtcore.data.input_file import InputFile
from mtcore.data.readers.base import ImportContext, TranslationUnit, UnitStream
from mtcore.data.readers.inline_codes import TaggedText
from mtcore.data.readers.json_file import load_json, refuse_deep_nesting, replace_surrogates
from mtcore.data.readers.keys import (
    KeyedText,
    check_declared_language,
    expected_languages,
    join_by_key,
    lone_keyed_file_error,
)
from mtcore.data.readers.language_matching import is_language_code

# Only strings are texts. `float` takes a number of any length, which `int` does not.
_DECODER = json.JSONDecoder(parse_int=float, strict=False)
# Browser extensions and FormatJS keep a text in an object, beside notes for its translator.
_MESSAGE_FIELDS = {"message", "defaultMessage"}
_NOTE_FIELDS = {"description", "placeholders", "id"}


def read(context: ImportContext) -> UnitStream:
    texts = [_read_texts(context, file, language) for file, language in expected_languages(context)]
    return join_by_key(context, texts)


def read_alone(context: ImportContext) -> UnitStream:
    """One file has both languages only if its keys are the source texts, as in Laravel."""
    _, texts = _load(context, context.file)
    if sum(" " in text.key for text in texts) <= len(texts) / 3:
        raise lone_keyed_file_error(
            context.file, "choose the format keyed_json to import its texts as sources only"
        )
    if all(text.text.text in (text.key, "") for text in texts):  # The source language's own file.
        yield from (TranslationUnit(text.position, text.key) for text in texts)
        return
    context.notes.append("The keys were taken as the sources, and the values as the references.")
    for position, key, text, skip_reason in texts:
        yield TranslationUnit(position, key, [text.text], skip_reason)


def _read_texts(context: ImportContext, file: InputFile, language: str) -> list[KeyedText]:
    declared, texts = _load(context, file)
    check_declared_language(file, declared, language)
    return texts


def _load(context: ImportContext, file: InputFile) -> tuple[str | None, list[KeyedText]]:
    """The language that the file declares, and its texts."""
    with refuse_deep_nesting(file):
        root = load_json(file, _DECODER)
        if not isinstance(root, dict):
            raise file.error('this is not a JSON object such as {"key": "text"}')
        declared, content = _unwrap(context, root)
        texts = []
        for position, (key, text) in enumerate(_flatten(content, ""), 1):
            whole_key, whole_text = replace_surrogates(key), replace_surrogates(text)
            skip_reason = None if (whole_key, whole_text) == (key, text) else "broken Unicode"
            texts.append(KeyedText(position, whole_key, TaggedText(whole_text), skip_reason))
    return declared, texts


def _unwrap(context: ImportContext, root: dict[str, object]) -> tuple[str | None, object]:
    """Separates the declared language from the object that holds the texts."""
    language = root.get("lang")
    if isinstance(language, str) and isinstance(root.get("text"), dict):  # Salesforce's layout.
        return language, root["text"]
    if len(root) == 1:  # The layout of Rails: {"en": {…}}.
        [(key, content)] = root.items()
        is_language = is_language_code(key) and closest_language(key, context.direction)
        if is_language and isinstance(content, dict):
            return key, content
    language = root.get("@@locale")  # Flutter's layout.
    return language if isinstance(language, str) else None, root


def _flatten(value: object, key: str) -> Iterator[tuple[str, str]]:
    """Nested keys are joined by points, so that a nested file matches a flat one."""
    prefix = f"{key}." if key else ""
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _flatten(item, f"{prefix}{index}")
    elif isinstance(value, dict):
        names = value.keys() - _NOTE_FIELDS
        if key and len(names) == 1 and names <= _MESSAGE_FIELDS:
            yield from _flatten(value[names.pop()], key)
            return
        for name, item in value.items():
            if not name.startswith("@"):  # Such a key holds notes about another key.
                yield from _flatten(item, prefix + name)
