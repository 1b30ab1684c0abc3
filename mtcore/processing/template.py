"""A segment as plain sentences for a model, and everything that is put back around them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TypeAlias


@dataclass
class Placeholder:
    """Text that the model must not change. The model reads a stand-in word in its place."""

    name: str  # the same in a source and its translation
    parts: Template  # what replaces the stand-in
    start: int  # the offsets of the stand-in in the sentence
    end: int


@dataclass
class Element:
    """A pair of tags around `text[start:end]` of a sentence, or a lone tag at `start`."""

    opening: str
    start: int
    end: int
    closing: str | None = None
    children: list[Element] = field(default_factory=list)
    is_space: bool = False  # whether a lone tag replaces the space between two words


@dataclass(eq=False)
class Sentence:
    """What a model translates at once. For a model that reads paragraphs, it is a whole line."""

    text: str
    placeholders: list[Placeholder] = field(default_factory=list)
    elements: list[Element] = field(default_factory=list)
    in_capitals: bool = False  # whether the source was in capitals before it was recased
    accelerator: str = ""  # the key that the source marks with `&`, as in `E&xit`

    def stand_in(self, placeholder: Placeholder) -> str:
        return self.text[placeholder.start : placeholder.end]


@dataclass
class IcuBranch:
    selector: str
    parts: Template


# A string is copied to the translation unchanged.
Template: TypeAlias = "list[str | Sentence | IcuBranch]"


def all_sentences(template: Template) -> Iterator[Sentence]:
    """The sentences to translate, including those in the branches of ICU arguments."""
    for part in template:
        if isinstance(part, IcuBranch):
            yield from all_sentences(part.parts)
        elif isinstance(part, Sentence):
            yield part
            for placeholder in part.placeholders:
                yield from all_sentences(placeholder.parts)
