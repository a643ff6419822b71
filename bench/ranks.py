"""Two data-parallel ranks of one core each: cnnbench's over MPI, and PyTorch's over Gloo."""

import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from commands import TUNED_MALLOC
from measure import Command, Failure, Outcome, measure
from provision import SetupError

TIMEOUT_SECONDS = 3600


def two_cpus() -> list[int]:
    cpus = sorted(os.sched_getaffinity(0))[:2]
    if len(cpus) < 2:
        raise SetupError("Two ranks need a CPU each, but this process may use only one.")
    return cpus


def run_together(commands: list[Command]) -> list[Outcome]:
    with ThreadPoolExecutor(len(commands)) as pool:
        return list(pool.map(lambda command: measure(command, TIMEOUT_SECONDS), commands))


def run_mpi_ranks(cnnbench: str, flags: list[str]) -> Outcome:
    binding = ["taskset", "-c", ",".join(map(str, two_cpus()))]
    mpirun = [cnnbench, "mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-np", "2"]
    rank = [cnnbench, *flags, "--device=cpu", "--variable_update=horovod"]
    return measure(Command([*binding, *mpirun, *rank], {}), TIMEOUT_SECONDS)


def run_ddp_ranks(python: str, flags: list[str]) -> Outcome:
    """The outcome of the slower rank, or of one that failed."""
    variables = {**TUNED_MALLOC, "GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
    with tempfile.TemporaryDirectory() as folder:
        script = Path(__file__).with_name("pytorch_ddp_peer.py")
        peer = [python, str(script), *flags, "--ranks=2", f"--meeting_file={folder}/meeting"]
        outcomes = run_together(
            [
                Command(["taskset", "-c", str(cpu), *peer, f"--rank={rank}"], variables)
                for rank, cpu in enumerate(two_cpus())
            ]
        )
    return min(outcomes, key=lambda outcome: 0 if isinstance(outcome, Failure) else outcome.images_per_sec)
