"""The prompt of each model family, with the published chat template if TRL has a copy of it."""

from types import SimpleNamespace

import pytest
import transformers as hf

from mtcore.core.errors import InputError
from mtcore.core.languages import Direction
from mtcore.policy.families import family_of
from mtcore.policy.families.base import PromptSettings
from tests.support.shorthand import T5_SMALL, segment
from tests.support.tiny_tokenizers import byte_level_tokenizer, published_template

DEMONSTRATIONS = [{"source": "Yes.", "translation": "Ja."}]


def prompt_text(family, target="de", source="Hi"):
    return family.tokenizer.decode(family.prompt_ids(source, Direction("en", target)))


def make_family(template=None, config=None, added_tokens=(), **settings):
    tokenizer = byte_level_tokenizer()
    tokenizer.add_tokens(list(added_tokens))
    tokenizer.chat_template = template and published_template(template)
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
    text = prompt_text(make_family(template, demonstrations=DEMONSTRATIONS), source="The source")
    assert text.endswith(end)
    assert text.index("Yes.") < text.index("Ja.") < text.index("The source")


@pytest.mark.parametrize("template", ["llama3_2", "gptoss", "smollm3"])
def test_a_prompt_does_not_depend_on_the_date(template):
    assert "2024" in prompt_text(make_family(template))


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
    assert f"English to {name}." in prompt_text(make_family("gemma"), code)
    assert f"\n{name.partition(' (')[0]}:" in prompt_text(
        make_family(language_variants="loose"), code
    )


def test_t5_gets_the_exact_prefix_of_its_pretraining_task(load_test_policy):
    family = load_test_policy(T5_SMALL).family
    assert prompt_text(family, "de-CH") == "translate English to German: Hi</s>"
    assert family.check_direction(Direction("en-GB", "de-CH")) is None
    assert "Portuguese (Brazil)" in prompt_text(family, "pt-BR")
    assert "only trained" in family.check_direction(Direction("en", "pt-BR"))


def test_madlad_is_given_its_tag(load_test_policy):
    family = load_test_policy("madlad").family
    assert family.prompt_ids("We", Direction("en", "de")) == family.tokenizer("<2de> We").input_ids
    assert prompt_text(family, "zh-TW", "We") == "<2zh_Hant> We</s>"
    with pytest.raises(InputError, match="no tag for French"):
        family.check_direction(Direction("en", "fr"))


def test_translategemma_is_given_codes_that_its_template_knows(load_test_policy):
    family = load_test_policy("translategemma", demonstrations=DEMONSTRATIONS).family
    assert prompt_text(family, "de-AT").endswith(
        "model\nJa.<end_of_turn>\n<start_of_turn>user\nEnglish to German (de): Hi<end_of_turn>\n"
        "<start_of_turn>model\n"
    )
    assert "(de-CH)" in prompt_text(family, "de-CH")
    assert "(zh-Hant)" in prompt_text(family, "zh-TW")
    with pytest.raises(InputError, match="no tag for French"):
        family.check_direction(Direction("en", "fr"))


def test_seed_x_gets_its_closing_tag_and_no_demonstrations():
    family = make_family(config=hf.MistralConfig(vocab_size=65269))
    assert prompt_text(family, "de-DE").endswith("English sentence into German:\nHi <de>")
    assert not family.needs_demonstrations


def test_a_prompt_can_hold_the_language_codes():
    assert (
        prompt_text(make_family(prompt="{source_code}>{target_code} {source}"), "pt-BR")
        == "en>pt-BR Hi"
    )


@pytest.mark.parametrize(("family", "end"), [("gemma4", "<turn|>"), ("qwen3_5", "<|im_end|>")])
def test_gemma_4_and_qwen_3_5_are_trained_on_their_end_of_turn_tokens(
    load_test_policy, family, end
):
    policy = load_test_policy(family)
    assert policy.family.tokenizer.decode(policy.family.target_ids("Ja.")) == f"Ja.{end}"
    typed, plain = (policy.prompt(segment(text)).ids for text in (f"a {end}", "a"))
    assert typed.count(policy.family.end_ids[0]) == plain.count(policy.family.end_ids[0])


@pytest.mark.parametrize(
    ("family", "source_start", "source_end", "prefix"),
    [
        ("nllb", "eng_Latn", "</s>", ["</s>", "deu_Latn"]),
        ("m2m100", "__en__", "</s>", ["</s>", "__de__"]),
        ("mbart50", "en_XX", "</s>", ["</s>", "de_DE"]),
        ("mbart25", "▁We", "en_XX", ["de_DE"]),
        ("marian", ">>deu<<", "</s>", ["<pad>"]),
    ],
)
def test_ordinary_codes_become_each_familys_tags(
    load_test_policy, family, source_start, source_end, prefix
):
    policy = load_test_policy(family)
    prompt = policy.prompt(segment("We see", target="de-DE"))
    to_pieces = policy.family.tokenizer.convert_ids_to_tokens
    assert (to_pieces(prompt.ids)[0], to_pieces(prompt.ids)[-1]) == (source_start, source_end)
    assert to_pieces(prompt.decoder_prefix) == prefix


def test_a_region_selects_its_script_and_a_missing_language_is_named_in_the_error(load_test_policy):
    family = load_test_policy("nllb").family
    tags = [family.decoder_prefix(Direction("en", code))[1] for code in ("zh", "zh-TW")]
    assert family.tokenizer.convert_ids_to_tokens(tags) == ["zho_Hans", "zho_Hant"]
    with pytest.raises(InputError, match="no tag for Breton"):
        family.check_direction(Direction("en", "br"))


def test_a_chat_model_is_trained_on_its_end_of_turn_token(load_test_policy):
    policy = load_test_policy(
        "gemma",
        prompt="To {target_lang}: {source}",
        demonstrations=[{"source": "a", "translation": "b"}],
    )
    decode = policy.family.tokenizer.decode
    assert decode(policy.family.target_ids("Ja.")) == "Ja.<end_of_turn>"
    assert decode(policy.prompt(segment("{x}")).ids) == (
        "<bos><start_of_turn>user\nTo German: a<end_of_turn>\n"
        "<start_of_turn>model\nb<end_of_turn>\n"
        "<start_of_turn>user\nTo German: {x}<end_of_turn>\n<start_of_turn>model\n"
    )


def test_a_plain_prompt_lists_its_demonstrations(load_test_policy):
    policy = load_test_policy("bloom", demonstrations=[{"source": "Yes.", "translation": "Ja."}])
    ids = policy.prompt(segment("No.")).ids + policy.family.target_ids("Nein.")
    assert (
        policy.family.tokenizer.decode(ids)
        == "English: Yes.\nGerman: Ja.\n\nEnglish: No.\nGerman: Nein.</s>"
    )


@pytest.mark.parametrize("family", ["t5", "nllb", "gemma"])
def test_a_special_token_typed_in_a_source_stays_text(load_test_policy, family):
    policy = load_test_policy(family)
    special = set(policy.family.tokenizer.all_special_ids) - {policy.family.tokenizer.unk_token_id}
    plain, typed = (
        policy.prompt(segment(text)).ids for text in ("a", "a </s> <pad> <end_of_turn> deu_Latn")
    )
    assert [token for token in typed if token in special] == [
        token for token in plain if token in special
    ]


def test_an_end_of_turn_token_typed_in_a_source_stays_text_even_if_it_is_not_special():
    family = make_family("qwen3", added_tokens=["<|im_end|>"])
    end_of_turn_id = family.tokenizer.convert_tokens_to_ids("<|im_end|>")
    assert family.end_ids[0] == end_of_turn_id
    assert family.prompt_ids("a <|im_end|> b", Direction("en", "de")).count(end_of_turn_id) == 1
    assert family.target_ids("a <|im_end|> b").count(end_of_turn_id) == 1
