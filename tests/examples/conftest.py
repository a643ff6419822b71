import os
from pathlib import Path

import pytest

from processes import Machine


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """A machine with cnnbench on its PATH, where the examples look for it. Its program is `env`."""
    program = Path(os.environ.get("CNNBENCH", Path(__file__).parents[2] / "cnnbench")).absolute()
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/cnnbench").symlink_to(program)
    monkeypatch.delenv("CNNBENCH", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    machine = Machine("env", tmp_path)
    yield machine
    machine.stop_all()
