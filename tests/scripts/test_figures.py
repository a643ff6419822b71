"""bench/figures, with shell scripts in place of cnnbench and its peers."""

import json
import os
import re
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest

import figures_main
from figures_tables import interval, ratio_cell
from measure import Measurement
from provision import CHECKOUT
from scratch import write_script

PAGES = ("README.md", "docs/performance.md")


def printing(version, rate):
    return f'echo "{version}"; echo "Running warm up"; echo "total images/sec: {rate}"'


class Bench:
    def __init__(self, folder):
        self.folder = folder
        (folder / "docs").mkdir()
        for page in PAGES:
            shutil.copy(CHECKOUT / page, folder / page)
        (folder / "train-00000-of-00001").touch()
        self.set_cnnbench()
        self.set_peers()

    def script(self, name, body):
        return write_script(self.folder / name, f'echo "{name} $*" >>"{self.folder}/calls"\n{body}')

    def set_cnnbench(self, revision="0123456789abcdef", first=""):
        version = f'[[ $1 == --version ]] && printf "cnnbench 9.9\\nrevision: {revision}\\n" && exit'
        rate = "$([[ $* == *--data_dir* ]] && echo 27.0 || echo 30.0)"
        self.cnnbench = self.script("ours", f"{version}\n{first}\n{printing('cnnbench: 9.9', rate)}")

    def set_peers(self, version="2.5", first=""):
        rate = "$([[ $* == *--streams* ]] && echo 25.0 || echo 20.0)"
        self.python = self.script("theirs", f"{first}\n{printing(f'PyTorch: {version}', rate)}")

    def run(self, *arguments):
        places = [
            f"--cnnbench={self.cnnbench}",
            f"--pytorch_python={self.python}",
            f"--data_dir={self.folder}",
        ]
        return figures_main.main([*places, *arguments], self.folder)

    def pages(self):
        return [(self.folder / page).read_text() for page in PAGES]

    def rounds(self):
        return list(
            json.loads((self.folder / "cnnbench-results/figures.json").read_text())["rounds"].values()
        )


@pytest.fixture
def bench(tmp_path, monkeypatch):
    monkeypatch.setenv("CNNBENCH_CACHE", str(tmp_path))
    return Bench(tmp_path)


def test_the_interval_is_students_on_the_logarithms():
    # The logarithms to base 2 are 0, 1 and 2, so the margin is 4.303 / sqrt(3) = 2.484 doublings.
    assert interval([1, 2, 4]) == pytest.approx((2, 0.3574, 11.19), rel=1e-3)


def test_a_slow_spell_cancels_within_its_round():
    rounds = [{"a": Measurement(3 * pace, 1, 0, ""), "b": Measurement(2 * pace, 1, 0, "")} for pace in (1, 9)]
    assert ratio_cell(rounds, "a", "b") == "1.50x (1.50 to 1.50)"


def test_both_pages_get_tables_and_keep_their_text(bench):
    before = bench.pages()
    bench.set_peers(first=f"[[ $MALLOC_MMAP_MAX_ ]] && '{sys.executable}' -ISc 'b\"x\" * 2**28'")
    assert bench.run("--rows=mobilenet,inference") == 0

    readme, page = bench.pages()
    assert "| 32 | 30.0 | OpenVINO, throughput mode | 1.20x (1.20 to 1.20) |" in readme
    assert "| ONNX Runtime | 20.0 (20.0 to 20.0) | 1.50x (1.50 to 1.50) |" in page
    assert re.search(r"\| MobileNet training, fp32 \| 32 \| \d+ \| PyTorch, default malloc \|", page)
    assert "| Build | cnnbench 9.9 at revision 0123456 |\n| Peers | PyTorch 2.5 |" in page
    assert "Not measured: ResNet-50 v1.5 training, fp32, batch 32;" in page
    for old, new in zip(before, bench.pages(), strict=True):
        assert (old.split("<!--")[0], old.split("-->")[-1]) == (new.split("<!--")[0], new.split("-->")[-1])


def test_onnx_files_have_their_own_tables_and_rounds(bench, capsys):
    assert bench.run("--rows=mobilenet") == 0
    readme, page = bench.pages()
    bench.set_cnnbench("fedcba9", first=f"[[ $* == *vit_b_16* ]] && {{ {printing('', 10.0)}; exit; }}")
    rows = "vit_b_16_training,convnext_tiny_training,convnext_tiny_inference"
    assert bench.run("--onnx", f"--rows={rows}") == 0

    assert bench.pages()[0] == readme
    earlier, tables = bench.pages()[1].split("## ONNX files")
    assert page.startswith(earlier)
    assert "with tuned malloc | 2 of 5 | 0.87 | 0.50 |" in tables
    assert "and OpenVINO | 1 of 5 | 1.20 | 1.20 |" in tables
    assert capsys.readouterr().out.endswith(tables.split("-->\n\n")[1].split("\n<!--")[0])
    calls = (bench.folder / "calls").read_text()
    assert re.search(r"^ours --model=/\S+/vit_b_16\.onnx --batch_size=16", calls, re.MULTILINE)


def test_jpeg_input_is_compared_with_synthetic_input(bench):
    assert bench.run("--rows=fp32") == 0
    assert "| 27.0 (27.0 to 27.0) | 30.0 (30.0 to 30.0) | 0.90x (0.90 to 0.90) |" in bench.pages()[1]


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="two ranks need two CPUs")
def test_ranks_are_compared_with_the_slower_rank_of_ddp(bench):
    bench.set_peers(first=f"[[ $* == *--rank=1* ]] && {{ {printing('PyTorch: 2.5', 10.0)}; exit; }}")
    assert bench.run("--rows=ranks") == 0
    assert "| PyTorch DDP | 10.0 (10.0 to 10.0) | 3.00x (3.00 to 3.00) |" in bench.pages()[1]


def test_a_failed_row_keeps_its_rounds_and_resumes(bench):
    count = f"$(grep -c theirs.*mobilenet '{bench.folder}/calls')"
    bench.set_peers(first=f"[[ $* == *mobilenet* ]] && (({count} > 3)) && exit 1")
    assert bench.run("--rows=mobilenet,resnet56") == 1
    kept = bench.rounds()
    assert list(map(len, kept)) == [2, 4]

    bench.set_peers()
    assert bench.run("--rows=mobilenet,resnet56", "--extra_rounds=1") == 0
    mobilenet, resnet56 = bench.rounds()
    assert (mobilenet[:2], len(mobilenet), len(resnet56)) == (kept[0], 5, 5)
    assert [next(iter(each)) for each in mobilenet[:3]] == ["cnnbench", "pytorch_tuned", "cnnbench"]


def test_a_time_limit_shortens_all_rows_alike(bench, monkeypatch):
    minutes = iter(range(100))
    monkeypatch.setattr(figures_main, "time", SimpleNamespace(monotonic=lambda: 60 * next(minutes)))
    assert bench.run("--rows=mobilenet,resnet56", "--minutes=4.5") == 0
    assert list(map(len, bench.rounds())) == [2, 2]


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda bench, _: bench.set_cnnbench("fedcba9"), "have the build"),
        (lambda bench, _: bench.set_cnnbench(first="true"), "have the program_sha256"),
        (lambda bench, _: bench.set_peers("2.6"), "ran PyTorch 2.5, and this one PyTorch 2.6"),
        (lambda _, patch: patch.setattr(figures_main, "describe_cpu", lambda: "Z80"), "have the machine"),
        (lambda bench, _: (bench.folder / "cnnbench-results/figures.json").write_text("[]"), "not a file of"),
    ],
)
def test_unlike_rounds_are_never_mixed(bench, monkeypatch, capsys, change, complaint):
    assert bench.run("--rows=mobilenet") == 0
    before = bench.pages()
    change(bench, monkeypatch)
    assert bench.run("--rows=resnet56") == 1
    assert complaint in capsys.readouterr().err
    assert bench.pages() == before

    assert bench.run("--rows=resnet56", "--restart") == 0
    assert len(bench.rounds()) == 1


@pytest.mark.parametrize("where", ["program", "bench"])
def test_uncommitted_changes_are_marked(bench, where):
    if where == "program":
        bench.set_cnnbench("0123456789 (modified)")
    else:
        subprocess.run(["git", "init", "-q", bench.folder], check=True)
        (bench.folder / "bench").mkdir()
        (bench.folder / "bench/peer.py").touch()
    assert bench.run("--rows=mobilenet") == 0
    assert all("0123456 **and uncommitted changes**" in page for page in bench.pages())


def test_no_page_changes_without_real_rounds(bench, capsys):
    before = bench.pages()
    assert bench.run("--rows=latency", "--tiny") == 0
    assert "1.50x (1.50 to 1.50)" in capsys.readouterr().out
    assert bench.run("--minutes=0") == 1
    assert bench.pages() == before
    assert not (bench.folder / "cnnbench-results/figures.json").exists()


def test_a_page_without_markers_fails_before_any_run(bench, capsys):
    (bench.folder / "README.md").write_text("# cnnbench\n")
    assert bench.run() == 1
    assert "README.md needs one pair" in capsys.readouterr().err
    assert (bench.folder / "calls").read_text() == "ours --version\n"
