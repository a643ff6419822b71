"""The command line and environment that start each contender."""

from pathlib import Path

import provision
from contenders import Contender, Program
from measure import Command
from options import Options

# By default glibc returns large blocks to the kernel, so each step takes page faults on all its tensors.
TUNED_MALLOC = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 40)}

ON_CPU = ["--device=cpu", "--data_format=NHWC"]


def cnnbench_command(contender: Contender, options: Options) -> Command:
    program = options.cnnbench or provision.built_launcher()
    words = [str(program), *options.workload.flags(), f"--precision={options.workload.precision}", *ON_CPU]
    if contender.reads_jpeg:
        words += ["--data_name=imagenet", f"--data_dir={options.data_dir or provision.generated_records()}"]
    return Command(words, {})


def pytorch_command(contender: Contender, options: Options) -> Command:
    python = options.pytorch_python or provision.pytorch_python()
    words = [str(python), str(Path(__file__).with_name("pytorch_peer.py")), *options.workload.flags()]
    if not contender.compiled:
        return Command(words, {})
    # Freezing lets inference treat the weights as constants and pack them once.
    return Command([*words, "--compile"], {"TORCHINDUCTOR_FREEZING": str(int(options.workload.forward_only))})


def original_command(options: Options) -> Command:
    words = [str(options.original_python), str(options.original_script), *options.workload.flags(), *ON_CPU]
    # The original does not flush its lines, and one of them stops a clock.
    return Command(words, {"TF_USE_LEGACY_KERAS": "1", "PYTHONUNBUFFERED": "1"})


def prepare_command(contender: Contender, options: Options) -> Command:
    """Builds, installs or generates what the contender needs, so that none of it is timed."""
    match contender.program:
        case Program.CNNBENCH:
            command = cnnbench_command(contender, options)
        case Program.PYTORCH:
            command = pytorch_command(contender, options)
        case Program.ORIGINAL:
            command = original_command(options)
    malloc = TUNED_MALLOC if contender.tuned_malloc else {}
    return Command(command.words, {**command.variables, **malloc, "CUDA_VISIBLE_DEVICES": ""})
