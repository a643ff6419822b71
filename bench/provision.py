"""Sets up what the contenders need, in the cache folder that bench/run names in $CNNBENCH_CACHE."""

import fcntl
import functools
import hashlib
import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent

# 2.4 brought fused SGD to the CPU, and 2.5 the choice of ONNX exporter.
PYTORCH_REQUIREMENTS = ["torch>=2.5,<3", "torchvision>=0.20,<1", "numpy>=2,<3"]
ONNX_REQUIREMENTS = ["onnx>=1.16,<2", "onnxruntime>=1.18,<2", "openvino>=2024.1"]


class SetupError(Exception):
    pass


def run_quietly(words: list[str | Path], remedy: str) -> None:
    done = subprocess.run(
        words, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace"
    )
    if done.returncode != 0:
        raise SetupError(f"{done.stdout}\n{remedy}")


def cached_folder(name: str, recipe: str, fill: Callable[[Path], None]) -> Path:
    """The folder that `fill` made for this recipe, now or in an earlier run."""
    folder = Path(os.environ["CNNBENCH_CACHE"], f"{name}-{hashlib.sha256(recipe.encode()).hexdigest()[:12]}")
    with folder.with_suffix(".lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "complete").exists():
            print(f"Setting up {folder} (first use only)", file=sys.stderr)
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            fill(folder)
            (folder / "complete").touch()
    return folder


@functools.cache
def built_program() -> Path:
    build = subprocess.run([CHECKOUT / "scripts" / "build"], stdout=subprocess.PIPE, text=True)
    if build.returncode != 0:
        raise SetupError("cnnbench did not build. Fix the error above, or name a program with --cnnbench.")
    return Path(build.stdout.removesuffix("\n"))


def pytorch_python() -> Path:
    requirements = [*PYTORCH_REQUIREMENTS, *ONNX_REQUIREMENTS]

    def install(folder: Path) -> None:
        remedy = (
            "Could not install the peers from PyPI, which takes about 6 GB. Check the network and the free "
            f"space in {folder.parent}, or name a Python that has them with --pytorch_python."
        )
        run_quietly([sys.executable, "-I", "-m", "venv", folder], remedy)
        pip: list[str | Path] = [folder / "bin" / "python", "-I", "-m", "pip"]
        run_quietly([*pip, "install", "--no-cache-dir", *requirements], remedy)

    recipe = " ".join([platform.machine(), sys.executable, *requirements])
    return cached_folder("pytorch", recipe, install) / "bin" / "python"


def exported_networks(model: str, python: Path) -> Path:
    """The folder that export_onnx.py fills, in a process whose memory counts against no contender."""
    sources = [CHECKOUT / "bench" / name for name in ("export_onnx.py", "pytorch_models.py", "workload.py")]

    def export(folder: Path) -> None:
        remedy = (
            f"Could not export {model} to ONNX. Check that {python} has torch, torchvision and onnx, and "
            f"that {folder.parent} has 1 GB free. A built-in model needs no export if you leave ONNX Runtime "
            "and OpenVINO out of --contenders."
        )
        run_quietly([python, sources[0], model, folder], remedy)

    recipe = "".join([model, str(python), *(source.read_text(encoding="utf-8") for source in sources)])
    return cached_folder("onnx", recipe, export)


def generated_records() -> Path:
    script = CHECKOUT / "bench" / "make_records.py"

    # In a process of its own, because a child's peak memory starts from its parent's.
    def generate(folder: Path) -> None:
        remedy = f"Could not generate JPEG records. Free 400 MB in {folder.parent}, or give --data_dir."
        run_quietly([CHECKOUT / "scripts" / "python", script, folder], remedy)

    return cached_folder("records", script.read_text(encoding="utf-8"), generate)
