"""What several processes cost on this machine. The contenders of a comparison take turns.

ranks       two MPI ranks of one core each, against two such runs that exchange nothing, and PyTorch DDP
server      one worker and one parameter server, against the same run without the server
projection  cnnbench project, against real jobs on slowed links between network namespaces (needs root)
"""

import argparse
import contextlib
import socket
import statistics
import sys
from collections.abc import Callable

import provision
from measure import Command, Failure, Outcome
from ranks import run_ddp_ranks, run_mpi_ranks, run_together, two_cpus
from slowed_links import check_projection

Contenders = dict[str, Callable[[], float]]


def rate(outcome: Outcome) -> float:
    if isinstance(outcome, Failure):
        sys.exit(f"{outcome.last_output}\nA contender {outcome.reason}.")
    return outcome.images_per_sec


def workload_flags(args: argparse.Namespace) -> list[str]:
    return [
        f"--model={args.model}",
        f"--batch_size={args.batch_size}",
        f"--num_batches={args.num_batches}",
        "--num_warmup_batches=1",
        "--optimizer=momentum",
        "--precision=fp32",
    ]


def rank_contenders(args: argparse.Namespace) -> Contenders:
    flags = [*workload_flags(args), "--num_intra_threads=1"]
    alone = [
        Command(["taskset", "-c", str(cpu), args.cnnbench, *flags, "--device=cpu"], {}) for cpu in two_cpus()
    ]
    python = args.pytorch_python or str(provision.pytorch_python())
    return {
        "2 ranks": lambda: rate(run_mpi_ranks(args.cnnbench, flags)),
        "2 independent runs": lambda: sum(map(rate, run_together(alone))),
        "PyTorch DDP": lambda: rate(run_ddp_ranks(python, flags)),
    }


def server_contenders(args: argparse.Namespace) -> Contenders:
    ours = [args.cnnbench, *workload_flags(args), "--device=cpu"]

    def served() -> float:
        with contextlib.ExitStack() as stack:
            ports = [
                stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(2)
            ]
        hosts = [f"--worker_hosts=127.0.0.1:{ports[0]}", f"--ps_hosts=127.0.0.1:{ports[1]}"]
        tasks = [Command([*ours, *hosts, f"--job_name={job}"], {}) for job in ("worker", "ps")]
        return rate(run_together(tasks)[0])

    return {"worker and server": served, "local": lambda: rate(run_together([Command(ours, {})])[0])}


def compare(contenders: Contenders, rounds: int) -> None:
    """Each ratio is the median of the rounds' own, since the machine's speed drifts between rounds."""
    rates: dict[str, list[float]] = {name: [] for name in contenders}
    for number in range(rounds):
        for name in list(contenders)[:: -1 if number % 2 else 1]:
            rates[name].append(contenders[name]())
            print(f"round {number + 1}: {name}: {rates[name][-1]:.2f} images/s", file=sys.stderr)
    ours, *peers = contenders
    print(f"{ours}: {statistics.median(rates[ours]):.2f} images/s")
    for peer in peers:
        ratios = [own / theirs for own, theirs in zip(rates[ours], rates[peer], strict=True)]
        print(
            f"{peer}: {statistics.median(rates[peer]):.2f} images/s; "
            f"ratio {statistics.median(ratios):.3f} ({min(ratios):.3f} to {max(ratios):.3f})"
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        "bench/cluster", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("comparison", choices=["ranks", "server", "projection"])
    parser.add_argument("--model", default="resnet50_v1.5", help="for ranks and server")
    parser.add_argument("--batch_size", type=int, default=32, help="for ranks and server")
    parser.add_argument("--num_batches", type=int, default=3)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cnnbench", help="the program; default: this checkout's")
    parser.add_argument(
        "--pytorch_python", help="a Python that has torch; default: one that is set up in the cache"
    )
    args = parser.parse_args()
    if min(args.rounds, args.num_batches, args.batch_size) < 1:
        parser.error("--rounds, --num_batches and --batch_size must be at least 1")
    try:
        args.cnnbench = args.cnnbench or str(provision.built_program())
        if args.comparison == "projection":
            check_projection(args.cnnbench, args.num_batches)
        else:
            compare((rank_contenders if args.comparison == "ranks" else server_contenders)(args), args.rounds)
    except provision.SetupError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
