"""Read a long oscilloscope trace, against `pandas.read_csv`: `python benchmarks/reading.py [ROWS]`.

pandas gets the bare numbers. luxloop gets them below an oscilloscope's settings, and must find
the layout and the time. Each read has a process of its own, so that its peak memory shows.
"""

import multiprocessing
import resource
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from luxloop.host.data.series import load_series
from luxloop.spec.errors import DataWarning
from luxloop.tables.trace import read_trace

SETTINGS = "Record Length,Analog:{rows}\nSource,CH1,CH2\nSecond,Volt,Volt\n"
ROUNDS = 2
BLOCK = 100_000
READERS = {
    "pandas.read_csv": lambda folder: pd.read_csv(folder / "bare.csv", header=None),
    "read_trace": lambda folder: read_trace(folder / "scope.csv"),
    "load_series": lambda folder: load_series(folder / "scope.csv", target="CH2"),
}


def write_files(folder: Path, rows: int) -> None:
    volts = [f"e-09,{a:.4e},{b:.4e}\n" for a, b in np.random.default_rng(0).normal(size=(BLOCK, 2))]
    with (folder / "bare.csv").open("w") as bare, (folder / "scope.csv").open("w") as scope:
        scope.write(SETTINGS.format(rows=rows))
        for start in range(0, rows, BLOCK):
            block = "".join(
                f"{n}{volts[n - start]}" for n in range(start, min(start + BLOCK, rows))
            )
            bare.write(block)
            scope.write(block)


def measure(name: str, folder: Path) -> tuple[float, float]:
    """Seconds of processor time, and the process's peak memory in GB."""
    started = time.process_time()
    READERS[name](folder)
    return time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def main() -> None:
    warnings.simplefilter("ignore", DataWarning)
    rows = int(sys.argv[1]) if len(sys.argv) > 1 else 10_000_000
    runs: dict[str, list[tuple[float, float]]] = {name: [] for name in READERS}
    with (
        tempfile.TemporaryDirectory() as folder,
        multiprocessing.Pool(1, maxtasksperchild=1) as pool,
    ):
        write_files(Path(folder), rows)
        for name in [*READERS] * ROUNDS:
            runs[name].append(pool.apply(measure, (name, Path(folder))))
    peer, _ = min(runs["pandas.read_csv"])
    print(f"{rows:,} rows of a time and two channels")
    for name, measured in runs.items():
        seconds, memory = min(measured)
        print(f"{name:16} {seconds:5.2f} s  {seconds / peer:4.2f} times pandas  {memory:4.2f} GB")


if __name__ == "__main__":
    main()
