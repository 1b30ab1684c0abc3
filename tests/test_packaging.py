import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import httpx

from tests.support.server import Server

ROOT = Path(__file__).parents[1]


def test_neither_the_web_process_nor_a_worker_loads_torch():
    code = (
        "import sys, webapp.asgi, jobs.tasks; print({'torch', 'transformers'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True) == "set()\n"


def test_the_wheel_installs_comet_runs_a_job_and_serves_its_styles_away_from_the_checkout(
    tmp_path, model_dir, tiny
):
    tiny("t5"), tiny("xcomet")
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path],
        cwd=ROOT,
        check=True,
    )
    environment = tmp_path / "venv"
    venv.create(environment, symlinks=True)
    # It borrows our dependencies. Their own .pth files are not read, so the checkout is not.
    [packages] = environment.glob("lib/*/site-packages")
    install = [
        "-m",
        "pip",
        "--python",
        environment / "bin/python",
        "install",
        "-q",
        "--no-deps",
        "--no-index",
    ]
    subprocess.run([sys.executable, *install, *tmp_path.glob("*.whl")], check=True)
    borrowed = tmp_path / "dependencies"  # all but COMET, which the first start installs
    borrowed.mkdir()
    for package in Path(sysconfig.get_path("purelib")).iterdir():
        if "comet" not in package.name:
            (borrowed / package.name).symlink_to(package)
    (packages / "dependencies.pth").write_text(str(borrowed))
    errata = environment / "bin/errata"

    # A wheel with another hash is refused, and `errata setup` writes no state.
    altered = tmp_path / "altered"
    altered.mkdir()
    shutil.copy(*tmp_path.glob("*.whl"), altered / "unbabel_comet-2.2.7-py3-none-any.whl")
    own = os.environ | {"ERRATA_HOME": str(tmp_path / "home")}
    done = subprocess.run([errata, "setup", "--from", altered], env=own, capture_output=True)
    assert (done.returncode, list(packages.glob("comet"))) == (1, [])
    assert b"DO NOT MATCH THE HASHES" in done.stderr

    (tmp_path / "home").mkdir()
    with Server(tmp_path / "home", model_dir, [errata]) as server:
        assert str(packages) in server.command("shell", "-v0", "-c", "import mtcore; print(mtcore)")
        assert (packages / "comet").exists()
        assert subprocess.run([errata, "setup", "--from", altered]).returncode == 0
        reward = {"reward": {"metric": "xcomet"}, "metric_options": {"xcomet": {"model": "xcomet"}}}
        run = server.ended(server.launch(method="ppo", max_steps=2, **reward))
        assert (run["status"], run["error"]) == ("succeeded", "")
        with httpx.Client(base_url=server.url, follow_redirects=True, trust_env=False) as browser:
            assert "A run" in browser.get(server.link).text
            for name in (
                "errata.css",
                "vendor/uplot/uPlot.iife.min.js",
                "django_htmx/htmx-2.min.js",
            ):
                assert browser.get(f"/static/{name}").status_code == 200
