"""Tiny random checkpoints of the real classes, in their real on-disk formats."""

import json

import torch
import transformers as hf
from transformers.models.nllb.tokenization_nllb import FAIRSEQ_LANGUAGE_CODES as NLLB_TAGS

from tests.support import tiny_tokenizers
from tests.support.texts import PAIRS

BART = {
    "d_model": 32,
    "encoder_layers": 1,
    "decoder_layers": 2,
    "encoder_attention_heads": 2,
    "decoder_attention_heads": 2,
    "encoder_ffn_dim": 32,
    "decoder_ffn_dim": 32,
    "max_position_embeddings": 256,
    "attention_dropout": 0.1,
    "init_std": 0.2,
}
CAUSAL = {
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "initializer_range": 0.2,
}
VISION = {
    "hidden_size": 8,
    "intermediate_size": 8,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
}
GEMMA3 = CAUSAL | {"sliding_window": 5, "layer_types": ["sliding_attention", "full_attention"]}
# Its last layers reuse earlier layers' keys, and its global layers have wider heads.
GEMMA4 = GEMMA3 | {
    "num_hidden_layers": 4,
    "layer_types": GEMMA3["layer_types"] * 2,
    "num_kv_shared_layers": 2,
    "global_head_dim": 16,
    "hidden_size_per_layer_input": 8,
    "final_logit_softcapping": 30.0,
}
# With a large vocabulary, a narrow model keeps the tests quick.
_NARROW_BART = BART | {"d_model": 8, "decoder_layers": 1}
_GEMMA_TURN_TOKENS = ["<start_of_turn>", "<end_of_turn>"]


def untie_output_layer(model):
    """Give a T5 an output layer of its own, as Flan-T5, mT5 and MADLAD have."""
    model.lm_head.weight = torch.nn.Parameter(torch.randn_like(model.lm_head.weight) / 4)
    return model


def _t5(tokenizer, **options):
    # The output layer is larger than the vocabulary, as in t5-small.
    shape = {"d_model": 32, "d_kv": 16, "d_ff": 32, "num_layers": 2, "num_heads": 2}
    config = hf.T5Config(vocab_size=len(tokenizer) + 8, decoder_start_token_id=0, **shape | options)
    model = hf.T5ForConditionalGeneration(config)
    return model if config.scale_decoder_outputs else untie_output_layer(model), tokenizer


def t5(folder):
    return _t5(tiny_tokenizers.t5_tokenizer(folder))


def flan(folder, **options):
    tokenizer = tiny_tokenizers.t5_tokenizer(folder, **options)
    return _t5(tokenizer, tie_word_embeddings=False, feed_forward_proj="gated-gelu")


def madlad(folder):
    return flan(folder, user_defined_symbols="<2en>,<2de>,<2zh>,<2zh_Hant>,<2translate>")


def _marian(tokenizer, **options):
    pad = tokenizer.pad_token_id
    ids = {"pad_token_id": pad, "decoder_start_token_id": pad}
    model = hf.MarianMTModel(hf.MarianConfig(vocab_size=len(tokenizer), **ids, **BART, **options))
    model.final_logits_bias.normal_()
    model.generation_config.update(num_beams=4, max_length=512)
    return model, tokenizer


def marian(folder):
    spm_path = tiny_tokenizers.write_sentencepiece_model(folder)
    last_pieces = [">>deu<<", ">>fra<<", ">>por<<", ">>pob<<", "<pad>"]
    vocabulary = tiny_tokenizers.write_vocabulary(
        folder / "pieces.json", spm_path, ["</s>", "<unk>"], last_pieces
    )
    return _marian(hf.MarianTokenizer(spm_path, spm_path, vocabulary))


def marian_separate(folder):
    """The source and target languages have separate vocabularies."""
    spm_path = tiny_tokenizers.write_sentencepiece_model(folder)
    first_pieces = ["</s>", "<unk>"]
    source = tiny_tokenizers.write_vocabulary(
        folder / "source.json", spm_path, first_pieces, ["<pad>"]
    )
    target = tiny_tokenizers.write_vocabulary(
        folder / "target.json", spm_path, first_pieces, ["<pad>", "é"], order=sorted
    )
    tokenizer = hf.MarianTokenizer(spm_path, spm_path, source, target, separate_vocabs=True)
    return _marian(
        tokenizer, share_encoder_decoder_embeddings=False, decoder_vocab_size=len(tokenizer) + 1
    )


def nllb(folder):
    tags = {"extra_special_tokens": NLLB_TAGS}
    tokenizer = tiny_tokenizers.from_sentencepiece(hf.NllbTokenizer, folder, tags, model_type="bpe")
    config = hf.M2M100Config(vocab_size=len(tokenizer), **BART)
    return hf.M2M100ForConditionalGeneration(config), tokenizer


def m2m100(folder):
    spm_path = tiny_tokenizers.write_sentencepiece_model(folder)
    vocabulary = tiny_tokenizers.write_vocabulary(
        folder / "pieces.json", spm_path, ["<s>", "<pad>", "</s>", "<unk>"]
    )
    tokenizer = hf.M2M100Tokenizer(vocabulary, spm_path)
    config = hf.M2M100Config(vocab_size=max(tokenizer.lang_code_to_id.values()) + 9, **BART)
    return hf.M2M100ForConditionalGeneration(config), tokenizer


def _mbart(tokenizer, shape=BART, **options):
    config = hf.MBartConfig(vocab_size=len(tokenizer), **shape, **options)
    return hf.MBartForConditionalGeneration(config), tokenizer


def mbart50(folder):
    return _mbart(
        tiny_tokenizers.from_sentencepiece(hf.MBart50Tokenizer, folder), decoder_start_token_id=2
    )


def mbart25(folder):
    return _mbart(tiny_tokenizers.from_sentencepiece(hf.MBartTokenizer, folder))


def gemma(folder):
    tokenizer = tiny_tokenizers.gemma_tokenizer(folder, _GEMMA_TURN_TOKENS)
    tokenizer.chat_template = tiny_tokenizers.published_template("gemma")
    config = hf.Gemma2Config(
        vocab_size=len(tokenizer),
        sliding_window=16,
        final_logit_softcapping=5.0,
        **CAUSAL | {"num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 16},
    )
    return hf.Gemma2ForCausalLM(config), tokenizer


def gemma3_config(vocab_size):
    return hf.Gemma3Config(
        text_config=GEMMA3 | {"vocab_size": vocab_size},
        vision_config=VISION | {"image_size": 8, "patch_size": 4},
        mm_tokens_per_image=4,
        initializer_range=0.2,
    )


def translategemma(folder):
    """A multimodal Gemma 3."""
    tokenizer = tiny_tokenizers.gemma_tokenizer(folder, _GEMMA_TURN_TOKENS)
    tokenizer.chat_template = tiny_tokenizers.TRANSLATEGEMMA_TEMPLATE
    return hf.Gemma3ForConditionalGeneration(gemma3_config(len(tokenizer))), tokenizer


def gemma4_config(vocab_size, **options):
    text = GEMMA4 | options | {"vocab_size": vocab_size, "vocab_size_per_layer_input": vocab_size}
    vision = VISION | {"num_key_value_heads": 2, "head_dim": 4, "position_embedding_size": 8}
    return hf.Gemma4Config(text_config=text, vision_config=vision, initializer_range=0.2)


def gemma4(folder, **options):
    tokenizer = tiny_tokenizers.gemma_tokenizer(
        folder, ["<|turn>", "<turn|>", "<|channel>", "<channel|>"]
    )
    tokenizer.chat_template = tiny_tokenizers.published_template("gemma4")
    return hf.Gemma4ForConditionalGeneration(gemma4_config(len(tokenizer), **options)), tokenizer


def gemma4_dense(folder):
    """Like the 31B model, it has no shared keys and no per-layer embeddings."""
    return gemma4(folder, num_kv_shared_layers=0, hidden_size_per_layer_input=0)


def qwen3_5(folder):
    """A multimodal model. It has a recurrent layer, so it uses the padded backend."""
    tokenizer = tiny_tokenizers.add_qwen_chat_format(
        tiny_tokenizers.byte_level_tokenizer(), "qwen3_5_think"
    )
    linear = {f"linear_{side}_head_dim": 8 for side in ("key", "value")}
    linear |= {"linear_num_key_heads": 2, "linear_num_value_heads": 2}
    rope = {"rope_theta": 1e4, "partial_rotary_factor": 1.0, "mrope_section": [2, 1, 1]}
    text = CAUSAL | linear | {"vocab_size": len(tokenizer), "rope_parameters": rope}
    text["layer_types"] = ["linear_attention", "full_attention"]
    vision = {"depth": 1, "hidden_size": 8, "intermediate_size": 8, "num_heads": 2}
    vision |= {"patch_size": 2, "out_hidden_size": 32, "num_position_embeddings": 4}
    config = hf.Qwen3_5Config(text_config=text, vision_config=vision)
    return hf.Qwen3_5ForConditionalGeneration(config), tokenizer


def bloom(folder):
    tokenizer = tiny_tokenizers.byte_level_tokenizer()
    ids = {"vocab_size": len(tokenizer), "eos_token_id": 0, "pad_token_id": 1}
    config = hf.BloomConfig(
        hidden_size=32, n_head=2, hidden_dropout=0.1, initializer_range=0.2, **ids
    )
    return hf.BloomForCausalLM(config), tokenizer


def gpt2(folder):
    """It has absolute position embeddings, so a mistake in left padding changes its output."""
    tokenizer = tiny_tokenizers.byte_level_tokenizer()
    ids = {"vocab_size": len(tokenizer), "eos_token_id": 0, "bos_token_id": 0}
    config = hf.GPT2Config(n_embd=32, n_layer=2, n_head=2, initializer_range=0.2, **ids)
    return hf.GPT2LMHeadModel(config), tokenizer


def t5_vocabulary(folder):
    return _t5(tiny_tokenizers.published_tokenizer("google-t5/t5-small"), d_model=16)


def xlmr_mbart50(folder):
    """mBART-50's vocabulary is XLM-R's 250,000 pieces and its own language tags."""
    from huggingface_hub import hf_hub_download

    pieces = hf_hub_download("FacebookAI/xlm-roberta-base", "sentencepiece.bpe.model")
    folder.mkdir(exist_ok=True)
    (folder / "sentencepiece.bpe.model").symlink_to(pieces)
    tokenizer = hf.MBart50Tokenizer.from_pretrained(folder)
    return _mbart(tokenizer, _NARROW_BART, decoder_start_token_id=2)


def labse_bart(folder):
    """WordPiece, with 500,000 pieces, on an encoder-decoder that uses the padded backend."""
    tokenizer = tiny_tokenizers.published_tokenizer("sentence-transformers/LaBSE")
    ids = {"bos_token_id": tokenizer.cls_token_id, "eos_token_id": tokenizer.sep_token_id}
    ids |= {"pad_token_id": 0, "decoder_start_token_id": tokenizer.cls_token_id}
    config = hf.BartConfig(vocab_size=len(tokenizer), **ids, **_NARROW_BART)
    return hf.BartForConditionalGeneration(config), tokenizer


def smollm2(folder):
    tokenizer = tiny_tokenizers.published_tokenizer("HuggingFaceTB/SmolLM2-135M-Instruct")
    shape = CAUSAL | {"hidden_size": 16, "tie_word_embeddings": True}
    return hf.LlamaForCausalLM(hf.LlamaConfig(vocab_size=len(tokenizer), **shape)), tokenizer


def gpt2_qwen3(folder):
    """GPT-2's vocabulary is byte-level BPE, as Qwen's is."""
    tokenizer = tiny_tokenizers.add_qwen_chat_format(
        tiny_tokenizers.published_tokenizer("openai-community/gpt2"), "qwen3"
    )
    shape = CAUSAL | {"hidden_size": 16, "tie_word_embeddings": True}
    return hf.Qwen3ForCausalLM(hf.Qwen3Config(vocab_size=len(tokenizer), **shape)), tokenizer


BUILDERS = {
    builder.__name__: builder
    for builder in (
        *(t5, flan, madlad, marian, marian_separate, nllb, m2m100, mbart50, mbart25),
        *(gemma, translategemma, gemma4, gemma4_dense, qwen3_5, bloom, gpt2),
        *(t5_vocabulary, xlmr_mbart50, labse_bart, smollm2, gpt2_qwen3),
    )
}


def build(family, folder):
    """Saves a briefly trained model, so that its translations differ from each other and end."""
    from mtcore.core.languages import Direction
    from mtcore.core.segments import Segment
    from mtcore.policy.backends.factory import network_for
    from mtcore.policy.families import family_of
    from mtcore.policy.families.base import PromptSettings
    from mtcore.policy.policy import Policy

    torch.manual_seed(0)
    model, tokenizer = BUILDERS[family](folder.with_name(f"{folder.name}-parts"))
    family_class = family_of(model, tokenizer)
    policy = Policy(
        network_for(model, bf16=False), family_class(model, tokenizer, PromptSettings())
    )
    is_large = len(tokenizer) > 10_000  # a large vocabulary needs a higher learning rate
    optimizer = torch.optim.Adam(model.parameters(), 1e-1 if is_large else 1e-2)
    num_steps = 20 if is_large else 40
    if family == "marian_separate":  # after 40 steps, most of its beams still do not end
        num_steps = 80
    for step in range(num_steps):
        pairs = PAIRS[step % 8 :: 32 if is_large else 8]
        segments = [Segment(source, (), Direction("en", "de")) for source, _ in pairs]
        scores = policy.score(segments, [[policy.family.target_ids(target)] for _, target in pairs])
        (-torch.cat([group[0].log_probs for group in scores]).mean()).backward()
        optimizer.step()
        optimizer.zero_grad()
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    if family == "marian":  # the published models keep their decoding settings here too
        config = json.loads((folder / "config.json").read_text())
        (folder / "config.json").write_text(json.dumps(config | {"num_beams": 6, "max_length": 9}))
