"""cnnbench's networks in PyTorch, layer for layer, each up to its last dense layer.

Where TensorFlow's SAME pads a strided convolution on one side, these pad it on both: the sizes and the work
are the same, and PyTorch is spared a padded copy.
"""

import itertools
import sys
from collections.abc import Callable

import torch
from torch import nn

from workload import MODELS

Kernel = int | tuple[int, int]


def relu() -> nn.Module:
    return nn.ReLU(inplace=True)


def conv(
    inputs: int, outputs: int, kernel: Kernel, stride: int = 1, valid: bool = False, groups: int = 1
) -> nn.Conv2d:
    height, width = (kernel, kernel) if isinstance(kernel, int) else kernel
    padding = (0, 0) if valid else (height // 2, width // 2)
    return nn.Conv2d(inputs, outputs, kernel, stride, padding, groups=groups)


def conv_relu(inputs: int, outputs: int, kernel: int = 1, stride: int = 1, valid: bool = False) -> nn.Module:
    return nn.Sequential(conv(inputs, outputs, kernel, stride, valid), relu())


def dense_relu(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, outputs), relu())


def same_max_pool() -> nn.Module:
    # ceil_mode pads at the bottom and right only, as TensorFlow's SAME does on an even side.
    return nn.MaxPool2d(3, 2, ceil_mode=True)


def spatial_mean() -> nn.Module:
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())


class ConvNorm(nn.Module):
    def __init__(self, convolution: nn.Conv2d, gamma: bool = True) -> None:
        super().__init__()
        self.conv = convolution
        self.conv.register_parameter("bias", None)
        self.norm: nn.Module = nn.BatchNorm2d(convolution.out_channels)
        if not gamma:
            self.norm.register_parameter("weight", None)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y: torch.Tensor = self.norm(self.conv(x))
        return y

    def fold_norm(self) -> None:
        """For inference only."""
        assert isinstance(self.norm, nn.BatchNorm2d)
        self.conv = nn.utils.fuse_conv_bn_eval(self.conv, self.norm)
        self.norm = nn.Identity()


class Residual(nn.Module):
    def __init__(self, shortcut: nn.Module, *layers: nn.Module) -> None:
        super().__init__()
        self.shortcut = shortcut
        self.layers = nn.Sequential(*layers)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y: torch.Tensor = self.layers(x)
        return y.add_(self.shortcut(x))


class Concat(nn.Module):
    def __init__(self, *branches: nn.Module) -> None:
        super().__init__()
        self.branches = nn.ModuleList(branches)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.cat([part for branch in self.branches for part in parts_of(branch(x))], dim=1)


class Fork(Concat):
    """Ends a branch of a Concat in several parts, so that they are copied only once."""

    def forward(self, x: torch.Tensor) -> list[torch.Tensor]:
        return [branch(x) for branch in self.branches]


def parts_of(output: torch.Tensor | list[torch.Tensor]) -> list[torch.Tensor]:
    return output if isinstance(output, list) else [output]


class ZeroPaddedShortcut(nn.Module):
    """Every other pixel, between channels of zeros."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        margin = x.shape[1] // 2
        return nn.functional.pad(x[:, :, ::2, ::2], (0, 0, 0, 0, margin, margin))


# Each network returns its layers, and the number of features that they end in.
Network = tuple[list[nn.Module], int]


def trivial() -> Network:
    return [nn.Flatten(), dense_relu(227 * 227 * 3, 1), dense_relu(1, 4096)], 4096


def dropout_head(inputs: int) -> list[nn.Module]:
    return [nn.Flatten(), dense_relu(inputs, 4096), nn.Dropout(), dense_relu(4096, 4096), nn.Dropout()]


def alexnet() -> Network:
    layers = [conv_relu(3, 64, 11, 4, valid=True), nn.MaxPool2d(3, 2)]
    layers += [conv_relu(64, 192, 5), nn.MaxPool2d(3, 2)]
    layers += [conv_relu(192, 384, 3), conv_relu(384, 384, 3), conv_relu(384, 256, 3), nn.MaxPool2d(3, 2)]
    return layers + dropout_head(6 * 6 * 256), 4096


def vgg16() -> Network:
    layers: list[nn.Module] = []
    channels = 3
    for width, count in ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3)):
        for _ in range(count):
            layers.append(conv_relu(channels, width, 3))
            channels = width
        layers.append(nn.MaxPool2d(2))
    return layers + dropout_head(7 * 7 * 512), 4096


def googlenet() -> Network:
    stages = (
        ((64, 96, 128, 16, 32, 32), (128, 128, 192, 32, 96, 64)),
        (
            (192, 96, 208, 16, 48, 64),
            (160, 112, 224, 24, 64, 64),
            (128, 128, 256, 24, 64, 64),
            (112, 144, 288, 32, 64, 64),
            (256, 160, 320, 32, 128, 128),
        ),
        ((256, 160, 320, 32, 128, 128), (384, 192, 384, 48, 128, 128)),
    )
    layers = [conv_relu(3, 64, 7, 2), same_max_pool(), conv_relu(64, 64), conv_relu(64, 192, 3)]
    channels = 192
    for stage in stages:
        layers.append(same_max_pool())
        for one, before_three, three, before_five, five, pooled in stage:
            layers.append(
                Concat(
                    conv_relu(channels, one),
                    nn.Sequential(conv_relu(channels, before_three), conv_relu(before_three, three, 3)),
                    nn.Sequential(conv_relu(channels, before_five), conv_relu(before_five, five, 5)),
                    nn.Sequential(nn.MaxPool2d(3, 1, 1), conv_relu(channels, pooled)),
                )
            )
            channels = one + three + five + pooled
    return [*layers, spatial_mean()], channels


def inception3() -> Network:
    across, down = (1, 7), (7, 1)

    def unit(inputs: int, outputs: int, kernel: Kernel, stride: int = 1, valid: bool = False) -> nn.Module:
        return nn.Sequential(ConvNorm(conv(inputs, outputs, kernel, stride, valid), gamma=False), relu())

    def chain(inputs: int, *steps: tuple[int, Kernel], reduced_to: int = 0) -> nn.Sequential:
        units = nn.Sequential()
        for outputs, kernel in steps:
            units.append(unit(inputs, outputs, kernel))
            inputs = outputs
        return units.append(unit(inputs, reduced_to, 3, 2, valid=True)) if reduced_to else units

    def smoothed(inputs: int, outputs: int) -> nn.Module:
        return nn.Sequential(nn.AvgPool2d(3, 1, 1, count_include_pad=False), unit(inputs, outputs, 1))

    def grid_35(x: int, pooled: int) -> nn.Module:
        deep = chain(x, (64, 1), (96, 3), (96, 3))
        return Concat(unit(x, 64, 1), chain(x, (48, 1), (64, 5)), deep, smoothed(x, pooled))

    def grid_17(n: int) -> nn.Module:
        deep = chain(768, (n, 1), (n, down), (n, across), (n, down), (192, across))
        return Concat(
            unit(768, 192, 1), chain(768, (n, 1), (n, across), (192, down)), deep, smoothed(768, 192)
        )

    def grid_8(x: int, pooled: nn.Module) -> nn.Module:
        stems = (chain(x, (384, 1)), chain(x, (448, 1), (384, 3)))
        forks = [stem.append(Fork(unit(384, 384, (1, 3)), unit(384, 384, (3, 1)))) for stem in stems]
        return Concat(unit(x, 320, 1), *forks, pooled)

    reduce = nn.MaxPool2d(3, 2)
    layers = [unit(3, 32, 3, 2, valid=True), unit(32, 32, 3, valid=True), unit(32, 64, 3), reduce]
    layers += [unit(64, 80, 1), unit(80, 192, 3, valid=True), reduce]
    layers += [grid_35(192, 32), grid_35(256, 64), grid_35(288, 64)]
    layers.append(Concat(chain(288, reduced_to=384), chain(288, (64, 1), (96, 3), reduced_to=96), reduce))
    layers += map(grid_17, (128, 160, 160, 192))
    deep = chain(768, (192, 1), (192, across), (192, down), reduced_to=192)
    layers.append(Concat(chain(768, (192, 1), reduced_to=320), deep, reduce))
    layers.append(grid_8(1280, smoothed(1280, 192)))
    layers.append(grid_8(2048, nn.Sequential(nn.MaxPool2d(3, 1, 1), unit(2048, 192, 1))))
    return [*layers, spatial_mean()], 2048


def mobilenet() -> Network:
    def clipped(convolution: nn.Conv2d) -> nn.Module:
        return nn.Sequential(ConvNorm(convolution), nn.ReLU6(inplace=True))

    layers = [clipped(conv(3, 32, 3, 2)), clipped(conv(32, 32, 3, groups=32)), ConvNorm(conv(32, 16, 1))]
    channels = 16
    for width, count, stride in ((24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)):
        for index in range(count):
            wide = 6 * channels
            block = [
                clipped(conv(channels, wide, 1)),
                clipped(conv(wide, wide, 3, 1 if index else stride, groups=wide)),
                ConvNorm(conv(wide, width, 1)),
            ]
            layers += [Residual(nn.Identity(), *block)] if index else block
            channels = width
    return [
        *layers,
        clipped(conv(320, 1280, 1)),
        spatial_mean(),
        nn.Dropout(0.2),
        nn.Linear(1280, 1001),
    ], 1001


def resnet50(v1_5: bool) -> Network:
    """The paper strides a block's first 1x1 convolution; v1.5 strides its 3x3."""
    layers = [ConvNorm(conv(3, 64, 7, 2)), relu(), same_max_pool()]
    channels = 64
    for stage, blocks in enumerate((3, 4, 6, 3)):
        width = 64 << stage
        for block in range(blocks):
            stride = 2 if stage > 0 and block == 0 else 1
            residual = Residual(
                nn.Identity() if block else ConvNorm(conv(channels, 4 * width, 1, stride)),
                ConvNorm(conv(channels, width, 1, 1 if v1_5 else stride)),
                relu(),
                ConvNorm(conv(width, width, 3, stride if v1_5 else 1)),
                relu(),
                ConvNorm(conv(width, 4 * width, 1)),
            )
            layers += [residual, relu()]
            channels = 4 * width
    return [*layers, spatial_mean()], channels


def resnet56() -> Network:
    layers: list[nn.Module] = [ConvNorm(conv(3, 16, 3))]
    channels = 16
    for width in [16] * 9 + [32] * 9 + [64] * 9:
        residual = Residual(
            nn.Identity() if width == channels else ZeroPaddedShortcut(),
            ConvNorm(conv(channels, width, 3, stride=width // channels)),
            relu(),
            ConvNorm(conv(width, width, 3)),
        )
        layers += [residual, relu()]
        channels = width
    return [*layers, spatial_mean()], channels


def densenet40_k12() -> Network:
    def preactivated(inputs: int, outputs: int, kernel: int) -> nn.Module:
        return nn.Sequential(nn.BatchNorm2d(inputs), relu(), conv(inputs, outputs, kernel))

    layers: list[nn.Module] = [conv(3, 16, 3)]
    channels = 16
    for block in range(3):
        if block > 0:
            layers += [preactivated(channels, 24, 1), relu(), nn.AvgPool2d(2)]
            channels = 24
        for _ in range(12):
            layers.append(Concat(nn.Identity(), preactivated(channels, 12, 3)))
            channels += 12
    return [*layers, nn.BatchNorm2d(channels), relu(), spatial_mean()], channels


NETWORKS: dict[str, Callable[[], Network]] = {
    "resnet50": lambda: resnet50(v1_5=False),
    "resnet50_v1.5": lambda: resnet50(v1_5=True),
    "alexnet": alexnet,
    "vgg16": vgg16,
    "googlenet": googlenet,
    "inception3": inception3,
    "mobilenet": mobilenet,
    "resnet56": resnet56,
    "densenet40_k12": densenet40_k12,
    "trivial": trivial,
}


def torchvision_network(name: str) -> nn.Module:
    import torchvision  # type: ignore[import-not-found]  # here, or its memory would count for every model

    torch.manual_seed(0)
    network = torchvision.models.get_model(name)
    for module in network.modules():
        if isinstance(module, nn.Dropout | torchvision.ops.StochasticDepth):
            module.p = 0.0  # an export has neither, and all contenders must do the same work
    for weights in network.parameters():
        # As after training. A runtime may skip a bias of zeros, and ViT's last layer starts as all zeros.
        if weights.min() == weights.max():
            weights.data += 0.01 * torch.randn_like(weights)
    return network


def fold_norms(network: nn.Module) -> None:
    """Merges each batch norm into the convolution before it, for inference."""
    for module in list(network.modules()):
        if isinstance(module, ConvNorm):
            module.fold_norm()
        elif type(module).__module__.startswith("torchvision") or isinstance(module, nn.Sequential):
            # torchvision declares its layers in the order in which they run.
            for (name, first), (norm_name, second) in itertools.pairwise(list(module.named_children())):
                if isinstance(first, nn.Conv2d) and isinstance(second, nn.BatchNorm2d):
                    setattr(module, name, nn.utils.fuse_conv_bn_eval(first, second))
                    setattr(module, norm_name, nn.Identity())


def build_network(name: str) -> nn.Module:
    if MODELS[name].from_torchvision:
        network = torchvision_network(name.removesuffix(".onnx"))
    else:
        layers, features = NETWORKS[name]()
        network = nn.Sequential(*layers, nn.Linear(features, MODELS[name].classes))
    if (count := sum(each.numel() for each in network.parameters())) != MODELS[name].parameters:
        sys.exit(f"This {name} has {count} parameters, but cnnbench's has {MODELS[name].parameters}.")
    return network
