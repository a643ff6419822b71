"""Runs the contenders in turn, round after round. Start it with bench/run."""

import os
import signal
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from commands import prepare_command
from measure import Failure, autotune, measure, turns
from options import Options, parse_options
from provision import SetupError
from report import summary, to_json, to_markdown
from results import Contest, Result
from workload import Workload


def run_rounds(results: list[Result], rounds: int, timeout_seconds: int) -> None:
    for index in range(rounds):
        for turn in turns(len(results), index):
            result = results[turn]
            outcome = measure(result.command, timeout_seconds)
            if isinstance(outcome, Failure):
                result.failures.append(outcome)
                progress = f"FAILED: it {outcome.reason}\n{outcome.last_output}"
            else:
                result.runs.append(outcome)
                progress = f"{outcome.images_per_sec:.2f} images/s"
            print(f"Round {index + 1} of {rounds}, {result.contender.name}: {progress}", file=sys.stderr)


def let_cnnbench_choose_kernels(contest: Contest, options: Options) -> None:
    one_step = replace(contest.workload, num_batches=1, num_warmup_batches=0)
    for result in contest.results:
        if not result.contender.is_peer and result.contender.engine == "native":
            autotune(partial(measure, prepare_command(result.contender, one_step, options), options.timeout))


def prepare_contest(workload: Workload, options: Options) -> Contest:
    contest = Contest(workload, results=[], absent={})
    for contender in options.contenders:
        if obstacle := contender.obstacle(workload):
            contest.absent[contender.name] = obstacle
        else:
            contest.results.append(Result(contender, prepare_command(contender, workload, options)))
    return contest


def replace_file(path: Path, text: str) -> None:
    """By rename, unless it is a pipe or device, so that an interruption leaves the earlier figures."""
    if path.exists() and not path.is_file():
        path.write_text(text, encoding="utf-8")
        return
    target = path.resolve()
    draft = target.with_name(f".{target.name}.{os.getpid()}")
    draft.write_text(text, encoding="utf-8")
    draft.replace(target)


def main(arguments: Sequence[str]) -> int:
    options = parse_options(arguments)
    try:
        contests = [prepare_contest(workload, options) for workload in options.workloads]
    except SetupError as error:
        print(error, file=sys.stderr)
        return 1
    for done, contest in enumerate(contests, 1):
        print(f"Contest {done} of {len(contests)}: {contest.workload}", file=sys.stderr)
        let_cnnbench_choose_kernels(contest, options)
        run_rounds(contest.results, options.rounds, options.timeout)
        # At once, so that an interrupted series keeps what it has measured.
        print(to_markdown(contest, options.rounds), flush=True)
        if options.json:
            replace_file(options.json, to_json(contests[:done], options.rounds))
    if len(contests) > 1:
        print(summary(contests), end="")
    return 1 if any(result.failures for contest in contests for result in contest.results) else 0


if __name__ == "__main__":
    # A contender has its own process group, so only the unwinding of this process ends it.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit("Interrupted.")
