"""Importing a file from a zip or tar archive."""

import gzip

import pytest

from mtcore.core.errors import InputError
from tests.support.file_content import tar_bytes, zip_bytes

TABLE = "en,de\nGreetings,Grüße\n".encode()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.zip", zip_bytes({"tm/": b"", "tm/b.csv": TABLE, "__MACOSX/tm/._b.csv": b"\0"})),
        ("a.zip", zip_bytes({"../../b.csv.gz": gzip.compress(TABLE)})),
        ("a.zip", zip_bytes({f"{'翻訳' * 100}.csv": TABLE})),
        ("a.tsv.tar.gz", tar_bytes({"./._b.csv": b"\0", "./b.csv": TABLE})),
        ("a.tgz", tar_bytes({"/b.csv": TABLE})),
        ("a.tar", tar_bytes({"b.csv": TABLE}, "w")),
    ],
    ids=range(6),
)
def test_the_only_file_in_an_archive_is_imported(import_files, name, content):
    result = import_files({name: content})
    assert result.rows == [("Greetings", "Grüße")]
    assert [file.name for file in result.corpus.path.parent.iterdir()] == ["corpus.arrow"]


def test_aligned_files_may_each_be_zipped(import_files):
    files = {
        "en.zip": zip_bytes({"a.en": b"One\nTwo"}),
        "de.zip": zip_bytes({"a.de": b"Eins\nZwei"}),
    }
    assert import_files(files).rows == [("One", "Eins"), ("Two", "Zwei")]


def test_an_aligned_file_cannot_be_an_archive_of_several(import_files):
    files = {"en.zip": zip_bytes({"1.txt": b"One", "2.txt": b"Two"}), "a.de": "Eins\nZwei"}
    with pytest.raises(InputError, match=r"en\.zip: the archive holds several files"):
        import_files(files)


@pytest.mark.parametrize(
    ("name", "make_content", "cause"),
    [
        ("a.zip", lambda: zip_bytes({"empty/": b""}), "holds no file"),
        ("a.zip", lambda: zip_bytes({"b.csv": TABLE})[:-30], "cannot be read"),
        ("a.tar", lambda: tar_bytes({"b.csv": TABLE * 99}, "w")[:700], "cannot be read"),
        ("a.tgz", lambda: tar_bytes({"b.csv": TABLE})[:-6], "truncated"),
        ("a.zip", lambda: zip_bytes({"b.zip": zip_bytes({"c.csv": TABLE})}), "cannot be imported"),
        ("a.zip", lambda: zip_bytes({"b.txt": b"a\n" * 5_000_000}), "250 times"),
        ("a.tgz", lambda: tar_bytes({"b.txt": b"a\n" * 5_000_000}), "250 times"),
    ],
)
def test_any_other_archive_is_refused_with_the_cause(import_files, name, make_content, cause):
    with pytest.raises(InputError, match=cause):
        import_files({name: make_content()})
