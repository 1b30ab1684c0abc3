"""Text that cannot be stored or shown is refused by its field's name, on every route."""

import json
import re

import pytest
from asgiref.sync import async_to_sync
from django.core.files.uploadedfile import SimpleUploadedFile
from django.urls import URLResolver, get_resolver

from jobs.models import Dataset, Run, Sweep
from mtcore.cli.main import main

RUNS = "/api/v1/runs/"
DEEP = "[" * 3000 + "]" * 3000


def post_json(api, path, body):
    return api.post(
        path, body if isinstance(body, str) else json.dumps(body), content_type="application/json"
    )


def paths(patterns, prefix="/"):
    for pattern in patterns:
        path = prefix + re.sub(r"\(\?P<[^)]*\)|<[^>]*>", "1", str(pattern.pattern)).strip("^$")
        if not isinstance(pattern, URLResolver):
            yield path
        elif pattern.app_name != "admin":
            yield from paths(pattern.url_patterns, path)


def test_every_route_refuses_a_nul_in_its_query_and_every_page_in_its_form(pages):
    every_path = list(paths(get_resolver().url_patterns))
    assert len(every_path) > 80
    for path in every_path:
        responses = [pages.get(path, {"note": "a\0b"})]
        if not path.startswith("/api/"):
            responses.append(pages.post(path, {"note": ["fine", "a\0b"]}))
        for response in responses:
            assert response.status_code == 400, path
            assert re.search(r"note\W+this text must not contain a NUL", response.text), path


@pytest.mark.parametrize(("character", "shown"), [("\0", "U+0000"), ("\ud83d", "U+D83D")])
def test_an_invalid_character_in_any_name_or_value_of_json_is_refused(
    api, stored, character, shown
):
    spec, text = stored.spec(), f"a{character}"
    for path, body, field_path in [
        (RUNS, {"name": text, "spec": spec}, ["name"]),
        (RUNS, {"spec": spec | {"model": text}}, ["spec", "model"]),
        (RUNS, {"spec": spec | {"lora": {text: 1}}}, ["spec", "lora.a\ufffd"]),
        ("/api/v1/sweeps/", {"spec": spec, "grid": {"prompt": ["a", text]}}, ["grid", "prompt.1"]),
        ("/api/v1/datasets/merge/", {text: 1}, ["a\ufffd"]),
        ("/api/v1/severity-maps/", {"name": text}, ["name"]),
    ]:
        response = post_json(api, path, body)
        assert response.status_code == 400
        problems = response.json()
        for name in field_path:
            problems = problems[name]
        assert shown in problems[0]
    assert not Run.objects.exists()


def test_a_whole_surrogate_pair_is_ordinary_text(api, stored):
    assert post_json(api, RUNS, {"name": "😀", "spec": stored.spec()}).json()["name"] == "😀"


def test_deeply_nested_json_is_refused(api):
    for depth in (100, 3000):
        response = post_json(api, RUNS, f'{{"spec": {{"lora": {"[" * depth}{"]" * depth}}}}}')
        assert response.status_code == 400
        assert "nested more than 32 levels" in response.text
    assert list(post_json(api, RUNS, f'{{"spec": {DEEP[2900:3100]}}}').json()) == ["spec"]


@pytest.mark.parametrize("value", [DEEP, r'"\ud83d"', r'"\u0000"'], ids=["deep", "half", "nul"])
def test_json_that_is_typed_into_a_form_is_checked_too(pages, stored, value):
    fields = stored.spec() | {"shown_method": "dpo_mbr", "grid": f"beta: {value}"}
    page = pages.post("/sweeps/new/", fields)
    assert page.status_code == 200
    assert page.context["form"].errors
    assert pages.post("/sweeps/new/", fields | {"show": "call"}).status_code == 200
    assert not Sweep.objects.exists()


@pytest.mark.parametrize("text", [DEEP, r'{"prompt": "\ud83d"}'], ids=["deep", "half"])
def test_the_command_line_checks_a_spec_in_the_same_way(text, write, tmp_path, capfd):
    assert main(["run", write("spec.json", text), "--out", str(tmp_path / "out")]) == 1
    assert re.search("nested more than|prompt: this text must not", "".join(capfd.readouterr()))


@pytest.mark.parametrize("encoding", ["idna", "UTF7", "unicode_escape", "punycode", "rot13"])
def test_a_codec_that_is_not_a_character_set_is_refused(api, async_client, encoding):
    fields = {"source_lang": "en", "target_lang": "de", "encoding": encoding}
    file = SimpleUploadedFile("a.tsv", b"en\tde\n+2D0-\tb\n")
    response = api.post("/api/v1/datasets/", fields | {"file": file}, format="multipart")
    assert (response.status_code, list(response.json())) == (400, ["encoding"])

    @async_to_sync
    async def post_with_charset(path):
        content_type = f"application/json; charset={encoding}"
        return await async_client.generic("POST", f"{path}?q=1", b"{}", content_type)

    for response in map(post_with_charset, ("/severity-maps/", RUNS)):
        assert response.status_code == 400
        assert "Content-Type" in response.text


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", DEEP),
        ("a.json", DEEP),
        ("a.tmx", '<?xml version="1.0" encoding="utf-7"?><tmx>+2D0-</tmx>'),
    ],
    ids=["jsonl", "json", "tmx"],
)
def test_a_file_that_is_nested_deeply_or_declares_such_a_codec_is_refused(api, name, content):
    fields = {"source_lang": "en", "target_lang": "de"}
    file = SimpleUploadedFile(name, content.encode())
    response = api.post("/api/v1/datasets/", fields | {"file": file}, format="multipart")
    assert response.status_code == 400
    assert not Dataset.objects.exists()


def test_an_api_form_an_address_and_a_token_are_checked(api, client):
    response = api.post("/api/v1/datasets/", {"name": "a\0"}, format="multipart")
    assert (response.status_code, list(response.json())) == (400, ["name"])
    assert list(api.get(f"{RUNS}%00/").json()) == ["address"]
    response = client.get(RUNS, headers={"Authorization": "Token \xff"})
    assert (response.status_code, list(response.json())) == (400, ["Authorization"])


def test_more_devices_than_a_cpu_has_cores_are_refused_unless_the_run_waits_for_gpus(
    api, stored, monkeypatch
):
    monkeypatch.setattr("os.cpu_count", lambda: 8)
    spec = stored.spec(devices=64)
    response = api.post(RUNS, {"spec": spec})
    assert response.status_code == 400
    assert "at most 8 devices, not 64" in response.json()["spec"]["devices"][0]
    assert api.post(RUNS, {"spec": spec | {"devices": 8}}).status_code == 201
    pk = api.post(RUNS, {"spec": spec, "queue": "gpu"}).json()["id"]
    assert "at most 8 devices" in api.patch(f"{RUNS}{pk}/", {"queue": "cpu"}).json()["detail"]
