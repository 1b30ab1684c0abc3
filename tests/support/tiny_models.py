"""Tiny random checkpoints of the real classes, in their real on-disk formats."""

import io
import json
from functools import cache

import sentencepiece
import tokenizers
import torch
import transformers as hf

from tests.support.texts import PAIRS

TEXTS = [text for pair in PAIRS for text in pair]
LETTERS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZäöüß0123456789.,:?!<>/%() 我们去公园"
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
GEMMA_TEMPLATE = (
    "{{ bos_token }}{% for turn in messages %}<start_of_turn>"
    "{{ 'model' if turn.role == 'assistant' else 'user' }}\n{{ turn.content }}<end_of_turn>\n"
    "{% endfor %}{% if add_generation_prompt %}<start_of_turn>model\n{% endif %}"
)


@cache
def _sentencepiece(**options):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([*TEXTS, LETTERS]),
        model_writer=model,
        hard_vocab_limit=False,
        character_coverage=1,
        minloglevel=2,
        num_threads=1,
        **{"vocab_size": 200} | options,
    )
    return model.getvalue()


def spm_file(folder, **options):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "trained.spm").write_bytes(_sentencepiece(**options))
    return str(folder / "trained.spm")


def _vocabulary_file(folder, spm, first, last=()):
    model = sentencepiece.SentencePieceProcessor(model_file=spm)
    pieces = [model.id_to_piece(index) for index in range(3, len(model))]
    (folder / "pieces.json").write_text(
        json.dumps({p: i for i, p in enumerate([*first, *pieces, *last])})
    )
    return str(folder / "pieces.json")


def t5_tokenizer(folder):
    spm = spm_file(folder, pad_id=0, eos_id=1, unk_id=2, bos_id=-1)
    return hf.T5TokenizerFast(spm, extra_ids=4, legacy=False, add_prefix_space=True)


def t5(folder):
    tokenizer = t5_tokenizer(folder)
    # More outputs than tokens, as t5-small has.
    config = hf.T5Config(
        vocab_size=len(tokenizer) + 8,
        d_model=32,
        d_kv=16,
        d_ff=32,
        num_layers=2,
        num_heads=2,
        decoder_start_token_id=0,
    )
    return hf.T5ForConditionalGeneration(config), tokenizer


def marian(folder):
    spm = spm_file(folder)
    vocabulary = _vocabulary_file(folder, spm, ["</s>", "<unk>"], [">>deu<<", ">>fra<<", "<pad>"])
    tokenizer = hf.MarianTokenizer(spm, spm, vocabulary)
    pad = tokenizer.pad_token_id
    config = hf.MarianConfig(
        vocab_size=len(tokenizer), pad_token_id=pad, decoder_start_token_id=pad, **BART
    )
    model = hf.MarianMTModel(config)
    model.final_logits_bias.normal_()
    model.generation_config.update(num_beams=4, top_k=50)
    return model, tokenizer


def nllb(folder):
    codes = ["eng_Latn", "deu_Latn", "fra_Latn", "zho_Hans", "zho_Hant"]
    slow = hf.NllbTokenizer(spm_file(folder, model_type="bpe"), additional_special_tokens=codes)
    slow.save_pretrained(folder / "slow")
    tokenizer = hf.NllbTokenizerFast.from_pretrained(folder / "slow")
    return hf.M2M100ForConditionalGeneration(
        hf.M2M100Config(vocab_size=len(tokenizer), **BART)
    ), tokenizer


def m2m100(folder):
    spm = spm_file(folder)
    tokenizer = hf.M2M100Tokenizer(
        _vocabulary_file(folder, spm, ["<s>", "<pad>", "</s>", "<unk>"]), spm
    )
    tags = list(tokenizer.lang_code_to_token.values())  # the published models list them
    tokenizer = hf.M2M100Tokenizer(str(folder / "pieces.json"), spm, additional_special_tokens=tags)
    config = hf.M2M100Config(vocab_size=max(tokenizer.lang_code_to_id.values()) + 9, **BART)
    return hf.M2M100ForConditionalGeneration(config), tokenizer


def _mbart(tokenizer, **options):
    config = hf.MBartConfig(vocab_size=len(tokenizer), **BART, **options)
    return hf.MBartForConditionalGeneration(config), tokenizer


def mbart50(folder):
    return _mbart(
        hf.MBart50TokenizerFast(spm_file(folder), from_slow=True), decoder_start_token_id=2
    )


def mbart25(folder):
    return _mbart(hf.MBartTokenizerFast(spm_file(folder), from_slow=True))


def gemma(folder):
    spm = spm_file(
        folder,
        vocab_size=460,
        model_type="bpe",
        byte_fallback=True,
        add_dummy_prefix=False,
        normalization_rule_name="identity",
        pad_id=0, eos_id=1, bos_id=2, unk_id=3, eos_piece="<eos>", bos_piece="<bos>",
    )  # fmt: skip
    marks = ["<start_of_turn>", "<end_of_turn>"]
    tokenizer = hf.GemmaTokenizerFast(spm, additional_special_tokens=marks, from_slow=True)
    tokenizer.chat_template = GEMMA_TEMPLATE
    config = hf.Gemma2Config(
        vocab_size=len(tokenizer),
        hidden_size=32,
        intermediate_size=32,
        num_hidden_layers=2,
        num_attention_heads=2,
        num_key_value_heads=1,
        head_dim=16,
        sliding_window=16,
        final_logit_softcapping=5.0,
        initializer_range=0.2,
    )
    return hf.Gemma2ForCausalLM(config), tokenizer


def _byte_level():
    bpe = tokenizers.ByteLevelBPETokenizer()
    bpe.train_from_iterator(
        TEXTS, vocab_size=400, special_tokens=["</s>", "<pad>"], show_progress=False
    )
    return hf.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer.from_str(bpe.to_str()),
        bos_token="</s>",
        eos_token="</s>",
        unk_token="</s>",
        pad_token="<pad>",
        model_input_names=["input_ids", "attention_mask"],
    )


def bloom(folder):
    tokenizer = _byte_level()
    config = hf.BloomConfig(
        len(tokenizer),
        32,
        n_head=2,
        eos_token_id=0,
        pad_token_id=1,
        hidden_dropout=0.1,
        initializer_range=0.2,
    )
    return hf.BloomForCausalLM(config), tokenizer


def gpt2(folder):
    """Its positions are absolute, so it shows any fault in left padding."""
    tokenizer = _byte_level()
    config = hf.GPT2Config(
        len(tokenizer),
        n_embd=32,
        n_layer=2,
        n_head=2,
        eos_token_id=0,
        bos_token_id=0,
        initializer_range=0.2,
    )
    return hf.GPT2LMHeadModel(config), tokenizer


BUILDERS = {
    build.__name__: build
    for build in (t5, marian, nllb, m2m100, mbart50, mbart25, gemma, bloom, gpt2)
}


def build(family, folder):
    """Taught a little, so that its translations differ from each other and come to an end."""
    from mtcore.languages import Direction
    from mtcore.policy.families import family_of
    from mtcore.policy.loading import network_for
    from mtcore.policy.policy import Policy
    from mtcore.segments import Segment

    torch.manual_seed(0)
    model, tokenizer = BUILDERS[family](folder.with_name(f"{folder.name}-parts"))
    policy = Policy(
        network_for(model, False), family_of(model, tokenizer)(model, tokenizer, None, [])
    )
    optimizer = torch.optim.Adam(model.parameters(), 1e-2)
    for step in range(40):
        pairs = PAIRS[step % 8 :: 8]
        segments = [Segment(source, (), Direction("en", "de")) for source, _ in pairs]
        scores = policy.score(segments, [[policy.family.target_ids(target)] for _, target in pairs])
        (-torch.cat([group[0].log_probs for group in scores]).mean()).backward()
        optimizer.step()
        optimizer.zero_grad()
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
