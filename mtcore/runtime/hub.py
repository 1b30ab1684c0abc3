"""Finding, pinning and downloading models, from the Hugging Face hub or a local folder."""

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
from mtcore.runtime.fingerprints import hash_contents, hash_sizes_and_dates
from mtcore.runtime.model_address import name_from_address

_TIMEOUT_SECONDS = 10
_CONFIG_AND_TOKENIZER_SUFFIXES = (".json", ".model", ".spm", ".txt", ".jinja", ".yaml")
_ADAPTER_CONFIG = "adapter_config.json"
_ADAPTER_WEIGHTS = ["adapter_model.safetensors", "adapter_model.bin"]
_GENERATIVE_SUFFIXES = (
    "ForCausalLM",
    "ForConditionalGeneration",
    "LMHeadModel",
    "MTModel",
    "DecoderModel",
)
_TOKEN_PATTERN = re.compile(r"\bhf_[A-Za-z0-9]{30,}")


def redact(text: str) -> str:
    """Hide any hub token in the text. A library's error message can contain one."""
    return _TOKEN_PATTERN.sub("hf_…", text)


def _reject_token(name: str) -> str:
    if _TOKEN_PATTERN.search(name):
        raise ValueError("this name contains a hub token; put the token in the server's HF_TOKEN")
    return name


ModelName = Annotated[
    str,
    Field(min_length=1, max_length=500),
    AfterValidator(_reject_token),
    AfterValidator(name_from_address),
]


class ModelPin(BaseModel):
    """A model at one fixed revision."""

    name: str
    revision: str
    folder: Path | None = None  # None for a hub model
    by_content: bool = False  # whether `revision` is the hash of the files in `folder`
    files: list[str]
    licence: str | None = None
    weight_bytes: int | None = None
    base: "ModelPin | None" = None  # for a PEFT adapter, the model that it adapts

    @property
    def weights_revision(self) -> str:
        """A revision that changes when the model's weights change, or its base model's weights."""
        return f"{self.revision}+{self.base.revision}" if self.base else self.revision

    @property
    def public_name(self) -> str:
        """The name to show. For a local model it is the folder's name, not the full path."""
        return Path(self.name).name if self.folder else self.name

    @property
    def label(self) -> str:
        """The name and revision, as they appear in a score's signature."""
        return f"{self.public_name}@{self.revision[:10]}"

    @property
    def is_missing(self) -> bool:
        """Whether the local folder of the model, or of its base model, is deleted or changed."""
        return any(pin and _is_deleted_or_changed(pin) for pin in (self, self.base))


class ModelFiles(NamedTuple):
    folder: Path
    adapter: Path | None = None  # a PEFT adapter for the model in `folder`


class _HubUnavailableError(InputError):
    """The hub is unreachable, overloaded or limiting our requests."""


def find_model(
    name: str, local_folder: Callable[[str], Path | None], by_content: bool = True
) -> ModelPin:
    """Pin a model, and an adapter's base model. `local_folder` returns None for a hub name.

    Without `by_content`, a folder's weights are not read. That is fast enough for a preview, but
    two different models can then have the same revision.
    """
    pin = pin_model(name, local_folder(name), by_content)
    if _ADAPTER_CONFIG not in pin.files:
        return pin
    if _weight_files(pin.files) != _adapter_weight_files(pin.files):
        raise InputError(
            f"{name} contains both a full model and an adapter, and it is not known whether they "
            "are already merged; copy one of the two into a separate folder"
        )
    base_name = read_config(pin, _ADAPTER_CONFIG).get("base_model_name_or_path")
    if not base_name or not isinstance(base_name, str):
        raise InputError(f"{name} is an adapter, and its {_ADAPTER_CONFIG} names no base model")
    try:
        pin.base = pin_model(base_name, local_folder(base_name), by_content)
    except InputError as error:
        raise InputError(f"{name} is an adapter for {base_name}, but {error}") from error
    pin.licence = ", ".join(dict.fromkeys(filter(None, [pin.licence, pin.base.licence]))) or None
    return pin


def pin_model(name: str, folder: Path | None = None, by_content: bool = True) -> ModelPin:
    if folder is not None:
        if by_content:
            revision = _content_revision(folder)
        else:
            revision = hash_sizes_and_dates(folder, _list_files(folder))
        pin = _pin_from_disk(name, revision, folder, is_local=True)
        pin.by_content = by_content
        return pin
    try:
        return _pin_from_hub(name)
    except _HubUnavailableError as error:
        snapshot = _newest_snapshot(name, _has_all_weights, error)
        return _pin_from_disk(name, snapshot.name, snapshot, is_local=False)


def _content_revision(folder: Path) -> str:
    """Only the files that are loaded count. A model card or an optimiser's state does not."""
    files = _list_files(folder)
    loaded = {*_config_and_tokenizer_files(files), *_weight_files(files)}
    loaded.update(file for file in files if file.endswith(".safetensors"))
    return hash_contents(folder, sorted(loaded))


def _is_deleted_or_changed(pin: ModelPin) -> bool:
    if pin.folder is None:
        return False
    if not pin.folder.exists():
        return True
    return pin.by_content and _content_revision(pin.folder) != pin.revision


def _pin_from_hub(name: str) -> ModelPin:
    with _as_input_errors(name):
        info = hf.model_info(name, timeout=_TIMEOUT_SECONDS, files_metadata=True)
        if info.gated:
            hf.auth_check(name)
    sizes = {file.rfilename: file.size or 0 for file in info.siblings or ()}
    pin = ModelPin(name=name, revision=str(info.sha), files=list(sizes))
    pin.weight_bytes = sum(sizes[file] for file in _weight_files(pin.files)) or None
    if not pin.weight_bytes and info.safetensors:  # a mirror may list no sizes
        counts = info.safetensors.parameters
        pin.weight_bytes = sum(
            count * (2 if "16" in dtype else 4) for dtype, count in counts.items()
        )
    if "README.md" in sizes:
        pin.licence = _read_licence(download_file(pin, "README.md").parent)
    return pin


def _pin_from_disk(name: str, revision: str, folder: Path, is_local: bool) -> ModelPin:
    files = _list_files(folder)
    return ModelPin(
        name=name,
        revision=revision,
        folder=folder if is_local else None,
        files=files,
        licence=_read_licence(folder),
        weight_bytes=sum((folder / file).stat().st_size for file in _weight_files(files)) or None,
    )


def _weight_files(files: list[str]) -> list[str]:
    """The files of one copy of the weights. A repository often has copies in several formats."""
    top_level = [file for file in files if "/" not in file]
    return (
        [file for file in top_level if file.startswith("model") and file.endswith(".safetensors")]
        or [file for file in top_level if file.startswith("pytorch_model")]
        or [file for file in files if file.endswith(".ckpt")]
        or _adapter_weight_files(files)
    )


def _adapter_weight_files(files: list[str]) -> list[str]:
    return [file for file in _ADAPTER_WEIGHTS if file in files][:1]


def describe_licence(licence: str) -> str:
    return f"{licence} (non-commercial)" if "-nc" in licence.lower() else licence


def download(pin: ModelPin) -> Path:
    """Download the model if necessary, and return its folder."""
    if _is_deleted_or_changed(pin):
        raise InputError(
            f"the model {pin.name} has been changed or deleted since the run was launched; "
            "put its files back, or launch a new run"
        )
    if pin.folder is not None:
        return pin.folder
    weights = _weight_files(pin.files)
    if not weights:
        raise InputError(f"{pin.name} has no PyTorch weights")
    # The weights come last, so that they mark a complete copy.
    for file in _config_and_tokenizer_files(pin.files) + weights:
        path = download_file(pin, file)
    return path.parents[weights[-1].count("/")]


def download_tokenizer(name: str) -> Path:
    """Download only a model's tokenizer and configuration, and return their folder."""
    if Path(name).is_dir():
        return Path(name)
    try:
        pin = _pin_from_hub(name)
        paths = [download_file(pin, file) for file in _config_and_tokenizer_files(pin.files)]
    except _HubUnavailableError as error:
        return _newest_snapshot(name, _has_tokenizer, error)
    if not paths or not _has_tokenizer(paths[0].parent):
        raise InputError(f"{name} has no tokenizer")
    return paths[0].parent


def _config_and_tokenizer_files(files: list[str]) -> list[str]:
    return [
        file for file in files if "/" not in file and file.endswith(_CONFIG_AND_TOKENIZER_SUFFIXES)
    ]


def read_config(pin: ModelPin, file: str = "config.json") -> dict[str, Any]:
    if file not in pin.files:
        raise InputError(f"{pin.name} has no {file}, so it is not a transformers model")
    try:
        return dict(json.loads(download_file(pin, file).read_bytes()))
    except (ValueError, TypeError) as error:
        raise InputError(f"the {file} of {pin.name} is not valid JSON: {error}") from error


def check_translator(pin: ModelPin) -> None:
    """Raise an InputError if the model cannot generate text. The model is not loaded."""
    config = read_config(pin.base or pin)
    architectures = config.get("architectures") or []
    if architectures and not any(name.endswith(_GENERATIVE_SUFFIXES) for name in architectures):
        raise InputError(
            f"{pin.name} is a {architectures[0]}, which cannot write text; "
            "choose an encoder-decoder or decoder-only model"
        )


def download_file(pin: ModelPin, file: str) -> Path:
    if pin.folder is not None:
        return pin.folder / file
    with _as_input_errors(pin.name):
        return Path(hf.hf_hub_download(pin.name, file, revision=pin.revision))


def _read_licence(folder: Path) -> str | None:
    """The licence in the model card's front matter."""
    try:
        licence = (hf.metadata_load(folder / "README.md") or {}).get("license")
    except (OSError, ValueError, yaml.YAMLError):
        return None
    if isinstance(licence, list):
        return ", ".join(map(str, licence))
    return str(licence) if licence else None


def _list_files(folder: Path) -> list[str]:
    paths = [*folder.glob("*"), *folder.glob("checkpoints/*")]
    return sorted(str(path.relative_to(folder)) for path in paths if path.is_file())


def _newest_snapshot(
    name: str, is_complete: Callable[[Path], bool], hub_error: _HubUnavailableError
) -> Path:
    """The newest complete copy in the download cache. Raises `hub_error` if there is none.

    The hub library cannot find it offline, because a download by revision writes no `main` ref.
    """
    repository = Path(hf.constants.HF_HUB_CACHE, "--".join(["models", *name.split("/")]))
    snapshots = list(filter(is_complete, repository.glob("snapshots/*")))
    if not snapshots:
        raise hub_error
    return max(snapshots, key=lambda path: path.stat().st_mtime)


def _has_all_weights(snapshot: Path) -> bool:
    """A snapshot may contain only the model card, or an unfinished download."""
    needed = _weight_files(_list_files(snapshot))
    for index in snapshot.glob("*.index.json"):
        shards = set(json.loads(index.read_bytes()).get("weight_map", {}).values())
        if shards.intersection(needed):
            needed += shards
    return bool(needed) and all((snapshot / file).exists() for file in needed)


def _has_tokenizer(snapshot: Path) -> bool:
    vocabularies = ("tokenizer.json", "vocab.txt", "*.model")
    return any(any(snapshot.glob(pattern)) for pattern in vocabularies)


@contextmanager
def _as_input_errors(name: str) -> Iterator[None]:
    """Convert the hub library's exceptions to InputErrors that tell the user what to do."""

    def unavailable(state: str) -> _HubUnavailableError:
        return _HubUnavailableError(
            f"the Hugging Face hub {state}, and {name} is not on disk; try again later"
        )

    not_found = InputError(
        f"there is no model named {name!r} in a model folder or on the Hugging Face hub. "
        "Check the spelling; a private model needs HF_TOKEN"
    )
    try:
        yield
    except (httpx.LocalProtocolError, UnicodeEncodeError):
        raise InputError(
            f"the request for {name} cannot be sent; check that HF_TOKEN contains exactly one token"
        ) from None
    except errors.GatedRepoError as error:
        raise InputError(
            f"{name} is gated. Accept its terms at https://huggingface.co/{name}, then start "
            "Errata with HF_TOKEN set to a token of that account"
        ) from error
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        raise not_found from error
    except (errors.OfflineModeIsEnabled, httpx.TransportError) as error:
        raise unavailable("cannot be reached") from error
    except errors.LocalEntryNotFoundError as error:
        raise unavailable("did not send a file") from error
    except errors.HfHubHTTPError as error:
        status = error.response.status_code
        if status in (408, 429) or status >= 500:
            raise unavailable(f"is busy or down (HTTP {status})") from error
        if status == 401 and "Authorization" in error.response.request.headers:
            raise InputError(
                f"the Hugging Face hub refused the token when {name} was requested. It may have "
                "expired or been revoked, so start Errata with a new one in HF_TOKEN"
            ) from error
        if status == 401:  # without a token, a missing model looks the same as a private one
            raise not_found from error
        raise InputError(
            f"the Hugging Face hub refused {name} (HTTP {status}). Check the spelling. For a "
            f"gated or private model, request access at https://huggingface.co/{name} and set "
            "HF_TOKEN"
        ) from error
