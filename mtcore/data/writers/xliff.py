"""Writes XLIFF 1.2. The first reference is the target, and other translations are alternatives."""

from collections.abc import Iterator
from xml.sax.saxutils import quoteattr

from mtcore.data.corpus import Corpus
from mtcore.data.writers.records import refuse_nul
from mtcore.data.writers.xml_text import DECLARATION, Code, rating_content, segment_content
from mtcore.data.xml_extensions import RATING_TYPE, REFERENCE_TYPE


def write(corpus: Corpus) -> Iterator[bytes]:
    refuse_nul(corpus, "XLIFF")
    return _pieces(corpus)


def _pieces(corpus: Corpus) -> Iterator[bytes]:
    source_lang, target_lang = corpus.direction
    yield (
        f'{DECLARATION}<xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2">\n'
        f'<file original="dataset" datatype="plaintext" source-language="{source_lang}" '
        f'target-language="{target_lang}">\n<body>\n'
    ).encode()
    for number, (source, references, rating) in enumerate(corpus.rows(), 1):
        content = f"<source>{segment_content(source, _spell_code)}</source>"
        if references:
            content += _target(references[0], ' state="translated"')
        for text in references[1:]:
            content += f'<alt-trans alttranstype="{REFERENCE_TYPE}">{_target(text)}</alt-trans>'
        if rating:
            content += (
                f"<alt-trans>{_target(rating.translation)}</alt-trans>"
                f'<context-group purpose="information"><context context-type="{RATING_TYPE}">'
                f"{rating_content(rating)}</context></context-group>"
            )
        yield f'<trans-unit id="{number}" xml:space="preserve">{content}</trans-unit>\n'.encode()
    yield b"</body>\n</file>\n</xliff>\n"


def _target(text: str, attributes: str = "") -> str:
    return f"<target{attributes}>{segment_content(text, _spell_code)}</target>"


def _spell_code(code: Code) -> str:
    if code.tag == "/g":
        return "</g>"
    if code.tag == "g":
        return f"<g id={quoteattr(code.id)}>"
    code_type = f' ctype="{code.type}"' if code.type else ""
    return f"<{code.tag} id={quoteattr(code.id)}{code_type}/>"
