"""TensorFlow and cnnbench hand one training back and forth."""

from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

tf = pytest.importorskip("tensorflow", reason="run these with scripts/test --tensorflow").compat.v1

RATE = 0.01
TRAINING = f"--load_batch=batch --init_learning_rate={RATE} --weight_decay=0 --train_dir=train"
OPTIMIZERS = {
    "sgd": lambda: tf.train.GradientDescentOptimizer(RATE),
    "momentum": lambda: tf.train.MomentumOptimizer(RATE, 0.9, use_nesterov=True),
    "rmsprop": lambda: tf.train.RMSPropOptimizer(RATE, 0.9, momentum=0.9, epsilon=1.0),
    "adam": lambda: tf.train.AdamOptimizer(RATE),
}


@pytest.fixture
def batch(cnnbench):
    images = np.random.default_rng(1).normal(size=(4, 32, 32, 3)).astype(np.float32)
    tensors = {"images": images, "labels": np.arange(4, dtype=np.int32)}
    save_file(tensors, "batch")
    return tensors


@pytest.fixture
def session():
    with tf.Graph().as_default(), tf.Session() as opened:
        yield opened


def trivial_logits(images, tower, dtype=tf.float32):
    x = tf.reshape(images, [len(images), -1])
    for layer, width in enumerate([1, 4096, 11]):
        with tf.variable_scope(f"{tower}/cg/affine{layer}"):
            initial = tf.random_normal_initializer(stddev=0.02, seed=layer)
            weights = tf.get_variable("weights", [x.shape[1], width], dtype, initial)
            biases = tf.get_variable("biases", [width], dtype, tf.constant_initializer(1))
        x = x @ tf.cast(weights, tf.float32) + tf.cast(biases, tf.float32)
        x = tf.nn.relu(x) if layer < 2 else x
    return x


def training_step(batch, tower, optimizer):
    logits = trivial_logits(batch["images"], tower)
    loss = tf.reduce_mean(
        tf.nn.sparse_softmax_cross_entropy_with_logits(labels=batch["labels"], logits=logits)
    )
    global_step = tf.train.get_or_create_global_step()
    with tf.name_scope("append_apply_gradient_ops"):
        return loss, OPTIMIZERS[optimizer]().minimize(loss, global_step), global_step


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize(("tower", "mode"), [("v", "parameter_server"), ("v0", "replicated")])
def test_training_passes_to_cnnbench_and_back(cnnbench, batch, session, optimizer, tower, mode):
    loss, update, global_step = training_step(batch, tower, optimizer)

    def train(steps):
        return [(session.run(loss), session.run(update))[0] for _ in range(steps)]

    saver = tf.train.Saver()
    session.run(tf.global_variables_initializer())
    train(2)
    Path("train").mkdir()
    saver.save(session, str(Path("train/model.ckpt").absolute()), global_step)
    expected = train(6)

    result = cnnbench(
        f"{TRAINING} --optimizer={optimizer} --variable_update={mode} --num_batches=5 --max_ckpts_to_keep=1"
    )
    assert len(list(Path("train").glob("model.ckpt-2*"))) == 3  # TensorFlow saved those
    saver.restore(session, tf.train.latest_checkpoint("train"))
    assert session.run(global_step) == 5
    np.testing.assert_allclose(result["steps"]["loss"] + train(3), expected, rtol=2e-3, atol=1e-4)


def test_evaluates_shards_of_sixteen_bit_variables(cnnbench, batch, session):
    logits = trivial_logits(batch["images"], "v0", tf.float16)
    session.run(tf.global_variables_initializer())
    # A shard for each variable, as parameter servers would write them.
    parts = []
    for variable in tf.global_variables():
        parts.append(f"parts/{len(parts)}")
        session.run(
            tf.raw_ops.SaveV2(
                prefix=parts[-1], tensor_names=[variable.op.name], shape_and_slices=[""], tensors=[variable]
            )
        )
    prefix = str(Path("caf\xe9/model.ckpt-7").absolute())
    session.run(tf.raw_ops.MergeV2Checkpoints(checkpoint_prefixes=parts, destination_prefix=prefix))
    tf.train.update_checkpoint_state("caf\xe9", prefix)
    assert Path(prefix + ".data-00005-of-00006").exists()

    result = cnnbench(
        "--eval --train_dir=caf\xe9 --eval_dir=e --load_batch=batch --save_batch=seen --num_batches=1"
    )
    np.testing.assert_allclose(load_file("seen")["logits"], session.run(logits), atol=1e-4)
    assert result["evaluations"][0]["global_step"] == 7


def test_tensorflow_would_write_the_same_bytes(cnnbench):
    cnnbench(
        "--model=resnet20 --optimizer=adam --use_fp16 --fp16_enable_auto_loss_scale --num_batches=2 "
        "--train_dir=train --save_weights=weights"
    )
    reader = tf.train.load_checkpoint("train")
    for name, tensor in load_file("weights").items():
        if not name.endswith("_power"):
            np.testing.assert_array_equal(reader.get_tensor(f"v/cg/{name}"), tensor)

    names = sorted(reader.get_variable_to_shape_map())
    tensors = [tf.constant(reader.get_tensor(name)) for name in names]
    tf.raw_ops.SaveV2(prefix="copy", tensor_names=names, shape_and_slices=[""] * len(names), tensors=tensors)
    for ending in ".index", ".data-00000-of-00001":
        assert Path("copy" + ending).read_bytes() == Path("train/model.ckpt-2" + ending).read_bytes()
