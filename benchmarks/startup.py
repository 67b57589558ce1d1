"""How long commands keep a user waiting, beside a bare import: `python benchmarks/startup.py`.

Each is a new process, run three times after a first that fills the caches of compiled code.
"""

import os
import resource
import shlex
import subprocess
import sys
import time
from pathlib import Path

COMMANDS = ("luxloop --help", "luxloop train vowels", "python -c 'import sklearn.base, numba'")


def run(command: str) -> tuple[float, float]:
    """Seconds by the clock, and of processor time."""
    program, *arguments = shlex.split(command)
    # With this set, Python would compile every library from source on every run.
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    started, used = time.perf_counter(), processor_time()
    words = [Path(sys.executable).with_name(program), *arguments]
    subprocess.run(words, env=environment, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - started, processor_time() - used


def processor_time() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    for command in COMMANDS:
        waited, worked = min([run(command) for _ in range(4)][1:])
        print(f"{command:40}{waited:5.2f} s, with {worked:.2f} s of processor time")


if __name__ == "__main__":
    main()
