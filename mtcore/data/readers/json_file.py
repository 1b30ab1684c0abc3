"""Parses JSON, with errors that name the file and the line."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mtcore.data import limits
from mtcore.data.input_file import InputFile

# Numbers are kept as text, so that 1.50 does not become 1.5.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str, strict=False)


def parse_json(
    file: InputFile, text: str, first_line: int = 1, decoder: json.JSONDecoder = _DECODER
) -> Any:
    try:
        return decoder.decode(text)
    except json.JSONDecodeError as error:
        raise file.error(
            f"this is not JSON ({error.msg}); give one object per line, or one array of objects",
            first_line + error.lineno - 1,
        ) from error


def load_json(file: InputFile, decoder: json.JSONDecoder = _DECODER) -> Any:
    return parse_json(file, "".join(file.chunks(limit=limits.MAX_LOADED_BYTES)), decoder=decoder)


def is_one_object(file: InputFile) -> bool:
    """Whether the file seems to be one JSON object, and not an array or JSON Lines."""
    if file.suffix in (".jsonl", ".ndjson") or not file.head().lstrip().startswith("{"):
        return False
    text = ""
    for chunk in file.chunks():
        text += chunk
        first_line, _, rest = text.lstrip().partition("\n")
        if rest.strip():
            return not first_line.rstrip().endswith("}")
        if len(text) > limits.MAX_LINE_CHARACTERS:
            break
    return True


@contextmanager
def refuse_deep_nesting(file: InputFile) -> Iterator[None]:
    try:
        yield
    except RecursionError as error:
        raise file.error("its JSON is nested too deeply") from error


def replace_surrogates(text: str) -> str:
    """JSON can hold half of a surrogate pair, for example if a string was cut inside an emoji."""
    return text if text.isascii() else text.encode(errors="replace").decode()
