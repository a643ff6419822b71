"""Times PyTorch on synthetic images."""

import argparse

import torch
from torch import nn

from peer import Step, make_parser, time_steps
from pytorch_models import build_network, fold_norms
from workload import DEVICES, MODELS

WEIGHT_DECAY = 4e-5
MOMENTUM = 0.9
# About where the ResNets' ramp stands during a benchmark. The value does not affect the work done.
LEARNING_RATE = 1e-6
LOSS_SCALE = 128
ELEMENTS = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def make_optimizer(model: nn.Module, name: str) -> torch.optim.Optimizer:
    decayed: list[nn.Parameter] = []
    exempt: list[nn.Parameter] = []
    for module in model.modules():
        (exempt if isinstance(module, nn.BatchNorm2d) else decayed).extend(module.parameters(recurse=False))
    return torch.optim.SGD(
        [{"params": decayed, "weight_decay": WEIGHT_DECAY}, {"params": exempt}],
        lr=LEARNING_RATE,
        momentum=MOMENTUM if name == "momentum" else 0,
        nesterov=name == "momentum",
        fused=True,
    )


def training_step(model: nn.Module, images: torch.Tensor, classes: int, optimizer_name: str) -> Step:
    optimizer = make_optimizer(model, optimizer_name)
    device = images.device.type
    # With a fused optimizer, the scaler never makes the host wait for the device.
    scaler = torch.amp.GradScaler(device, init_scale=LOSS_SCALE, enabled=images.dtype == torch.float16)

    def step() -> None:
        labels = torch.randint(classes - 1, (len(images),), device=images.device)
        with torch.autocast(device, images.dtype, enabled=images.dtype != torch.float32):
            loss = nn.functional.cross_entropy(model(images), labels)
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()

    return step


def inference_step(model: nn.Module, images: torch.Tensor) -> Step:
    def step() -> None:
        with torch.inference_mode():
            model(images)

    return step


def make_step(args: argparse.Namespace) -> Step:
    network = MODELS[args.model]
    model = build_network(args.model)
    element = ELEMENTS[args.precision]
    device = "cuda" if args.device == "gpu" else "cpu"
    if args.forward_only:
        model.eval()
        fold_norms(model)
        model.to(element)  # once, where autocast would convert the weights in every step
    model.to(device, memory_format=torch.channels_last)
    if args.compile:
        model.compile()

    side = network.image_side
    pixels = nn.init.trunc_normal_(torch.empty(args.batch_size, side, side, 3), mean=127, std=60, a=7, b=247)
    images = pixels.to(device, element).permute(0, 3, 1, 2)  # NCHW sizes over NHWC memory: channels_last
    if args.forward_only:
        return inference_step(model, images)
    return training_step(model, images, network.classes, args.optimizer)


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--compile", action="store_true")
    parser.add_argument("--device", choices=DEVICES, default=DEVICES[0])
    args = parser.parse_args()

    print(f"PyTorch:     {torch.__version__}")
    torch.set_flush_denormal(True)  # as cnnbench does; threads that start later inherit it
    if args.num_intra_threads:
        torch.set_num_threads(args.num_intra_threads)
    on_gpu = args.device == "gpu"
    if on_gpu:  # as cnnbench does
        torch.backends.cudnn.benchmark = True
        torch.set_float32_matmul_precision("high")
    # torch.compile and cuDNN's search do their work in the first step, which must never be a timed one.
    args.num_warmup_batches = max(args.num_warmup_batches, int(args.compile or on_gpu))
    time_steps(make_step(args), args, torch.cuda.synchronize if on_gpu else lambda: None)


if __name__ == "__main__":
    main()
