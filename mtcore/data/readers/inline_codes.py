"""Converts the inline codes of TMX and XLIFF to the spelling that a stored segment has.

Codes are numbered in the order of the source. So a source gets the same numbers from any file,
whatever ids the file uses.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from itertools import count
from typing import Literal, NamedTuple
from xml.etree.ElementTree import Element

from mtcore.data.xml_extensions import CHARACTER_OF_TYPE

_Role = Literal["start", "end", "lone"]

# These elements enclose text.
_PAIRED_TAGS = {"g", "pc", "hi"}
# These elements are empty, or hold the markup of the original document.
_ROLES: dict[str, _Role] = {
    **dict.fromkeys(("bpt", "bx", "sc"), "start"),
    **dict.fromkeys(("ept", "ex", "ec"), "end"),
    **dict.fromkeys(("ph", "x", "it", "ut"), "lone"),
}
_CODE_POSITION = "\0"  # XML cannot hold this character.
_MAX_CACHED_CODES = 32


class _Code(NamedTuple):
    role: _Role
    # Links a start to its end within one text. None for an element that encloses text.
    pair_id: str | None
    id: str | None  # The same code should have this id in every language.
    markup_hash: int  # Of the original document's markup. 0 if the file does not give it.


_Codes = tuple[_Code, ...]


class TaggedText(NamedTuple):
    """A text whose codes are not numbered yet. `text` has a NUL character in place of each."""

    text: str = ""
    codes: _Codes = ()


class _Pairs(NamedTuple):
    """How the codes of one text pair. Each code is given by its index."""

    ends: dict[int, int]  # The end of each start that has one.
    nested: set[int]  # The starts and the ends that can be written as <g> and </g>.


def read_tagged_text(element: Element | None) -> TaggedText:
    """Leaves out annotations and deleted text. An element that has only codes has no text."""
    if element is None:
        return TaggedText()
    if not len(element):
        return TaggedText(element.text or "")
    codes: list[_Code] = []
    text = _collect(element, codes)
    if not text.replace(_CODE_POSITION, "").strip():
        return TaggedText()
    return TaggedText(text, tuple(codes))


def spell_codes(text: TaggedText, source: TaggedText) -> str:
    """`text` is `source` itself, or one of its translations."""
    if not text.codes:
        return text.text
    is_small = len(text.codes) + len(source.codes) <= _MAX_CACHED_CODES
    spellings = (_cached_spellings if is_small else _spellings)(text.codes, source.codes)
    return text.text.replace("%", "%%").replace(_CODE_POSITION, "%s") % spellings


def _collect(element: Element, codes: list[_Code]) -> str:
    """Returns the element's text, and appends its codes to `codes`."""
    pieces = [element.text or ""]
    for child in element:
        get = child.get
        # Trados and memoQ each have their own attribute for a tracked deletion.
        if get("mtype") == "x-sdl-deleted" or get("mq:tctype") == "del":
            pass
        elif character := CHARACTER_OF_TYPE.get(get("ctype") or get("type") or ""):
            pieces.append(character)
        elif role := _ROLES.get(child.tag):
            pair_id = get("i") or get("rid") or get("startRef") or get("id") or ""
            markup = child.text or get("equiv-text") or get("equiv") or ""
            codes.append(_Code(role, pair_id, get("x") or get("id"), hash(markup)))
            pieces.append(_CODE_POSITION)
        elif child.tag in _PAIRED_TAGS:
            code_id = get("x") or get("id")
            codes.append(_Code("start", None, code_id, 0))
            pieces += (_CODE_POSITION, _collect(child, codes), _CODE_POSITION)
            codes.append(_Code("end", None, code_id, 0))
        elif child.tag == "cp":  # XLIFF 2 writes a control character in this way.
            pieces.append(" ")
        else:
            pieces.append(_collect(child, codes))
        pieces.append(child.tail or "")
    return "".join(pieces)


def _spellings(codes: _Codes, source_codes: _Codes) -> tuple[str, ...]:
    """The stored spelling of each of `codes`. A code that the source lacks gets a new number."""
    source_pairs = _find_pairs(source_codes)
    source_numbers = _number_codes(len(source_codes), source_pairs, {}, first_number=1)
    pairs = _find_pairs(codes)
    matches = _match_codes(codes, pairs, source_codes, source_pairs)
    for start, end in pairs.ends.items():
        if start in matches and matches[start] not in source_pairs.nested:
            pairs.nested.difference_update((start, end))  # They are lone codes, as in the source.
    known_numbers = {index: source_numbers[match] for index, match in matches.items()}
    numbers = _number_codes(len(codes), pairs, known_numbers, max(source_numbers, default=0) + 1)

    def spell(index: int) -> str:
        if index not in pairs.nested:
            return f'<x id="{numbers[index]}"/>'
        return f'<g id="{numbers[index]}">' if index in pairs.ends else "</g>"

    return tuple(map(spell, range(len(codes))))


# Most segments of a file have one of a few sequences of codes.
_cached_spellings = lru_cache(maxsize=4096)(_spellings)


def _find_pairs(codes: _Codes) -> _Pairs:
    starts: dict[int, int] = {}  # By the index of the end.
    unclosed: dict[str | None, list[int]] = defaultdict(list)
    for index, code in enumerate(codes):
        if code.role == "start":
            unclosed[code.pair_id].append(index)
        elif code.role == "end" and unclosed[code.pair_id]:
            starts[index] = unclosed[code.pair_id].pop()
    ends = {start: end for end, start in starts.items()}
    nested: set[int] = set()
    open_starts: dict[int, None] = {}  # An ordered set, used as a stack.
    for index, code in enumerate(codes):
        if index in ends:
            open_starts[index] = None
        elif (start := starts.get(index, -1)) in open_starts:
            overlapping = []
            while (last := open_starts.popitem()[0]) != start:
                overlapping.append(last)
            # Pairs that overlap become lone codes, except for elements that enclose text.
            open_starts |= {i: None for i in reversed(overlapping) if codes[i].pair_id is None}
            if not overlapping or code.pair_id is None:
                nested.update((start, index))
    return _Pairs(ends, nested)


def _number_codes(
    code_count: int, pairs: _Pairs, known_numbers: dict[int, int], first_number: int
) -> list[int]:
    """The end of a nested pair has the number of its start."""
    numbers = dict(known_numbers)
    new_numbers = count(first_number)
    for index in range(code_count):
        if index not in numbers:
            numbers[index] = next(new_numbers)
        if index in pairs.nested and index in pairs.ends:
            numbers[pairs.ends[index]] = numbers[index]
    return [numbers[index] for index in range(code_count)]


def _id_within_text(code: _Code) -> str | None:
    """For a code with no id, as TMX allows. If it has no markup either, only its order is left."""
    if code.id is not None or (code.markup_hash and not code.pair_id):
        return None
    return code.pair_id or ""


# The evidence that two codes are the same, strongest first. None is no evidence. Markup comes
# before the id, because some tools number the codes of each language from left to right.
_MATCH_KEYS: Sequence[Callable[[_Code], Hashable]] = (
    lambda code: code.id and (code.id, code.markup_hash),
    lambda code: code.markup_hash or None,
    lambda code: code.id,
    _id_within_text,
)


def _match_codes(
    codes: _Codes, pairs: _Pairs, source_codes: _Codes, source_pairs: _Pairs
) -> dict[int, int]:
    """For each code that the source also has, its index there. Equal codes match in order."""
    if codes == source_codes:
        return {index: index for index in range(len(codes))}
    matches: dict[int, int] = {}
    paired_ends = set(pairs.ends.values())  # These follow their starts.
    for match_key in _MATCH_KEYS:
        taken = set(matches.values())
        candidates: dict[Hashable, deque[int]] = defaultdict(deque)
        for index, code in enumerate(source_codes):
            if index not in taken and (key := match_key(code)) is not None:
                candidates[code.role, key].append(index)
        for index, code in enumerate(codes):
            is_unmatched = index not in matches and index not in paired_ends
            if is_unmatched and (same := candidates.get((code.role, match_key(code)))):
                matches[index] = same.popleft()
    for start, end in pairs.ends.items():
        if matches.get(start) in source_pairs.ends:
            matches[end] = source_pairs.ends[matches[start]]
    return matches
