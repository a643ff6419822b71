"""Converts Fashion-MNIST to CIFAR-10's pickles, which cnnbench and tf_cnn_benchmarks both read.

Each grey 28x28 image is padded with black to 32x32, and copied into all three channels.
"""

import argparse
import gzip
import math
import pickle
import struct
import sys
import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

DEBIAN_FOLDER = Path("/usr/share/datasets/fashion-mnist")
SIDE = 28
PADDING = 2
TRAINING_FILES = 5

Bytes = NDArray[np.uint8]


class DataError(Exception):
    """The source is unusable; the message says why."""


def read_idx(path: Path, item_shape: tuple[int, ...]) -> Bytes:
    """A gzipped IDX file: a type code, the number of axes and their big-endian sizes, then the values."""
    try:
        contents = gzip.decompress(path.read_bytes())
    except (OSError, EOFError, zlib.error) as error:
        raise DataError(
            f"cannot read '{path}': {error}. Install the package dataset-fashion-mnist, or give --source."
        ) from None
    axes = 1 + len(item_shape)
    values = contents[4 + 4 * axes :]
    shape = (len(values) // math.prod(item_shape), *item_shape)
    header = struct.pack(f">HBB{axes}I", 0, 0x08, axes, *shape)
    if not contents.startswith(header) or len(values) != math.prod(shape):
        raise DataError(f"'{path}' is not a whole Fashion-MNIST file. Download it again.")
    return np.frombuffer(values, np.uint8).reshape(shape)


def read_split(source: Path, prefix: str) -> tuple[Bytes, Bytes]:
    """Returns CIFAR-10's [N, 3072] pixels and the [N] labels."""
    images = read_idx(source / f"{prefix}-images-idx3-ubyte.gz", (SIDE, SIDE))
    labels = read_idx(source / f"{prefix}-labels-idx1-ubyte.gz", ())
    if len(images) != len(labels):
        raise DataError(
            f"'{source}' has {len(images)} {prefix} images but {len(labels)} labels. Download it again."
        )
    planes = np.pad(images, ((0, 0), (PADDING, PADDING), (PADDING, PADDING)))
    return np.tile(planes.reshape(len(images), (SIDE + 2 * PADDING) ** 2), 3), labels


def write_batch(path: Path, pixels: Bytes, labels: Bytes) -> None:
    unfinished = path.with_name(f".{path.name}.tmp")
    unfinished.write_bytes(pickle.dumps({b"data": pixels, b"labels": labels.tolist()}, protocol=4))
    unfinished.replace(path)


def convert(source: Path, target: Path) -> None:
    pixels, labels = read_split(source, "train")
    test = read_split(source, "t10k")
    target.mkdir(parents=True, exist_ok=True)
    for number, rows in enumerate(np.array_split(np.arange(len(labels)), TRAINING_FILES), start=1):
        write_batch(target / f"data_batch_{number}", pixels[rows], labels[rows])
    write_batch(target / "test_batch", *test)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", type=Path, help="the folder for the pickles")
    parser.add_argument(
        "--source", type=Path, default=DEBIAN_FOLDER, help="the folder with the four .gz files (%(default)s)"
    )
    args = parser.parse_args()
    try:
        convert(args.source, args.target)
    except DataError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        sys.exit(f"error: cannot write to '{args.target}': {error.strerror}. Choose another folder.")


if __name__ == "__main__":
    main()
