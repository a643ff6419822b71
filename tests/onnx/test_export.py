"""--save_onnx writes valid files that compute what the program does, for every op of a forward graph."""

import subprocess
from collections import Counter

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun
from safetensors.numpy import load_file

QUICK = ["--device=cpu", "--num_warmup_batches=0", "--num_intra_threads=1", "--kernel_choice=fixed"]


class BatchNormalization(OpRun):
    """The package's own takes a node with a momentum for one in training."""

    def _run(self, x, gamma, beta, mean, variance, epsilon=None, **_):
        last = np.moveaxis(x, 1, -1)
        y = (last - mean) / np.sqrt(variance + epsilon) * gamma + beta
        return (np.moveaxis(y, -1, 1).astype(x.dtype),)


class LRN(OpRun):
    """The package's own counts the channels along the batch's axis."""

    def _run(self, x, alpha=None, beta=None, bias=None, size=None):
        sums = [(x[:, max(c - size // 2, 0) : c + size // 2 + 1] ** 2).sum(1) for c in range(x.shape[1])]
        return ((x / (bias + alpha / size * np.stack(sums, 1)) ** beta).astype(x.dtype),)


class Resize(OpRun):
    """The package's own takes minutes, even on these images."""

    def _run(self, x, _roi, scales, sizes=None, mode=None, coordinate_transformation_mode=None, **_):
        for axis in (2, 3):
            old = x.shape[axis]
            new = int(old * scales[axis]) if sizes is None else sizes[axis]
            at = {
                "asymmetric": np.arange(new) * old / new,
                "half_pixel": (np.arange(new) + 0.5) * old / new - 0.5,
                "align_corners": np.linspace(0, old - 1, new),
            }[coordinate_transformation_mode]
            at = np.floor(at) if mode == "nearest" else at
            shares = np.array([np.interp(at, np.arange(old), one) for one in np.eye(old)], "f")
            x = np.moveaxis(np.moveaxis(x, axis, -1) @ shares, -1, axis)
        return (x,)


@pytest.fixture
def run(program, tmp_path):
    def run_with(flags, status=0):
        done = subprocess.run(
            [program, *QUICK, *flags.split()], cwd=tmp_path, capture_output=True, text=True, check=False
        )
        assert done.returncode == status, done.stderr
        return done.stderr

    return run_with


def assert_close(actual, expected):
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=0, atol=2e-4 * np.abs(expected).max())


def checked(file):
    model = onnx.load(file)
    onnx.checker.check_model(model, full_check=True)
    return model


def ops_of(model):
    return Counter(node.op_type for node in model.graph.node)


def assert_computes(model, batch):
    evaluator = ReferenceEvaluator(model, new_ops=[BatchNormalization, LRN, Resize])
    images = batch["images"].transpose(0, 3, 1, 2)
    for examples in (1, len(images)):
        assert_close(evaluator.run(None, {"images": images[:examples]})[0], batch["logits"][:examples])


def assert_round_trip(run, folder, flags):
    """Trains a little, so that no weight or statistic has its first value. Returns the saved model."""
    flags += " --engine=reference --batch_size=3"
    run(f"{flags} --num_batches=2 --init_learning_rate=1e-5 --save_weights=w --save_onnx=out.onnx")
    run(f"{flags} --num_batches=1 --forward_only --load_weights=w --save_batch=batch --save_onnx=again.onnx")
    assert (folder / "out.onnx").read_bytes() == (folder / "again.onnx").read_bytes()
    model = checked(folder / "out.onnx")
    batch = load_file(folder / "batch")
    assert_computes(model, batch)

    saved = "--model=out.onnx --engine=reference --batch_size=3 --num_batches=1"
    run(f"{saved} --forward_only --load_batch=batch --save_batch=reread")
    assert_close(load_file(folder / "reread")["logits"], batch["logits"])
    run(f"{saved} --save_weights=trained")
    names = {tensor.name for tensor in model.graph.initializer}
    assert names == set(load_file(folder / "w")) == set(load_file(folder / "trained"))
    return model


MODEL_FILES = {
    "convolutions": "conv 8 3 stride=2; batch_norm decay=0.5; relu6; depthwise_conv 3;"
    "batch_norm scale=false decay=0.5; silu; conv 4 1x3 padding=valid; max_pool 3 stride=2 padding=same;"
    "dropout keep=0.9; dense 10",
    "branches": "conv 6 1; local_response_norm alpha=0.001; concat; branch;"
    "average_pool 3 stride=1 padding=same; branch; add; branch; branch; layer_norm; conv 12 1; relu;"
    "conv 6 1; end; end; spatial_mean; batch_norm; layer_norm; dense 7",
}


@pytest.mark.parametrize(
    ("name", "data_format"), [("convolutions", "NCHW"), ("convolutions", "NHWC"), ("branches", "NCHW")]
)
def test_model_files(run, tmp_path, name, data_format):
    (tmp_path / "net.txt").write_text("image_side 10\n" + MODEL_FILES[name].replace(";", "\n"))
    model = assert_round_trip(run, tmp_path, f"--model=net.txt --data_format={data_format}")
    if name == "convolutions":
        assert ops_of(model)["Transpose"] == (data_format == "NHWC")
        assert ops_of(model)["Add"] == 0
        norm = next(node for node in model.graph.node if node.op_type == "BatchNormalization")
        assert helper.get_node_attr_value(norm, "momentum") == 0.5


class Source:
    """Writes a small ONNX file to import."""

    def __init__(self):
        self.nodes, self.weights, self.random = [], [], np.random.default_rng(1)

    def __call__(self, op, *inputs, **attributes):
        names = [self.constant(x) if not isinstance(x, str) else x for x in inputs]
        self.nodes.append(helper.make_node(op, names, [f"t{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def constant(self, values):
        array = np.array(values)
        return self(
            "Constant", value=numpy_helper.from_array(array.astype("f") if array.dtype == float else array)
        )

    def weight(self, *shape):
        values = self.random.normal(0, 0.3, shape).astype("f")
        self.weights.append(numpy_helper.from_array(values, f"w{len(self.weights)}"))
        return self.weights[-1].name

    def save(self, network, file):
        output = network(self, self("Conv", "images", self.weight(8, 3, 1, 1)))
        images = helper.make_tensor_value_info("images", TensorProto.FLOAT, ["n", 3, 6, 8])
        outputs = [helper.make_tensor_value_info(output, TensorProto.FLOAT, None)]
        graph = helper.make_graph(self.nodes, "source", [images], outputs, self.weights)
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)]), file)


def functions(s, x):
    positive = s("Add", s("Abs", x), 1.0)
    parts = [s(op, x) for op in ("Erf", "Exp", "Gelu", "HardSwish", "Sigmoid", "Softplus", "Tanh")]
    parts += [s("Log", positive), s("Div", x, s("Sqrt", positive)), s("Gelu", x, approximate="tanh")]
    parts += [s("Elu", x, alpha=0.5), s("LeakyRelu", x, alpha=0.2), s("HardSigmoid", x, alpha=0.3, beta=0.4)]
    parts += [s("Clip", x, -0.5, 0.25), s("Sub", 1.0, x)]
    return s("Concat", *parts, axis=1)


def convolutions(s, x):
    x = s("Conv", x, s.weight(4, 4, 3, 3), s.weight(4), group=2, dilations=[2, 1], pads=[2, 0, 3, 1])
    x = s(
        "ConvTranspose",
        x,
        s.weight(4, 6, 3, 3),
        s.weight(6),
        strides=[2, 2],
        pads=[1] * 4,
        output_padding=[1, 0],
    )
    gate = s("Sigmoid", s("Conv", s("GlobalAveragePool", x), s.weight(6, 6, 1, 1)))
    return s("Softmax", s("Mul", x, gate), axis=1)


def resampling(s, x):
    x = s("Resize", x, "", [1.0, 1.0, 2.0, 2.0], mode="nearest")
    x = s("Slice", x, [1], [12], [2], [2])
    x = s("Pad", x, [0, 0, 2, 0, 0, 0, 1, 0], mode="reflect")
    x = s("Resize", x, "", [1.0, 1.0, 1.0, 0.5], mode="cubic")
    x = s("Pad", x, [0, 0, 0, 1, 0, 0, 1, 3])
    x = s("Resize", x, "", [1.0, 1.0, 1.5, 1.5], mode="linear")
    return s(
        "Resize", x, "", [1.0, 1.0, 2.0, 2.0], mode="linear", coordinate_transformation_mode="align_corners"
    )


def shuffled_group_norm(s, x):
    x = s("Transpose", s("Reshape", x, [0, 2, 4, 6, 8]), perm=[0, 2, 1, 3, 4])
    x = s("InstanceNormalization", s("Reshape", x, [0, 2, -1]), [1.0, 1.0], [0.0, 0.0])
    x = s("Mul", s("Reshape", x, [0, 8, 6, 8]), s.weight(8, 1, 1))
    return s("Add", s("ReduceMax", x, [2, 3], keepdims=0), s("ReduceSum", x, [2, 3], keepdims=0))


def attention(s, x):
    x = s("Transpose", s("Reshape", x, [0, 8, 48]), perm=[0, 2, 1])
    first = s("Expand", s.weight(1, 1, 8), s("Concat", s("Shape", x, end=1), [1, 8], axis=0))
    x = s("Add", s("Concat", first, x, axis=1), s.weight(1, 49, 8))
    y = s("LayerNormalization", x, s.weight(8), s.weight(8))
    queries, keys, values = (
        s("Transpose", s("Reshape", s("MatMul", y, s.weight(8, 8)), [0, 49, 2, 4]), perm=perm)
        for perm in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
    )
    y = s("MatMul", s("Softmax", s("Mul", s("MatMul", queries, keys), 0.5)), values)
    x = s("Add", x, s("Reshape", s("Transpose", y, perm=[0, 2, 1, 3]), [0, 49, 8]))
    return s("Gemm", s("Gather", x, 0, axis=1), s.weight(8, 5))


def output_of_one_pixel(s, x):
    return s("GlobalAveragePool", x)


@pytest.mark.parametrize(
    ("network", "counts"),
    [
        (functions, {"Transpose": 0}),
        (convolutions, {"Transpose": 0, "ConvTranspose": 1}),
        (resampling, {"Resize": 3, "Slice": 1, "Pad": 2, "MatMul": 1}),
        (shuffled_group_norm, {}),
        (attention, {"Conv": 1, "LayerNormalization": 1, "Softmax": 1}),
        (output_of_one_pixel, {"Transpose": 0, "Reshape": 0}),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_imported_files(run, tmp_path, network, counts):
    Source().save(network, tmp_path / "source.onnx")
    ops = ops_of(assert_round_trip(run, tmp_path, "--model=source.onnx"))
    assert {op: ops[op] for op in counts} == counts


def test_a_built_in_model_with_zeros_for_channels(run, tmp_path):
    flags = "--batch_size=2 --num_batches=1 --forward_only"
    run(f"{flags} --data_name=cifar10 --model=resnet20 --save_batch=batch --save_onnx=out.onnx")
    assert ops_of(checked(tmp_path / "out.onnx"))["Transpose"] == 0
    run(f"{flags} --model=out.onnx --load_batch=batch --save_batch=reread")
    assert_close(load_file(tmp_path / "reread")["logits"], load_file(tmp_path / "batch")["logits"])


def test_evaluation_saves_the_checkpoint(run, tmp_path):
    run("--model=lenet --batch_size=2 --num_batches=2 --train_dir=run --save_onnx=trained.onnx")
    run("--model=lenet --batch_size=2 --num_eval_batches=1 --train_dir=run --eval --save_onnx=scored.onnx")
    assert (tmp_path / "trained.onnx").read_bytes() == (tmp_path / "scored.onnx").read_bytes()


def test_files_that_stay(run, tmp_path):
    Source().save(output_of_one_pixel, tmp_path / "in.onnx")
    before = (tmp_path / "in.onnx").read_bytes()
    assert "name the same file" in run("--model=in.onnx --save_onnx=./in.onnx", status=2)
    wild = "--model=lenet --batch_size=2 --num_batches=5 --init_learning_rate=1e9"
    assert "is left as it was" in run(f"{wild} --save_onnx=in.onnx", status=1)
    assert (tmp_path / "in.onnx").read_bytes() == before


def test_a_model_beyond_two_gibibytes_is_refused_before_it_runs(run, tmp_path):
    (tmp_path / "net.txt").write_text("image_side 128\ndense 12000\n")
    assert "at most 2 GiB" in run("--model=net.txt --save_onnx=out.onnx", status=1)
    assert not (tmp_path / "out.onnx").exists()
