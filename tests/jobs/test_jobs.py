"""Whole jobs as people run them: real data, TF_CONFIG, what each process prints."""

import json
import re

import numpy as np
import pytest

import serial
from fashion_mnist import write_batch
from processes import Layout, free_addresses

TEST_IMAGES = 103  # no batch size divides it
FLAGS = [
    "--model=net.txt",
    "--data_name=cifar10",
    "--data_dir=data",
    "--batch_size=8",
    "--optimizer=momentum",
]
FLAGS += ["--init_learning_rate=0.01", "--num_warmup_batches=1"]


@pytest.fixture
def stripes(machine):
    """Noisy images whose class is the place of a bright stripe."""
    (machine.folder / "net.txt").write_text(
        "image_side 32\nconv 4 3 stride=2\nbatch_norm\nrelu\ndense classes\n"
    )
    folder = machine.folder / "data" / "cifar-10-batches-py"
    folder.mkdir(parents=True)
    random = np.random.default_rng(2)
    for name, count in [
        *((f"data_batch_{number}", 100) for number in range(1, 6)),
        ("test_batch", TEST_IMAGES),
    ]:
        labels = random.integers(0, 3, count, dtype=np.uint8)
        pixels = random.integers(0, 60, (count, 3, 32, 32), dtype=np.uint8)
        for image, label in zip(pixels, labels, strict=True):
            image[:, 11 * label : 11 * label + 10] += 180
        write_batch(folder / name, pixels.reshape(count, -1), labels)


@pytest.mark.usefixtures("stripes")
def test_two_workers_and_two_servers_learn_and_their_checkpoint_evaluates_anywhere(machine):
    job = machine.run_job(
        Layout("parameter_server", workers=2, servers=2), [*FLAGS, "--num_batches=400", "--train_dir=train"]
    )
    assert job["ps 1"].output.endswith("==========\nRunning parameter server 1\n")
    held = [int(re.search(r"variables of (\d+) weights", job[f"ps {task}"].errors)[1]) for task in range(2)]
    assert min(held) > 0
    accuracies = []
    for layout in (
        Layout("parameter_server"),
        Layout("replicated", replicas=3),
        Layout("horovod", workers=2, launched=True),
    ):
        machine.run_job(
            layout, [*FLAGS, "--eval", "--train_dir=train", "--eval_dir=eval", "--json=result.json"]
        )
        accuracies.append(machine.result()["accuracy"])
    assert accuracies[0]["top_1"] > 0.9
    assert accuracies[0]["examples"] == TEST_IMAGES
    assert accuracies[1:] == accuracies[:1] * 2


@pytest.mark.usefixtures("stripes")
def test_ranks_evaluate_together_and_stop_together_at_a_target(machine):
    flags = ["--num_batches=5000", "--eval_during_training_every_n_steps=50", "--stop_at_top_1_accuracy=0.9"]
    job = machine.run_job(Layout("horovod", workers=2, launched=True), [*FLAGS, *flags, "--json=result.json"])
    assert job["job"].output.count("Stopping, as eval accuracy") == 2
    assert machine.result()["accuracy"]["examples"] == TEST_IMAGES
    assert machine.result()["cluster"]["weights_agree"]


def test_the_summary_tells_a_workers_rate_from_the_total(machine):
    serial.write_network(machine.folder, 1)
    layout = Layout("collective_all_reduce", workers=2, flags=("--all_reduce_spec=collective",))
    job = machine.run_job(
        layout, [*serial.network_flags(), "--init_learning_rate=1e-9", "--json=result.json"]
    )
    result = machine.result()
    cluster = result["cluster"]
    total = f"total images/sec: {result['images_per_sec']:.2f}"
    assert all(process.output.splitlines()[-2] == total for process in job.values())
    assert result["images_per_sec"] == pytest.approx(2 * min(cluster["worker_images_per_sec"]))
    assert cluster["effective_learning_rate"] == pytest.approx(2e-9)
    assert "gRPC" in cluster["method"]
    assert cluster["slowest"] in [replica["name"] for replica in cluster["replicas"]]
    for title in "Exchange:", "Workers:", "Slowest:", "Not hidden:", "Rate:", "Weights:":
        assert f"\n{title}" in f"\n{job['worker 1'].errors}"


def test_only_the_controller_prints_the_steps(machine):
    serial.write_network(machine.folder, 1)
    layout = Layout("distributed_all_reduce", workers=2, flags=("--all_reduce_spec=pscpu",))
    job = machine.run_job(layout, serial.network_flags(), own_flags={"controller": ["--json=result.json"]})
    for task in range(2):
        assert job[f"worker {task}"].output.endswith(f"==========\nStarting worker {task}\n")
    lines = job["controller"].output.splitlines()
    assert lines[-2] == f"total images/sec: {machine.result()['images_per_sec']:.2f}"
    step_rate = float(lines[-4].split()[2])
    assert step_rate == pytest.approx(
        2 * serial.BATCH / np.mean(machine.result()["steps"]["seconds"]), abs=0.1
    )


def test_servers_leave_with_a_job_that_only_runs_forward(machine):
    serial.write_network(machine.folder, 1)
    job = machine.run_job(
        Layout("parameter_server", workers=2, servers=1), [*serial.network_flags(), "--forward_only"]
    )
    assert "total images/sec" in job["worker 1"].output


def test_a_lone_worker_that_needs_no_server_outlasts_the_deadline_for_messages(machine):
    serial.write_network(machine.folder, 1)
    flags = [*serial.network_flags(), "--forward_only", "--run_seconds=2", "--message_timeout_secs=1"]
    machine.run_job(Layout("parameter_server", servers=1), flags)


def test_a_server_learns_that_the_workers_sum_without_it(machine):
    serial.write_network(machine.folder, 1)
    layout = Layout("collective_all_reduce", workers=2, servers=1, flags=("--all_reduce_spec=collective",))
    job = machine.run_job(layout, [*serial.network_flags(), "--num_batches=2"])
    assert "holds no variables" in job["ps 0"].errors


def test_one_log_shows_the_loss_of_all_workers(machine):
    serial.write_network(machine.folder, 2 * serial.BATCH)
    losses = []
    for counts in {"workers": 2}, {"replicas": 2}:
        layout = Layout("distributed_all_reduce", flags=("--all_reduce_spec=xring",), **counts)
        machine.run_job(layout, [*serial.training_flags("sgd", 6), "--num_batches=2", "--json=result.json"])
        losses.append(machine.result()["steps"]["loss"])
    assert losses[0] == pytest.approx(losses[1], rel=1e-5)


def test_tf_config_places_each_process(machine):
    serial.write_network(machine.folder, 1)
    cluster = dict(zip(["chief", "worker", "ps"], ([address] for address in free_addresses(3)), strict=True))
    flags = [
        *serial.network_flags(),
        "--device=cpu",
        "--kernel_choice=fixed",
        "--num_batches=2",
        "--json=result.json",
    ]
    job = [
        machine.start(
            kind,
            flags,
            environment={"TF_CONFIG": json.dumps({"cluster": cluster, "task": {"type": kind, "index": 0}})},
        )
        for kind in cluster
    ]
    assert [process.wait() for process in job] == [0, 0, 0]
    assert "task:1/cpu:0" in job[1].output
    assert machine.result()["cluster"]["workers"] == 2


@pytest.mark.parametrize(
    "text",
    [
        "{",
        "[1]",
        '{"cluster": {"worker": "a:1"}}',
        '{"cluster": {"ps": ["a:1", "b:1"]}, "task": {"type": "ps", "index": -1}}',
        '{"cluster": {"ps": ["a:1"], "worker": ["b:1"]}, "task": {"type": "worker", "index": 1e99}}',
        '{"cluster": {"ps": ["a:1"], "worker": ["b:1"]}, "task": {"type": "worker", "index": 4294967296}}',
    ],
)
def test_a_damaged_tf_config_is_named(machine, text):
    process = machine.start("job", ["--dry_run"], environment={"TF_CONFIG": text})
    assert process.wait() == 2
    assert "TF_CONFIG" in process.errors
    assert "json.exception" not in process.errors


@pytest.mark.parametrize(
    ("key", "hosts", "kind"),
    [
        ("sparseCluster", {"worker": {"1": "a:1"}, "ps": ["b:1"]}, "worker"),
        ("sparseCluster", {"worker": {"1": "a:1"}, "ps": None}, "worker"),
        ("sparseCluster", {"worker": {}, "ps": ["b:1"]}, "ps"),
        ("cluster", {"worker": {"1": "a:1"}, "ps": ["b:1"]}, "worker"),
        ("cluster", {"worker": {"1": "a:1"}, "ps": None}, "worker"),
    ],
)
def test_a_tf_config_for_dynamic_workers_is_refused(machine, key, hosts, kind):
    environment = {"TF_CONFIG": json.dumps({key: hosts, "task": {"type": kind, "index": 1}})}
    process = machine.start("job", ["--dry_run"], environment=environment)
    assert process.wait() == 2
    assert "Set enableDynamicWorker to false" in process.errors
    assert machine.start("alone", ["--dry_run", "--job_name="], environment=environment).wait() == 0
