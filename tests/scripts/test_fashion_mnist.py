import gzip
import pickle
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

SCRIPT = Path(__file__).parents[2] / "tools" / "fashion_mnist.py"


def write_idx(path, array):
    header = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape)
    path.write_bytes(gzip.compress(header + array.astype(np.uint8).tobytes()))


@pytest.fixture
def images(tmp_path):
    pixels = np.random.default_rng(0).integers(1, 256, (7, 28, 28))
    for prefix, count in ("train", 7), ("t10k", 2):
        write_idx(tmp_path / f"{prefix}-images-idx3-ubyte.gz", pixels[:count])
        write_idx(tmp_path / f"{prefix}-labels-idx1-ubyte.gz", np.arange(count))
    return pixels


def convert(folder):
    command = [sys.executable, SCRIPT, folder / "out", f"--source={folder}"]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_images_are_padded_into_three_planes_and_keep_their_labels(tmp_path, images):
    assert convert(tmp_path).returncode == 0
    batches = [pickle.loads((tmp_path / "out" / f"data_batch_{n}").read_bytes()) for n in range(1, 6)]
    assert [label for batch in batches for label in batch[b"labels"]] == list(range(7))
    planes = np.concatenate([batch[b"data"] for batch in batches]).reshape(7, 3, 32, 32)
    assert planes.dtype == np.uint8
    assert (planes[:, :, 2:30, 2:30] == images[:, None]).all()
    assert np.count_nonzero(planes) == 3 * images.size
    assert pickle.loads((tmp_path / "out" / "test_batch").read_bytes())[b"labels"] == [0, 1]


@pytest.mark.parametrize("contents", [b"not gzip", gzip.compress(b"\0\0\x08\x01\0\0\0\x02\0")])
def test_a_damaged_file_is_named_and_nothing_is_written(tmp_path, images, contents):
    (tmp_path / "t10k-labels-idx1-ubyte.gz").write_bytes(contents)
    outcome = convert(tmp_path)
    assert outcome.returncode == 1
    assert outcome.stderr.startswith("error: ")
    assert "t10k-labels" in outcome.stderr
    assert not (tmp_path / "out").exists()
