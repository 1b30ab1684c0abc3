"""Errors planted in sound translations, whose places and severities are therefore known."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random

from mtcore.core.languages import primary
from mtcore.core.segments import Segment, Severity, Span
from mtcore.core.text import TextToken, is_copy, split

# A word that negates, for the languages in which one word alone does.
_NOT = {
    "bg": "не", "ca": "no", "da": "ikke", "de": "nicht", "el": "δεν", "en": "not", "es": "no",
    "et": "ei", "fi": "ei", "fr": "pas", "he": "לא", "hi": "नहीं", "hr": "ne", "hu": "nem",
    "id": "tidak", "is": "ekki", "it": "non", "nb": "ikke", "nl": "niet", "no": "ikke",
    "pl": "nie", "pt": "não", "ro": "nu", "ru": "не", "sl": "ne", "sr": "не", "sv": "inte",
    "uk": "не", "vi": "không", "zh": "不", "ar": "لا", "ko": "안",
}  # fmt: skip


@dataclass(frozen=True)
class Planted:
    kind: str
    text: str
    span: Span


class _Site:
    """One sound translation, and the ways to spoil it. A way that does not apply gives None."""

    def __init__(self, segment: Segment, text: str, other: str, random: Random) -> None:
        self.segment, self.text, self.other, self.random = segment, text, other, random
        self.units, self.given = split(text), split(segment.source)
        self.words = [unit for unit in self.units if unit.kind == "word"]
        self.gap = " " if " " in text or len(self.words) < 3 else ""

    def put(self, start: int, end: int, new: str, severity: Severity) -> tuple[str, Span] | None:
        """In place of a range; or, for an empty range, in front of the word there."""
        if not new or new == self.text[start:end]:
            return None
        after = self.gap * (start == end) + self.text[end:]
        return self.text[:start] + new + after, Span(start, start + len(new), severity)

    def number(self) -> tuple[str, Span] | None:
        given = {unit.value for unit in self.given if unit.kind == "number"}
        shared = [unit for unit in self.units if unit.kind == "number" and unit.value in given]
        if not shared:
            return None
        unit = self.random.choice(shared)
        new = other_number(unit.text, self.random)
        if split(new)[0].value in given:
            return None
        return self.put(unit.start, unit.end, new, "critical")

    def name(self) -> tuple[str, Span] | None:
        given = {unit.text for unit in self.given}
        shared = [unit for unit in _capitalised(self.words) if unit.text in given]
        others = [unit.text for unit in _capitalised(split(self.other)) if unit.text not in given]
        if not (shared and others):
            return None
        unit = self.random.choice(shared)
        return self.put(unit.start, unit.end, self.random.choice(others), "critical")

    def negation(self) -> tuple[str, Span] | None:
        word = _NOT.get(primary(self.segment.direction.target))
        if not word or len(self.words) < 3:
            return None
        places = [i for i, unit in enumerate(self.words) if unit.value == word]
        if not places:
            at = self.random.choice(self.words[2:]).start
            return self.put(at, at, word, "critical")
        if places[0] == 0:
            return None
        # What is gone has no span, so the word before it takes the blame.
        before, gone = self.words[places[0] - 1 : places[0] + 1]
        text = self.text[: gone.start].rstrip() + self.text[gone.end :]
        return text, Span(before.start, before.end, "critical")

    def untranslated(self) -> tuple[str, Span] | None:
        source = self.segment.source
        if is_copy(source, self.text) or not any(unit.kind == "word" for unit in self.given):
            return None
        return self.put(0, len(self.text), source, "critical")

    def partly_untranslated(self) -> tuple[str, Span] | None:
        given = [unit for unit in self.given if unit.kind == "word"]
        if min(len(given), len(self.words)) < 5:
            return None
        place, size = self.random.random(), self.random.randint(2, 4)
        new = self.segment.source[slice(*_stretch(given, place, size))]
        if new in self.text:
            return None
        return self.put(*_stretch(self.words, place, size), new, "major")

    def repeated(self) -> tuple[str, Span] | None:
        if len(self.words) < 2:
            return None
        start, end = _stretch(self.words, self.random.random(), self.random.randint(1, 5))
        again = self.gap.join([self.text[start:end]] * self.random.randint(1, 3))
        at = end + len(self.gap)
        text = self.text[:end] + self.gap + again + self.text[end:]
        return text, Span(at, at + len(again), "major" if len(again) < 20 else "critical")

    def invented(self) -> tuple[str, Span] | None:
        others = [unit for unit in split(self.other) if unit.kind == "word"]
        if len(others) < 3 or not self.words or self.other == self.text:
            return None
        how = self.random.random()
        if how < 0.25:
            return self.put(0, len(self.text), self.other, "critical")
        if how < 0.5:
            text = self.text + self.gap + self.other
            return text, Span(len(text) - len(self.other), len(text), "critical")
        new = self.other[slice(*_stretch(others, self.random.random(), self.random.randint(3, 7)))]
        at = self.random.choice(self.words).start
        return None if new in self.text else self.put(at, at, new, "critical")

    def wrong_word(self) -> tuple[str, Span] | None:
        long = [unit for unit in self.words if len(unit.text) > 4]
        if not long:
            return None
        unit = self.random.choice(long)
        others = [
            other.text
            for other in split(self.other)
            if (other.kind, other.text.istitle()) == ("word", unit.text.istitle())
            and len(other.text) > 4
            and other.text not in self.text
        ]
        return self.put(unit.start, unit.end, self.random.choice(others or [""]), "major")

    def cut_short(self) -> tuple[str, Span] | None:
        """Or a policy could earn a perfect reward by saying less."""
        if len(self.words) < 4:
            return None
        last = self.words[self.random.randrange(len(self.words) * 2 // 3)]
        end = self.units[-1].text if self.units[-1].kind == "punctuation" else ""
        return self.text[: last.end] + end, Span(last.start, last.end + len(end), "critical")


KINDS: dict[str, Callable[[_Site], tuple[str, Span] | None]] = {
    "number": _Site.number,
    "name": _Site.name,
    "negation": _Site.negation,
    "untranslated": _Site.untranslated,
    "partly_untranslated": _Site.partly_untranslated,
    "repeated": _Site.repeated,
    "invented": _Site.invented,
    "wrong_word": _Site.wrong_word,
    "cut_short": _Site.cut_short,
}


def plant(kind: str, segment: Segment, text: str, other: str, random: Random) -> Planted | None:
    """`other` is any other sentence in the target language, to take words from."""
    found = KINDS[kind](_Site(segment, text, other, random))
    return found and Planted(kind, *found)


def other_number(text: str, random: Random) -> str:
    """With one digit changed, as by a slip, or with all of them."""
    places = [index for index, character in enumerate(text) if character.isdecimal()]
    characters = list(text)
    for index in places if random.random() < 0.5 else [random.choice(places)]:
        digit = int(text[index])
        others = [each for each in range(index == 0, 10) if each != digit]
        characters[index] = chr(ord(text[index]) - digit + random.choice(others))
    return "".join(characters)


def with_new_numbers(source: str, text: str, random: Random) -> tuple[str, str]:
    """As sound a pair, with other numbers on both sides; if it has none, it is given one.

    Few sentences have a number, and a model would learn those by heart in place of comparing.
    """
    sides = [split(source), split(text)]
    values = [{unit.value: unit.text for unit in side if unit.kind == "number"} for side in sides]
    shared = [value for value in values[0] if value in values[1] and value.isdecimal()]
    new = {value: _any_number(random) for value in shared}
    place, added, changed = random.random(), _any_number(random), []
    for line, units in zip((source, text), sides, strict=True):
        for unit in reversed(units):
            if unit.kind == "number" and unit.value in new:
                line = line[: unit.start] + new[unit.value] + line[unit.end :]
        if not new and units:
            at = units[int(place * len(units))].start
            line = f"{line[:at].rstrip()} {added} {line[at:]}".strip()
        changed.append(line)
    return changed[0], changed[1]


def _any_number(random: Random) -> str:
    low, high = random.choice([(1, 12), (10, 99), (10, 99), (100, 999), (1900, 2040), (1, 99999)])
    return str(random.randint(low, high))


def _capitalised(units: Sequence[TextToken]) -> list[TextToken]:
    return [u for u in units[1:] if u.kind == "word" and u.text.istitle() and len(u.text) > 2]


def _stretch(words: Sequence[TextToken], place: float, size: int) -> tuple[int, int]:
    """The range of up to `size` words, `place` of the way through them."""
    first = int(place * max(len(words) - size + 1, 1))
    return words[first].start, words[min(first + size, len(words)) - 1].end
