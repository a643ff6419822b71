"""What a run measures must reach its verdict. tests/measure/verdict_test.cpp tests the rules themselves.

No assertion needs a fast or a quiet machine. Each follows from the result's own figures, or from a ratio of
work on one CPU, which other load leaves as it is. --run_seconds makes a run long enough to be judged.
"""

import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from runs import CPUS

LEAST_NAMED_SHARE = 0.1
ONE_CPU = CPUS[:1]
READS_FILES = "--model=net.txt --data_name=imagenet --datasets_num_private_threads=1 --num_warmup_batches=5"


def findings(run):
    return {finding["limit"]: finding for finding in reversed(run.result["verdict"]["findings"])}


def write_images(folder, side):
    """With a side of 1000, decoding a batch is hundreds of times the work of net.txt's step."""
    Path("net.txt").write_text("image_side 8\ndense 2\ndense classes\n")
    Path(folder, "train/a").mkdir(parents=True)
    noise = np.random.default_rng(0).integers(256, size=(side, side, 3), dtype=np.uint8)
    for name in ("0.jpg", "1.jpg"):
        Image.fromarray(noise).save(Path(folder, "train/a", name), quality=95, progressive=True)


def start_rivals(runs):
    """The scheduler then gives a process on ONE_CPU at most a third of it."""
    return [runs.spawn([sys.executable, "-S", "-c", "while True: pass"], ONE_CPU) for _ in range(2)]


def test_a_slow_input(runs):
    write_images("data", 1000)
    run = runs.run(f"{READS_FILES} --data_dir=data --run_seconds=1", cpus=ONE_CPU)
    waited = run.result["input_wait_seconds"] / run.result["timed_seconds"]
    assert findings(run)["input"]["share"] >= waited - 1e-9
    assert findings(run)["input"]["evidence"] in " ".join(run.errors.split())


def test_a_competing_process(runs):
    start_rivals(runs)
    run = runs.run("--model=resnet20 --run_seconds=1", cpus=ONE_CPU)
    assert "noise" in findings(run)
    assert "Competing processes" in run.errors
    assert run.result["disturbances"]["other_load"] > LEAST_NAMED_SHARE
    assert "disturbed" in [warning["code"] for warning in run.result["warnings"]]


def test_a_disturbed_worker_is_named_in_the_chiefs_result(runs):
    start_rivals(runs)
    chief, _ = runs.start_workers("--model=resnet20 --run_seconds=1", cpus=ONE_CPU)
    warnings = {warning["code"]: warning["message"] for warning in runs.finish(chief).result["warnings"]}
    assert "Workers disturbed: 2." in warnings["disturbed"]


MEASURES_KERNELS = "--model=resnet20 --num_batches=1 --kernel_choice=measured"


def test_kernels_are_not_stored_from_a_busy_machine(runs, monkeypatch):
    monkeypatch.setenv("CNNBENCH_CACHE", "cache")
    start_rivals(runs)
    assert "the next measures again" in runs.run(MEASURES_KERNELS, cpus=ONE_CPU).errors
    assert not Path("cache").exists()


def test_kernels_are_stored_from_a_quiet_machine(runs, monkeypatch):
    def quiet_run():
        for _ in range(5):
            run = runs.run(MEASURES_KERNELS)
            if "the next measures again" not in run.errors:
                return run
        return pytest.skip("this machine is too busy to store kernels")

    monkeypatch.setenv("CNNBENCH_CACHE", "cache")
    first = quiet_run()
    assert "later runs reuse that" in first.errors
    for _ in range(5):  # on a slow machine, a run's time for trials ends before it has measured every layer
        second = quiet_run()
        if "measured the kernels" not in second.errors:
            break
        first = second
    assert "note:" not in second.errors
    assert second.result["engine"] == first.result["engine"]

    for file in Path("cache/kernels").iterdir():
        file.write_bytes(b"x\t\xff\n\t")
    assert "measured the kernels" in runs.run(MEASURES_KERNELS).errors

    monkeypatch.setenv("CNNBENCH_CACHE", "/dev/null")
    assert "cannot write" in quiet_run().errors


def test_a_straggler(runs):
    write_images("data0", 8)
    write_images("data1", 1000)
    chief, _ = runs.start_workers(f"{READS_FILES} --data_dir=data{{worker}} --num_batches=20", cpus=ONE_CPU)
    run = runs.finish(chief)
    assert "worker 1" in findings(run)["straggler"]["evidence"]
    assert findings(run)["straggler"]["evidence"] in " ".join(run.errors.split())


def test_the_profile_adds_up_and_ends_the_verdict(runs):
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
    assert run.result["verdict"]["findings"][-1]["limit"] == profile["total"]["bound"]
    assert run.output.splitlines()[-2].startswith("total images/sec")
    assert "images/sec" not in run.errors

    # One image through dense layers reads each weight for two operations, far below any machine's balance.
    run = runs.run("--data_name=imagenet --batch_size=1 --num_batches=2 --profile")
    assert run.result["verdict"]["findings"][-1]["limit"] == "memory"


def test_exposed_communication(runs):
    chief, _ = runs.start_workers("--data_name=imagenet --batch_size=1 --run_seconds=0.5")
    run = runs.finish(chief)
    cluster = run.result["cluster"]
    slowest = max(cluster["replicas"], key=lambda one: one["compute_seconds"] + one["input_wait_seconds"])
    exposed = cluster["exposed_communication_seconds"] / slowest["step_seconds"]
    assert exposed > 0
    named = findings(run).get("communication", {"share": 0})["share"]
    assert named == pytest.approx(exposed if exposed >= LEAST_NAMED_SHARE else 0)
