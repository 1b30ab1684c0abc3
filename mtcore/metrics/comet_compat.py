"""Patches that make unbabel-comet 2.2.7 give the same scores on transformers 5 as on 4.

When a COMET release supports transformers 5, this file and `comet_install.py` can be removed.
"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from tokenizers import Tokenizer
from transformers import XLMRobertaTokenizer

if TYPE_CHECKING:
    from comet.models import CometModel


def hparam_overrides(hparams: dict[str, Any]) -> dict[str, str]:
    """COMET applies this override only if it can import `pkg_resources`, which no longer exists."""
    needs_softmax = hparams.get("layer_transformation") == "sparsemax_patch"
    return {"layer_transformation": "softmax"} if needs_softmax else {}


def patch_model(model: CometModel) -> CometModel:
    """Patch one loaded model in place. COMET's classes are not changed."""
    encoder = model.encoder
    tokenizer = encoder.tokenizer

    # COMET unpacks three outputs, but transformers 5 omits the pooler output if there is none.
    def insert_pooler_output(
        _module: object, _inputs: object, output: tuple[object, ...]
    ) -> tuple[object, ...]:
        if len(output) == 3:
            return output
        last_hidden_state, hidden_states = output
        return last_hidden_state, None, hidden_states

    # transformers 5 removed this method of the tokenizer.
    def build_inputs_with_special_tokens(first: list[int], second: list[int]) -> list[int]:
        cls_id, sep_id = tokenizer.cls_token_id, tokenizer.sep_token_id
        return [cls_id, *first, *[sep_id] * encoder.size_separator, *second, sep_id]

    encoder.model.register_forward_hook(insert_pooler_output)
    tokenizer.build_inputs_with_special_tokens = build_inputs_with_special_tokens

    # transformers 5 replaces the normaliser and pre-tokenizer of `tokenizer.json`, which changes
    # the offsets of error spans.
    tokenizer_file = Path(tokenizer.name_or_path, "tokenizer.json")
    if isinstance(tokenizer, XLMRobertaTokenizer) and tokenizer_file.exists():
        original = Tokenizer.from_file(str(tokenizer_file))
        tokenizer.backend_tokenizer.normalizer = original.normalizer
        tokenizer.backend_tokenizer.pre_tokenizer = original.pre_tokenizer
    return model
