"""Speed of the simulated boards on one core, beside a NumPy loop: `python benchmarks/boards.py`.

They run through the driver, with every effect of the bench on: `vowels` at 6 x 50, and input of the
size of spoken digits at 6 x 100.
"""

import os
import time
from functools import partial

import numpy as np
from scipy.signal import lfilter
from timing import race

from luxloop.boards.opening import open_rtl, open_twin
from luxloop.host import Bench, DelayReservoir, load_dataset
from luxloop.host.learning.inputs.scaling import Scaler
from luxloop.physics.plants.modulator.loop import OpticalLoop

BENCH = Bench(drift=0.01)


def numpy_loop(samples: int = 4_000_000, alpha: float = 0.3) -> int:
    """The same physics alone, with no gateware around it, a round trip at a time."""
    random = np.random.default_rng(0)
    delay, fraction = divmod(BENCH.delay_samples, 1)
    drive = random.uniform(-1, 1, int(delay))
    smooth, keep = np.exp(-2 * np.pi * np.array([BENCH.bandwidth, BENCH.coupling]) / 205e6)
    filters = (1 - smooth) * keep * np.array([1, -1]), np.convolve([1, -smooth], [1, -keep])
    fibre, memory = np.zeros(len(drive) + 1), np.zeros(2)
    for _ in range(samples // len(drive)):
        echo = (1 - fraction) * fibre[1:] + fraction * fibre[:-1]
        light, memory = lfilter(*filters, np.sin(drive + alpha * echo), zi=memory)
        light += 0.005 * random.standard_normal(len(drive))
        np.clip(np.rint(4096 * light), -8192, 8191).astype(np.int16)
        fibre = np.concatenate([fibre[-1:], light])
    return samples


def physics_alone(blocks: int = 2000) -> int:
    loop = OpticalLoop(BENCH, alpha=0.3)
    codes = np.random.default_rng(0).integers(-3000, 3000, 16384, np.int16)
    return sum(len(loop.step(codes)) for _ in range(blocks))


def main() -> None:
    train, test = load_dataset("vowels")
    vowels = Scaler.fit(train.x).apply(train.x + test.x)
    words = list(0.4 * np.random.default_rng(0).standard_normal((300, 24, 86)))
    twin, rtl = open_twin(BENCH), open_rtl(BENCH)

    def job(board, counter: str, nodes: int, sequences) -> int:
        experiment = DelayReservoir(layers=6, nodes=nodes).draw(sequences[0].shape[1], seed=0)
        before = getattr(board.link.transport, counter)
        for _ in board.run(experiment, sequences, seed=0):
            pass
        return getattr(board.link.transport, counter) - before

    rivals = {
        "NumPy loop": numpy_loop,
        "twin, 6 x 100": partial(job, twin, "samples", 100, words),
        "twin, 6 x 50": partial(job, twin, "samples", 50, vowels),
        "its physics alone": physics_alone,
    }
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, cores[:1])
    rates = {name: count / seconds for name, (seconds, count) in race(rivals).items()}
    for name, rate in rates.items():
        print(
            f"{name:18}{rate / 1e6:7.1f} million samples a second: "
            f"{rate / rates['NumPy loop']:4.1f} times the NumPy loop, "
            f"{rate / BENCH.sample_rate:.2f} times the real bench"
        )
    seconds, cycles = race({"rtl": partial(job, rtl, "cycles", 50, vowels[:10])}, rounds=2)["rtl"]
    print(f"{'rtl':18}{cycles / seconds / 1e6:7.2f} million cycles a second")

    clock = {1: [], len(cores): []}
    for _ in range(5):
        for count, times in clock.items():
            os.sched_setaffinity(0, cores[:count])
            started = time.perf_counter()
            job(twin, "samples", 100, 10 * words)
            times.append(time.perf_counter() - started)
    one, every = min(clock[1]), min(clock[len(cores)])
    print(
        f"3,000 words: {one:.2f} s on one core, and {one / every:.2f} times as fast on {len(cores)}"
    )


if __name__ == "__main__":
    main()
