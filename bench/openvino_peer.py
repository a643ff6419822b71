"""Times OpenVINO's fp32 inference on synthetic images."""

import argparse
import sys
from typing import Any

from peer import Step, make_parser, nchw_images, time_steps
from workload import MODELS


def compile_network(openvino: Any, args: argparse.Namespace, batch_size: int) -> Any:
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",  # the default is bf16 where the CPU has it
        "PERFORMANCE_HINT": "THROUGHPUT" if args.streams else "LATENCY",
        "PERFORMANCE_HINT_NUM_REQUESTS": args.batch_size // batch_size,  # or streams would stand idle
        "CPU_DENORMALS_OPTIMIZATION": True,  # as cnnbench does
        "INFERENCE_NUM_THREADS": args.num_intra_threads or 0,
    }
    core = openvino.Core()
    network = core.read_model(args.onnx)
    side = MODELS[args.model].image_side
    network.reshape([batch_size, 3, side, side])
    return core.compile_model(network, "CPU", settings)


def whole_batch_step(openvino: Any, args: argparse.Namespace) -> Step:
    request = compile_network(openvino, args, args.batch_size).create_infer_request()
    images = nchw_images(args.model, args.batch_size)
    return lambda: request.infer(images, share_inputs=True, share_outputs=True)


def image_by_image_step(openvino: Any, args: argparse.Namespace) -> Step:
    """Each stream has its own cores and takes one image at a time. The step ends when the batch is done."""
    queue = openvino.AsyncInferQueue(compile_network(openvino, args, 1))
    images = nchw_images(args.model, args.batch_size)

    def step() -> None:
        for index in range(len(images)):
            queue.start_async(images[index : index + 1], share_inputs=True)
        queue.wait_all()

    return step


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--onnx", required=True)
    parser.add_argument("--streams", action="store_true")
    args = parser.parse_args()

    # Importing openvino reports to its makers, unless this package cannot be imported.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino  # type: ignore[import-not-found]

    print(f"OpenVINO:    {openvino.__version__.partition('-')[0]}")
    time_steps((image_by_image_step if args.streams else whole_batch_step)(openvino, args), args)


if __name__ == "__main__":
    main()
