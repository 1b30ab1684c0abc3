"""What the web process imports, and the wheel in a new environment."""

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


def test_the_installed_wheel_sets_up_comet_runs_a_job_and_serves_static_files(
    tmp_path, model_dir, tiny, monkeypatch
):
    monkeypatch.delenv("PYTHONPATH", raising=False)  # it could put the checkout before the wheel
    tiny("t5")
    tiny("xcomet")
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path],
        cwd=ROOT,
        check=True,
    )
    environment = tmp_path / "venv"
    venv.create(environment, symlinks=True)
    [packages] = environment.glob("lib/*/site-packages")
    install = ["-m", "pip", "--python", environment / "bin/python", "install"]
    install += ["-q", "--no-deps", "--no-index"]
    subprocess.run([sys.executable, *install, *tmp_path.glob("*.whl")], check=True)
    # Reuse the current environment's packages, except COMET, which the first start installs. Their
    # .pth files are not read, so the checkout is not on the path.
    dependencies = tmp_path / "dependencies"
    dependencies.mkdir()
    for package in Path(sysconfig.get_path("purelib")).iterdir():
        if "comet" not in package.name:
            (dependencies / package.name).symlink_to(package)
    (packages / "dependencies.pth").write_text(str(dependencies))
    errata = environment / "bin/errata"

    # A COMET wheel with the wrong hash is refused, and `errata setup` writes no state.
    altered = tmp_path / "altered"
    altered.mkdir()
    shutil.copy(*tmp_path.glob("*.whl"), altered / "unbabel_comet-2.2.7-py3-none-any.whl")
    variables = os.environ | {"ERRATA_HOME": str(tmp_path / "home")}
    setup = subprocess.run([errata, "setup", "--from", altered], env=variables, capture_output=True)
    assert (setup.returncode, list(packages.glob("comet"))) == (1, [])
    assert b"DO NOT MATCH THE HASHES" in setup.stderr

    (tmp_path / "home").mkdir()
    with Server(tmp_path / "home", model_dir, [errata]) as server:
        assert str(packages) in server.command("shell", "-v0", "-c", "import mtcore; print(mtcore)")
        assert (packages / "comet").exists()
        assert subprocess.run([errata, "setup", "--from", altered]).returncode == 0
        reward = {"reward": {"metric": "xcomet"}, "metric_options": {"xcomet": {"model": "xcomet"}}}
        run = server.wait_until_ended(server.launch(method="ppo", max_steps=2, **reward))
        assert (run["status"], run["error"]) == ("succeeded", "")
        with httpx.Client(base_url=server.url, follow_redirects=True, trust_env=False) as browser:
            assert "A run" in browser.get(server.link).text
            for name in (
                "errata.css",
                "vendor/uplot/uPlot.iife.min.js",
                "django_htmx/htmx-2.min.js",
            ):
                assert browser.get(f"/static/{name}").status_code == 200
