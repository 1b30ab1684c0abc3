"""What unbabel-comet 2.2.7 needs to run on transformers 5, with the scores that it gives on 4.

When a COMET release supports transformers 5, this file and `comet_install.py` can go.
"""

from pathlib import Path
from typing import Any

from tokenizers import Tokenizer
from transformers import XLMRobertaTokenizer


def overrides(hparams: dict[str, Any]) -> dict[str, Any]:
    """COMET applies this itself only if it finds `pkg_resources`, which is gone."""
    is_patched = hparams.get("layer_transformation") == "sparsemax_patch"
    return {"layer_transformation": "softmax"} if is_patched else {}


def adapt(model: Any) -> Any:
    """Change one loaded model. COMET's classes stay as they are."""
    encoder, tokenizer = model.encoder, model.encoder.tokenizer

    # COMET unpacks a tuple, from which transformers 5 leaves out the missing pooler output.
    def leave_room_for_pooler(_module: Any, _inputs: Any, output: tuple[Any, ...]) -> Any:
        return output if len(output) == 3 else (output[0], None, output[1])

    # transformers 5 has no such method.
    def build_inputs_with_special_tokens(first: list[int], second: list[int]) -> list[int]:
        start, separator = tokenizer.cls_token_id, tokenizer.sep_token_id
        return [start, *first, *[separator] * encoder.size_separator, *second, separator]

    encoder.model.register_forward_hook(leave_room_for_pooler)
    tokenizer.build_inputs_with_special_tokens = build_inputs_with_special_tokens

    # transformers 5 splits words by rules of its own, which move the offsets of error spans.
    file = Path(tokenizer.name_or_path, "tokenizer.json")
    if isinstance(tokenizer, XLMRobertaTokenizer) and file.exists():
        stored, backend = Tokenizer.from_file(str(file)), tokenizer.backend_tokenizer
        backend.normalizer, backend.pre_tokenizer = stored.normalizer, stored.pre_tokenizer
    return model
