"""Reads a model's name from the address of its page on Hugging Face."""

import re

_ADDRESS = re.compile(r"\s*(?:https?://)?(?:www\.)?(?:huggingface|hf)\.co/([^?#\s]*)\S*\s*", re.I)
_REVISION_PAGES = ("tree", "blob", "resolve", "commit", "commits")


def name_from_address(text: str) -> str:
    """Text that is not such an address is returned as it is. Raises ValueError."""
    if not (match := _ADDRESS.fullmatch(text)):
        return text
    parts = [part for part in match[1].split("/") if part]
    if not parts or parts[0] in ("models", "datasets", "spaces", "collections"):
        raise ValueError("this is not the address of a model's page")
    name_length = 1 if parts[1:2] and parts[1] in _REVISION_PAGES else 2  # old names have no owner
    name, rest = "/".join(parts[:name_length]), parts[name_length:]
    if len(rest) > 1 and rest[0] in _REVISION_PAGES and rest[1] != "main":
        raise ValueError(
            f"this address is for the revision {rest[1]}, but only a model's main branch can be "
            f"named; give {name}, or download that revision into a model folder"
        )
    return name
