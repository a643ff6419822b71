"""The comparisons that docs/performance.md shows, and how each contender runs them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from commands import peers_python, prepare_command
from measure import Command, Outcome, measure
from options import Options, parse_options
from ranks import run_ddp_ranks, run_mpi_ranks
from workload import Workload

OURS = "cnnbench"
OURS_ON_JPEGS = "cnnbench_jpeg"
DDP = "pytorch_ddp"
PEER_TITLES = {
    "pytorch": "PyTorch, default malloc",
    "pytorch_tuned": "PyTorch, tuned malloc",
    "onnxruntime": "ONNX Runtime",
    "openvino": "OpenVINO, latency mode",
    "openvino_streams": "OpenVINO, throughput mode",
    DDP: "PyTorch DDP",
}
# It is slower than with tuned malloc, and leaner. So it runs only once, and counts only for memory.
LEAN_PEER = "pytorch"


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    model: str
    batch_size: int
    warmup_steps: int
    timed_steps: int
    rounds: int
    others: tuple[str, ...] = ("pytorch_tuned",)  # the contenders that take turns with cnnbench
    flags: tuple[str, ...] = ()  # of bench/run
    in_readme: bool = False

    @property
    def key(self) -> str:
        """Saved rounds belong to this row only while it asks for the same work."""
        steps = f"{self.warmup_steps}+{self.timed_steps}"
        return " ".join([self.model, f"batch={self.batch_size}", steps, *self.flags, *self.others])

    @property
    def has_two_ranks(self) -> bool:
        return DDP in self.others


RESNET = "resnet50_v1.5"
# Sized to take about a quarter of an hour on 2 cores with AVX-512 and bf16. PyTorch gets two warm-up steps,
# because its heap still grows in the second.
ROWS = (
    Row(
        "fp32",
        "ResNet-50 v1.5 training, fp32",
        RESNET,
        batch_size=32,
        warmup_steps=2,
        timed_steps=2,
        rounds=8,
        others=("pytorch_tuned", OURS_ON_JPEGS),
        in_readme=True,
    ),
    Row(
        "bf16",
        "ResNet-50 v1.5 training, bf16",
        RESNET,
        batch_size=32,
        warmup_steps=2,
        timed_steps=3,
        rounds=7,
        flags=("--precision=bf16",),
        in_readme=True,
    ),
    Row(
        "inference",
        "ResNet-50 v1.5 inference, fp32",
        RESNET,
        batch_size=32,
        warmup_steps=1,
        timed_steps=3,
        rounds=6,
        others=("onnxruntime", "openvino", "openvino_streams"),
        flags=("--forward_only",),
        in_readme=True,
    ),
    Row(
        "latency",
        "ResNet-50 v1.5 inference, fp32",
        RESNET,
        batch_size=1,
        warmup_steps=10,
        timed_steps=50,
        rounds=6,
        others=("onnxruntime", "openvino"),
        flags=("--forward_only",),
        in_readme=True,
    ),
    Row("mobilenet", "MobileNet training, fp32", "mobilenet", 32, warmup_steps=2, timed_steps=3, rounds=4),
    Row(
        "resnet56", "CIFAR ResNet-56 training, fp32", "resnet56", 128, warmup_steps=2, timed_steps=4, rounds=4
    ),
    Row(
        "ranks",
        "ResNet-50 v1.5 training, fp32, 2 ranks of one core",
        RESNET,
        batch_size=16,
        warmup_steps=2,
        timed_steps=2,
        rounds=4,
        others=(DDP,),
        flags=("--optimizer=momentum", "--num_intra_threads=1"),
    ),
)


def onnx_rows(name: str, training_steps: tuple[int, int], inference_steps: tuple[int, int]) -> list[Row]:
    """The steps are those to warm up and those to time."""
    model, runtimes = f"{name}.onnx", ("onnxruntime", "openvino", "openvino_streams")
    return [
        Row(f"{name}_training", name, model, 16, *training_steps, rounds=2),
        Row(f"{name}_inference", name, model, 16, *inference_steps, 2, runtimes, ("--forward_only",)),
    ]


# Sized like ROWS. A step of ViT is so long that the growth of PyTorch's heap is lost in it.
ONNX_ROWS = (
    *onnx_rows("efficientnet_b0", (2, 2), (2, 5)),
    *onnx_rows("mobilenet_v3_large", (2, 3), (2, 10)),
    *onnx_rows("resnext50_32x4d", (2, 1), (1, 2)),
    *onnx_rows("convnext_tiny", (2, 1), (1, 2)),
    *onnx_rows("vit_b_16", (1, 1), (1, 1)),
)

Run = Callable[[], Outcome]


@dataclass(frozen=True)
class Runs:
    timed: dict[str, Run]
    one_step: Run  # of cnnbench, to autotune
    lean_peer: Run | None


def prepare_runs(row: Row, places: list[str], own_flags: list[str]) -> Runs:
    """`places` are bench/run's options that say where things are. `own_flags` go to cnnbench alone."""
    names = [OURS, LEAN_PEER, *(name for name in row.others if name != DDP)]
    options: Options = parse_options(
        [
            f"--model={row.model}",
            f"--batch_size={row.batch_size}",
            f"--num_warmup_batches={row.warmup_steps}",
            f"--num_batches={row.timed_steps}",
            f"--contenders={','.join(names)}",
            *row.flags,
            *places,
        ]
    )
    contenders = {contender.name: contender for contender in options.contenders}

    def prepare(name: str, workload: Workload) -> Run:
        flags = [*workload.flags(), f"--precision={workload.precision}"]
        if name == DDP:
            return partial(run_ddp_ranks, str(peers_python(options)), flags)
        if row.has_two_ranks:
            return partial(run_mpi_ranks, str(options.cnnbench), [*flags, *own_flags])
        command = prepare_command(contenders[name], workload, options)
        words = command.words if contenders[name].is_peer else [*command.words, *own_flags]
        return partial(measure, Command(words, command.variables), options.timeout)

    (workload,) = options.workloads
    two_steps = replace(workload, num_warmup_batches=1, num_batches=1)
    return Runs(
        timed={name: prepare(name, workload) for name in (OURS, *row.others)},
        one_step=prepare(OURS, replace(two_steps, num_warmup_batches=0)),
        lean_peer=prepare(LEAN_PEER, two_steps) if "pytorch_tuned" in row.others else None,
    )
