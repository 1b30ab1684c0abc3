"""Finding a model on the Hugging Face hub or on disk, and saying why when it cannot be had."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import huggingface_hub as hf
import requests
import yaml
from huggingface_hub import errors
from pydantic import AfterValidator, BaseModel, Field

from mtcore.errors import InputError

_TIMEOUT = 10
_TEXT_FILES = (".json", ".model", ".spm", ".txt", ".jinja", ".yaml")
_OFFLINE = (errors.OfflineModeIsEnabled, requests.ConnectionError, requests.Timeout)
_TOKEN = re.compile(r"\bhf_[A-Za-z0-9]{30,}")


def redact(text: str) -> str:
    """Without any hub token, which a library's error message can hold."""
    return _TOKEN.sub("hf_…", text)


def _not_a_token(name: str) -> str:
    if _TOKEN.search(name):
        raise ValueError("this holds a hub token, which belongs in the server's HF_TOKEN")
    return name


ModelName = Annotated[str, Field(min_length=1, max_length=500), AfterValidator(_not_a_token)]


class ModelPin(BaseModel):
    name: str
    revision: str
    folder: Path | None = None  # None for a hub model
    files: list[str]
    licence: str | None = None
    weight_bytes: int | None = None

    @property
    def public_name(self) -> str:
        """A local model goes by its folder's name, not its path."""
        return Path(self.name).name if self.folder else self.name

    @property
    def label(self) -> str:
        """The model in a signature."""
        return f"{self.public_name}@{self.revision[:10]}"

    @property
    def is_gone(self) -> bool:
        return self.folder is not None and not self.folder.exists()


def pin_model(name: str, folder: Path | None = None) -> ModelPin:
    if folder is not None:
        stats = {file: (folder / file).stat() for file in _list(folder)}
        stamp = repr([(file, stat.st_size, stat.st_mtime_ns) for file, stat in stats.items()])
        return _on_disk(name, hashlib.sha256(stamp.encode()).hexdigest(), folder, is_local=True)
    with _explained(name):
        try:
            info = hf.model_info(name, timeout=_TIMEOUT, files_metadata=True)
            if info.gated:
                hf.auth_check(name)
        except _OFFLINE:
            snapshot = _newest_snapshot(name)
            return _on_disk(name, snapshot.name, snapshot, is_local=False)
    sizes = {file.rfilename: file.size or 0 for file in info.siblings or ()}
    pin = ModelPin(name=name, revision=str(info.sha), files=list(sizes))
    pin.weight_bytes = sum(sizes[file] for file in _weights(pin.files)) or None
    if not pin.weight_bytes and info.safetensors:  # a mirror may list no sizes
        counts = info.safetensors.parameters
        pin.weight_bytes = sum(n * (2 if "16" in kind else 4) for kind, n in counts.items())
    if "README.md" in sizes:
        pin.licence = _licence(_fetch(pin, "README.md").parent)
    return pin


def _on_disk(name: str, revision: str, folder: Path, is_local: bool) -> ModelPin:
    files = _list(folder)
    return ModelPin(
        name=name,
        revision=revision,
        folder=folder if is_local else None,
        files=files,
        licence=_licence(folder),
        weight_bytes=sum((folder / file).stat().st_size for file in _weights(files)) or None,
    )


def _weights(files: list[str]) -> list[str]:
    """One copy of them: repositories often hold several."""
    top = [file for file in files if "/" not in file]
    return (
        [file for file in top if file.startswith("model") and file.endswith(".safetensors")]
        or [file for file in top if file.startswith("pytorch_model")]
        or [file for file in files if file.endswith(".ckpt")]
    )


def describe_licence(licence: str) -> str:
    return licence + " (non-commercial)" * ("-nc" in licence.lower())


def download(pin: ModelPin) -> Path:
    """The model's folder."""
    if pin.folder is not None:
        return pin.folder
    top, weights = [file for file in pin.files if "/" not in file], _weights(pin.files)
    if not weights:
        raise InputError(f"{pin.name} has no PyTorch weights")
    for file in [file for file in top if file.endswith(_TEXT_FILES)] + weights:
        path = _fetch(pin, file)
    return path.parents[weights[-1].count("/")]


def config_of(pin: ModelPin, file: str = "config.json") -> dict[str, Any]:
    if file not in pin.files:
        raise InputError(f"{pin.name} has no {file}, so it is not a transformers model")
    try:
        return dict(json.loads(_fetch(pin, file).read_bytes()))
    except (ValueError, TypeError) as error:
        raise InputError(f"the {file} of {pin.name} is not valid JSON: {error}") from error


def check_translator(pin: ModelPin) -> None:
    """Refuse, without loading it, what cannot be a translation model."""
    config = config_of(pin)
    architectures = config.get("architectures") or []
    writers = ("ForCausalLM", "ForConditionalGeneration", "LMHeadModel", "MTModel")
    if architectures and not any(name.endswith(writers) for name in architectures):
        raise InputError(
            f"{pin.name} is a {architectures[0]}, which cannot write text; "
            "choose an encoder-decoder or decoder-only model"
        )


def _fetch(pin: ModelPin, file: str) -> Path:
    if pin.folder is not None:
        return pin.folder / file
    with _explained(pin.name):
        return Path(hf.hf_hub_download(pin.name, file, revision=pin.revision))


def _licence(folder: Path) -> str | None:
    """As the model card's front matter gives it."""
    try:
        found = (hf.metadata_load(folder / "README.md") or {}).get("license")
    except (OSError, ValueError, yaml.YAMLError):
        return None
    return ", ".join(map(str, found)) if isinstance(found, list) else found and str(found)


def _list(folder: Path) -> list[str]:
    paths = [*folder.glob("*"), *folder.glob("checkpoints/*")]
    return sorted(str(path.relative_to(folder)) for path in paths if path.is_file())


def _newest_snapshot(name: str) -> Path:
    """A download by revision leaves no `main` reference for the hub library to follow offline."""
    repository = Path(hf.constants.HF_HUB_CACHE, "--".join(["models", *name.split("/")]))
    snapshots = list(repository.glob("snapshots/*"))
    if not snapshots:
        raise InputError(f"the Hugging Face hub cannot be reached, and {name} is not on disk")
    return max(snapshots, key=lambda path: path.stat().st_mtime)


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except (requests.exceptions.InvalidHeader, UnicodeEncodeError):
        raise InputError(f"{name} cannot be asked for; check that HF_TOKEN is one token") from None
    except errors.GatedRepoError as error:
        raise InputError(
            f"{name} is gated. Accept its terms at https://huggingface.co/{name}, then start "
            "Errata with HF_TOKEN set to a token of that account"
        ) from error
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        raise InputError(
            f"there is no model named {name!r} in a model folder or on the Hugging Face hub. "
            "Check the spelling; a private model needs HF_TOKEN"
        ) from error
    except errors.LocalEntryNotFoundError as error:
        raise InputError(f"{name} is not all on disk, and the hub did not serve it") from error
    except errors.HfHubHTTPError as error:
        status = getattr(error.response, "status_code", "error")
        raise InputError(
            f"the Hugging Face hub refused {name} (HTTP {status}). Check the spelling; a gated or "
            f"private model needs access from https://huggingface.co/{name} and HF_TOKEN"
        ) from error
