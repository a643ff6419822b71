"""cnnbench's networks in PyTorch, layer for layer."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import nn

IMAGENET_CLASSES = 1001


class ConvNorm(nn.Module):
    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int = 1) -> None:
        super().__init__()
        self.conv: nn.Conv2d = nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2, bias=False)
        self.norm: nn.Module = nn.BatchNorm2d(outputs)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y: torch.Tensor = self.norm(self.conv(x))
        return y

    def fold_norm(self) -> None:
        """For inference only."""
        assert isinstance(self.norm, nn.BatchNorm2d)
        self.conv = nn.utils.fuse_conv_bn_eval(self.conv, self.norm)
        self.norm = nn.Identity()


class Bottleneck(nn.Module):
    """He et al. 2015, figure 5. The paper strides the first 1x1; v1.5 strides the 3x3."""

    def __init__(self, inputs: int, width: int, stride: int, v1_5: bool) -> None:
        super().__init__()
        self.residual = nn.Sequential(
            ConvNorm(inputs, width, 1, 1 if v1_5 else stride),
            nn.ReLU(inplace=True),
            ConvNorm(width, width, 3, stride if v1_5 else 1),
            nn.ReLU(inplace=True),
            ConvNorm(width, 4 * width, 1),
        )
        self.shortcut = nn.Identity() if inputs == 4 * width else ConvNorm(inputs, 4 * width, 1, stride)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y: torch.Tensor = self.residual(x)
        return y.add_(self.shortcut(x)).relu_()


def resnet(blocks_per_stage: tuple[int, ...], v1_5: bool) -> nn.Module:
    # ceil_mode pads at the bottom and right only, as TensorFlow's SAME does here.
    layers = [ConvNorm(3, 64, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, ceil_mode=True)]
    channels = 64
    for stage, blocks in enumerate(blocks_per_stage):
        width = 64 << stage
        for block in range(blocks):
            layers.append(Bottleneck(channels, width, 2 if stage > 0 and block == 0 else 1, v1_5))
            channels = 4 * width
    return nn.Sequential(
        *layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, IMAGENET_CLASSES)
    )


@dataclass(frozen=True)
class Network:
    build: Callable[[], nn.Module]
    image_side: int = 224
    classes: int = IMAGENET_CLASSES


NETWORKS = {
    "resnet50": Network(lambda: resnet((3, 4, 6, 3), v1_5=False)),
    "resnet50_v1.5": Network(lambda: resnet((3, 4, 6, 3), v1_5=True)),
}
