"""Pinning and downloading models, and the messages when the hub fails."""

import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import huggingface_hub
import pytest
import torch
from huggingface_hub import errors
from huggingface_hub.utils import httpx

from mtcore.cli.main import main
from mtcore.core.errors import InputError
from mtcore.runtime import hub
from tests.support.postgres import free_port
from tests.support.shorthand import T5_SMALL


def raising(error):
    def fail(*arguments, **options):
        raise error

    return fail


def http_error(error_class, status):
    response = httpx.Response(status, request=httpx.Request("GET", "http://127.0.0.1"))
    return error_class(str(status), response=response)


def test_the_error_for_a_gated_model_says_how_to_get_access(monkeypatch):
    info = huggingface_hub.ModelInfo(id="Unbabel/XCOMET-XL", gated="auto", sha="0" * 40)
    monkeypatch.setattr(huggingface_hub, "model_info", lambda *_, **__: info)
    refusal = http_error(errors.GatedRepoError, 401)
    monkeypatch.setattr(huggingface_hub, "auth_check", raising(refusal))
    with pytest.raises(
        InputError,
        match=r"gated\. Accept its terms at https://huggingface\.co/Unbabel/XCOMET-XL.*HF_TOKEN",
    ):
        hub.pin_model("Unbabel/XCOMET-XL")


def test_the_error_for_an_unknown_or_malformed_model_name_quotes_the_name(monkeypatch):
    with pytest.raises(InputError, match="no model named 'my model'"):
        hub.pin_model("my model")
    refusal = http_error(errors.RepositoryNotFoundError, 404)
    monkeypatch.setattr(huggingface_hub, "model_info", raising(refusal))
    with pytest.raises(InputError, match="no model named 'google-t5/t5-smol'"):
        hub.pin_model("google-t5/t5-smol")


@pytest.fixture(params=[429, 503, "unreachable"])
def failing_hub(request, monkeypatch, tmp_path):
    """A local hub that always fails. Yields a function that puts a model in the download cache."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(request.param)

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    def put_on_disk(name, folder, revision="a" * 40, **options):
        repository = tmp_path / "hub" / f"models--{name.replace('/', '--')}"
        return shutil.copytree(folder, repository / "snapshots" / revision, **options)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        port = free_port() if request.param == "unreachable" else server.server_port
        endpoint = f"http://127.0.0.1:{port}"
        monkeypatch.setattr(huggingface_hub.hf_api.api, "endpoint", endpoint)
        url_template = endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(huggingface_hub.constants, "HUGGINGFACE_CO_URL_TEMPLATE", url_template)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        yield put_on_disk
        server.shutdown()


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
