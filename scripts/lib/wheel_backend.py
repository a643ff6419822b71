"""The PEP 517 backend: a wheel is the folder that scripts/bundle makes, and the package in python/.

It runs on whatever Python the machine has, so it keeps to old syntax.
"""

from __future__ import annotations

import base64
import csv
import hashlib
import importlib.util
import io
import os
import platform
import re
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
REMEDY = (
    "Install it again, with MODULE in the list: CNNBENCH_MODULES=LIST pip install --force-reinstall "
    "--no-cache-dir git+URL."
)


def version() -> str:
    match = re.search(r"project\(cnnbench VERSION (\S+)", (CHECKOUT / "CMakeLists.txt").read_text("utf-8"))
    if match is None:
        sys.exit("cnnbench: the project() line of CMakeLists.txt has no version.")
    return match[1]


def stem() -> str:
    return f"cnnbench-{version()}"


def metadata() -> str:
    return (
        f"Metadata-Version: 2.1\nName: cnnbench\nVersion: {version()}\n"
        "Summary: Measures how fast a machine trains convolutional networks\nLicense: Apache-2.0\n"
        "Requires-Python: >=3.9\n"
    )


def tag() -> str:
    return f"py3-none-linux_{platform.machine()}"


def descriptions() -> dict[str, str]:
    """The files of the .dist-info folder, but for RECORD."""
    wheel = f"Wheel-Version: 1.0\nGenerator: cnnbench\nRoot-Is-Purelib: false\nTag: {tag()}\n"
    return {"METADATA": metadata(), "WHEEL": wheel}


def make_bundle(folder: Path, settings: dict[str, str | list[str]]) -> None:
    for name in settings.keys() - {"modules"}:
        sys.exit(f"cnnbench: there is no setting '{name}'. The only one is modules, as in modules=mpi,grpc.")
    modules = settings.get("modules", os.environ.get("CNNBENCH_MODULES"))
    if isinstance(modules, list):
        modules = ",".join(modules)
    variables = dict(os.environ)
    if importlib.util.find_spec("rattler") is not None:
        variables["CNNBENCH_RATTLER_PYTHON"] = sys.executable
    command = [str(CHECKOUT / "scripts/bundle"), str(folder)]
    if modules is not None:
        command.append(f"--modules={modules}")
    if subprocess.run(command, env=variables, stdin=subprocess.DEVNULL).returncode != 0:
        sys.exit("cnnbench: could not build the program; see above.")
    (folder / "lib/cnnbench/remedy.txt").write_text(REMEDY + "\n")


def place_in_wheel(file: Path) -> str:
    """Installers put scripts/ in their prefix's bin/, and data/ in the prefix, which restores the folder."""
    place = Path("scripts", *file.parts[1:]) if file.parts[0] == "bin" else "data" / file
    return f"{stem()}.data/{place}"


def write_wheel(folder: Path, path: Path) -> None:
    record = io.StringIO()
    rows = csv.writer(record, lineterminator="\n")
    with zipfile.ZipFile(path, "w") as wheel:

        def add(name: str, contents: bytes, executable: bool = False) -> None:
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (0o100755 if executable else 0o100644) << 16
            # It is unpacked at once, so time matters more than size.
            wheel.writestr(entry, contents, zipfile.ZIP_DEFLATED, compresslevel=1)
            digest = base64.urlsafe_b64encode(hashlib.sha256(contents).digest()).decode().rstrip("=")
            rows.writerow([name, f"sha256={digest}", len(contents)])

        # A wheel has no links, so each becomes a copy.
        for file in sorted(file for file in folder.rglob("*") if file.is_file()):
            add(place_in_wheel(file.relative_to(folder)), file.read_bytes(), file.stat().st_mode & 0o100 != 0)
        package = CHECKOUT / "python/cnnbench"
        for file in [*sorted(package.glob("*.py")), package / "py.typed"]:
            add(f"cnnbench/{file.name}", file.read_bytes())
        for name, text in descriptions().items():
            add(f"{stem()}.dist-info/{name}", text.encode())
        rows.writerow([f"{stem()}.dist-info/RECORD", "", ""])
        add(f"{stem()}.dist-info/RECORD", record.getvalue().encode())


def prepare_metadata_for_build_wheel(metadata_directory: str, config_settings: object = None) -> str:
    """Without this, pip would compile the program just to learn its name."""
    folder = Path(metadata_directory, f"{stem()}.dist-info")
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in descriptions().items():
        (folder / name).write_text(text)
    return folder.name


def build_wheel(
    wheel_directory: str,
    config_settings: dict[str, str | list[str]] | None = None,
    metadata_directory: str | None = None,
) -> str:
    path = Path(wheel_directory, f"{stem()}-{tag()}.whl")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary, "cnnbench")
        make_bundle(folder, config_settings or {})
        write_wheel(folder, path)
    return path.name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    """Packs the last commit."""
    path = Path(sdist_directory, f"{stem()}.tar.gz")
    exported = subprocess.run(
        ["git", "-C", str(CHECKOUT), "archive", f"--prefix={stem()}/", "HEAD"], stdout=subprocess.PIPE
    )
    if exported.returncode != 0:
        sys.exit("cnnbench: a source distribution can be made only from a git checkout.")
    with tarfile.open(fileobj=io.BytesIO(exported.stdout)) as sources, tarfile.open(path, "w:gz") as sdist:
        for member in sources:
            sdist.addfile(member, sources.extractfile(member) if member.isfile() else None)
        entry = tarfile.TarInfo(f"{stem()}/PKG-INFO")
        entry.size = len(metadata())
        sdist.addfile(entry, io.BytesIO(metadata().encode()))
    return path.name
