"""Writes a torch.nn.Module as an ONNX file that can be trained."""

from __future__ import annotations

import copy
import importlib.util
import inspect
import operator
import os
import sys
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import torch

OPSET = 17  # the first with LayerNormalization


class ExportError(RuntimeError):
    """PyTorch could not export the module. Its own exception is the `__cause__`."""


def is_module(model: object) -> bool:
    """Whoever has a module has imported torch, so this need not."""
    return "torch" in sys.modules and isinstance(model, sys.modules["torch"].nn.Module)


def parse_shape(shape: str | Sequence[int]) -> tuple[int, ...]:
    try:
        sizes = tuple(
            map(int, shape.lower().split("x")) if isinstance(shape, str) else map(operator.index, shape)
        )
    except (TypeError, ValueError):
        sizes = ()
    if len(sizes) not in (2, 3) or min(sizes) < 1:
        raise ValueError(
            f"input_shape is {shape!r}. Give the height, the width and optionally the channels of one image, "
            "as in (224, 224), (28, 28, 1) or '28x28x1'."
        )
    return sizes


def unwrapped(module: torch.nn.Module) -> torch.nn.Module:
    """The network inside torch.compile and the data-parallel wrappers, which cannot be traced."""
    import torch

    if isinstance(module, (torch.nn.DataParallel, torch.nn.parallel.DistributedDataParallel)):
        return unwrapped(module.module)
    compiled = getattr(module, "_orig_mod", None)
    return module if compiled is None else unwrapped(compiled)


def copy_for_export(module: torch.nn.Module) -> torch.nn.Module:
    """A copy in fp32 on the CPU. The exporter would reset the mode of every submodule of the original."""
    import torch

    # deepcopy takes these ready copies. It would double the memory in use on a GPU, and it refuses the
    # computed tensors that weight_norm and pruning leave as attributes.
    copies: dict[int, Any] = {}
    attributes = [value for part in module.modules() for value in vars(part).values()]
    for tensor in (*module.parameters(), *module.buffers(), *attributes):
        if isinstance(tensor, torch.Tensor):
            element = torch.float32 if tensor.is_floating_point() else tensor.dtype
            values = tensor.detach().to("cpu", element, copy=True)
            is_parameter = isinstance(tensor, torch.nn.Parameter)
            copies[id(tensor)] = (
                torch.nn.Parameter(values, tensor.is_floating_point()) if is_parameter else values
            )
    return copy.deepcopy(module, copies).cpu().float().eval()


def input_channels(module: torch.nn.Module) -> int:
    import torch

    first = next((part for part in module.modules() if isinstance(part, torch.nn.Conv2d)), None)
    # More than 4 channels belong to a later layer that was declared first.
    return int(first.in_channels) if first is not None and first.in_channels <= 4 else 3


def trace(module: torch.nn.Module, height: int, width: int, channels: int, file: Path) -> None:
    import torch

    # The TorchScript exporter is the quicker one, and needs no onnxscript.
    choice = {"dynamo": False} if "dynamo" in inspect.signature(torch.onnx.export).parameters else {}
    # Without gradients, attention would take a fused path that has no ONNX form. And tracing must not
    # draw from the caller's random numbers.
    with (
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.random.fork_rng(devices=[]),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter(
            "ignore", DeprecationWarning
        )  # about that exporter, which the caller did not choose
        network = copy_for_export(module)
        images = torch.zeros(1, channels, height, width, dtype=torch.float32, device="cpu")
        torch.onnx.export(
            network,
            (images,),
            str(file),
            input_names=["images"],
            opset_version=OPSET,
            do_constant_folding=False,  # which would fold each batch norm into its convolution
            **choice,
        )


def export(
    module: torch.nn.Module, path: str | os.PathLike[str], input_shape: str | Sequence[int] | None = None
) -> Path:
    """Writes the module as an ONNX file with its norms kept, and returns the path. The module is not changed.

    The module takes one NCHW tensor. `input_shape` is (height, width) or (height, width, channels), and by
    default 224 by 224 with the channels of the first convolution.
    """
    if not is_module(module):
        raise TypeError(f"cnnbench.export takes a torch.nn.Module, not a {type(module).__name__}.")
    height, width, *given = (224, 224) if input_shape is None else parse_shape(input_shape)
    if importlib.util.find_spec("onnx") is None:
        raise ModuleNotFoundError(
            "PyTorch needs the package onnx to export. Run: pip install onnx", name="onnx"
        )
    target = Path(path).expanduser()
    if target.is_dir() or not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write '{target}'. Name a file in a folder that exists.")
    module = unwrapped(module)
    channels = given[0] if given else input_channels(module)
    with tempfile.TemporaryDirectory(prefix=".cnnbench-", dir=target.parent) as folder:
        draft = Path(folder, target.name)
        try:
            trace(module, height, width, channels, draft)
        except Exception as error:
            raise ExportError(
                f"PyTorch could not export {type(module).__name__} for images of height {height}, "
                f"width {width} and {channels} channels. If it takes others, give "
                f"input_shape=(height, width, channels). {type(error).__name__}: {error}"
            ) from error
        # Weights of over 2 GB are in files of their own, which must be in place before the model is.
        for file in sorted(Path(folder).iterdir(), key=lambda file: file == draft):
            file.replace(target.with_name(file.name))
    return target
