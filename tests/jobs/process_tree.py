"""What /proc says of running processes."""

import time
from pathlib import Path

from processes import PATIENCE


def _status(pid):
    try:
        state, parent = Path(f"/proc/{pid}/stat").read_text().rsplit(")")[-1].split()[:2]
    except (OSError, ValueError):
        return "Z", 0
    return state, int(parent)


def is_running(pid):
    return _status(pid)[0] != "Z"


def is_suspended(pid):
    return _status(pid)[0] == "T"


def parent(pid):
    return _status(pid)[1]


def children(pid):
    pids = [int(folder.name) for folder in Path("/proc").glob("[0-9]*")]
    return [each for each in pids if parent(each) == pid]


def descendants(pid):
    return [each for child in children(pid) for each in (child, *descendants(child))]


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)
