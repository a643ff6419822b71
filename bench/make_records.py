"""make_records.py FOLDER writes ImageNet-format shards of random JPEGs that cost as much to decode as photos.

Decoding time follows the pixel count and the compressed size, so both match ImageNet's typical image:
500x375, and about 110 kB.
"""

import io
import sys
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

import tfrecord

WIDTH = 500
HEIGHT = 375
QUALITY = 94


def pink_noise(random: np.random.Generator, height: int, width: int, falloff: float) -> NDArray[np.float64]:
    """Noise of deviation 1 and amplitude 1 / frequency^falloff. In photos, falloff is just over 1."""
    frequency = np.hypot(np.fft.fftfreq(height)[:, None], np.fft.rfftfreq(width))
    frequency[0, 0] = np.inf
    spectrum = random.standard_normal(frequency.shape) + 1j * random.standard_normal(frequency.shape)
    noise = np.fft.irfft2(spectrum / frequency**falloff, (height, width))
    return noise / float(noise.std())


def random_jpeg(random: np.random.Generator) -> bytes:
    # The falloff varies, so that some files are smooth and small and others busy and large.
    planes = [
        45 * pink_noise(random, HEIGHT, WIDTH, falloff=random.uniform(1.0, 1.4)),
        15 * pink_noise(random, HEIGHT // 2, WIDTH // 2, falloff=1.4),
        15 * pink_noise(random, HEIGHT // 2, WIDTH // 2, falloff=1.4),
    ]
    bands = [Image.fromarray(np.clip(128 + plane, 0, 255).astype(np.uint8)) for plane in planes]
    encoded = io.BytesIO()
    image = Image.merge("YCbCr", [band.resize((WIDTH, HEIGHT)) for band in bands])
    image.save(encoded, "JPEG", quality=QUALITY, subsampling="4:2:0")
    return encoded.getvalue()


def write_shards(folder: Path, shards: int = 8, images_per_shard: int = 256) -> None:
    random = np.random.default_rng(seed=0)
    for shard in range(shards):
        with (folder / f"train-{shard:05}-of-{shards:05}").open("wb") as file:
            for _ in range(images_per_shard):
                label = int(random.integers(1, 1000, endpoint=True))
                file.write(tfrecord.record(tfrecord.image_example(random_jpeg(random), label)))


if __name__ == "__main__":
    write_shards(Path(sys.argv[1]))
