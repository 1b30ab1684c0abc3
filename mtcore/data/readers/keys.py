"""Joins files that each hold one language, and that identify each text by a key."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from mtcore.core.errors import InputError
from mtcore.core.languages import same_language
from mtcore.data.input_file import InputFile
from mtcore.data.readers.base import ImportContext, TranslationUnit, UnitStream
from mtcore.data.readers.file_names import parse_file_name
from mtcore.data.readers.inline_codes import TaggedText, spell_codes
from mtcore.data.readers.language_matching import is_language_code

KEY_SAMPLE_SIZE = 100

_MIN_KEY_CHARACTERS = 6  # A shorter text is more probably an abbreviation, such as Ph.D.
# Such as cart.empty_text, ERROR_404, doc:0001 and forgotPassword.
_KEY = re.compile(r"[A-Za-z][A-Za-z\d-]*+(?:[._:]++[A-Za-z\d-]++)++|[a-z]{2,}+(?:[A-Z][a-z\d]++)++")


class KeyedText(NamedTuple):
    position: int
    key: str
    text: TaggedText
    skip_reason: str | None = None


def is_key(text: str) -> bool:
    return len(text) >= _MIN_KEY_CHARACTERS and bool(_KEY.fullmatch(text))


def sources_are_keys(pairs: Iterable[tuple[str, str]]) -> bool:
    """Judges a sample of (source, target). A name such as Node.js is its own translation."""
    votes = [
        is_key(source.strip())
        for source, target in pairs
        if source.strip() not in ("", target.strip())
    ]
    return sum(votes) > len(votes) / 2


def lone_keyed_file_error(file: InputFile, alternative: str) -> InputError:
    return file.option_error(
        "it has keys in place of source texts, so it holds only one language; give the source "
        f"language's file, and its translation as the target file, or {alternative}"
    )


def bilingual_file_error(file: InputFile) -> InputError:
    return file.error(
        "it already holds sources and their translations; import it without a target file"
    )


def expected_languages(context: ImportContext) -> Iterator[tuple[InputFile, str]]:
    """Each of the files to join, with the language that it must hold."""
    for index, file in enumerate(context.files):
        yield file, context.direction.target if index else context.direction.source


def check_declared_language(file: InputFile, declared: str | None, expected: str) -> None:
    if declared and is_language_code(declared) and not same_language(expected, declared):
        raise file.error(
            f"it is in {declared}, but {expected} was expected; check the dataset's languages, "
            "and give the source language's file first"
        )


def join_by_key(context: ImportContext, texts: Sequence[Iterable[KeyedText]]) -> UnitStream:
    """`texts` has an item for each file. Rows are in the order of the first, the source."""
    roles = [parse_file_name(file.name, context.direction).role for file in context.files]
    if roles[0] == "target" and "source" in roles:
        raise context.file.error(
            "its name shows that it holds the translations; give the source language's file first"
        )
    translations = [dict(_number_repeated_keys(file_texts)) for file_texts in texts[1:]]
    has_common_key = False
    for key, source in _number_repeated_keys(texts[0]):
        targets = [by_key.pop(key) for by_key in translations if key in by_key]
        has_common_key = has_common_key or bool(targets)
        yield TranslationUnit(
            source.position,
            spell_codes(source.text, source.text),
            [spell_codes(target.text, source.text) for target in targets if not target.skip_reason],
            source.skip_reason,
            no_target_reason=targets[0].skip_reason if targets else None,
        )
    if not translations:
        return
    names = " and ".join(file.name for file in context.files)
    if not has_common_key:
        raise InputError(f"{names} have no key in common, so they cannot be joined")
    for by_key in translations:
        for target in by_key.values():
            excerpt = spell_codes(target.text, target.text)
            yield TranslationUnit(target.position, excerpt, skip_reason="no source")
    context.notes.append(f"{names} were joined by key.")


def _number_repeated_keys(
    texts: Iterable[KeyedText],
) -> Iterator[tuple[tuple[str, int], KeyedText]]:
    """A key can repeat, for example in each <file> of an XLIFF document. Repeats match in order."""
    counts: Counter[str] = Counter()
    for text in texts:
        counts[text.key] += 1
        yield (text.key, counts[text.key]), text
