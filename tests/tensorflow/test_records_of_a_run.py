"""TensorBoard and TensorFlow read a run's summaries and its trace."""

import json
from pathlib import Path

import numpy as np
import pytest

# ruff: noqa: E402
tf = pytest.importorskip("tensorflow", reason="run these with scripts/test --tensorflow")

from google.protobuf import text_format
from safetensors.numpy import load_file
from tensorboard.backend.event_processing import event_accumulator, plugin_event_accumulator
from tensorflow.core.framework.step_stats_pb2 import StepStats
from tensorflow.python.client.timeline import Timeline

SUMMARIES = "--train_dir=train --summary_verbosity=3 --save_summaries_steps=1 --init_learning_rate=1e-7"


def test_scalars_are_the_results(cnnbench):
    result = cnnbench(f"{SUMMARIES} --num_batches=3 --eval_during_training_every_n_steps=2")
    events = event_accumulator.EventAccumulator("train").Reload()
    assert [(e.step, e.value) for e in events.Scalars("total_loss")] == list(
        enumerate(result["steps"]["loss"], 1)
    )
    assert events.Scalars("learning_rate")[0].value == pytest.approx(1e-7)
    accuracies = {e["global_step"]: pytest.approx(e["top_5"]) for e in result["evaluations"]}
    assert {e.step: e.value for e in events.Scalars("eval/Accuracy@5")} == accuracies


def test_a_resumed_run_replaces_the_steps_that_were_lost(cnnbench):
    cnnbench(f"{SUMMARIES} --num_batches=5 --save_model_steps=2")
    Path("train/checkpoint").write_text('model_checkpoint_path: "model.ckpt-2"')
    cnnbench(f"{SUMMARIES} --num_batches=4")
    events = plugin_event_accumulator.EventAccumulator("train").Reload()
    assert [event.step for event in events.Tensors("total_loss")] == [1, 2, 3, 4]


def test_histograms_and_images_show_the_tensors(cnnbench):
    cnnbench("--num_batches=1 --init_learning_rate=0 --save_weights=weights")
    cnnbench(f"{SUMMARIES} --num_batches=1 --load_weights=weights --save_batch=batch")
    # What TensorBoard's server reads with, which turns every kind of summary into a tensor.
    events = plugin_event_accumulator.EventAccumulator("train").Reload()

    def tensor(tag):
        return tf.make_ndarray(events.Tensors(tag)[0].tensor_proto)

    weights = load_file("weights")["affine2/weights"]
    left, right, counts = tensor("v/cg/affine2/weights").T
    assert (left[0], right[-1], counts.sum()) == (weights.min(), weights.max(), weights.size)
    assert counts @ ((left + right) / 2) ** 2 == pytest.approx((weights**2).sum(), rel=0.02)
    assert tensor("log_gradients_summary/log_gradients")[:, 2].sum() > weights.size / 2

    image = load_file("batch")["images"][1]
    shown = tf.io.decode_png(tensor("input/image/1")[2]).numpy()
    np.testing.assert_allclose(shown, 255 * (image - image.min()) / np.ptp(image), atol=0.51)


def test_step_stats_make_a_timeline(cnnbench):
    cnnbench("--num_batches=1 --trace_file=stats --nouse_chrome_trace_format")
    stats = text_format.Parse(Path("stats").read_text(), StepStats())
    events = json.loads(Timeline(stats).generate_chrome_trace_format())["traceEvents"]
    assert [event["name"] for event in events].count("update") == 6
