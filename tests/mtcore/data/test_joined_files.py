"""Files that hold one language each: joined by key, aligned as post-edits, and found by name."""

import io
import json
import zipfile

import pytest

from mtcore.core.errors import InputError
from mtcore.core.languages import Direction
from mtcore.data.import_options import ImportOptions
from mtcore.data.input_file import InputFile
from mtcore.data.readers.grouping import group_files
from tests.support.file_content import xliff


def test_xliff_files_whose_sources_are_keys_are_joined(import_files, test_data):
    english, german = (test_data / f"cases/keys.{code}.xlf" for code in ("en", "de"))
    result = import_files([english, german])
    assert result.rows[0] == ("Your cart is empty.", "Ihr Warenkorb ist leer.")
    assert len(result.rows) == 3
    for file in (english, german):
        with pytest.raises(InputError, match="it has keys in place of source texts"):
            import_files([file])
    assert import_files([german], format="xliff").rows[0][0] == "cart.empty_text"


def test_xliff_files_of_one_language_are_joined_by_id_with_their_codes(import_files):
    def file(language, **texts):
        units = "".join(
            f'<trans-unit id="{key}"><source>{text}</source></trans-unit>'
            for key, text in texts.items()
        )
        return xliff(units, f'source-language="{language}"')

    english = file("en", a='<x id="n"/> of <x id="m"/>', b="Only here")
    german = file("de", c="Nur hier", a='<x id="m"/>: <x id="n"/> Stück')
    result = import_files({"1.xlf": english, "2.xlf": german})
    assert result.rows == [('<x id="1"/> of <x id="2"/>', '<x id="2"/>: <x id="1"/> Stück')]
    assert result.report.skipped == {"no target": 1, "no source": 1}
    with pytest.raises(InputError, match=r"2\.xlf: it is in fr, but de was expected"):
        import_files({"1.xlf": english, "2.xlf": file("fr", a="Oui")})


def test_two_bilingual_files_are_never_joined_by_their_ids(import_files):
    unit = '<trans-unit id="1"><source>Yes</source><target>Ja</target></trans-unit>'
    with pytest.raises(InputError, match="already holds sources and their translations"):
        import_files({"a.xlf": xliff(unit), "b.xlf": xliff(unit)})


def test_json_files_are_joined_by_key_and_not_by_position(import_files, test_data):
    english, german = (test_data / f"cases/{code}.json" for code in ("en", "de"))
    assert import_files([english, german]).rows == [
        ("Choose <uicontrol>Save</uicontrol>.", "Wählen Sie <uicontrol>Speichern</uicontrol>."),
        ("The report opens.", "Der Bericht wird geöffnet."),
    ]
    for file in (english, german):
        with pytest.raises(InputError, match="it has keys in place of source texts"):
            import_files([file])
    assert import_files([english], format="keyed_json").rows[1] == ("The report opens.",)
    with pytest.raises(InputError, match="it is in de, but en was expected"):
        import_files([german, english])
    files = [test_data / f"markup/salesforce/ende_{code}_dev.json" for code in ("en", "de")]
    rows = import_files(files).rows
    assert (len(rows), sum("<" in source for source, _ in rows)) == (2000, 520)


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    "german",
    [
        {"menu": {"help": ["Eins\nZwei"], "open": "Öffnen"}, "version": 3},
        {"menu.open": "Öffnen", "menu.help.0": "Eins\nZwei", "@menu.open": {"description": "x"}},
        {"de": {"menu": {"open": "Öffnen", "help": ["Eins\nZwei"]}}},
        {
            "menu.open": {"message": "Öffnen", "description": "A button"},
            "menu.help.0": {"message": "Eins\nZwei"},
        },
    ],
)
def test_flat_and_nested_json_layouts_are_joined(import_files, german, indent):
    english = {"menu": {"open": "Open", "help": ["One\nTwo"]}}
    files = {"a.json": json.dumps(english, indent=indent), "b.json": json.dumps(german)}
    result = import_files(files)
    assert (result.rows, result.skipped) == ([("Open", "Öffnen"), ("One\nTwo", "Eins\nZwei")], [])


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"en.json": '{"a": "Yes"}', "de.json": '{"b": "Ja"}'}, "no key in common"),
        ({"de.json": '{"a": "Ja"}', "en.json": '{"a": "Yes"}'}, "source language's file first"),
        ({"en.json": '{"a": "Yes"}', "de.txt": "Ja"}, "side by side"),
        (
            {"en.json": '{"a": "Yes"}', "de.json": '{\n"a": }'},
            r"de\.json, line 2: this is not JSON",
        ),
        ({"en.json": '{"a": "Yes"}', "de.json": '{"a":' * 100_000}, "nested too deeply"),
    ],
)
def test_files_that_cannot_be_joined_are_refused_with_the_cause(import_files, files, cause):
    with pytest.raises(InputError, match=cause):
        import_files(files)


def test_a_json_file_whose_keys_are_sentences_has_both_languages(import_files):
    content = json.dumps({"Save changes": "Änderungen speichern", "Open": "Öffnen"}, indent=2)
    assert import_files({"de.json": content}).rows == [
        ("Save changes", "Änderungen speichern"),
        ("Open", "Öffnen"),
    ]


def test_catalogues_whose_ids_are_keys_are_joined(import_files):
    files = {
        "en.po": 'msgid "cart.empty"\nmsgstr "Empty"\n\nmsgid "cart.total"\nmsgstr "Total"\n',
        "de.po": '#, fuzzy\nmsgid "cart.total"\nmsgstr "Ja"\n\nmsgid "cart.empty"\nmsgstr "Leer"\n',
    }
    result = import_files(files)
    assert (result.rows, result.report.skipped) == ([("Empty", "Leer")], {"fuzzy": 1})
    with pytest.raises(InputError, match="it has keys in place of source texts"):
        import_files({"de.po": files["de.po"]})


def test_three_aligned_files_are_post_edits_and_the_draft_is_no_reference(import_files, test_data):
    files = [test_data / f"post-edits/mlqe-pe.{suffix}" for suffix in ("src", "mt", "pe")]
    _, machine, post_edit = (file.read_text().split("\n")[3] for file in files)
    corpus = import_files(files).corpus
    assert (len(corpus), corpus.is_post_edits, corpus[3].references) == (7000, True, (post_edit,))
    assert corpus.ratings([3])[0].translation == machine


@pytest.mark.parametrize("choice", ["3", "draft.txt"])
def test_the_machine_column_names_the_file_of_drafts(import_files, choice):
    files = {"a.txt": "Two\n\nYes\n", "final.txt": "Zwei\n\nJa\n", "draft.txt": "Drei\n\nJa\n"}
    result = import_files(files, machine_column=choice)
    assert result.rows == [("Two", "Zwei"), ("Yes", "Ja")]
    assert result.corpus.ratings([0])[0].translation == "Drei"
    with pytest.raises(InputError, match="post-edits need three aligned files"):
        import_files({"a.txt": "Two", "draft.txt": "Drei"}, machine_column=choice)


CONTENTS = {
    ".json": '{"a": "b"}',
    ".xlf": xliff("<trans-unit><source>cart.empty</source><target>b</target></trans-unit>"),
    ".xliff": xliff("<trans-unit><source>Yes</source><target>Ja</target></trans-unit>"),
    ".po": 'msgid "Yes"\nmsgstr "Ja"\n',
}


@pytest.mark.parametrize(
    ("names", "groups", "other_languages"),
    [
        ("x.mt x.pe x.src y.tmx", "x.src+x.mt+x.pe y.tmx", ""),
        ("de.json de-CH.json en_US.json fr.json", "en_US.json+de.json", "de-CH.json fr.json"),
        ("ende_de_dev.json ende_en_dev.json", "ende_en_dev.json+ende_de_dev.json", ""),
        ("a.de.xlf a.en.xlf b.en.xlf b.de.xlf", "a.en.xlf+a.de.xlf b.en.xlf+b.de.xlf", ""),
        ("c.en-de.de c.en-de.en c.en-de.ids", "c.en-de.en+c.en-de.de c.en-de.ids", ""),
        ("t-ref1.deu t-ref2.deu t-src.eng", "t-src.eng+t-ref1.deu+t-ref2.deu", ""),
        ("x.pe.de x.mt.de x.src.en", "x.src.en+x.mt.de+x.pe.de", ""),
        ("a.en b.en", "a.en b.en", ""),
        ("a.en.xliff a.de.xliff en.po de.po", "a.en.xliff a.de.xliff en.po de.po", ""),
    ],
)  # fmt: skip
def test_files_that_belong_together_are_found_by_name(tmp_path, names, groups, other_languages):
    paths = [tmp_path / name for name in names.split()]
    for path in paths:
        path.write_text(CONTENTS.get(path.suffix, "Text\n"))
    files = [InputFile(path, tmp_path) for path in paths]
    found = group_files(files, Direction("en", "de"), ImportOptions())
    assert ["+".join(file.name for file in group) for group in found.groups] == groups.split()
    assert [file.name for file in found.other_languages] == other_languages.split()


def test_a_zip_of_a_folder_for_each_language_is_joined(import_files):
    texts = {"de": ("Ja", "Hilfe"), "en": ("Yes", "Help"), "fr": ("Oui", "Aide")}
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for code, (button, title) in texts.items():
            archive.writestr(f"locales/{code}/app.json", json.dumps({"a": button}))
            archive.writestr(f"locales/{code}/site.json", json.dumps({"a": title}))
    assert import_files({"a.zip": content.getvalue()}).rows == [("Yes", "Ja"), ("Help", "Hilfe")]
