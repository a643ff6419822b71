import json
import os
import signal
import socket
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from jsonschema import Draft202012Validator, ValidationError

from runs import CHECKOUT, CPUS, SCHEMA, validate, wait_for_first_step

RELEASED = Path(__file__).parent / "released"


def test_results_of_the_first_version_satisfy_the_schema_and_broken_ones_do_not():
    Draft202012Validator.check_schema(SCHEMA)
    validate(json.loads((RELEASED / "forward_only.json").read_text()))
    result = json.loads((RELEASED / "training.json").read_text())
    validate(result)
    for damage in (
        {"schema_version": 2},
        {"images_per_sec": "3"},
        {"config": {}},
        {"steps": {"seconds": []}},
    ):
        with pytest.raises(ValidationError):
            Draft202012Validator(SCHEMA).validate(result | damage)


def test_every_mode_satisfies_the_schema(runs):
    def summary(flags):
        result = runs.run("--num_batches=2 --profile " + flags).result
        return result["config"]["mode"], result["stopped_by"], result["disturbances"] is not None

    assert summary("--train_dir=t --burn_in") == ("training", "steps", True)
    Path("result.json").unlink()  # a run without figures would leave it in place
    assert summary("--train_dir=t --burn_in") == ("training", "steps", False)  # nothing is left to do
    assert summary("--train_dir=t --eval --eval_dir=e") == ("evaluation", "steps", True)
    assert summary("--forward_only --engine=reference --burn_in") == ("forward_only", "steps", True)
    evaluating = "--eval_during_training_every_n_steps=1 --batch_size=64 --stop_at_top_1_accuracy=1e-9"
    Path("alive.txt").write_text("dense classes\n")
    assert summary(f"{evaluating} --model=alive.txt") == ("training_and_evaluation", "target", True)
    assert None in runs.run("--num_batches=4 --init_learning_rate=1e15").result["steps"]["loss"]


def test_trials_and_imported_logs_satisfy_the_schema(runs):
    Path("old.log").write_text(runs.run("--num_batches=2").output)
    Path("suite.toml").write_text("trials = 1\n[case.a]\nbatch = [2, 2000000000]\n")  # one leaves no result
    tiny = "--device=cpu --kernel_choice=fixed --num_warmup_batches=0 --num_batches=2"
    for command in ("import_logs old.log stored/old", f"suite suite.toml --output_dir=stored/new {tiny}"):
        subprocess.run([runs.program, *command.split()], capture_output=True, check=False)
    files = [*Path("stored/old").glob("*.json"), *Path("stored/new").rglob("result.json")]
    assert len(files) == 3
    for file in files:
        validate(json.loads(file.read_text()))


def test_an_evaluation_records_that_its_replicas_share_a_cpu(runs):
    runs.run("--num_batches=1 --train_dir=t")
    result = runs.run("--num_batches=1 --train_dir=t --eval --eval_dir=e --num_gpus=2", cpus=CPUS[:1]).result
    assert "shared_cpus" in [warning["code"] for warning in result["warnings"]]


def test_an_interrupted_run_says_so(runs):
    process = runs.start("--run_seconds=100 --profile --burn_in")
    wait_for_first_step(process)
    process.send_signal(signal.SIGTERM)
    result = runs.finish(process, status=1).result
    assert (result["stopped_by"], result["burn_in"]["passed"]) == ("signal", True)
    assert "profile" not in result


def test_it_describes_the_run_and_keeps_secrets_out(runs, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    for name in ("AWS_SECRET_ACCESS_KEY", "NCCL_TOKEN", "TF_API_KEY", "OMP_PASSWORD"):
        monkeypatch.setenv(name, "hunter2")
    before = time.time()
    result = runs.run("--num_batches=30 --batch_size=0 --label==1+1").result

    assert result["label"] == "=1+1"
    assert before <= result["start_unix_seconds"] <= time.time()
    assert result["environment"]["OMP_NUM_THREADS"] == "3"
    assert "hunter2" not in Path("result.json").read_text()
    flags = result["config"]["flags"]
    assert (flags["batch_size"], flags["momentum"], flags["train_dir"]) == (32, 0.9, None)
    assert result["machine"]["hostname"] == socket.gethostname()
    assert result["software"]["libraries"]["onednn"] in result["engine"]["description"]
    assert result["process"]["max_vms_bytes"] > result["process"]["max_rss_bytes"] > 0
    assert result["process"]["max_cpu_percent"] >= result["process"]["cpu_percent"] > 0
    for percent in (50, 90, 95, 99):
        expected = np.percentile(result["steps"]["seconds"], percent)
        assert result["latency_seconds"][f"p{percent}"] == pytest.approx(expected)
    assert result["interval"]["low"] < result["images_per_sec"] < result["interval"]["high"]


def test_the_command_repeats_the_run(runs):
    weights = os.fsdecode(b"caf\xe9 '1'")
    label = 'it\'s "$(touch made)" `touch made`; *\n\\ \u00e9'
    first = runs.run(
        "--num_batches=3 --tf_random_seed=5", f"--label={label}", f"--save_weights={weights}"
    ).result
    Path(weights).unlink()
    Path("result.json").unlink()

    script = 'cnnbench() { "$0" "$@"; }; ' + first["command"]
    again = runs.finish(runs.spawn(["bash", "-c", script, runs.program], stdout=subprocess.PIPE)).result
    assert (again["label"], again["steps"]["loss"]) == (label, first["steps"]["loss"])
    assert {path.name for path in Path().iterdir()} == {weights, "result.json"}


def test_the_revision_follows_the_checkout_and_no_other(tmp_path):
    output = tmp_path / "revision.cpp"
    checkout = tmp_path / "a checkout"
    (checkout / "src/unpacked").mkdir(parents=True)
    (checkout / "src/a.cpp").write_text("1")

    def git(*words):
        identity = ["-c", "user.name=t", "-c", "user.email=t@example.invalid", "-c", "commit.gpgsign=false"]
        return subprocess.check_output(["git", "-C", checkout, *identity, *words], text=True).strip()

    toolchain = subprocess.check_output([CHECKOUT / "scripts/environment", "build"], text=True).strip()

    def generate(sources):
        script = CHECKOUT / "src/report/revision.cmake"
        command = [f"{toolchain}/bin/cmake", f"-DSOURCES={sources}", f"-DOUTPUT={output}", "-P", script]
        subprocess.run(command, check=True)
        return output.read_text(), output.stat().st_mtime_ns

    git("init", "-q")
    assert '.commit = ""' in generate(checkout)[0]
    git("add", ".")
    git("commit", "-qm", "First")
    clean = generate(checkout)
    assert f'"{git("rev-parse", "HEAD")}", .modified = false' in clean[0]
    assert generate(checkout) == clean
    assert r"a\ checkout/src/a.cpp" in Path(f"{output}.d").read_text()
    (checkout / "src/a.cpp").write_text("2")
    assert ".modified = true" in generate(checkout)[0]
    assert '.commit = ""' in generate(checkout / "src/unpacked")[0]
