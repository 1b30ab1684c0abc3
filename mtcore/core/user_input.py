"""The one check of the strings and the nesting in what a user sends.

PostgreSQL cannot store NUL, UTF-8 cannot encode a lone surrogate, and code that visits deeply
nested data runs out of stack.
"""

import json
import re
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

MAX_DEPTH = 32
TOO_DEEP = f"lists and objects must not be nested more than {MAX_DEPTH} levels deep"
_INVALID_CHARACTER = re.compile("[\0\ud800-\udfff]")
_MAX_PROBLEMS = 20
_MAX_NAME_CHARACTERS = 100

FieldPath = tuple[str, ...]


def find_problems(value: object) -> dict[FieldPath, str]:
    """A message for each invalid name or value in JSON data. The paths are safe to show."""
    return dict(islice(_problems(value, ()), _MAX_PROBLEMS))


def load_json(text: str | bytes) -> Any:
    """Like `json.loads`, but anything that `find_problems` finds is also a ValueError."""
    try:
        value = json.loads(text)
    except RecursionError:
        raise ValueError(TOO_DEEP) from None
    for path, message in find_problems(value).items():
        raise ValueError(f"{'.'.join(path)}: {message}" if path else message)
    return value


def _problems(value: object, path: FieldPath) -> Iterator[tuple[FieldPath, str]]:
    if isinstance(value, str):
        if character := _describe_invalid_character(value):
            yield path, f"this text must not contain {character}"
    elif isinstance(value, Mapping | list):
        if len(path) >= MAX_DEPTH:
            yield path[:2], TOO_DEEP
            return
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            name = str(key)
            item_path = (*path, _INVALID_CHARACTER.sub("\ufffd", name[:_MAX_NAME_CHARACTERS]))
            if character := _describe_invalid_character(name):
                yield item_path, f"this name must not contain {character}"
            else:
                yield from _problems(item, item_path)


def _describe_invalid_character(text: str) -> str | None:
    if not (found := _INVALID_CHARACTER.search(text)):
        return None
    if found[0] == "\0":
        return "a NUL character (U+0000)"
    return f"half of a surrogate pair (U+{ord(found[0]):04X})"
