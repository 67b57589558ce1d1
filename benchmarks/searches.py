"""The searches beside their peers, on `vowels`: `python benchmarks/searches.py`.

Bayesian optimisation is set against random search, and two workers against one.
"""

import time
from tempfile import TemporaryDirectory

import numpy as np

from luxloop.host import DelayReservoir, ReservoirClassifier, load_dataset, tune

SEEDS = 5


def search(model, **options):
    with TemporaryDirectory() as folder:
        started = time.perf_counter()
        result = tune(model, *load_dataset("vowels"), run_dir=folder, **options)
        return result, time.perf_counter() - started


def main() -> None:
    for method in ("random", "bayes"):
        result, _ = search(ReservoirClassifier(), method=method, budget=30, repeats=SEEDS)
        losses = np.reshape([record["loss"] for record in result.evaluations], (SEEDS, -1))
        lowest = losses.min(axis=1)
        print(
            f"{method:6} median loss {np.median(lowest):.5f}, from {np.median(losses[:, 0]):.5f}; "
            f"by seed {lowest.round(5).tolist()}"
        )
    model = ReservoirClassifier(DelayReservoir(layers=2, nodes=50), readout="vote")
    one, two = (search(model, method="cma", workers=count)[1] for count in (1, 2))
    print(f"cma    {one:.0f} s on one worker, {two:.0f} s on two: {one / two:.2f} times as fast")


if __name__ == "__main__":
    main()
