import os
import signal
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from runs import wait_for_first_step

BURN_IN = "--model=resnet20 --load_batch=batch --burn_in --run_seconds=60"


def warning_codes(result):
    return [warning["code"] for warning in result["warnings"]]


def test_a_run_lasts_for_the_time_or_the_steps_whichever_is_less(runs):
    result = runs.run("--run_seconds=0.3").result
    seconds = result["steps"]["seconds"]
    assert sum(seconds[:-1]) < 0.3 <= sum(seconds)
    assert (result["stopped_by"], result["partial"]) == ("seconds", False)
    result = runs.run("--run_seconds=100 --num_batches=3").result
    assert (result["stopped_by"], len(result["steps"]["seconds"])) == ("steps", 3)


def test_a_run_ends_when_its_interval_is_narrow_or_says_that_it_is_not(runs):
    result = runs.run("--stop_at_interval_percent=80").result
    assert result["stopped_by"] == "interval"
    assert "interval_not_reached" not in warning_codes(result)
    assert result["interval"]["relative_half_width"] <= 0.8
    result = runs.run("--stop_at_interval_percent=1e-6 --run_seconds=0.2").result
    assert "interval_not_reached" in warning_codes(result)


@pytest.mark.parametrize(
    "flags",
    [
        "--optimizer=adam --gradient_accumulation_steps=2",
        "--num_gpus=2 --variable_update=parameter_server",
        "--num_gpus=2 --variable_update=replicated --variable_consistency=relaxed",
    ],
)
def test_burn_in_and_the_profile_leave_the_training_as_it_is(runs, flags):
    Path("net.txt").write_text("conv 8 3\nbatch_norm\nrelu\ndense 32\ndropout keep=0.5\ndense classes\n")

    def train(more):
        result = runs.run(
            f"{flags} {more} --model=net.txt --num_batches=4 --save_weights=w --save_batch=b"
        ).result
        return result, (result["steps"]["loss"], Path("w").read_bytes(), Path("b").read_bytes())

    result, trained = train("--burn_in --burn_in_check_every=1 --profile")
    assert (result["burn_in"]["passed"], result["burn_in"]["checks"]) == (True, 5)
    assert trained == train("")[1]


def test_checks_are_left_out_of_the_time(runs):
    result = runs.run("--model=resnet20 --num_batches=40 --burn_in --burn_in_check_every=1").result
    between_steps = result["timed_seconds"] - sum(result["steps"]["seconds"])
    assert between_steps < 39 * result["latency_seconds"]["min"] / 2  # a check takes longer than a step


def flip_a_bit_in_each_copy(process, marker):
    """Of the marker's first float, in the stopped process's own memory."""
    process.send_signal(signal.SIGSTOP)
    os.waitpid(process.pid, os.WUNTRACED)
    try:
        memory = Path(f"/proc/{process.pid}/mem").open("r+b", buffering=0)  # noqa: SIM115
    except PermissionError:
        pytest.skip("this system keeps a process from its child's memory")
    with memory:
        for line in Path(f"/proc/{process.pid}/maps").read_text().splitlines():
            begin, end = (int(address, 16) for address in line.split()[0].split("-"))
            if line.split()[1] == "rw-p" and end - begin < 1 << 30:  # a sanitizer's shadow takes terabytes
                contents, at = os.pread(memory.fileno(), end - begin, begin), -1
                while (at := contents.find(marker, at + 1)) >= 0:
                    os.pwrite(memory.fileno(), bytes([marker[2] ^ 1]), begin + at + 2)
    process.send_signal(signal.SIGCONT)


def write_batch():
    """Returns the first bytes of the second replica's images."""
    images = np.random.default_rng(1).normal(size=(8, 32, 32, 3)).astype(np.float32)
    save_file({"images": images, "labels": np.arange(8, dtype=np.int32)}, "batch")
    return images[4].tobytes()[:32]


def test_burn_in_catches_a_flipped_bit_and_names_the_replica(runs):
    marker = write_batch()
    process = runs.start(BURN_IN, "--num_gpus=2")
    wait_for_first_step(process)
    flip_a_bit_in_each_copy(process, marker)

    run = runs.finish(process, status=1)
    assert "error: " in run.errors
    assert (run.result["stopped_by"], run.result["burn_in"]["passed"]) == ("checksum", False)
    assert [mismatch["replica"] for mismatch in run.result["burn_in"]["mismatches"]] == [1]
    assert "checksum_changed" in warning_codes(run.result)


def test_the_last_check_of_another_worker_fails_the_chiefs_burn_in(runs):
    marker = write_batch()
    chief, other = runs.start_workers(f"{BURN_IN} --burn_in_check_every=1000000 --run_seconds=3")
    wait_for_first_step(other)
    flip_a_bit_in_each_copy(other, marker)

    assert not runs.finish(chief, status=1).result["burn_in"]["passed"]


def test_a_flipped_bit_in_another_worker_fails_the_chiefs_burn_in(runs):
    marker = write_batch()
    chief, other = runs.start_workers(BURN_IN)
    wait_for_first_step(other)
    flip_a_bit_in_each_copy(other, marker)

    result = runs.finish(chief, status=1).result
    assert (result["stopped_by"], result["burn_in"]["passed"]) == ("checksum", False)
    assert "the fixed step of worker 1" in other.communicate()[1]
    assert other.returncode == 1
