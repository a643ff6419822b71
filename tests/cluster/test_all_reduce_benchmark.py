import json
import os
import re
import subprocess

import pytest

from namespaces import Network

PATIENCE = 240  # seconds; the first use of a transport may have to build it
SMALL = ["--variable_update=replicated", "--device=cpu", "--data_name=cifar10", "--model=resnet20"]
# ResNet-20 with the 1001 classes that the original gives every model here.
SMALL_BYTES = 4 * (269_722 + 65 * 991)


def run(*words):
    return subprocess.run(words, capture_output=True, text=True, timeout=PATIENCE, check=False)


def start_workers(network, cnnbench, flags):
    hosts = ",".join(f"{network.address(host)}:2222" for host in range(network.hosts))
    command = [cnnbench, "all_reduce_benchmark", *flags, f"--worker_hosts={hosts}"]
    return [network.start(host, [*command, f"--task_index={host}"]) for host in range(network.hosts)]


def ended(process):
    output, errors = process.communicate(timeout=PATIENCE)
    return subprocess.CompletedProcess(process.args, process.returncode, output, errors)


def test_prints_the_lines_of_the_original(cnnbench, tmp_path):
    done = run(
        *(
            cnnbench,
            "all_reduce_benchmark",
            *SMALL,
            "--num_gpus=3",
            "--all_reduce_spec=xring",
            "--optimizer=adam",
        ),
        *("--num_batches=4", "--display_every=2", "--num_warmup_batches=0", "--iters_per_step=2"),
        *(f"--json={tmp_path}/sums.json", f"--trace_file={tmp_path}/trace.json"),
    )
    result = json.loads((tmp_path / "sums.json").read_text())
    steps = result["step_seconds"]
    assert done.stdout.splitlines()[1:] == [
        "Building all-reduce ops",
        "Done building all-reduce ops",
        "Running warmup",
        "Running all-reduce ops",
        f"Dumping trace to {tmp_path}/trace.json",
        f"Iteration: 2. Average time per step so far: {(steps[0] + steps[1]) / 2}",
        f"Average time per step: {(steps[0] + steps[1] + steps[2] + steps[3]) / 4}",
    ]
    assert "ring among 3 replicas" in done.stderr
    assert "--optimizer=adam has no effect" in done.stderr
    reduction = result["reduction"]
    assert reduction["bytes"] == SMALL_BYTES
    assert reduction["seconds"] == pytest.approx(sum(steps) / 8)
    assert reduction["bus_bytes_per_sec"] == pytest.approx(SMALL_BYTES / reduction["seconds"] * 4 / 3)
    assert (tmp_path / "trace.json").read_text().count('"all-reduce"') == 2


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--device=cpu"], "needs --variable_update=replicated"),
        ([*SMALL, "--variable_consistency=relaxed"], "relaxed"),
        ([*SMALL, "--all_reduce_spec=pscpu:1k:xring"], "single algorithm"),
        ([*SMALL, "--job_name=ps"], "only workers"),
        ([*SMALL, "--worker_hosts=a:1,a:1"], "listed twice"),
        ([*SMALL, "--worker_hosts=a:1,b", "--task_index=1"], "not HOST:PORT"),
        ([*SMALL, "--worker_hosts=a:1,b:1", "--task_index=2"], "more entries"),
        (["sweep", "--sweep_min_bytes=64", "--sweep_max_bytes=8"], "no size"),
        (["sweep", "--device=cpu"], "nothing to sum"),
        (["pairs", "--device=cpu"], "several processes"),
        (["swep"], "Did you mean sweep"),
    ],
)
def test_refuses(cnnbench, flags, complaint):
    done = run(cnnbench, "all_reduce_benchmark", "--dry_run", *flags)
    assert (done.returncode, done.stdout) == (2, "")
    assert complaint in done.stderr


def test_eight_hosts_name_the_slow_link(cnnbench, tmp_path):
    with Network(8) as network:
        network.slow_down(5, megabits=100)
        flags = ["pairs", "--strict", f"--json={tmp_path}/pairs.json"]
        ends = [ended(worker) for worker in start_workers(network, cnnbench, flags)]
    assert [end.returncode for end in ends] == [1] * 8
    links = json.loads((tmp_path / "pairs.json").read_text())["links"]
    slowed = [link for link in links if 5 in (link["from"], link["to"])]
    assert (len(links), len(slowed)) == (56, 14)
    assert all(link["slow"] and link["bytes_per_sec"] < 1.5 * 100e6 / 8 for link in slowed)
    assert "Slow link: worker 0 (10.77.0.1:2222) -> worker 5 (10.77.0.6:2222)" in ends[0].stdout


def test_one_host_of_three_at_half_speed_is_named(cnnbench):
    with Network(3) as network:
        for host, megabits in enumerate([60, 60, 30]):
            network.slow_down(host, megabits)
        ends = [ended(worker) for worker in start_workers(network, cnnbench, ["pairs", "--strict"])]
    assert [end.returncode for end in ends] == [1] * 3
    assert "All slow links lead to or from worker 2" in ends[0].stdout


def test_mpi_says_that_it_uses_tcp_between_hosts(cnnbench, tmp_path, monkeypatch):
    mpirun = run(cnnbench, "mpirun").stdout.strip()
    if not re.search("Open MPI|OpenRTE", run(mpirun, "--version").stdout):
        pytest.skip("only Open MPI is told how to enter the namespaces")
    monkeypatch.setenv("OMPI_MCA_pml", "ob1")  # starts sooner
    monkeypatch.setenv("OMPI_MCA_btl", "self,tcp")
    flags = ["sweep", "--device=cpu", "--sweep_min_bytes=131072", "--sweep_max_bytes=262144"]
    with Network(8) as network:
        network.slow_down(2, megabits=100)
        command = [cnnbench, "mpirun", *network.mpirun_options(), cnnbench, "all_reduce_benchmark", *flags]
        done = ended(network.start(None, [*command, f"--json={tmp_path}/sweep.json"]))
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("(TCP between machines)") == 1
    sizes = json.loads((tmp_path / "sweep.json").read_text())["sizes"]
    assert [size["bytes"] for size in sizes] == [131072, 262144]
    assert all(size["bus_bytes_per_sec"] < 1.5 * 100e6 / 8 for size in sizes)


def test_a_pulled_cable_ends_every_host(cnnbench):
    flags = [*SMALL, "--num_batches=100000000", "--display_every=1000000", "--peer_timeout_secs=2"]
    with Network(3) as network:
        workers = start_workers(network, cnnbench, flags)
        assert os.read(workers[1].stdout.fileno(), 1)  # it prints once all have met
        network.unplug(1)
        ends = [ended(worker) for worker in workers]
    assert [end.returncode for end in ends] == [1, 1, 1]
    assert all("worker 1 (10.77.0.2:2222) has sent no heartbeat" in ends[host].stderr for host in (0, 2))


def test_workers_name_their_difference(cnnbench):
    with Network(1) as network:
        command = [cnnbench, "all_reduce_benchmark", *SMALL, "--worker_hosts=localhost:1234,[::1]:1235"]
        workers = [
            network.start(0, [*command, f"--task_index={i}", f"--iters_per_step={i + 1}"]) for i in (0, 1)
        ]
        for end in map(ended, workers):
            assert end.returncode == 1
            assert "--iters_per_step is 2 and not 1" in end.stderr


@pytest.mark.parametrize(
    ("hosts", "task", "complaint"),
    [
        ("10.77.0.9:2222,10.77.0.1:2222", 0, "10.77.0.9:2222, which is no address of this machine"),
        ("later.invalid:2222,10.77.0.1:2222", 0, "its own name, later.invalid, to resolve"),
        ("later.invalid:2222,10.77.0.1:2222", 1, "worker 0 (later.invalid:2222) [its name does not resolve"),
        ("10.77.0.254:2222,10.77.0.1:2222", 1, "worker 0 (10.77.0.254:2222) [Connection refused"),
    ],
)
def test_says_what_is_wrong_with_an_address(cnnbench, hosts, task, complaint):
    flags = ["pairs", f"--worker_hosts={hosts}", f"--task_index={task}", "--startup_timeout_secs=1"]
    with Network(1) as network:
        done = ended(network.start(0, [cnnbench, "all_reduce_benchmark", *flags]))
    assert done.returncode == 1
    assert complaint in done.stderr
