"""Starts the processes of a job on this machine, and collects what they leave."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import time
from dataclasses import dataclass, field

PATIENCE = 120  # seconds; only a hang takes that long


@dataclass(frozen=True)
class Layout:
    mode: str
    replicas: int = 1
    workers: int = 1
    servers: int = 0
    launched: bool = False
    flags: tuple[str, ...] = ()

    @property
    def has_hosts(self):
        return not self.launched and (self.workers > 1 or self.servers > 0)


@dataclass
class Process:
    name: str
    popen: subprocess.Popen
    log: os.PathLike

    @property
    def output(self):
        return self.log.with_suffix(".out").read_text()

    @property
    def errors(self):
        return self.log.with_suffix(".err").read_text()

    def wait(self):
        return self.popen.wait(PATIENCE)

    def wait_for_line(self, text):
        deadline = time.monotonic() + PATIENCE
        while text not in self.output:
            assert self.popen.poll() is None, self.errors
            assert time.monotonic() < deadline
            time.sleep(0.02)


def free_addresses(count):
    with contextlib.ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [f"127.0.0.1:{listener.getsockname()[1]}" for listener in listeners]


@dataclass
class Machine:
    program: str
    folder: os.PathLike
    started: list[Process] = field(default_factory=list)

    def start(self, name, arguments, prefix=(), environment=None):
        log = self.folder / f"{len(self.started)}-{name.replace(' ', '')}"
        with log.with_suffix(".out").open("w") as output, log.with_suffix(".err").open("w") as errors:
            popen = subprocess.Popen(
                [*prefix, self.program, *arguments],
                cwd=self.folder,
                env={**os.environ, **(environment or {})},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
                start_new_session=True,
            )
        self.started.append(Process(name, popen, log))
        return self.started[-1]

    def mpirun(self, ranks):
        options = ["--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
        return [
            self.program,
            "mpirun",
            *options,
            "--mca",
            "pml",
            "ob1",
            "--mca",
            "btl",
            "self,sm",
            "-np",
            str(ranks),
        ]

    def start_job(self, layout, flags, *, own_flags=None, absent=(), addresses=None, prefixes=None):
        """Returns the processes by name. Servers get only the host lists, as in published jobs."""
        flags = [
            "--device=cpu",
            "--kernel_choice=fixed",
            f"--variable_update={layout.mode}",
            f"--num_gpus={layout.replicas}",
            *layout.flags,
            *flags,
        ]
        if not layout.has_hosts:
            return {"job": self.start("job", flags, self.mpirun(layout.workers) if layout.launched else ())}
        controller, *free = free_addresses(1 + layout.workers + layout.servers)
        addresses = addresses or free
        hosts = [f"--worker_hosts={','.join(addresses[: layout.workers])}"]
        hosts += [f"--ps_hosts={','.join(addresses[layout.workers :])}"]
        hosts += [flag for flag in flags if "_timeout_secs" in flag]
        tasks = [("worker", index, flags) for index in reversed(range(layout.workers))]
        tasks += [("ps", index, []) for index in range(layout.servers)]
        if layout.mode == "distributed_all_reduce":
            hosts.append(f"--controller_host={controller}")
            tasks.append(("controller", 0, flags))
        job = {}
        for role, index, given in tasks:
            name = role if role == "controller" else f"{role} {index}"
            if name not in absent:
                place = [f"--job_name={role}", f"--task_index={index}"]
                own = (own_flags or {}).get(name, [])
                job[name] = self.start(name, [*given, *hosts, *place, *own], (prefixes or {}).get(name, ()))
        return job

    def run_job(self, layout, flags, **options):
        job = self.start_job(layout, flags, **options)
        for process in job.values():
            assert process.wait() == 0, f"{process.name}: {process.errors}"
        return job

    def result(self, name="result.json"):
        return json.loads((self.folder / name).read_text())

    def stop_all(self):
        for process in self.started:
            if process.popen.poll() is None:
                os.killpg(process.popen.pid, signal.SIGKILL)
                process.wait()
