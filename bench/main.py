"""Runs the contenders in turn, round after round. Start it with bench/run."""

import signal
import sys
from collections.abc import Sequence

from commands import prepare_command
from measure import Failure, measure
from options import parse_options
from provision import SetupError
from report import to_json, to_markdown
from results import Result


def run_rounds(results: list[Result], rounds: int, timeout_seconds: int) -> None:
    for index in range(rounds):
        # Each round starts one further on, so that a drift in the machine's speed favours nobody.
        first = index % len(results)
        for result in results[first:] + results[:first]:
            outcome = measure(result.command, timeout_seconds)
            if isinstance(outcome, Failure):
                result.failures.append(outcome)
                progress = f"FAILED: it {outcome.reason}\n{outcome.last_output}"
            else:
                result.runs.append(outcome)
                progress = f"{outcome.images_per_sec:.2f} images/s"
            print(f"Round {index + 1} of {rounds}, {result.contender.name}: {progress}", file=sys.stderr)


def main(arguments: Sequence[str]) -> int:
    options = parse_options(arguments)
    try:
        results = [Result(each, prepare_command(each, options)) for each in options.contenders]
    except SetupError as error:
        print(error, file=sys.stderr)
        return 1
    run_rounds(results, options.rounds, options.timeout)
    print(to_markdown(options.workload, options.rounds, results), end="")
    if options.json:
        options.json.write_text(to_json(options.workload, options.rounds, results), encoding="utf-8")
    return 1 if any(result.failures for result in results) else 0


if __name__ == "__main__":
    # A contender has its own process group, so only the unwinding of this process ends it.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit("Interrupted.")
