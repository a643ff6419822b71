import json
from pathlib import Path


def test_the_average_is_logged_under_the_steps_of_all_workers(runs):
    chief, _ = runs.start_workers("--num_batches=3 --benchmark_log_dir=logs")
    runs.finish(chief)
    last = json.loads(Path("logs/metric.log").read_text().splitlines()[-1])
    assert (last["name"], last["global_step"]) == ("average_examples_per_sec", 6)
    parameters = json.loads(Path("logs/benchmark_run.log").read_text())["run_parameters"]
    assert {"name": "batch_size", "long_value": 4} in parameters  # of one worker
