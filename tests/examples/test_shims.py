import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
FOLDER = "scripts/tf_cnn_benchmarks"
SHIM = CHECKOUT / FOLDER / "tf_cnn_benchmarks.py"
COMMANDS = {"tf_cnn_benchmarks.py": [], "all_reduce_benchmark.py": [b"all_reduce_benchmark"]}


def place_program(path, name):
    """A program that prints this name and then its arguments."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f'#!/bin/sh\nprintf "%s\\0" {name} "$@"\n')
    path.chmod(0o755)
    return path


def python(*arguments, cwd=None, **environment):
    return subprocess.run(
        [sys.executable, *arguments], cwd=cwd, env=environment, capture_output=True, timeout=60
    )


def words(run):
    assert (run.returncode, run.stderr) == (0, b"")
    return run.stdout.split(b"\0")[:-1]


@pytest.fixture
def clone(tmp_path):
    root = tmp_path / "a clone"
    shutil.copytree(CHECKOUT / FOLDER, root / FOLDER, symlinks=True)
    for name in COMMANDS:
        shutil.copy(CHECKOUT / name, root, follow_symlinks=False)
    place_program(root / "cnnbench", "launcher")
    return root


@pytest.mark.parametrize("name", COMMANDS)
@pytest.mark.parametrize(("cwd", "folder"), [(".", "."), (".", FOLDER), (FOLDER, "."), ("..", "a clone")])
def test_in_a_checkout_it_runs_the_launcher(clone, name, cwd, folder):
    other = place_program(clone.parent / "bin/cnnbench", "other")
    run = python(Path(folder, name), "--a=1", cwd=clone / cwd, PATH=other.parent)
    assert words(run) == [b"launcher", *COMMANDS[name], b"--a=1"]


@pytest.mark.parametrize("name", COMMANDS)
def test_a_link_of_any_name_leads_back_to_the_checkout(clone, tmp_path, name):
    (tmp_path / "bench.py").symlink_to(Path(clone.name, name))
    assert words(python(tmp_path / "bench.py")) == [b"launcher", *COMMANDS[name]]


@pytest.mark.parametrize("name", COMMANDS)
def test_a_copy_prefers_the_variable_then_its_neighbour_then_the_path(tmp_path, name):
    copy = shutil.copy(CHECKOUT / name, tmp_path)
    path = place_program(tmp_path / "bin/cnnbench", "path").parent
    chosen = place_program(path / "nightly", "chosen")
    (tmp_path / "cnnbench").mkdir()
    assert words(python(copy, PATH=path, CNNBENCH="")) == [b"path", *COMMANDS[name]]
    (tmp_path / "cnnbench").rmdir()
    place_program(tmp_path / "cnnbench", "neighbour")
    assert words(python(copy, PATH=path))[0] == b"neighbour"
    for value in (chosen, "nightly", "bin/nightly"):
        assert words(python(copy, cwd=tmp_path, PATH=path, CNNBENCH=value))[0] == b"chosen"


@pytest.mark.parametrize(
    ("name", "environment", "complaint"),
    [
        (SHIM.name, {"PATH": "/nowhere"}, "nor on the PATH. Set CNNBENCH"),
        (SHIM.name, {"PATH": "bin", "CNNBENCH": "gone/cnnbench"}, "CNNBENCH is 'gone/cnnbench'"),
        (SHIM.name, {"CNNBENCH": f"./{SHIM.name}"}, "is this script"),
        (SHIM.name, {"CNNBENCH": "./damaged"}, "cannot run ./damaged: Exec format error"),
        ("renamed.py", {"PATH": "bin"}, "Call it tf_cnn_benchmarks.py or all_reduce_benchmark.py"),
    ],
)
def test_it_says_why_it_cannot_start_the_program(tmp_path, name, environment, complaint):
    place_program(tmp_path / "bin/cnnbench", "path")
    (tmp_path / "damaged").touch(0o755)
    run = python(shutil.copy(SHIM, tmp_path / name), cwd=tmp_path, **environment)
    assert (run.returncode, run.stdout, run.stderr.count(b"\n")) == (1, b"", 1)
    assert complaint in run.stderr.decode()


def test_importing_it_runs_nothing(clone):
    run = python("-c", "import tf_cnn_benchmarks", cwd=clone)
    assert run.stdout == b""
    assert b"is only a script. From Python, call cnnbench.run" in run.stderr


@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
def test_arguments_arrive_byte_for_byte(clone, locale):
    arguments = [b"", b"--", b"-c", b"a b\n$HOME '*", "é".encode(), bytes(range(1, 256))]
    assert words(python(clone / SHIM.name, *arguments, LC_ALL=locale))[1:] == arguments


@pytest.mark.parametrize("locale", [{}, {"LANG": "C"}, {"LC_CTYPE": "POSIX"}, {"LC_CTYPE": "C.UTF-8"}])
def test_the_environment_arrives_unchanged(locale):
    given = {"CNNBENCH": shutil.which("env"), "BYTES": os.fsdecode(b"\xff"), **locale}
    arrived = words(python(SHIM, "-0", **given))
    assert sorted(arrived) == sorted(os.fsencode(f"{name}={value}") for name, value in given.items())


@pytest.mark.parametrize("blow", [signal.SIGTERM, signal.SIGPIPE, signal.SIGXFSZ])
def test_the_program_takes_over_the_process_with_its_signals(blow):
    script = f"ulimit -c 0; echo $$; kill -{int(blow)} $$"
    with subprocess.Popen(
        [sys.executable, SHIM, "-c", script], env={"CNNBENCH": "/bin/sh"}, stdout=subprocess.PIPE
    ) as process:
        assert int(process.stdout.read()) == process.pid
    assert process.returncode == -blow


def test_old_command_lines_reach_the_real_program(installed):
    def run(name, *flags):
        copy = shutil.copy(CHECKOUT / name, installed.folder)
        small = [
            "--device=cpu",
            "--model=lenet",
            "--batch_size=2",
            "--num_batches=2",
            "--num_warmup_batches=1",
        ]
        process = installed.start(name, [sys.executable, copy, *small, *flags])
        return process.wait(), process.output

    status, output = run("tf_cnn_benchmarks.py", "--kernel_choice=fixed")
    assert (status, "total images/sec: " in output) == (0, True)
    status, output = run("all_reduce_benchmark.py", "--variable_update=replicated", "--num_gpus=2")
    assert (status, "Average time per step: " in output) == (0, True)
    assert run("tf_cnn_benchmarks.py", "--no_such_flag") == (2, "")


def test_horovods_published_command_line_runs(installed):
    script = shutil.copy(SHIM, installed.folder)
    options = "-np 2 -bind-to none -map-by slot -rank-by slot -x PATH -mca pml ob1 -mca btl self,sm"
    mpirun = ["cnnbench", "mpirun", "--allow-run-as-root", "--oversubscribe", *options.split()]
    job = installed.start("job", [*mpirun, sys.executable, script, "--variable_update=horovod", "--dry_run"])
    assert job.wait() == 0, job.errors
    assert job.output.count("['horovod/gpu:0', 'horovod/gpu:1']") == 2
