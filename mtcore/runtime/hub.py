"""Finding a model on the Hugging Face hub or on disk, and saying why when it cannot be had."""

import hashlib
import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import huggingface_hub as hf
import yaml
from huggingface_hub import errors
from huggingface_hub.utils import httpx
from pydantic import AfterValidator, BaseModel, Field

from mtcore.core.errors import InputError

_TIMEOUT = 10
_TEXT_FILES = (".json", ".model", ".spm", ".txt", ".jinja", ".yaml")
_ADAPTER_CONFIG = "adapter_config.json"
_ADAPTER_WEIGHTS = ["adapter_model.safetensors", "adapter_model.bin"]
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
    base: "ModelPin | None" = None  # for a PEFT adapter, the model that it adapts

    @property
    def weights_revision(self) -> str:
        """It changes whenever any of the model's weights do."""
        return f"{self.revision}+{self.base.revision}" if self.base else self.revision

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
        return any(pin and pin.folder and not pin.folder.exists() for pin in (self, self.base))


class ModelFiles(NamedTuple):
    folder: Path
    adapter: Path | None = None  # a PEFT adapter for the model in `folder`


class _HubUnavailable(InputError):
    """The hub is unreachable, overloaded or limiting our requests."""


def find_model(name: str, folder_of: Callable[[str], Path | None]) -> ModelPin:
    """Pin a model, with its base if it is an adapter. `folder_of` gives None for a hub name."""
    pin = pin_model(name, folder_of(name))
    if _ADAPTER_CONFIG not in pin.files:
        return pin
    if _weights(pin.files) != _adapter_weights(pin.files):
        raise InputError(
            f"{name} holds both a whole model and an adapter, which may or may not be merged "
            "into it; copy one of the two into a folder of its own"
        )
    base_name = config_of(pin, _ADAPTER_CONFIG).get("base_model_name_or_path")
    if not base_name or not isinstance(base_name, str):
        raise InputError(f"{name} is an adapter, and its {_ADAPTER_CONFIG} names no base model")
    try:
        pin.base = pin_model(base_name, folder_of(base_name))
    except InputError as error:
        raise InputError(f"{name} is an adapter for {base_name}, but {error}") from error
    pin.licence = ", ".join(dict.fromkeys(filter(None, [pin.licence, pin.base.licence]))) or None
    return pin


def pin_model(name: str, folder: Path | None = None) -> ModelPin:
    if folder is not None:
        stats = {file: (folder / file).stat() for file in _list(folder)}
        stamp = repr([(file, stat.st_size, stat.st_mtime_ns) for file, stat in stats.items()])
        return _on_disk(name, hashlib.sha256(stamp.encode()).hexdigest(), folder, is_local=True)
    try:
        return _on_hub(name)
    except _HubUnavailable as error:
        snapshot = _newest_snapshot(name, _has_all_weights, error)
        return _on_disk(name, snapshot.name, snapshot, is_local=False)


def _on_hub(name: str) -> ModelPin:
    with _explained(name):
        info = hf.model_info(name, timeout=_TIMEOUT, files_metadata=True)
        if info.gated:
            hf.auth_check(name)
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
        or _adapter_weights(files)
    )


def _adapter_weights(files: list[str]) -> list[str]:
    return [file for file in _ADAPTER_WEIGHTS if file in files][:1]


def describe_licence(licence: str) -> str:
    return licence + " (non-commercial)" * ("-nc" in licence.lower())


def download(pin: ModelPin) -> Path:
    """The model's folder."""
    if pin.folder is not None:
        return pin.folder
    weights = _weights(pin.files)
    if not weights:
        raise InputError(f"{pin.name} has no PyTorch weights")
    for file in _text_files(pin) + weights:  # the weights come last; see _has_all_weights
        path = _fetch(pin, file)
    return path.parents[weights[-1].count("/")]


def download_tokenizer(name: str) -> Path:
    """A folder with a model's tokenizer and configuration, for a metric that is built on it."""
    if Path(name).is_dir():
        return Path(name)
    try:
        pin = _on_hub(name)
        paths = [_fetch(pin, file) for file in _text_files(pin)]
    except _HubUnavailable as error:
        return _newest_snapshot(name, _has_tokenizer, error)
    if not paths or not _has_tokenizer(paths[0].parent):
        raise InputError(f"{name} has no tokenizer")
    return paths[0].parent


def _text_files(pin: ModelPin) -> list[str]:
    return [file for file in pin.files if "/" not in file and file.endswith(_TEXT_FILES)]


def config_of(pin: ModelPin, file: str = "config.json") -> dict[str, Any]:
    if file not in pin.files:
        raise InputError(f"{pin.name} has no {file}, so it is not a transformers model")
    try:
        return dict(json.loads(_fetch(pin, file).read_bytes()))
    except (ValueError, TypeError) as error:
        raise InputError(f"the {file} of {pin.name} is not valid JSON: {error}") from error


def check_translator(pin: ModelPin) -> None:
    """Refuse, without loading it, what cannot be a translation model."""
    config = config_of(pin.base or pin)
    architectures = config.get("architectures") or []
    writers = ("ForCausalLM", "ForConditionalGeneration", "LMHeadModel", "MTModel", "DecoderModel")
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


def _newest_snapshot(name: str, is_whole: Callable[[Path], bool], why: _HubUnavailable) -> Path:
    """A download by revision leaves no `main` reference for the hub library to follow offline."""
    repository = Path(hf.constants.HF_HUB_CACHE, "--".join(["models", *name.split("/")]))
    snapshots = list(filter(is_whole, repository.glob("snapshots/*")))
    if not snapshots:
        raise why
    return max(snapshots, key=lambda path: path.stat().st_mtime)


def _has_all_weights(snapshot: Path) -> bool:
    """A snapshot may hold only the model card, or the start of a download."""
    needed = _weights(_list(snapshot))
    for index in snapshot.glob("*.index.json"):
        shards = set(json.loads(index.read_bytes()).get("weight_map", {}).values())
        needed += list(shards) if shards.intersection(needed) else []
    return bool(needed) and all((snapshot / file).exists() for file in needed)


def _has_tokenizer(snapshot: Path) -> bool:
    vocabularies = ("tokenizer.json", "vocab.txt", "*.model")
    return any(any(snapshot.glob(pattern)) for pattern in vocabularies)


@contextmanager
def _explained(name: str) -> Iterator[None]:
    def unavailable(state: str) -> _HubUnavailable:
        return _HubUnavailable(
            f"the Hugging Face hub {state}, and {name} is not on disk; try again later"
        )

    try:
        yield
    except (httpx.LocalProtocolError, UnicodeEncodeError):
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
    except (errors.OfflineModeIsEnabled, httpx.TransportError) as error:
        raise unavailable("cannot be reached") from error
    except errors.LocalEntryNotFoundError as error:
        raise unavailable("did not send a file") from error
    except errors.HfHubHTTPError as error:
        status = error.response.status_code
        if status in (408, 429) or status >= 500:
            raise unavailable(f"is busy or down (HTTP {status})") from error
        raise InputError(
            f"the Hugging Face hub refused {name} (HTTP {status}). Check the spelling; a gated or "
            f"private model needs access from https://huggingface.co/{name} and HF_TOKEN"
        ) from error
