"""Settings and fixtures that all tests share."""

import gc
import os
from functools import cache
from pathlib import Path

import pytest
from hypothesis import settings

pytest_plugins = ["tests.support.launching"]

settings.register_profile("quick", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("quick")
# The models here are tiny, and gain nothing from a second thread.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")


def pytest_collection_finish():
    gc.freeze()  # or each full collection would visit all of torch's and transformers' objects


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.skipped and os.environ.get("ERRATA_NO_SKIPS"):
        report.outcome, report.longrepr = (
            "failed",
            f"may not be skipped here: {report.longrepr[-1]}",
        )
    return report


@pytest.fixture(scope="session")
def test_data():
    folder = os.environ.get("ERRATA_TEST_DATA")
    if not folder:
        pytest.skip("ERRATA_TEST_DATA does not name the folder of public test data")
    return Path(folder)


@pytest.fixture(scope="session")
def server(tmp_path_factory, model_dir):
    """`errata serve`, with real Redis and real workers. A test can simulate a full disk in it."""
    from tests.support.server import Server

    folders = [str(Path(__file__).parent / "support" / "full_disk"), os.environ.get("PYTHONPATH")]
    python_path = os.pathsep.join(filter(None, folders))
    with Server(tmp_path_factory.mktemp("home"), model_dir, PYTHONPATH=python_path) as running:
        yield running


@pytest.fixture(scope="session")
def postgres():
    from tests.support.postgres import Postgres, postgres_bin_dir

    if not postgres_bin_dir():
        pytest.skip("PostgreSQL's server is not installed")
    with Postgres() as cluster:
        yield cluster


@pytest.fixture
def user(django_user_model):
    return django_user_model.objects.create_user("owner")


@pytest.fixture
def stored(user, tiny, model_dir, settings, tmp_path):
    """Makes datasets and runs in this process, where nothing takes them from the queue."""
    from tests.support.stored import Stored

    settings.ERRATA_HOME, settings.MODEL_DIRS = tmp_path / "home", [model_dir]
    settings.ERRATA_HOME.mkdir(exist_ok=True)
    return Stored(user, tiny)


@pytest.fixture(scope="session")
def model_dir(tmp_path_factory):
    return tmp_path_factory.mktemp("models")


@pytest.fixture(scope="session")
def tiny(model_dir):
    """From a model family or a neural metric to a folder with a tiny checkpoint of it."""

    @cache
    def folder_of(name):
        from tests.support import tiny_metrics, tiny_models

        if name in tiny_models.BUILDERS:
            tiny_models.build(name, model_dir / name)
        else:
            tiny_metrics.BUILDERS[name](model_dir / name)
        return model_dir / name

    return folder_of
