"""Finds the program, and runs it in a child process."""

from __future__ import annotations

import codecs
import os
import re
import selectors
import shutil
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

REMEDY = "Set CNNBENCH to the path of the cnnbench program."


class RunError(RuntimeError):
    """The program failed. `status` is its exit status, or minus the signal that killed it."""

    def __init__(self, status: int, message: str, output: str) -> None:
        super().__init__(status, message, output)  # all of them, so that it can be pickled
        self.status = status
        self.message = message
        self.output = output

    def __str__(self) -> str:
        how = (
            f"was killed by signal {-self.status}" if self.status < 0 else f"exited with status {self.status}"
        )
        return f"cnnbench {how}: {self.message}" if self.message else f"cnnbench {how}"


def find_program() -> str:
    if chosen := os.environ.get("CNNBENCH"):
        if found := shutil.which(chosen):
            return found
        raise FileNotFoundError(f"CNNBENCH is '{chosen}', which is no program that can be run. {REMEDY}")
    # The program that came with this package goes first, since its environment need not be active.
    folder = Path(__file__).resolve().parent.parent
    if folder.name in ("site-packages", "dist-packages"):
        own = folder.parent.parent.parent / "bin/cnnbench"  # above lib/pythonX.Y
    elif (folder.parent / "scripts/build").is_file():
        own = folder.parent / "cnnbench"  # the launcher of a checkout
    else:
        own = folder / "bin/cnnbench"  # after pip install --target
    if found := shutil.which(own) or shutil.which("cnnbench"):
        return str(found)
    raise FileNotFoundError(f"The cnnbench program is neither at {own} nor on the PATH. {REMEDY}")


class Relay:
    """Copies a child's output to sys.stdout and sys.stderr, which in a notebook are not the process's."""

    def __init__(self, child: subprocess.Popen[bytes], selector: selectors.BaseSelector, quiet: bool) -> None:
        self.output: list[str] = []
        self.errors: list[str] = []
        self._child = child
        self._selector = selector
        for pipe, stream in ((child.stdout, sys.stdout), (child.stderr, sys.stderr)):
            assert pipe is not None
            decoder = codecs.getincrementaldecoder("utf-8")("replace")
            selector.register(pipe, selectors.EVENT_READ, (decoder, None if quiet else stream))

    def until_the_end(self) -> int:
        """Returns the child's exit status. After an interruption, it can be called again."""
        while self._selector.get_map():
            for key, _ in self._selector.select():
                decoder, stream = key.data
                data = os.read(key.fd, 1 << 16)
                if not data:
                    self._selector.unregister(key.fileobj)
                text = decoder.decode(data, final=not data)
                self.output.append(text)
                if key.fileobj is self._child.stderr:
                    self.errors.append(text)
                if stream is not None:
                    print(text, end="", file=stream, flush=True)
        return self._child.wait()


def cause_of_failure(errors: str) -> str:
    first = re.search(r"^(error: |(?=FATAL ))", errors, re.MULTILINE)
    return errors[first.end() :].strip() if first else "\n".join(errors.splitlines()[-10:])


def run_program(words: Sequence[str], quiet: bool) -> str:
    """Returns all that the program printed. It never outlives this call."""
    pipe = subprocess.PIPE
    child = subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe)
    with child, selectors.DefaultSelector() as selector:
        try:
            relay = Relay(child, selector, quiet)
            try:
                status = relay.until_the_end()
            except KeyboardInterrupt:
                # It ends its step and saves its checkpoint. A terminal has sent it this signal too, but two
                # within a second count as one.
                child.send_signal(signal.SIGINT)
                relay.until_the_end()
                raise
        finally:
            child.kill()
            child.wait()
    output = "".join(relay.output)
    if status != 0:
        raise RunError(status, cause_of_failure("".join(relay.errors)), output)
    return output
