"""export_onnx.py MODEL FILE writes a network for inference. Its one free dimension is called "batch"."""

import sys

import torch

from pytorch_models import build_network
from workload import MODELS


def export(name: str, path: str) -> None:
    side = MODELS[name].image_side
    torch.onnx.export(
        build_network(name).eval(),
        (torch.zeros(1, 3, side, side),),
        path,
        input_names=["images"],
        output_names=["logits"],
        dynamic_axes={"images": {0: "batch"}, "logits": {0: "batch"}},
        dynamo=False,  # tracing is enough for these networks, and far quicker
    )


if __name__ == "__main__":
    export(sys.argv[1], sys.argv[2])
