"""The command line and environment that start each contender."""

from pathlib import Path

import provision
from contenders import Contender, Program
from measure import Command
from options import Options
from workload import MODELS, Workload

# By default glibc returns large blocks to the kernel, so each step takes page faults on all its tensors.
TUNED_MALLOC = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 40)}


def flags_of_the_original(contender: Contender, workload: Workload, options: Options) -> list[str]:
    flags = [*workload.flags(), f"--device={workload.device}", "--data_format=NHWC"]
    flags.append(f"--data_name={MODELS[workload.model].dataset}")
    if contender.reads_jpeg or workload.input != "synthetic":
        flags.append(f"--data_dir={options.data_dir or provision.generated_records()}")
    if workload.input == "distorted_jpeg":
        flags += ["--distortions", "--nodistort_color_in_yiq"]  # on TensorFlow 2 the original has only HSV
    return flags


def cnnbench_command(contender: Contender, workload: Workload, options: Options) -> Command:
    program = options.cnnbench or provision.built_program()
    flags = flags_of_the_original(contender, workload, options)
    if MODELS[workload.model].from_torchvision:
        file = provision.exported_networks(workload.model, peers_python(options)) / workload.model
        flags[flags.index(f"--model={workload.model}")] = f"--model={file}"
    if contender.engine != "native":
        flags.append(f"--engine={contender.engine}")
    return Command([str(program), *flags, f"--precision={workload.precision}"], {})


def peers_python(options: Options) -> Path:
    return options.pytorch_python or provision.pytorch_python()


def peer_words(script: str, workload: Workload, options: Options) -> list[str]:
    start = [str(peers_python(options)), str(Path(__file__).with_name(script))]
    return [*start, *workload.flags(), f"--precision={workload.precision}"]


def onnx_peer_words(script: str, workload: Workload, options: Options) -> list[str]:
    network = provision.exported_networks(workload.model, peers_python(options)) / "folded.onnx"
    return [*peer_words(script, workload, options), f"--onnx={network}"]


def onnxruntime_command(contender: Contender, workload: Workload, options: Options) -> Command:
    return Command(onnx_peer_words("onnxruntime_peer.py", workload, options), {"ORT_DISABLE_TELEMETRY": "1"})


def openvino_command(contender: Contender, workload: Workload, options: Options) -> Command:
    words = onnx_peer_words("openvino_peer.py", workload, options)
    return Command([*words, "--streams"] if contender.streams else words, {})


def pytorch_command(contender: Contender, workload: Workload, options: Options) -> Command:
    words = [*peer_words("pytorch_peer.py", workload, options), f"--device={workload.device}"]
    if not contender.compiled:
        return Command(words, {})
    # Freezing lets inference treat the weights as constants and pack them once.
    return Command([*words, "--compile"], {"TORCHINDUCTOR_FREEZING": str(int(workload.forward_only))})


def original_command(contender: Contender, workload: Workload, options: Options) -> Command:
    flags = flags_of_the_original(contender, workload, options)
    words = [str(options.original_python), str(options.original_script), *flags]
    # The original does not flush its lines, and one of them stops a clock.
    return Command(words, {"TF_USE_LEGACY_KERAS": "1", "PYTHONUNBUFFERED": "1"})


def prepare_command(contender: Contender, workload: Workload, options: Options) -> Command:
    """Builds, installs or generates what the contender needs, so that none of it is timed."""
    command = {
        Program.CNNBENCH: cnnbench_command,
        Program.PYTORCH: pytorch_command,
        Program.ORIGINAL: original_command,
        Program.ONNXRUNTIME: onnxruntime_command,
        Program.OPENVINO: openvino_command,
    }[contender.program](contender, workload, options)
    malloc = TUNED_MALLOC if contender.tuned_malloc else {}
    no_gpus = {"CUDA_VISIBLE_DEVICES": ""} if workload.device == "cpu" else {}
    return Command(command.words, {**command.variables, **malloc, **no_gpus})
