"""The build ID, and the checks of optimization and of includes, on tiny trees."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from scratch import CHECKOUT, real_toolchain

PROJECT = """
cmake_minimum_required(VERSION 3.25)
project(tiny CXX)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_UNITY_BUILD ON)
include(cmake/optimization.cmake)
include(cmake/targets.cmake)
add_library(cnnbench_base STATIC src/a.cpp src/b.cpp)
target_compile_options(cnnbench_base PRIVATE ${EXTRA})
cnnbench_add_build_id(cnnbench_base)
"""


def run(*words, folder=None):
    path = f"{real_toolchain()}/bin:/usr/bin:/bin"
    return subprocess.run(words, cwd=folder, env={"PATH": path}, capture_output=True, text=True)


def succeed(*words):
    done = run(*words)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


class Tree:
    def __init__(self, root):
        self.sources, self.build = root / "sources", root / "build"
        shutil.copytree(CHECKOUT / "cmake", self.sources / "cmake")
        self.write("CMakeLists.txt", PROJECT)
        self.write("src/a.h", "int a();\n")
        self.write("src/a.cpp", '#include "a.h"\nint a() { return 1; }\n')
        self.write("src/b.cpp", '#include "a.h"\nint b() { return a(); }\n')

    def write(self, name, text):
        (self.sources / name).parent.mkdir(exist_ok=True)
        (self.sources / name).write_text(text)

    def configure(self, *options):
        compiler = next(Path(real_toolchain(), "bin").glob("*-conda-linux-gnu-g++"))
        succeed(
            "cmake",
            "-GNinja",
            f"-DCMAKE_CXX_COMPILER={compiler}",
            *options,
            "-S",
            self.sources,
            "-B",
            self.build,
        )
        return self

    def build_id(self):
        self.log = succeed("ninja", "-C", self.build)
        library = (self.build / "libcnnbench_base.a").read_bytes()
        return re.search(rb"CNNBENCH_BUILD_ID=([0-9a-f]{16})-([0-9a-f]{8})", library).groups()

    def check_optimization(self):
        return run("cmake", f"-DBUILD={self.build}", "-P", CHECKOUT / "cmake/check_optimization.cmake")

    def check_includes(self, *arguments):
        commands = self.build / "compile_commands.json"
        script = CHECKOUT / "scripts/check_includes.py"
        return run(sys.executable, "-B", script, commands, "1", *arguments, folder=self.sources)


@pytest.fixture
def tree(tmp_path):
    return Tree(tmp_path / "a tree")


def test_the_build_id_follows_the_sources_and_the_abi_and_nothing_else(tree, tmp_path):
    sources, abi = tree.configure().build_id()
    assert Tree(tmp_path / "copy").configure("-DCMAKE_CXX_FLAGS=-I/elsewhere").build_id() == (sources, abi)

    tree.write("docs/page.md", "Words.\n")
    tree.write("src/._a.cpp", "What macOS adds to a tarball.\n")
    assert tree.build_id() == (sources, abi)
    assert "Building" not in tree.log

    tree.write("src/unused.h", "struct Added {};\n")
    changed, same = tree.build_id()
    assert (changed != sources, same) == (True, abi)
    assert re.findall(r"Building CXX object \S*/(\S+)", tree.log) == ["build_id.cpp.o"]
    (tree.sources / "src/unused.h").unlink()
    assert tree.build_id() == (sources, abi)

    same, changed = tree.configure("-DCMAKE_CXX_FLAGS=-D_GLIBCXX_DEBUG").build_id()
    assert (same, changed != abi) == (sources, True)


def test_every_build_type_but_debug_is_optimized_whatever_the_flags(tree):
    for build_type in ("", "None", "RelWithDebInfo", "MinSizeRel", "Release"):
        done = tree.configure(
            f"-DCMAKE_BUILD_TYPE={build_type}", "-DCMAKE_CXX_FLAGS=-O0"
        ).check_optimization()
        assert done.returncode == 0, done.stderr
    done = tree.configure("-DCMAKE_BUILD_TYPE=Debug", "-DCMAKE_CXX_FLAGS=").check_optimization()
    assert (done.returncode, "no -O option" in done.stderr) == (1, True)


def test_a_target_with_a_level_of_its_own_is_named(tree):
    done = tree.configure("-DEXTRA=-O1").check_optimization()
    assert done.returncode == 1
    assert re.search(r"cnnbench_base\.dir/\S+: -O1", done.stderr)


def test_an_include_that_only_the_unit_supplies_is_found(tree):
    assert "Unity" in str(json.loads((tree.configure().build / "compile_commands.json").read_text()))
    assert "2 of 2 sources" in tree.check_includes().stdout
    tree.write("src/b.cpp", "int b() { return a(); }\n")
    tree.build_id()
    done = tree.check_includes("--all")
    assert done.returncode == 1
    assert "do not compile alone: src/b.cpp." in done.stderr
    assert tree.check_includes("src/a.cpp").returncode == 0
    assert "compiles no source in 'docs'" in tree.check_includes("docs").stderr
