import subprocess
import sys

import pytest

from scratch import CHECKOUT

TREE = {
    "CMakeLists.txt": "set(CNNBENCH_FOLDERS base\n  graph engines cli)\n",
    "include/cnnbench/api.h": "",
    "src/base/shape.h": "",
    "src/graph/value.h": "",
    "src/graph/ops/inner/conv.h": "",
    "src/engines/cuda/CMakeLists.txt": "cnnbench_module(cuda SOURCES a.cpp)\n",
    "src/engines/cuda/pass_names.h": "",
    "src/engines/cuda/program.h": "",
    "src/engines/tensorflow/CMakeLists.txt": "cnnbench_module(tensorflow SOURCES a.cpp)\n",
    "src/cli/flags.h": "",
    "tests/support/bridge.h": "",
}


def check(root, name, text, others=None):
    for file, contents in {**TREE, **(others or {}), name: text}.items():
        (root / file).parent.mkdir(parents=True, exist_ok=True)
        (root / file).write_text(contents, encoding="utf-8")
    script = CHECKOUT / "scripts/check_folder_order.py"
    return subprocess.run([sys.executable, script, name], cwd=root, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("name", "header"),
    [
        ("src/graph/a.cpp", '"base/shape.h"'),
        ("src/graph/ops/a.cpp", '"graph/value.h"'),
        ("src/base/a.cpp", "<nlohmann/json.hpp>"),
        ("tests/base/a.cpp", '"cli/flags.h"'),
        ("src/cli/a.cpp", '"cnnbench/api.h"'),
        ("include/cnnbench/a.h", "<cnnbench/api.h>"),
        ("src/engines/cuda/nvidia/a.cu", '"engines/cuda/program.h"'),
        ("src/engines/a.cpp", '"engines/cuda/pass_names.h"'),
        ("src/graph/itself.h", '"itself.h"'),
    ],
)
def test_allowed(tmp_path, name, header):
    done = check(tmp_path, name, f"#include {header}\n")
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    "line",
    [
        '#include "cli/flags.h"',
        "#include <cli/flags.h>",
        '#include "../../cli/flags.h"',
        '#include "inner/../../../cli/flags.h"',
        "#include <base/../cli/flags.h>",
        '#include "{root}/src/cli/flags.h"',
        '/* a */ # /* b */ include \\\n"cli/flags.h"',
        "#include_next<cli/flags.h>",
        '#define HWY_TARGET_INCLUDE "cli/flags.h"',
    ],
)
def test_later_folder_is_refused_with_its_line(tmp_path, line):
    done = check(tmp_path, "src/graph/ops/a.h", f"#pragma once\n{line.format(root=tmp_path)}\n")
    assert done.returncode == 1
    assert "src/graph/ops/a.h:2: graph/ may not include" in done.stderr


@pytest.mark.parametrize(
    ("name", "text", "reason"),
    [
        ("src/engines/cuda/nvidia/a.cu", '#include "cli/flags.h"', "cli/ comes after it"),
        ("src/base/a.h", '\ufeff#include "cli/flags.h"', "cli/ comes after it"),
        ("src/cli/a.cpp", '#include "engines/cuda/program.h"', "belongs to the module cuda"),
        ("src/engines/a.cpp", '#include "cuda/program.h"', "belongs to the module cuda"),
        ("src/engines/tensorflow/a.cpp", '#include "engines/cuda/program.h"', "belongs to the module cuda"),
        ("src/engines/cuda/pass_names.h", '#include "program.h"', "belongs to the module cuda"),
        ("include/cnnbench/a.h", '#include "base/shape.h"', "it is not installed"),
        ("src/base/a.cpp", '#include "../../tests/support/bridge.h"', "none of CNNBENCH_FOLDERS"),
        ("src/base/a.cpp", '#define HEADER "cli/flags.h"\n#include HEADER', "the macro HEADER hides"),
    ],
)
def test_other_ways_round_are_refused(tmp_path, name, text, reason):
    done = check(tmp_path, name, text)
    assert done.returncode == 1
    assert reason in done.stderr


def test_included_file_of_any_ending_is_checked(tmp_path):
    done = check(tmp_path, "src/base/a.cpp", '#include "a.inc"', {"src/base/a.inc": '#include "cli/flags.h"'})
    assert done.returncode == 1
    assert "src/base/a.inc:1: base/ may not include" in done.stderr


def test_unlisted_folder_is_refused(tmp_path):
    done = check(tmp_path, "src/stray/a.h", "")
    assert done.returncode == 1
    assert "Add it to CNNBENCH_FOLDERS" in done.stderr
