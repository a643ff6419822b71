"""The package python/cnnbench: with the real program, with scripts in its place, and with a stub of torch."""

import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np
import pytest

import cnnbench

CHECKOUT = Path(__file__).parents[2]
TINY = {"batch_size": 2, "num_batches": 2, "num_warmup_batches": 0, "kernel_choice": "fixed", "device": "cpu"}


def write_script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/usr/bin/env bash\n{body}\n")
    path.chmod(0o755)
    return path


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    """Puts a script in the program's place. By default it prints its arguments."""

    def replace(body=r'printf "%s\n" "$@"'):
        monkeypatch.setenv("CNNBENCH", str(write_script(tmp_path / "stand in", body)))

    return replace


@pytest.fixture
def model(tmp_path):
    path = tmp_path / "my net.txt"
    path.write_text("image_side 8\nconv 4 3\nspatial_mean\ndense classes\n")
    return path


def test_a_run_returns_its_result_and_shows_its_output(model, capsys):
    label = "a 'b' $HOME; --c=d, é"
    result = cnnbench.run(model, **TINY, label=label, forward_only=False, weight_decay=1e-5, data_dir=None)
    assert f"total images/sec: {result.images_per_sec:.2f}" in capsys.readouterr().out
    assert "total images/sec" in result.output
    assert (result["label"], result["config"]["flags"]["weight_decay"]) == (label, 1e-5)
    assert (result.batch_size, len(result.step_seconds), result.top_1_accuracy) == (2, 2, None)
    assert "my net" in result.model
    assert min(result.losses) > 0
    assert result.peak_memory_bytes > 2**20
    assert f"{result.images_per_sec:.2f} images/sec, training, batch 2" in repr(result)
    assert json.loads(json.dumps(result)) == result
    assert pickle.loads(pickle.dumps(result)).output == result.output


def test_a_result_file_is_kept_and_a_stale_one_is_never_returned(model, tmp_path, capsys):
    file = tmp_path / "result.json"
    result = cnnbench.run(model, **TINY, json=file, quiet=True)
    assert json.loads(file.read_text()) == result
    assert cnnbench.run(model, **TINY, json=file, dry_run=True, quiet=True) == {}
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [({"batch_sise": 2}, 2, "batch_size"), ({"load_weights": "absent.safetensors"}, 1, "absent.safetensors")],
)
def test_a_failure_raises_with_the_programs_message(model, flags, status, cause):
    with pytest.raises(cnnbench.RunError, match=f"status {status}: .*{cause}") as raised:
        cnnbench.run(model, **TINY, **flags, quiet=True)
    error = pickle.loads(pickle.dumps(raised.value))
    assert error.status == status
    assert error.message in error.output


def test_a_killed_program_raises(stand_in):
    stand_in(r"printf 'last \xff words' >&2; kill -KILL $$")
    with pytest.raises(cnnbench.RunError, match="killed by signal 9: last \ufffd words"):
        cnnbench.run("lenet")


def test_values_become_flags(stand_in):
    stand_in()
    values = {"a": True, "b": False, "c": None, "d": ["x:1", 2], "e": Path("p q"), "f": np.int64(3), "g": ""}
    *words, last = cnnbench.run("a.onnx", input_shape=(8, 6, 1), **values).output.splitlines()
    assert (
        "|".join(words)
        == "--model=a.onnx|--a=true|--b=false|--d=x:1,2|--e=p q|--f=3|--g=|--input_shape=8x6x1"
    )
    assert not Path(last.removeprefix("--json=")).parent.exists()


@pytest.mark.parametrize(
    ("arguments", "error", "cause"),
    [
        ({"model": {}}, TypeError, "not a dict"),
        ({"label": {"a": 1}}, TypeError, "label has a value of the type dict"),
        ({"ps_hosts": ["a,b"]}, ValueError, "commas"),
        *(
            ({"input_shape": shape}, ValueError, "height")
            for shape in (8, "8", "8x0", (1, 3, 8, 8), (8.5, 8))
        ),
    ],
)
def test_wrong_arguments_start_nothing(stand_in, arguments, error, cause):
    stand_in("exit 1")
    with pytest.raises(error, match=cause):
        cnnbench.run(**{"model": "lenet", **arguments})


def start_python(code, folder=CHECKOUT / "python"):
    words = [
        sys.executable,
        "-BSc",
        f"import sys; sys.path.insert(0, {str(folder)!r}); import cnnbench; {code}",
    ]
    return subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


@pytest.mark.parametrize("reaction", ["echo saved; exit 1", "echo saved"], ids=["stops", "hangs"])
def test_an_interruption_ends_the_program(stand_in, reaction):
    stand_in(f"trap '{reaction}' INT; echo $$; while true; do sleep 0.05; done")
    # A shell's background job starts with SIGINT ignored.
    handler = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    with start_python(f"{handler}; cnnbench.run('lenet')") as python:
        child = int(python.stdout.readline())
        python.send_signal(signal.SIGINT)
        assert python.stdout.readline() == "saved\n"
        if "exit" not in reaction:
            python.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in python.communicate(timeout=60)[1]
    with pytest.raises(ProcessLookupError):
        os.kill(child, 0)


@pytest.mark.parametrize(
    ("package", "program"),
    [
        ("lib/python3.9/site-packages", "bin/cnnbench"),
        ("python", "cnnbench"),
        ("target", "target/bin/cnnbench"),
    ],
)
def test_the_program_that_came_with_the_package_is_found(tmp_path, monkeypatch, package, program):
    monkeypatch.delenv("CNNBENCH", raising=False)
    monkeypatch.setenv(
        "PATH", f"{write_script(tmp_path / 'other/cnnbench', 'echo other').parent}:/usr/bin:/bin"
    )
    shutil.copytree(CHECKOUT / "python", tmp_path / package)
    write_script(tmp_path / program, "echo own")
    if package == "python":
        write_script(tmp_path / "scripts/build", "")
    # Under -S, importing torch or anything else outside the standard library would fail.
    assert start_python("cnnbench.run('lenet')", tmp_path / package).communicate() == ("own\n", "")


def test_a_missing_program_is_named(monkeypatch):
    monkeypatch.setenv("CNNBENCH", "/absent")
    with pytest.raises(FileNotFoundError, match="CNNBENCH is '/absent'"):
        cnnbench.run("lenet")


class Module:
    training = True

    def __init__(self, *parts):
        self.parts = parts

    def modules(self):
        return [self, *self.parts]

    def parameters(self):
        return []

    def cpu(self):
        return self

    def eval(self):
        self.training = False
        return self

    buffers, float = parameters, cpu


class Conv2d(Module):
    in_channels = 1


class DataParallel(Module):
    module = property(lambda self: self.parts[0])


class GreyNet(Module):
    pass


@pytest.fixture
def torch(monkeypatch):
    stub = MagicMock(Tensor=type("Tensor", (), {}), zeros=lambda *shape, **_: shape, exports=[])
    stub.nn.configure_mock(Module=Module, Conv2d=Conv2d, DataParallel=DataParallel)
    stub.nn.parallel.DistributedDataParallel = DataParallel

    def export(module, arguments, path, dynamo=True, **options):
        Path(path).write_text("exported")
        if arguments[0][1] != 1:
            raise RuntimeError("expected 1 channel")
        stub.exports.append({"module": module, "shape": arguments[0], "dynamo": dynamo, **options})

    stub.onnx.export = export
    monkeypatch.setitem(sys.modules, "torch", stub)
    return stub


@pytest.mark.parametrize(("given", "shape"), [(None, (1, 1, 224, 224)), ("8x6", (1, 1, 8, 6))])
def test_a_copy_of_a_module_is_exported_with_its_norms(torch, stand_in, given, shape):
    stand_in('echo "${1##*/}" $#; cat "${1#--model=}"')
    module = GreyNet(Conv2d())
    assert cnnbench.run(DataParallel(module), input_shape=given).output == "GreyNet.onnx 2\nexported"
    (call,) = torch.exports
    assert (call["shape"], call["dynamo"], call["do_constant_folding"]) == (shape, False, False)
    assert (module.training, call["module"].training) == (True, False)


def test_results_name_a_module_by_its_class(torch, stand_in, tmp_path):
    stand_in("""echo '{"config": {"model": "/tmp/GreyNet.onnx"}}' >"${2#--json=}" """)
    result = cnnbench.run(GreyNet(Conv2d()), json=tmp_path / "result.json")
    assert result.model == "GreyNet"
    assert json.loads((tmp_path / "result.json").read_text()) == result


def test_a_failed_export_keeps_the_earlier_file(torch, tmp_path):
    file = tmp_path / "net.onnx"
    file.write_text("earlier")
    with pytest.raises(cnnbench.ExportError, match=r"height 3, width 8 and 8 channels.*expected 1 channel"):
        cnnbench.export(GreyNet(), file, (3, 8, 8))
    assert [(each, each.read_text()) for each in tmp_path.iterdir()] == [(file, "earlier")]


def test_without_onnx_the_error_says_what_to_install(torch, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ModuleNotFoundError, match="pip install onnx"):
        cnnbench.export(GreyNet(), tmp_path / "net.onnx")
