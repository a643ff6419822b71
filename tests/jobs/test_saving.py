"""Whatever ends a training early, its checkpoint is the one that an undisturbed run of that length leaves."""

import os
import pty
import re
import signal
import subprocess
import time

import numpy as np
import pytest
from safetensors.numpy import load_file

import serial
from namespaces import Network
from process_tree import children, descendants, is_running, is_suspended, parent, wait_until
from processes import PATIENCE, Layout

ALONE = Layout("parameter_server")
RANKS = Layout("horovod", workers=2, launched=True)
RING = Layout("collective_all_reduce", workers=3, flags=("--all_reduce_spec=collective",))
SERVERS = Layout("parameter_server", workers=2, servers=2)
STAGED = Layout("parameter_server", workers=2, servers=1, flags=("--staged_vars",))
ASYNCHRONOUS = Layout("parameter_server", workers=2, servers=1, flags=("--nocross_replica_sync",))
TRAINING = [
    *serial.network_flags(),
    "--num_intra_threads=1",
    "--num_warmup_batches=0",
    "--optimizer=adam",
    "--init_learning_rate=1e-6",
]
ENDLESS = [*TRAINING, "--num_batches=1000000000", "--train_dir=train", "--json=result.json"]
ON_RANKS = ["--device=cpu", "--kernel_choice=fixed", "--variable_update=horovod"]
NOTE_PID = ["sh", "-c", 'echo $$ >"pid$OMPI_COMM_WORLD_RANK"; exec "$@"', "sh"]


@pytest.fixture(autouse=True)
def network(machine):
    serial.write_network(machine.folder, serial.BATCH, hidden=100)  # more than one bucket


def start(machine, layout, *flags):
    job = machine.start_job(layout, [*ENDLESS, *flags])
    for name, process in job.items():
        if not name.startswith("ps"):
            process.wait_for_line("10\timages/sec")
    return job


def start_ranks(machine, launcher, *flags):
    """Returns the launcher, and the ids of the processes that it started."""
    process = machine.start("job", [*ENDLESS, *ON_RANKS, *flags], [*launcher, *NOTE_PID])
    process.wait_for_line("10\timages/sec")
    return process, [int((machine.folder / f"pid{rank}").read_text()) for rank in range(2)]


def saved_state(machine, folder="train"):
    """The newest checkpoint's global step and tensors."""
    step = int(re.search(r'-(\d+)"', (machine.folder / folder / "checkpoint").read_text())[1])
    machine.run_job(ALONE, [*TRAINING, "--num_batches=1", f"--train_dir={folder}", "--save_weights=saved"])
    return step, load_file(machine.folder / "saved")


def undisturbed_state(machine, layout, step):
    rounds, rest = divmod(step, layout.workers if layout.servers else 1)
    assert (rounds >= 10, rest) == (True, 0)
    machine.run_job(layout, [*TRAINING, f"--num_batches={rounds}", "--save_weights=undisturbed"])
    return load_file(machine.folder / "undisturbed")


def assert_saved_whole(machine, layout, folder="train"):
    step, saved = saved_state(machine, folder)
    np.testing.assert_equal(saved, undisturbed_state(machine, layout, step))


def assert_stopped_in_good_order(machine, process):
    assert process.wait() == 1, process.errors
    result = machine.result()
    assert result["partial"]
    assert (machine.folder / f"train/model.ckpt-{result['final_global_step']}.index").exists()


@pytest.mark.parametrize("name", ["HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "XCPU", "ALRM", "PWR"])
def test_each_stop_signal_saves(machine, name):
    process = start(machine, ALONE)["job"]
    process.popen.send_signal(signal.Signals[f"SIG{name}"])
    assert_stopped_in_good_order(machine, process)
    assert f"SIG{name} interrupted" in process.errors


def test_a_hangup_stays_ignored_under_nohup(machine):
    process = machine.start("job", [*ENDLESS, "--device=cpu", "--kernel_choice=fixed"], ["nohup"])
    process.wait_for_line("10\timages/sec")
    process.popen.send_signal(signal.SIGHUP)
    process.popen.send_signal(signal.SIGUSR2)
    assert_stopped_in_good_order(machine, process)
    assert "SIGUSR2 interrupted" in process.errors


@pytest.mark.parametrize("launched", [False, True], ids=["alone", "mpirun"])
def test_a_terminal_that_closes_costs_no_file(machine, launched):
    ours, its = pty.openpty()
    command = [*(machine.mpirun(2) if launched else []), machine.program, *ENDLESS, *ON_RANKS]
    with subprocess.Popen(
        ["setsid", "--ctty", *command], cwd=machine.folder, stdin=its, stdout=its, stderr=its
    ) as process:
        os.close(its)
        with os.fdopen(ours, "rb") as terminal:
            assert any(line.startswith(b"10\t") for line in terminal)
        assert process.wait(PATIENCE) == 1
    assert machine.result()["partial"]
    assert (machine.folder / "train/checkpoint").exists()


@pytest.mark.parametrize(
    ("signals", "saves"),
    [("INT TERM", True), ("USR2 INT TERM", True), ("XCPU XCPU", True), ("INT INT", False)],
)
def test_only_a_repeat_of_a_persons_signal_aborts_the_save(machine, signals, saves):
    job = start(machine, RING)
    chief, other = job["worker 0"], job["worker 1"]
    other.popen.send_signal(signal.SIGSTOP)  # the chief cannot finish its step
    for name in signals.split():
        chief.popen.send_signal(signal.Signals[f"SIG{name}"])
        time.sleep(1.5)
    if saves:
        other.popen.send_signal(signal.SIGCONT)
        assert_stopped_in_good_order(machine, chief)
    else:
        assert chief.wait() == 1
        assert "a second signal" in chief.errors


@pytest.mark.parametrize("reach", ["wrapper", "group", "every_process"])
def test_a_signal_to_mpirun_saves(machine, reach):
    process, pids = start_ranks(machine, machine.mpirun(2))
    (slow_worker,) = children(pids[1])
    os.kill(slow_worker, signal.SIGSTOP)  # as in a step that is much longer than Open MPI's patience
    if reach == "group":
        os.killpg(process.popen.pid, signal.SIGINT)
    else:
        for pid in [process.popen.pid, *(descendants(process.popen.pid) if reach == "every_process" else [])]:
            os.kill(pid, signal.SIGTERM)
    time.sleep(2)
    os.kill(slow_worker, signal.SIGCONT)
    assert_stopped_in_good_order(machine, process)


def test_a_second_ctrl_c_ends_the_ranks_at_once(machine):
    process, pids = start_ranks(machine, machine.mpirun(2))
    everybody = descendants(process.popen.pid)
    os.kill(children(pids[1])[0], signal.SIGSTOP)
    os.killpg(process.popen.pid, signal.SIGINT)
    wait_until(lambda: "Ctrl-C again" in process.errors)
    time.sleep(1.1)
    os.killpg(process.popen.pid, signal.SIGINT)
    assert process.wait() == 1
    assert "a second signal" in process.errors
    wait_until(lambda: not any(map(is_running, everybody)))


def test_killing_the_wrapper_leaves_a_checkpoint_and_no_rank(machine):
    process, _ = start_ranks(machine, machine.mpirun(2))
    everybody = descendants(process.popen.pid)
    process.popen.kill()
    wait_until(lambda: not any(map(is_running, everybody)))
    assert_saved_whole(machine, RANKS)


def test_ctrl_z_suspends_the_ranks(machine):
    process, pids = start_ranks(machine, machine.mpirun(2))
    workers = [children(pid)[0] for pid in pids]
    process.popen.send_signal(signal.SIGTSTP)
    wait_until(lambda: all(map(is_suspended, [process.popen.pid, *workers])))
    process.popen.send_signal(signal.SIGCONT)
    wait_until(lambda: not any(map(is_suspended, workers)))
    process.popen.terminate()
    assert_stopped_in_good_order(machine, process)


def test_mpirun_passes_on_its_input_and_a_plain_exit_status(machine):
    done = subprocess.run(
        [*machine.mpirun(1), "sh"], input="echo heard; exit 7", capture_output=True, text=True, check=False
    )
    assert (done.returncode, done.stdout) == (7, "heard\n")


def test_a_signal_to_the_mpis_own_mpirun_saves(machine):
    own = subprocess.check_output([machine.program, "mpirun"], text=True).strip()
    process, _ = start_ranks(machine, [own, *machine.mpirun(2)[2:]])
    everybody = descendants(process.popen.pid)
    process.popen.terminate()
    wait_until(lambda: not any(map(is_running, everybody)))
    assert_saved_whole(machine, RANKS)


@pytest.mark.parametrize(("rank", "inner"), [(1, False), (1, True), (0, True)])
def test_the_others_save_when_a_rank_is_killed(machine, rank, inner):
    process, pids = start_ranks(machine, machine.mpirun(2))
    os.kill(children(pids[rank])[0] if inner else pids[rank], signal.SIGKILL)
    assert process.wait() == 1
    assert f"rank {rank}" in process.errors
    assert "total images/sec" not in process.output
    assert_saved_whole(machine, RANKS)


@pytest.mark.parametrize("blow", ["ctrl_c", "rank_dies", "host_dies"])
def test_ranks_on_other_hosts_save(machine, blow):
    with Network(2) as hosts:
        launcher = hosts.command(None, [machine.program, "mpirun", *hosts.mpirun_options()])
        process, pids = start_ranks(machine, launcher)
        everybody = descendants(process.popen.pid) + [each for pid in pids for each in children(pid)]
        if blow == "ctrl_c":
            os.killpg(process.popen.pid, signal.SIGINT)
            assert_stopped_in_good_order(machine, process)
        else:
            daemon = parent(pids[1])
            for pid in [*children(pids[1]), *([daemon] if blow == "host_dies" else [])]:
                os.kill(pid, signal.SIGKILL)
            assert process.wait() == 1
        wait_until(lambda: not any(map(is_running, everybody)))
    assert_saved_whole(machine, RANKS)


def test_a_lost_host_fails_any_job(machine):
    script = '[ "$OMPI_COMM_WORLD_RANK" = 0 ] && exec sleep 100; sleep 1; kill -KILL $PPID'
    with Network(2) as hosts:
        arguments = ["mpirun", *hosts.mpirun_options(), "sh", "-c", script]
        assert machine.start("job", arguments, hosts.command(None, [])).wait() == 1


def lose(job, *victims, blow=signal.SIGKILL):
    for victim in victims:
        job.pop(victim).popen.send_signal(blow)
    for process in job.values():
        assert process.wait() == 1, process.errors


@pytest.mark.parametrize(
    ("layout", "victims"),
    [
        (SERVERS, ["worker 1"]),
        (SERVERS, ["worker 0"]),
        (STAGED, ["worker 1"]),
        (RING, ["worker 2"]),
        (RING, ["worker 0"]),
        (RING, ["worker 1", "worker 0"]),
    ],
    ids=["worker", "chief", "staged_worker", "ring_worker", "ring_chief", "ring_chief_and_next"],
)
def test_a_survivor_saves_the_whole_state(machine, layout, victims):
    lose(start(machine, layout), *victims)
    assert len(list((machine.folder / "train").glob("**/*.index"))) == 1
    assert_saved_whole(machine, layout)


def test_a_frozen_chief_that_holds_the_folder_costs_nothing(machine):
    job = start(machine, SERVERS, "--peer_timeout_secs=5")
    lose(job, "worker 0", blow=signal.SIGSTOP)
    assert "--train_dir=train/rescued" in job["worker 1"].errors
    assert_saved_whole(machine, SERVERS, "train/rescued")


def test_a_lost_server_costs_only_its_own_slots(machine):
    job = start(machine, SERVERS)
    lose(job, "ps 1")
    assert "start afresh" in job["worker 0"].errors
    step, saved = saved_state(machine)
    expected = undisturbed_state(machine, SERVERS, step)
    for name in expected:
        # The first variable is so large that the other server gets all the rest.
        if "/Adam" in name and not name.startswith("affine0/weights"):
            expected[name][...] = 0
    np.testing.assert_equal(saved, expected)


def test_asynchronous_servers_hand_their_slots_over(machine):
    job = start(machine, ASYNCHRONOUS)
    lose(job, "worker 1")
    step, saved = saved_state(machine)
    assert step >= 20
    assert all(values.any() for name, values in saved.items() if "/Adam" in name)


def test_the_weights_file_is_written_when_a_peer_is_lost(machine):
    job = machine.start_job(SERVERS, [*TRAINING, "--num_batches=1000000000", "--save_weights=last"])
    job["worker 0"].wait_for_line("10\timages/sec")
    lose(job, "worker 1")
    assert load_file(machine.folder / "last")["affine0/weights/Adam"].any()
