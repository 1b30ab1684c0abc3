"""Writes TMX 1.4. Each reference is a variant in the target language."""

import re
from collections.abc import Iterator
from functools import partial

from mtcore.data.corpus import Corpus
from mtcore.data.writers.records import refuse_nul
from mtcore.data.writers.xml_text import DECLARATION, Code, rating_content, segment_content
from mtcore.data.xml_extensions import RATING_TYPE


def write(corpus: Corpus) -> Iterator[bytes]:
    refuse_nul(corpus, "TMX")
    return _pieces(corpus)


def _pieces(corpus: Corpus) -> Iterator[bytes]:
    source_lang, target_lang = corpus.direction
    yield (
        f'{DECLARATION}<tmx version="1.4">\n<header creationtool="Errata" '
        'creationtoolversion="1" segtype="sentence" o-tmf="Errata" adminlang="en" '
        f'srclang="{source_lang}" datatype="unknown"/>\n<body>\n'
    ).encode()
    for source, references, rating in corpus.rows():
        spell = partial(_spell_code, {})
        variants = [(source_lang, source), *((target_lang, text) for text in references)]
        content = f'<prop type="{RATING_TYPE}">{rating_content(rating)}</prop>' if rating else ""
        for language, text in variants:
            seg = f"<seg{_space_attribute(text)}>{segment_content(text, spell)}</seg>"
            content += f'<tuv xml:lang="{language}">{seg}</tuv>'
        yield f"<tu>{content}</tu>\n".encode()
    yield b"</body>\n</tmx>\n"


def _space_attribute(text: str) -> str:
    """TMX's DTD does not list this attribute, so it is written only where it is needed."""
    return ' xml:space="preserve"' if re.search(r"  |[\t\r\n]", text) else ""


def _spell_code(numbers: dict[tuple[str, str], int], code: Code) -> str:
    """`x` matches a code to the same code in the unit's other variants, and must be a number."""
    if code.tag == "/g":
        return f'<ept i="{code.number}"/>'
    if code.type:
        return f'<ph type="{code.type}"/>'
    number = numbers.setdefault((code.tag, code.id), len(numbers) + 1)
    if code.tag == "g":
        return f'<bpt i="{code.number}" x="{number}"/>'
    if code.tag == "x":
        return f'<ph x="{number}"/>'
    return f'<it pos="{"begin" if code.tag == "bx" else "end"}" x="{number}"/>'
