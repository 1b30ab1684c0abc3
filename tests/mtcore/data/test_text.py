import gzip

import pytest

from mtcore.core.errors import InputError


def test_only_line_feeds_end_a_line(load):  # case 7
    result = load({"a.txt": "one\ntwo\u2028still\rtwo\x85\x0ctoo\nthree\n"})
    assert result.rows == [("one",), ("two\u2028still\rtwo\x85\x0ctoo",), ("three",)]


def test_files_of_unequal_length_are_refused_with_both_counts(load):  # case 8
    with pytest.raises(InputError, match=r"a\.en has 100, a\.de has 99"):
        load({"a.en": "line\n" * 100, "a.de": "Zeile\n" * 99})


def test_a_blank_line_keeps_the_files_in_step(load):
    result = load({"a.en": "a\nb\n\nd\ne\n\n\n", "1.de": "A\n\n\nD\nE", "2.de": "Ä\n\n\n\nÉ\n"})
    assert result.rows == [("a", "A", "Ä"), ("d", "D"), ("e", "E", "É")]
    assert result.skipped == [(2, "no target", "b"), (3, "empty", "")]
    assert result.report.skipped == {"no target": 1, "empty": 1}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_encodings_line_ends_and_gzip(load, encoding, end):
    content = f"Grüße{end}明天{end}".encode(encoding)
    assert load({"a.txt": content}).rows == [("Grüße",), ("明天",)]
    assert load({"a.txt.gz": gzip.compress(content)}).rows == [("Grüße",), ("明天",)]


def test_a_legacy_encoding_is_asked_for_not_guessed(load):
    files = {"a.txt": ("plain\n" * 30_000 + "Grüße\n").encode("cp1252")}
    with pytest.raises(InputError, match=r"a\.txt, line 30001: this is not UTF-8.*encoding"):
        load(files)
    assert load(files, encoding="windows-1252").rows[-1] == ("Grüße",)


def test_a_txt_file_of_tabbed_lines_is_a_table(load):
    files = {"a.txt": "en\tde\r\nYes\tJa\r\n".encode("utf-16")}
    assert load(files).rows == [("Yes", "Ja")]
    assert load(files, format="text").rows == [("en\tde",), ("Yes\tJa",)]
