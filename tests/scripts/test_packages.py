"""What needs no build of the program. scripts/check_installs tries the real installations."""

import base64
import csv
import hashlib
import re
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


def test_recipe_has_the_projects_version_and_libraries():
    recipe = yaml.safe_load((CHECKOUT / "recipe/recipe.yaml").read_text())
    assert f"(cnnbench VERSION {recipe['context']['version']} " in (CHECKOUT / "CMakeLists.txt").read_text()

    group = (CHECKOUT / "environment.yml").read_text().split("# group: build")[1].split("# group:")[0]
    tools = ("cxx-compiler", "gxx", "cmake", "ninja", "gtest")
    libraries = [spec for spec in re.findall(r"- (.*)", group) if not spec.startswith(tools)]
    host = [spec for spec in recipe["outputs"][0]["requirements"]["host"] if isinstance(spec, str)]
    assert [spec.replace(" >", ">") for spec in host] == libraries
