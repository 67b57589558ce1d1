"""The defaults on five UCR and UEA sets, beside MiniRocket: `python benchmarks/archive.py [SEEDS]`.

The peer and the data come with `aeon`. `pip install --no-deps aeon deprecated wrapt` leaves the
other libraries as they are. Times are of one core, to train and to test, once compiled.
"""

import sys
import time
import warnings
from pathlib import Path

import aeon
import numpy as np
from aeon.transformations.collection.convolution_based import MiniRocket
from sklearn.linear_model import RidgeClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from luxloop.host import (
    DelayReservoir,
    NoReservoir,
    ReservoirClassifier,
    ReservoirTransformer,
    load_dataset,
)

SETS = ("GunPoint", "BasicMotions", "ArrowHead", "ItalyPowerDemand", "OSULeaf")


def minirocket(seed, train, test):
    """As aeon's own classifier is put together, with 10,000 kernels."""
    ridge = RidgeClassifierCV(np.logspace(-3, 3, 10))
    model = make_pipeline(MiniRocket(random_state=seed), StandardScaler(with_mean=False), ridge)
    a, b = (np.transpose(part.x, (0, 2, 1)) for part in (train, test))
    return 1 - model.fit(a, train.y).score(b, test.y)


def luxloop(seed, train, test, reservoir=None):
    model = ReservoirClassifier(reservoir, seed=seed)
    return 1 - model.fit(train.x, train.y).score(test.x, test.y)


def open_loop(seed, train, test):
    return luxloop(seed, train, test, DelayReservoir(alpha=0.0))


def same_taps(seed, train, test):
    design = ReservoirTransformer().fit(train.x).reservoir_
    return luxloop(seed, train, test, NoReservoir(taps=design.taps, tap_spacing=design.tap_spacing))


def main() -> None:
    seeds, rows = range(int(sys.argv[1]) if sys.argv[1:] else 5), []
    methods = luxloop, open_loop, same_taps, minirocket
    print(f"{'':18}", *(f"{each.__name__:>16}" for each in methods))
    for name in SETS:
        folder = Path(aeon.__file__).parent / "datasets" / "data" / name
        parts = load_dataset(folder / f"{name}_TRAIN.ts", test=folder / f"{name}_TEST.ts")
        minirocket(0, *(part.take(np.arange(0, len(part), 8)) for part in parts))
        rows.append([])
        for method in methods:
            started = time.process_time()
            error = np.mean([method(seed, *parts) for seed in seeds])
            rows[-1].append((error, (time.process_time() - started) / len(seeds)))
        print(f"{name:18}", *(f"{e:8.1%} {s:5.1f} s" for e, s in rows[-1]), flush=True)
    print(f"{'Mean':18}", *(f"{e:8.1%} {s:5.1f} s" for e, s in np.mean(rows, axis=0)))


if __name__ == "__main__":
    with threadpool_limits(1), warnings.catch_warnings(action="once"):
        main()
