"""Runs many small graphs in one ONNX file. Each reads some of the pixels, and gives some of the logits."""

import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file, save_file

CHECKOUT = Path(__file__).parents[2]
RULES = "".join(
    table
    for source in (CHECKOUT / "src/models/onnx").glob("*.cpp")
    for table in re.findall(r"^constexpr Rule k\w+\[\] = \{\n(.*?)^\};", source.read_text(), re.M | re.S)
)
OPS = sorted(re.findall(r'^    \{"(\w+)",', RULES, re.M))
ONLY_ON_CONSTANTS = set(re.findall(r'^    \{"(\w+)",.*, true\},$', RULES, re.M))

ONE_STEP = "--device=cpu --kernel_choice=fixed --num_intra_threads=2 --num_warmup_batches=0 --num_batches=1"
ENGINES = ("native", "reference")
PATIENCE = 300  # seconds; only a hang takes that long


@dataclass(eq=False)
class Fragment:
    name: str
    opset: int
    nodes: list[onnx.NodeProto]
    expected: dict[str, np.ndarray]
    # Its inputs, by where the file has them.
    pixels: dict[str, np.ndarray] = field(default_factory=dict)
    initializers: dict[str, np.ndarray] = field(default_factory=dict)
    constants: dict[str, np.ndarray] = field(default_factory=dict)
    rtol: float = 1e-4

    def answer(self):
        return np.concatenate([values.astype(np.float32).ravel() for values in self.expected.values()])


def in_parallel(function, items):
    with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), 8)) as pool:
        return list(pool.map(function, items))


def constant(name, values):
    return helper.make_node("Constant", [], [name], value=numpy_helper.from_array(np.asarray(values)))


def joined(fragments):
    """The model and its pixels. The first pixel is the first logit, so the output always needs the image."""
    nodes, initializers, pixels, parts = [], [], [np.ones(1, np.float32)], ["first"]

    def add(op, source, output, *lists, **attributes):
        names = [f"{output}.{index}" for index in range(len(lists))]
        nodes.extend(constant(name, np.int64(values)) for name, values in zip(names, lists, strict=True))
        nodes.append(helper.make_node(op, [source, *names], [output], f"wrapper of {output}", **attributes))

    add("Flatten", "images", "row")
    add("Slice", "row", "first", [0], [1], [1])
    start = 1
    for number, fragment in enumerate(fragments):
        prefix = f"{number}/"
        for name, values in fragment.pixels.items():
            add("Slice", "row", f"{prefix}{name}/flat", [start], [start + values.size], [1])
            add("Reshape", f"{prefix}{name}/flat", prefix + name, values.shape)
            pixels.append(values.ravel())
            start += values.size
        initializers += [
            numpy_helper.from_array(v, prefix + name) for name, v in fragment.initializers.items()
        ]
        nodes += [constant(prefix + name, values) for name, values in fragment.constants.items()]
        for original in fragment.nodes:
            node = onnx.NodeProto()
            node.CopyFrom(original)
            node.input[:] = [name and prefix + name for name in original.input]
            node.output[:] = [name and prefix + name for name in original.output]
            nodes.append(node)
        for name, values in fragment.expected.items():
            output = prefix + name
            if values.dtype != np.float32:
                add("Cast", output, output := f"{output}/float", to=TensorProto.FLOAT)
            add("Reshape", output, f"{output}/row", [1, values.size])
            parts.append(f"{output}/row")
    nodes.append(helper.make_node("Concat", parts, ["logits"], "wrapper of logits", axis=1))
    graph = helper.make_graph(
        nodes,
        "fragments",
        [helper.make_tensor_value_info("images", TensorProto.FLOAT, [1, 1, *image_size(start)])],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, None)],
        initializers,
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", fragments[0].opset)])
    return model, np.resize(np.concatenate(pixels), (*image_size(start), 1))


def image_size(pixels):
    return 5 + pixels // 64, 64


class Runner:
    def __init__(self, program, folder):
        self.program, self.folder = program, folder

    def start(self, *words):
        return subprocess.run(
            [self.program, *words], capture_output=True, errors="replace", timeout=PATIENCE, check=False
        )

    def refusal(self, fragment):
        """The reader's error, or None if it takes the fragment."""
        file = self.folder / f"{id(fragment)}.onnx"
        onnx.save(joined([fragment])[0], file)
        done = self.start(f"--model={file}", "--device=cpu", "--forward_only", "--dry_run")
        file.unlink()
        assert done.returncode in (0, 1, 2), f"{fragment.name}: status {done.returncode}\n{done.stderr}"
        return done.stderr.replace(str(file), "FILE").strip() if done.returncode else None

    def step(self, model, pixels, *flags):
        file, given = self.folder / "all.onnx", self.folder / "given"
        onnx.save(model, file)
        # The example in the middle shows whether examples mix.
        images = np.stack([pixels, pixels[::-1] + 1, pixels])
        save_file({"images": images, "labels": np.zeros(3, np.int32)}, given)
        return self.start(
            f"--model={file}", f"--load_batch={given}", "--batch_size=3", *ONE_STEP.split(), *flags
        )

    def faults(self, fragments, engine):
        """What went wrong, by fragment. All must have one opset."""
        model, pixels = joined(fragments)
        saved = self.folder / "saved"
        done = self.step(model, pixels, f"--engine={engine}", "--forward_only", f"--save_batch={saved}")
        if done.returncode != 0:
            if len(fragments) == 1:
                return {fragments[0]: f"status {done.returncode}: {done.stderr}"}
            half = len(fragments) // 2
            found = self.faults(fragments[:half], engine) | self.faults(fragments[half:], engine)
            return found or {
                fragments[0]: f"fails among others, with status {done.returncode}: {done.stderr}"
            }
        logits, found = load_file(saved)["logits"][::2, 1:], {}
        for fragment in fragments:
            answer = fragment.answer()
            computed, logits = np.split(logits, [answer.size], axis=1)
            scale = np.abs(answer[np.isfinite(answer)]).max(initial=0)
            if not np.allclose(computed, answer, fragment.rtol, 1e-5 * scale + 1e-7, equal_nan=True):
                found[fragment] = f"gave {computed[:, :12]} for {answer[:12]}"
        assert logits.size == 0
        return found

    def all_faults(self, fragments):
        """A line for each fragment that an engine refuses or gets wrong."""
        lines = []
        for opset in sorted({fragment.opset for fragment in fragments}):
            for engine in ENGINES:
                found = self.faults([fragment for fragment in fragments if fragment.opset == opset], engine)
                lines += [f"{fragment.name}, {engine} engine: {fault}" for fragment, fault in found.items()]
        return lines
