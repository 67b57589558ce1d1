"""Compare the cochlear model with the `lyon` package on one core: `python benchmarks/ear.py`."""

import time
from collections.abc import Callable

import click
import numpy as np
from lyon.calc import LyonCalc

from luxloop.host.audio.cochlea.ear import run_ear
from luxloop.host.audio.cochlea.ear_design import FRAME_SAMPLES, SAMPLE_RATE
from luxloop.host.audio.front_end import FrontEnd
from luxloop.host.data.fsdd import fsdd_folder
from luxloop.spec.arrays import Floats
from luxloop.spec.errors import LuxloopError

Ear = Callable[[list[Floats]], list[Floats]]


def lyon_package(recordings: list[Floats]) -> list[Floats]:
    model = LyonCalc().lyon_passive_ear
    return [model(samples.astype(np.float64), SAMPLE_RATE, FRAME_SAMPLES) for samples in recordings]


def one_at_a_time(recordings: list[Floats]) -> list[Floats]:
    return [run_ear([samples])[0] for samples in recordings]


def measure(ear: Ear, recordings: list[Floats]) -> tuple[float, list[Floats]]:
    """Seconds of sound for each second of processor time, and the responses."""
    ear(recordings[:1])  # Compiles, or loads compiled code.
    start = time.process_time()
    responses = ear(recordings)
    seconds = time.process_time() - start
    return sum(map(len, recordings)) / SAMPLE_RATE / seconds, responses


@click.command(help=__doc__)
@click.option("--recordings", "count", default=256, type=click.IntRange(1, 3000), show_default=True)
def main(count: int) -> None:
    try:
        paths = sorted(fsdd_folder().glob("[0-9]*.wav"))
    except LuxloopError as error:
        raise click.ClickException(str(error)) from error
    front_end = FrontEnd()
    chosen = np.random.default_rng(0).choice(len(paths), count, replace=False)
    recordings = [front_end.level * front_end.waveform(paths[index]) for index in chosen]

    their_speed, theirs = measure(lyon_package, recordings)
    print(f"{count} spoken digits, {sum(map(len, recordings)) / SAMPLE_RATE:.0f} s of sound")
    print(f"{'lyon package':24}{their_speed:6.0f} x real time")
    for name, ear in (("luxloop", run_ear), ("luxloop, one at a time", one_at_a_time)):
        speed, ours = measure(ear, recordings)
        worst = max(abs(a - b).max() / b.max() for a, b in zip(ours, theirs, strict=True))
        print(
            f"{name:24}{speed:6.0f} x real time, {speed / their_speed:.1f} times as fast, "
            f"within {worst:.2%} of peak"
        )


if __name__ == "__main__":
    main()
