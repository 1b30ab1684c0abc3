"""Finds the tags, placeholders and numbers that a translation has lost or broken."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

import regex

from mtcore.core.languages import primary_language
from mtcore.core.segments import Annotation, Omission, Segment, Span
from mtcore.core.text import STAND_IN_PREFIX, TextToken, tokenize
from mtcore.processing import icu
from mtcore.processing.markup import ENTITY, parse_markup

DAMAGE_NAMES = {"placeholder": "a tag or a placeholder", "number": "a number"}  # by kind of token

_MAY_MATTER = regex.compile(r"[\d%{<@$]|://")
_ENTITY = regex.compile(ENTITY)
_STAND_IN_NUMBER = regex.compile(rf"(?<=(?<![A-Z]){STAND_IN_PREFIX})\d\d?(?![.,:]?\d)")
_LARGEST_HOUR = 24  # a smaller number may become a word, or change with the 24-hour clock
_COUNTS_IN_TEN_THOUSANDS = {"zh", "yue", "ja", "ko"}  # "50 million" is "5000万"


@dataclass(frozen=True)
class Damage:
    lost: tuple[TextToken, ...] = ()  # tokens of the source
    wrong: tuple[TextToken, ...] = ()  # tokens of the translation

    @property
    def kinds(self) -> set[str]:
        """`number`, `placeholder` (which includes tags), both or neither."""
        return {token.kind for token in (*self.lost, *self.wrong)}

    @property
    def omitted(self) -> list[TextToken]:
        """The lost tokens that no wrong token replaces, so that each mistake counts once."""
        replacements = Counter(token.kind for token in self.wrong)
        omitted = []
        for token in self.lost:
            replacements[token.kind] -= 1
            if replacements[token.kind] < 0:
                omitted.append(token)
        return omitted

    @property
    def count(self) -> int:
        return len(self.wrong) + len(self.omitted)


def find_damage(segment: Segment, text: str) -> Damage:
    """A translator may turn "7 pm" into "19 Uhr", so only what the reference keeps is required."""
    if not _MAY_MATTER.search(segment.source) and not _MAY_MATTER.search(text):
        return Damage()
    source, translation = list(_kept_tokens(segment.source)), list(_kept_tokens(text))
    reference = list(_kept_tokens(segment.reference or ""))
    if segment.reference:
        required = _count(source) & _count(reference)
    else:
        required = _count([token for token in source if _must_be_kept(token, segment)])
    lost = _select(source, required - _count(translation))
    digit_groups = set(regex.findall(r"\d+", text))
    lost = [token for token in lost if not _is_reformatted(token, digit_groups)]

    extra = _select(translation, _count(translation) - (_count(source) | _count(reference)))
    # A new number is an error only if it replaces one. It may come from "a dozen" or "7 pm".
    lost_numbers = sum(token.kind == "number" for token in lost)
    wrong = [token for token in extra if token.kind == "number"][:lost_numbers]
    wrong += [token for token in extra if token.kind == "placeholder"]
    if not lost and not wrong and "</" in text:
        wrong = _badly_nested(segment.source, text, translation)
    return Damage(tuple(lost), tuple(sorted(wrong, key=lambda token: token.start)))


def mark_damage(annotation: Annotation, segment: Segment, text: str) -> Annotation:
    """Adds a critical error for each damaged token, unless the annotation has it already."""
    damage = find_damage(segment, text)
    spans, omissions = list(annotation.spans), list(annotation.omissions)
    for token in damage.wrong:
        if not any(_covers(span, token) for span in spans):
            spans = [part for span in spans for part in _outside(span, token)]
            spans.append(Span(token.start, token.end, "critical"))
    marked = " ".join(item.text for item in omissions if item.severity == "critical")
    already_omitted = _count(list(_kept_tokens(marked)))
    for token in _select(damage.omitted, _count(damage.omitted) - already_omitted):
        # Put it at the end of a word, about as far into the text as it is in the source.
        estimate = len(text) * token.start // len(segment.source)
        at = text.find(" ", estimate) if estimate else 0
        omissions.append(Omission(len(text) if at < 0 else at, token.text, "critical"))
    return replace(
        annotation,
        spans=tuple(sorted(spans, key=lambda span: span.start)),
        omissions=tuple(sorted(omissions, key=lambda omission: omission.at)),
    )


def _kept_tokens(text: str, offset: int = 0, depth: int = 0) -> Iterator[TextToken]:
    """The numbers and placeholders. An ICU argument counts as one, apart from those inside it."""
    position = 0
    arguments = icu.ARGUMENT_PATTERN.finditer(text) if "{" in text and depth < icu.MAX_DEPTH else ()
    for match in arguments:
        yield from _plain_tokens(text[position : match.start()], offset + position)
        start = offset + match.start()
        argument = icu.parse_argument(match[0])
        yield TextToken(start, start + match[0].index(",") + 1, "placeholder", argument.header)
        # Languages have different numbers of branches, so each token in them counts once.
        inside = {
            token.value: token
            for _, first, last in argument.branches
            for token in _kept_tokens(match[0][first:last], start + first, depth + 1)
        }
        yield from inside.values()
        position = match.end()
    yield from _plain_tokens(text[position:], offset + position)


def _plain_tokens(text: str, offset: int) -> Iterator[TextToken]:
    if not _MAY_MATTER.search(text):
        return
    in_entities = {index for match in _ENTITY.finditer(text) for index in range(*match.span())}
    for token in tokenize(text):
        if token.start in in_entities:  # `&#39;` is not a number
            continue
        if token.kind == "number" and _STAND_IN_NUMBER.match(text, token.start):
            start = token.start - len(STAND_IN_PREFIX)
            token = TextToken(start, token.end, "placeholder", text[start : token.end])
        if token.kind in ("number", "placeholder"):
            yield replace(token, start=offset + token.start, end=offset + token.end)


def _count(tokens: list[TextToken]) -> Counter[str]:
    return Counter(token.value for token in tokens)


def _select(tokens: list[TextToken], counts: Counter[str]) -> list[TextToken]:
    selected = []
    for token in reversed(tokens):
        if counts[token.value] > 0:
            counts[token.value] -= 1
            selected.append(token)
    return selected[::-1]


def _must_be_kept(token: TextToken, segment: Segment) -> bool:
    """Without a reference, a number is required only if a translator would not change it."""
    if token.kind != "number":
        return True
    if _COUNTS_IN_TEN_THOUSANDS.intersection(map(primary_language, segment.direction)):
        return False
    first_group, *_ = token.value.split(".")
    return len(first_group) > 2 or int(first_group) > _LARGEST_HOUR


def _is_reformatted(token: TextToken, digit_groups: set[str]) -> bool:
    """Whether the digits are there in another form, as when 12/03/2020 becomes 12.03.2020."""
    return token.kind == "number" and token.text in digit_groups


def _badly_nested(source: str, text: str, tokens: list[TextToken]) -> list[TextToken]:
    """The tags that form pairs in the source, but not in the translation."""

    def paired_tags(side: str) -> Counter[str]:
        return Counter(piece.text for piece in parse_markup(side) if piece.partner)

    return _select(tokens, paired_tags(source) - paired_tags(text))


def _covers(span: Span, token: TextToken) -> bool:
    return span.severity == "critical" and span.start < token.end and token.start < span.end


def _outside(span: Span, token: TextToken) -> Iterator[Span]:
    """The parts of a span that do not overlap the token."""
    if span.start < token.start:
        yield replace(span, end=min(span.end, token.start))
    if span.end > token.end:
        yield replace(span, start=max(span.start, token.end))
