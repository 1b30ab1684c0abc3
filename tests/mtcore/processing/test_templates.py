"""Pre- and post-processing, with simple functions in the place of a model."""

import re
from collections import Counter
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mtcore.core.languages import Direction
from mtcore.processing.postprocess import Draft, Postprocessor
from mtcore.processing.preprocess import Preprocessor
from mtcore.processing.template import all_sentences
from mtcore.processing.training_pairs import training_pairs


def can_read(character):
    return character not in "<{}Łň³™“”"


def preprocessor(language="en", unit="sentence", fits=lambda _: True):
    return Preprocessor(language, unit, True, can_read, fits)


def model_inputs(text, **options):
    return [sentence.text for sentence in all_sentences(preprocessor(**options).template(text))]


def translate(text, model=str, direction=("en", "de"), **options):
    template = preprocessor(direction[0], **options).template(text)
    drafts = {sentence: Draft(model(sentence.text)) for sentence in all_sentences(template)}
    return Postprocessor(text, Direction(*direction), True, drafts).translation(template)


def reverse_words(text):
    return " ".join(reversed(text.split()))


@pytest.mark.parametrize(
    ("text", "inputs"),
    [
        ("<b>Password changed</b>", ["Password changed"]),
        ('Page <x id="1"/> of <x id="2"/>', ["Page X1 of X2"]),
        ('Take care,<x id="1"/>the floor is wet.', ["Take care, the floor is wet."]),
        ('<x id="1"/> Standards matter.<ex id="2"/>', ["Standards matter."]),
        ("%(count)d of {total} at %d%%, see https://a.org/b.", ["27 of X1 at X2, see X3."]),
        ("The X1 costs %s", ["The X1 costs X2"]),
        ("Call <code>now()</code> &amp; wait", ["Call X1 & wait"]),
        ("Write to Łukasz about 10³ “boxes”", ['Write to X1 about X2 "boxes"']),
        ("Thank you 😊 We will call. Bye 🎉", ["Thank you", "We will call.", "Bye"]),
        ("<ul><li>One</li><li>Two</li></ul>", ["One", "Two"]),
        ("Dear Sir,\n\nThis line is\nwrapped.\n", ["Dear Sir,", "This line is wrapped."]),
        ("KEEP <b>AWAY</b> FROM %s", ["Keep away from X1"]),
        ('"Go. (It is late.) Why?" he said.', ['"Go.', "(It is late.)", 'Why?" he said.']),
        ("Set Case.Id", ["Set Case.Id"]),
        ("Ask the man for <b>the key</b> to the door", ["Ask the man for the key to the door"]),
        ("EU VAT", ["EU VAT"]),
        ('<g id="1">102,7</g>', []),
        (
            "You have {n, plural, =0 {none} other {# new files}} left.",
            ["You have X1 left.", "none", "27 new files"],
        ),
    ],
)
def test_a_model_reads_plain_sentences_and_the_rest_is_put_back(text, inputs):
    assert model_inputs(text) == inputs
    assert translate(text) == text.replace("“", '"').replace("”", '"')


@pytest.mark.parametrize(
    ("text", "inputs"),
    [
        ("Copy %2 to %1 or %L3", ["Copy X1 to X2 or X3"]),
        ("%5 indirim ve %10 vergi", ["%5 indirim ve %10 vergi"]),
        ("Has %#@files@ of %,d in %.1fs", ["Has X1 of X2 in X3s"]),
        ("共%ld个，%@的", ["共27个，X1的"]),
        ("Pad {0,-8:N2} or {a:>{width}} or {{{0}}}", ["Pad X1 or X2 or X3"]),
        ("Use {{ for {0}", ["Use X1 for X2"]),
        ("See $t(more) or { $user } or <%= name %>", ["See X1 or X2 or X3"]),
        ("Got {0,choice,0#no files|1<{0} files}.", ["Got X1.", "no files", "X1 files"]),
        ("{user.cats, plural, other {cats}}", ["cats"]),
        ("It''s ''{0}''", ["It's 'X1'"]),
        (r"Don\'t say \"no\".\nGo\u2026", ['Don\'t say "no".', "Go"]),
        ('Open <xliff:g id="app">Maps</xliff:g> now', ["Open X1 now"]),
        ("<![CDATA[Go <b>on</b>]]>", ["Go on"]),
        (r"Open C:\new\table.txt or \\host\temp or %TEMP%\run.", ["Open X1 or X2 or X3."]),
        ("Run `ls -l`, **then** see [the page](../a_(b).md).", ["Run X1, then see the page."]),
        ("I`m sure it`s ****1234", ["I`m sure it`s ****1234"]),
        ("Don&#39;t say &quot;no&quot; to &amp;lt; now", ['Don\'t say "no" to X1 now']),
        ("<a href='?a&b' title='x > y'>Tom &amp; Jo</a>", ["Tom & Jo"]),
        ("{n, plural, other {<a href='#'>cats</a>}}", ["cats"]),
        ("<No name given>", ["No name given>"]),
        ("<details open>Text</details>", ["Text"]),
        ("About 10<sup>3</sup> or %s<sup>2</sup> of H<sub>2</sub>O", ["About 103 or X12 of H2O"]),
        ("Save &As...", ["Save As..."]),
        ("AT&T", ["AT&T"]),
        (r"Open C:\a.txt.\nTry again.", ["Open X1.", "Try again."]),
        ("Room {side, select, other {A}}12", ["Room X112", "A"]),
        ("<b>删除</b>文件%s", ["删除文件X1"]),
        ("Use letters and @/./+/-/_ only.", ["Use letters and @/./+/-/_ only."]),
        ("Write to <%s>", ["Write to X1>"]),
        ("{n, plural, other {It''s #}}", ["It's 27"]),
        ('<!-- <b> --><a href="<%= url %>">Hi %name%</a>', ["Hi X1"]),
    ],
)
def test_the_syntax_of_each_platform_is_hidden_from_the_model_and_put_back(text, inputs):
    assert model_inputs(text) == inputs
    assert translate(text) == text


@pytest.mark.parametrize(
    ("text", "draft", "expected"),
    [
        ("It''s the {0}", "C'est l'X1", "C''est l''{0}"),
        (r"It\'s here", "C'est là", r"C\'est là"),
        ("E&xit", "Beenden", "&Beenden"),
        ("&Open %s", "X1 ouvrir", "%s &ouvrir"),
        ("&Open...", "開く...", "開く(&O)..."),
        ("ファイル(&F)", "File", "&File"),
        ("5 percent at http://a.org/%2f", "5 % auf X1", "5 % auf http://a.org/%2f"),
        ("From %s", "Von <X1>", "Von %s"),
        ("Day %d of %B", "X1 Tag 27", "%B Tag %d"),
    ],
)
def test_a_translation_is_written_in_the_syntax_of_its_source(text, draft, expected):
    assert translate(text, lambda _: draft) == expected


def test_tags_follow_their_words():
    text = "red <b>green <i>blue</i></b> black <a href='#'>white</a>"
    expected = "<a href='#'>white</a> black <b><i>blue</i> green</b> red"
    assert translate(text, reverse_words) == expected


def test_a_dropped_placeholder_is_put_back_and_a_repeated_one_is_removed():
    assert translate("Delete {name} now", lambda _: "Delete now") == "Delete {name} now"
    assert translate("Delete {name} now", lambda _: "Delete x 1 X1 now") == "Delete {name} now"


def test_markup_that_the_model_invents_is_removed():
    assert translate("Save it now", lambda _: "Save <b>it</b> {x} now") == "Save it now"


def test_unnamed_fields_keep_their_order_and_a_new_percent_sign_is_escaped():
    assert translate("%s has %d percent", lambda _: "27 % hat X1") == "%s %% hat %d"


def test_icu_branches_are_translated_and_their_syntax_is_kept():
    text = "{g, select, male {he has {n, plural, one {one cat} other {# cats}}} other {nobody}}"
    assert translate(text, str.upper) == (
        "{g, select, male {HE HAS {n, plural, one {ONE CAT} other {# CATS}}} other {NOBODY}}"
    )
    french = translate("{n, plural, other {the {item}}}", lambda _: "l'X1")
    assert french == "{n, plural, other {l’{item}}}"


def test_sentences_are_joined_as_the_target_language_joins_them():
    assert translate("Yes. Go.", lambda _: "好。", ("en", "zh")) == "好。好。"
    assert translate("好的。走吧。", lambda _: "Go.", ("zh", "en")) == "Go. Go."


def test_a_model_that_reads_paragraphs_gets_whole_lines():
    assert model_inputs("One. Two.\nThree.", unit="line") == ["One. Two.", "Three."]


def test_a_sentence_that_is_too_long_is_divided_and_nothing_is_cut_off():
    text = "first we eat, then we sleep for a very long time indeed"
    inputs = model_inputs(text, fits=lambda part: len(part) < 30)
    assert max(map(len, inputs)) < 30
    assert " ".join(inputs) == text


def test_thousands_of_nested_tags_stay_whole():
    text = "<b>a " * 1000 + "b" + "</b>" * 1000
    assert re.findall("<.*?>", translate(text, reverse_words)) == re.findall("<.*?>", text)


WORDS = st.sampled_from(["cat", "Dogs run.", "Stop!", "größer", "猫", "12", "-", "Plzeň", "🎉"])
FIELDS = st.sampled_from(["%s", "%(n)d", "{0}", "{{ user }}", '<x id="9"/>', "<br/>", "&lt;", "\n"])
TAGS = st.sampled_from([("<b>", "</b>"), ('<g id="1">', "</g>"), ("<p>", "</p>")])
TAGGED_TEXT = st.recursive(
    WORDS | FIELDS,
    lambda inner: (
        st.builds(str.join, st.sampled_from([" ", " ", ""]), st.lists(inner, max_size=5))
        | st.builds(lambda tags, text: text.join(tags), TAGS, inner)
    ),
    max_leaves=20,
)
KEPT = re.compile(r"<[^<>]+>|%s|%\(n\)d|\{0\}|\{\{ user \}\}|&lt;|Plzeň|🎉|\n")
MODELS = st.sampled_from(
    [str, reverse_words, lambda _: "ja", lambda text: f"{text} {text}", lambda _: "<i>{a} X1 <"]
)


@given(TAGGED_TEXT, MODELS, st.sampled_from(["sentence", "line"]))
def test_any_tagged_text_keeps_its_markup_and_stays_well_formed(text, model, unit):
    translation = translate(text, model, unit=unit)
    assert Counter(KEPT.findall(translation)) == Counter(KEPT.findall(text))
    ElementTree.fromstring(f"<segment>{translation}</segment>")


@given(TAGGED_TEXT)
def test_a_model_that_copies_gives_back_every_character(text):
    def visible(side):
        return re.sub(r"<[^<>]+>|\s", "", side)

    assert visible(translate(text)) == visible(text)


@pytest.mark.parametrize(
    ("source", "reference", "pairs"),
    [
        ("Yes. It works.", "Ja. Es geht.", [("Yes.", "Ja."), ("It works.", "Es geht.")]),
        ("Yes. It works.", "Ja, es geht.", [("Yes. It works.", "Ja, es geht.")]),
        ("Hi\nYes. Go.", "Hallo\nJa, los.", [("Hi", "Hallo"), ("Yes. Go.", "Ja, los.")]),
        ("<b>{a}</b> owns {b}", "{b} gehört <b>{a}</b>", [("X1 owns X2", "X2 gehört X1")]),
        ("Ask Łukasz 🎉", "Frag Łukasz 🎉", [("Ask X1", "Frag X1")]),
        ("Ask Łukasz", "Zapytaj Łukasza", [("Ask Łukasz", "Zapytaj Łukasza")]),
        ("KEEP THE DOOR SHUT", "TÜR ZULASSEN", [("KEEP THE DOOR SHUT", "TÜR ZULASSEN")]),
        (
            "{n, plural, one {a cat} other {# cats}}",
            "{n, plural, one {kot} few {# koty} other {# kotów}}",
            [("a cat", "kot"), ("27 cats", "27 kotów")],
        ),
        ("12", "12", []),
    ],
)
def test_training_pairs_are_split_where_both_sides_agree(source, reference, pairs):
    assert training_pairs(preprocessor(), source, reference, "de") == pairs


def test_sentences_of_very_different_lengths_are_not_paired():
    source = "Yes. We will send the parcel to your new address first thing tomorrow."
    reference = "Ja, wir schicken das Paket gleich morgen an Ihre neue Adresse. Gern."
    assert training_pairs(preprocessor(), source, reference, "de") == [(source, reference)]
