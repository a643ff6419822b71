"""Turns saved rounds into the tables of docs/performance.md and the README."""

import math
import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from figures_rows import OURS, OURS_ON_JPEGS, PEER_TITLES, Row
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
MARKED = re.compile(r"(<!-- bench/figures writes from here\. -->\n).*?(<!-- It stops here\. -->)", re.DOTALL)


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


def performance_tables(rows: Sequence[Row], record: Record) -> str:
    done = measured(rows, record)
    setup = [
        ["Machine", record.machine],
        ["Build", record.build],
        ["Peers", ", ".join(sorted(record.versions()))],
    ]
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
        table(["Measured with", ""], "ll", setup),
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
        _, fastest = max((speed(rounds, peer)[0], peer) for peer in peers(row))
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


def with_figures(page: str, name: str, figures: str) -> str:
    text, count = MARKED.subn(lambda markers: f"{markers[1]}\n{figures}\n\n{markers[2]}", page)
    if count != 1:
        raise SetupError(
            f"{name} needs one pair of the comments that mark the figures. Restore them from git."
        )
    return text
