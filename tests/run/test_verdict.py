"""Each test brings its limit about. Other load may come on top, so the causes are made overwhelming."""

import signal
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from runs import CPUS, wait_for_first_step


def limits(run):
    return [finding["limit"] for finding in run.result["verdict"]["findings"]]


def test_a_slow_input(runs):
    Path("data/train/a").mkdir(parents=True)
    noise = np.random.default_rng(0).integers(256, size=(1000, 1000, 3), dtype=np.uint8)
    Image.fromarray(noise).save("data/train/a/0.jpg", quality=95, progressive=True)
    run = runs.run("--data_name=imagenet --data_dir=data --datasets_num_private_threads=1 --num_batches=10")
    assert run.result["verdict"]["limit"] == "input"
    assert "limited by input" in run.errors


def test_a_competing_process(runs):
    for _ in range(2):
        runs.spawn([sys.executable, "-S", "-c", "while True: pass"], CPUS[:1])
    run = runs.run("--model=resnet20 --run_seconds=1", cpus=CPUS[:1])
    assert limits(run)[0] == "noise"
    assert "input" not in limits(run)
    assert "Competing processes" in run.errors
    assert run.result["disturbances"]["other_load"] > 0.3
    assert "disturbed" in [warning["code"] for warning in run.result["warnings"]]


def test_a_disturbed_worker_is_named_in_the_chiefs_result(runs):
    for _ in range(2):
        runs.spawn([sys.executable, "-S", "-c", "while True: pass"], CPUS[:1])
    chief, _ = runs.start_workers("--model=resnet20 --run_seconds=1", cpus=CPUS[:1])
    warnings = {warning["code"]: warning["message"] for warning in runs.finish(chief).result["warnings"]}
    assert "Workers disturbed: 2." in warnings["disturbed"]


def test_kernels_are_stored_only_from_a_quiet_machine(runs, monkeypatch):
    monkeypatch.setenv("CNNBENCH_CACHE", "cache")
    flags = "--model=resnet20 --num_batches=1 --kernel_choice=measured"
    rivals = [runs.spawn([sys.executable, "-S", "-c", "while True: pass"], CPUS[:1]) for _ in range(2)]
    assert "the next measures again" in runs.run(flags, cpus=CPUS[:1]).errors
    assert not Path("cache").exists()
    for rival in rivals:
        rival.kill()

    for _ in range(5):
        first = runs.run(flags)
        if "the next measures again" not in first.errors:
            break
    else:
        pytest.skip("this machine is too busy to store kernels")
    assert "later runs reuse that" in first.errors
    second = runs.run(flags)
    assert "note:" not in second.errors
    assert second.result["engine"] == first.result["engine"]

    for file in Path("cache/kernels").iterdir():
        file.write_bytes(b"x\t\xff\n\t")
    assert "measured the kernels" in runs.run(flags).errors

    monkeypatch.setenv("CNNBENCH_CACHE", "/dev/null")
    assert any("cannot write" in runs.run(flags).errors for _ in range(5))


def test_a_straggler(runs):
    # On one CPU, so that other load falls on both alike.
    chief, straggler = runs.start_workers("--model=resnet20 --batch_size=32 --num_batches=6", cpus=CPUS[:1])
    wait_for_first_step(straggler)
    while chief.poll() is None:
        for sent, seconds in ((signal.SIGSTOP, 0.09), (signal.SIGCONT, 0.01)):
            straggler.send_signal(sent)
            time.sleep(seconds)
    run = runs.finish(chief)
    assert limits(run)[0] == "straggler"
    assert "worker 1" in run.result["verdict"]["findings"][0]["evidence"]
    assert "limited by a straggler" in run.errors


def test_the_profile_adds_up_and_tells_compute_from_memory(runs):
    run = runs.run("--model=resnet20 --batch_size=16 --num_batches=2 --profile")
    profile = run.result["profile"]
    for rows in (profile["ops"], profile["layers"]):
        for key in ("seconds", "flops", "bytes"):
            assert sum(row[key] for row in rows) == pytest.approx(profile["total"][key])
    step_flops = run.result["gflops_per_sec"] * 1e9 * 16 / run.result["images_per_sec"]
    assert profile["total"]["flops"] == pytest.approx(step_flops)
    assert profile["total"]["seconds"] <= profile["step_seconds"]
    assert all((row["roof_share"] or 0) <= 1.0001 for row in profile["ops"] + profile["layers"])
    assert profile["total"]["executed_flops"] < profile["total"]["flops"]
    # The first convolution, and its kernel's gradient.
    flops = {row["name"]: row["flops"] for row in profile["layers"]}
    assert flops["conv0"] == 2 * (2 * 16 * 32 * 32 * 27 * 16)
    assert limits(run)[-1] == "compute"
    assert run.output.splitlines()[-2].startswith("total images/sec")
    assert "images/sec" not in run.errors

    # One image through dense layers reads each weight for two operations.
    assert limits(runs.run("--data_name=imagenet --batch_size=1 --num_batches=2 --profile"))[-1] == "memory"


def test_communication(runs):
    chief, _ = runs.start_workers("--data_name=imagenet --batch_size=1 --run_seconds=0.5")
    assert "communication" in limits(runs.finish(chief))
