"""The compose file's commands as plain processes, production settings, and the API's schema."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
import yaml

from tests.support.postgres import free_port
from tests.support.server import Server, wait_for
from tests.support.texts import TEST

DOCKER = Path(__file__).parents[1] / "docker"
BIN = Path(sys.executable).parent
PRODUCTION = {"ERRATA_HTTPS": "true", "ERRATA_ALLOWED_HOSTS": "errata.example.com"}


def test_the_compose_file_fits_the_specification():
    schema = ["--builtin-schema", "vendor.compose-spec", DOCKER / "compose.yaml"]
    assert subprocess.run([BIN / "check-jsonschema", *schema]).returncode == 0


def test_production_settings_pass_the_deployment_checks(tmp_path):
    check = ["check", "--deploy", "--fail-level", "WARNING"]
    assert "no issues" in Server(tmp_path, tmp_path, **PRODUCTION).command(*check)


@pytest.fixture(scope="module")
def composed(tmp_path_factory, model_dir, tiny, postgres, server):
    """Each container's command, with its neighbours' names replaced by their addresses here."""
    tiny("t5")
    services = yaml.safe_load((DOCKER / "compose.yaml").read_text())["services"]
    web, worker = map(
        json.loads, re.findall(r"^CMD (.*)", (DOCKER / "Dockerfile").read_text(), re.M)
    )
    assert (web[:2], worker) == (["errata", "serve"], ["errata", "worker"])
    broker = server.broker().exe()
    port, home = free_port(), tmp_path_factory.mktemp("composed")
    listen = ["--bind", "127.0.0.1", "--port", str(port), "--dir", home, "--logfile", home / "log"]
    environment = {
        name: re.sub(r"\$\{\w+:-(.*)\}", r"\1", value)
        for name, value in services["web"]["environment"].items()
    }
    environment["DATABASE_URL"] = postgres.new_database()
    environment["REDIS_URL"] = environment["REDIS_URL"].replace("redis:6379", f"127.0.0.1:{port}")
    environment["HF_HUB_OFFLINE"] = "1"  # Schemathesis invents names of models
    own = {"0.0.0.0": "127.0.0.1", "8000": str(free_port())}
    options = [own.get(part, part) for part in web[2:]]
    with subprocess.Popen([broker, *services["redis"]["command"][1:], *listen]) as redis:
        try:
            with Server(home, model_dir, options=options, **environment) as site:
                site.services = services
                yield site
        finally:
            redis.kill()


def test_the_containers_commands_serve_and_finish_a_run(composed):
    def is_healthy(service):
        _, program, *rest = composed.services[service]["healthcheck"]["test"]
        command = [BIN / program, *(part.replace("8000", composed.port) for part in rest)]
        return (
            subprocess.run(command, env=composed._environment, capture_output=True).returncode == 0
        )

    pk = composed.launch()
    assert is_healthy("web")
    assert not is_healthy("worker")
    assert (composed.run(pk)["place"], composed.run(pk)["obstacle"]) == (1, "no worker is running")
    composed.add_worker()
    assert is_healthy("worker")
    assert composed.ended(pk)["status"] == "succeeded"


def test_text_with_a_nul_is_stored_on_postgresql(composed):
    rows = "".join(json.dumps({"en": f"{a}\0", "de": f"{b}\0"}) + "\n" for a, b in TEST * 2)
    fields = {"source_lang": "en", "target_lang": "de"}
    data = composed.api.post("datasets/", data=fields, files={"file": ("a.jsonl", rows)}).json()
    if not composed.workers:
        composed.add_worker()
    pk = composed.launch(dev=data["id"])
    assert composed.ended(pk)["status"] == "succeeded"
    assert "\ufffd" in composed.events(pk, type="held_out")[0]["samples"][0]["source"]


def test_schemathesis_finds_no_server_error(composed, tmp_path):
    wait_for(lambda: httpx.get(f"{composed.url}/health/", trust_env=False).is_success)
    command = [BIN / "schemathesis", "run", f"{composed.url}/api/v1/schema/", "--seed", "1"]
    command += ["--header", f"Authorization: Token {composed.token}"]
    command += ["--checks", "not_a_server_error", "--suppress-health-check", "all"]
    command += ["--request-timeout", "60"]  # typed text waits for its models to load
    command += ["--max-examples", os.environ.get("ERRATA_API_EXAMPLES", "8"), "--phases", "fuzzing"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-6000:]
    assert int(re.search(r"(\d+) generated", done.stdout)[1]) > 200
