"""ONNX's own node tests, for each op in the reader's tables. A case gives ONNX's numbers, or is refused."""

import re
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests

from fragments import CHECKOUT, ONLY_ON_CONSTANTS, OPS, Fragment, Runner, in_parallel

# These can take any of their inputs from the images. The others take only their first.
OF_MANY_ACTIVATIONS = {"Add", "Attention", "Concat", "Div", "Gemm", "MatMul", "Mul", "PRelu", "Sub", "Sum"}

# By a pattern for the names of cases, what their refusal says.
REFUSALS = {
    r"(pool|convtranspose)_3d": "in one and two dimensions",
    r"FLOAT8|FLOAT4|INT4|INT2|string": "data type",
    r"attention.*(causal|softcap|past|padded|bool)": "without",
    r"tf_crop_and_resize": "coordinate mode",
    r"scatternd_(add|multiply|max|min)": "reduction",
    r"empty_set": "no elements",
    r"test_pow(_example|_bcast_array|_types_float32_\w+)? on images": "a single number",
    r"test_(max|min)_(example|two_inputs|float32) on images": "a single number",
}
# Cases whose numbers cnnbench does not mean to give. Under --forward_only, it infers whatever the mode in the
# file. It aligns corners as PyTorch and ONNX Runtime do. And logits cannot hold a tensor without elements.
OTHER_MEANING = "training_(dropout|mode)|downsample_scales_.*_align_corners|allowzero_reordered"


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def read_case(case):
    """The model, its inputs and its outputs. Older packages have them as files, and newer ones make them."""
    if case.model is not None:
        return case.model, *case.data_sets[0]
    folder = Path(case.model_dir)
    inputs, outputs = (
        (onnx.load_tensor(file) for file in sorted(folder.glob(f"test_data_set_0/{kind}_*.pb")))
        for kind in ("input", "output")
    )
    return onnx.load(folder / "model.onnx"), inputs, outputs


def fragments_of(case):
    """Each way for the case's inputs to arise: from the images, as weights, or as constants."""
    model, inputs, outputs = read_case(case)
    graph = model.graph
    if not all(node.op_type in OPS and not node.domain for node in graph.node):
        return []
    if not all(each.type.HasField("tensor_type") for each in (*graph.input, *graph.output)):
        return []
    given = {each.name: as_array(value) for each, value in zip(graph.input, inputs, strict=True)}
    given |= {each.name: as_array(each) for each in graph.initializer}
    expected = {each.name: as_array(value) for each, value in zip(graph.output, outputs, strict=True)}
    if any(values.dtype.kind in "OU" for values in expected.values()):
        return []  # logits cannot hold text
    op = graph.node[0].op_type
    if len(graph.node) == 1 and op != "Split":
        expected = dict([next(iter(expected.items()))])  # cnnbench has no masks, indices or saved statistics
    # An op that has not changed since opset 13 is tested at the opset that introduced it.
    opset = max(model.opset_import[0].version, 13)
    if len(graph.node) == 1 and onnx.defs.get_schema(op, opset).since_version > model.opset_import[0].version:
        return []

    # cnnbench computes in fp32 what a file has in 16 bits.
    is_short = any(values.itemsize == 2 for values in (*given.values(), *expected.values()))
    rtol = 4e-3 if is_short else case.rtol

    def fragment(way, pixels, others):
        fed = {name: given[name] for name in pixels}
        rest = {name: values for name, values in given.items() if name not in fed}
        return Fragment(
            f"{case.name} {way}", opset, list(graph.node), expected, fed, **{others: rest}, rtol=rtol
        )

    floats = [name for name, values in given.items() if values.dtype == np.float32 and values.size > 0]
    # A case of several nodes spells out one op, which is of interest only on images.
    found = [fragment("on constants", [], "constants")] if len(graph.node) == 1 else []
    if floats and floats[0] == graph.input[0].name:
        found.append(fragment("on images", floats[:1], "initializers"))
    if len(floats) > 1 and len(graph.node) == 1 and op in OF_MANY_ACTIVATIONS:
        found.append(fragment("on images alone", floats, "initializers"))
    return found


@pytest.fixture(scope="module")
def fragments():
    with warnings.catch_warnings(action="ignore"):  # making the cases overflows on purpose
        cases = [case for case in load_model_tests(kind="node") if not re.search(OTHER_MEANING, case.name)]
        return [fragment for case in cases for fragment in fragments_of(case)]


def expected_refusal(fragment):
    ops = {node.op_type for node in fragment.nodes}
    if fragment.name.startswith("test_attention") and len(ops) > 1:
        return None  # spelled out, every form runs
    if fragment.pixels and ops & ONLY_ON_CONSTANTS and (len(ops) == 1 or ops & {"Or", "Where"}):
        return "on activations"
    return next((reason for names, reason in REFUSALS.items() if re.search(names, fragment.name)), None)


def test_the_cases_give_onnxs_numbers(program, tmp_path, fragments):
    taken = [fragment for fragment in fragments if not expected_refusal(fragment)]
    faults = Runner(program, tmp_path).all_faults(taken)
    assert not faults, "\n".join(faults)
    # ONNX's cases for these two have sequences as inputs or outputs, so test_layouts.py has them.
    untested = set(OPS) - {node.op_type for fragment in taken for node in fragment.nodes}
    assert untested <= {"SequenceAt", "SplitToSequence"}


def test_the_other_cases_are_refused_with_their_reason(program, tmp_path, fragments):
    others = [fragment for fragment in fragments if expected_refusal(fragment)]
    messages = in_parallel(Runner(program, tmp_path).refusal, others)
    faults = [
        f"{fragment.name}: {message or 'it runs'}"
        for fragment, message in zip(others, messages, strict=True)
        if not re.search(expected_refusal(fragment), message or "")
    ]
    assert not faults, "\n".join(faults)


def test_the_manual_lists_the_ops_of_the_tables():
    assert {"Abs", "Conv", "Gemm", "Reshape"} < set(OPS)
    page = (CHECKOUT / "docs/onnx.md").read_text()
    assert [op for op in OPS if not re.search(rf"\b{op}\b", page)] == []
