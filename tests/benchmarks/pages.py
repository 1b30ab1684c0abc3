"""Times each page and list of a real server that has a lot of data: `make bench-pages`.

It holds 10,000 runs, of which 1,000 wait for a GPU; a curve of a million steps; a test set of
100,000 segments; and 10,000 each of corrections and judgements. The runs are copies of one real
run, and the long curve repeats that run's events.
"""

import os
import random
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import numpy as np

from tests.support import tiny_models
from tests.support.server import Server, wait_for
from tests.support.texts import TRAIN

RUNS = 10_000
STEPS = 1_000_000
SEGMENTS = 100_000
REQUESTS = 20


def score_a_large_set(server):
    rng = random.Random(0)
    words = [
        "".join(rng.choices("abcdefghiklmnoprstuäö", k=rng.randint(2, 9))) for _ in range(5000)
    ]
    sources, references = (
        [rng.choices(words, k=rng.randint(4, 20)) for _ in range(SEGMENTS)] for _ in range(2)
    )

    def upload(targets):
        pk = server.upload(
            [
                (" ".join(source), " ".join(target))
                for source, target in zip(sources, targets, strict=True)
            ]
        )
        wait_for(lambda: server.api.get(f"datasets/{pk}/").json()["checks"], 600)
        return pk

    def upload_with_errors(error_rate):
        return upload(
            [
                [rng.choice(words) if rng.random() < error_rate else word for word in row]
                for row in references
            ]
        )

    test = upload(references)
    spec = {"method": "score", "source_lang": "en", "target_lang": "de", "test": [test]}
    spec["systems"] = {"old": upload_with_errors(0.2), "new": upload_with_errors(0.15)}
    return test, server.api.post("runs/", json={"spec": spec}).json()["id"]


def add_runs_and_events(home, trained_run, sweep):
    os.environ |= {"ERRATA_HOME": str(home), "DJANGO_SETTINGS_MODULE": "webapp.settings"}
    import django

    django.setup()
    from django.db import connection

    from jobs.models import Run

    run = Run.objects.get(pk=trained_run)
    fields = {
        name: getattr(run, name)
        for name in ("spec", "pins", "results", "summary", "status", "cell")
    }
    Run.objects.bulk_create(
        (Run(name=f"Copy {n}", sweep_id=sweep if n < 254 else None, **fields) for n in range(RUNS)),
        500,
    )
    Run.objects.filter(name__regex="^Copy 1...$").update(status="queued", queue="gpu")
    seq = run.last_seq
    for event_type, every in (("step", 1), ("check", 250), ("held_out", 250), ("samples", 5000)):
        with connection.cursor() as cursor:
            cursor.execute(
                "WITH RECURSIVE n(i) AS (SELECT 250 UNION ALL SELECT i + %s FROM n WHERE i < %s) "
                "INSERT INTO jobs_event (run_id, seq, type, step, data) "
                "SELECT run_id, %s + i, type, i, json_set(data, '$.step', i) "
                "FROM (SELECT * FROM jobs_event WHERE id = %s), n",
                [every, STEPS, seq, run.events.filter(type=event_type).last().pk],
            )
        seq += 2 * STEPS
    Run.objects.filter(pk=trained_run).update(last_seq=seq)


def add_corrections_and_judgements(large_run, evaluation):
    from django.contrib.auth.models import User

    from jobs.models import EvaluationItem, Judgement, Run
    from jobs.services import corrections

    run = Run.objects.get(pk=large_run)
    rng = random.Random(0)
    raters = [User.objects.create_user(f"rater-{n}") for n in range(5)]
    for number in range(1, 10_001):
        spans = [{"start": 0, "end": 2, "severity": "major"}]
        corrections.save(raters[number % 5], run, 0, number, "new", spans, "An edit")
    Judgement.objects.bulk_create(
        Judgement(
            item=item, rater=rater, rater_name=rater.username, scores=rng.sample(range(100), 2)
        )
        for item in EvaluationItem.objects.filter(evaluation=evaluation)
        for rater in raters
    )


def paths_to_measure(test, large_run, trained_run, sweep, evaluation):
    heatmap = f"/runs/{large_run}/heatmap/"
    api = "/api/v1"
    return [
        *("/", "/?page=150", "/?q=copy+99&method=dpo_mbr&status=succeeded", "/runs/new/"),
        *(
            f"/runs/{trained_run}/{page}"
            for page in ("", "checkpoints/", "rankings/", "try/", "ship/")
        ),
        *(
            heatmap + query
            for query in ("", "?page=3000&rewards=mqm", "?sort=loss&tuned=major", "?q=abc")
        ),
        f"/compare/?run={large_run}",
        *("/sweeps/", f"/sweeps/{sweep}/", "/sweeps/new/", "/severity-maps/"),
        *("/workers/", "/corrections/", f"/runs/{large_run}/correct/0/7/1/", "/evaluations/"),
        *(f"/evaluations/{evaluation}/{page}" for page in ("", "rate/")),
        *(f"{api}/{name}/" for name in ("workers", "corrections", "evaluations")),
        *("/datasets/", f"/datasets/{test}/", f"/datasets/{test}/?q=abc"),
        *(f"{api}/{name}/" for name in ("runs", "sweeps", "datasets", "severity-maps")),
        f"{api}/runs/?offset=9000",
        *(f"{api}/runs/{trained_run}/{part}" for part in ("curves/", "events/?after=500000")),
        f"{api}/runs/{large_run}/translations/?offset=90000",
        f"{api}/datasets/{test}/segments/?offset=90000",
        f"{api}/compare/?run={large_run}",
    ]


def main(root):
    tiny_models.build("t5", root / "models" / "t5")
    (root / "home").mkdir(exist_ok=True)
    with Server(root / "home", root / "models") as server:
        test, large_run = score_a_large_set(server)
        spec = {"method": "dpo_mbr", "model": "t5", "source_lang": "en", "target_lang": "de"}
        body = {"spec": spec | {"train": server.upload(TRAIN)}, "grid": {"beta": [0.1, 0.5]}}
        sweep = server.api.post("sweeps/", json=body).json()
        trained_run, last_run = (run["id"] for run in sweep["runs"])
        wait_for(lambda: server.run(last_run)["finished"], 1800)
        add_runs_and_events(root / "home", trained_run, sweep["id"])
        body = {"run": [large_run], "kind": "direct", "segments": 2000}
        evaluation = server.api.post("evaluations/", json=body).json()["id"]
        add_corrections_and_judgements(large_run, evaluation)
        server.api.get(f"evaluations/{evaluation}/findings/")  # so that its page shows the result
        measure(
            server.url,
            server.link,
            paths_to_measure(test, large_run, trained_run, sweep["id"], evaluation),
        )


def measure(url, link, paths):
    with httpx.Client(base_url=url, trust_env=False, timeout=60) as browser:
        browser.get(link)
        for path in paths:
            times = []
            for _ in range(REQUESTS + 1):
                started = time.perf_counter()
                browser.get(path).raise_for_status()
                times.append(1000 * (time.perf_counter() - started))
            median, p95 = np.percentile(times[1:], [50, 95])
            print(
                f"first {times[0]:5.0f}  p50 {median:5.0f}  p95 {p95:5.0f} ms  {path}", flush=True
            )


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        main(Path(folder))
