"""Importing TMX, XLIFF, WMT XML and gettext files."""

from pathlib import Path

import django
import pytest
import rest_framework

from mtcore.core.errors import InputError
from tests.support.file_content import tmx, xliff


def test_a_utf16_tmx_is_imported_and_a_unit_without_a_target_is_skipped(import_files):
    units = (
        {"en-GB": "Tea", "fr-FR": "Thé"},
        {"en-GB": "Milk"},
        {"FR-fr": "Café", "EN-gb": "Coffee"},
    )
    content = tmx(*units, prolog='<?xml version="1.0" encoding="UTF-16"?>')
    # An editor may convert the file to UTF-8 and keep the declaration.
    for encoding in ("utf-16", "utf-8"):
        result = import_files({"a.tmx": content.encode(encoding)}, "en fr")
        assert result.rows == [("Tea", "Thé"), ("Coffee", "Café")]
        assert result.skipped == [(3, "no target", "Milk")]


def test_a_declared_encoding_is_used(import_files):
    content = tmx({"en": "Tea", "ja": "お茶"}, prolog="<?xml version='1.0' encoding='Shift_JIS'?>")
    assert import_files({"memory.xml": content.encode("shift_jis")}, "en ja").rows == [
        ("Tea", "お茶")
    ]


def test_a_language_that_the_file_lacks_is_refused(import_files):
    with pytest.raises(InputError, match="the dataset is en → de, but the file has en, fr"):
        import_files({"a.tmx": tmx({"en": "Tea", "fr": "Thé"})})
    unit = "<trans-unit><source>Tea</source><target>Tee</target></trans-unit>"
    with pytest.raises(InputError, match="the file has en-US, de-DE"):
        import_files({"a.xlf": xliff(unit)}, "en fr")
    assert import_files({"a.xlf": xliff(unit)}, "de en").rows == [("Tee", "Tea")]


def test_one_language_variant_is_never_used_for_both_sides(import_files):
    units = {"en-US": "color", "en-GB": "colour"}, {"en-US": "gray"}, {"en-GB": "tyre"}
    result = import_files({"a.tmx": tmx(*units)}, "en-US en-GB")
    assert result.rows == [("color", "colour")]
    assert result.report.skipped == {"no target": 1, "no source": 1}


def test_inline_codes_are_kept_and_control_characters_become_spaces(import_files):
    source = (
        "<bpt>&lt;b></bpt>One<ept>&lt;/b></ept><ph>&lt;br/></ph>t<hi>w</hi>o&#x1F;three\x0bfour"
    )
    assert import_files({"a.tmx": tmx({"en": source, "de": "&amp;lt;"})}).rows == [
        ('<g id="1">One</g><x id="2"/>t<g id="3">w</g>o three four', "&lt;")
    ]


def test_rejected_and_deleted_text_of_trados_and_memoq_is_left_out(import_files):
    body = """
    <trans-unit><source>One. Two.</source>
      <seg-source><mrk mtype="seg" mid="1">One.</mrk>
        <mrk mtype="seg" mid="2">Two.</mrk></seg-source>
      <target><mrk mtype="seg" mid="2">Drei.</mrk><mrk mtype="seg" mid="1"><mrk
        mtype="x-sdl-deleted">Null</mrk><mrk mtype="x-sdl-added">Eins</mrk>.</mrk></target>
      <sdl:seg-defs><sdl:seg id="2" conf="RejectedTranslation"/></sdl:seg-defs>
      <alt-trans><target>Uno.</target></alt-trans></trans-unit>
    <trans-unit mq:status="Rejected"><source>Cat</source><target>Hund</target></trans-unit>
    <group translate="no"><trans-unit><source>ID</source><target>ID</target></trans-unit></group>"""
    result = import_files({"a.sdlxliff": xliff(body)})
    assert result.rows == [("One.", "Eins.")]
    assert result.report.skipped == {"rejected": 2, "not to be translated": 1}


def test_an_embedded_document_may_be_larger_than_any_unit(import_files):
    body = f"<internal-file>{'QUJD' * 3_000_000}</internal-file>"
    body += "<trans-unit><source>a</source></trans-unit>"
    assert import_files({"a.sdlxliff": xliff(body)}).rows == [("a",)]


def test_xliff_2_with_a_namespace_prefix_is_imported(import_files):
    content = """<x:xliff xmlns:x="urn:oasis:names:tc:xliff:document:2.0" srcLang="en" trgLang="de">
    <x:file><x:unit><x:segment><x:source><x:pc>Yes</x:pc><x:ph/></x:source><x:target>Ja</x:target>
    </x:segment><x:ignorable><x:source>-</x:source></x:ignorable></x:unit></x:file></x:xliff>"""
    assert import_files({"a.xlf": content}).rows == [('<g id="1">Yes</g><x id="2"/>', "Ja")]


def test_wmt_references_are_paired_by_id(import_files):
    content = """<dataset><collection><doc>
    <src lang="en"><p><seg id="1">One</seg><seg id="2">Two</seg></p></src>
    <ref lang="de" translator="A"><p><seg id="2">Zwei</seg><seg id="1">Eins</seg></p></ref>
    <ref lang="de" translator="B"><p><seg id="2">Zwo</seg></p></ref>
    <hyp lang="de" system="S"><p><seg id="1">Ein</seg></p></hyp></doc>
    <doc><src lang="en"><p><seg id="1">Three</seg></p></src></doc></collection></dataset>"""
    result = import_files({"a.xml": content})
    assert result.rows == [("One", "Eins"), ("Two", "Zwei", "Zwo")]
    assert result.report.skipped == {"no target": 1}


PO = r"""#Odd comment
msgid ""
msgstr "Language: de_DE\n"

msgctxt "month"
msgid "May"
msgstr "Mai"

#, fuzzy
msgid "Guess"
msgstr "Rate"

msgid "%d file"
msgid_plural "%d files"
msgstr[0] "%d Datei"
msgstr[1] "%d Dateien"

#~ msgid "Old"
#~ msgstr "Alt"
"""


def test_a_po_file_is_imported_without_fuzzy_and_obsolete_entries(import_files):
    result = import_files({"a.po": PO})
    assert result.rows == [("May", "Mai"), ("%d file", "%d Datei")]
    assert result.skipped == [(9, "fuzzy", "Guess"), (18, "obsolete", "Old")]
    assert import_files({"a.po": PO}, "de en").rows[0] == ("Mai", "May")
    for languages in ("en fr", "de fr"):
        with pytest.raises(InputError, match=r"the file has .*de_DE"):
            import_files({"a.po": PO}, languages)
    with pytest.raises(InputError, match=r"a\.po, line 20: this is not valid PO"):
        import_files({"a.po": PO + "nonsense\n"})


@pytest.mark.parametrize(("package", "suffix"), [(django, "po"), (rest_framework, "mo")])
def test_the_catalogues_of_the_demo_are_imported(import_files, package, suffix):
    catalogues = list(Path(package.__file__).parent.glob(f"**/locale/de/LC_MESSAGES/*.{suffix}"))
    rows = [row for catalogue in catalogues for row in import_files([catalogue]).rows]
    assert len(rows) > 100
    assert any(source == "This field is required." and "Feld" in text for source, text in rows)


def test_a_compiled_catalogue_gives_the_same_pairs(import_files):
    path = Path(django.__file__).parent / "conf/locale/de/LC_MESSAGES/django.po"
    assert sorted(import_files([path.with_suffix(".mo")]).rows) == sorted(import_files([path]).rows)
