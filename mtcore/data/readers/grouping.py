"""Finds the files of an upload that are parts of the same rows, such as `en.json` and `de.json`."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from mtcore.core.languages import Direction, closest_language
from mtcore.data.import_options import ImportOptions
from mtcore.data.input_file import InputFile
from mtcore.data.readers.file_names import (
    WILDCARD,
    FileName,
    Role,
    comparable_name,
    parse_file_name,
)
from mtcore.data.readers.language_matching import is_language_code
from mtcore.data.readers.registry import can_join

_Named = tuple[InputFile, FileName]


class FileGroups(NamedTuple):
    groups: list[list[InputFile]]  # Each is read together, and starts with its source file.
    other_languages: list[InputFile]  # Such as `fr.json` beside `en.json` and `de.json`.


def group_files(
    files: Sequence[InputFile], direction: Direction, options: ImportOptions
) -> FileGroups:
    """Groups files whose names differ only in a language or a role. Any other file is alone."""
    by_pattern: dict[str, list[_Named]] = defaultdict(list)
    for file in files:
        name = parse_file_name(file.name, direction)
        by_pattern[name.pattern].append((file, name))
    group_of: dict[InputFile, list[InputFile]] = {}
    patterns = []  # A file that has one of these names, but with another language, is left out.
    bilingual_files: set[InputFile] = set()
    for pattern, named_files in by_pattern.items():
        group = _order_by_role(named_files, direction)
        if group and can_join(group, options):
            group_of |= dict.fromkeys(group, group)
            patterns.append(pattern)
        elif any(name.role == "target" and name.language for _, name in named_files):
            bilingual_files.update(file for file, _ in named_files)  # Such as `de/django.po`.
            patterns.append(pattern)
    result = FileGroups([], [])
    for file in files:
        if file in group_of:
            if file is group_of[file][0]:
                result.groups.append(group_of[file])
        elif file not in bilingual_files and any(_is_other_language(file, p) for p in patterns):
            result.other_languages.append(file)
        else:
            result.groups.append([file])
    return result


def _order_by_role(named_files: Sequence[_Named], direction: Direction) -> list[InputFile]:
    """The source and then its translations, or nothing if one of them is missing."""

    def with_role(role: Role, language: str) -> list[InputFile]:
        """Of several variants of a language, such as `de` and `de-CH`, the closest is taken."""
        names = [(file, name) for file, name in named_files if name.role == role]
        closest = closest_language(language, (name.language or "" for _, name in names))
        return [file for file, name in names if name.language in (None, closest)]

    sources = with_role("source", direction.source)
    machine = with_role("machine", direction.target)
    post_edits = with_role("post_edit", direction.target)
    if len(machine) == len(post_edits) == 1:
        translations = machine + post_edits
    else:
        translations = with_role("target", direction.target) or post_edits or machine
    return sources + translations if len(sources) == 1 and translations else []


def _is_other_language(file: InputFile, pattern: str) -> bool:
    """Whether the name has a language's code where the pattern has its last wildcard."""
    *parts, ending = map(re.escape, pattern.split(WILDCARD))
    word = r"[a-z][a-z\d_-]{1,11}"
    # Most words of three letters, such as `all`, are also codes, so those need a subtag.
    code = r"([a-z]{2}|[a-z]{2,3}(?:[-_][a-z\d]{2,4}){1,2})"
    match = re.fullmatch(word.join(parts) + code + ending, comparable_name(file.name))
    return match is not None and is_language_code(match[1])
