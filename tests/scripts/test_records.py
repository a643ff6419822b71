import io
import statistics

import numpy as np
from PIL import Image

import tfrecord
from make_records import random_jpeg, write_shards


def test_record_is_framed_as_tensorflow_frames_it():
    assert tfrecord.record(b"123456789") == bytes.fromhex(
        "090000000000000037f97139313233343536373839e5b08ac7"
    )


def test_example_is_encoded_as_tensorflow_encodes_it():
    assert tfrecord.image_example(b"jpeg", 1000) == (
        b"\n8"
        b"\n\x19\n\rimage/encoded\x12\x08\n\x06\n\x04jpeg"
        b"\n\x1b\n\x11image/class/label\x12\x06\x1a\x04\n\x02\xe8\x07"
    )


def test_jpegs_have_the_size_of_imagenet_photos():
    random = np.random.default_rng(seed=1)
    jpegs = [random_jpeg(random) for _ in range(40)]
    assert 100e3 < statistics.mean(map(len, jpegs)) < 120e3
    image = Image.open(io.BytesIO(jpegs[0]))
    assert (image.format, image.mode, image.size) == ("JPEG", "RGB", (500, 375))


def test_shards_are_named_as_imagenet_shards_are(tmp_path):
    write_shards(tmp_path, shards=2, images_per_shard=3)
    counts = {path.name: path.read_bytes().count(b"image/encoded") for path in tmp_path.iterdir()}
    assert counts == {"train-00000-of-00002": 3, "train-00001-of-00002": 3}
