"""Words the notes of an import that reads several files or sheets."""

from collections import defaultdict
from collections.abc import Sequence

_MAX_LISTED_NAMES = 10


def list_names(names: Sequence[str]) -> str:
    more = len(names) - _MAX_LISTED_NAMES
    return ", ".join(names[:_MAX_LISTED_NAMES]) + (f" and {more:,} more" if more > 0 else "")


def combine_notes(parts: Sequence[tuple[str, Sequence[str]]]) -> list[str]:
    """`parts` are (name, notes). A note is given once, and names its parts unless all have it."""
    names_by_note = defaultdict(list)
    for name, notes in parts:
        for note in dict.fromkeys(notes):
            names_by_note[note].append(name)
    return [
        note
        if len(names) == len(parts) or note.startswith(f"{list_names(names)} and ")
        else f"{list_names(names)}: {note}"
        for note, names in names_by_note.items()
    ]
