import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data_dir():
    folder = os.environ.get("KERNELOPT_DATA")
    if not folder:
        pytest.skip("set KERNELOPT_DATA to the folder of public data")
    return Path(folder)
