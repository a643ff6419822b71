"""What every contender is asked to do."""

from dataclasses import dataclass

# Each needs a network in pytorch_models.py.
MODELS = ("resnet50", "resnet50_v1.5")
OPTIMIZERS = ("sgd", "momentum")
PRECISIONS = ("fp32",)


@dataclass(frozen=True)
class Workload:
    model: str = "resnet50_v1.5"
    batch_size: int = 32
    num_batches: int = 10
    num_warmup_batches: int = 3
    optimizer: str = "sgd"
    forward_only: bool = False
    precision: str = "fp32"
    num_intra_threads: int | None = None

    def flags(self) -> list[str]:
        """The flags that all contenders share, as the original spells them. It has no --precision."""
        flags = [
            f"--model={self.model}",
            f"--batch_size={self.batch_size}",
            f"--num_batches={self.num_batches}",
            f"--num_warmup_batches={self.num_warmup_batches}",
            f"--optimizer={self.optimizer}",
        ]
        if self.forward_only:
            flags.append("--forward_only")
        if self.num_intra_threads is not None:
            flags.append(f"--num_intra_threads={self.num_intra_threads}")
        return flags
