"""What the reader makes of the forms that exporters write: which ops, which variables, and which refusals."""

import json
import math
import re

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator
from safetensors.numpy import load_file, save_file

from fragments import ONE_STEP, Runner

SHAPES = {"w": (8, 2, 1, 1), "gamma": (8,), "beta": (8,), "mean": (8,), "variance": (8,), "token": (1, 1, 8)}
NUMBERS = {"zero": 0, "half": 0.5, "one": 1, "two": 2, "three": 3, "six": 6, "small": 1e-5, "cubic": 0.044715}
NUMBERS |= {"root2": math.sqrt(2), "root2pi": math.sqrt(2 / math.pi), "near": 1.41}
TOKENS = "f = Reshape(x, flat)\nt = Transpose<perm=[0,2,1]>(f)\n"
HEADS = TOKENS + "r = Reshape(t, heads)\nq = Transpose<perm=[0,2,1,3]>(r)\nk = Transpose<perm=[0,2,3,1]>(r)\n"
CENTRED = TOKENS + "m = ReduceMean<axes=[-1]>(t)\nc = Sub(t, m)\n"
NORMED = (
    CENTRED + "p = Pow(c, two)\nv = ReduceMean<axes=[-1]>(p)\ne = Add(v, small)\nd = Sqrt(e)\nn = Div(c, d)\n"
)
NORMED += "s = Mul(n, gamma)\ny = Add(s, beta)"
LISTS = {"flat": [0, 8, -1], "heads": [0, -1, 2, 4], "baked": [1, 8, -1], "pads": [0, 0, 0, 1, 0, 0, 2, 0]}


def model_of(body, batch="N"):
    """`body` makes y from x, which is a convolution of the images."""
    model = onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["" : 17]> net (float[{batch},2,4,6] images) => (float[] y) '
        f"{{ x = Conv(images, w)\n{body} }}"
    )
    random = np.random.default_rng(1)
    tensors = {name: random.uniform(0.2, 1, shape).astype(np.float32) for name, shape in SHAPES.items()}
    tensors |= {name: np.float32(number) for name, number in NUMBERS.items()}
    tensors |= {name: np.int64(values) for name, values in LISTS.items()}
    tensors["scales"] = np.float32([1, 1, 1, 1.2])
    model.graph.initializer.extend(numpy_helper.from_array(np.array(v), name) for name, v in tensors.items())
    return model


class Files(Runner):
    def run(self, model, *flags, labels=(3,)):
        """One step on three images."""
        self.images = np.random.default_rng(2).normal(size=(3, 2, 4, 6)).astype(np.float32)
        batch = {"images": self.images.transpose(0, 2, 3, 1).copy(), "labels": np.zeros(labels, np.int32)}
        save_file(batch, self.folder / "batch")
        onnx.save(model, self.folder / "net.onnx")
        words = f"--model={self.folder}/net.onnx", f"--load_batch={self.folder}/batch", "--batch_size=3"
        return self.start(*words, *ONE_STEP.split(), *flags)

    def expected(self, model):
        """ONNX's own answer, for one example at a time."""
        evaluator = ReferenceEvaluator(model)
        return np.concatenate([evaluator.run(None, {"images": image[None]})[0] for image in self.images])

    def layers(self):
        return re.findall(r"^ *\d+  (\w+)", self.start("layers", self.folder / "net.onnx").stdout, re.M)[2:]


@pytest.fixture
def files(program, tmp_path):
    return Files(program, tmp_path)


GELU = "u = Div(x, root2)\ne = Erf(u)\ng = Add(e, one)\n"
ATTEND = "p = Softmax(z)\no = MatMul(p, q)\nb = Transpose<perm=[0,2,1,3]>(o)\ny = Flatten(b)"
FORMULAS = [
    (GELU + "h = Mul(x, g)\ny = Mul(h, half)", ["gelu"]),
    (GELU + "h = Mul(half, x)\ny = Mul(g, h)", ["gelu"]),
    (
        GELU.replace("root2", "near") + "h = Mul(x, g)\ny = Mul(h, half)",
        ["divide", "erf", "broadcast_add", "multiply", "multiply"],
    ),
    (
        "p = Pow(x, three)\nc = Mul(cubic, p)\ns = Add(x, c)\nu = Mul(root2pi, s)\nt = Tanh(u)\n"
        "g = Add(one, t)\nh = Mul(x, g)\ny = Mul(half, h)",
        ["gelu_tanh"],
    ),
    ("g = Sigmoid(x)\ny = Mul(g, x)", ["silu"]),
    ("g = HardSigmoid<alpha=0.16666667>(x)\ny = Mul(x, g)", ["hard_swish"]),
    ("g = HardSigmoid(x)\ny = Mul(x, g)", ["hard_sigmoid", "multiply"]),
    ("a = Add(x, three)\ng = Clip(a, zero, six)\nh = Mul(x, g)\ny = Div(h, six)", ["hard_swish"]),
    (NORMED, ["layer_norm", "reshape"]),
    (HEADS + "s = MatMul(q, k)\nz = Div(s, two)\n" + ATTEND, ["attention", "reshape"]),
    (HEADS + "a = Mul(q, half)\nc = Mul(k, half)\nz = MatMul(a, c)\n" + ATTEND, ["attention", "reshape"]),
    ("t = Transpose<perm=[0,2,3,1]>(x)\nr = Relu(t)\ny = Transpose<perm=[0,3,1,2]>(r)", ["relu"]),
    ("p = Pad(x, pads)\nv = Transpose<perm=[1,0,2,3]>(w)\ny = Conv(p, v)", ["general_conv"]),
    ("f = Reshape(x, baked)\ny = ReduceMean<axes=[1], keepdims=0>(f)", ["reduce_mean", "reshape"]),
]


def labels_for(y):
    return (3,) if y.ndim == 2 else (3, y.shape[1], 1) if y.ndim == 3 else (3, *y.shape[2:])


@pytest.mark.parametrize(("body", "layers"), FORMULAS)
def test_a_spelled_out_formula_becomes_one_op_with_the_same_numbers(files, body, layers):
    model = model_of(body)
    files.run(model, "--dry_run")
    expected = files.expected(model)
    done = files.run(
        model, "--forward_only", f"--save_batch={files.folder}/seen", labels=labels_for(expected)
    )
    assert done.returncode == 0, done.stderr
    np.testing.assert_allclose(load_file(files.folder / "seen")["logits"], expected, atol=2e-5, rtol=1e-4)
    assert files.layers() == layers


def trained(files, body, *flags, batch="N", labels=(3, 4, 6)):
    saved = files.folder / "weights"
    done = files.run(model_of(body, batch), f"--save_weights={saved}", *flags, labels=labels)
    assert done.returncode == 0, done.stderr
    return load_file(saved)


def test_statistics_keep_their_names_where_an_identity_copies_them(files):
    body = "other = Identity(variance)\nn = BatchNormalization(x, gamma, beta, mean, variance)\n"
    weights = trained(files, body + "y = BatchNormalization(n, gamma, beta, mean, other)")
    assert weights.keys() == {"w", "gamma", "beta", "mean", "variance", "other", "y/moving_mean"}


def test_weight_decay_spares_a_spelled_out_layer_norm(files):
    plain, decayed = (trained(files, NORMED, f"--weight_decay={rate}", labels=(3, 24, 1)) for rate in (0, 10))
    assert [name for name in plain if not np.array_equal(plain[name], decayed[name])] == ["w"]


@pytest.mark.parametrize("batch", ["N", 1, 4])
def test_a_learned_query_trains_whatever_batch_the_file_has(files, batch):
    body = (
        TOKENS + "n = Shape<end=1>(x)\nrest = Constant<value_ints=[1,8]>()\nshape = Concat<axis=0>(n, rest)\n"
    )
    body += "e = Expand(token, shape)\nq = LayerNormalization(e, gamma)\ns = MatMul(q, f)\ny = Flatten(s)"
    weights, as_one = (trained(files, body, batch=each, labels=(3,)) for each in (batch, 1))
    assert weights.keys() == {"w", "token", "gamma"}
    for name, values in weights.items():
        np.testing.assert_allclose(values, as_one[name], rtol=1e-5)


def test_a_last_softmax_is_found_behind_a_pixel_shuffle(files):
    model = model_of("d = DepthToSpace<blocksize=2>(x)\ny = Softmax<axis=1>(d)")
    done = files.run(model, "--weight_decay=0", f"--json={files.folder}/result", labels=(3, 8, 12))
    assert done.returncode == 0, done.stderr
    loss = json.loads((files.folder / "result").read_text())["steps"]["loss"][0]
    assert loss == pytest.approx(-np.log(files.expected(model)[:, 0]).mean(), rel=1e-5)


def test_the_nearest_pixel_is_found_in_single_precision(files):
    body = 'y = Resize<coordinate_transformation_mode="asymmetric", nearest_mode="floor">(x, , scales)'
    done = files.run(model_of(body), "--forward_only", f"--save_batch={files.folder}/seen", labels=(3, 4, 7))
    assert done.returncode == 0, done.stderr
    x = files.expected(model_of("y = Identity(x)"))
    picked = x[..., [0, 0, 1, 2, 3, 4, 5]]  # as PyTorch has it
    np.testing.assert_allclose(load_file(files.folder / "seen")["logits"], picked, atol=1e-5)


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ("m = ReduceMean<axes=[0]>(x)\ny = Sub(x, m)", "ReduceMean node 'm': it works across the examples"),
        ("z = Constant<value_ints=[0]>()\ns = Slice(x, z, z, z)\ny = Flatten(s)", "Slice node 's'"),
        ("a = Sin(x)\nb = Ceil(a)\nc = Sin(b)\ny = Cos(c)", "Ceil on activations, Cos, Sin (2 nodes)"),
    ],
)
def test_what_cannot_run_is_named(files, body, complaint):
    done = files.run(model_of(body), "--dry_run")
    assert done.returncode == 1
    assert complaint in done.stderr


def test_a_mistyped_checkpoint_folder_is_not_saved_as_onnx(files):
    words = f"--train_dir={files.folder}/typo", f"--save_onnx={files.folder}/out.onnx", "--forward_only"
    done = files.run(model_of("y = Flatten(x)"), *words)
    assert done.returncode == 1
    assert "holds no checkpoint" in done.stderr
    assert not (files.folder / "out.onnx").exists()
