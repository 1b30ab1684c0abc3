"""Copying a tokenizer into a saved model.

Its files are copied and not saved anew, because transformers 4 cannot read what 5 writes, and
users run exports, and COMET, with either.
"""

import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

_FILES = ["tokenizer.json", "special_tokens_map.json", "added_tokens.json"]
_FILES += ["chat_template.jinja", "chat_template.json"]


def copy_tokenizer(tokenizer: Any, out: Path, changes: Mapping[str, str] = {}) -> None:
    """From the folder that it was loaded from, with `changes` to its settings."""
    source = Path(tokenizer.name_or_path)
    for name in (*tokenizer.vocab_files_names.values(), *_FILES):
        if (source / name).is_file():
            shutil.copyfile(source / name, out / name)
    file = source / "tokenizer_config.json"
    settings = json.loads(file.read_bytes()) if file.exists() else {}
    # These hold paths of the machine that saved the tokenizer.
    settings = {k: v for k, v in settings.items() if not k.endswith(("_file", "name_or_path"))}
    if isinstance(settings.get("extra_special_tokens"), list):  # both versions read the older name
        settings["additional_special_tokens"] = settings.pop("extra_special_tokens")
    settings.setdefault("tokenizer_class", type(tokenizer).__name__)
    (out / file.name).write_text(json.dumps({**settings, **changes}, indent=2))
