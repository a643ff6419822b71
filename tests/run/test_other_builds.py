"""A copy of the program or of a module becomes another build when its build ID is overwritten."""

import re
import subprocess
from pathlib import Path

import pytest

from runs import CHECKOUT

OTHER_SOURCES = "0123456789abcdef"


def copy_as_other_build(file, copy):
    copy.parent.mkdir(parents=True, exist_ok=True)
    other, count = re.subn(rb"(?<=CNNBENCH_BUILD_ID=)[0-9a-f]{16}", OTHER_SOURCES.encode(), file.read_bytes())
    assert count == 1
    copy.write_bytes(other)
    copy.chmod(0o755)
    return copy.absolute()


@pytest.fixture
def program(runs):
    if runs.program == CHECKOUT / "cnnbench":
        return Path(subprocess.check_output([CHECKOUT / "scripts/build"], text=True).strip())
    return runs.program


@pytest.fixture
def grpc_module(program):
    if (provider := program.with_name("provide-module")).exists():
        return Path(subprocess.check_output([provider, "grpc"], text=True).strip())
    module = program.parent / "modules/grpc.so"
    return module if module.exists() else pytest.skip("needs a build folder with the grpc module")


def failure_of(process):
    errors = process.communicate(timeout=200)[1]
    assert process.returncode == 1, errors
    return errors


def test_a_module_of_another_build_is_refused(runs, program, grpc_module):
    runs.program = copy_as_other_build(program, Path("other/cnnbench"))
    Path("other/modules").mkdir()
    Path("other/modules/grpc.so").symlink_to(grpc_module)
    for worker in runs.start_workers(""):
        errors = failure_of(worker)
        assert "grpc.so' is from another build of cnnbench" in errors
        assert f"this program's build ID is {OTHER_SOURCES}-" in errors


def test_workers_of_different_sources_both_say_so(runs, program, grpc_module):
    other = copy_as_other_build(program, Path("other/cnnbench"))
    copy_as_other_build(grpc_module, Path("other/modules/grpc.so"))
    for worker in runs.start_workers("", programs=[program, other]):
        assert "were built from different sources of cnnbench" in failure_of(worker)
