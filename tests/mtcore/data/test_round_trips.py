"""Any text that a format can hold is imported unchanged."""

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

# XML cannot hold these characters.
CONTROLS = "".join(map(chr, [*range(9), 11, 12, *range(14, 32), 0xFFFE, 0xFFFF]))
SPECIAL_STRINGS = [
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


def texts(excluded):
    characters = st.characters(codec="utf-8", exclude_characters=excluded)
    special_strings = st.sampled_from([piece for piece in SPECIAL_STRINGS if piece not in excluded])
    pieces = st.lists(st.text(characters, max_size=6) | special_strings, min_size=1, max_size=5)
    return pieces.map(lambda parts: "".join(parts).strip()).filter(bool)


def write_aligned_text(rows):
    # Without a byte-order mark, a text that starts with U+FEFF would lose that character.
    sides = zip(("a.en", "a.de"), zip(*rows, strict=True), strict=True)
    return {name: ("\n".join(side) + "\n").encode("utf-8-sig") for name, side in sides}


def write_tsv(rows):
    return {"a.tsv": "en\tde\n" + "".join(f"{source}\t{target}\n" for source, target in rows)}


def quoted_writer(name, delimiter):
    def write(rows):
        text = io.StringIO()
        csv.writer(text, delimiter=delimiter).writerows([("en", "de"), *rows])
        return {name: text.getvalue()}

    return write


def write_xlsx(rows):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        for row_index, row in enumerate([("en", "de"), *rows]):
            for column_index, text in enumerate(row):
                sheet.write_string(row_index, column_index, text)
    return {"a.xlsx": content.getvalue()}


def write_jsonl(rows):
    records = ({"translation": {"en": source, "de": target}} for source, target in rows)
    return {"a.jsonl": "\n".join(json.dumps(record, ensure_ascii=False) for record in records)}


def write_parquet(rows):
    content = io.BytesIO()
    pq.write_table(
        pa.Table.from_pylist([{"en": source, "de": target} for source, target in rows]), content
    )
    return {"a.parquet": content.getvalue()}


def write_po(rows):
    entries = (
        f'msgid "{polib.escape(source)}"\nmsgstr "{polib.escape(target)}"\n'
        for source, target in rows
    )
    return {"a.po": "\n".join(entries)}


def xml_writer(document, unit):
    def escape_row(row):
        return (escape(text, {"\r": "&#13;"}) for text in row)

    def write(rows):
        return {"a.xml": document.format("".join(unit.format(*escape_row(row)) for row in rows))}

    return write


TMX = xml_writer(
    '<tmx xml:space="preserve"><body>{}</body></tmx>',
    '<tu><tuv xml:lang="en"><seg>{}</seg></tuv><tuv xml:lang="de"><seg>{}</seg></tuv></tu>',
)
XLIFF_1 = xml_writer(
    '<xliff xml:space="preserve"><file source-language="en" target-language="de">{}</file></xliff>',
    "<trans-unit><source>{}</source><target>{}</target></trans-unit>",
)
XLIFF_2 = xml_writer(
    '<xliff srcLang="en" trgLang="de"><file xml:space="preserve">{}</file></xliff>',
    "<unit><segment><source>{}</source><target>{}</target></segment></unit>",
)
WMT = xml_writer(
    "<dataset>{}</dataset>",
    '<doc><src lang="en"><seg>{}</seg></src><ref lang="de"><seg>{}</seg></ref></doc>',
)
WRITERS = {  # (writer, characters that the format cannot hold, import options)
    "text": (write_aligned_text, "\0\n", {}),
    "tsv": (write_tsv, "\0\t\n", {"quoting": False}),
    "quoted tsv": (quoted_writer("a.tsv", "\t"), "\0\r", {"quoting": True}),
    "csv": (quoted_writer("a.csv", ","), "\0\r", {}),
    "xlsx": (write_xlsx, CONTROLS + "\r", {}),
    "jsonl": (write_jsonl, "", {}),
    "parquet": (write_parquet, "", {}),
    "po": (write_po, "\0", {}),
    "tmx": (TMX, CONTROLS, {}),
    "xliff 1.2": (XLIFF_1, CONTROLS, {}),
    "xliff 2": (XLIFF_2, CONTROLS, {}),
    "wmt": (WMT, CONTROLS, {}),
}


@pytest.mark.parametrize("name", WRITERS)
@settings(derandomize=True, database=None, deadline=None, max_examples=40)
@given(data=st.data())
def test_written_text_is_imported_unchanged(import_files, name, data):
    write, excluded, options = WRITERS[name]
    rows = data.draw(st.lists(st.tuples(texts(excluded), texts(excluded)), min_size=1, max_size=4))
    result = import_files(write(rows), **options)
    if result.report.format == "wmt":
        rows = [tuple(re.sub(r"[ \t\r\n]+", " ", text) for text in row) for row in rows]
    assert result.rows == rows
