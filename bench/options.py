"""The benchmark's command line."""

import argparse
import os
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from pathlib import Path

from contenders import CONTENDERS, Contender, Program
from workload import MODELS, OPTIMIZERS, PRECISIONS, Workload


@dataclass(frozen=True)
class Options:
    workload: Workload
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
        path.parent.is_dir() and os.access(path if path.exists() else path.parent, os.W_OK)
    ):
        raise argparse.ArgumentTypeError(f"cannot write '{text}'; name a file in a folder that you can write")
    return path


def contender_list(text: str) -> list[Contender]:
    by_name = {contender.name: contender for contender in CONTENDERS}
    names = dict.fromkeys(name.strip() for name in text.split(","))
    for name in names:
        if name not in by_name:
            raise argparse.ArgumentTypeError(
                f"no contender is called '{name}'; choose from {', '.join(by_name)}"
            )
    return [by_name[name] for name in names]


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="bench/run",
        description="Runs cnnbench and its peers in turn on the CPU, and prints a Markdown table.",
        epilog="contenders:\n" + "\n".join(f"  {each.name:19}{each.description}" for each in CONTENDERS),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    default = "(default: %(default)s)"
    add = parser.add_argument_group("the work").add_argument
    add("--model", choices=MODELS, default=Workload.model, help=default)
    add("--batch_size", type=at_least(1), metavar="N", default=Workload.batch_size, help=default)
    add("--num_batches", type=at_least(1), metavar="N", default=Workload.num_batches, help=f"timed {default}")
    add(
        "--num_warmup_batches",
        type=at_least(0),
        metavar="N",
        default=Workload.num_warmup_batches,
        help=default,
    )
    add("--optimizer", choices=OPTIMIZERS, default=Workload.optimizer, help=default)
    add("--forward_only", action="store_true", help="inference instead of training")
    add("--precision", choices=PRECISIONS, default=Workload.precision, help=default)
    add(
        "--num_intra_threads",
        type=at_least(1),
        metavar="N",
        help="give it under a cgroup's CPU quota, which PyTorch does not see (default: each program's own choice)",
    )

    add = parser.add_argument_group("the contest").add_argument
    add(
        "--contenders", type=contender_list, metavar="A,B", help="(default: all at hand but pytorch_compiled)"
    )
    add("--rounds", type=at_least(1), metavar="N", default=5, help=f"runs of each contender {default}")
    add("--timeout", type=at_least(1), metavar="SECONDS", default=3600, help=f"for one run {default}")
    add("--json", type=writable_file, metavar="FILE", help="also write every run's figures here")

    add = parser.add_argument_group("where things are").add_argument
    add("--cnnbench", type=executable, metavar="PROGRAM", help="(default: this checkout's launcher)")
    add("--data_dir", type=record_folder, metavar="DIR", help="ImageNet TFRecords (default: generate some)")
    add("--pytorch_python", type=executable, metavar="PYTHON", help="(default: install PyTorch in the cache)")
    add("--original_dir", type=original_script, metavar="DIR", help="a folder that holds tf_cnn_benchmarks")
    add("--original_python", type=executable, metavar="PYTHON", help="with tensorflow and tf_keras")
    return parser


def parse_options(arguments: Sequence[str]) -> Options:
    parser = make_parser()
    args = parser.parse_args(arguments)
    has_original = args.original_dir is not None
    if has_original != (args.original_python is not None):
        parser.error("--original_dir and --original_python go together; give both or neither")
    contenders: list[Contender] = args.contenders or [
        each
        for each in CONTENDERS
        if not each.compiled and (has_original or each.program != Program.ORIGINAL)
    ]
    for each in contenders:
        if each.program == Program.ORIGINAL and not has_original:
            parser.error(f"the contender {each.name} needs --original_dir and --original_python")
    return Options(
        workload=Workload(**{field.name: getattr(args, field.name) for field in fields(Workload)}),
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
