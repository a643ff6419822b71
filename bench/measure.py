"""Runs one contender once, and measures it from outside."""

import contextlib
import os
import re
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

# cnnbench autotunes for about this long in one run, and leaves the other layers to the next.
TUNING_SECONDS = 15
MOST_TUNING_RUNS = 5


@dataclass(frozen=True)
class Command:
    words: list[str]
    variables: dict[str, str]


@dataclass(frozen=True)
class Measurement:
    images_per_sec: float
    peak_memory_bytes: int
    startup_seconds: float
    version: str


@dataclass(frozen=True)
class Failure:
    reason: str
    last_output: str


Outcome = Measurement | Failure


def environment_for(command: Command) -> dict[str, str]:
    # Inherited malloc settings would erase the difference between the default and the tuned contenders, and
    # thread settings would hold back some contenders and not others.
    unfair = ("MALLOC_", "OMP_", "MKL_", "KMP_", "GOMP_", "TF_NUM_")
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(unfair)}
    return inherited | command.variables


def kill_group(leader: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(leader, signal.SIGKILL)


def read_timed_lines(stream: Iterable[str], launch: float) -> list[tuple[float, str]]:
    return [(time.monotonic() - launch, line.rstrip()) for line in stream]


def interpret(lines: list[tuple[float, str]], peak_memory_bytes: int) -> Measurement | str:
    """Reads the original's output format, which every contender prints. A string says what is missing."""
    text = "\n".join(line for _, line in lines)
    startup = next((seconds for seconds, line in lines if line == "Running warm up"), None)
    if startup is None:
        return "printed no 'Running warm up' line"
    total = re.search(r"^total images/sec: (\d+\.\d+)$", text, re.MULTILINE)
    if total is None or float(total[1]) == 0:
        return "printed no 'total images/sec' above zero"
    version = re.search(r"^(cnnbench|PyTorch|TensorFlow|ONNX Runtime|OpenVINO):?\s+(.+)$", text, re.MULTILINE)
    return Measurement(
        images_per_sec=float(total[1]),
        peak_memory_bytes=peak_memory_bytes,
        startup_seconds=startup,
        version=" ".join(version.groups()) if version else "unknown",
    )


def measure(command: Command, timeout_seconds: float) -> Outcome:
    with tempfile.TemporaryFile("w+", errors="replace") as errors:
        launch = time.monotonic()
        try:
            process = subprocess.Popen(
                command.words,
                env=environment_for(command),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=errors,
                errors="replace",
                process_group=0,
            )
        except OSError as error:
            return Failure(f"did not start: {error}", "")
        watchdog = threading.Timer(timeout_seconds, kill_group, [process.pid])
        watchdog.start()
        with process:
            try:
                lines = read_timed_lines(process.stdout or [], launch)
                _, status, usage = os.wait4(process.pid, 0)
                process.returncode = os.waitstatus_to_exitcode(status)
            finally:
                watchdog.cancel()
                # Leftover workers, or the contender itself after Ctrl-C, would slow whatever runs next.
                kill_group(process.pid)

        if process.returncode == 0:
            outcome = interpret(lines, peak_memory_bytes=usage.ru_maxrss * 1024)
        elif time.monotonic() - launch >= timeout_seconds:
            outcome = f"did not finish in {timeout_seconds} s; raise --timeout"
        elif process.returncode < 0:
            outcome = f"was ended by signal {-process.returncode} ({signal.strsignal(-process.returncode)})"
        else:
            outcome = f"exited with status {process.returncode}"
        if isinstance(outcome, Measurement):
            return outcome
        errors.seek(0)
        output = errors.read().splitlines() or [line for _, line in lines]
        return Failure(outcome, "\n".join(output[-15:]))


def autotune(run_one_step: Callable[[], Outcome]) -> None:
    """Runs cnnbench until it has chosen all its kernels. A failure here will show again in the rounds."""
    for _ in range(MOST_TUNING_RUNS):
        outcome = run_one_step()
        if isinstance(outcome, Failure) or outcome.startup_seconds < TUNING_SECONDS:
            return


def turns(contenders: int, round_index: int) -> list[int]:
    """Each round starts one contender further on, so that a drift in the machine's speed favours nobody."""
    return [(round_index + turn) % contenders for turn in range(contenders)]
