"""The columns and the header of a table are checked against its content."""

import pytest

from mtcore.core.errors import InputError
from mtcore.data.import_options import AmbiguousColumnsError
from tests.support.file_content import ENGLISH, GERMAN, csv_text, jsonl_text, workbook_bytes

PAIRS = [(f"{ENGLISH} from gate {n}.", f"{GERMAN}, von Gleis {n}.") for n in range(12)]


def assert_has_the_thirty_pairs(result):
    assert len(result.rows) == 30 and not result.corpus.is_rated
    source, reference = result.rows[2]
    assert source.startswith("Rosa is expected") and reference.startswith("Es wird erwartet")


def test_a_source_column_that_holds_origins_is_not_the_source(import_files, test_data):
    result = import_files([test_data / "cases/prov.csv"])
    assert_has_the_thirty_pairs(result)
    assert result.report.notes == [
        "The sources are from the column 'Text', and the references from the column 'Translation'."
    ]


def test_a_reference_column_that_holds_article_numbers_raises_the_question(import_files, test_data):
    files = [test_data / "cases/refid.csv"]
    with pytest.raises(AmbiguousColumnsError, match="'Reference' seems to hold keys"):
        import_files(files)
    assert_has_the_thirty_pairs(import_files(files, target_columns=["German (final)"]))


def test_dates_under_edited_are_not_post_edits(import_files, test_data):
    assert_has_the_thirty_pairs(import_files([test_data / "cases/edited.xlsx"]))


def test_rows_without_a_correction_keep_their_translation(import_files, test_data):
    assert_has_the_thirty_pairs(import_files([test_data / "cases/pe.xlsx"]))
    rows = [("en", "de", "Correction"), ("Take 2.", "Nimm 3.", "Nimm 2."), ("Yes", "Ja", "")]
    records = [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]
    for files in ({"a.csv": csv_text(rows)}, {"a.jsonl": jsonl_text(records)}):
        assert import_files(files).rows == [("Take 2.", "Nimm 2."), ("Yes", "Ja")]


@pytest.mark.parametrize(
    ("header", "rows", "cause"),
    [
        ("source,target", [pair[::-1] for pair in PAIRS], "'source' does not seem to be in en"),
        ("source,target", [(f"menu.item_{n}", GERMAN) for n in range(5)], "seems to hold keys"),
        ("source,target", [("web", target) for _, target in PAIRS], "seems to hold labels"),
        ("en,de,Edited", [(*pair, "Anna") for pair in PAIRS], "does not seem to correct"),
        ("en,mt,pe", [(*PAIRS[0], GERMAN), *PAIRS], "'pe' is empty in most rows"),
        ("en,Final,Target", [(*pair, "Web shop") for pair in PAIRS], "seems to hold labels"),
        ("Master copy,Agency version", PAIRS, "may be a header"),
    ],
)
def test_content_that_contradicts_the_header_raises_the_question(import_files, header, rows, cause):
    with pytest.raises(AmbiguousColumnsError, match=cause):
        import_files({"a.csv": f"{header}\n{csv_text(rows)}"})


@pytest.mark.parametrize("header", [("en", "de"), ("English", "German", "Reviewer")])
def test_short_repeated_sources_are_believed_under_their_languages_name(import_files, header):
    pairs = [(("Yes", "Open", "Close")[n % 3], target) for n, (_, target) in enumerate(PAIRS[:9])]
    rows = [(*pair, "Anna")[: len(header)] for pair in pairs]
    assert import_files({"a.xlsx": workbook_bytes(Sheet1=[header, *rows])}).rows == pairs


def test_the_users_own_choice_is_imported_with_a_warning(import_files):
    files = {"a.csv": csv_text([("a", "b"), *PAIRS])}
    result = import_files(files, source_column="b", target_columns=["a"])
    assert result.rows == [pair[::-1] for pair in PAIRS]
    assert "the column 'b' does not seem to be in en" in result.report.notes[1]


def test_remarks_beside_some_rows_lose_no_pair(import_files, test_data):
    columns = {"source_column": "2", "target_columns": ["3"]}
    assert_has_the_thirty_pairs(import_files([test_data / "cases/remarks-nohead.xlsx"], **columns))
    rows = [(n, *pair, "" if n % 4 else "checked") for n, pair in enumerate(PAIRS)]
    assert import_files({"a.csv": csv_text(rows)}, **columns).rows == PAIRS


@pytest.mark.parametrize(
    ("name", "numbers", "names"),
    [
        ("unclear.csv", "42", ("Gamma", "Alpha")),
        ("unclear-title2.xlsx", "23", ("Master copy", "Agency version")),
        ("titleword.xlsx", "23", ("Master copy", "Agency version")),
    ],
)
def test_a_heading_with_unknown_names_is_no_pair(import_files, test_data, name, numbers, names):
    files = [test_data / "cases" / name]
    with pytest.raises(AmbiguousColumnsError) as caught:
        import_files(files)
    assert set(names) < set(caught.value.preview.columns)
    for source, target in (numbers, names):
        result = import_files(files, source_column=source, target_columns=[target])
        assert_has_the_thirty_pairs(result)


def test_the_user_can_point_at_the_header_row(import_files):
    rows = [("Client", "Acme"), (), ("Master copy", "Agency version"), *PAIRS]
    files = {"a.xlsx": workbook_bytes(Sheet1=rows)}
    columns = {"source_column": "1", "target_columns": ["2"]}
    with pytest.raises(AmbiguousColumnsError, match="give the number of the header row") as caught:
        import_files(files, **columns)
    assert caught.value.preview.numbered_rows()[1] == (3, ["Master copy", "Agency version"])
    assert import_files(files, header_row=3, **columns).rows == PAIRS
    assert len(import_files(files, header=False, **columns).rows) == len(PAIRS) + 2
    with pytest.raises(AmbiguousColumnsError) as caught:
        import_files(files, header_row=3)
    assert (caught.value.preview.header_row, caught.value.preview.columns[0]) == (3, "Master copy")
    with pytest.raises(InputError, match="row 2 cannot be the header"):
        import_files(files, header_row=2)
