"""Speed of the simulated boards on one core, beside a NumPy loop: `python benchmarks/boards.py`.

They run through the driver, with every effect of the bench on: `vowels` at 6 x 50, and input of the
size of spoken digits at 6 x 100.
"""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.signal import lfilter
from threadpoolctl import threadpool_limits

from luxloop.host import Bench, DelayReservoir, load_dataset
from luxloop.host.board.opening import open_rtl, open_twin
from luxloop.host.learning.scaling import Scaler

BENCH = Bench(drift=0.01)


def numpy_loop(samples: int = 10_000_000, alpha: float = 0.3) -> int:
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


def rate(work: Callable[[], int]) -> float:
    """The median of three timed runs, after one that warms up, per second of processor time."""
    rates = []
    for _ in range(4):
        started = time.process_time()
        rates.append(work() / (time.process_time() - started))
    return float(np.median(rates[1:]))


def main() -> None:
    train, test = load_dataset("vowels")
    vowels = Scaler.fit(train.x).apply(train.x + test.x)
    words = list(0.4 * np.random.default_rng(0).standard_normal((300, 24, 86)))
    twin, rtl = open_twin(BENCH), open_rtl(BENCH)

    def job(board, counter: str, nodes: int, utterances) -> int:
        experiment = DelayReservoir(layers=6, nodes=nodes).draw(utterances[0].shape[1], seed=0)
        before = getattr(board.link.transport, counter)
        for _ in board.run(experiment, utterances, seed=0):
            pass
        return getattr(board.link.transport, counter) - before

    with threadpool_limits(1):
        peer = rate(numpy_loop)
        print(f"NumPy loop     {peer / 1e6:7.1f} million samples a second")
        for nodes, utterances in ((50, vowels), (100, words)):
            samples = rate(partial(job, twin, "samples", nodes, utterances))
            print(
                f"twin, 6 x {nodes:<4} {samples / 1e6:7.1f} million samples a second: "
                f"{samples / peer:.1f} times the NumPy loop, "
                f"{samples / BENCH.sample_rate:.2f} times the real bench"
            )
        cycles = rate(partial(job, rtl, "cycles", 50, vowels[:20]))
    share = f"1/{samples / cycles:.0f} of the twin"
    print(f"rtl            {cycles / 1e6:7.2f} million cycles a second: {share}")


if __name__ == "__main__":
    main()
