"""What a checkpoint's record decides, and which checkpoints a run leaves alone."""

import json
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file, save_file

from runs import CHECKOUT

COMMON = (
    "--device=cpu --engine=reference --num_intra_threads=1 --batch_size=4 --num_warmup_batches=0 "
    "--json=result.json"
)
TRAIN = "--model=net.txt --train_dir=run --init_learning_rate=1e-5"
EVALUATE = "--eval --eval_dir=scores --save_batch=seen"
NETWORK = "image_side 8\nconv 2 3\nrelu\ndense classes\n"


@pytest.fixture
def cnnbench(runs):
    """Unlike `runs`, it gives no flag that a record could supply."""
    Path("net.txt").write_text(NETWORK)

    def run(flags, status=0):
        command = [runs.program, *COMMON.split(), *flags.split()]
        done = subprocess.run(command, capture_output=True, text=True, timeout=200, check=False)
        assert done.returncode == status, done.stderr
        return done

    return run


def write_classes(folder, names):
    """A class has the same image in every folder."""
    for name in names:
        Path(folder, name).mkdir(parents=True)
        pixels = np.random.default_rng(list(name.encode())).integers(256, size=(20, 24, 3), dtype=np.uint8)
        Image.fromarray(pixels).save(Path(folder, name, "image.png"))


def write_data(names=("cat", "dog", "elk", "fox")):
    for split in "train", "val":
        write_classes(f"data/{split}", names)


def result():
    return json.loads(Path("result.json").read_text())


def settings():
    flags = result()["config"]["flags"]
    return {name: flags[name] for name in ("data_format", "input_preprocessor", "ml_perf", "resize_method")}


def logits():
    return load_file("seen")["logits"]


def checkpoints(folder="run"):
    return {path.name: path.read_bytes() for path in Path(folder).glob("model*")}


def copy_first_release():
    released = CHECKOUT / "tests/cli/released/0.1.0"
    shutil.copytree(released / "train_dir", "old")
    shutil.copy(released / "net.txt", "old.txt")


@pytest.mark.parametrize(
    "flags",
    [
        "--data_format=NHWC --ml_perf --resize_method=nearest",
        "--input_preprocessor=official_models_imagenet",
        "--data_name=imagenet --resize_method=area",
    ],
)
def test_evaluation_follows_the_record_wherever_the_weights_go(cnnbench, flags):
    write_data()
    cnnbench(f"{TRAIN} --data_dir=data --num_batches=2 {flags}")
    cnnbench(f"{TRAIN} --data_dir=data --num_batches=3")
    cnnbench(f"{TRAIN} --num_batches=4 --save_weights=weights")  # on synthetic images
    Path("copy").mkdir()
    for name, contents in checkpoints().items():
        Path("copy", name.replace("model.ckpt-4", "best")).write_bytes(contents)

    save_file(load_file("weights"), "bare")
    cnnbench(f"{EVALUATE} --model=net.txt --data_dir=data --load_weights=bare {flags}")
    right, config = logits(), settings()
    cnnbench(f"{EVALUATE} --model=net.txt --data_dir=data --load_weights=bare")
    assert not np.array_equal(logits(), right)
    for source in "--train_dir=run", "--train_dir=copy/best", "--pretrain_dir=run", "--load_weights=weights":
        output = cnnbench(f"{EVALUATE} --data_dir=data {source}").stdout
        np.testing.assert_array_equal(logits(), right)
        assert settings() == config
        assert f"Data format: {config['data_format']}" in output


def test_a_flag_that_contradicts_the_record_is_refused_or_noted(cnnbench):
    write_data()
    cnnbench(f"{TRAIN} --data_dir=data --num_batches=1 --data_format=NHWC")
    saved = checkpoints()
    for mode in f"{EVALUATE} --train_dir=run", f"{TRAIN} --num_batches=2":
        for flag in "--data_format=NCHW", "--ml_perf":
            assert flag in cnnbench(f"{mode} --data_dir=data {flag}", status=1).stderr
    errors = cnnbench(f"{EVALUATE} --train_dir=run --data_dir=data --resize_method=area").stderr
    assert "trained with --resize_method=bilinear" in errors
    assert "do not suit" in cnnbench(f"{TRAIN} --forward_only --num_batches=1 --data_format=NCHW").stderr
    assert checkpoints() == saved


def test_the_data_format_is_free_where_it_changes_nothing(cnnbench):
    Path("net.txt").write_text("image_side 8\nconv 2 3\nspatial_mean\ndense classes\n")
    cnnbench(f"{TRAIN} --num_batches=1 --data_format=NHWC")
    assert "data_format" not in cnnbench(f"{TRAIN} --num_batches=2 --data_format=NCHW").stderr


def test_another_network_is_refused_even_with_the_same_variables(cnnbench):
    cnnbench(f"{TRAIN} --num_batches=1")
    Path("net.txt").rename("renamed.txt")
    cnnbench(f"{TRAIN} --num_batches=2 --model=renamed.txt --batch_size=2")
    Path("net.txt").write_text(NETWORK.replace("relu\n", ""))
    assert "another network" in cnnbench(f"{TRAIN} --num_batches=3", status=1).stderr


def test_classes_keep_their_labels(cnnbench):
    write_data()
    write_classes("some/val", ["dog", "fox"])
    write_classes("more/train", ["ant", "cat"])
    write_classes("more/val", ["ant", "cat"])
    cnnbench(f"{TRAIN} --data_dir=data --num_batches=1")
    cnnbench(f"{EVALUATE} --train_dir=run --data_dir=some --batch_size=2")
    assert sorted(load_file("seen")["labels"]) == [2, 4]
    for mode in f"{EVALUATE} --train_dir=run", f"{TRAIN} --num_batches=2":
        assert "'ant'" in cnnbench(f"{mode} --data_dir=more", status=1).stderr

    saved = checkpoints()
    cnnbench(f"{TRAIN} --pretrain_dir=run --train_dir=tuned --data_dir=more --num_batches=2")
    assert (result()["initial_global_step"], checkpoints()) == (0, saved)
    cnnbench(f"{EVALUATE} --train_dir=tuned --data_dir=more --batch_size=2")
    assert sorted(load_file("seen")["labels"]) == [1, 2]


def test_the_first_releases_checkpoint_keeps_numbered_classes_in_text_order(cnnbench):
    copy_first_release()
    write_classes("data/train", ["1", "2", "10"])
    write_classes("data/val", ["2"])
    flags = "--model=old.txt --train_dir=old --data_dir=data --batch_size=1"
    assert "text order" in cnnbench(f"{EVALUATE} {flags}").stderr
    assert list(load_file("seen")["labels"]) == [3]

    saved = checkpoints("old")
    cnnbench(f"{flags} --num_batches=7 --save_model_steps=1 --max_ckpts_to_keep=1 --init_learning_rate=1e-6")
    assert saved.items() < checkpoints("old").items()
    cnnbench(f"{EVALUATE} {flags}")
    assert list(load_file("seen")["labels"]) == [3]


@pytest.mark.parametrize("data", ["data", "shards"])
def test_only_the_first_releases_weights_file_keeps_text_order(cnnbench, runs, data):
    copy_first_release()
    shutil.copy(CHECKOUT / "tests/cli/released/0.1.0/weights.safetensors", "ours")
    save_file(load_file("ours"), "foreign")
    write_classes("data/train", ["1", "2", "03"])
    write_classes("data/val", ["03"])
    subprocess.run([runs.program, "convert_images", "data", "shards"], capture_output=True, check=True)
    for weights, label in ("ours", 1), ("foreign", 3):
        cnnbench(f"{EVALUATE} --model=old.txt --load_weights={weights} --data_dir={data} --batch_size=1")
        assert list(load_file("seen")["labels"]) == [label]


@pytest.mark.parametrize(("own", "other"), [("data", "batches"), ("batches", "data")])
def test_cifars_labels_from_0_are_not_mixed_with_labels_from_1(cnnbench, own, other):
    write_data("abcdefghij")
    Path("batches").mkdir()
    for name in "data_batch_1.bin", "test_batch.bin":
        Path("batches", name).write_bytes(b"".join(bytes([label]) * 3073 for label in range(10)))
    Path("net.txt").write_text("spatial_mean\ndense classes\n")
    cnnbench(f"{TRAIN} --data_name=cifar10 --data_dir={own} --num_batches=1")
    cnnbench(f"{EVALUATE} --train_dir=run --data_dir={own}")
    assert "count from 0" in cnnbench(f"{EVALUATE} --train_dir=run --data_dir={other}", status=1).stderr


def test_polling_follows_a_checkpoint_that_comes_later(cnnbench, runs):
    write_data()
    flags = f"{EVALUATE} --model=net.txt --data_dir=data --train_dir=run"
    command = [runs.program, *f"{COMMON} {flags} --eval_interval_secs=1 --json=polled.json".split()]
    polling = runs.spawn(command, stdout=subprocess.PIPE, text=True)
    assert any("not found" in line for line in polling.stdout)
    cnnbench(f"{TRAIN} --data_dir=data --num_batches=1 --data_format=NHWC --ml_perf")
    assert any(line.startswith("total images") for line in polling.stdout)
    polling.send_signal(signal.SIGKILL)
    polling.wait()
    polled = logits()
    assert json.loads(Path("polled.json").read_text())["config"]["data_format"] == "NHWC"
    cnnbench(f"{flags} --data_format=NHWC --ml_perf")
    np.testing.assert_array_equal(polled, logits())


def test_the_chief_passes_the_record_on(runs):
    Path("net.txt").write_text("conv 2 3 stride=4\ndense classes\n")
    runs.run("--model=net.txt --train_dir=run --num_batches=1 --data_format=NHWC")
    shutil.copytree("run", "same")
    losses = []
    for flags in "--train_dir=run", "--train_dir=same --data_format=NHWC":
        chief, other = runs.start_workers(f"--model=net.txt --num_batches=4 --display_every=1 {flags}")
        runs.finish(chief)
        lines = other.communicate()[0].splitlines()
        losses.append([line.split()[-1] for line in lines if "jitter" in line])
    assert losses[0] == losses[1] != []


def test_a_divergence_costs_neither_checkpoints_nor_the_weights_file(cnnbench):
    flags = f"{TRAIN} --save_model_steps=1 --max_ckpts_to_keep=1 --save_weights=weights"
    cnnbench(f"{flags} --num_batches=2")
    saved, weights = checkpoints(), Path("weights").read_bytes()
    assert len(saved) == 2
    errors = cnnbench(f"{flags} --num_batches=12 --init_learning_rate=1e15", status=1).stderr
    assert "'weights' is left as it was" in errors
    assert "non_finite_weights" in [warning["code"] for warning in result()["warnings"]]
    assert saved.items() <= checkpoints().items()
    assert Path("weights").read_bytes() == weights


@pytest.mark.parametrize("source", ["", "--load_weights=weights"])
def test_weights_that_explode_but_stay_finite_replace_only_their_like(cnnbench, source):
    flags = "--model=net.txt --num_batches=4 --save_weights=weights"
    cnnbench(f"{flags} --init_learning_rate=1e-6")
    sound = Path("weights").read_bytes()
    cnnbench(f"{flags} {source} --init_learning_rate=100", status=1)
    assert Path("weights").read_bytes() == sound
    assert all(np.isfinite(values).all() for values in load_file("weights.diverged").values())
    Path("weights.diverged").rename("weights")
    cnnbench(f"{flags} --init_learning_rate=100")


def test_pretrained_weights_start_a_new_training(cnnbench):
    cnnbench(f"{TRAIN} --num_batches=5")
    flags = "--model=net.txt --pretrain_dir=run --init_learning_rate=1e-5 --save_model_steps=1"
    assert "needs --train_dir" in cnnbench(flags, status=2).stderr
    for steps, span in (2, (0, 2)), (3, (2, 3)):
        cnnbench(f"{flags} --train_dir=tuned --num_batches={steps}")
        assert (result()["initial_global_step"], result()["final_global_step"]) == span


def test_kept_checkpoints_outlast_a_resumed_run(cnnbench):
    cnnbench(f"{TRAIN} --num_batches=7 --save_model_steps=1 --max_ckpts_to_keep=0")
    saved = checkpoints()
    cnnbench(f"{TRAIN} --num_batches=14 --save_model_steps=1")
    assert saved.items() < checkpoints().items()
    assert len(checkpoints()) == 2 * (7 + 5)


@pytest.mark.parametrize(("biases", "top_1"), [([0] * 5, 0), ([0, 1, 1, 0, 0], 0.25)])
def test_a_dead_network_reaches_no_target(cnnbench, biases, top_1):
    write_data()
    Path("net.txt").write_text("image_side 8\nspatial_mean\ndense 5\n")
    weights = {"affine0/weights": np.zeros((3, 5), np.float32), "affine0/biases": np.float32(biases)}
    save_file(weights, "dead")
    cnnbench(
        "--model=net.txt --data_dir=data --load_weights=dead --init_learning_rate=0 --num_batches=2 "
        "--eval_during_training_every_n_steps=1 --stop_at_top_1_accuracy=0.1"
    )
    assert (result()["accuracy"]["top_1"], result()["time_to_accuracy"]["reached"]) == (top_1, False)
    assert "constant_logits" in [warning["code"] for warning in result()["warnings"]]


@pytest.mark.parametrize(("images", "reached"), [(1, True), (2, False)])
def test_a_dead_network_is_known_by_its_images_where_all_have_its_class(cnnbench, images, reached):
    write_data(["cat"])
    if images == 2:
        Image.new("RGB", (20, 20)).save("data/val/cat/black.png")
    Path("net.txt").write_text("image_side 8\nspatial_mean\ndense 2\n")
    save_file({"affine0/weights": np.zeros((3, 2), np.float32), "affine0/biases": np.float32([0, 1])}, "dead")
    cnnbench(
        "--model=net.txt --data_dir=data --load_weights=dead --init_learning_rate=0 --num_batches=1 "
        "--num_eval_batches=2 --eval_during_training_every_n_steps=1 --stop_at_top_1_accuracy=0.9"
    )
    assert (result()["accuracy"]["top_1"], result()["time_to_accuracy"]["reached"]) == (1, reached)


def test_a_partial_result_goes_beside_a_whole_one(cnnbench, runs):
    flags = "--model=net.txt --init_learning_rate=0"
    cnnbench(f"{flags} --num_batches=1")
    whole = result()
    command = [runs.program, *f"{COMMON} {flags} --num_batches=1000000000".split()]
    endless = runs.spawn(command, stdout=subprocess.PIPE, text=True)
    assert any("jitter" in line for line in endless.stdout)
    endless.terminate()
    endless.stdout.read()
    assert (endless.wait(), result()) == (1, whole)
    assert json.loads(Path("result.json.partial").read_text())["partial"]


def test_a_target_above_one_never_stops_the_training(cnnbench):
    flags = "--model=net.txt --num_batches=2 --num_eval_batches=1 --eval_during_training_every_n_steps=1"
    assert "never stops" in cnnbench(f"{flags} --stop_at_top_1_accuracy=2.0").stderr
    assert result()["stopped_by"] == "steps"
