import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def program():
    """The path of cnnbench."""
    return Path(os.environ.get("CNNBENCH", Path(__file__).parents[2] / "cnnbench")).absolute()
