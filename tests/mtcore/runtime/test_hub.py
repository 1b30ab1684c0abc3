"""Pinning and downloading models, and the messages when the hub fails."""

import json
import shutil

import huggingface_hub
import pytest
import torch
from huggingface_hub.utils import httpx

from mtcore.cli.main import main
from mtcore.core.errors import InputError, SpecError
from mtcore.runtime import hub
from tests.support.local_hub import REVISION, LocalHub
from tests.support.shorthand import T5_SMALL

FILES = {
    "README.md": b"---\nlicense: mit\n---\n",
    "config.json": b'{"architectures": ["T5ForConditionalGeneration"]}',
    "model.safetensors": b"weights",
}


def raising(error):
    def fail(*arguments, **options):
        raise error

    return fail


@pytest.fixture(params=[None, "hf_" + "t" * 34], ids=["no token", "token"])
def token(request, monkeypatch, tmp_path):
    monkeypatch.setattr(huggingface_hub.constants, "HF_TOKEN_PATH", str(tmp_path / "no-file"))
    for name in ("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    if request.param:
        monkeypatch.setenv("HF_TOKEN", request.param)
    return request.param


@pytest.fixture
def local_hub(token, monkeypatch, tmp_path):
    with LocalHub(monkeypatch, tmp_path / "hub") as running:
        yield running
        assert set(running.tokens_received) <= {token}


@pytest.fixture(params=[429, 503, "unreachable"])
def failure(request):
    return request.param


@pytest.fixture
def failing_hub(failure, local_hub, tmp_path):
    """A local hub that always fails. Returns a function that puts a model in the download cache."""
    local_hub.fail(failure)

    def put_on_disk(name, folder, revision="a" * 40, **options):
        repository = tmp_path / "hub" / f"models--{name.replace('/', '--')}"
        return shutil.copytree(folder, repository / "snapshots" / revision, **options)

    return put_on_disk


def files_in(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@pytest.mark.parametrize("access", ["gated", "private"])
def test_a_restricted_model_is_downloaded_only_with_a_token(local_hub, token, access):
    local_hub.add("org/model", FILES, access, readers=[token] if token else [])
    if token:
        pin = hub.pin_model("org/model")
        assert files_in(hub.download(pin)) == FILES
        assert (pin.revision, pin.licence) == (REVISION, "mit")
        assert token not in pin.model_dump_json()
    else:
        advice = {
            "gated": r"gated\. Accept its terms at https://huggingface\.co/org/model.*HF_TOKEN",
            "private": "no model named 'org/model'.*a private model needs HF_TOKEN",
        }
        with pytest.raises(InputError, match=advice[access]):
            hub.pin_model("org/model")


def test_launching_a_gated_model_without_access_says_how_to_get_it(local_hub, token, stored):
    local_hub.add("org/model", FILES, "gated", readers=[])
    with pytest.raises(SpecError) as raised:
        stored.run(model="org/model")
    assert "gated. Accept its terms" in raised.value.problems["model"]
    assert "hf_" not in str(raised.value)
    assert set(local_hub.tokens_received) == {token}


@pytest.mark.parametrize("token", ["hf_" + "r" * 34], indirect=True, ids=["revoked"])
def test_a_token_that_the_hub_refuses_is_named_as_the_cause(local_hub, token):
    local_hub.add("org/model", FILES, "private", readers=[token])
    local_hub.revoked_tokens.append(token)
    with pytest.raises(InputError, match=r"refused the token.*a new one in HF_TOKEN"):
        hub.pin_model("org/model")


@pytest.mark.parametrize("name", ["my model", "google-t5/t5-smol"])
def test_the_error_for_an_unknown_or_malformed_model_name_quotes_the_name(local_hub, name):
    with pytest.raises(InputError, match=f"no model named '{name}'.*Check the spelling"):
        hub.pin_model(name)


def test_a_downloaded_model_is_used_after_the_hub_starts_to_fail(local_hub, token, failure):
    local_hub.add("org/model", FILES, "gated" if token else "public", readers=[token])
    online = hub.pin_model("org/model")
    folder = hub.download(online)
    local_hub.fail(failure)
    offline = hub.pin_model("org/model")
    assert (offline.revision, offline.licence) == (REVISION, "mit")
    assert hub.download(offline) == hub.download(online) == folder
    assert files_in(folder) == FILES


def test_a_hub_that_fails_between_launch_and_download_is_named_as_the_cause(local_hub, failure):
    local_hub.add("org/model", FILES)
    pin = hub.pin_model("org/model")
    local_hub.fail(failure)
    with pytest.raises(InputError, match="org/model is not on disk; try again later"):
        hub.download(pin)


@pytest.mark.parametrize("token", [None], indirect=True)
def test_a_model_and_its_metrics_tokenizers_on_disk_are_used_while_the_hub_fails(
    tiny, failing_hub, launch
):
    failing_hub("org/model", tiny("t5"))
    # A newer revision, of which only the configuration has been fetched.
    failing_hub("org/model", tiny("t5"), "b" * 40, ignore=shutil.ignore_patterns("model.*"))
    comet = failing_hub("org/comet", tiny("comet"))
    failing_hub("org/encoder", tiny("comet").with_name("comet-encoder"))
    checkpoint = torch.load(comet / "checkpoints/model.ckpt")
    checkpoint["hyper_parameters"]["pretrained_model"] = "org/encoder"
    torch.save(checkpoint, comet / "checkpoints/model.ckpt")
    failing_hub("org/metricx", tiny("metricx"), ignore=shutil.ignore_patterns("tok*", "spiece*"))
    failing_hub("google/mt5-xl", tiny("metricx"), ignore=shutil.ignore_patterns("model.*"))

    models = {name: {"model": f"org/{name}"} for name in ("comet", "metricx")}
    launched = launch("translate", model="org/model", metrics=list(models), metric_options=models)
    assert [row.metric for row in launched.finished.results] == ["comet", "metricx"]
    assert launched.run.pins.models["org/model"].revision == "a" * 40


def test_the_error_for_a_model_that_is_not_on_disk_says_that_the_hub_failed(failing_hub, tmp_path):
    partial_download = tmp_path / "half"
    partial_download.mkdir()
    shards = {"a": "model-1.safetensors", "b": "model-2.safetensors"}
    (partial_download / "model.safetensors.index.json").write_text(
        json.dumps({"weight_map": shards})
    )
    (partial_download / shards["a"]).touch()
    failing_hub("a/half", partial_download)
    for name in ("a/none", "a/half"):
        with pytest.raises(InputError, match=rf"hub (is busy|cannot be).* {name} is not on disk"):
            hub.pin_model(name)


def test_a_model_is_the_same_from_the_hub_and_from_disk(monkeypatch):
    online = hub.pin_model(T5_SMALL)
    folder = hub.download(online)
    monkeypatch.setattr(huggingface_hub, "model_info", raising(httpx.ConnectError("")))
    offline = hub.pin_model(T5_SMALL)
    assert (offline.revision, hub.download(offline)) == (online.revision, folder)
    assert online.weight_bytes == pytest.approx(offline.weight_bytes, rel=0.01)


def test_an_encoder_is_refused_as_a_translation_model(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"architectures": ["BertForMaskedLM"]}))
    with pytest.raises(InputError, match="BertForMaskedLM, which cannot write text"):
        hub.check_translator(hub.pin_model("bert", tmp_path))


def test_a_hub_token_in_an_error_message_is_not_printed(monkeypatch, tmp_path, capfd, write):
    token = "hf_" + "s" * 34
    monkeypatch.setenv("ERRATA_HOME", str(tmp_path))
    monkeypatch.setattr(huggingface_hub, "model_info", raising(RuntimeError(f"Bearer {token}")))
    spec = {"method": "sft", "model": "a/b", "source_lang": "en", "target_lang": "de"}
    file = write("spec.json", json.dumps(spec | {"train": write("a.tsv", "en\tde\na\tb\n")}))
    assert main(["run", file, "--out", str(tmp_path / "out")]) == 1
    printed = "".join(capfd.readouterr())
    assert "Bearer hf_…" in printed
    assert token not in printed
