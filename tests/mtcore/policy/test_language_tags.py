"""Choosing a model's language tag from an ordinary language code."""

import langcodes
import pytest
from pydantic import TypeAdapter
from transformers.models.m2m_100.tokenization_m2m_100 import FAIRSEQ_LANGUAGE_CODES as M2M100
from transformers.models.mbart50.tokenization_mbart50 import FAIRSEQ_LANGUAGE_CODES as MBART50
from transformers.models.nllb.tokenization_nllb import FAIRSEQ_LANGUAGE_CODES as NLLB

from mtcore.core.errors import InputError
from mtcore.core.languages import Direction, LanguageCode
from mtcore.policy.language_tags import choose_tag

validate_code = TypeAdapter(LanguageCode).validate_python
# The ISO 639 code that people use, where it differs from the short form of the tag's code.
USUAL_CODES = {"ns": "nso", "fuv": "ff", "pbt": "ps", "quy": "qu", "twi": "tw", "prs": "fa-AF"}
USUAL_CODES |= {"tgl": "tl", "arb": "ar", "pes": "fa", "swh": "sw", "zsm": "ms", "als": "sq"}
USUAL_CODES |= {"azj": "az", "khk": "mn", "lvs": "lv", "npi": "ne", "ory": "or", "plt": "mg"}
USUAL_CODES |= {"uzn": "uz", "ydd": "yi", "gaz": "om", "kmr": "ku", "ayr": "ay", "knc": "kr"}


def ordinary_code(tag, tags):
    language, _, script = tag.partition("_")
    has_two_scripts = sum(other.startswith(f"{language}_") for other in tags) > 1
    code = USUAL_CODES.get(language) or langcodes.Language.get(language).language
    return f"{code}-{script}" if has_two_scripts else code


@pytest.mark.parametrize(
    ("family", "tags", "tag_format"),
    [("nllb", NLLB, "{}"), ("m2m100", M2M100["m2m100"], "__{}__"), ("mbart50", MBART50, "{}")],
)
def test_every_tag_is_selected_by_its_ordinary_code(load_test_policy, family, tags, tag_format):
    model_family = load_test_policy(family).family
    assert len(tags) >= 52
    for tag in tags:
        code = validate_code(ordinary_code(tag, tags))
        direction = Direction(code, code)
        ids = [model_family.prompt_ids("", direction)[0], model_family.decoder_prefix(direction)[1]]
        assert model_family.tokenizer.convert_ids_to_tokens(ids) == [tag_format.format(tag)] * 2, (
            code
        )


def test_every_nllb_tag_is_also_selected_by_its_own_name():
    assert [choose_tag(validate_code(tag), NLLB) for tag in NLLB] == NLLB


@pytest.mark.parametrize(
    ("code", "tags", "tag"),
    [
        ("zh", NLLB, "zho_Hans"),
        ("zh-TW", NLLB, "zho_Hant"),
        ("zh-HK", NLLB, "zho_Hant"),
        ("ko-KR", NLLB, "kor_Hang"),
        ("no", NLLB, "nob_Latn"),
        ("fa-IR", NLLB, "pes_Arab"),
        ("sr-RS", NLLB, "srp_Cyrl"),
        ("sat-Olck", NLLB, "sat_Beng"),
        ("nb", M2M100["m2m100"], "no"),
        ("de-CH", MBART50, "de_DE"),
        ("pt-BR", ["por", "pob"], "pob"),
        ("pt-PT", ["pob", "por"], "por"),
        ("pt", ["pob", "por"], "por"),
        ("fr-CH", ["fr_CA", "fr"], "fr"),
        ("fr-CA", ["fr", "fr_CA"], "fr_CA"),
        ("sr-Latn", ["srp_Cyrl", "srp_Latn"], "srp_Latn"),
        ("el", ["el_Latn", "translate", "el"], "el"),
    ],
)
def test_a_tag_respects_script_and_region(code, tags, tag):
    assert choose_tag(validate_code(code), tags) == tag


@pytest.mark.parametrize(
    ("code", "tags", "nearest"), [("sr-Latn", NLLB, "srp_Cyrl"), ("zh-TW", MBART50, "zh_CN")]
)
def test_a_tag_for_another_script_is_refused_unless_matching_is_loose(code, tags, nearest):
    with pytest.raises(InputError, match=f"{nearest} is for another script.*language_variants"):
        choose_tag(code, tags)
    assert choose_tag(code, tags, loose=True) == nearest
