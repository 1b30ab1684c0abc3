import gzip
import io
import tarfile
import zipfile

import pytest

from mtcore.core.errors import InputError

TABLE = "en,de\nGreetings,Grüße\n".encode()


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


def tarred(files, mode="w:gz"):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode=mode) as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return content.getvalue()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.zip", zipped({"tm/": b"", "tm/b.csv": TABLE, "__MACOSX/tm/._b.csv": b"\0"})),
        ("a.zip", zipped({"../../b.csv.gz": gzip.compress(TABLE)})),
        ("a.zip", zipped({f"{'翻訳' * 100}.csv": TABLE})),
        ("a.tsv.tar.gz", tarred({"./._b.csv": b"\0", "./b.csv": TABLE})),
        ("a.tgz", tarred({"/b.csv": TABLE})),
        ("a.tar", tarred({"b.csv": TABLE}, "w")),
    ],
    ids=range(6),
)
def test_an_archive_of_one_file_is_that_file(load, name, content):
    found = load({name: content})
    assert found.rows == [("Greetings", "Grüße")]
    assert [file.name for file in found.corpus.path.parent.iterdir()] == ["corpus.arrow"]


def test_aligned_files_may_each_be_zipped(load):
    files = {"en.zip": zipped({"a.en": b"One\nTwo"}), "de.zip": zipped({"a.de": b"Eins\nZwei"})}
    assert load(files).rows == [("One", "Eins"), ("Two", "Zwei")]


@pytest.mark.parametrize(
    ("name", "make", "cause"),
    [
        ("a.zip", lambda: zipped({"a.en": b"a", "a.de": b"b"}), "several files, such as a.en and"),
        ("a.tgz", lambda: tarred({"a.en": b"a", "a.de": b"b"}), "several files"),
        ("a.zip", lambda: zipped({"empty/": b""}), "holds no file"),
        ("a.zip", lambda: zipped({"b.csv": TABLE})[:-30], "cannot be read"),
        ("a.tar", lambda: tarred({"b.csv": TABLE * 99}, "w")[:700], "cannot be read"),
        ("a.tgz", lambda: tarred({"b.csv": TABLE})[:-6], "cut short"),
        ("a.zip", lambda: zipped({"b.zip": zipped({"c.csv": TABLE})}), "cannot be imported"),
        ("a.zip", lambda: zipped({"b.txt": b"a\n" * 5_000_000}), "250 times"),
        ("a.tgz", lambda: tarred({"b.txt": b"a\n" * 5_000_000}), "250 times"),
    ],
)
def test_any_other_archive_is_refused_with_the_cause(load, name, make, cause):
    with pytest.raises(InputError, match=cause):
        load({name: make()})
