"""Importing CSV, TSV, Excel, JSON and Parquet files."""

import csv
import datetime
import gzip
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mtcore.core.errors import InputError
from mtcore.data.import_options import AmbiguousColumnsError
from tests.support.file_content import ENGLISH, GERMAN, csv_text, jsonl_text, workbook_bytes

PAIRS = [
    ("Hello, world", "Hallo, Welt"),
    ('Say "yes"; then go', "Sag „ja“; dann geh"),
    ("Two\nlines", "Zwei\nZeilen"),
    ("Size", "Größe"),
]
LAYOUTS = {
    "clean": [("en", "de"), *PAIRS],
    "title": [("Glossary, 2026", ""), ("", ""), ("en", "de"), *PAIRS],
    "empty rows": [("en", "de"), ("", ""), *PAIRS[:2], (), (" ", ""), *PAIRS[2:], ("", "")],
    "header case": [(" EN ", "De "), *PAIRS],
    "margins": [("", *row, "") for row in [("Source", "Target"), *PAIRS]],
    "other order": [
        ("ID", "German", "English"),
        *[("1", target, source) for source, target in PAIRS],
    ],
    "no header": PAIRS,
}


def parquet_bytes(records):
    content = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(records), content)
    return content.getvalue()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_tables_saved_by_spreadsheets_are_imported(import_files, layout):
    rows = LAYOUTS[layout]
    files = [
        ("a.xlsx", workbook_bytes(Sheet1=rows)),
        ("a.xlsx.gz", gzip.compress(workbook_bytes(Sheet1=rows))),
        ("a.csv", csv_text(rows, lineterminator="\n")),
        ("A.CSV", csv_text(rows, ";").encode("utf-8-sig")),
        ("a.csv", "sep=;\r\n" + csv_text(rows, ";")),
        ("a.csv", csv_text(rows, quoting=csv.QUOTE_ALL)),
        ("a.csv", csv_text(rows, "\t").encode("utf-16")),
        ("a.tsv", csv_text(rows, "\t").encode("utf-16")),
        ("a.tsv", csv_text(rows, "\t", quoting=csv.QUOTE_ALL)),
    ]
    for name, content in files:
        result = import_files({name: content})
        assert (result.rows, result.skipped) == (PAIRS, []), content


@pytest.mark.parametrize(
    "rows",
    [
        [("a", "A"), ('"Never closed', "Nie"), ("b", "B")],
        [('"Opened', "Auf"), ("b", "B"), ("A disk of 5", 'Eine Diskette mit 5"')],
        [('"Stop."', '"Halt."'), ("Go on", "Weiter")],
        [('"Stop," he said', '"Halt", sagte er')],
    ],
)
def test_quotes_in_a_plain_tsv_are_text(import_files, rows):
    assert (
        import_files(
            {"a.tsv": "en\tde\n" + "".join(f"{source}\t{target}\n" for source, target in rows)}
        ).rows
        == rows
    )


def test_an_open_quote_in_a_csv_is_refused_with_its_line(import_files):
    files = {"a.csv": 'en,de\na,A\n"open,auf\nb,B\n'}
    with pytest.raises(InputError, match=r"a\.csv, line 3: .*quote"):
        import_files(files)
    assert import_files(files, quoting=False).rows == [("a", "A"), ('"open', "auf"), ("b", "B")]


def test_cells_stay_text(import_files):
    cells = ["NA", "null", "None", "007", "1.50", "<script>x</script>", "=1+1", "<pad>"]
    rows = [(cell, cell) for cell in cells]
    records = [{"en": cell, "de": cell} for cell in cells]
    for name, content in {
        "a.csv": csv_text([("en", "de"), *rows]),
        "a.tsv": csv_text([("en", "de"), *rows], "\t"),
        "bare.tsv": csv_text(rows, "\t"),
        "a.xlsx": workbook_bytes(Sheet1=[("en", "de"), *rows]),
        "a.jsonl": jsonl_text(records),
        "a.parquet": parquet_bytes(records),
    }.items():
        assert import_files({name: content}).rows == rows, name
    assert import_files({"a.jsonl": '{"en": 1.50, "de": true}'}).rows == [("1.50", "true")]


def test_excel_numbers_dates_and_booleans_become_plain_text(import_files):
    rows = [(), ("", "en", "de"), ("", 2024, 0.1 + 0.2), ("", datetime.date(2024, 2, 1), True)]
    result = import_files({"a.xlsx": workbook_bytes(Sheet1=[*rows, ("", "alone")])})
    assert result.rows == [("2024", "0.3"), ("2024-02-01", "TRUE")]
    assert result.skipped == [(5, "no target", "alone")]
    assert import_files({"a.xlsx": workbook_bytes(S=rows)}, source_column="3").rows == [
        ("0.3",),
        ("TRUE",),
    ]


@pytest.mark.parametrize(
    ("header", "languages", "row"),
    [
        ("en-GB,de_DE,x", "en de", ("1", "2")),
        ("deu_Latn,eng_Latn,x", "EN de-CH", ("2", "1")),
        ("Englisch,Deutsch,Kommentar", "en de", ("1", "2")),
        ("English (United States),German (Germany),x", "eng_Latn de", ("1", "2")),
        ("English (UK),Chinese (Simplified),x", "en zh", ("1", "2")),
        ("Source (de),Target (en),x", "en de", ("2", "1")),
        ("source_lang,sourceText,targetText", "en de", ("2", "3")),
        ("source,en,de", "en de", ("2", "3")),
        ("src,ref1,ref2", "en de", ("1", "2", "3")),
        ("en-GB,en-US,x", "en-US en-GB", ("2", "1")),
        ("en,pt-PT,pt-BR", "en pt-BR", ("1", "3")),
        ("id,source,target", "en id", ("2", "3")),
        ("en,id,x", "en id", ("1", "2")),
        ("id,text,comment", "en de", ("2",)),
    ],
)
def test_columns_are_found_by_their_names(import_files, header, languages, row):
    assert import_files({"a.csv": header + "\n1,2,3\n"}, languages).rows == [row]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("en,fr\na,b\n", "none of 'fr' names the target, de"),
        ("en,\na,b\n", "names the target"),
        ("One\nTwo\nThree, four\n", "most rows have one cell"),
        ("en,en,de\na,b,c\n", "could be the source"),
        ("source,translation,reference\na,b,c\n", "could be the target"),
        ("one,two,three\nfour,five,six\n", "no header says what its 3 columns hold"),
        (f"{GERMAN},{ENGLISH}\n", "column 1 does not seem to be in en"),
        ("left,right\n" + f"{ENGLISH},{GERMAN}\n" * 4, "may be a header"),
        (f"1,{ENGLISH}\n2,{ENGLISH}\n", "column 1 seems to hold identifiers"),
    ],
)
def test_the_user_is_asked_to_choose_ambiguous_columns(import_files, content, cause):
    with pytest.raises(AmbiguousColumnsError, match=cause):
        import_files({"a.csv": content})


def test_the_previews_column_names_work_as_options(import_files):
    files = {"a.csv": "en,,Draft,Final\nYes,x,Jo,Ja\n"}
    with pytest.raises(AmbiguousColumnsError) as caught:
        import_files(files)
    assert caught.value.preview.columns == ["en", "2", "Draft", "Final"]
    assert caught.value.preview.rows == [["Yes", "x", "Jo", "Ja"]]
    assert import_files(files, source_column="en", target_columns=["final", "2"]).rows == [
        ("Yes", "Ja", "x")
    ]
    assert import_files(files, target_columns=["Final"]).rows == [("Yes", "Ja")]
    assert import_files(files, source_column="1").rows == [("Yes",)]
    assert import_files(files, source_column="4", header=False).rows == [("Final",), ("Ja",)]
    with pytest.raises(AmbiguousColumnsError, match="no column is called 'fnal'"):
        import_files(files, source_column="en", target_columns=["fnal"])


def test_assumed_columns_are_reported_and_an_ambiguous_delimiter_is_refused(import_files):
    assert (
        "column 1 was taken as the source" in import_files({"a.tsv": "Yes\tJa\n"}).report.notes[0]
    )
    with pytest.raises(InputError, match="choose the delimiter"):
        import_files({"a.csv": "Yes, sir;Ja\nNo, sir;Nein\n"})


def test_a_row_with_an_extra_delimiter_is_skipped(import_files):
    result = import_files({"a.csv": "Client,Acme\nen,de\nYes, sir,Ja\nNo,Nein\nen,de\nMaybe\n"})
    assert result.rows == [("No", "Nein")]
    assert [unit[:2] for unit in result.skipped] == [
        (1, "above the header"),
        (3, "too many cells"),
        (5, "repeated header"),
        (6, "no target"),
    ]


def test_the_sheets_that_fit_are_read_unless_one_is_chosen(import_files):
    data, other = LAYOUTS["clean"], [("en", "de"), ("a", "A")]
    assert (
        import_files({"a.xlsx": workbook_bytes(Notes=[("Read me",)], Empty=[], Data=data)}).rows
        == PAIRS
    )
    files = {"a.xlsx": workbook_bytes(Old=other, New=data)}
    assert import_files(files).rows == [("a", "A"), *PAIRS]
    with pytest.raises(AmbiguousColumnsError, match="no sheet is called 'Newer'") as caught:
        import_files(files, sheet="Newer")
    assert caught.value.preview.sheets == ["Old", "New"]
    assert import_files(files, sheet="New").rows == PAIRS


@pytest.mark.parametrize(
    ("record", "row"),
    [
        ({"id": 1, "translation": {"de": "Ja", "en": "Yes", "fr": "Oui"}}, ("Yes", "Ja")),
        ({"translation": {"language": ["de", "en"], "translation": ["Ja", "Yes"]}}, ("Yes", "Ja")),
        ({"source": "Yes", "references": ["Ja", "Doch"]}, ("Yes", "Ja", "Doch")),
        ({"text": "Yes"}, ("Yes",)),
    ],
)
def test_flat_and_nested_records_are_imported(import_files, record, row):
    assert import_files({"a.jsonl": "\n" + jsonl_text([record])}).rows == [row]
    assert import_files({"a.json": json.dumps([record], indent=2)}).rows == [row]
    assert import_files({"a.parquet.gz": gzip.compress(parquet_bytes([record]))}).rows == [row]


def test_faulty_records_are_skipped_or_refused(import_files):
    good = {"en": "a", "de": "A"}
    result = import_files(
        {"a.jsonl": jsonl_text([{"en": "b", "de": None}, good, {"en": "\ud83d", "de": "C"}])}
    )
    assert result.report.skipped == {"no target": 1, "broken Unicode": 1}
    with pytest.raises(InputError, match=r"a\.jsonl, line 2: this is not JSON"):
        import_files({"a.jsonl": jsonl_text([good]) + '{"en": \n'})
    with pytest.raises(AmbiguousColumnsError) as caught:
        import_files({"a.jsonl": jsonl_text([{"left": "\ud83d", "\ud83d": "b"}])})
    assert '"columns":["left","?"]' in caught.value.preview.model_dump_json()
