"""Several files, an archive of them, or a workbook's sheets make one corpus."""

import pytest

from mtcore.config.local_resolver import LocalResolver
from mtcore.core.errors import InputError
from mtcore.core.languages import Direction
from mtcore.data import limits
from mtcore.data.corpus import Corpus
from mtcore.data.import_options import AmbiguousColumnsError
from mtcore.data.skipped import SkippedUnits
from mtcore.reporting.reporter import Reporter
from mtcore.runtime.cache import Cache
from tests.support.file_content import tar_bytes, workbook_bytes, zip_bytes
from tests.support.texts import PAIRS, rated_jsonl, tsv

FILES = {
    "z/app.po": b'msgid "One"\nmsgstr "Eins"\n\nmsgid "Alone"\nmsgstr ""\n',
    "a/app.po": b'msgid "Two"\nmsgstr "Zwei"\n',
    "memory.tmx": b'<tmx><tu><tuv lang="en"><seg>Three</seg></tuv><tuv lang="de"><seg>Drei</seg>'
    b'</tuv></tu>\n<tu><tuv lang="en"><seg>Lonely</seg></tuv></tu></tmx>',
}
ROWS = [("One", "Eins"), ("Two", "Zwei"), ("Three", "Drei")]
ENGLISH = "The weather will be much better tomorrow than it was today.\n" * 6
GERMAN = "Das Wetter wird morgen viel besser sein, als es heute war.\n" * 6
FRENCH = "Le temps sera bien meilleur demain qu'il ne l'était aujourd'hui.\n" * 6


def skipped_by_file(result):
    units = SkippedUnits(result.corpus.path)
    return [(units.file_of(index), unit.excerpt) for index, unit in enumerate(units)]


@pytest.mark.parametrize(("name", "pack"), [("all.zip", zip_bytes), ("all.tar.gz", tar_bytes)])
def test_an_archives_files_are_imported_in_order(import_files, name, pack):
    extras = {"README.md": b"Read me", "empty.po": b"", ".git/config": b"[core]", "~$a.xlsx": b"x"}
    result = import_files({name: pack(extras | FILES)})
    assert result.rows == ROWS
    assert skipped_by_file(result) == [("z/app.po", "Alone"), ("memory.tmx", "Lonely")]
    assert "README.md, empty.po" in result.report.notes[0]


def test_a_zip_on_the_command_line_is_one_dataset(tmp_path):
    (tmp_path / "all.zip").write_bytes(zip_bytes(FILES))
    resolver = LocalResolver(Cache(tmp_path / "cache"), Reporter(lambda event: None))
    corpus = Corpus(resolver.corpus(str(tmp_path / "all.zip"), Direction("en", "de")))
    assert [(segment.source, segment.reference) for segment in corpus] == ROWS


def test_files_that_belong_together_are_joined(import_files):
    files = {
        "news.de": b"Eins\n",
        "news.en": b"One\n",
        "locales/en/app.json": b'{"count.two": "Two"}',
        "locales/fr/app.json": b'{"count.two": "Deux"}',
        "locales/de/app.json": b'{"count.two": "Zwei"}',
        "more.tsv": b"en\tde\nThree\tDrei\n",
    }
    result = import_files({"all.zip": zip_bytes(files)})
    assert result.rows == ROWS
    assert result.report.notes[:3] == [
        "These files are in other languages, so they were not read: locales/fr/app.json.",
        "These files were aligned line by line: news.en + news.de.",
        "locales/en/app.json and locales/de/app.json were joined by key.",
    ]


def test_plain_text_files_in_one_language_follow_each_other(import_files):
    files = {"1.txt": "One\nTwo\n", "2.txt": "Three\n"}
    assert import_files(files, aligned=False).rows == [("One",), ("Two",), ("Three",)]


def test_a_file_without_translations_among_pairs_is_named(import_files):
    files = {"new.po": 'msgid "New"\nmsgstr ""\n', "old.po": FILES["a/app.po"]}
    result = import_files(files, aligned=False)
    assert (result.rows, skipped_by_file(result)) == ([("Two", "Zwei")], [("new.po", "New")])
    assert result.report.notes == ["Every unit of these files was skipped: new.po."]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"ours.txt": ENGLISH, "theirs.txt": GERMAN}, "theirs.txt .* target file"),
        ({"a.tsv": tsv(PAIRS), "b.jsonl": rated_jsonl(PAIRS)}, "b.jsonl: .*ratings.*a.tsv.* pairs"),
        ({"a.tsv": tsv(PAIRS), "b.tmx": "<tmx><body>"}, "b.tmx, line 1: .*truncated"),
        ({"a.tsv": tsv(PAIRS), "b.tsv": "x\ty\tz\n1\t2\t3\n"}, "b.tsv: .*applies to every table"),
        ({"a.zip": zip_bytes({"a.tsv": tsv(PAIRS), "x/b.pdf": "%PDF"})}, "x/b.pdf: "),
    ],
)
def test_files_that_make_no_one_dataset_are_refused(import_files, files, cause):
    with pytest.raises(InputError, match=cause):
        import_files(files, aligned=False)


def test_an_archives_limits_count_all_its_files(import_files, monkeypatch):
    with pytest.raises(InputError, match="250 times"):
        import_files({"a.zip": zip_bytes({f"{n}.txt": b"a\n" * 1_000_000 for n in range(3)})})
    monkeypatch.setattr(limits, "MAX_ARCHIVE_FILES", 2)
    with pytest.raises(InputError, match="limit of 2 files"):
        import_files({"a.zip": zip_bytes(FILES)})


def test_every_sheet_of_translations_is_imported(import_files):
    continued = list(zip(ENGLISH.splitlines(), GERMAN.splitlines(), strict=True))
    workbook = workbook_bytes(
        About=[("Project", "Website"), ("Owner", "Anna")],
        Menus=[("en", "de"), *ROWS[:2], ("Alone",)],
        Help=[("German", "English"), ROWS[2][::-1]],
        Continued=continued,
    )
    result = import_files({"a.xlsx": workbook})
    assert result.rows == ROWS + continued
    assert skipped_by_file(result) == [("a.xlsx, sheet Menus", "Alone")]
    assert any("not read" in note and "About" in note for note in result.report.notes)
    assert import_files({"a.xlsx": workbook}, sheet="Help").rows == ROWS[2:]


def test_chosen_columns_apply_to_every_sheet(import_files):
    sheets = {
        name: [("left", "middle", "right"), (source, "x", target)]
        for name, (source, target) in zip("ABC", ROWS, strict=True)
    }
    files = {"a.xlsx": workbook_bytes(Notes=[("Read me",)], **sheets)}
    with pytest.raises(AmbiguousColumnsError, match=r"a\.xlsx, sheet A: ") as caught:
        import_files(files)
    assert caught.value.preview.sheets == ["Notes", "A", "B", "C"]
    assert import_files(files, source_column="left", target_columns=["right"]).rows == ROWS


def test_only_the_target_languages_files_of_a_locale_folder_are_read(import_files):
    files = {
        "locale/de/app.po": FILES["a/app.po"],
        "locale/fr/app.po": b'msgid "Two"\nmsgstr "Deux"\n',
    }
    result = import_files({"locale.zip": zip_bytes(files)})
    assert result.rows == [("Two", "Zwei")]
    assert "other languages, so they were not read: locale/fr/app.po" in result.report.notes[0]


def test_a_sheet_in_another_language_is_not_mixed_in(import_files):
    by_name = workbook_bytes(
        German=[("Source", "Target"), ("Yes", "Ja")], French=[("Source", "Target"), ("Yes", "Oui")]
    )
    with pytest.raises(AmbiguousColumnsError, match="different languages; choose one of German"):
        import_files({"a.xlsx": by_name})

    def sheet(translations):
        return [("Source", "Target"), *zip(ENGLISH.splitlines(), translations, strict=True)]

    workbook = workbook_bytes(A=sheet(GERMAN.splitlines()), B=sheet(FRENCH.splitlines()))
    with pytest.raises(AmbiguousColumnsError, match="sheet B") as caught:
        import_files({"a.xlsx": workbook})
    assert caught.value.preview.sheets == ["A", "B"]
