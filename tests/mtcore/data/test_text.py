"""Importing plain text files."""

import gzip

import pytest

from mtcore.core.errors import InputError


def test_only_line_feeds_end_a_line(import_files):
    result = import_files({"a.txt": "one\ntwo\u2028still\rtwo\x85\x0ctoo\nthree\n"})
    assert result.rows == [("one",), ("two\u2028still\rtwo\x85\x0ctoo",), ("three",)]


def test_files_of_unequal_length_are_refused_with_both_counts(import_files):
    with pytest.raises(InputError, match=r"a\.en has 100, a\.de has 99"):
        import_files({"a.en": "line\n" * 100, "a.de": "Zeile\n" * 99})


def test_blank_lines_do_not_misalign_the_files(import_files):
    result = import_files(
        {"a.en": "a\nb\n\nd\ne\n\n\n", "1.de": "A\n\n\nD\nE", "2.de": "Ä\n\n\n\nÉ\n"}
    )
    assert result.rows == [("a", "A", "Ä"), ("d", "D"), ("e", "E", "É")]
    assert result.skipped == [(2, "no target", "b"), (3, "empty", "")]
    assert result.report.skipped == {"no target": 1, "empty": 1}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_unicode_encodings_line_endings_and_gzip_are_detected(import_files, encoding, newline):
    content = f"Grüße{newline}明天{newline}".encode(encoding)
    assert import_files({"a.txt": content}).rows == [("Grüße",), ("明天",)]
    assert import_files({"a.txt.gz": gzip.compress(content)}).rows == [("Grüße",), ("明天",)]


def test_a_legacy_encoding_must_be_named_and_is_never_guessed(import_files):
    files = {"a.txt": ("plain\n" * 30_000 + "Grüße\n").encode("cp1252")}
    with pytest.raises(InputError, match=r"a\.txt, line 30001: this is not UTF-8.*encoding"):
        import_files(files)
    assert import_files(files, encoding="windows-1252").rows[-1] == ("Grüße",)


def test_a_txt_file_of_tabbed_lines_is_a_table(import_files):
    files = {"a.txt": "en\tde\r\nYes\tJa\r\n".encode("utf-16")}
    assert import_files(files).rows == [("Yes", "Ja")]
    assert import_files(files, format="text").rows == [("en\tde",), ("Yes\tJa",)]
