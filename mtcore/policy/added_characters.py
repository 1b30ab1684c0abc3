"""Adds characters to a model's vocabulary: a token for each, and a row in each embedding matrix."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor, nn
from transformers import AddedToken, PreTrainedModel, PreTrainedTokenizerBase

from mtcore.policy.families.base import AddedCharacters

_UNKNOWN_SHARE = 0.5
_NOISE = 0.5  # in standard deviations of the existing embeddings


class NewToken(NamedTuple):
    character: str
    id: int
    similar_ids: list[int]  # the tokens whose embeddings its own start from
    correction: Tensor | None = None  # added to its row of the output layer


@dataclass(frozen=True, eq=False)
class VocabularyExtension:
    characters: AddedCharacters
    corrections: Mapping[str, Tensor] = field(default_factory=dict)  # by character


def add_tokens(
    model: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    characters: str,
    corrections: Mapping[str, Tensor],
) -> list[NewToken]:
    similar_ids = [_similar_ids(tokenizer, character) for character in characters]
    tokens = [AddedToken(character, normalized=False) for character in characters]
    if not tokenizer.is_fast:
        # The next free id of such a tokenizer can belong to a language tag, as in M2M100, or to
        # a piece of Marian's separate target vocabulary.
        first_id = max(len(layer.weight) for layer in _embedding_layers(model))
        tokenizer.added_tokens_decoder = dict(enumerate(tokens, first_id))
    tokenizer.add_tokens(tokens)
    ids = tokenizer.convert_tokens_to_ids(list(characters))
    return list(map(NewToken, characters, ids, similar_ids, map(corrections.get, characters)))


@torch.no_grad()
def add_embeddings(model: PreTrainedModel, tokens: Sequence[NewToken]) -> None:
    """The result depends only on the model and the tokens, so every copy of a model is the same.

    `resize_token_embeddings` is not used, because it can tie an output layer that was separate.
    """
    if not tokens:
        return
    layers = _embedding_layers(model)
    size = max(*(len(layer.weight) for layer in layers), *(token.id + 1 for token in tokens))
    for weight in dict.fromkeys(layer.weight for layer in layers):  # tied layers share one
        weight.data = _with_rows(weight.data, size, tokens)
    for token in tokens:
        if token.correction is not None:
            model.get_output_embeddings().weight[token.id] += token.correction
    for layer in layers:
        if isinstance(layer, nn.Embedding):
            layer.num_embeddings = size
        else:
            layer.out_features = size
            if layer.bias is not None:
                layer.bias.data = _with_rows(layer.bias.data, size, tokens)
    if hasattr(model, "final_logits_bias"):
        model.final_logits_bias = _with_rows(model.final_logits_bias[0], size, tokens)[None]
    config = model.config.get_text_config()
    for name in vars(config).keys() & {"vocab_size", "decoder_vocab_size"}:
        setattr(config, name, size)


def _embedding_layers(model: PreTrainedModel) -> list[nn.Embedding | nn.Linear]:
    parts = [model]
    if model.config.is_encoder_decoder:
        parts += [model.get_encoder(), model.get_decoder()]
    inputs = [part.get_input_embeddings() for part in parts]
    return list(dict.fromkeys([*inputs, model.get_output_embeddings()]))


def _similar_ids(tokenizer: PreTrainedTokenizerBase, character: str) -> list[int]:
    """The unknown token, which the model has learnt to write here, and similar letters."""
    plain = unicodedata.normalize("NFKD", character)[0]
    pieces = [plain, character.swapcase()]
    unknown_id = tokenizer.unk_token_id or 0
    known_ids = [id_ for id_ in tokenizer.convert_tokens_to_ids(pieces) if id_ != unknown_id]
    return [unknown_id, *filter(None, known_ids)]


def _with_rows(matrix: Tensor, size: int, tokens: Sequence[NewToken]) -> Tensor:
    """Training hardly moves an embedding, so each new one starts with a direction of its own."""
    grown = matrix.new_zeros(size, *matrix.shape[1:])
    grown[: len(matrix)] = matrix
    sample = matrix[:: max(len(matrix) // 4096, 1)].float()
    mean, spread = sample.mean(0), sample.std(0)
    for token in tokens:
        generator = torch.Generator().manual_seed(ord(token.character))
        noise = torch.randn(spread.shape, generator=generator)
        unknown, *similar = matrix[token.similar_ids].float()
        letter = torch.stack(similar).mean(0) if similar else mean
        grown[token.id] = torch.lerp(letter, unknown, _UNKNOWN_SHARE) + _NOISE * spread * noise
    return grown
