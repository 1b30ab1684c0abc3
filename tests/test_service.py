"""The API, the socket and the queue, through a real server."""

import io
import json
import shutil
import zipfile

import httpx
import pytest
import redis
import transformers
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from tests.support.server import FINAL_STATUSES, Server, wait_for
from tests.support.texts import PAIRS, TEST

ENDLESS_OPTIONS = {"max_steps": 10**6, "guard": {"enabled": False}}


@pytest.fixture(autouse=True)
def _build_model(tiny):
    tiny("t5")


def open_socket(server, pk, after=0, **options):
    options = options or {"additional_headers": {"Authorization": f"Token {server.token}"}}
    return connect(
        f"ws://127.0.0.1:{server.port}/ws/runs/{pk}/?after={after}", proxy=None, **options
    )


def test_a_run_through_the_api_streams_its_events_and_gives_its_model(server, tmp_path):
    pk = server.launch(method="dpo_mbr", samples=4)
    with open_socket(server, pk) as websocket:
        early = [json.loads(websocket.recv(60)) for _ in range(3)]
    late = []
    with open_socket(server, pk, after=3) as websocket:
        while not late or late[-1].get("status") not in FINAL_STATUSES:
            late.append(json.loads(websocket.recv(60)))
    assert early + late == server.events(pk)
    assert [event["seq"] for event in early + late] == list(range(1, len(late) + 4))
    assert [event["step"] for event in server.events(pk, type="step")] == [1, 2, 3, 4]

    run = server.run(pk)
    assert run["status"] == "succeeded"
    assert {(row["test"], row["system"], row["metric"]) for row in run["results"]} == {
        (run["spec"]["test"][0], system, metric)
        for system in ("base", "tuned")
        for metric in ("bleu", "chrf")
    }
    assert server.api.get(f"runs/{pk}/translations/").json()["count"] == len(TEST)
    zipfile.ZipFile(io.BytesIO(server.api.get(f"runs/{pk}/model/").content)).extractall(tmp_path)
    assert (
        transformers.AutoModelForSeq2SeqLM.from_pretrained(
            tmp_path / f"errata-run-{pk}"
        ).config.model_type
        == "t5"
    )

    follow_up = server.launch(model=f"run:{pk}")
    assert server.wait_until_ended(follow_up)["status"] == "succeeded"
    assert server.api.delete(f"runs/{pk}/").status_code == 204
    assert not (server.home / "runs" / str(pk)).exists()
    answer = server.api.post(f"runs/{follow_up}/translate/", json={"source": TEST[0][0]}).json()
    assert list(answer["segment"]["outputs"]) == ["tuned"]  # its base model was deleted

    # A request whose client has gone is dropped, and its reply goes to nobody else.
    [loaded] = server.children(f"answer {server.home}/runs/{follow_up}/")
    loaded.suspend()
    try:
        with pytest.raises(httpx.ReadTimeout):
            server.api.post(f"runs/{follow_up}/translate/", json={"source": "Gone"}, timeout=0.3)
        with redis.Redis(unix_socket_path=server.broker_socket()) as broker:
            wait_for(lambda: not broker.keys("errata.answer.*"), 15)
    finally:
        loaded.resume()
    answer = server.api.post(f"runs/{follow_up}/translate/", json={"source": "Here"}).json()
    assert answer["segment"]["source"] == "Here"


def test_wrl_with_xcomet_and_a_custom_severity_map_completes_through_the_queue(server, tiny):
    weights = {"correct": 3, "minor": 1.5, "major": -7, "critical": -9}
    assert server.api.post("severity-maps/", json={"name": "mine", **weights}).status_code == 201
    pk = server.launch(
        preset="wrl",
        method="ppo",
        reward={"severity_map": "mine"},
        metrics=["chrf", "xcomet"],
        metric_options={"xcomet": {"model": tiny("xcomet").name}},
        max_steps=8,
    )
    run = server.wait_until_ended(pk)
    assert (run["status"], run["error"]) == ("succeeded", "")
    assert [row["system"] for row in run["results"] if row["metric"] == "xcomet"] == [
        "base",
        "tuned",
    ]
    sample_events = server.events(pk, type="samples")
    assert {event["span_metric"] for event in sample_events} == {"xcomet"}
    rollouts = [
        sample
        for event in sample_events
        for sample in event["samples"]
        if sample["tokens"] and sample["text"]
    ]
    assert any(sample["annotation"]["spans"] for sample in rollouts)
    assert (
        {3}
        < {token["reward"] for sample in rollouts for token in sample["tokens"]}
        <= set(weights.values())
    )


def test_cancelled_killed_and_broken_runs_get_the_right_status_and_the_worker_continues(
    server, model_dir
):
    broken = shutil.copytree(model_dir / "t5", model_dir / "broken")
    (broken / "model.safetensors").write_bytes(b"half a download")
    running, queued, killed = (server.launch(**ENDLESS_OPTIONS) for _ in range(3))
    unloadable = server.launch(model="broken")
    valid = server.launch()

    assert server.api.post(f"runs/{queued}/cancel/").json()["status"] == "cancelled"
    wait_for(lambda: server.events(running, type="step"))
    # A large import has a queue of its own, and does not wait for training.
    large = server.upload(
        [(f"{source} {n}", f"{target} {n}") for n in range(25) for source, target in PAIRS]
    )
    assert wait_for(lambda: server.api.get(f"datasets/{large}/").json()["checks"])["rows"] == 2000
    server.api.post(f"runs/{running}/cancel/")
    assert server.wait_until_ended(running)["status"] == "cancelled"
    assert not server.children(f"runs/{running}/")

    wait_for(lambda: server.children(f"runs/{killed}/"))[0].kill()
    assert "killed" in server.wait_until_ended(killed)["error"]
    assert server.wait_until_ended(unloadable)["status"] == "failed"
    assert "broken cannot be loaded" in server.run(unloadable)["error"]
    assert server.wait_until_ended(valid)["status"] == "succeeded"
    assert server.run(queued)["started"] is None


def test_a_run_whose_loss_becomes_nan_stops_early_and_can_still_be_read(server):
    pk = server.launch(
        optimizer="sgd", learning_rate=10, max_grad_norm=1e30, max_steps=200, guard={"every": 1000}
    )
    run = server.wait_until_ended(pk)
    assert run["status"] == "succeeded"
    assert "no longer a number" in run["summary"]["stop_reason"]
    assert server.events(pk, type="step")


def test_a_socket_needs_a_token_or_a_session_from_our_own_page(server):
    pk = server.launch()
    server.api.post(f"runs/{pk}/cancel/")
    link = server.command("link", "--url", server.url).strip()
    cookie = {
        "Cookie": f"errata_session={httpx.get(link, trust_env=False).cookies['errata_session']}"
    }
    for options in (
        {"origin": server.url},
        {"additional_headers": {"Authorization": "Token wrong"}},
        {"additional_headers": cookie, "origin": "http://127.0.0.1:1"},
    ):
        with pytest.raises(InvalidStatus), open_socket(server, pk, **options):
            pass
    with open_socket(server, pk, additional_headers=cookie, origin=server.url) as websocket:
        assert json.loads(websocket.recv(30))["seq"] > 0


def test_a_socket_ends_when_its_token_is_revoked(server):
    pk = server.launch()
    token = server.command("token").splitlines()[-1]
    server.api.post(f"runs/{pk}/cancel/")
    revoke = "from knox.models import AuthToken; AuthToken.objects.latest('created').delete()"
    with open_socket(
        server, pk, additional_headers={"Authorization": f"Token {token}"}
    ) as websocket:
        server.command("shell", "-v0", "-c", revoke)
        with pytest.raises(ConnectionClosed) as closed:
            while True:
                websocket.recv(15)
    assert closed.value.rcvd.code == 4403


def test_ctrl_c_leaves_nothing_running_and_the_runs_continue_after_a_restart(tmp_path, model_dir):
    with Server(tmp_path, model_dir) as server:
        interrupted = server.launch(max_steps=150, guard={"enabled": False})
        waiting = server.launch()
        wait_for(lambda: server.events(interrupted, type="step"))
        assert server.stop() == []
        assert server.process.returncode == 0

        server.start()
        assert server.api.get("datasets/").json()["count"] == 4
        assert (
            server.wait_until_ended(interrupted)["status"]
            == server.wait_until_ended(waiting)["status"]
            == "succeeded"
        )
        assert "Resumed from step" in str(server.events(interrupted, type="note"))
        assert [event["step"] for event in server.events(interrupted, type="step")] == list(
            range(1, 151)
        )
