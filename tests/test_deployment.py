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


def test_the_compose_file_matches_the_compose_specification():
    schema = ["--builtin-schema", "vendor.compose-spec", DOCKER / "compose.yaml"]
    assert subprocess.run([BIN / "check-jsonschema", *schema]).returncode == 0


def test_production_settings_pass_the_deployment_checks(tmp_path):
    check = ["check", "--deploy", "--fail-level", "WARNING"]
    assert "no issues" in Server(tmp_path, tmp_path, **PRODUCTION).command(*check)


@pytest.fixture(scope="module")
def composed(tmp_path_factory, model_dir, tiny, postgres, server):
    """The containers' commands as local processes, with local addresses for the service names."""
    tiny("t5")
    services = yaml.safe_load((DOCKER / "compose.yaml").read_text())["services"]
    web_command, worker_command = map(
        json.loads, re.findall(r"^CMD (.*)", (DOCKER / "Dockerfile").read_text(), re.M)
    )
    assert (web_command[:2], worker_command) == (["errata", "serve"], ["errata", "worker"])
    broker = server.broker().exe()
    port = free_port()
    home = tmp_path_factory.mktemp("composed")
    listen = ["--bind", "127.0.0.1", "--port", str(port), "--dir", home, "--logfile", home / "log"]
    environment = {
        name: re.sub(r"\$\{\w+:-(.*)\}", r"\1", value)
        for name, value in services["web"]["environment"].items()
    }
    environment["DATABASE_URL"] = postgres.new_database()
    environment["REDIS_URL"] = environment["REDIS_URL"].replace("redis:6379", f"127.0.0.1:{port}")
    environment["HF_HUB_OFFLINE"] = "1"  # Schemathesis sends random model names
    local_addresses = {"0.0.0.0": "127.0.0.1", "8000": str(free_port())}
    options = [local_addresses.get(part, part) for part in web_command[2:]]
    with subprocess.Popen([broker, *services["redis"]["command"][1:], *listen]) as redis:
        try:
            with Server(home, model_dir, options=options, **environment) as composed_server:
                composed_server.services = services
                yield composed_server
        finally:
            redis.kill()


def test_the_containers_commands_serve_and_finish_a_run(composed):
    def is_healthy(service):
        _, program, *arguments = composed.services[service]["healthcheck"]["test"]
        command = [BIN / program, *(part.replace("8000", composed.port) for part in arguments)]
        return (
            subprocess.run(command, env=composed.environment, capture_output=True).returncode == 0
        )

    run_id = composed.launch()
    assert is_healthy("web")
    assert not is_healthy("worker")
    queued = composed.run(run_id)
    assert (queued["place"], queued["obstacle"]) == (1, "no worker is running")
    composed.add_worker()
    assert is_healthy("worker")
    assert composed.wait_until_ended(run_id)["status"] == "succeeded"


def test_text_with_a_nul_is_stored_on_postgresql(composed):
    rows = "".join(
        json.dumps({"en": f"{source}\0", "de": f"{target}\0"}) + "\n" for source, target in TEST * 2
    )
    fields = {"source_lang": "en", "target_lang": "de"}
    dataset = composed.api.post("datasets/", data=fields, files={"file": ("a.jsonl", rows)}).json()
    if not composed.workers:
        composed.add_worker()
    run_id = composed.launch(dev=dataset["id"])
    assert composed.wait_until_ended(run_id)["status"] == "succeeded"
    assert "\ufffd" in composed.events(run_id, type="held_out")[0]["samples"][0]["source"]


def test_schemathesis_finds_no_server_error(composed, tmp_path):
    wait_for(lambda: httpx.get(f"{composed.url}/health/", trust_env=False).is_success)
    command = [BIN / "schemathesis", "run", f"{composed.url}/api/v1/schema/", "--seed", "1"]
    command += ["--header", f"Authorization: Token {composed.token}"]
    command += ["--checks", "not_a_server_error", "--suppress-health-check", "all"]
    command += ["--request-timeout", "60"]  # the translate endpoint first loads its models
    command += ["--max-examples", os.environ.get("ERRATA_API_EXAMPLES", "8"), "--phases", "fuzzing"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout[-6000:]
    assert int(re.search(r"(\d+) generated", process.stdout)[1]) > 200
