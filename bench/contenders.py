"""Who takes part."""

from dataclasses import dataclass
from enum import Enum, auto


class Program(Enum):
    CNNBENCH = auto()
    PYTORCH = auto()
    ORIGINAL = auto()


@dataclass(frozen=True)
class Contender:
    name: str
    program: Program
    description: str
    reads_jpeg: bool = False
    # Tuned malloc buys a framework speed with memory. Each runs both ways, so that cnnbench is held against
    # the fastest setting for speed and against the leanest for memory.
    tuned_malloc: bool = False
    compiled: bool = False

    @property
    def is_peer(self) -> bool:
        return self.program != Program.CNNBENCH


CNNBENCH = Contender("cnnbench", Program.CNNBENCH, "cnnbench on synthetic images")
CNNBENCH_JPEG = Contender("cnnbench_jpeg", Program.CNNBENCH, "cnnbench on JPEG records", reads_jpeg=True)

CONTENDERS = (
    CNNBENCH,
    CNNBENCH_JPEG,
    Contender("pytorch", Program.PYTORCH, "PyTorch, channels_last, default malloc"),
    Contender("pytorch_tuned", Program.PYTORCH, "PyTorch, channels_last, tuned malloc", tuned_malloc=True),
    Contender(
        "pytorch_compiled",
        Program.PYTORCH,
        "PyTorch, torch.compile, tuned malloc",
        tuned_malloc=True,
        compiled=True,
    ),
    Contender("original", Program.ORIGINAL, "tf_cnn_benchmarks, default malloc"),
    Contender("original_tuned", Program.ORIGINAL, "tf_cnn_benchmarks, tuned malloc", tuned_malloc=True),
)
