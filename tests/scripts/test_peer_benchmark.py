import json
import sys

import pytest

from main import main
from measure import Command, Failure, measure
from scratch import write_script


def printing(rate):
    return f'echo "cnnbench:    9.9"; echo "Running warm up"; echo "total images/sec: {rate}"'


@pytest.fixture
def contest(tmp_path, monkeypatch):
    """Runs the benchmark on shell scripts, which log their calls. Returns its status and first contest."""
    monkeypatch.setenv("CNNBENCH_CACHE", str(tmp_path))

    def run(cnnbench, pytorch, *arguments):
        log = f'echo "${{0##*/}} malloc=$MALLOC_MMAP_MAX_ $*" >>"{tmp_path}/calls"\n'
        (tmp_path / "train-00000-of-00001").touch()
        status = main(
            [
                f"--cnnbench={write_script(tmp_path / 'ours', log + cnnbench)}",
                f"--pytorch_python={write_script(tmp_path / 'theirs', log + pytorch)}",
                f"--data_dir={tmp_path}",
                f"--json={tmp_path / 'result.json'}",
                *arguments,
            ]
        )
        return status, json.loads((tmp_path / "result.json").read_text())["contests"][0]

    return run


def test_ratios_take_the_fastest_and_the_leanest_peer(contest, capsys):
    cnnbench = f"if [[ $* == *--data_dir* ]]; then {printing(28.5)}; else {printing(30.0)}; fi"
    fill_memory = f"'{sys.executable}' -c 'b\"x\" * 2**29'"
    pytorch = f"if [[ $MALLOC_MMAP_MAX_ ]]; then {fill_memory}; {printing(20.0)}; else {printing(10.0)}; fi"
    status, result = contest(cnnbench, pytorch, "--rounds=1")

    assert status == 0
    ratios = result["ratios"]
    assert (ratios["speed"]["against"], ratios["speed"]["value"]) == ("pytorch_tuned", 1.5)
    assert ratios["memory"]["against"] == "pytorch"
    assert ratios["jpeg"]["value"] == pytest.approx(0.95)
    assert 2**29 < result["contenders"]["pytorch_tuned"]["median"]["peak_memory_bytes"] < 2**30
    assert result["contenders"]["cnnbench"]["runs"][0]["version"] == "cnnbench 9.9"
    assert "| cnnbench | 30.00 | 30.00 to 30.00 |" in capsys.readouterr().out


def test_order_rotates_and_all_get_the_same_work(contest, tmp_path, monkeypatch):
    monkeypatch.setenv("MALLOC_MMAP_MAX_", "7")
    contenders = "--contenders=cnnbench,pytorch,pytorch_tuned"
    contest(printing(1.0), printing(1.0), contenders, "--rounds=2", "--batch_size=5", "--forward_only")

    calls = [line.split() for line in (tmp_path / "calls").read_text().splitlines()]
    ours, default, tuned = ["ours", "malloc="], ["theirs", "malloc="], ["theirs", "malloc=0"]
    assert [call[:2] for call in calls] == [ours, ours, default, tuned, default, tuned, ours]
    assert "--num_batches=1" in calls[0]  # untimed, to choose kernels
    assert all("--num_batches=60" in call for call in calls[1:])
    assert all({"--model=resnet50_v1.5", "--batch_size=5", "--forward_only"} <= set(call) for call in calls)


def test_gpu_contest_is_against_the_better_of_eager_and_compiled(contest, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    sees_gpu = "[[ $CUDA_VISIBLE_DEVICES == 3 && $* == *--device=gpu* && $* == *fp16* ]] || exit 1; "
    pytorch = f"if [[ $* == *--compile* ]]; then {printing(20.0)}; else {printing(10.0)}; fi"
    work = ["--device=gpu", "--precision=fp16", "--rounds=1"]
    status, result = contest(sees_gpu + printing(30.0), sees_gpu + pytorch, *work)

    assert status == 0
    assert list(result["contenders"]) == ["cnnbench", "pytorch", "pytorch_compiled"]
    assert (result["ratios"]["speed"]["against"], result["ratios"]["speed"]["value"]) == (
        "pytorch_compiled",
        1.5,
    )


@pytest.fixture
def original(tmp_path):
    (tmp_path / "tf_cnn_benchmarks.py").touch()
    python = write_script(tmp_path / "old", f'echo "old $*" >>"{tmp_path}/calls"\n{printing(25.0)}')
    return f"--original_dir={tmp_path}", f"--original_python={python}"


def test_summary_covers_each_combination_and_says_who_cannot(contest, original, capsys, tmp_path):
    work = ["--model=resnet56,mobilenet", "--precision=fp32,bf16", "--mode=training,forward", "--rounds=1"]
    contenders = "--contenders=cnnbench,pytorch,original"
    status, _ = contest(printing(30.0), printing(20.0), *original, *work, contenders)

    assert status == 0
    output = capsys.readouterr().out
    assert "| resnet56 | training, fp32 | 128 | 30.0 | 20.0 | 25.0 | 1.20 |" in output
    assert "| resnet56 | forward, bf16 | 128 | 30.0 | 20.0 | cannot | 1.50 |" in output
    assert "| mobilenet | training, fp32 | 32 | 30.0 | 20.0 | cannot | 1.50 |" in output
    assert "| Geometric mean | training, fp32 |  |  |  |  | 1.34 |" in output
    assert "original takes no part: it cannot run this model" in output
    calls = (tmp_path / "calls").read_text().splitlines()
    assert len(calls) == 2 * 8 + 8 + 2
    assert sum("--precision=bf16" in call for call in calls) == 12
    assert all("--data_name=cifar10" in call for call in calls if call.startswith("old"))


def test_inference_engines_share_one_export_and_do_not_train(contest, tmp_path, capsys):
    peers = f"if [[ $* == *--streams* ]]; then {printing(40.0)}; else {printing(20.0)}; fi"
    contenders = "--contenders=cnnbench,onnxruntime,openvino,openvino_streams"
    _, result = contest(printing(30.0), peers, contenders, "--mode=forward,training", "--rounds=1")

    assert result["ratios"]["speed"]["against"] == "openvino_streams"
    output = capsys.readouterr().out
    assert "| cnnbench | ONNX Runtime | OpenVINO | Speed |" in output
    assert "| forward, fp32 | 32 | 30.0 | 20.0 | 40.0 | 0.75 |" in output
    assert "| training, fp32 | 32 | 30.0 | cannot | cannot | - |" in output
    calls = (tmp_path / "calls").read_text().splitlines()
    (export,) = [call for call in calls if "export_onnx.py" in call]
    assert sum(f"--onnx={export.split()[-1]}/folded.onnx" in call for call in calls) == 3


def test_no_mean_leaves_out_a_failed_model(contest, capsys):
    cnnbench = f"[[ $* == *vgg16* ]] && exit 1; {printing(30.0)}"
    work = ["--model=alexnet,vgg16,googlenet", "--contenders=cnnbench,pytorch", "--rounds=1"]
    contest(cnnbench, printing(20.0), *work)
    assert "| Geometric mean | training, fp32 |  |  |  | - | - |" in capsys.readouterr().out


def test_input_contest_gives_both_programs_the_records(contest, original, tmp_path):
    work = ["--model=trivial", "--input=jpeg,distorted_jpeg", "--rounds=1"]
    _, result = contest(printing(50.0), "exit 1", *original, *work)

    assert list(result["contenders"]) == ["cnnbench", "original", "original_tuned"]
    assert result["ratios"]["speed"]["value"] == 2
    calls = (tmp_path / "calls").read_text().splitlines()
    assert all(f"--data_dir={tmp_path}" in call for call in calls)
    assert ["--distortions --nodistort_color_in_yiq" in call for call in calls] == [False] * 4 + [True] * 4


def test_failed_contender_is_reported(contest, capsys):
    status, result = contest(
        printing(1.0), "echo no torch here >&2; exit 4", "--contenders=cnnbench,pytorch", "--rounds=2"
    )
    assert status == 1
    assert result["ratios"] == {}
    assert result["contenders"]["pytorch"]["failures"][0]["last_output"] == "no torch here"
    table = capsys.readouterr().out
    assert "| pytorch | failed |" in table
    assert "pytorch failed in 2 of 2 rounds" in table


@pytest.mark.parametrize(
    ("script", "timeout", "reason"),
    [
        (printing(1.0) + "; exit 2", 300, "status 2"),
        ("kill -9 $$", 300, "signal 9"),
        ("echo total images/sec: 1.0", 300, "Running warm up"),
        (printing("nan"), 300, "total images/sec"),
        (printing("0.00"), 300, "total images/sec"),
        ("sleep 300; true", 0.1, "--timeout"),
    ],
)
def test_run_without_a_sound_figure_is_a_failure(script, timeout, reason):
    outcome = measure(Command(["bash", "-c", script], {}), timeout)
    assert isinstance(outcome, Failure)
    assert reason in outcome.reason


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("--rounds=0", "1 or more"),
        ("--contenders=cnnbench,jax", "no contender is called 'jax'"),
        ("--model=vgg16,vgg", "no model is called 'vgg'"),
        ("--model=resnet56 --input=jpeg", "for ImageNet models"),
        ("--contenders=pytorch --input=jpeg", "pytorch reads no TFRecords"),
        ("--contenders=original", "needs --original_dir"),
        ("--original_python=sh", "give both"),
        ("--original_dir=/missing", "has no tf_cnn_benchmarks.py"),
        ("--pytorch_python=/missing", "is not a program"),
        ("--data_dir=/missing", "has no train-*-of-*"),
        ("--json=/missing/result.json", "cannot write"),
    ],
)
def test_bad_option_is_refused(argument, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(argument.split())
    assert message in capsys.readouterr().err
