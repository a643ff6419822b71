"""A scratch checkout: the real scripts around a tiny program, with stand-ins for the conda tools."""

import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]

CMAKE_LISTS = """
cmake_minimum_required(VERSION 3.25)
project(scratch CXX)
file(GLOB sources src/*.cpp)
add_executable(cnnbench ${sources})
"""

# With arguments it becomes that command, so that a test can look at what the program inherited.
MAIN = """
#include <stdio.h>
#include <unistd.h>
#include "greeting.h"
int main(int argc, char** argv) { return argc > 1 ? execvp(argv[1], argv + 1) : puts(GREETING) < 0; }
"""

# Logs its call, and lends the real toolchain in place of a download.
WORKING_INSTALLER = """
echo "${0##*/} $*" >>"$CALLS"
while [[ $1 != --prefix ]]; do shift; done
ln -s "$TOOLCHAIN" "$2"
"""


@cache
def real_toolchain() -> str:
    return subprocess.check_output([CHECKOUT / "scripts/environment", "build"], text=True).strip()


def write_script(path: Path, body: str) -> Path:
    path.write_text(f"#!/usr/bin/env bash\n{body}\n")
    path.chmod(0o755)
    return path


class Scratch:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.checkout = root / "a checkout"
        self.launcher = self.checkout / "cnnbench"
        shutil.copytree(CHECKOUT / "scripts", self.checkout / "scripts")
        for name in ("cnnbench", "environment.yml"):
            shutil.copy(CHECKOUT / name, self.checkout)
        for name in ("cmake", "include", "src", "tests"):
            (self.checkout / name).mkdir()
        (self.checkout / "CMakeLists.txt").write_text(CMAKE_LISTS)
        (self.checkout / "src/main.cpp").write_text(MAIN)
        self.set_greeting("hello")

        # These hide the machine's own tools, so that no test can reach the network.
        (root / "tools").mkdir()
        pythons = ("python", "python3", *(f"python3.{minor}" for minor in range(9, 15)))
        for name in ("mamba", "conda", "pixi", "uv", *pythons):
            self.set_tool(name, f"echo {name} is broken; exit 1")
        self.set_tool("micromamba", WORKING_INSTALLER)
        (root / "calls").touch()
        self.variables = {
            "PATH": f"{root / 'tools'}:{os.environ['PATH']}",
            "HOME": str(root / "home"),
            "TMPDIR": str(root),
            "CALLS": str(root / "calls"),
            "TOOLCHAIN": real_toolchain(),
        }

    def set_greeting(self, text: str) -> None:
        (self.checkout / "src/greeting.h").write_text(f'#define GREETING "{text}"\n')

    def set_tool(self, name: str, body: str) -> None:
        write_script(self.root / "tools" / name, body)

    def installer_calls(self) -> list[str]:
        return (self.root / "calls").read_text().splitlines()

    def start(self, *words: str | Path) -> subprocess.Popen[str]:
        pipe = subprocess.PIPE
        return subprocess.Popen(
            words, cwd=self.root, env=self.variables, stdin=pipe, stdout=pipe, stderr=pipe, text=True
        )

    def run(self, *words: str | Path, stdin: str = "") -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            words, cwd=self.root, env=self.variables, input=stdin, capture_output=True, text=True, timeout=300
        )

    def launch(self, *arguments: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
        return self.run(self.launcher, *arguments, stdin=stdin)

    def environment(self, group: str = "build") -> subprocess.CompletedProcess[str]:
        return self.run(self.checkout / "scripts/environment", group)
