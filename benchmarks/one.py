"""Runs one job, in a process of its own. Reads it from a file, and leaves the result there."""

import atexit
import logging
import os
import pickle
import resource
import sys
from importlib import import_module
from pathlib import Path

from .commands import memory_mib

if __name__ == "__main__":
    logging.disable(logging.WARNING)
    path = Path(sys.argv[1])
    job, place = pickle.loads(path.read_bytes())
    module, name = job.run.split(".")
    if job.run == "writing.ours":
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
    result = getattr(import_module(f".{module}", __package__), name)(job, place)
    if module != "commands":
        result.peak_mib = result.peak_mib or memory_mib("self", "VmHWM")
    path.write_bytes(pickle.dumps(result))
    atexit._run_exitfuncs()
    os._exit(0)  # the workers of a cancelled Flink job would keep the process alive
