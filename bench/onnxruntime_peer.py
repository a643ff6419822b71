"""Times ONNX Runtime's fp32 inference on synthetic images."""

import argparse

import onnxruntime  # type: ignore[import-not-found]

from peer import Step, make_parser, nchw_images, time_steps


def make_step(args: argparse.Namespace) -> Step:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.add_free_dimension_override_by_name("batch", args.batch_size)
    options.add_session_config_entry("session.set_denormal_as_zero", "1")  # as cnnbench does
    options.intra_op_num_threads = args.num_intra_threads or 0
    session = onnxruntime.InferenceSession(args.onnx, options, providers=["CPUExecutionProvider"])
    binding = session.io_binding()
    binding.bind_cpu_input("images", nchw_images(args.model, args.batch_size))
    binding.bind_output("logits")
    return lambda: session.run_with_iobinding(binding)


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--onnx", required=True)
    args = parser.parse_args()

    onnxruntime.disable_telemetry_events()
    print(f"ONNX Runtime: {onnxruntime.__version__}")
    time_steps(make_step(args), args)


if __name__ == "__main__":
    main()
