import subprocess
import sys

import pytest

from scratch import CHECKOUT


def check(root, name, text):
    (root / "CMakeLists.txt").write_text("set(CNNBENCH_FOLDERS base\n  graph cli)\n")
    (root / name).parent.mkdir(parents=True)
    (root / name).write_text(text)
    script = CHECKOUT / "scripts/check_folder_order.py"
    return subprocess.run([sys.executable, script, name], cwd=root, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("name", "header"),
    [
        ("src/graph/a.cpp", '"base/shape.h"'),
        ("src/graph/ops/a.cpp", '"graph/value.h"'),
        ("src/base/a.cpp", "<nlohmann/json.hpp>"),
        ("tests/base/a.cpp", '"cli/flags.h"'),
    ],
)
def test_allowed(tmp_path, name, header):
    assert check(tmp_path, name, f"#include {header}\n").returncode == 0


@pytest.mark.parametrize("header", ['"cli/flags.h"', "<cli/flags.h>", '"../../cli/flags.h"'])
def test_later_folder_is_refused_with_its_line(tmp_path, header):
    done = check(tmp_path, "src/graph/ops/a.h", f"#pragma once\n#include {header}\n")
    assert done.returncode == 1
    assert "src/graph/ops/a.h:2: graph/ may not include" in done.stderr


def test_unlisted_folder_is_refused(tmp_path):
    done = check(tmp_path, "src/stray/a.h", "")
    assert done.returncode == 1
    assert "Add it to CNNBENCH_FOLDERS" in done.stderr
