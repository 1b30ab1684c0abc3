"""Builds the content of files to import."""

import csv
import datetime
import io
import json
import tarfile
import zipfile

import xlsxwriter

ENGLISH = "The train to the airport leaves every ten minutes"
GERMAN = "Der Zug zum Flughafen fährt alle zehn Minuten ab"


def tmx(*units, prolog=""):
    body = "".join(
        "<tu>"
        + "".join(f'<tuv xml:lang="{code}"><seg>{text}</seg></tuv>' for code, text in unit.items())
        + "</tu>\n"
        for unit in units
    )
    return f'{prolog}<tmx version="1.4"><header/><body>\n{body}</body></tmx>'


def xliff(body, languages='source-language="en-US" target-language="de-DE"'):
    return f'<xliff version="1.2"><file {languages}><body>{body}</body></file></xliff>'


def csv_text(rows, delimiter=",", **dialect):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, **dialect).writerows(rows)
    return text.getvalue()


def workbook_bytes(**sheets):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True, "strings_to_formulas": False}) as book:
        date = book.add_format({"num_format": "yyyy-mm-dd"})
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for row_index, row in enumerate(rows):
                for column_index, value in enumerate(row):
                    sheet.write(
                        row_index,
                        column_index,
                        value,
                        date if isinstance(value, datetime.date) else None,
                    )
    return content.getvalue()


def jsonl_text(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def zip_bytes(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


def tar_bytes(files, mode="w:gz"):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode=mode) as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return content.getvalue()
