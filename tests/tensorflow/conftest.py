import json
import os
import subprocess
from pathlib import Path

import pytest

LAUNCHER = Path(__file__).parents[2] / "cnnbench"


@pytest.fixture
def cnnbench(tmp_path, monkeypatch):
    """Runs CIFAR-10's trivial model in an empty working folder, and returns the result file."""
    program = Path(os.environ.get("CNNBENCH", LAUNCHER)).absolute()
    monkeypatch.chdir(tmp_path)

    def run(flags):
        common = "--device=cpu --data_format=NHWC --data_name=cifar10 --batch_size=4 --num_warmup_batches=0"
        subprocess.run(
            [program, "--json=result.json", "--kernel_choice=fixed", *common.split(), *flags.split()],
            check=True,
        )
        return json.loads(Path("result.json").read_text())

    return run
