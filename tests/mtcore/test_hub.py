import json

import huggingface_hub
import pytest
import requests
from huggingface_hub import errors

from mtcore import hub
from mtcore.__main__ import main
from mtcore.errors import InputError
from tests.support.shorthand import T5_SMALL


def raising(error):
    def fail(*arguments, **options):
        raise error

    return fail


def test_a_gated_model_says_how_to_get_access(monkeypatch):
    info = huggingface_hub.ModelInfo(id="Unbabel/XCOMET-XL", gated="auto", sha="0" * 40)
    monkeypatch.setattr(huggingface_hub, "model_info", lambda *_, **__: info)
    monkeypatch.setattr(huggingface_hub, "auth_check", raising(errors.GatedRepoError("401")))
    with pytest.raises(
        InputError,
        match=r"gated\. Accept its terms at https://huggingface\.co/Unbabel/XCOMET-XL.*HF_TOKEN",
    ):
        hub.pin_model("Unbabel/XCOMET-XL")


def test_an_unknown_or_malformed_name_is_named(monkeypatch):
    with pytest.raises(InputError, match="no model named 'my model'"):
        hub.pin_model("my model")
    monkeypatch.setattr(
        huggingface_hub, "model_info", raising(errors.RepositoryNotFoundError("404"))
    )
    with pytest.raises(InputError, match="no model named 'google-t5/t5-smol'"):
        hub.pin_model("google-t5/t5-smol")


def test_a_model_on_disk_is_found_when_the_hub_is_not(monkeypatch):
    online = hub.pin_model(T5_SMALL)
    folder = hub.download(online)
    monkeypatch.setattr(huggingface_hub, "model_info", raising(requests.ConnectionError()))
    offline = hub.pin_model(T5_SMALL)
    assert (offline.revision, hub.download(offline)) == (online.revision, folder)
    assert online.weight_bytes == pytest.approx(offline.weight_bytes, rel=0.01)
    with pytest.raises(InputError, match="cannot be reached, and a/b is not on disk"):
        hub.pin_model("a/b")


def test_an_encoder_is_not_taken_for_a_translator(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"architectures": ["BertForMaskedLM"]}))
    with pytest.raises(InputError, match="BertForMaskedLM, which cannot write text"):
        hub.check_translator(hub.pin_model("bert", tmp_path))


def test_a_token_that_cannot_be_sent_is_not_repeated(monkeypatch, tmp_path, capfd, write):
    token = "hf_" + "s" * 34
    monkeypatch.setenv("ERRATA_HOME", str(tmp_path))
    monkeypatch.setattr(huggingface_hub, "model_info", raising(RuntimeError(f"Bearer {token}")))
    spec = {"method": "sft", "model": "a/b", "source_lang": "en", "target_lang": "de"}
    file = write("spec.json", json.dumps(spec | {"train": write("a.tsv", "en\tde\na\tb\n")}))
    assert main(["run", file, "--out", str(tmp_path / "out")]) == 1
    printed = "".join(capfd.readouterr())
    assert "Bearer hf_…" in printed
    assert token not in printed
