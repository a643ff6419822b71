import json
import os
import socket
import subprocess
from dataclasses import dataclass
from pathlib import Path

from jsonschema import Draft202012Validator

CHECKOUT = Path(__file__).parents[2]
SCHEMA = json.loads((CHECKOUT / "docs/result.schema.json").read_text())
CPUS = sorted(os.sched_getaffinity(0))
TINY = (
    "--device=cpu --kernel_choice=fixed --num_intra_threads=1 --data_name=cifar10 --batch_size=4 "
    "--num_warmup_batches=1 --init_learning_rate=1e-6 --display_every=1000 --json=result.json"
)


def closed(schema):
    """The published schema lets later versions add keys. This copy refuses any that it does not describe."""
    if not isinstance(schema, dict):
        return schema
    copy = {key: closed(value) for key, value in schema.items()}
    return {"additionalProperties": False, **copy} if "properties" in copy and "type" in copy else copy


def validate(result):
    Draft202012Validator(closed(SCHEMA)).validate(result)


@dataclass
class Finished:
    output: str
    errors: str
    result: dict


class Runs:
    def __init__(self, program):
        self.program = program
        self.processes = []

    def spawn(self, command, cpus=CPUS, **options):
        process = subprocess.Popen(command, preexec_fn=lambda: os.sched_setaffinity(0, cpus), **options)
        self.processes.append(process)
        return process

    def start(self, flags, *words, cpus=CPUS, program=None):
        command = [program or self.program, *TINY.split(), *flags.split(), *words]
        return self.spawn(command, cpus, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    def start_workers(self, flags, cpus=CPUS, programs=(None, None)):
        """In the flags, {worker} stands for each one's index."""
        with (
            socket.create_server(("127.0.0.1", 0)) as first,
            socket.create_server(("127.0.0.1", 0)) as second,
        ):
            hosts = ",".join(f"127.0.0.1:{listener.getsockname()[1]}" for listener in (first, second))
        job = (
            f"{flags} --variable_update=collective_all_reduce --all_reduce_spec=collective --job_name=worker"
        )
        return [
            self.start(
                job.replace("{worker}", str(index)),
                f"--worker_hosts={hosts}",
                f"--task_index={index}",
                cpus=cpus,
                program=program,
            )
            for index, program in enumerate(programs)
        ]

    def finish(self, process, status=0):
        """Every result is held against the schema."""
        output, errors = process.communicate(timeout=200)
        assert process.returncode == status, errors
        result = json.loads(Path("result.json").read_text())
        validate(result)
        return Finished(output, errors, result)

    def run(self, flags, *words, cpus=CPUS):
        return self.finish(self.start(flags, *words, cpus=cpus))

    def kill_all(self):
        for process in self.processes:
            process.kill()
            process.communicate()


def wait_for_first_step(process):
    assert any(line.startswith("1\t") for line in process.stdout), process.stderr.read()
