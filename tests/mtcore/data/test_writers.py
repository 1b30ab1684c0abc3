"""Downloading a corpus in each format, and importing the download again."""

import csv
import io
import json
import tracemalloc
import zipfile
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lxml import etree

from mtcore.core.errors import InputError
from mtcore.core.languages import Direction
from mtcore.data import corpus as corpus_module
from mtcore.data.corpus import Corpus, CorpusWriter
from mtcore.data.ratings import Mark, Rating
from mtcore.data.writers import xlsx
from mtcore.data.writers.registry import OUTPUT_FORMATS

TAGGED = (
    'Press <g id="1">Save <x id="2"/></g> or <b>&amp;</b>',
    '<x id="2"/> <g id="1">Speichern</g> oder <b>&amp;</b>',
)
SPANS = [
    Mark(start=4, end=9, severity="major", category="Accuracy"),
    Mark(start=9, end=9, severity="minor", missing='"now"\t\uffff'),
]
KINDS = {  # Rows of (source, references, rating).
    "pairs": [(TAGGED[0], [TAGGED[1]], None), ("007", ["1.50"], None)],
    "sources": [(TAGGED[0], [], None), ("Two\nlines", [], None)],
    "references": [("Yes", ["Ja"], None), ("No", ["Nein", "Nö", "Nee"], None)],
    "post-edits": [
        ("The bank", ["Das Ufer"], Rating(translation="Die Bank")),
        (TAGGED[0], [TAGGED[1]], Rating(translation=TAGGED[1])),
        ("Nothing", ["Nichts"], Rating(translation="")),
    ],
    "ratings": [
        ("The bird", [], Rating(translation="Der Fisch", spans=SPANS, system="A", seg_id="007")),
        ("The fish", ["Der Fisch"], Rating(translation=" -Fisch ", spans=[], rater="r1")),
    ],
    "ratings without references": [("The bird", [], Rating(translation="Der Fisch", spans=SPANS))],
}


def store(folder, rows):
    with CorpusWriter(folder / "stored.arrow", Direction("en", "de")) as writer:
        for row in rows:
            writer.add(*row)
    return Corpus(folder / "stored.arrow")


def written(corpus, name):
    return b"".join(OUTPUT_FORMATS[name].write(corpus))


def as_upload(corpus, name):
    return {f"download{OUTPUT_FORMATS[name].suffix}": written(corpus, name)}


@pytest.mark.parametrize("name", OUTPUT_FORMATS)
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_dataset_survives_every_format(import_files, tmp_path, kind, name):
    result = import_files(as_upload(store(tmp_path, KINDS[kind]), name))
    assert (list(result.corpus.rows()), result.skipped) == (KINDS[kind], [])


PIECES = st.one_of(
    st.sampled_from(["<b>", "</b>", "<br/>", '<a href="?a=1&b=2">', "<g>", "<ph/>", "<r>", "]]>"]),
    st.sampled_from(["%s", "%(count)d", "%1$s", "{name}", "{n, plural, one {# file}}", "&amp;"]),
    st.sampled_from(["\n", "\n  ", "\r\n", "\r", "\t", "  ", "\u2028", "\x85", "\xa0", "\xad"]),
    st.sampled_from(["\x01", "\x0b", "\x1f", "\ufeff", "\uffff", "😀", "_x000D_", "&#1;", "\\n"]),
    st.sampled_from(["=", "+", "-", "@", "'", "'=", '"', '""', ",", ";"]),
    st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=4),
)
# A node is a piece of text, a lone code (None), or a list of the nodes inside a pair of codes.
NODES = st.recursive(PIECES | st.none(), lambda nodes: st.lists(nodes, max_size=3), max_leaves=4)


def spell(node, numbers):
    if node is None:
        return f'<x id="{next(numbers)}"/>'
    if isinstance(node, str):
        return node
    return f'<g id="{next(numbers)}">' + "".join(spell(child, numbers) for child in node) + "</g>"


@st.composite
def tagged_pairs(draw):
    """The target has the source's codes in another order."""
    numbers = count(1)
    parts = [spell(node, numbers) for node in draw(st.lists(NODES, min_size=1, max_size=4))]
    source = "".join([*parts[:1], "the text", *parts[1:]])
    target = "".join(draw(st.permutations([*parts, "der Text"])))
    return source.strip(), target.strip()


@pytest.mark.parametrize("name", OUTPUT_FORMATS)
@settings(max_examples=30)
@given(pairs=st.lists(tagged_pairs(), min_size=1, max_size=4))
def test_any_tagged_text_survives_download_and_import(import_files, tmp_path_factory, name, pairs):
    rows = [(source, [target]) for source, target in pairs]
    result = import_files(as_upload(store(tmp_path_factory.getbasetemp(), rows), name))
    if name in ("tsv", "xlsx"):  # In a table's cell, CRLF is imported as LF.
        pairs = [tuple(text.replace("\r\n", "\n") for text in pair) for pair in pairs]
    assert result.rows == pairs


def test_xml_formats_hold_codes_as_elements_and_other_markup_as_text(make_corpus):
    corpus = make_corpus([TAGGED, ('</g> <g id="1">half <bx id="2"/>', "halb")])
    xliff = etree.fromstring(written(corpus, "xliff"))
    source, half = xliff.iter("{*}source")
    assert [(etree.QName(code).localname, code.get("id")) for code in source.iter()][1:] == [
        ("g", "1"),
        ("x", "2"),
    ]
    assert "".join(source.itertext()) == "Press Save  or <b>&amp;</b>"
    assert (half.text, etree.QName(half[0]).localname) == ('</g> <g id="1">half ', "bx")

    source, target, *_ = etree.fromstring(written(corpus, "tmx")).iter("seg")
    assert [(code.tag, code.get("x")) for code in source] == [
        ("bpt", "1"),
        ("ph", "2"),
        ("ept", None),
    ]
    assert [code.get("x") for code in target] == ["2", "1", None]
    assert target[1].get("i") == target[2].get("i")
    assert "".join(source.itertext()) == "Press Save  or <b>&amp;</b>"


def test_a_spreadsheet_runs_no_cell_as_a_formula(make_corpus, import_files):
    rows = [("=1+1", "+49 30"), ("@SUM(A1)", "- Punkt"), ("'-' is bad", "'=1")]
    corpus = make_corpus(rows)
    text = written(corpus, "tsv").decode("utf-8-sig")
    assert list(csv.reader(io.StringIO(text), delimiter="\t")) == [
        ["source", "reference"],
        *([f"'{cell}" for cell in row] for row in rows),
    ]
    with zipfile.ZipFile(io.BytesIO(written(corpus, "xlsx"))) as workbook:
        sheet = etree.fromstring(workbook.read("xl/worksheets/sheet1.xml"))
    assert {(cell.get("t"), len(cell)) for cell in sheet.iter("{*}c")} == {("inlineStr", 1)}
    # An apostrophe is an escape only in a file that we wrote.
    assert import_files({"a.tsv": "source\treference\n'-' is bad\t'=1\n"}).rows == rows[-1:]


def test_a_dataset_past_a_formats_limit_is_refused_before_any_byte(tmp_path, monkeypatch):
    many_spans = Rating(translation="a", spans=[Mark(start=0, end=1, severity="major")] * 1000)
    plain = Rating(translation="a", spans=[])
    corpus = store(tmp_path, [("a", ["b"], plain), ("a", ["b\0"], many_spans)])
    for name in ("tmx", "xliff", "tsv"):
        with pytest.raises(InputError, match="row 2 has a NUL character"):
            OUTPUT_FORMATS[name].write(corpus)
    with pytest.raises(InputError, match="32,767 characters, and row 2 needs more"):
        xlsx.write(corpus)
    monkeypatch.setattr(xlsx, "MAX_ROWS", 1)
    with pytest.raises(InputError, match="holds 1 rows, and this dataset has 2"):
        xlsx.write(corpus)
    assert len(written(corpus, "jsonl").splitlines()) == 2


def test_a_json_line_is_one_line_for_any_program(make_corpus):
    [line] = written(make_corpus([("a\u2028b\x85c", "ä\nö")]), "jsonl").decode().splitlines()
    assert json.loads(line) == {"source": "a\u2028b\x85c", "reference": "ä\nö"}


@pytest.mark.parametrize("name", OUTPUT_FORMATS)
def test_a_download_holds_little_of_the_dataset_in_memory(make_corpus, monkeypatch, name):
    monkeypatch.setattr(corpus_module, "BATCH_ROWS", 20)
    monkeypatch.setattr(xlsx, "_ROWS_PER_PIECE", 20)
    corpus = make_corpus([(f"{number} " * 400, "Wort " * 400) for number in range(1000)])
    tracemalloc.start()
    try:
        for _ in OUTPUT_FORMATS[name].write(corpus):
            pass
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < corpus.path.stat().st_size / 3
