"""Writes an Excel workbook of one sheet, in which every cell is text.

XlsxWriter and openpyxl give no bytes until they have written the whole sheet to a temporary file,
which takes longer than a client or a proxy waits. So this module streams the few parts itself.
"""

import io
import re
import zipfile
from collections.abc import Iterator
from itertools import islice
from xml.sax.saxutils import escape

import pyarrow.compute as pc

from mtcore.core.errors import InputError
from mtcore.data.corpus import Corpus
from mtcore.data.writers.records import find_row, table
from mtcore.data.writers.xml_text import DECLARATION, FORBIDDEN_CHARACTER

MAX_ROWS = 2**20 - 1  # Excel's limit, less the header.
MAX_CELL_CHARACTERS = 32_767
# With its markup and escapes, this much text stays under the 2 GiB that a plain zip file allows.
MAX_TEXT_BYTES = 400 * 2**20

_ROWS_PER_PIECE = 256
_COLUMN_WIDTH = 70
# Excel spells a character as _xHHHH_. An underscore that starts such text is itself escaped.
_NEEDS_ESCAPE = re.compile(rf"{FORBIDDEN_CHARACTER.pattern}|\r|_(?=x[0-9A-Fa-f]{{4}})")

_SCHEMAS = "http://schemas.openxmlformats.org"
_NAMESPACE = f'xmlns="{_SCHEMAS}/spreadsheetml/2006/main"'
_RELATIONSHIP_TYPES = f"{_SCHEMAS}/officeDocument/2006/relationships"
_MEDIA_TYPES = "application/vnd.openxmlformats-officedocument.spreadsheetml"


def _relationships(**targets: str) -> str:
    items = "".join(
        f'<Relationship Id="{name}" Type="{_RELATIONSHIP_TYPES}/{name}" Target="{target}"/>'
        for name, target in targets.items()
    )
    return f'<Relationships xmlns="{_SCHEMAS}/package/2006/relationships">{items}</Relationships>'


_FIXED_PARTS = {
    "[Content_Types].xml": (
        f'<Types xmlns="{_SCHEMAS}/package/2006/content-types"><Default Extension="rels" '
        'ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
        f'<Override PartName="/xl/workbook.xml" ContentType="{_MEDIA_TYPES}.sheet.main+xml"/>'
        f'<Override PartName="/xl/styles.xml" ContentType="{_MEDIA_TYPES}.styles+xml"/>'
        '<Override PartName="/xl/worksheets/sheet1.xml" '
        f'ContentType="{_MEDIA_TYPES}.worksheet+xml"/></Types>'
    ),
    "_rels/.rels": _relationships(officeDocument="xl/workbook.xml"),
    "xl/_rels/workbook.xml.rels": _relationships(
        worksheet="worksheets/sheet1.xml", styles="styles.xml"
    ),
    "xl/workbook.xml": (
        f'<workbook {_NAMESPACE} xmlns:r="{_RELATIONSHIP_TYPES}"><sheets>'
        '<sheet name="Dataset" sheetId="1" r:id="worksheet"/></sheets></workbook>'
    ),
    # Style 1 has the number format for text, so a cell also stays text after the user edits it.
    "xl/styles.xml": (
        f'<styleSheet {_NAMESPACE}><fonts count="1"><font><sz val="11"/><name val="Calibri"/>'
        '</font></fonts><fills count="2"><fill><patternFill patternType="none"/></fill>'
        '<fill><patternFill patternType="gray125"/></fill></fills>'
        '<borders count="1"><border/></borders><cellStyleXfs count="1"><xf/></cellStyleXfs>'
        '<cellXfs count="2"><xf xfId="0"/>'
        '<xf numFmtId="49" xfId="0" applyNumberFormat="1" applyAlignment="1">'
        '<alignment vertical="top" wrapText="1"/></xf></cellXfs>'
        '<cellStyles count="1"><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles>'
        "</styleSheet>"
    ),
}


def write(corpus: Corpus) -> Iterator[bytes]:
    if len(corpus) > MAX_ROWS:
        problem = f"a worksheet holds {MAX_ROWS:,} rows, and this dataset has {len(corpus):,}"
    elif corpus.path.stat().st_size > MAX_TEXT_BYTES:
        problem = f"a workbook holds {MAX_TEXT_BYTES >> 20} MiB of text, and this dataset has more"
    elif row := find_row(
        corpus, lambda texts: pc.greater(pc.utf8_length(texts), MAX_CELL_CHARACTERS)
    ):
        problem = f"a cell holds {MAX_CELL_CHARACTERS:,} characters, and row {row:,} needs more"
    else:
        return _zip_pieces(corpus)
    raise InputError(f"{problem}; choose another format")


class _Pipe(io.RawIOBase):
    """A stream that cannot seek, so zipfile never goes back to bytes that were already sent."""

    def __init__(self) -> None:
        self._pieces: list[bytes] = []

    def writable(self) -> bool:
        return True

    def write(self, data: bytes) -> int:  # type: ignore[override]
        self._pieces.append(bytes(data))
        return len(data)

    def drain(self) -> bytes:
        pieces, self._pieces = self._pieces, []
        return b"".join(pieces)


def _zip_pieces(corpus: Corpus) -> Iterator[bytes]:
    pipe = _Pipe()
    with zipfile.ZipFile(pipe, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in _FIXED_PARTS.items():
            archive.writestr(name, DECLARATION + content)
        with archive.open("xl/worksheets/sheet1.xml", "w") as part:
            sheet = _sheet(corpus)
            while piece := "".join(islice(sheet, _ROWS_PER_PIECE)):
                part.write(piece.encode())
                yield pipe.drain()
    yield pipe.drain()


def _sheet(corpus: Corpus) -> Iterator[str]:
    rows = table(corpus)
    header = next(rows)
    columns = [_column_letters(index) for index in range(len(header))]

    def row_element(number: int, cells: list[str]) -> str:
        elements = "".join(
            f'<c r="{column}{number}" s="1" t="inlineStr">'
            f'<is><t xml:space="preserve">{_escape(cell)}</t></is></c>'
            for column, cell in zip(columns, cells, strict=True)
            if cell
        )
        return f'<row r="{number}">{elements}</row>'

    yield (
        f'{DECLARATION}<worksheet {_NAMESPACE}><dimension ref="A1:{columns[-1]}{len(corpus) + 1}"/>'
        f'<cols><col min="1" max="{len(header)}" width="{_COLUMN_WIDTH}" style="1" '
        f'customWidth="1"/></cols><sheetData>{row_element(1, header)}'
    )
    for number, cells in enumerate(rows, 2):
        yield row_element(number, cells)
    yield "</sheetData></worksheet>"


def _column_letters(index: int) -> str:
    """A for 0, Z for 25, and AA for 26."""
    higher, last = divmod(index, 26)
    return (_column_letters(higher - 1) if higher else "") + chr(ord("A") + last)


def _escape(text: str) -> str:
    return _NEEDS_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", escape(text))
