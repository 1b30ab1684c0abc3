"""Damaged, oversized and unsafe files are refused, and a failed import leaves no files."""

import gzip
import io
import time
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from pydantic import ValidationError

from mtcore.core.errors import InputError
from mtcore.core.languages import Direction
from mtcore.data import limits
from mtcore.data.corpus import Corpus, delete_corpus
from mtcore.data.import_options import ImportOptions
from mtcore.data.importer import import_corpus
from mtcore.data.skipped import SkippedUnits

TMX_UNIT = '<tu><tuv xml:lang="en"><seg>{}</seg></tuv><tuv xml:lang="de"><seg>Ja</seg></tuv></tu>'


def workbook_bytes(cells):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        for address, text in cells.items():
            sheet.write(address, text)
    return content.getvalue()


def xlsx_bomb():
    content = io.BytesIO(workbook_bytes({"A1": "en"}))
    with zipfile.ZipFile(content, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet2.xml", b" " * 20_000_000)
    return content.getvalue()


def parquet_bomb():
    content = io.BytesIO()
    column = pa.DictionaryArray.from_arrays([0] * 100_000, ["a" * 9000])
    pq.write_table(pa.table({"en": column}), content, store_schema=False)
    return content.getvalue()


@pytest.mark.parametrize(
    ("name", "make_content", "cause"),
    [
        ("a.txt", lambda: "", "empty"),
        ("a.txt", lambda: "\n \n", "no usable segment"),
        ("a.csv", lambda: "en,de\n", "no usable segment"),
        ("a.csv", lambda: "en,de\na,\n,B\n", r"no usable segment \(skipped for no target: 1, no s"),
        ("a.txt", lambda: b"some text\nmore\x00\x01", "line 2: this is binary"),
        ("a.docx", lambda: "PK", r"a \.docx file cannot be imported"),
        ("a.xml", lambda: "<html/>", "root <html>"),
        ("a.tmx", lambda: "<xliff/>", "not <tmx>"),
        ("a.tmx", lambda: "<tmx>\n" + TMX_UNIT.format("a & b"), "line 2: this is not well-formed"),
        ("a.tmx", lambda: "<tmx>" + TMX_UNIT.format("a"), "truncated"),
        ("a.tmx", lambda: "<?xml version='1.0' encoding='rot13'?><tmx/>", "not an encoding"),
        ("a.xlsx", lambda: "en,de", "not a readable xlsx"),
        ("a.mo", lambda: "en,de", "not a readable MO"),
        ("a.parquet", lambda: "en,de", "not a readable Parquet"),
        ("a.jsonl", lambda: '"text"', "record 1 is not an object"),
        ("a.jsonl", lambda: '{"a":' * 100_000, "nested too deeply"),
        ("a.txt.gz", lambda: gzip.compress(b"line\n" * 100)[:-6], "truncated"),
        ("a.txt", lambda: "a" * 5_000_000, "line 1: the line is over the limit"),
        ("a.tmx", lambda: "<tmx>" + TMX_UNIT.format("a" * 5_000_000), "over the limit"),
        ("a.tmx", lambda: "<tmx><!--" + "a" * 5_000_000, "over the limit"),
        ("a.tmx", lambda: "<tmx><tu>" + "<hi>" * 1000, "nested over"),
        ("a.tmx.gz", lambda: gzip.compress(b"<tmx>" + b" " * 30_000_000), "250 times its size"),
        ("a.txt.gz", lambda: gzip.compress(b"a\n" * 15_000_000), "250 times its size"),
        ("a.xlsx", xlsx_bomb, "250 times its size"),
        (
            "a.xlsx",
            lambda: workbook_bytes({"A1": "en", "XFD1048576": "x"}),
            "16,384 columns is over",
        ),
        ("a.parquet", parquet_bomb, "250 times its size"),
    ],
)
def test_a_bad_file_is_refused_quickly_with_its_name_and_the_cause(
    import_files, name, make_content, cause
):
    content = make_content()
    started = time.process_time()
    with pytest.raises(InputError, match=cause) as caught:
        import_files({name: content})
    assert str(caught.value).startswith(name)
    assert time.process_time() - started < 3


def test_entities_are_never_expanded_or_fetched(import_files, tmp_path):
    (tmp_path / "text").write_text("fetched")
    (tmp_path / "a.dtd").write_text('<!ENTITY e "fetched">')
    for doctype in (
        '[<!ENTITY a "aaaa"><!ENTITY e "&a;&a;&a;">]',
        f'[<!ENTITY e SYSTEM "{(tmp_path / "text").as_uri()}">]',
        f'SYSTEM "{(tmp_path / "a.dtd").as_uri()}"',
    ):
        with pytest.raises(InputError, match="entities are never expanded"):
            import_files({"a.tmx": f"<!DOCTYPE tmx {doctype}><tmx>{TMX_UNIT.format('&e;')}</tmx>"})


def test_the_size_limit_applies_before_and_after_decompression(import_files, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 2**20)
    content = b"A line of text\n" * 100_000
    for files in ({"a.txt": content}, {"a.txt.gz": gzip.compress(content)}):
        with pytest.raises(InputError, match="over the limit of 1 MiB"):
            import_files(files)


def test_a_long_segment_is_skipped(import_files):
    result = import_files({"a.en": "a" * 10_000 + "\nb\n", "a.de": "A\n" + "B" * 10_001})
    assert result.rows == [("a" * 10_000, "A")]
    assert result.skipped == [(2, "over 10,000 characters", "b")]


def test_bad_arguments_are_refused_with_the_cause(import_files, tmp_path):
    with pytest.raises(InputError, match=r"b\.tmx: only plain text"):
        import_files({"a.txt": "a", "b.tmx": "<tmx/>"})
    with pytest.raises(InputError, match="cannot be read"):
        import_files([tmp_path / "absent.txt"])
    with pytest.raises(InputError, match="not a language code"):
        import_files({"a.txt": "a"}, "en xx")
    with pytest.raises(ValidationError, match="not an encoding"):
        ImportOptions(encoding="zlib")


def test_a_long_import_reports_progress_and_can_be_cancelled_and_deleted(tmp_path):
    files, out = [tmp_path / "a.en", tmp_path / "a.de"], tmp_path / "out" / "a[1].arrow"
    files[0].write_text("".join(f"lone {n}\npair\n" for n in range(20_000)))
    files[1].write_text("\nPaar\n" * 20_000)
    fractions = []
    import_corpus(files, out, Direction("en", "de"), progress=fractions.append)
    assert fractions == sorted(fractions) and len(set(fractions)) > 3 and fractions[-1] == 1
    assert len(SkippedUnits(out)) == 20_000
    assert SkippedUnits(out)[19_999:] == [(39_999, "no target", "lone 19999")]

    def cancel(fraction):
        raise KeyboardInterrupt

    before = sorted(out.parent.iterdir())
    with pytest.raises(KeyboardInterrupt):
        import_corpus(files, out, Direction("en", "de"), progress=cancel)
    assert sorted(out.parent.iterdir()) == before and len(Corpus(out)) == 20_000
    (out.parent / f"{out.name}.side-import-killed").mkdir()
    delete_corpus(out)
    assert not list(out.parent.iterdir())
