"""Any text that a format can hold comes back from its reader."""

import csv
import io
import json
import re
from xml.sax.saxutils import escape

import polib
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

# Markup cannot hold most controls, and its white space is layout.
CONTROLS = "".join(map(chr, [*range(9), 11, 12, *range(14, 32), 0xFFFE, 0xFFFF]))
AWKWARD = [
    '"',
    '""',
    "\\",
    "\\n",
    ",",
    ";",
    "&amp;",
    "&#1;",
    "<b>",
    "#",
    "\t",
    "\n",
    "\r",
    "\u2028",
]


def texts(without):
    characters = st.characters(codec="utf-8", exclude_characters=without)
    awkward = st.sampled_from([piece for piece in AWKWARD if piece not in without])
    pieces = st.lists(st.text(characters, max_size=6) | awkward, min_size=1, max_size=5)
    return pieces.map(lambda parts: "".join(parts).strip()).filter(bool)


def aligned(rows):
    # With a byte-order mark, or a text that began with U+FEFF would be taken for one.
    sides = zip(("a.en", "a.de"), zip(*rows, strict=True), strict=True)
    return {name: ("\n".join(side) + "\n").encode("utf-8-sig") for name, side in sides}


def tsv(rows):
    return {"a.tsv": "en\tde\n" + "".join(f"{a}\t{b}\n" for a, b in rows)}


def quoted(name, delimiter):
    def write(rows):
        text = io.StringIO()
        csv.writer(text, delimiter=delimiter).writerows([("en", "de"), *rows])
        return {name: text.getvalue()}

    return write


def xlsx(rows):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        for r, row in enumerate([("en", "de"), *rows]):
            for c, text in enumerate(row):
                sheet.write_string(r, c, text)
    return {"a.xlsx": content.getvalue()}


def jsonl(rows):
    records = ({"translation": {"en": a, "de": b}} for a, b in rows)
    return {"a.jsonl": "\n".join(json.dumps(record, ensure_ascii=False) for record in records)}


def parquet(rows):
    content = io.BytesIO()
    pq.write_table(pa.Table.from_pylist([{"en": a, "de": b} for a, b in rows]), content)
    return {"a.parquet": content.getvalue()}


def po(rows):
    entries = (f'msgid "{polib.escape(a)}"\nmsgstr "{polib.escape(b)}"\n' for a, b in rows)
    return {"a.po": "\n".join(entries)}


def markup(document, unit):
    def write(rows):
        return {"a.xml": document.format("".join(unit.format(*map(escape, row)) for row in rows))}

    return write


TMX = markup(
    "<tmx><body>{}</body></tmx>",
    '<tu><tuv xml:lang="en"><seg>{}</seg></tuv><tuv xml:lang="de"><seg>{}</seg></tuv></tu>',
)
XLIFF_1 = markup(
    '<xliff><file source-language="en" target-language="de">{}</file></xliff>',
    "<trans-unit><source>{}</source><target>{}</target></trans-unit>",
)
XLIFF_2 = markup(
    '<xliff srcLang="en" trgLang="de"><file>{}</file></xliff>',
    "<unit><segment><source>{}</source><target>{}</target></segment></unit>",
)
WMT = markup(
    "<dataset>{}</dataset>",
    '<doc><src lang="en"><seg>{}</seg></src><ref lang="de"><seg>{}</seg></ref></doc>',
)
WRITERS = {  # the writer, what it cannot hold, and the import's options
    "text": (aligned, "\0\n", {}),
    "tsv": (tsv, "\0\t\n", {"quoting": False}),
    "quoted tsv": (quoted("a.tsv", "\t"), "\0\r", {"quoting": True}),
    "csv": (quoted("a.csv", ","), "\0\r", {}),
    "xlsx": (xlsx, CONTROLS + "\r", {}),
    "jsonl": (jsonl, "", {}),
    "parquet": (parquet, "", {}),
    "po": (po, "\0", {}),
    "tmx": (TMX, CONTROLS, {}),
    "xliff 1.2": (XLIFF_1, CONTROLS, {}),
    "xliff 2": (XLIFF_2, CONTROLS, {}),
    "wmt": (WMT, CONTROLS, {}),
}


@pytest.mark.parametrize("name", WRITERS)
@settings(derandomize=True, database=None, deadline=None, max_examples=40)
@given(data=st.data())
def test_text_comes_back(load, name, data):
    write, without, options = WRITERS[name]
    rows = data.draw(st.lists(st.tuples(texts(without), texts(without)), min_size=1, max_size=4))
    result = load(write(rows), **options)
    if result.report.format in ("po", "tmx", "xliff", "wmt"):
        rows = [tuple(re.sub(r"[ \t\r\n]+", " ", text) for text in row) for row in rows]
    assert result.rows == rows
