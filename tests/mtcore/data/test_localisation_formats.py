from pathlib import Path

import django
import pytest
import rest_framework

from mtcore.core.errors import InputError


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


def test_a_utf16_tmx_with_a_missing_target(load):  # case 21
    units = (
        {"en-GB": "Tea", "fr-FR": "Thé"},
        {"en-GB": "Milk"},
        {"FR-fr": "Café", "EN-gb": "Coffee"},
    )
    content = tmx(*units, prolog='<?xml version="1.0" encoding="UTF-16"?>')
    for encoding in ("utf-16", "utf-8"):  # an editor converts the bytes and leaves the declaration
        result = load({"a.tmx": content.encode(encoding)}, "en fr")
        assert result.rows == [("Tea", "Thé"), ("Coffee", "Café")]
        assert result.skipped == [(3, "no target", "Milk")]


def test_a_declared_encoding_is_used(load):
    content = tmx({"en": "Tea", "ja": "お茶"}, prolog="<?xml version='1.0' encoding='Shift_JIS'?>")
    assert load({"memory.xml": content.encode("shift_jis")}, "en ja").rows == [("Tea", "お茶")]


def test_a_language_that_the_file_lacks_is_refused(load):
    with pytest.raises(InputError, match="the dataset is en → de, but the file has en, fr"):
        load({"a.tmx": tmx({"en": "Tea", "fr": "Thé"})})
    unit = "<trans-unit><source>Tea</source><target>Tee</target></trans-unit>"
    with pytest.raises(InputError, match="the file has en-US, de-DE"):
        load({"a.xlf": xliff(unit)}, "en fr")
    assert load({"a.xlf": xliff(unit)}, "de en").rows == [("Tee", "Tea")]


def test_one_variant_never_stands_for_both_sides(load):
    units = {"en-US": "color", "en-GB": "colour"}, {"en-US": "gray"}, {"en-GB": "tyre"}
    result = load({"a.tmx": tmx(*units)}, "en-US en-GB")
    assert result.rows == [("color", "colour")]
    assert result.report.skipped == {"no target": 1, "no source": 1}


def test_inline_codes_and_controls(load):
    source = (
        "<bpt>&lt;b></bpt>One<ept>&lt;/b></ept><ph>&lt;br/></ph>t<hi>w</hi>o&#x1F;three\x0bfour"
    )
    assert load({"a.tmx": tmx({"en": source, "de": "&amp;lt;"})}).rows == [
        ("One two three four", "&lt;")
    ]


def test_trados_and_memoq_keep_only_what_stands(load):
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
    result = load({"a.sdlxliff": xliff(body)})
    assert result.rows == [("One.", "Eins.")]
    assert result.report.skipped == {"rejected": 2, "not to be translated": 1}


def test_an_embedded_document_may_be_larger_than_any_unit(load):
    body = f"<internal-file>{'QUJD' * 3_000_000}</internal-file>"
    body += "<trans-unit><source>a</source></trans-unit>"
    assert load({"a.sdlxliff": xliff(body)}).rows == [("a",)]


def test_xliff_2_with_a_prefix(load):
    content = """<x:xliff xmlns:x="urn:oasis:names:tc:xliff:document:2.0" srcLang="en" trgLang="de">
    <x:file><x:unit><x:segment><x:source><x:pc>Yes</x:pc><x:ph/></x:source><x:target>Ja</x:target>
    </x:segment><x:ignorable><x:source>-</x:source></x:ignorable></x:unit></x:file></x:xliff>"""
    assert load({"a.xlf": content}).rows == [("Yes", "Ja")]


def test_wmt_references_are_paired_by_id(load):
    content = """<dataset><collection><doc>
    <src lang="en"><p><seg id="1">One</seg><seg id="2">Two</seg></p></src>
    <ref lang="de" translator="A"><p><seg id="2">Zwei</seg><seg id="1">Eins</seg></p></ref>
    <ref lang="de" translator="B"><p><seg id="2">Zwo</seg></p></ref>
    <hyp lang="de" system="S"><p><seg id="1">Ein</seg></p></hyp></doc>
    <doc><src lang="en"><p><seg id="1">Three</seg></p></src></doc></collection></dataset>"""
    result = load({"a.xml": content})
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


def test_po(load):
    result = load({"a.po": PO})
    assert result.rows == [("May", "Mai"), ("%d file", "%d Datei")]
    assert result.skipped == [(9, "fuzzy", "Guess"), (18, "obsolete", "Old")]
    assert load({"a.po": PO}, "de en").rows[0] == ("Mai", "May")
    for languages in ("en fr", "de fr"):
        with pytest.raises(InputError, match=r"the file has .*de_DE"):
            load({"a.po": PO}, languages)
    with pytest.raises(InputError, match=r"a\.po, line 20: this is not valid PO"):
        load({"a.po": PO + "nonsense\n"})


@pytest.mark.parametrize(("package", "suffix"), [(django, "po"), (rest_framework, "mo")])
def test_the_catalogues_of_the_demo(load, package, suffix):
    catalogues = list(Path(package.__file__).parent.glob(f"**/locale/de/LC_MESSAGES/*.{suffix}"))
    rows = [row for catalogue in catalogues for row in load([catalogue]).rows]
    assert len(rows) > 100
    assert any(source == "This field is required." and "Feld" in text for source, text in rows)


def test_a_compiled_catalogue_gives_the_same_pairs(load):
    path = Path(django.__file__).parent / "conf/locale/de/LC_MESSAGES/django.po"
    assert sorted(load([path.with_suffix(".mo")]).rows) == sorted(load([path]).rows)
