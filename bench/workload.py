"""What every contender is asked to do."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Model:
    parameters: int  # trainable ones, as `cnnbench models` counts them; the PyTorch network must agree
    image_side: int = 224
    dataset: str = "imagenet"
    original_runs_it: bool = True  # on TensorFlow 2
    from_torchvision: bool = False  # PyTorch runs torchvision's module, and the others an export of it
    # Defaults for the options of the same names.
    batch_size: int = 32
    num_batches: int = 10
    num_warmup_batches: int = 3

    @property
    def classes(self) -> int:
        if self.from_torchvision:
            return 1000
        return 11 if self.dataset == "cifar10" else 1001


def torchvision_model(parameters: int) -> Model:
    return Model(parameters, original_runs_it=False, from_torchvision=True, batch_size=16)


# Each needs a network in pytorch_models.py, or is NAME.onnx for the network that torchvision calls NAME.
MODELS = {
    "resnet50": Model(25_559_081),
    "resnet50_v1.5": Model(25_559_081),
    "alexnet": Model(61_842_345, image_side=227, batch_size=128),
    "vgg16": Model(138_361_641),
    "googlenet": Model(6_999_577),
    "inception3": Model(23_819_401, image_side=299),
    "mobilenet": Model(4_509_155, original_runs_it=False),
    "resnet56": Model(853_083, image_side=32, dataset="cifar10", batch_size=128),
    "densenet40_k12": Model(357_491, image_side=32, dataset="cifar10", original_runs_it=False, batch_size=64),
    # Long enough that the batches which a pipeline prepares ahead do not flatter it.
    "trivial": Model(4_263_877, image_side=227, num_batches=200, num_warmup_batches=20),
    "efficientnet_b0.onnx": torchvision_model(5_288_548),
    "mobilenet_v3_large.onnx": torchvision_model(5_483_032),
    "resnext50_32x4d.onnx": torchvision_model(25_028_904),
    "convnext_tiny.onnx": torchvision_model(28_589_128),
    "vit_b_16.onnx": torchvision_model(86_567_656),
}
OPTIMIZERS = ("sgd", "momentum")
MODES = ("training", "forward")
PRECISIONS = ("fp32", "bf16", "fp16")
DEVICES = ("cpu", "gpu")
INPUTS = ("synthetic", "jpeg", "distorted_jpeg")


@dataclass(frozen=True)
class Workload:
    model: str
    batch_size: int
    num_batches: int
    num_warmup_batches: int
    optimizer: str
    forward_only: bool
    precision: str
    input: str
    num_intra_threads: int | None
    device: str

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

    def __str__(self) -> str:
        mode = "forward only" if self.forward_only else f"training with {self.optimizer}"
        threads = f", {self.num_intra_threads} threads" if self.num_intra_threads else ""
        place = threads + (", on a GPU" if self.device == "gpu" else "")
        return f"{self.model}, batch {self.batch_size}, {self.precision}, {mode}, {self.input} input{place}"
