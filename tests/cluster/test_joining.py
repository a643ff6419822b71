"""Who gets into a job, and what the others learn. Every host is a namespace of the test's own."""

import contextlib
import ctypes
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from namespaces import Network
from test_all_reduce_benchmark import PATIENCE, SMALL, ended, start_workers

TOKEN = "5f1d7c09b3e84a26d0c9f47a1e6b8235"
OTHER_TOKEN = "c47e0a91d5b2386f0e7d14a9c3f5b860"
HOSTS = "10.77.0.1:2222,10.77.0.2:2222"

# Waits for the first worker's port, and leaves a connection to it in `link`.
CONNECT = """
import socket, ssl, sys, time
while True:
    try:
        link = socket.create_connection(("10.77.0.1", 2222))
        break
    except ConnectionRefusedError:
        time.sleep(0.05)
"""


def worker(cnnbench, task, *flags, hosts=HOSTS):
    return [
        cnnbench,
        "all_reduce_benchmark",
        "pairs",
        f"--worker_hosts={hosts}",
        f"--task_index={task}",
        *flags,
    ]


def dry_run(cnnbench, *flags, **variables):
    words = [cnnbench, "--dry_run", *flags]
    return subprocess.run(
        words, env={**os.environ, **variables}, capture_output=True, text=True, timeout=PATIENCE, check=False
    )


def test_the_right_lists_do_not_admit_a_process_without_the_address(cnnbench):
    # The first host's loopback is not the second's, so the second can listen there without holding it.
    hosts = "10.77.0.1:2222,127.0.0.1:2223"
    with Network(2) as network:
        first = network.start(0, worker(cnnbench, 0, hosts=hosts))
        right, wrong = (
            ended(network.start(1, worker(cnnbench, 1, hosts=lists)))
            for lists in (hosts, f"{hosts},10.77.0.9:1")
        )
        assert (right.returncode, wrong.returncode) == (1, 1)
        assert "It tells a stranger no more" in right.stderr
        assert right.stderr.splitlines()[-1] == wrong.stderr.splitlines()[-1]
        assert ended(network.start(0, worker(cnnbench, 1, hosts=hosts))).returncode == 0
        assert ended(first).returncode == 0


def test_a_member_does_not_vouch_for_another_caller(cnnbench):
    # The real second worker is alive, but waits for a first at another port.
    hosts = "10.77.0.1:2222,127.0.0.1:2223"
    with Network(2) as network:
        real = network.start(0, worker(cnnbench, 1, hosts="10.77.0.1:2221,127.0.0.1:2223"))
        first = network.start(0, worker(cnnbench, 0, hosts=hosts))
        assert "waiting for worker 0" in real.stderr.readline()
        assert (
            "It tells a stranger no more" in ended(network.start(1, worker(cnnbench, 1, hosts=hosts))).stderr
        )
        assert (first.poll(), real.poll()) == (None, None)


def start_all_reduce_job(network, cnnbench, folder, controller_host):
    """Its two workers, and its controller beside the first."""
    (folder / "net.txt").write_text("image_side 8\nbatch_size 2\nconv 4 3\nrelu\ndense 10\n")
    job = [cnnbench, "--device=cpu", "--engine=reference", f"--model={folder}/net.txt", "--num_batches=2"]
    job += ["--init_learning_rate=1e-6", "--variable_update=distributed_all_reduce"]
    job += ["--all_reduce_spec=xring", f"--worker_hosts={HOSTS}", f"--controller_host={controller_host}"]
    workers = [network.start(task, [*job, "--job_name=worker", f"--task_index={task}"]) for task in (0, 1)]
    return [*workers, network.start(0, [*job, "--job_name=controller"])]


@pytest.mark.parametrize("controller_host", ["10.77.0.1", "10.77.0.1:2222"])
def test_a_controller_needs_no_port_of_its_own(cnnbench, tmp_path, controller_host):
    with Network(2) as network:
        ends = [ended(each) for each in start_all_reduce_job(network, cnnbench, tmp_path, controller_host)]
    assert [end.returncode for end in ends] == [0, 0, 0]
    assert "total images/sec" in ends[2].stdout


def test_a_controller_at_localhost_is_told_why_other_machines_refuse_it(cnnbench, tmp_path):
    with Network(2) as network:
        controller = ended(start_all_reduce_job(network, cnnbench, tmp_path, "localhost:6000")[2])
    assert controller.returncode == 1
    assert "other machines cannot reach this process as localhost" in controller.stderr


def test_idle_connections_do_not_keep_a_member_out(cnnbench):
    crowd = CONNECT + "links = [socket.create_connection(link.getpeername()) for _ in range(300)]\n"
    with Network(2) as network:
        first = network.start(0, worker(cnnbench, 0))
        strangers = network.start(None, [sys.executable, "-uc", crowd + "print('in')\ntime.sleep(1000)"])
        assert strangers.stdout.readline() == "in\n"
        assert ended(network.start(1, worker(cnnbench, 1))).returncode == 0
        assert ended(first).returncode == 0


def test_a_token_gives_tls_and_admits_only_those_who_know_it(cnnbench, tmp_path):
    (tmp_path / "token").write_bytes(f"\ufeff{TOKEN}\r\n".encode())
    without_certificate = f"""{CONNECT}
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
tls.set_alpn_protocols(["h2"])
link = tls.wrap_socket(link)
try:
    print(link.version(), len(link.recv(1)))
except OSError:
    print("TLSv1.3 0")
"""
    with Network(2) as network:
        first = network.start(
            0, worker(cnnbench, 0, f"--json={tmp_path}/pairs.json"), CNNBENCH_JOB_TOKEN=TOKEN
        )
        # A server that accepted the connection would send its HTTP/2 settings.
        assert ended(network.start(1, [sys.executable, "-c", without_certificate])).stdout == "TLSv1.3 0\n"
        other = ended(network.start(1, worker(cnnbench, 1), CNNBENCH_JOB_TOKEN=OTHER_TOKEN))
        assert other.returncode == 1
        assert "has another token than worker 0" in other.stderr
        plain = ended(network.start(1, worker(cnnbench, 1, "--startup_timeout_secs=4")))
        assert "only one of the two had a CNNBENCH_JOB_TOKEN" in plain.stderr
        ends = [
            ended(network.start(1, worker(cnnbench, 1, f"--job_token_file={tmp_path}/token"))),
            ended(first),
        ]
    assert [end.returncode for end in ends] == [0, 0]
    result = (tmp_path / "pairs.json").read_text()
    assert json.loads(result)["transport"].endswith("(TLS)")
    assert TOKEN not in result + "".join(end.stdout + end.stderr for end in ends)


def test_a_member_with_a_token_never_falls_back_to_plain_tcp(cnnbench):
    with Network(2) as network:
        first = network.start(0, worker(cnnbench, 0))
        assert ended(network.start(1, [sys.executable, "-c", CONNECT])).returncode == 0
        second = ended(
            network.start(1, worker(cnnbench, 1, "--startup_timeout_secs=4"), CNNBENCH_JOB_TOKEN=TOKEN)
        )
        assert "only one of the two had a CNNBENCH_JOB_TOKEN" in second.stderr
        assert (second.returncode, first.poll()) == (1, None)


@pytest.mark.parametrize("token", ["", "hunter2", "password" * 8, "0123456789abcdef" * 2, "z" * 64])
def test_a_weak_token_is_refused_and_not_shown(cnnbench, token):
    job = ["--job_name=worker", "--worker_hosts=localhost:1", "--ps_hosts=localhost:2"]
    done = dry_run(cnnbench, *job, CNNBENCH_JOB_TOKEN=token)
    assert done.returncode == 2
    assert "openssl rand" in done.stderr
    assert not token or token not in done.stderr


def user_timeouts_of(process):
    """TCP_USER_TIMEOUT of each of its connections, in milliseconds."""
    call, pidfd_open, pidfd_getfd = ctypes.CDLL(None).syscall, 434, 438
    timeouts = []
    with contextlib.ExitStack() as stack:
        handle = call(pidfd_open, process.pid, 0)
        stack.callback(os.close, handle)
        for entry in Path(f"/proc/{process.pid}/fd").iterdir():
            with contextlib.suppress(OSError):  # it has just been closed, or is no connection
                if str(entry.readlink()).startswith("socket:"):
                    copy = call(pidfd_getfd, handle, int(entry.name), 0)
                    if copy >= 0:
                        link = stack.enter_context(socket.socket(fileno=copy))
                        link.getpeername()
                        timeouts.append(link.getsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT))
    return timeouts or pytest.skip("needs the right to copy another process's descriptors")


def test_the_kernel_leaves_a_silent_connection_to_peer_timeout_secs(cnnbench):
    flags = [*SMALL, "--num_batches=100000000", "--display_every=1000000", "--peer_timeout_secs=7200"]
    with Network(2) as network:
        workers = start_workers(network, cnnbench, flags)
        assert os.read(workers[1].stdout.fileno(), 1)  # it prints once both have met
        for process in workers:
            assert min(user_timeouts_of(process)) > 7_200_000


GLOO = {"HOROVOD_SIZE": "2", "HOROVOD_RANK": "0", "HOROVOD_LOCAL_SIZE": "2", "HOROVOD_LOCAL_RANK": "0"}
PALS = {"PALS_RANKID": "0", "PALS_LOCAL_RANKID": "0", "PALS_LOCAL_SIZE": "2"}


@pytest.mark.parametrize(("variables", "name"), [(GLOO, "horovodrun"), (PALS, "PALS")])
def test_a_rank_that_would_run_alone_stops(cnnbench, variables, name):
    done = dry_run(cnnbench, "--variable_update=horovod", **variables)
    assert (done.returncode, done.stdout) == (2, "")
    assert name in done.stderr


def with_tf_config(cnnbench, task, **cluster):
    cluster = {"chief": ["a:1"], "worker": ["b:1", " c:1"], "ps": ["d:1"], "evaluator": None, **cluster}
    return dry_run(cnnbench, TF_CONFIG=json.dumps({"cluster": cluster, "task": task}))


@pytest.mark.parametrize("index", [1, 1.0, "1", " 1 "])
def test_tf_config_takes_an_index_as_tensorflow_does(cnnbench, index):
    done = with_tf_config(cnnbench, {"type": "worker", "index": index})
    assert done.returncode == 0
    assert "--task_index=2 --worker_hosts=a:1,b:1,c:1" in done.stderr


@pytest.mark.parametrize(
    ("task", "complaint"),
    [
        ({"type": "worker", "index": "$RANK"}, '"$RANK" is no index'),
        ({"type": "worker", "index": ""}, "is no index"),
        ({"index": 1}, "no type for this task"),
        ({"type": "chief", "index": 1}, "the cluster lists 1 of that kind"),
        ({"type": "Worker", "index": 0}, '"Worker" is no kind of task'),
    ],
)
def test_tf_config_never_guesses_a_task(cnnbench, task, complaint):
    done = with_tf_config(cnnbench, task)
    assert done.returncode == 2
    assert complaint in done.stderr
