"""Copying a tokenizer into a saved model.

The files are copied, and `save_pretrained` is not used, because transformers 4 cannot read the
files that transformers 5 writes. Users load exported models and COMET models with both versions.
"""

from __future__ import annotations

import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

_COMMON_FILES = ["tokenizer.json", "special_tokens_map.json", "added_tokens.json"]
_COMMON_FILES += ["chat_template.jinja", "chat_template.json"]


def copy_tokenizer(
    tokenizer: PreTrainedTokenizerBase, out: Path, changes: Mapping[str, str] = {}
) -> None:
    """Copy a tokenizer's original files to `out`, and apply `changes` to its settings."""
    source = Path(tokenizer.name_or_path)
    for name in (*tokenizer.vocab_files_names.values(), *_COMMON_FILES):
        if (source / name).is_file():
            shutil.copyfile(source / name, out / name)
    config_file = source / "tokenizer_config.json"
    settings = json.loads(config_file.read_bytes()) if config_file.exists() else {}
    # Drop the settings that are paths on the machine that saved the tokenizer.
    settings = {
        key: value for key, value in settings.items() if not key.endswith(("_file", "name_or_path"))
    }
    if isinstance(settings.get("extra_special_tokens"), list):  # both versions read the older name
        settings["additional_special_tokens"] = settings.pop("extra_special_tokens")
    settings.setdefault("tokenizer_class", type(tokenizer).__name__)
    (out / config_file.name).write_text(json.dumps({**settings, **changes}, indent=2))


def write_added_tokens(tokenizer: PreTrainedTokenizerBase, out: Path) -> None:
    """Update the files that `copy_tokenizer` wrote, after tokens were added to the tokenizer."""
    tokens = {id_: token.__getstate__() for id_, token in tokenizer.added_tokens_decoder.items()}
    changes = {
        "tokenizer_config.json": {"added_tokens_decoder": tokens},
        "tokenizer.json": {"added_tokens": [{"id": id_, **token} for id_, token in tokens.items()]},
        "added_tokens.json": tokenizer.get_added_vocab(),
    }
    for name, change in changes.items():
        if (file := out / name).exists():
            file.write_text(json.dumps(json.loads(file.read_bytes()) | change, indent=2))
