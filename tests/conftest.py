import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def test_data():
    folder = os.environ.get("ERRATA_TEST_DATA")
    if not folder:
        pytest.skip("ERRATA_TEST_DATA does not name the folder of public test data")
    return Path(folder)
