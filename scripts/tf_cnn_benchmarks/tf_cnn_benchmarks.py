#!/usr/bin/env python3
"""Stands in for tf_cnn_benchmarks.py or all_reduce_benchmark.py, by its name, and becomes cnnbench.

It is one file, so that a copy works alone. The `python` of an old harness may be 2.7, which has no pathlib,
f-strings or annotations; hence there are no functions either.
"""

# ruff: noqa: PTH110, PTH113, PTH114, PTH115, PTH118, PTH119, PTH120, PTH121, PTH123, RUF005, UP031

import os
import signal
import sys

COMMANDS = {"tf_cnn_benchmarks.py": [], "all_reduce_benchmark.py": ["all_reduce_benchmark"]}
CHECKOUT_FOLDER = "/scripts/tf_cnn_benchmarks"
REMEDY = "Set CNNBENCH to the path of the cnnbench program."

if __name__ != "__main__":
    raise ImportError("%s is only a script. From Python, call cnnbench.run: see docs/python.md." % __file__)

script = __file__
while os.path.basename(script) not in COMMANDS and os.path.islink(script):
    script = os.path.join(os.path.dirname(script), os.readlink(script))
command = COMMANDS.get(os.path.basename(script))
if command is None:
    sys.exit("cnnbench: the name of %s says what it runs. Call it %s." % (script, " or ".join(COMMANDS)))

folder = os.path.dirname(os.path.realpath(__file__))
chosen = os.environ.get("CNNBENCH")
candidates = [os.path.join(entry, chosen or "cnnbench") for entry in os.environ.get("PATH", "").split(":")]
if not chosen:
    own = folder[: -len(CHECKOUT_FOLDER)] if folder.endswith(CHECKOUT_FOLDER) else folder
    candidates.insert(0, os.path.join(own, "cnnbench"))
elif "/" in chosen:
    candidates = [chosen]
programs = [path for path in candidates if os.path.isfile(path) and os.access(path, os.X_OK)]
if not programs and chosen:
    sys.exit("cnnbench: CNNBENCH is '%s', which is no program that can be run. %s" % (chosen, REMEDY))
if not programs:
    sys.exit("cnnbench: the program is neither at %s nor on the PATH. %s" % (candidates[0], REMEDY))
program = programs[0]
if os.path.samefile(program, __file__):
    sys.exit("cnnbench: %s is this script, which would start itself for ever. %s" % (program, REMEDY))

# Python ignores these two signals, and replaces the C locale. Both would outlast exec.
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
if os.environ.get("LC_CTYPE") in ("C.UTF-8", "C.utf8", "UTF-8") and os.path.exists("/proc/self/environ"):
    del os.environ["LC_CTYPE"]
    with open("/proc/self/environ", "rb") as inherited:
        for variable in inherited.read().split(b"\0"):
            if variable.startswith(b"LC_CTYPE="):
                os.putenv(b"LC_CTYPE", variable.partition(b"=")[2])

try:
    os.execv(program, [program] + command + sys.argv[1:])
except OSError as error:
    sys.exit("cnnbench: cannot run %s: %s. %s" % (program, error.strerror, REMEDY))
