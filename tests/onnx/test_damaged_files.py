"""A seeded fuzzer of the reader. CNNBENCH_FUZZ_CASES sets how many files of each kind it tries."""

import os
import random
import re
import subprocess

import numpy as np
import onnx
import pytest
from onnx import AttributeProto, TensorProto, helper, numpy_helper

from fragments import ONE_STEP, OPS, PATIENCE, in_parallel

CASES = int(os.environ.get("CNNBENCH_FUZZ_CASES", "90"))
# A sanitizer reserves terabytes of address space.
CAP = [] if {"ASAN_OPTIONS", "TSAN_OPTIONS"} & set(os.environ) else ["prlimit", "--as=2000000000"]
NUMBERS = [
    0,
    0,
    1,
    1,
    -1,
    -1,
    2,
    3,
    4,
    5,
    -2,
    -5,
    7,
    2**16,
    2**31 - 1,
    2**31,
    2**32,
    2**62,
    2**63 - 1,
    -(2**63),
]
REALS = [0, -1, 0.5, 1, 3, 1e-30, 1e9, 3e38, float("inf"), float("nan")]
WORDS = [b"", b"SAME_UPPER", b"SAME_LOWER", b"VALID", b"nearest", b"linear", b"reflect", b"tanh", b"\xff\0"]
# What the C++ library and the program's own assertions say, which names no fault of a file.
UNNAMED = re.compile(
    r"std::|bad_alloc|_M_|basic_string|vector::|map::at|bad optional|[Ii]nternal|out of memory"
)


class Network:
    def __init__(self):
        self.nodes, self.initializers, self.numbers = [], [], np.random.default_rng(0)

    def weights(self, *shape):
        return self.numbers.uniform(0.1, 0.5, shape).astype(np.float32)

    def __call__(self, op, *inputs, outputs=1, **attributes):
        names = []
        for given in inputs:
            if not isinstance(given, str):
                values = np.float32(given) if isinstance(given, float) else np.asarray(given)
                given = f"w{len(self.initializers)}"
                self.initializers.append(numpy_helper.from_array(np.asarray(values), given))
            names.append(given)
        results = [f"{op}{len(self.nodes)}_{index}" for index in range(outputs)]
        self.nodes.append(helper.make_node(op, names, results, **attributes))
        return results[0] if outputs == 1 else results

    def model(self, output):
        images = helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, 3, 8, 8])
        logits = helper.make_tensor_value_info(output, TensorProto.FLOAT, None)
        graph = helper.make_graph(self.nodes, "small", [images], [logits], self.initializers)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)])


def classifier():
    n = Network()
    window = {"kernel_shape": [3, 3], "pads": [1] * 4, "strides": [1, 1], "dilations": [1, 1]}
    x = n("Conv", n("Pad", "x", [0, 0, 1, 1, 0, 0, 1, 1]), n.weights(4, 3, 3, 3), n.weights(4), **window)
    x = n("BatchNormalization", x, *(n.weights(4) for _ in range(4)), epsilon=1e-5, momentum=0.9)
    x = n("MaxPool", n("Clip", x, 0.0, 6.0), **window, ceil_mode=0)
    y = n("HardSwish", n("Conv", x, n.weights(4, 2, 3, 3), group=2, auto_pad="NOTSET", **window))
    y = n("Mul", y, n("HardSigmoid", n("GlobalAveragePool", y), alpha=0.2, beta=0.5))
    x = n("AveragePool", n("Add", x, y), kernel_shape=[2, 2], strides=[2, 2], count_include_pad=1)
    x = n("Dropout", n("Flatten", x, axis=1), 0.5)
    return n.model(n("Softmax", n("Gemm", x, n.weights(5, 100), n.weights(5), transB=1, alpha=1.0), axis=1))


def transformer():
    n = Network()
    x = n("Conv", "x", n.weights(4, 3, 4, 4), strides=[4, 4])
    batch = n("Unsqueeze", n("Gather", n("Shape", x, start=0), 0, axis=0), [0])
    x = n("Transpose", n("Reshape", x, n("Concat", batch, [4, -1], axis=0)), perm=[0, 2, 1])
    ones = n("ConstantOfShape", [3], value=numpy_helper.from_array(np.int64([1])))
    token = n("Expand", n.weights(1, 1, 4), n("Where", n("Equal", [1, -1, -1], [-1]), ones, [1, -1, -1]))
    x = n("LayerNormalization", n("Concat", token, x, axis=1), n.weights(4), n.weights(4), axis=-1)
    heads = n(
        "Transpose", n("Reshape", n("MatMul", x, n.weights(4, 12)), [0, 5, 3, 2, 2]), perm=[2, 0, 3, 1, 4]
    )
    q, k, v = (n("Squeeze", part, [0]) for part in n("Split", heads, [1, 1, 1], outputs=3, axis=0))
    scale = n("Sqrt", n("Cast", n("Slice", n("Shape", q), [-1], [4], [0], [1]), to=TensorProto.FLOAT))
    scores = n("Softmax", n("Div", n("MatMul", q, n("Transpose", k, perm=[0, 1, 3, 2])), scale), axis=-1)
    x = n("Add", x, n("Reshape", n("Transpose", n("MatMul", scores, v), perm=[0, 2, 1, 3]), [1, 5, 4]))
    x = n("Mul", n("Mul", x, n("Add", n("Erf", n("Div", x, 2**0.5)), 1.0)), 0.5)
    return n.model(n("MatMul", n("Gather", x, 0, axis=1), n.weights(4, 5)))


def segmenter():
    n = Network()
    x = n("Gelu", n("Conv", "x", n.weights(4, 3, 2, 2), strides=[2, 2]), approximate="none")
    centred = n("Sub", x, n("ReduceMean", x, [1], keepdims=1))
    x = n("Div", centred, n("Sqrt", n("Add", n("ReduceMean", n("Pow", centred, 2.0), [1]), 1e-6)))
    x = n("InstanceNormalization", n("Reshape", x, [0, 2, -1]), n.weights(2), n.weights(2))
    x = n("Identity", n("Reshape", x, [1, 4, 4, 4]))
    up = n("ConvTranspose", x, n.weights(4, 2, 3, 3), strides=[2, 2], pads=[1] * 4, output_padding=[1, 1])
    scaled = n("Resize", x, "", np.float32([1, 1, 2, 2]), mode="nearest")
    sized = n("Resize", n("Slice", x, [1], [3], [1], [1]), "", "", [1, 2, 8, 8], mode="linear")
    return n.model(n("Conv", n("Concat", up, scaled, sized, axis=1), n.weights(3, 8, 1, 1)))


NETWORKS = (classifier, transformer, segmenter)


def change_list(items, choices, rng):
    action = rng.randrange(6)
    if action == 0 or not items:
        items.append(rng.choice(choices))
    elif action == 1:
        del items[rng.randrange(len(items)) :]
    else:
        items[rng.randrange(len(items))] = rng.choice(choices)


def change_attribute(model, rng):
    attributes = [each for node in model.graph.node for each in node.attribute]
    if not attributes:
        return
    attribute = rng.choice(attributes)
    if rng.random() < 0.15:
        rng.choice(model.graph.node).attribute.append(attribute)
    elif rng.random() < 0.1:
        attribute.type = rng.choice(AttributeProto.AttributeType.values())
    elif attribute.ints:
        change_list(attribute.ints, NUMBERS, rng)
    else:
        attribute.i, attribute.f, attribute.s = rng.choice(NUMBERS), rng.choice(REALS), rng.choice(WORDS)


def change_setting(model, rng):
    """Shapes, axes, indices and scales."""
    tensor = rng.choice([each for each in model.graph.initializer if len(each.dims) < 2])
    is_real = tensor.data_type == TensorProto.FLOAT
    element = np.float32 if is_real else np.int64
    values = list(np.frombuffer(tensor.raw_data, element, len(tensor.raw_data) // element().nbytes))
    change_list(values, REALS if is_real else NUMBERS, rng)
    tensor.raw_data = np.array(values, element).tobytes()
    tensor.dims[:] = [len(values)] if tensor.dims or len(values) != 1 else []


def change_tensor(model, rng):
    tensor = rng.choice(model.graph.initializer)
    if rng.random() < 0.2:
        tensor.data_type = rng.randrange(25)
        return
    change_list(tensor.dims, NUMBERS, rng)
    if rng.random() < 0.7 and all(0 <= size < 9 for size in tensor.dims):  # still a sound tensor
        element = np.float32 if tensor.data_type == TensorProto.FLOAT else np.int64
        tensor.raw_data = np.ones(tensor.dims, element).tobytes()


def change_wiring(model, rng):
    """This makes cycles too, and values that are missing or defined twice."""
    graph, node = model.graph, rng.choice(model.graph.node)
    names = ["", "x", *(each.name for each in graph.initializer), *(n for e in graph.node for n in e.output)]
    action = rng.randrange(8)
    if action == 0:
        graph.output[0].name = rng.choice(names)
    elif action == 1:
        graph.node.remove(node)
    else:
        change_list(node.output if action == 2 else node.input, names, rng)


def change_op(model, rng):
    node = rng.choice(model.graph.node)
    node.op_type = rng.choice(OPS)
    if rng.random() < 0.8:
        del node.attribute[:]


def change_header(model, rng):
    tensor = model.graph.input[0].type.tensor_type
    action = rng.randrange(6)
    if action == 0:
        model.opset_import[0].version = rng.choice([*NUMBERS, *range(9, 30)])
    elif action == 1:
        tensor.elem_type = rng.randrange(25)
    else:
        sizes = [each.dim_value for each in tensor.shape.dim]
        change_list(sizes, NUMBERS, rng)
        del tensor.shape.dim[:]
        for size in sizes:
            tensor.shape.dim.add(dim_value=size)


def with_changed_structure(model, rng):
    changes = [change_attribute, change_setting] * 2 + [
        change_tensor,
        change_wiring,
        change_op,
        change_header,
    ]
    for change in rng.choices(changes, k=rng.choice([1, 1, 1, 2, 3])):
        change(model, rng)
    return model.SerializeToString()


def with_changed_bytes(model, rng):
    data = bytearray(model.SerializeToString())
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(data) + 1)
        data[at : at + rng.choice([0, 1, 1, 1, 1, 8, len(data)])] = rng.choice(
            [
                b"",
                rng.randbytes(1),
                rng.randbytes(1),
                b"\0",
                b"\xff" * 9 + b"\1",
                data[at // 2 : at // 2 + 20],
            ]
        )
    return bytes(data)


def start(program, file, *flags):
    words = [*CAP, program, f"--model={file}", "--batch_size=2", *ONE_STEP.split(), *flags]
    return subprocess.run(words, capture_output=True, errors="replace", timeout=PATIENCE, check=False)


def fault_on(program, file):
    """A file that the reader takes must also train, unless it needs too much memory."""
    try:
        done = start(program, file, "--dry_run")
        remedy = file.name
        if done.returncode == 0:
            done, remedy = start(program, file), "memory"
    except subprocess.TimeoutExpired:
        return f"{file}: it hangs"
    error = done.stderr[max(done.stderr.find("error:"), 0) :]
    if done.returncode == 0 or (done.returncode in (1, 2) and remedy in error and not UNNAMED.search(error)):
        file.unlink()
        return None
    return f"{file}: status {done.returncode}: {error.strip()}"


@pytest.mark.parametrize("network", NETWORKS)
def test_the_networks_train_undamaged(program, tmp_path, network):
    onnx.save(network(), tmp_path / "net.onnx")
    done = start(program, tmp_path / "net.onnx")
    assert done.returncode == 0, done.stderr


def with_an_empty_sequence(n):
    return n("Add", "x", n("SplitToSequence", n.weights(0)))


def with_an_empty_part_before_a_weight(n):
    return n("Add", "x", n("Concat", n.weights(0), n.weights(1), axis=0))


def with_a_value_defined_twice(n):
    n("Relu", n("Relu", "x"))
    n.nodes[1].output[0] = n.nodes[0].output[0]
    return n.nodes[0].output[0]


@pytest.mark.parametrize(
    ("output", "error"),
    [
        (with_an_empty_sequence, "no elements"),
        (with_an_empty_part_before_a_weight, None),
        (with_a_value_defined_twice, "defined twice"),
    ],
)
def test_forms_that_chance_seldom_makes(program, tmp_path, output, error):
    network = Network()
    onnx.save(network.model(output(network)), tmp_path / "net.onnx")
    done = start(program, tmp_path / "net.onnx")
    assert done.returncode == (1 if error else 0), done.stderr
    assert not error or error in done.stderr


@pytest.mark.parametrize("damaged", [with_changed_bytes, with_changed_structure])
def test_a_damaged_file_runs_or_is_refused_by_name(program, tmp_path, damaged):
    def fault(seed):
        file = tmp_path / f"{seed}.onnx"
        file.write_bytes(damaged(NETWORKS[seed % len(NETWORKS)](), random.Random(seed)))
        return fault_on(program, file)

    faults = list(filter(None, in_parallel(fault, range(CASES))))
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize(
    ("entries", "is_read"),
    [
        ({"location": "own"}, True),
        ({"location": "below/../own", "offset": "0", "length": "432"}, True),
        ({"location": "link_to_own"}, True),
        *(
            ({"location": location}, False)
            for location in (
                *("../outside", "below/../../outside", "{folder}/outside", "../model2/outside"),
                *(
                    "link_to_outside",
                    "link_to_parent/outside",
                    "loop",
                    "pipe",
                    "below",
                    "absent",
                    "",
                    "own\0",
                ),
            )
        ),
        *(
            ({"location": "own", "offset": text}, False)
            for text in ("1", "-1", "x", str(2**63 - 1), "9" * 30)
        ),
        *(({"location": "own", "length": text}, False) for text in ("431", "433", "-432", str(2**62))),
    ],
    ids=str,
)
def test_external_data_is_read_only_from_the_models_folder(program, tmp_path, entries, is_read):
    model, folder = classifier(), tmp_path / "model"
    tensor = model.graph.initializer[1]
    (folder / "below").mkdir(parents=True)
    (tmp_path / "model2").mkdir()
    for file in (folder / "own", tmp_path / "outside", tmp_path / "model2/outside"):
        file.write_bytes(tensor.raw_data)
    links = {"link_to_own": "own", "link_to_outside": "../outside", "link_to_parent": "..", "loop": "loop"}
    for name, target in links.items():
        (folder / name).symlink_to(target)
    os.mkfifo(folder / "pipe")
    tensor.ClearField("raw_data")
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=value.format(folder=tmp_path))
    (folder / "net.onnx").write_bytes(model.SerializeToString())
    done = start(program, folder / "net.onnx", "--dry_run")
    assert done.returncode in ((0,) if is_read else (1, 2)), done.stderr
    assert is_read or (str(folder) in done.stderr and not UNNAMED.search(done.stderr)), done.stderr
