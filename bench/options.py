"""The benchmark's command line."""

import argparse
import itertools
import os
import shutil
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from contenders import CONTENDERS, Contender, Program
from workload import DEVICES, INPUTS, MODELS, MODES, OPTIMIZERS, PRECISIONS, Workload


@dataclass(frozen=True)
class Options:
    workloads: list[Workload]
    contenders: list[Contender]
    rounds: int
    timeout: int
    json: Path | None
    cnnbench: Path | None
    data_dir: Path | None
    pytorch_python: Path | None
    original_script: Path | None
    original_python: Path | None


def at_least(minimum: int) -> Callable[[str], int]:
    def integer(text: str) -> int:
        if int(text) < minimum:
            raise argparse.ArgumentTypeError(f"must be {minimum} or more, not {text}")
        return int(text)

    return integer


def executable(text: str) -> Path:
    found = shutil.which(text)
    if found is None:
        raise argparse.ArgumentTypeError(f"'{text}' is not a program; give the path of an executable file")
    # Not resolve(): a virtual environment's python is a link, and loses its packages when followed.
    return Path(found).absolute()


def record_folder(text: str) -> Path:
    if not any(Path(text).glob("train-*-of-*")):
        raise argparse.ArgumentTypeError(f"'{text}' has no train-*-of-* file; omit the flag to generate some")
    return Path(text).absolute()


def original_script(text: str) -> Path:
    for folder in (Path(text), Path(text, "scripts", "tf_cnn_benchmarks")):
        if (script := folder / "tf_cnn_benchmarks.py").is_file():
            return script.absolute()
    raise argparse.ArgumentTypeError(
        f"'{text}' has no tf_cnn_benchmarks.py; give its folder, or a checkout of tensorflow/benchmarks"
    )


def writable_file(text: str) -> Path:
    path = Path(text)
    if path.is_dir() or not (
        path.parent.is_dir()
        and os.access(path if path.exists() and not path.is_file() else path.parent, os.W_OK)
    ):
        raise argparse.ArgumentTypeError(f"cannot write '{text}'; name a file in a folder that you can write")
    return path


def list_of(kind: str, choices: Collection[str]) -> Callable[[str], list[str]]:
    def names(text: str) -> list[str]:
        chosen = list(dict.fromkeys(name.strip() for name in text.split(",")))
        for name in chosen:
            if name not in choices:
                raise argparse.ArgumentTypeError(
                    f"no {kind} is called '{name}'; choose from {', '.join(choices)}"
                )
        return chosen

    return names


def model_list(text: str) -> list[str]:
    if text == "all":
        return [name for name, model in MODELS.items() if name != "trivial" and not model.from_torchvision]
    return list_of("model", MODELS)(text)


def contender_list(text: str) -> list[Contender]:
    by_name = {contender.name: contender for contender in CONTENDERS}
    return [by_name[name] for name in list_of("contender", by_name)(text)]


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="bench/run",
        description="Runs cnnbench and its peers in turn, and prints Markdown tables.",
        epilog="contenders:\n" + "\n".join(f"  {each.name:21}{each.description}" for each in CONTENDERS),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    default = "(default: %(default)s)"
    add = parser.add_argument_group("the work; lists give a contest for each combination").add_argument
    add(
        "--model",
        type=model_list,
        metavar="A,B",
        default="resnet50_v1.5",
        help=f"{', '.join(MODELS)}; or all, which leaves out trivial and the ONNX files {default}",
    )
    for name, choices in (("mode", MODES), ("precision", PRECISIONS), ("input", INPUTS)):
        listed = f"{', '.join(choices)} {default}"
        add(f"--{name}", type=list_of(name, choices), metavar="A,B", default=choices[0], help=listed)
    add("--forward_only", action="store_const", dest="mode", const=["forward"], help="--mode=forward")
    add("--batch_size", type=at_least(1), metavar="N", help="(default: by model, mostly 32)")
    add(
        "--num_batches",
        type=at_least(1),
        metavar="N",
        help="timed (default: mostly 10; more for small batches)",
    )
    add("--num_warmup_batches", type=at_least(0), metavar="N", help="(default: mostly 3; more likewise)")
    add("--device", choices=DEVICES, default=DEVICES[0], help=f"a GPU takes ten times the steps {default}")
    add("--optimizer", choices=OPTIMIZERS, default=OPTIMIZERS[0], help=default)
    add(
        "--num_intra_threads",
        type=at_least(1),
        metavar="N",
        help="give it under a cgroup's CPU quota, which peers may not see (default: each program chooses)",
    )

    add = parser.add_argument_group("the contest").add_argument
    add(
        "--contenders",
        type=contender_list,
        metavar="A,B",
        help="(default: all at hand but pytorch_compiled and cnnbench_tensorflow; on a GPU, "
        "cnnbench, pytorch and pytorch_compiled)",
    )
    add("--rounds", type=at_least(1), metavar="N", default=5, help=f"runs of each contender {default}")
    add("--timeout", type=at_least(1), metavar="SECONDS", default=3600, help=f"for one run {default}")
    add("--json", type=writable_file, metavar="FILE", help="also write every run's figures here")

    add = parser.add_argument_group("where things are").add_argument
    add("--cnnbench", type=executable, metavar="PROGRAM", help="(default: this checkout's build)")
    add("--data_dir", type=record_folder, metavar="DIR", help="ImageNet TFRecords (default: generate some)")
    add(
        "--pytorch_python",
        type=executable,
        metavar="PYTHON",
        help="with torch, torchvision, onnx, onnxruntime and openvino (default: install them in the cache)",
    )
    add("--original_dir", type=original_script, metavar="DIR", help="a folder that holds tf_cnn_benchmarks")
    add("--original_python", type=executable, metavar="PYTHON", help="with tensorflow and tf_keras")
    return parser


def chosen_workloads(args: argparse.Namespace) -> list[Workload]:
    def batch_size(model: str) -> int:
        return int(args.batch_size or MODELS[model].batch_size)

    def steps(model: str, option: str) -> int:
        if (given := getattr(args, option)) is not None:
            return int(given)
        # A smaller batch takes more steps, or the run would be too short to time.
        factor = max(1, MODELS[model].batch_size // batch_size(model)) * (10 if args.device == "gpu" else 1)
        return int(getattr(MODELS[model], option)) * factor

    combinations = itertools.product(args.model, args.precision, args.mode, args.input)
    return [
        Workload(
            model=model,
            batch_size=batch_size(model),
            num_batches=steps(model, "num_batches"),
            num_warmup_batches=steps(model, "num_warmup_batches"),
            optimizer=args.optimizer,
            forward_only=mode == "forward",
            precision=precision,
            input=images,
            num_intra_threads=args.num_intra_threads,
            device=args.device,
        )
        for model, precision, mode, images in combinations
    ]


def parse_options(arguments: Sequence[str]) -> Options:
    parser = make_parser()
    args = parser.parse_args(arguments)
    has_original = args.original_dir is not None
    if has_original != (args.original_python is not None):
        parser.error("--original_dir and --original_python go together; give both or neither")
    contenders: list[Contender] = args.contenders or [
        each
        for each in CONTENDERS
        if each.is_default_on(args.device) and (has_original or each.program != Program.ORIGINAL)
    ]
    for each in contenders:
        if each.program == Program.ORIGINAL and not has_original:
            parser.error(f"the contender {each.name} needs --original_dir and --original_python")
    if "fp16" in args.precision and args.device == "cpu":
        parser.error("--precision=fp16 is for --device=gpu; on a CPU, give bf16")
    workloads = chosen_workloads(args)
    for workload in workloads:
        if workload.input != "synthetic" and MODELS[workload.model].dataset != "imagenet":
            parser.error(f"--input={workload.input} is for ImageNet models; leave out {workload.model}")
        if all(each.obstacle(workload) for each in contenders):
            reason = f"{contenders[0].name} {contenders[0].obstacle(workload)}"
            parser.error(f"no contender is left for {workload}: {reason}; add to --contenders")
    return Options(
        workloads=workloads,
        contenders=contenders,
        rounds=args.rounds,
        timeout=args.timeout,
        json=args.json,
        cnnbench=args.cnnbench,
        data_dir=args.data_dir,
        pytorch_python=args.pytorch_python,
        original_script=args.original_dir,
        original_python=args.original_python,
    )
