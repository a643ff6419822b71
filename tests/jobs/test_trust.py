"""What a job does when its processes differ, stay away, die, freeze or are interrupted."""

import os
import signal
import time
from pathlib import Path

import pytest

import serial
from process_tree import is_running
from processes import Layout

SERVERS = Layout("parameter_server", workers=2, servers=1)
CONTROLLED = Layout("distributed_all_reduce", workers=2, flags=("--all_reduce_spec=xring",))
ASYNCHRONOUS = Layout("parameter_server", workers=2, servers=1, flags=("--nocross_replica_sync",))
IDLE_SERVER = Layout("parameter_server", servers=1, flags=("--forward_only",))
ENDLESS = [
    *serial.network_flags(),
    "--num_batches=1000000000",
    "--display_every=1000",
    "--init_learning_rate=0",
]
PEER_TIMEOUT = 3
GRACE = 10
CORES = [
    Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list").read_text()
    for cpu in os.sched_getaffinity(0)
]


@pytest.fixture(autouse=True)
def network(machine):
    serial.write_network(machine.folder, serial.BATCH)


def start_endless(machine, layout, *flags):
    job = machine.start_job(layout, [*ENDLESS, *flags])
    job.get("controller", job.get("worker 0", job.get("job"))).wait_for_line("1\timages/sec")
    return job


@pytest.mark.parametrize(
    ("flag", "words"),
    [
        ("--batch_size=5", "--batch_size is 5 and not 3"),
        ("--model=trivial", "--model is trivial and not"),
        (
            "--variable_update=distributed_replicated",
            "--variable_update is distributed_replicated and not parameter_server",
        ),
        ("--forward_only", "the mode is forward only and not training"),
    ],
)
def test_every_process_names_the_difference(machine, flag, words):
    for process in machine.start_job(SERVERS, ENDLESS, own_flags={"worker 1": [flag]}).values():
        assert process.wait() == 1
        assert "worker 1 (127.0.0.1:" in process.errors
        assert words in process.errors
        assert "total images/sec" not in process.output


def test_a_controller_may_not_ask_for_files_that_the_chief_will_not_write(machine):
    job = machine.start_job(CONTROLLED, ENDLESS, own_flags={"controller": ["--train_dir=train"]})
    assert job["controller"].wait() == 1
    assert "--train_dir is train and not unset" in job["controller"].errors


@pytest.mark.parametrize(
    ("layout", "absent"), [(SERVERS, "ps 0"), (SERVERS, "worker 0"), (CONTROLLED, "controller")]
)
def test_a_process_that_never_comes_is_named(machine, layout, absent):
    for process in machine.start_job(
        layout, [*ENDLESS, "--startup_timeout_secs=3"], absent=[absent]
    ).values():
        assert process.wait() == 1
        assert absent in process.errors.splitlines()[-1]


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
@pytest.mark.parametrize(
    ("layout", "victim"),
    [
        (SERVERS, "worker 0"),
        (SERVERS, "ps 0"),
        (ASYNCHRONOUS, "worker 1"),
        (CONTROLLED, "worker 1"),
        (CONTROLLED, "controller"),
        (IDLE_SERVER, "ps 0"),
    ],
    ids=["chief", "server", "asynchronous_worker", "summing_worker", "controller", "idle_server"],
)
def test_the_loss_of_a_process_ends_the_others_in_time(machine, layout, victim, blow):
    job = start_endless(machine, layout, f"--peer_timeout_secs={PEER_TIMEOUT}")
    job.pop(victim).popen.send_signal(blow)
    struck = time.monotonic()
    for process in job.values():
        assert process.wait() == 1
        assert victim in process.errors.splitlines()[-1]
        assert "total images/sec" not in process.output
    assert time.monotonic() - struck < PEER_TIMEOUT + GRACE


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_the_loss_of_a_rank_ends_the_launched_job(machine, blow):
    wrapper = ["sh", "-c", 'echo $$ >"pid$OMPI_COMM_WORLD_RANK"; exec "$@"', "sh"]
    flags = [*ENDLESS, "--device=cpu", "--variable_update=horovod", f"--peer_timeout_secs={PEER_TIMEOUT}"]
    launcher = machine.start("job", [*flags, "--kernel_choice=fixed"], [*machine.mpirun(2), *wrapper])
    launcher.wait_for_line("1\timages/sec")
    pids = [int((machine.folder / f"pid{rank}").read_text()) for rank in range(2)]
    os.kill(pids[1], blow)
    assert launcher.wait() == 1
    assert "rank 1" in launcher.errors
    assert "total images/sec" not in launcher.output
    deadline = time.monotonic() + GRACE
    while any(is_running(pid) for pid in pids):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_worker_with_bad_data_tells_the_others_why(machine):
    flags = [*ENDLESS, "--load_batch=nowhere.safetensors"]
    serial.write_network(machine.folder, 2 * serial.BATCH)
    for process in machine.start_job(
        SERVERS, flags, own_flags={"worker 0": ["--load_batch=batch.safetensors"]}
    ).values():
        assert process.wait() == 1
        assert "nowhere.safetensors" in process.errors


@pytest.mark.parametrize(
    ("layout", "target"),
    [(SERVERS, "worker 1"), (SERVERS, "ps 0"), (ASYNCHRONOUS, "worker 1"), (CONTROLLED, "controller")],
)
def test_a_signal_to_any_process_stops_all_with_a_checkpoint(machine, layout, target):
    job = start_endless(machine, layout, "--train_dir=train", "--json=result.json")
    job[target].popen.send_signal(signal.SIGTERM)
    for process in job.values():
        assert process.wait() == (0 if process.name.startswith("ps") else 1), process.errors
    result = machine.result()
    assert result["partial"]
    assert (machine.folder / f"train/model.ckpt-{result['final_global_step']}.index").exists()


def test_a_signal_ends_the_wait_for_the_others(machine):
    (lone,) = machine.start_job(SERVERS, ENDLESS, absent=["worker 1", "ps 0"]).values()
    lone.wait_for_line("=====")
    lone.popen.send_signal(signal.SIGINT)
    assert lone.wait() == 1
    assert "SIGINT" in lone.errors


def test_ranks_that_a_mode_does_not_connect_are_told_so(machine):
    job = machine.run_job(
        Layout("replicated", workers=2, launched=True), [*serial.network_flags(), "--num_batches=1"]
    )
    assert "does not connect them" in job["job"].errors


@pytest.mark.skipif(len(set(CORES)) < 2, reason="needs two cores")
def test_a_rank_bound_to_one_core_is_told_so(machine):
    flags = [*serial.network_flags(), "--device=cpu", "--variable_update=horovod", "--num_batches=1"]
    for binding, warned in ("core", True), ("none", False):
        process = machine.start(
            "job", flags, [machine.program, "mpirun", "--allow-run-as-root", "--bind-to", binding, "-np", "1"]
        )
        assert process.wait() == 0, process.errors
        assert ("bound this rank to one core" in process.errors) == warned
