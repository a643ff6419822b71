"""Measures the figures of docs/performance.md, and rewrites its tables and the README's.

Run it on an idle machine. Every round is saved when it ends, so the same command resumes after a break.
"""

import argparse
import hashlib
import json
import math
import re
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import provision
from figures_rows import LEAN_PEER, ONNX_ROWS, PEER_TITLES, ROWS, Row, Run, Runs, prepare_runs
from figures_tables import (
    FEWEST_ROUNDS,
    Record,
    Round,
    measured,
    onnx_tables,
    performance_tables,
    readme_table,
    with_figures,
)
from main import replace_file
from measure import Failure, Measurement, autotune, turns
from options import at_least, executable, list_of, record_folder
from provision import SetupError
from report import describe_cpu


@dataclass(frozen=True)
class Series:
    """Rows that are measured together, and have their own tables and their own file of rounds."""

    command: str  # as the pages' markers name it
    rows: Sequence[Row]
    pages: dict[str, Callable[[Sequence[Row], Record], str]]
    rounds_file: str


BUILT_IN = Series(
    "bench/figures",
    ROWS,
    {"docs/performance.md": performance_tables, "README.md": readme_table},
    "figures.json",
)
ONNX = Series("bench/figures --onnx", ONNX_ROWS, {"docs/performance.md": onnx_tables}, "onnx_figures.json")
START_ANEW = "Give --restart to measure everything again, or another --rounds_file."


class ContenderError(Exception):
    pass


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "bench/figures",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    series = ONNX if "--onnx" in arguments else BUILT_IN
    parser.set_defaults(series=series)
    names = [row.name for row in series.rows]
    add("--onnx", action="store_true", help="measure the ONNX files, which have other rows")
    add("--rows", type=list_of("row", names), default=names, metavar="A,B", help=f"of {', '.join(names)}")
    add("--extra_rounds", type=at_least(0), default=0, metavar="N", help="for each row, to narrow intervals")
    add("--minutes", type=float, default=math.inf, metavar="M", help="start no round after this long")
    add("--rounds_file", type=Path, metavar="FILE", help=f"(default: cnnbench-results/{series.rounds_file})")
    add("--restart", action="store_true", help="discard the saved rounds")
    add("--tiny", action="store_true", help="check the set-up: print tables of tiny runs, and change no file")
    add("--cnnbench", type=executable, metavar="PROGRAM", help="(default: this checkout's build)")
    add("--pytorch_python", type=executable, metavar="PYTHON", help="as for bench/run")
    add("--data_dir", type=record_folder, metavar="DIR", help="as for bench/run")
    return parser.parse_args(arguments)


def describe_build(program: Path, checkout: Path) -> str:
    version = subprocess.run([program, "--version"], capture_output=True, text=True).stdout
    found = re.search(r"\A(cnnbench \S+)\nrevision: (\w{1,7})\w*( \(modified\))?", version)
    if not found:
        raise SetupError(f"'{program} --version' names no revision. Give a cnnbench program as --cnnbench.")
    # The peers' scripts decide a ratio as much as the program does.
    status = ["git", "-C", str(checkout), "status", "--porcelain", "--", "bench"]
    modified = found[3] or subprocess.run(status, capture_output=True).stdout
    return f"{found[1]} at revision {found[2]}" + (" **and uncommitted changes**" if modified else "")


def resumed(path: Path, fresh: Record) -> Record:
    def read_round(runs: dict[str, dict[str, object]]) -> Round:
        return {name: Measurement(**run) for name, run in runs.items()}  # type: ignore[arg-type]

    try:
        saved = json.loads(path.read_text(encoding="utf-8"))
        saved["rounds"] = {key: list(map(read_round, rounds)) for key, rounds in saved["rounds"].items()}
        saved["lean_runs"] = {key: read_round(runs) for key, runs in saved["lean_runs"].items()}
        record = Record(**saved)
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise SetupError(f"{path} is not a file of rounds ({error!r}). {START_ANEW}") from error
    for fact in ("machine", "build", "program_sha256"):
        if (then := getattr(record, fact)) != (now := getattr(fresh, fact)):
            raise SetupError(f"The rounds in {path} have the {fact} '{then}', not '{now}'. {START_ANEW}")
    return record


def run_once(name: str, run: Run) -> Measurement:
    outcome = run()
    if isinstance(outcome, Failure):
        raise ContenderError(f"{name} {outcome.reason}\n{outcome.last_output}")
    return outcome


def check_versions(record: Record, runs: Round) -> None:
    known = {version.rpartition(" ")[0]: version for version in record.versions()}
    for version in (run.version for name, run in runs.items() if name in PEER_TITLES):
        if (earlier := known.get(version.rpartition(" ")[0], version)) != version:
            raise SetupError(f"The saved rounds ran {earlier}, and this one {version}. {START_ANEW}")


def add_round(row: Row, runs: Runs, record: Record) -> None:
    rounds = record.rounds.setdefault(row.key, [])
    if runs.lean_peer and row.key not in record.lean_runs:
        record.lean_runs[row.key] = {LEAN_PEER: run_once(LEAN_PEER, runs.lean_peer)}
    timed = list(runs.timed.items())
    this = {timed[turn][0]: run_once(*timed[turn]) for turn in turns(len(timed), len(rounds))}
    check_versions(record, this)
    rounds.append(this)
    speeds = ", ".join(f"{name} {this[name].images_per_sec:.2f}" for name in runs.timed)
    print(f"{row.name}, round {len(rounds)} of {row.rounds}: {speeds} images/s", file=sys.stderr)


def schedule(rows: list[Row], record: Record) -> list[Row]:
    """A row for each missing round. All rows advance together, so a time limit shortens each alike."""
    missing = [
        (row, index) for row in rows for index in range(len(record.rounds.get(row.key, [])), row.rounds)
    ]
    return [row for row, index in sorted(missing, key=lambda pair: pair[1] / pair[0].rounds)]


def measure_rows(rows: list[Row], record: Record, args: argparse.Namespace) -> bool:
    """Returns whether every run worked. A row whose run fails is given up, and the others go on."""
    places = [
        f"--{name}={value}"
        for name in ("cnnbench", "pytorch_python", "data_dir")
        if (value := getattr(args, name))
    ]
    pending = schedule(rows, record)
    own_flags = ["--kernel_choice=fixed"] if args.tiny else []
    runs = {row: prepare_runs(row, places, own_flags) for row in dict.fromkeys(pending)}
    deadline = time.monotonic() + 60 * args.minutes
    tuned, failed = set(rows if args.tiny else []), set()
    for row in pending:
        if time.monotonic() >= deadline:
            print("The time is up. The same command adds the missing rounds.", file=sys.stderr)
            break
        if row in failed:
            continue
        if row not in tuned:
            autotune(runs[row].one_step)
            tuned.add(row)
        try:
            add_round(row, runs[row], record)
        except ContenderError as error:
            print(f"{row.name} FAILED: {error}", file=sys.stderr)
            failed.add(row)
        if not args.tiny:
            replace_file(args.rounds_file, json.dumps(asdict(record), indent=1) + "\n")
    return not failed


def rewritten_pages(checkout: Path, series: Series, record: Record) -> dict[Path, str]:
    return {
        checkout / name: with_figures(
            (checkout / name).read_text(encoding="utf-8"), name, series.command, render(series.rows, record)
        )
        for name, render in series.pages.items()
    }


def make_figures(args: argparse.Namespace, checkout: Path) -> bool:
    args.cnnbench = args.cnnbench or provision.built_program()
    with args.cnnbench.open("rb") as program:  # in pieces, since a child's peak memory starts from ours
        digest = hashlib.file_digest(program, "sha256").hexdigest()
    record = Record(describe_cpu(), describe_build(args.cnnbench, checkout), digest, rounds={}, lean_runs={})
    series: Series = args.series
    rewritten_pages(checkout, series, record)  # a page without its markers should fail before the measuring
    rows = [
        replace(row, rounds=row.rounds + args.extra_rounds) for row in series.rows if row.name in args.rows
    ]
    if args.tiny:
        rows = [
            replace(
                row, batch_size=min(row.batch_size, 2), warmup_steps=0, timed_steps=1, rounds=FEWEST_ROUNDS
            )
            for row in rows
        ]
        all_worked = measure_rows(rows, record, args)
        print("\n\n".join(render(rows, record) for render in series.pages.values()))
        return all_worked

    args.rounds_file = args.rounds_file or checkout / "cnnbench-results" / series.rounds_file
    args.rounds_file.parent.mkdir(parents=True, exist_ok=True)
    if args.rounds_file.exists() and not args.restart:
        record = resumed(args.rounds_file, record)
    all_worked = measure_rows(rows, record, args)
    if not measured(series.rows, record):
        raise SetupError(f"No row has the {FEWEST_ROUNDS} rounds that an interval needs, so no page changed.")
    for path, text in rewritten_pages(checkout, series, record).items():
        replace_file(path, text)
    print(series.pages["docs/performance.md"](series.rows, record))
    print(f"Rewrote {' and '.join(series.pages)} from {args.rounds_file}.", file=sys.stderr)
    return all_worked


def main(arguments: Sequence[str], checkout: Path = provision.CHECKOUT) -> int:
    try:
        return 0 if make_figures(parse(arguments), checkout) else 1
    except (SetupError, OSError) as error:
        print(error, file=sys.stderr)
        return 1


if __name__ == "__main__":
    # A contender has its own process group, so only the unwinding of this process ends it.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit("Interrupted. The same command resumes.")
