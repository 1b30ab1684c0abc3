"""Whole segments through real models."""

import re
import shutil

import pytest
from sacrebleu import sentence_chrf

from mtcore.methods import parse_spec
from mtcore.policy.translator import Translator
from tests.support import catalogues
from tests.support.launching import LANGUAGES
from tests.support.shorthand import FAMILIES, T5_SMALL, segment


def translator_for(policy, **options):
    spec = {"method": "translate", "model": "-", "test": ["-"], **LANGUAGES}
    return Translator(policy, parse_spec(spec | options))


def translate_with(translator, texts):
    return [item.text for item in translator.search(list(map(segment, texts)), num_beams=1)]


@pytest.fixture(scope="module")
def translate(load_test_policy):
    translator = translator_for(load_test_policy(T5_SMALL))
    return lambda *texts: translate_with(translator, texts)


def test_tags_and_placeholders_come_out_whole_and_in_place(translate):
    whole, moved, brace, printf = translate(
        "<b>Password change successful</b>",
        "I have <b>read</b> the <i>book</i>.",
        "{delta} from now",
        "%(count)d files were deleted.",
    )
    assert re.fullmatch("<b>[^<>]*Passwort[^<>]*</b>", whole)
    assert moved == "Ich habe das <i>Buch</i> <b>gelesen</b>."
    assert "{delta}" in brace
    assert printf.startswith("%(count)d Dateien")


def test_characters_that_the_model_cannot_read_come_through(translate):
    emoji, names, powers = translate(
        "Thank you 😊 We will call you tomorrow.",
        "Please write to Łukasz in Plzeň.",
        "The room has 25 m² and holds 10³ boxes.",
    )
    assert " 😊 Wir" in emoji
    assert "Łukasz in Plzeň" in names
    assert "25 m²" in powers
    assert "10³" in powers


def test_capitals_translate_like_ordinary_case(translate):
    text = "Do not open the door while the machine is running."
    ordinary, capitals = translate(text, text.upper())
    assert capitals == ordinary.upper()
    assert "TÜR" in capitals


def test_every_sentence_is_translated_and_line_breaks_stay(translate):
    sentences = ["The shop opens at nine.", "Dogs must stay outside.", "Parking is free."]
    whole, *singly = translate("{} {}\n\n{}".format(*sentences), *sentences)
    assert whole == "{} {}\n\n{}".format(*singly)
    assert sentence_chrf(singly[1], ["Hunde müssen draußen bleiben."]).score > 50


def test_the_unknown_token_is_never_written(load_test_policy):
    """t5-small has no `Ä`, and would write `<unk>nderungen`."""
    policy = load_test_policy(T5_SMALL)
    [hypothesis] = policy.search([segment("Changes saved.")], 4)
    assert not policy.family.has_unknown_token(hypothesis.ids)
    assert not hypothesis.text.startswith("nderungen")


@pytest.mark.skipif(not shutil.which("msgfmt"), reason="gettext is not installed")
def test_djangos_format_strings_pass_msgfmt(translate, tmp_path):
    path = catalogues.django_path("de", "contrib/auth")
    sources, references = catalogues.messages(path)
    formats = [source for source in sources if "%" in source]
    translations = dict(zip(formats, translate(*formats), strict=True))
    assert len(translations) >= 8
    texts = list(map(translations.get, sources, references))
    assert not catalogues.format_errors(path, texts, tmp_path / "de.po")


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_keeps_tags_and_then_decodes_as_before(load_test_policy, family):
    policy = load_test_policy(family, max_length=12)
    plain = [segment("We see a bird.")]
    before = policy.search(plain, 2)
    [text] = translate_with(translator_for(policy), ["We see <b>a bird</b> at {time}."])
    assert [text.count(part) for part in ("<b>", "</b>", "{time}")] == [1, 1, 1]
    assert text.index("<b>") < text.index("</b>")
    assert policy.search(plain, 2) == before


def test_the_papers_presets_give_the_model_each_segment_as_it_is(load_test_policy):
    spec = parse_spec({"preset": "wrl", "train": "-", **LANGUAGES})
    translator = Translator(load_test_policy("t5"), spec)
    item = segment("We <b>see</b>. I need {it}.", "Wir <b>sehen</b>. Ich brauche {it}.")
    assert translator.training_segments(item) == [item]
    [translation] = translator.search([item], 1)
    [hypothesis] = translator.policy.search([item], 1)
    assert translation.text == hypothesis.text
