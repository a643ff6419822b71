"""What needs no build of the program. scripts/check_installs tries the real installations."""

import base64
import csv
import hashlib
import json
import re
import shutil
import sys
import zipfile

import pytest
import yaml

from scratch import CHECKOUT, write_script

# Stands in for scripts/bundle, and keeps its arguments in the program.
BUNDLE = """
mkdir -p "$1"/{bin,lib/cnnbench}
echo "${*:2}" >"$1/bin/cnnbench"
chmod +x "$1/bin/cnnbench"
echo library >"$1/lib/libcnnbench.so.1"
ln -s libcnnbench.so.1 "$1/lib/libcnnbench.so"
"""


def build_wheel(scratch, settings, bundle=BUNDLE):
    write_script(scratch.checkout / "scripts/bundle", bundle)
    (scratch.checkout / "CMakeLists.txt").write_text("project(cnnbench VERSION 1.2.3 LANGUAGES CXX)\n")
    shutil.copytree(CHECKOUT / "python", scratch.checkout / "python")
    scratch.variables["PYTHONPATH"] = str(scratch.checkout / "scripts/lib")
    code = f"import wheel_backend; print(wheel_backend.build_wheel('.', {settings!r}))"
    return scratch.run(sys.executable, "-c", code)


@pytest.mark.parametrize(
    ("settings", "variables", "arguments"),
    [
        (None, {}, ""),
        (None, {"CNNBENCH_MODULES": "none"}, "--modules=none"),
        ({"modules": "mpi"}, {"CNNBENCH_MODULES": "none"}, "--modules=mpi"),
        ({"modules": ["mpi", "cuda"]}, {}, "--modules=mpi,cuda"),
    ],
)
def test_wheel_holds_the_bundle_with_the_chosen_modules(scratch, settings, variables, arguments):
    scratch.variables |= variables
    with zipfile.ZipFile(scratch.root / build_wheel(scratch, settings).stdout.strip()) as wheel:
        program = wheel.getinfo("cnnbench-1.2.3.data/scripts/cnnbench")
        assert wheel.read(program).decode() == arguments + "\n"
        assert program.external_attr >> 16 == 0o100755
        assert wheel.read("cnnbench-1.2.3.data/data/lib/libcnnbench.so") == b"library\n"
        assert {"cnnbench/__init__.py", "cnnbench/py.typed"} <= set(wheel.namelist())
        *rows, last = csv.reader(wheel.read("cnnbench-1.2.3.dist-info/RECORD").decode().splitlines())
        assert [row[0] for row in (*rows, last)] == wheel.namelist()
        for name, digest, size in rows:
            contents = wheel.read(name)
            assert (
                base64.urlsafe_b64decode(digest[len("sha256=") :] + "=") == hashlib.sha256(contents).digest()
            )
            assert int(size) == len(contents)


@pytest.mark.parametrize(
    ("settings", "bundle", "cause"),
    [({"module": "mpi"}, BUNDLE, "no setting 'module'"), (None, "echo no room >&2; exit 1", "no room")],
)
def test_failure_leaves_no_wheel(scratch, settings, bundle, cause):
    failed = build_wheel(scratch, settings, bundle)
    assert failed.returncode == 1
    assert cause in failed.stderr
    assert not list(scratch.root.glob("*.whl"))


@pytest.mark.parametrize("script", ["bundle", "conda_packages"])
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "usage:"),
        (["one", "two"], "unexpected argument 'two'"),
        (["--module=mpi", "out"], "unexpected argument '--module=mpi'"),
        (["out", "--modules"], "--modules needs a list"),
        (["--modules=mpi,nccl", "out"], "no module 'nccl'"),
        (["--modules", "../common", "out"], "no module '../common'"),
        (["tools"], "tools' exists"),
        (["calls"], "calls' exists"),
        (["calls/below"], "cannot create"),
    ],
)
def test_bad_command_line_installs_nothing(scratch, script, arguments, cause):
    failed = scratch.run(scratch.checkout / "scripts" / script, *arguments)
    assert failed.returncode == 1
    assert cause in failed.stderr
    assert scratch.installer_calls() == []


def test_failed_bundle_leaves_nothing(scratch):
    (scratch.root / "out").mkdir()
    failed = scratch.run(scratch.checkout / "scripts/bundle", "--modules=none", "out/folder")
    assert "the build failed" in failed.stderr  # this project has no library for the API
    assert failed.returncode == 1
    assert list((scratch.root / "out").iterdir()) == []


def place_package(prefix, name, files, indent):
    """As an installer leaves it. Returns the folder of its download."""
    download = prefix.parent / "downloads" / name
    (download / "info/licenses").mkdir(parents=True)
    (download / "info/licenses/COPYING").write_text(name)
    record = {"extracted_package_dir": str(download), "files": files, "license_family": "X", "license": "MIT"}
    (prefix / "conda-meta").mkdir(parents=True, exist_ok=True)
    (prefix / "conda-meta" / f"{name}.json").write_text(json.dumps(record, indent=indent))
    return download


@pytest.mark.parametrize("indent", [None, 2])
def test_licences_are_those_of_the_copied_files(scratch, indent):
    prefix, folder = scratch.root / "env", scratch.root / "the licences"
    place_package(prefix, "libz-1-0", ["lib/libz.so.1"], indent)
    place_package(prefix, "z-1-0", ["lib/z.so", "lib/z.so.1"], indent)
    place_package(prefix, "unused-1-0", ["other/lib/z.so", "lib/z.so.10"], indent)
    shutil.rmtree(place_package(prefix, "gone-1-0", ["bin/gone"], indent))
    gcc = place_package(prefix, "gcc-1-0", ["lib/libc++.so", "share/licenses/EXCEPTION"], indent)
    shutil.rmtree(gcc / "info/licenses")
    (prefix / "share/licenses").mkdir(parents=True)
    (prefix / "share/licenses/EXCEPTION").touch()

    script = 'source "$0/common.sh"; source "$0/licences.sh"; copy_licences "$@"'
    notes = ""
    for copied in ("lib/libz.so.1\nlib/z.so\n", "lib/z.so.1\nlib/libc++.so\nbin/gone\n"):
        run = scratch.run("bash", "-c", script, CHECKOUT / "scripts/lib", prefix, folder, stdin=copied)
        assert run.returncode == 0, run.stderr
        notes += run.stderr
    listed = sorted((folder / "packages.txt").read_text().splitlines())
    assert listed == ["gcc-1-0: MIT", "gone-1-0: MIT", "libz-1-0: MIT", "z-1-0: MIT"]
    texts = sorted(str(file.relative_to(folder)) for file in folder.glob("*/*"))
    assert texts == ["gcc-1-0/EXCEPTION", "libz-1-0/COPYING", "z-1-0/COPYING"]
    assert re.findall(r"texts of (\S+) are left out", notes) == ["gone-1-0"]


def test_conda_packages_say_when_their_number_cannot_grow(scratch):
    scratch.set_tool(
        "rattler-build",
        'echo "$*" >>"$CALLS"; while [[ $1 != --output-dir ]]; do shift; done; mkdir "$2"/{linux-64,noarch}',
    )

    def git(folder, *words):
        run = scratch.run(
            "git", "-C", folder, "-c", "user.name=t", "-c", "user.email=t@example.invalid", *words
        )
        assert run.returncode == 0, run.stderr

    def build(checkout):
        run = scratch.run(checkout / "scripts/conda_packages", "channel")
        assert run.returncode == 0, run.stderr
        shutil.rmtree(scratch.root / "channel")
        return re.findall(r"--build-num (\d+)", scratch.installer_calls()[-1]), "full clone" in run.stderr

    git(".", "init")
    git(".", "commit", "--allow-empty", "-m", "Another project, around an unpacked archive")
    assert build(scratch.checkout) == (["0"], True)
    git(scratch.checkout, "init")
    git(scratch.checkout, "add", ".")
    for message in ("First", "Second"):
        git(scratch.checkout, "commit", "--allow-empty", "-m", message)
    assert build(scratch.checkout) == (["2"], False)
    git(".", "clone", "--depth=1", scratch.checkout.as_uri(), "shallow")
    assert build(scratch.root / "shallow") == (["1"], True)


def test_recipe_has_the_projects_version_and_libraries():
    recipe = yaml.safe_load((CHECKOUT / "recipe/recipe.yaml").read_text())
    assert f"(cnnbench VERSION {recipe['context']['version']} " in (CHECKOUT / "CMakeLists.txt").read_text()

    group = (CHECKOUT / "environment.yml").read_text().split("# group: build")[1].split("# group:")[0]
    tools = ("cxx-compiler", "gxx", "cmake", "ninja", "gtest")
    libraries = [spec for spec in re.findall(r"- (.*)", group) if not spec.startswith(tools)]
    host = [spec for spec in recipe["outputs"][0]["requirements"]["host"] if isinstance(spec, str)]
    assert [spec.replace(" >", ">") for spec in host] == libraries
