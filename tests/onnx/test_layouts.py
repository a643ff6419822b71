"""Random chains of ops that move axes and layers that need their own order, against ONNX's evaluator."""

import math
import os
import random

import numpy as np
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from safetensors.numpy import load_file

from fragments import ENGINES, Fragment, Runner, constant, joined

OPSET = 20
CHAINS = int(os.environ.get("CNNBENCH_FUZZ_CASES", "100"))


class Chain:
    """Each function of MOVES and LAYERS appends to it, or does nothing if the last tensor does not suit."""

    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        image = self.noise([1, *self.random.choices([1, 2, 3, 4, 4, 6], k=3)])
        self.fragment = Fragment(f"chain {seed}", OPSET, [], {}, pixels={"x": image})
        self.values, self.last = {"x": image}, "x"

    @property
    def shape(self):
        return list(self.values[self.last].shape)

    def noise(self, shape):
        return self.numbers.standard_normal(shape).astype(np.float32)

    def axis(self):
        return self.random.randrange(-len(self.shape), len(self.shape))

    def earlier(self, suits):
        return self.random.choice([name for name, values in self.values.items() if suits(values.shape)])

    def add(self, op, *inputs, outputs=1, **attributes):
        names, feeds = [], dict(self.values)
        for index, given in enumerate(inputs):
            name = given if isinstance(given, str) else f"{len(self.values)}.{index}"
            if name is not given:
                feeds[name] = self.fragment.initializers[name] = np.asarray(given)
            names.append(name)
        results = [f"{op}{len(self.values)}_{index}" for index in range(outputs)]
        node = helper.make_node(op, names, results, **attributes)
        computed = ReferenceEvaluator(node, opsets={"": OPSET}).run(None, feeds)
        self.values |= {
            name: np.asarray(each, np.float32) for name, each in zip(results, computed, strict=True)
        }
        self.fragment.nodes.append(node)
        self.fragment.name += f", {op}{attributes or ''}{[list(feeds[name].shape) for name in names if name]}"
        self.last = self.random.choice(results)


def transpose(c):
    c.add("Transpose", c.last, perm=c.random.sample(range(len(c.shape)), len(c.shape)))


def reshape(c):
    left, shape = math.prod(c.shape), c.random.choice([[], [1]])
    for _ in range(c.random.randrange(4)):
        shape.append(c.random.choice([size for size in range(1, 13) if left % size == 0]))
        left //= shape[-1]
    c.add("Reshape", c.last, [*shape, -1])


def split_an_axis(c):
    axis = c.axis() % len(c.shape)
    if len(c.shape) < 6 and c.shape[axis] % 2 == 0:
        c.add("Reshape", c.last, [*c.shape[:axis], 2, -1, *c.shape[axis + 1 :]])


def cut(c):
    axis = c.axis()
    start = c.random.randrange(c.shape[axis])
    step = c.random.choice([1, 1, 1, 2])
    c.add("Slice", c.last, [start], [c.random.randint(start + 1, c.shape[axis] + 1)], [axis], [step])


def gather(c):
    axis = c.axis()
    if len(c.shape) > 1:
        c.add("Gather", c.last, c.random.randrange(-c.shape[axis], c.shape[axis]), axis=axis)


def split(c):
    axis = c.axis()
    if c.shape[axis] > 1:
        c.add("Split", c.last, [1, c.shape[axis] - 1], outputs=2, axis=axis)


def split_to_sequence(c):
    axis, name = c.axis(), f"sequence{len(c.values)}"
    position = c.random.randrange(c.shape[axis])
    c.fragment.constants[f"{name}.position"] = np.int64(position)
    c.fragment.nodes += [
        helper.make_node("SplitToSequence", [c.last], [name], axis=axis),
        helper.make_node("SequenceAt", [name, f"{name}.position"], [f"{name}.part"]),
    ]
    c.values[f"{name}.part"], c.last = np.take(c.values[c.last], [position], axis), f"{name}.part"


def concat(c):
    other = c.random.choice([c.earlier(lambda shape: list(shape) == c.shape), c.noise(c.shape)])
    c.add("Concat", *c.random.sample([c.last, other], 2), axis=c.axis())


def arithmetic(c):
    def broadcasts(shape):
        return all(1 in pair or pair[0] == pair[1] for pair in zip(shape[::-1], c.shape[::-1], strict=False))

    weights = c.noise([c.random.choice([1, size]) for size in c.shape[c.axis() :]])
    other = c.random.choice([c.earlier(broadcasts), weights])
    c.add(c.random.choice(["Add", "Sub", "Mul"]), *c.random.sample([c.last, other], 2))


def mean(c):
    axes = c.random.sample(range(len(c.shape)), min(len(c.shape), c.random.randint(1, 2)))
    c.add("ReduceMean", c.last, axes, keepdims=int(len(axes) == len(c.shape) or c.random.random() < 0.5))


def activation(c):
    c.add(c.random.choice(["Relu", "Sigmoid", "HardSigmoid", "Tanh"]), c.last)


def softmax(c):
    c.add("Softmax", c.last, axis=c.axis())


def layer_norm(c):
    if c.shape[-1] > 2:
        c.add("LayerNormalization", c.last, c.noise(c.shape[-1:]), c.noise(c.shape[-1:]), epsilon=0.01)


def matmul(c):
    if len(c.shape) > 1:
        other = c.earlier(lambda shape: list(shape) == c.shape)
        last, order = c.last, list(range(len(c.shape)))
        if c.random.random() < 0.5:
            c.add("MatMul", last, c.noise([c.shape[-1], 3]))
        else:
            c.add("Transpose", other, perm=[*order[:-2], order[-1], order[-2]])
            c.add("MatMul", last, c.last)


def conv(c):
    if len(c.shape) == 4:
        groups = c.random.choice([size for size in (1, 2, c.shape[1]) if c.shape[1] % size == 0])
        weights = c.noise([groups * c.random.randint(1, 2), c.shape[1] // groups, 3, 2])
        c.add("Conv", c.last, weights, c.noise(len(weights)), group=groups, pads=[1, 0, 1, 1])


def pad(c):
    if len(c.shape) == 4:
        c.add("Pad", c.last, [0, 0, *c.random.choices([0, 1], k=2), 0, 0, *c.random.choices([0, 1], k=2)])


def pool(c):
    if len(c.shape) == 4 and min(c.shape[2:]) > 1:
        c.add(c.random.choice(["MaxPool", "AveragePool"]), c.last, kernel_shape=[2, 2], strides=[2, 1])


MOVES = [transpose, transpose, reshape, split_an_axis, cut, gather, split, split_to_sequence, concat, pad]
LAYERS = [arithmetic, arithmetic, mean, activation, softmax, layer_norm, matmul, conv, conv, pool]


def random_fragment(seed):
    chain = Chain(seed)
    chain.add("Add", "x", chain.noise(chain.shape))  # so that a gradient passes through all of the chain
    while len(chain.fragment.nodes) < 3 + seed % 7 and math.prod(chain.shape) < 2000:
        chain.random.choice(MOVES + LAYERS)(chain)
    chain.fragment.expected = {chain.last: chain.values[chain.last]}
    return chain.fragment


def test_random_chains_give_the_right_numbers(program, tmp_path):
    runner, faults = Runner(program, tmp_path), []
    for first in range(0, CHAINS, 100):
        faults += runner.all_faults([random_fragment(seed) for seed in range(first, first + 100)])
    assert not faults, "\n".join(faults)


def test_the_engines_agree_on_the_gradients_of_random_chains(program, tmp_path):
    for first in range(0, CHAINS, 100):
        fragments = [random_fragment(seed) for seed in range(first, first + 100)]
        model, pixels = joined(fragments)
        # With logits this small, the loss gives each of them a gradient, in proportion to its factor.
        count = 1 + sum(fragment.answer().size for fragment in fragments)
        factors = np.random.default_rng(first).uniform(-1e-3, 1e-3, count).astype(np.float32)
        model.graph.node.extend(
            [constant("factors", factors), helper.make_node("Mul", ["logits", "factors"], ["y"])]
        )
        model.graph.output[0].name = "y"
        trained = []
        for engine in ENGINES:
            flags = [f"--engine={engine}", f"--init_learning_rate={1e4 * count}", "--weight_decay=0"]
            done = Runner(program, tmp_path).step(
                model, pixels, *flags, f"--save_weights={tmp_path / engine}"
            )
            assert done.returncode == 0, done.stderr
            trained.append(load_file(tmp_path / engine))
        before = {each.name: numpy_helper.to_array(each) for each in model.graph.initializer}
        changes = {name: np.abs(values - before[name]).max() for name, values in trained[1].items()}
        assert np.median(list(changes.values())) > 1
        assert [
            f"{name} of {fragments[int(name.partition('/')[0])].name}"
            for name, change in changes.items()
            if not np.abs(trained[0][name] - trained[1][name]).max() <= 1e-3 * (change + 1)
        ] == []
