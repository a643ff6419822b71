"""export_onnx.py MODEL FOLDER writes a network as ONNX files.

folded.onnx is for the runtimes: its norms are folded, and its one free dimension is called "batch". A network
of torchvision's is also written under its own name with its norms kept, for cnnbench to train and to infer.
"""

import sys
from pathlib import Path

import torch

from pytorch_models import build_network
from workload import MODELS


def export(name: str, folder: Path) -> None:
    network, side = build_network(name).eval(), MODELS[name].image_side

    def write(file: str, **options: object) -> None:
        torch.onnx.export(
            network,
            (torch.zeros(1, 3, side, side),),
            str(folder / file),
            input_names=["images"],
            output_names=["logits"],
            dynamo=False,  # tracing is enough for these networks, and far quicker
            **options,
        )

    write("folded.onnx", dynamic_axes={"images": {0: "batch"}, "logits": {0: "batch"}})
    if MODELS[name].from_torchvision:
        write(name, do_constant_folding=False)


if __name__ == "__main__":
    export(sys.argv[1], Path(sys.argv[2]))
