"""Training on ten times `digits`, beside training on it once: `python benchmarks/scale.py`.

Each copy of a recording gets its own faint noise, so the cache, which starts empty, saves nothing.
The files name no speakers, since those would add a cross-validation by speaker.
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np
import soundfile

from luxloop.host.data.fsdd import fsdd_folder


def write_copies(folder: Path, copies: int) -> None:
    random = np.random.default_rng(0)
    for path in sorted(fsdd_folder().glob("[0-9]*.wav")):
        digit, speaker, take = path.stem.split("_")
        samples, rate = soundfile.read(path)
        part = folder / ("test" if int(take) < 5 else "train") / digit
        part.mkdir(parents=True, exist_ok=True)
        for copy in range(copies):
            noisy = samples + 0.01 * samples.std() * random.standard_normal(len(samples))
            soundfile.write(part / f"{speaker}-{take}-{copy}.wav", noisy, rate)


def train(copies: int, readout: str) -> tuple[float, float]:
    """Seconds and peak gigabytes of one `luxloop train`."""
    with TemporaryDirectory() as scratch:
        data = Path(scratch, "data")
        write_copies(data, copies)
        command = [Path(sys.executable).with_name("luxloop"), "train", data]
        started = time.perf_counter()
        process = subprocess.Popen(
            [*command, "--readout", readout],
            env={**os.environ, "LUXLOOP_CACHE": str(Path(scratch, "cache"))},
            stdout=subprocess.DEVNULL,
        )
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise click.ClickException("training failed")
        peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return time.perf_counter() - started, peak_bytes / 1e9


@click.command(help=__doc__)
@click.option("--readout", default="pooled")
def main(readout: str) -> None:
    once, tenfold = train(1, readout), train(10, readout)
    print(f" 3,000 recordings {once[0]:6.1f} s {once[1]:5.2f} GB")
    print(f"30,000 recordings {tenfold[0]:6.1f} s {tenfold[1]:5.2f} GB")
    print(f"{tenfold[0] / once[0]:.1f} times as long")


if __name__ == "__main__":
    main()
