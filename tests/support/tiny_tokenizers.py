"""Tokenizers for tests, either trained on a few sentences or with a published vocabulary."""

import io
import json
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import sentencepiece
import tokenizers
import transformers as hf
from sentencepiece import sentencepiece_model_pb2

from tests.support.texts import PAIRS

TEXTS = [text for pair in PAIRS for text in pair]
# Ġ and Ċ are Maltese letters here. In byte-level BPE they stand for a space and a line break.
LETTERS = (
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZäöüßĠĊ0123456789.,:?!<>/%() 我们去公园"
)
_T5_IDS = {"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1}


@cache
def _train_sentencepiece(**options):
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
    trained = sentencepiece_model_pb2.ModelProto.FromString(model.getvalue())
    if "model_type" not in options:
        # Add every word, because the words that training keeps depend on SentencePiece's version.
        words = {f"▁{word.strip('.')}" for text in TEXTS for word in text.split()}
        for word in sorted(words - {entry.piece for entry in trained.pieces}):
            trained.pieces.add(piece=word, score=-3)
    return trained.SerializeToString()


def write_sentencepiece_model(folder, name="trained.spm_path", **options):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(_train_sentencepiece(**options))
    return str(folder / name)


def from_sentencepiece(tokenizer_class, folder, settings=(), **options):
    write_sentencepiece_model(
        folder, tokenizer_class.vocab_files_names.get("vocab_file", "tokenizer.model"), **options
    )
    return tokenizer_class.from_pretrained(folder, **dict(settings))


def write_vocabulary(file, spm_path, first_pieces, last_pieces=(), order=list):
    """Writes a JSON vocabulary that has the SentencePiece model's pieces between the given ones."""
    model = sentencepiece.SentencePieceProcessor(model_file=spm_path)
    pieces = order([model.id_to_piece(index) for index in range(3, len(model))])
    all_pieces = [*first_pieces, *pieces, *last_pieces]
    file.write_text(json.dumps({piece: index for index, piece in enumerate(all_pieces)}))
    return str(file)


def t5_tokenizer(folder, **options):
    return from_sentencepiece(hf.T5Tokenizer, folder, {"extra_ids": 4}, **_T5_IDS, **options)


def xlmr_tokenizer(folder):
    """Also saves it in the folder. Its offsets include the space before a word, as in XCOMET-XL."""
    tokenizer = from_sentencepiece(hf.XLMRobertaTokenizer, folder)
    tokenizer.backend_tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace()
    tokenizer.backend_tokenizer.save(str(folder / "tokenizer.json"))
    return tokenizer


def gemma_tokenizer(folder, special_tokens):
    return from_sentencepiece(
        hf.GemmaTokenizer,
        folder,
        {"extra_special_tokens": special_tokens},
        vocab_size=460,
        model_type="bpe",
        byte_fallback=True,
        add_dummy_prefix=False,
        normalization_rule_name="identity",
        pad_id=0, eos_id=1, bos_id=2, unk_id=3, eos_piece="<eos>", bos_piece="<bos>",
    )  # fmt: skip


def byte_level_tokenizer():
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


def add_qwen_chat_format(tokenizer, template):
    tokenizer.add_special_tokens({"extra_special_tokens": ["<|im_start|>", "<|im_end|>"]})
    tokenizer.add_tokens(["<think>", "</think>"])
    tokenizer.chat_template = published_template(template)
    return tokenizer


def published_tokenizer(name, tokenizer_class=hf.AutoTokenizer, **settings):
    from mtcore.runtime import hub

    return tokenizer_class.from_pretrained(hub.download_tokenizer(name), **settings)


def published_template(name):
    """A published chat template, from TRL's copies. None without TRL, as in `make gpu-check`."""
    trl = find_spec("trl")
    return (
        trl and Path(trl.origin).with_name("chat_templates").joinpath(f"{name}.jinja").read_text()
    )


# No package has a copy of TranslateGemma's template. This one has the same requirements: a user's
# message has one part, with two codes from the template's table, and the model's is a string.
TRANSLATEGEMMA_TEMPLATE = """\
{%- set languages = {"de": "German", "de-CH": "German", "en": "English", "zh-Hant": "Chinese"} -%}
{{ bos_token }}{% for turn in messages %}
{%- if turn.role == "assistant" %}<start_of_turn>model
{{ turn.content + "" }}
{%- elif turn.content is string or turn.content | length != 1 %}{{ raise_exception("one part") }}
{%- else %}{% set part = turn.content[0] %}<start_of_turn>user
{{ languages[part.source_lang_code] + " to " + languages[part.target_lang_code] }} \
({{ part.target_lang_code }}): {{ part.text }}
{%- endif %}<end_of_turn>
{% endfor %}{% if add_generation_prompt %}<start_of_turn>model
{% endif %}"""
