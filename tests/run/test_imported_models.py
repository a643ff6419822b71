"""What lies between an ONNX file and a run: its input, its labels, its loss and its saved weights."""

import json
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from PIL import Image
from safetensors.numpy import load_file, save_file

from runs import Runs, validate

Run = Callable[..., str]

COMMON = (
    "--model=net.onnx --device=cpu --engine=reference --num_intra_threads=1 --batch_size=2 "
    "--num_warmup_batches=0 --json=result.json --save_batch=seen"
)
EVALUATE = "--eval --eval_dir=scores --data_dir=data"
MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
FILTERS = {
    "nearest": Image.Resampling.NEAREST,
    "bilinear": Image.Resampling.BILINEAR,
    "bicubic": Image.Resampling.BICUBIC,
    "area": Image.Resampling.BOX,
}


@pytest.fixture
def cnnbench(runs: Runs) -> Run:
    """Returns standard error."""

    def run(flags: str, status: int = 0) -> str:
        words = flags.split() if flags[0] != "-" else [*COMMON.split(), *flags.split()]
        done = subprocess.run(
            [runs.program, *words], capture_output=True, text=True, timeout=200, check=False
        )
        assert done.returncode == status, done.stderr
        return done.stderr

    return run


def result() -> dict[str, Any]:
    loaded: dict[str, Any] = json.loads(Path("result.json").read_text())
    validate(loaded)
    return loaded


def write_model(
    shape: Sequence[int | str] = (3, 16, 16), classes: int = 4, pixels: bool = False, last: str = "Identity"
) -> np.ndarray:
    """A 1x1 convolution, which is pooled unless it labels `pixels`. Returns its weights."""
    weights = np.random.default_rng(1).normal(size=(classes, int(shape[0]), 1, 1)).astype(np.float32)
    nodes = [helper.make_node("Conv", ["x", "/conv/w::0"], ["y"])]
    if not pixels:
        nodes += [helper.make_node("GlobalAveragePool", ["y"], ["mean"])]
        nodes += [helper.make_node("Flatten", ["mean"], ["flat"])]
    axis: dict[str, Any] = {"axis": 1} if last == "Softmax" else {}
    factor = [numpy_helper.from_array(np.array(2, np.float32), "factor")] if last == "Mul" else []
    inputs = [nodes[-1].output[0], *(tensor.name for tensor in factor)]
    nodes += [helper.make_node(last, inputs, ["out"], **axis)]
    graph = helper.make_graph(
        nodes,
        "net",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [1, *shape])],
        [helper.make_tensor_value_info("out", onnx.TensorProto.FLOAT, None)],
        [numpy_helper.from_array(weights, "/conv/w::0"), *factor],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), "net.onnx")
    return weights


def write_image(name: str, pixels: np.ndarray) -> None:
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels.astype(np.uint8)).save(name)


def write_photos(folder: str, names: Sequence[str] = ("a", "b")) -> list[str]:
    """A wide JPEG and a tall PNG that is smaller than the model's input, in turn."""
    files = []
    for index, name in enumerate(names):
        shape, suffix = [((45, 71, 3), "jpg"), ((19, 11, 3), "png")][index % 2]
        files.append(f"{folder}/{name}/photo.{suffix}")
        write_image(files[-1], np.random.default_rng(index).integers(256, size=shape))
    return files


def centre_of(image: Image.Image, size: tuple[int, int], fraction: float, method: str) -> np.ndarray:
    """torchvision's Resize and CenterCrop, or for a `size` that is not square, timm's."""
    width, height = (int(side / fraction) for side in size)
    if width == height:
        resized = [int(width * side / min(image.size)) for side in image.size]
    else:
        resized = [round(side / min(image.width / width, image.height / height)) for side in image.size]
    left, top = (round((whole - kept) / 2) for whole, kept in zip(resized, size, strict=True))
    cut = image.resize((resized[0], resized[1]), FILTERS[method]).crop(
        (left, top, left + size[0], top + size[1])
    )
    return np.asarray(cut, np.float32) / 255


def cross_entropy(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The classes lie on axis 1."""
    own = np.take_along_axis(logits, np.expand_dims(labels, 1), 1).squeeze(1)
    return np.asarray(np.log(np.exp(logits).sum(1)) - own)


@pytest.mark.parametrize("method", FILTERS)
def test_evaluation_sees_the_pixels_that_pillow_makes(cnnbench: Run, method: str) -> None:
    write_model()
    files = write_photos("data")
    cnnbench(f"{EVALUATE} --resize_method={method} --crop_fraction=0.9")
    for seen, file in zip(load_file("seen")["images"], files, strict=True):
        expected = (centre_of(Image.open(file), (16, 16), 0.9, method) - MEAN) / STD
        np.testing.assert_allclose(seen, expected, atol=1e-6)


def test_grey_and_wide_inputs_take_the_defaults_and_show_them(cnnbench: Run) -> None:
    write_model((1, "height", "width"))
    files = write_photos("data")
    assert "--input_shape" in cnnbench(EVALUATE, status=2)
    assert "height, width" in cnnbench(f"{EVALUATE} --input_shape=1x10x18", status=2)
    notes = cnnbench(f"{EVALUATE} --input_shape=10,18")
    assert "--image_mean=0.449 --image_std=0.226 --resize_method=bicubic --crop_fraction=0.875" in notes
    for seen, file in zip(load_file("seen")["images"], files, strict=True):
        expected = (centre_of(Image.open(file).convert("L"), (18, 10), 0.875, "bicubic") - 0.449) / 0.226
        np.testing.assert_allclose(seen[..., 0], expected, atol=1e-6)
    flags = result()["config"]["flags"]
    assert (flags["input_preprocessor"], flags["image_std"], flags["first_label"]) == (
        "torchvision",
        ["0.226"],
        0,
    )
    assert "grey" in cnnbench(f"{EVALUATE} --input_shape=10x18 --image_mean=0,0,1", status=2)


@pytest.mark.parametrize("flags", ["--num_batches=1 --distortions", "--eval --eval_dir=scores"])
def test_tensorflows_preprocessing_serves_grey_and_wide_inputs(cnnbench: Run, flags: str) -> None:
    write_model((1, 6, 10))
    for split in "train", "val":
        write_image(f"data/{split}/a/red.png", np.broadcast_to([255, 0, 0], (30, 20, 3)))
    cnnbench(f"--data_dir=data --input_preprocessor=default {flags}")
    image = load_file("seen")["images"][0]
    assert image.shape == (6, 10, 1)
    np.testing.assert_allclose(image, 76 / 127.5 - 1, atol=0.26 if "distort" in flags else 1e-5)


def test_labels_count_from_0_in_folders_and_shards(cnnbench: Run) -> None:
    write_model()
    write_photos("data/val")
    assert "the model has 4 classes, but 'data/val' has only 2" in cnnbench(EVALUATE)
    assert list(load_file("seen")["labels"]) == [0, 1]
    cnnbench(f"{EVALUATE} --first_label=1")
    assert list(load_file("seen")["labels"]) == [1, 2]
    cnnbench("convert_images data shards")
    cnnbench(f"{EVALUATE} --data_dir=shards")
    assert list(load_file("seen")["labels"]) == [0, 1]

    write_photos("numbered", ["1", "3"])
    assert "warning" not in cnnbench(f"{EVALUATE} --data_dir=numbered")
    assert list(load_file("seen")["labels"]) == [1, 3]
    write_photos("numbered", ["4", "0"])
    assert "labels end at 3" in cnnbench(f"{EVALUATE} --data_dir=numbered", status=1)


def test_a_checkpoint_keeps_the_preprocessing_and_the_layout_of_the_file(cnnbench: Run) -> None:
    weights = write_model()
    write_photos("data/train")
    write_photos("data/val")
    train = "--data_dir=data --optimizer=momentum --init_learning_rate=0.5 --weight_decay=0"
    own = "--image_mean=0.5 --image_std=0.25 --first_label=1"
    cnnbench(f"{train} {own} --num_batches=1 --train_dir=run --save_weights=trained")
    trained = load_file("trained")
    # Nesterov's first step goes 1.9 times as far as the momentum.
    step = 0.5 * 1.9 * trained["/conv/w::0/Momentum"]
    np.testing.assert_allclose(trained["/conv/w::0"], weights - step, atol=1e-6)

    for source in "--train_dir=run", "--load_weights=trained":
        assert "--image_mean=0.5 --image_std=0.25" in cnnbench(f"{EVALUATE} {source}")
        seen = load_file("seen")
        assert list(seen["labels"]) == [1, 2]
        logits = seen["images"].mean((1, 2)) @ trained["/conv/w::0"][..., 0, 0].T
        np.testing.assert_allclose(seen["logits"], logits, atol=1e-5)
    assert "--first_label=1" in cnnbench(f"{EVALUATE} --train_dir=run --first_label=0", status=1)
    assert "another scale" in cnnbench(f"{EVALUATE} --train_dir=run --ml_perf", status=1)
    assert "no checkpoint" in cnnbench(f"{EVALUATE} --train_dir=elsewhere", status=1)


@pytest.mark.parametrize(("classes", "last"), [(3, "Softmax"), (1, "Sigmoid"), (1, "Identity")])
def test_a_last_softmax_or_sigmoid_is_part_of_the_loss(cnnbench: Run, classes: int, last: str) -> None:
    weights = write_model((3, "height", "width"), classes, last=last)
    images, labels = np.random.default_rng(2).normal(size=(2, 2, 5, 3)).astype(np.float32), np.int32([1, 0])
    save_file({"images": images, "labels": labels}, "batch")
    cnnbench("--load_batch=batch --num_batches=1 --weight_decay=0 --label_smoothing=0.2")
    logits = images.mean((1, 2)) @ weights[..., 0, 0].T
    logits = np.hstack([0 * logits, logits]) if classes == 1 else logits
    evenly = np.mean([cross_entropy(logits, np.int32([label] * 2)) for label in range(logits.shape[1])])
    expected = 0.8 * cross_entropy(logits, labels).mean() + 0.2 * evenly
    assert result()["steps"]["loss"] == [pytest.approx(expected, rel=1e-5)]


def write_masked(folder: str) -> list[np.ndarray]:
    """Each pixel's red tells its class. One mask is grey, and one has a palette."""
    masks = []
    for index in range(2):
        mask = np.random.default_rng(index).choice([0, 1, 2, 255], (5, 6)).repeat(16, 0).repeat(16, 1)
        write_image(f"{folder}/images/{index}.png", np.stack([mask, 0 * mask, 0 * mask], -1))
        write_image(f"{folder}/masks/{index}.png", mask)
        masks.append(mask)
    Image.open(f"{folder}/masks/1.png").convert("P").save(f"{folder}/masks/1.png")
    return masks


def test_segmentation_scores_every_labelled_pixel(cnnbench: Run) -> None:
    write_model((3, 40, 48), 3, pixels=True)
    masks = write_masked("data/val")
    cnnbench(EVALUATE)
    seen = load_file("seen")
    labels = np.stack(masks)[:, ::2, ::2]
    np.testing.assert_array_equal(seen["labels"], np.where(labels == 255, -1, labels))
    hits = (seen["logits"].argmax(1) == labels)[labels != 255]
    assert result()["accuracy"] == {"pixel_accuracy": pytest.approx(hits.mean()), "examples": 2}


def test_masks_are_cropped_and_mirrored_with_their_images(cnnbench: Run) -> None:
    write_model((3, 40, 48), 3, pixels=True)
    write_masked("data")
    raw = "--resize_method=nearest --image_mean=0 --image_std=1"
    cnnbench(f"--data_dir=data {raw} --batch_size=8 --num_batches=1 --weight_decay=0")
    seen = load_file("seen")
    reds = np.rint(seen["images"][..., 0] * 255)
    np.testing.assert_array_equal(seen["labels"], np.where(reds == 255, -1, reds))
    assert len({labels.tobytes() for labels in seen["labels"]}) == 8
    losses = cross_entropy(seen["logits"], np.maximum(seen["labels"], 0)) * (seen["labels"] >= 0)
    assert result()["steps"]["loss"] == [pytest.approx(losses.mean(), rel=1e-5)]


@pytest.mark.parametrize(
    ("mask", "complaint"),
    [
        (None, "'data/images/0.png' has no mask"),
        (np.zeros((80, 96, 3)), "'data/masks/0.png'"),
        (np.full((80, 96), 3), "the mask holds 3"),
        (np.zeros((8, 9)), "its mask has 9x8"),
    ],
)
def test_a_faulty_mask_is_named(cnnbench: Run, mask: np.ndarray | None, complaint: str) -> None:
    write_model(classes=3, pixels=True)
    write_masked("data")
    cnnbench("check_data data --model=net.onnx")
    Path("data/masks/0.png").unlink()
    if mask is not None:
        write_image("data/masks/0.png", mask)
    assert complaint in cnnbench("--data_dir=data --num_batches=1", status=1)
    assert complaint in cnnbench("check_data data --model=net.onnx", status=1)


def test_the_data_must_have_the_models_kind_of_labels(cnnbench: Run) -> None:
    write_masked("masked")
    write_photos("classes")
    write_model()
    assert "one label to a whole image" in cnnbench("--data_dir=masked", status=1)
    write_model(pixels=True)
    assert "train/masks/" in cnnbench("--data_dir=classes", status=1)


def test_the_models_files_are_recognised_and_spared(cnnbench: Run) -> None:
    write_model()
    for name in "NET.ONNX", "net.bin":
        Path(name).write_bytes(Path("net.onnx").read_bytes())
    cnnbench("--model=NET.ONNX --num_batches=1")
    assert abs(load_file("seen")["images"].mean()) < 0.1
    assert "end its name in .onnx" in cnnbench("--model=net.bin", status=2)
    for name in "net.onnx", "net.onnx.data":
        assert "would destroy" in cnnbench(f"--save_weights={name}", status=2)


def test_a_weights_file_may_hold_initializers_that_are_no_variables(cnnbench: Run) -> None:
    weights = write_model(last="Mul")
    save_file({"/conv/w::0": 0 * weights, "factor": np.ones(1, np.float32)}, "weights")
    cnnbench("--num_batches=1 --forward_only --load_weights=weights")
    assert not load_file("seen")["logits"].any()
    save_file({"/conv/w::0": weights, "stranger": np.ones(1, np.float32)}, "weights")
    assert "'stranger'" in cnnbench("--load_weights=weights", status=1)


def test_cifar_images_are_resized_whole_and_keep_their_labels(cnnbench: Run) -> None:
    write_model((1, 20, 24), classes=10)
    planes = np.random.default_rng(3).integers(256, size=(3, 32, 32), dtype=np.uint8)
    Path("data").mkdir()
    Path("data/test_batch.bin").write_bytes(b"\0" + planes.tobytes() + b"\x09" + planes.tobytes())
    cnnbench(f"{EVALUATE} --image_mean=0 --image_std=1")
    seen = load_file("seen")
    expected = Image.fromarray(planes.transpose(1, 2, 0)).convert("L").resize((24, 20), FILTERS["bicubic"])
    np.testing.assert_allclose(seen["images"][0, ..., 0] * 255, np.asarray(expected), atol=1e-4)
    assert list(seen["labels"]) == [0, 9]


def test_timed_steps_score_a_grid_of_pixels(cnnbench: Run) -> None:
    write_model((3, 40, 48), 3, pixels=True)
    cnnbench("--num_batches=1 --forward_only --display_every=1 --benchmark_log_dir=log")
    seen = load_file("seen")
    hits = (seen["logits"].argmax(1) == seen["labels"])[:, ::2, ::2]
    lines = [json.loads(line) for line in Path("log/metric.log").read_text().splitlines()]
    assert [line["value"] for line in lines if line["name"] == "pixel_accuracy"] == [
        pytest.approx(hits.mean())
    ]
