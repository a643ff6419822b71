"""The results as Markdown and as JSON."""

import json
import os
import platform
import re
from dataclasses import asdict
from pathlib import Path

from results import Result, ratios
from workload import Workload


def describe_cpu() -> str:
    # Virtual machines often give only a brand, so the family and model numbers follow it.
    info = dict(re.findall(r"^(.+?)\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    name = info.get("model name", platform.machine())
    if "cpu family" in info and "model" in info:
        name += f" (family {info['cpu family']}, model {info['model']})"
    return f"{name}, {len(os.sched_getaffinity(0))} logical CPUs"


def table_row(result: Result) -> str:
    cells = ["failed", "-", "-", "-", "-"]
    if result.runs:
        rates = [run.images_per_sec for run in result.runs]
        cells = [
            f"{result.images_per_sec:.2f}",
            f"{min(rates):.2f} to {max(rates):.2f}",
            f"{result.peak_memory_bytes / 2**20:.0f}",
            f"{result.startup_seconds:.2f}",
            result.runs[0].version,
        ]
    return f"| {' | '.join([result.contender.name, *cells])} |"


def failure_note(result: Result, rounds: int) -> str:
    reasons = "; ".join(dict.fromkeys(failure.reason for failure in result.failures))
    return (
        f"- **{result.contender.name} failed in {len(result.failures)} of {rounds} rounds**, "
        f"which the figures and ratios leave out: it {reasons}."
    )


def to_markdown(workload: Workload, rounds: int, results: list[Result]) -> str:
    mode = "forward only" if workload.forward_only else f"training with {workload.optimizer}"
    threads = f", {workload.num_intra_threads} threads" if workload.num_intra_threads else ""
    lines = [
        f"{workload.model}, batch {workload.batch_size}, {workload.precision}, {mode}{threads}.",
        f"Medians over rounds: {rounds}. Steps in each: {workload.num_warmup_batches} to warm up, "
        f"{workload.num_batches} timed.",
        f"{describe_cpu()}.",
        "",
        "| Contender | Images/s | Range | Peak memory (MiB) | To first step (s) | Version |",
        "|---|--:|--:|--:|--:|---|",
        *map(table_row, results),
        "",
        *(f"- {ratio.what} ({ratio.against}): {ratio.value:.3f}" for ratio in ratios(results).values()),
        *(failure_note(result, rounds) for result in results if result.failures),
    ]
    return "\n".join(lines).rstrip() + "\n"


def contender_entry(result: Result) -> dict[str, object]:
    median = None
    if result.runs:
        median = {
            "images_per_sec": result.images_per_sec,
            "peak_memory_bytes": result.peak_memory_bytes,
            "startup_seconds": result.startup_seconds,
        }
    return {
        "command": asdict(result.command),
        "median": median,
        "runs": [asdict(run) for run in result.runs],
        "failures": [asdict(failure) for failure in result.failures],
    }


def to_json(workload: Workload, rounds: int, results: list[Result]) -> str:
    document = {
        "workload": asdict(workload),
        "rounds": rounds,
        "cpu": describe_cpu(),
        "contenders": {result.contender.name: contender_entry(result) for result in results},
        "ratios": {name: asdict(ratio) for name, ratio in ratios(results).items()},
    }
    return json.dumps(document, indent=2) + "\n"
