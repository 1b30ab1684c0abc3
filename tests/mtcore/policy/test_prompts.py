"""What each family of models is asked, with published chat templates wherever TRL has a copy."""

from types import SimpleNamespace

import pytest
import transformers as hf

from mtcore.core.errors import InputError
from mtcore.core.languages import Direction
from mtcore.policy.families import family_of
from mtcore.policy.families.base import PromptSettings
from tests.support.shorthand import T5_SMALL, segment
from tests.support.tiny_tokenizers import byte_level_tokenizer, real_template

SHOWN = [{"source": "Yes.", "translation": "Ja."}]


def asked(family, target="de", source="Hi"):
    return family.tokenizer.decode(family.prompt_ids(source, Direction("en", target)))


def family_with(template=None, config=None, **settings):
    tokenizer = byte_level_tokenizer()
    tokenizer.chat_template = template and real_template(template)
    model = SimpleNamespace(
        config=config or hf.LlamaConfig(), generation_config=hf.GenerationConfig()
    )
    return family_of(model, tokenizer)(model, tokenizer, PromptSettings(**settings))


@pytest.mark.parametrize(
    ("template", "end"),
    [
        ("qwen3", "assistant\n<think>\n\n</think>\n\n"),
        ("qwen3_5_think", "assistant\n<think>\n\n</think>\n\n"),
        ("qwen3_thinking_2507", "assistant\n<think>\n\n</think>\n\n"),
        ("qwen3_instruct_2507", "assistant\n"),
        ("deepseek_r1_distill", "<think>\n\n</think>\n\n"),
        ("gemma4", "<|turn>model\n"),
        ("gemma4_v6", "<|turn>model\n<|channel>thought\n<channel|>"),
        ("gptoss", "assistant<|channel|>final<|message|>"),
        ("mistral", "[/INST]"),
        ("smolvlm", "Assistant:"),
        ("llava_next", "[/INST]"),
    ],
)
def test_a_chat_model_is_given_the_source_and_starts_its_answer_with_no_thinking(template, end):
    text = asked(family_with(template, demonstrations=SHOWN), source="The source")
    assert text.endswith(end)
    assert text.index("Yes.") < text.index("Ja.") < text.index("The source")


@pytest.mark.parametrize("template", ["llama3_2", "gptoss", "smollm3"])
def test_a_prompt_does_not_depend_on_the_date(template):
    assert "2024" in asked(family_with(template))


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("zh-Hant", "Chinese (Traditional)"),
        ("pt-BR", "Portuguese (Brazil)"),
        ("sr-Latn", "Serbian (Latin)"),
        ("tw", "Twi"),
    ],
)
def test_a_prompt_names_the_script_and_the_region(code, name):
    assert f"English to {name}." in asked(family_with("gemma"), code)
    assert f"\n{name.partition(' (')[0]}:" in asked(family_with(language_variants="loose"), code)


def test_t5_is_asked_in_the_words_that_it_was_taught(policy_of):
    family = policy_of(T5_SMALL).family
    assert asked(family, "de-CH") == "translate English to German: Hi</s>"
    assert family.check(Direction("en-GB", "de-CH")) is None
    assert "Portuguese (Brazil)" in asked(family, "pt-BR")
    assert "only taught" in family.check(Direction("en", "pt-BR"))


def test_madlad_is_given_its_tag(policy_of):
    family = policy_of("madlad").family
    assert family.prompt_ids("We", Direction("en", "de")) == family.tokenizer("<2de> We").input_ids
    assert asked(family, "zh-TW", "We") == "<2zh_Hant> We</s>"
    with pytest.raises(InputError, match="no tag for French"):
        family.check(Direction("en", "fr"))


def test_translategemma_is_given_codes_that_its_template_knows(policy_of):
    family = policy_of("translategemma", demonstrations=SHOWN).family
    assert asked(family, "de-AT").endswith(
        "model\nJa.<end_of_turn>\n<start_of_turn>user\nEnglish to German (de): Hi<end_of_turn>\n"
        "<start_of_turn>model\n"
    )
    assert "(de-CH)" in asked(family, "de-CH")
    assert "(zh-Hant)" in asked(family, "zh-TW")
    with pytest.raises(InputError, match="no tag for French"):
        family.check(Direction("en", "fr"))


def test_seed_x_gets_its_closing_tag_and_no_demonstrations():
    family = family_with(config=hf.MistralConfig(vocab_size=65269))
    assert asked(family, "de-DE").endswith("English sentence into German:\nHi <de>")
    assert not family.needs_demonstrations


def test_a_prompt_can_hold_the_language_codes():
    assert (
        asked(family_with(prompt="{source_code}>{target_code} {source}"), "pt-BR") == "en>pt-BR Hi"
    )


@pytest.mark.parametrize(("family", "end"), [("gemma4", "<turn|>"), ("qwen3_5", "<|im_end|>")])
def test_a_new_model_is_trained_on_the_token_that_closes_its_turn(policy_of, family, end):
    policy = policy_of(family)
    assert policy.family.tokenizer.decode(policy.family.target_ids("Ja.")) == f"Ja.{end}"
    typed, plain = (policy.prompt(segment(text)).ids for text in (f"a {end}", "a"))
    assert typed.count(policy.family.end_ids[0]) == plain.count(policy.family.end_ids[0])
