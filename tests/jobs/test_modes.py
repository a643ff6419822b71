"""Every mode, in real processes, against the serial calculation."""

import re

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import serial
from processes import Layout

XRING = ("--all_reduce_spec=xring",)
COLLECTIVE = ("--all_reduce_spec=collective",)
ASYNCHRONOUS = ("--nocross_replica_sync",)
STAGED = ("--staged_vars",)
MODES = {
    "parameter_server": Layout("parameter_server", replicas=3),
    "replicated": Layout("replicated", replicas=3),
    "independent": Layout("independent", replicas=2),
    "relaxed": Layout("replicated", replicas=2, flags=("--variable_consistency=relaxed",)),
    "staged": Layout("parameter_server", replicas=2, flags=STAGED),
    "servers": Layout("parameter_server", workers=2, servers=2),
    "asynchronous": Layout("parameter_server", servers=1, flags=ASYNCHRONOUS),
    "distributed_replicated": Layout("distributed_replicated", replicas=2, workers=2, servers=1),
    "distributed_all_reduce": Layout("distributed_all_reduce", workers=2, flags=XRING),
    "collective_all_reduce": Layout("collective_all_reduce", replicas=2, workers=2, flags=COLLECTIVE),
    "horovod": Layout("horovod", workers=2, launched=True),
}
VARIANTS = {
    "staged_servers": Layout("parameter_server", replicas=2, workers=2, servers=2, flags=STAGED),
    "more_servers_than_variables": Layout("parameter_server", workers=3, servers=5),
    "staged_alone": Layout("parameter_server", flags=STAGED),
    "hierarchical_copy": Layout(
        "replicated", replicas=3, flags=("--hierarchical_copy", "--gradient_repacking=3")
    ),
    "ranges": Layout(
        "distributed_all_reduce",
        replicas=2,
        workers=3,
        flags=("--all_reduce_spec=pscpu#2:1k:nccl/rechd", "--agg_small_grads_max_bytes=100000"),
    ),
    "launched_all_reduce": Layout(
        "distributed_all_reduce", replicas=2, workers=2, launched=True, flags=XRING
    ),
    "launched_collective": Layout("collective_all_reduce", workers=3, launched=True, flags=COLLECTIVE),
    "local_collective": Layout("collective_all_reduce", replicas=2, flags=COLLECTIVE),
}


def flags_for(layout, optimizer, batches_per_step=1):
    sharing = 1 if layout.servers else layout.workers
    return serial.training_flags(optimizer, serial.BATCH * layout.replicas * sharing * batches_per_step)


def prepare(machine, layout, optimizer, **options):
    start, images, labels = serial.write_network(
        machine.folder, serial.BATCH * layout.replicas * layout.workers, **options
    )
    return start, serial.Training(start, optimizer, images, labels)


def assert_trained_alike(machine, start, expected, tolerance=2e-4):
    saved = load_file(machine.folder / "end.safetensors")
    for name, wanted in (expected.weights | expected.slots).items():
        change = np.linalg.norm(wanted - start.get(name, 0))
        assert np.linalg.norm(saved[name] - wanted) < tolerance * change, name


@pytest.mark.parametrize("optimizer", serial.SLOTS)
@pytest.mark.parametrize("mode", MODES)
def test_a_mode_trains_and_resumes_like_the_serial_calculation(machine, mode, optimizer):
    layout = MODES[mode]
    start, expected = prepare(machine, layout, optimizer)
    for steps, total in (3, 3), (2, 5):
        machine.run_job(
            layout,
            [
                *flags_for(layout, optimizer),
                f"--num_batches={total}",
                "--train_dir=train",
                "--json=result.json",
            ],
        )
        expected.run(layout, steps)
        assert_trained_alike(machine, start, expected)
        assert len(machine.result()["steps"]["seconds"]) == steps
        assert machine.result()["final_global_step"] == expected.updates


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_variant_with_several_buckets_trains_like_the_serial_calculation(machine, variant):
    layout = VARIANTS[variant]
    start, expected = prepare(machine, layout, "adam", hidden=360)
    machine.run_job(layout, [*flags_for(layout, "adam"), "--num_batches=4"])
    expected.run(layout, 4)
    assert_trained_alike(machine, start, expected, tolerance=2e-3)


@pytest.mark.parametrize("mode", ["replicated", "staged", "distributed_replicated"])
@pytest.mark.parametrize("extra", ["--gradient_accumulation_steps=2", "--use_fp16"])
def test_accumulation_and_loss_scaling_leave_the_arithmetic_alone(machine, mode, extra):
    layout = MODES[mode]
    optimizer = "adamw" if mode == "replicated" else "momentum"
    start, expected = prepare(machine, layout, optimizer)
    flags = flags_for(layout, optimizer, 2 if "accumulation" in extra else 1)
    machine.run_job(layout, [*flags, "--num_batches=3", "--json=result.json", extra])
    expected.run(layout, 3)
    assert_trained_alike(
        machine, start, expected, 2e-4 if machine.result()["config"]["precision"] == "fp32" else 0.1
    )


@pytest.mark.parametrize("mode", ["replicated", "independent", "servers"])
def test_an_overflow_on_the_last_replica_makes_all_skip_the_update(machine, mode):
    layout = MODES[mode]
    start, expected = prepare(machine, layout, "sgd")
    expected.images[-1] = np.inf
    save_file({"images": expected.images, "labels": expected.labels}, machine.folder / "batch.safetensors")
    machine.run_job(
        layout, [*flags_for(layout, "sgd"), "--num_batches=2", "--use_fp16", "--fp16_enable_auto_loss_scale"]
    )
    saved = load_file(machine.folder / "end.safetensors")
    assert all(np.array_equal(saved[name], values) for name, values in start.items())


def test_asynchronous_workers_share_the_steps_and_apply_each_once(machine):
    layout = Layout("parameter_server", workers=2, servers=2, flags=ASYNCHRONOUS)
    start, expected = prepare(machine, layout, "sgd")
    # With the same rows everywhere and a tiny rate, neither the order nor staleness matters.
    rows = {"images": expected.images[: serial.BATCH], "labels": expected.labels[: serial.BATCH]}
    save_file(
        {name: np.concatenate([values] * 2) for name, values in rows.items()},
        machine.folder / "batch.safetensors",
    )
    flags = [
        flag for flag in flags_for(layout, "sgd") if "_decay_factor" not in flag and "per_decay" not in flag
    ]
    job = machine.run_job(
        layout, [*flags, "--init_learning_rate=1e-5", "--num_batches=5", "--json=result.json"]
    )
    updates = machine.result()["final_global_step"]
    assert updates in (10, 11)
    saved = load_file(machine.folder / "end.safetensors")
    for name, values in expected.combined(expected.weights, [0], mean=True).items():
        change = -1e-5 * updates * np.clip(values, -serial.CLIP, serial.CLIP)
        assert np.linalg.norm(saved[name] - start[name] - change) < 0.02 * np.linalg.norm(change)
    assert job["worker 0"].output.splitlines()[-2] == job["worker 1"].output.splitlines()[-2]


def test_synchronous_servers_repeat_a_run_bit_for_bit(machine):
    layout = Layout("parameter_server", workers=3, servers=2)
    prepare(machine, layout, "momentum")
    ends = []
    for _ in range(2):
        machine.run_job(layout, [*flags_for(layout, "momentum"), "--num_batches=20"])
        ends.append((machine.folder / "end.safetensors").read_bytes())
    assert ends[0] == ends[1]


@pytest.mark.parametrize(
    ("mode", "copies"), [("distributed_replicated", 1), ("replicated", 1), ("independent", 2)]
)
def test_a_checkpoint_holds_each_variable_once_unless_replicas_are_independent(machine, mode, copies):
    layout = MODES[mode]
    start, _ = prepare(machine, layout, "momentum")
    machine.run_job(layout, [*flags_for(layout, "momentum"), "--num_batches=1", "--train_dir=train"])
    (data,) = (machine.folder / "train").glob("*.data-*")
    weights_and_momentum, global_step = 2 * sum(values.nbytes for values in start.values()), 8
    (record,) = re.findall(rb'\{"\w+":[ -~]*\}', data.read_bytes())
    assert data.stat().st_size == copies * weights_and_momentum + global_step + len(record)


def test_independent_replicas_each_resume_their_own_weights(machine):
    layout = MODES["independent"]
    prepare(machine, layout, "adam")
    flags = [*flags_for(layout, "adam"), "--save_batch=seen.safetensors"]
    logits = []
    for runs in [(4, "whole")], [(2, "parts"), (4, "parts")]:
        for steps, folder in runs:
            machine.run_job(layout, [*flags, f"--num_batches={steps}", f"--train_dir={folder}"])
        logits.append(load_file(machine.folder / "seen.safetensors")["logits"])
    assert logits[0].shape == (2 * serial.BATCH, serial.CLASSES)
    assert np.array_equal(*logits)
