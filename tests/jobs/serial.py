"""A small network, and its training under each mode as one plain calculation in double precision."""

from dataclasses import dataclass, field

import numpy as np
from safetensors.numpy import save_file

BATCH = 3
DECAY = 0.05
CLIP = 0.4
CLASSES = 11
SLOTS = {
    "sgd": {},
    "momentum": {"Momentum": 0},
    "rmsprop": {"RMSProp": 1, "RMSProp_1": 0},
    "adam": {"Adam": 0, "Adam_1": 0},
    "adamw": {"Adam": 0, "Adam_1": 0},
}


def rate_at(step):
    """The staircase of training_flags(): it changes with every global step."""
    return 0.002 * 0.9**step


def write_network(folder, rows, hidden=12):
    """Writes the model, its weights and a batch. Without a ReLU, rounding cannot flip anything."""
    (folder / "net.txt").write_text(f"image_side 32\ndense {hidden}\ndense classes\n")
    random = np.random.default_rng(1)
    shapes = {"affine0/weights": (3072, hidden), "affine0/biases": (hidden,)}
    shapes |= {"affine1/weights": (hidden, CLASSES), "affine1/biases": (CLASSES,)}
    weights = {
        name: random.normal(0, shape[0] ** -0.5, shape).astype(np.float32) for name, shape in shapes.items()
    }
    images = random.normal(0, 0.2, (rows, 32, 32, 3)).astype(np.float32)
    labels = random.integers(0, 10, rows, dtype=np.int32)
    save_file(weights, folder / "start.safetensors")
    save_file({"images": images, "labels": labels}, folder / "batch.safetensors")
    return weights, images, labels


def network_flags():
    return ["--model=net.txt", "--data_name=cifar10", "--data_format=NHWC", f"--batch_size={BATCH}"]


def training_flags(optimizer, examples_per_global_step):
    return [
        *network_flags(),
        "--num_warmup_batches=0",
        "--load_weights=start.safetensors",
        "--load_batch=batch.safetensors",
        "--save_weights=end.safetensors",
        f"--optimizer={optimizer}",
        "--adam_epsilon=0.01",
        f"--weight_decay={DECAY}",
        f"--gradient_clip={CLIP}",
        "--init_learning_rate=0.002",
        "--learning_rate_decay_factor=0.9",
        f"--num_epochs_per_decay={1.5 * examples_per_global_step / 50_000}",
    ]


def gradient(weights, images, labels):
    """Of one replica's mean loss, without the decay."""
    x = images.reshape(len(labels), -1).astype(np.float64)
    hidden = x @ weights["affine0/weights"] + weights["affine0/biases"]
    logits = hidden @ weights["affine1/weights"] + weights["affine1/biases"]
    shares = np.exp(logits - logits.max(axis=1, keepdims=True))
    dy = (shares / shares.sum(axis=1, keepdims=True) - np.eye(CLASSES)[labels]) / len(labels)
    dh = dy @ weights["affine1/weights"].T
    return {
        "affine0/weights": x.T @ dh,
        "affine0/biases": dh.sum(axis=0),
        "affine1/weights": hidden.T @ dy,
        "affine1/biases": dy.sum(axis=0),
    }


@dataclass
class Training:
    weights: dict
    optimizer: str
    images: np.ndarray
    labels: np.ndarray
    slots: dict = field(default_factory=dict)
    updates: int = 0

    def __post_init__(self):
        self.weights = {name: values.astype(np.float64) for name, values in self.weights.items()}
        for name, values in self.weights.items():
            self.slots |= {
                f"{name}/{slot}": np.full_like(values, start) for slot, start in SLOTS[self.optimizer].items()
            }

    def combined(self, weights, replicas, mean):
        parts = [
            gradient(weights, *(data[r * BATCH : (r + 1) * BATCH] for data in (self.images, self.labels)))
            for r in replicas
        ]
        decay = 0 if self.optimizer == "adamw" else DECAY
        total = {name: sum(part[name] + decay * weights[name] for part in parts) for name in weights}
        return {name: values / (len(parts) if mean else 1) for name, values in total.items()}

    def apply(self, gradients):
        rate, count = rate_at(self.updates), self.updates + 1
        moved = {}
        for name, raw in gradients.items():
            g = np.clip(raw, -CLIP, CLIP)
            first, second = [*(self.slots[f"{name}/{slot}"] for slot in SLOTS[self.optimizer]), None, None][
                :2
            ]
            if self.optimizer == "momentum":
                first[:] = 0.9 * first + g
                change = rate * (g + 0.9 * first)
            elif self.optimizer == "rmsprop":
                first[:] = 0.9 * first + 0.1 * g * g
                second[:] = 0.9 * second + rate * g / np.sqrt(first + 1)
                change = second
            elif self.optimizer == "adam":
                first[:] = 0.9 * first + 0.1 * g
                second[:] = 0.999 * second + 0.001 * g * g
                change = (
                    rate * np.sqrt(1 - 0.999**count) / (1 - 0.9**count) * first / (np.sqrt(second) + 0.01)
                )
            elif self.optimizer == "adamw":
                first[:] = 0.9 * first + 0.1 * g
                second[:] = 0.999 * second + 0.001 * g * g
                step = first / (1 - 0.9**count) / (np.sqrt(second / (1 - 0.999**count)) + 0.01)
                change = rate * (step + DECAY * self.weights[name])
            else:
                change = rate * g
            moved[name] = self.weights[name] - change
        self.weights, self.updates = moved, count

    def run(self, layout, steps):
        """One run of the program: a pipeline of delayed gradients starts anew."""
        count, mean = layout.replicas, layout.mode == "parameter_server" or layout.servers > 0
        if layout.servers:
            groups = [range(worker * count, (worker + 1) * count) for worker in range(layout.workers)]
        else:
            groups = [range(1 if layout.mode == "independent" else count * layout.workers)]
        staged, relaxed = "--staged_vars" in layout.flags, "--variable_consistency=relaxed" in layout.flags
        earlier = self.weights
        held = [self.combined(earlier, group, mean) for group in groups]
        if relaxed:
            held = [{name: 0 * values for name, values in held[0].items()}]
        for _ in range(steps):
            fresh = [self.combined(earlier if staged else self.weights, group, mean) for group in groups]
            earlier = self.weights
            for gradients in held if staged or relaxed else fresh:
                self.apply(gradients)
            held = fresh
