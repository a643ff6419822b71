"""Turns saved rounds into the tables of docs/performance.md and the README."""

import math
import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from figures_rows import LEAN_PEER, OURS, OURS_ON_JPEGS, PEER_TITLES, Row
from measure import Measurement
from provision import SetupError
from report import row as table_row

Round = dict[str, Measurement]  # by contender
FEWEST_ROUNDS = 2  # that give an interval
# The 97.5% quantiles of Student's t, by degrees of freedom. Any other count takes the next lower one's.
T_QUANTILES = {
    **dict(enumerate([12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228], 1)),
    **{12: 2.179, 15: 2.131, 20: 2.086, 30: 2.042, 60: 2.000},
}


@dataclass
class Record:
    """All that has been measured. `machine` and `build` are the same for every round."""

    machine: str
    build: str
    program_sha256: str
    rounds: dict[str, list[Round]]  # by Row.key
    lean_runs: dict[str, Round]  # likewise

    def versions(self) -> set[str]:
        every_round = [each for rounds in self.rounds.values() for each in rounds]
        return {run.version for each in every_round for name, run in each.items() if name in PEER_TITLES}


def interval(values: Sequence[float]) -> tuple[float, float, float]:
    """The geometric mean and the ends of its 95% confidence interval."""
    logs = [math.log(value) for value in values]
    t = T_QUANTILES[max(degrees for degrees in T_QUANTILES if degrees < len(logs))]
    mean, margin = statistics.mean(logs), t * statistics.stdev(logs) / math.sqrt(len(logs))
    return math.exp(mean), math.exp(mean - margin), math.exp(mean + margin)


def speed(rounds: list[Round], name: str) -> tuple[float, float, float]:
    return interval([each[name].images_per_sec for each in rounds])


def speed_cell(rounds: list[Round], name: str) -> str:
    return "{:.1f} ({:.1f} to {:.1f})".format(*speed(rounds, name))


def ratio_cell(rounds: list[Round], name: str, against: str) -> str:
    """Ratios are taken within each round, where a slow spell of the machine cancels."""
    ratios = [each[name].images_per_sec / each[against].images_per_sec for each in rounds]
    return "{:.2f}x ({:.2f} to {:.2f})".format(*interval(ratios))


def peers(row: Row) -> list[str]:
    return [name for name in row.others if name in PEER_TITLES]


def memory_cells(row: Row, record: Record) -> list[str]:
    """cnnbench's MiB, the leanest peer, its MiB, and the first as a share of that."""
    rounds = record.rounds[row.key]
    peak = {name: statistics.median(each[name].peak_memory_bytes for each in rounds) for name in rounds[0]}
    peak |= {name: run.peak_memory_bytes for name, run in record.lean_runs.get(row.key, {}).items()}
    leanest = min((name for name in peak if name in PEER_TITLES), key=peak.__getitem__)
    ours, theirs = peak[OURS] / 2**20, peak[leanest] / 2**20
    return [f"{ours:.0f}", PEER_TITLES[leanest], f"{theirs:.0f}", f"{ours / theirs:.0%}"]


def table(headings: list[str], alignment: str, lines: list[list[str]]) -> str:
    rule = "|" + "".join("--:|" if side == "r" else "---|" for side in alignment)
    return "\n".join([table_row(headings), rule, *map(table_row, lines)])


def measured(rows: Sequence[Row], record: Record) -> list[tuple[Row, list[Round]]]:
    found = [(row, record.rounds.get(row.key, [])) for row in rows]
    return [(row, rounds) for row, rounds in found if len(rounds) >= FEWEST_ROUNDS]


def setup_table(record: Record) -> str:
    peer_versions = ", ".join(sorted(record.versions()))
    setup = [["Machine", record.machine], ["Build", record.build], ["Peers", peer_versions]]
    return table(["Measured with", ""], "ll", setup)


def fastest_peer(row: Row, rounds: list[Round]) -> str:
    return max(peers(row), key=lambda peer: speed(rounds, peer)[0])


def performance_tables(rows: Sequence[Row], record: Record) -> str:
    done = measured(rows, record)
    speeds = [
        [
            row.title,
            str(row.batch_size),
            str(len(rounds)),
            f"{row.warmup_steps} + {row.timed_steps}",
            speed_cell(rounds, OURS),
            PEER_TITLES[peer],
            speed_cell(rounds, peer),
            ratio_cell(rounds, OURS, peer),
        ]
        for row, rounds in done
        for peer in peers(row)
    ]
    # The peak of a launcher's process tree is that of one rank, so jobs have no line here.
    memory = [
        [row.title, str(row.batch_size), *memory_cells(row, record)]
        for row, _ in done
        if not row.has_two_ranks
    ]
    jpegs = [
        [
            row.title,
            str(row.batch_size),
            speed_cell(rounds, OURS_ON_JPEGS),
            speed_cell(rounds, OURS),
            ratio_cell(rounds, OURS_ON_JPEGS, OURS),
        ]
        for row, rounds in done
        if OURS_ON_JPEGS in row.others
    ]
    parts = [
        setup_table(record),
        "## Speed",
        table(
            ["Work", "Batch", "Rounds", "Steps", "cnnbench, images/s", "Peer", "Peer, images/s", "Ratio"],
            "lrrrrlrr",
            speeds,
        ),
        "## Peak memory",
        table(["Work", "Batch", "cnnbench, MiB", "Leanest peer", "Peer, MiB", "Share"], "lrrlrr", memory),
        "## JPEG input",
        table(["Work", "Batch", "JPEG, images/s", "Synthetic, images/s", "Ratio"], "lrrrr", jpegs),
    ]
    if lacking := [row for row in rows if row not in dict(done)]:
        names = "; ".join(f"{row.title}, batch {row.batch_size}" for row in lacking)
        parts.append(f"Not measured: {names}.")
    return "\n\n".join(parts)


def readme_table(rows: Sequence[Row], record: Record) -> str:
    lines = []
    for row, rounds in measured([row for row in rows if row.in_readme], record):
        fastest = fastest_peer(row, rounds)
        work = [row.title, str(row.batch_size), f"{speed(rounds, OURS)[0]:.1f}"]
        memory_share = memory_cells(row, record)[-1]
        lines.append([*work, PEER_TITLES[fastest], ratio_cell(rounds, OURS, fastest), memory_share])
    headings = [
        "Work",
        "Batch",
        "Images/s",
        "Fastest peer",
        "Speed-up (95% interval)",
        "Memory vs leanest peer",
    ]
    return f"{table(headings, 'lrrlrr', lines)}\n\nMeasured on {record.machine}, with {record.build}."


def onnx_tables(rows: Sequence[Row], record: Record) -> str:
    training, inference, memory = (
        "Training speed, against PyTorch with tuned malloc",
        "Inference speed, against the best of ONNX Runtime and OpenVINO",
        "Training's peak memory, against PyTorch with default malloc",
    )
    ratios: dict[str, list[float]] = {training: [], inference: [], memory: []}
    speeds, peaks = [], []
    for row, rounds in measured(rows, record):
        peer, trains = fastest_peer(row, rounds), "--forward_only" not in row.flags
        ours, theirs = speed(rounds, OURS)[0], speed(rounds, peer)[0]
        ratios[training if trains else inference].append(ours / theirs)
        work = [row.title, "Training" if trains else "Inference", str(row.batch_size)]
        steps = [str(len(rounds)), f"{row.warmup_steps} + {row.timed_steps}"]
        rates = [f"{ours:.2f}", PEER_TITLES[peer], f"{theirs:.2f}"]
        speeds.append([*work, *steps, *rates, ratio_cell(rounds, OURS, peer)])
        if trains:
            ours = statistics.median(each[OURS].peak_memory_bytes for each in rounds) / 2**20
            theirs = record.lean_runs[row.key][LEAN_PEER].peak_memory_bytes / 2**20
            ratios[memory].append(ours / theirs)
            peaks.append([row.title, f"{ours:.0f}", f"{theirs:.0f}", f"{ours / theirs:.0%}"])
    models = len({row.model for row in rows})
    summary = [
        [
            what,
            f"{len(values)} of {models}",
            f"{statistics.geometric_mean(values):.2f}",
            f"{max(values) if what == memory else min(values):.2f}",
        ]
        for what, values in ratios.items()
        if values
    ]
    headings = ["Model", "Work", "Batch", "Rounds", "Steps", "cnnbench, images/s", "Fastest peer"]
    parts = [
        table(["Ratio", "Models", "Geometric mean", "Worst"], "lrrr", summary),
        table([*headings, "Peer, images/s", "Ratio"], "llrrrrlrr", speeds),
        table(["Peak memory of training", "cnnbench, MiB", "PyTorch, MiB", "Share"], "lrrr", peaks),
        setup_table(record),
    ]
    return "\n\n".join(parts)


def with_figures(page: str, name: str, command: str, figures: str) -> str:
    marked = re.compile(rf"(<!-- {command} writes from here\. -->\n).*?(<!-- It stops here\. -->)", re.DOTALL)
    text, count = marked.subn(lambda markers: f"{markers[1]}\n{figures}\n\n{markers[2]}", page)
    if count != 1:
        raise SetupError(
            f"{name} needs one pair of the comments that mark the figures. Restore them from git."
        )
    return text
