"""Inline codes, line breaks and states in TMX and XLIFF files."""

from xml.etree import ElementTree
from xml.sax.saxutils import escape

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mtcore.core.inline_codes import remove_inline_codes
from mtcore.data.checks import check_corpus, flagged_rows
from tests.support.file_content import tmx, xliff


def xliff_1(source, target, attributes=""):
    return xliff(
        f"<trans-unit {attributes}><source>{source}</source><target>{target}</target></trans-unit>"
    )


def xliff_2(source, target, attributes=""):
    return (
        f'<xliff srcLang="en" trgLang="de"><file><unit><segment {attributes}>'
        f"<source>{source}</source><target>{target}</target></segment></unit></file></xliff>"
    )


def tmx_pair(source, target):
    return tmx({"en": source, "de": target})


def test_the_placeholders_of_an_angular_file_are_kept(import_files, test_data):
    assert import_files([test_data / "cases/codes.xlf"]).rows[1:] == [
        ('Page <x id="1"/> of <x id="2"/>', 'Seite <x id="1"/> von <x id="2"/>'),
        ('Take care,<x id="1"/>the floor is wet.', 'Vorsicht,<x id="1"/>der Boden ist nass.'),
        (
            '{VAR_PLURAL, plural, =1 {one seat} other {<x id="1"/> seats}}',
            '{VAR_PLURAL, plural, =1 {ein Platz} other {<x id="1"/> Plätze}}',
        ),
    ]


@pytest.mark.parametrize(
    "content",
    [
        xliff_1('<g id="b">A</g> <x id="NAME"/>', '<x id="NAME"/> <g id="b">B</g>'),
        xliff_1(
            '<bx id="7" rid="r"/>A<ex id="8" rid="r"/> <mrk mtype="term"><x id="3"/></mrk>',
            '<x id="3"/> <g id="7">B</g>',
        ),
        xliff_1(  # This tool numbers the codes of each language from left to right.
            '<bpt id="1">&lt;b></bpt>A<ept id="1">&lt;/b></ept> <ph id="2">{0}</ph>',
            '<ph id="1">{0}</ph> <bpt id="2">&lt;b></bpt>B<ept id="2">&lt;/b></ept>',
        ),
        xliff_2(
            '<pc id="9">A</pc> <sm id="m"/><ph id="4"/><em startRef="m"/>',
            '<ph id="4"/> <sc id="9"/>B<ec startRef="9"/>',
        ),
        tmx_pair(
            '<bpt i="1" x="5"/>A<ept i="1"/> <ph x="2"/>',
            '<ph x="2"/> <bpt i="3" x="5"/>B<ept i="3"/>',
        ),
        tmx_pair("<hi>A</hi> <ph>%s<sub>Note</sub></ph>", "<ph>%s</ph> <hi>B</hi>"),
        tmx_pair(
            '<bpt i="1">&lt;a href="en"></bpt>A<ept i="1"/> <ut>{0}</ut>',
            '<ut>{0}</ut> <bpt i="1">&lt;a href="de"></bpt>B<ept i="1"/>',
        ),
    ],
)
def test_a_code_has_its_sources_number_in_every_format(import_files, content):
    assert import_files({"a.xml": content}).rows == [
        ('<g id="1">A</g> <x id="2"/>', '<x id="2"/> <g id="1">B</g>')
    ]
    assert import_files({"a.xml": content}, "de en").rows == [
        ('<x id="1"/> <g id="2">B</g>', '<g id="2">A</g> <x id="1"/>')
    ]


@pytest.mark.parametrize(
    ("source", "target", "row"),
    [
        (  # The target loses one code and adds another.
            'A<x id="a"/>B<x id="b"/>',
            'C<g id="new">D</g><x id="b"/>',
            ('A<x id="1"/>B<x id="2"/>', 'C<g id="3">D</g><x id="2"/>'),
        ),
        (
            'A<x id="BREAK"/>B<x id="BREAK"/>',
            'C<x id="BREAK"/><x id="BREAK"/><x id="BREAK"/>',
            ('A<x id="1"/>B<x id="2"/>', 'C<x id="1"/><x id="2"/><x id="3"/>'),
        ),
        (  # The pairs overlap in the source.
            '<bx id="b"/>A<bx id="i"/>B<ex id="b"/>C<ex id="i"/>',
            '<bx id="i"/>D<ex id="i"/><bx id="b"/>E<ex id="b"/>',
            (
                '<x id="1"/>A<x id="2"/>B<x id="3"/>C<x id="4"/>',
                '<x id="2"/>D<x id="4"/><x id="1"/>E<x id="3"/>',
            ),
        ),
        (
            '<g id="g">A<bx id="b"/></g>B<ex id="b"/>',
            '<ex id="b"/>C<g id="g">D</g>',
            ('<g id="1">A<x id="2"/></g>B<x id="3"/>', '<x id="3"/>C<g id="1">D</g>'),
        ),
        (  # The pairs continue in other segments.
            'A<ept id="1"/> 5% <it id="2" pos="open"/>B',
            'C<ept id="1"/> %s <it id="2" pos="open"/>D',
            ('A<x id="1"/> 5% <x id="2"/>B', 'C<x id="1"/> %s <x id="2"/>D'),
        ),
    ],
)
def test_added_repeated_and_unpaired_codes_are_numbered(import_files, source, target, row):
    assert import_files({"a.xlf": xliff_1(source, target)}).rows == [row]


PIECES = st.lists(
    st.sampled_from(["a", " b", "%s", "&", "<"]).map(escape)
    | st.builds('<{} id="{}"/>'.format, st.sampled_from(["x", "bx", "ex"]), st.integers(1, 3)),
    max_size=5,
).map("".join)
TAGGED = st.builds('{}<g id="9">word{}</g>{}.'.format, PIECES, PIECES, PIECES)


@settings(derandomize=True, database=None, deadline=None, max_examples=40)
@given(source=TAGGED, target=TAGGED)
def test_any_codes_are_stored_well_nested_and_none_is_lost(import_files, source, target):
    def count_codes(element):
        return sum(2 if code.tag == "g" else 1 for code in element.iter() if code is not element)

    [row] = import_files({"a.xlf": xliff_1(source, target, 'xml:space="preserve"')}).rows
    for original, stored in zip((source, target), row, strict=True):
        as_xml = stored.replace("&", "&amp;").replace("<", "&lt;")
        for tag in ('<g id="', "</g>", '<x id="'):
            as_xml = as_xml.replace(tag.replace("<", "&lt;"), tag)
        before, after = (ElementTree.fromstring(f"<s>{text}</s>") for text in (original, as_xml))
        assert "".join(after.itertext()).strip() == "".join(before.itertext()).strip()
        assert count_codes(after) == count_codes(before)
    [(_, copy)] = import_files({"a.xlf": xliff_1(source, source, 'xml:space="preserve"')}).rows
    assert copy == row[0]


def test_a_segment_of_codes_only_has_no_text(import_files):
    units = {"en": "<ph/> <hi/>", "de": "<ph/>"}, {"en": "A<ph/>", "de": "<ph/>"}
    result = import_files({"a.tmx": tmx(*units, {"en": "Yes", "de": "Ja"})})
    assert (result.rows, result.report.skipped) == ([("Yes", "Ja")], {"empty": 1, "no target": 1})


def test_line_breaks_are_kept_where_they_are_not_the_files_layout(import_files):
    text, wrapped = "One\n\nTwo", "One\n      Two"
    for content, row in [
        (xliff_1(text, wrapped), ("One Two", "One Two")),
        (xliff_1(text, wrapped, 'xml:space="preserve"'), (text, wrapped)),
        (xliff_2(text, wrapped, 'xml:space="preserve"'), (text, wrapped)),
        (tmx_pair(text, wrapped), (text, "One Two")),
    ]:
        assert import_files({"a.xml": content}).rows == [row]


def test_targets_that_are_not_translated_yet_are_skipped_with_their_state(import_files, test_data):
    result = import_files([test_data / "cases/states.xlf"])
    assert result.rows == [("Save the draft", "Entwurf speichern")]
    assert result.report.skipped == {"state new": 1, "state needs-translation": 2}
    assert import_files([test_data / "cases/states.xlf"], "de en").report.segments == 1


def test_a_file_whose_targets_are_all_untranslated_gives_its_sources(import_files):
    assert import_files({"a.xlf": xliff_2("Yes", "Yes", 'state="initial"')}).rows == [("Yes",)]
    assert import_files({"a.xlf": xliff_2("Yes", "Ja", 'state="final"')}).rows == [("Yes", "Ja")]


def test_checks_judge_the_text_without_its_codes(make_corpus):
    codes = "".join(f'<x id="{number}"/>' for number in range(1, 30))
    rows = [
        ("Save the file.", "Speichern Sie die Datei."),
        ('Save the <g id="1">file</g>.', 'Speichern Sie die <g id="1">Datei</g>.'),
        ('Open the <g id="1">file</g>.', "Open the file."),
        ('<x id="1"/> 2024', '<x id="1"/> 2024'),
        (f"Close the file.{codes}", "Schließen Sie die Datei."),
    ]
    corpus = make_corpus(rows)
    summary = check_corpus(corpus)
    flagged = {flag: flagged_rows(corpus, flag).rows.tolist() for flag in summary.flagged}
    assert flagged == {
        "duplicate": [1],
        "untranslated": [2],
        "wrong_language": [],
        "misaligned": [],
    }
    plain = make_corpus([tuple(map(remove_inline_codes, row)) for row in rows], "plain")
    assert summary == check_corpus(plain)
