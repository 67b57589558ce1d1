"""Training and testing `vowels` at 6 x 50, beside ReservoirPy: `python benchmarks/training.py`.

Each run starts from the loaded data: it scales, draws weights, fits the pooled readout and labels
the test set. ReservoirPy does not choose a ridge strength, so both are given the same one.
Its JAX back end takes part if `jax` is installed.
"""

from functools import partial
from importlib.util import find_spec

import numpy as np
import reservoirpy
from reservoirpy import nodes
from reservoirpy.mat_gen import uniform
from timing import race

from luxloop.host import Dataset, DelayReservoir, ReservoirClassifier, load_dataset
from luxloop.host.defaults import ALPHA, BETA, BIAS
from luxloop.host.learning.readouts.pooled import PooledReadout

LAYERS, NODES = 6, 50
RIDGE = 3e-3  # what luxloop's cross-validation finds on the training data


def with_reservoirpy(train: Dataset, test: Dataset, kind=nodes.Reservoir, pack=list) -> float:
    """Dense weights, and a layer at a time: both are faster than its sparse, chained defaults."""
    gains = {"sr": ALPHA, "input_scaling": BETA, "bias": BIAS}
    dense = {"Win": uniform, "input_connectivity": 1.0, "rc_connectivity": 1.0}
    layers = [kind(NODES, **gains, **dense, seed=seed) for seed in range(LAYERS)]
    frames = np.concatenate(train.x)
    mean, spread = frames.mean(axis=0), frames.std(axis=0)

    # Both parts at once, so that JAX compiles each layer for just one shape.
    sequences = [*train.x, *test.x]
    states = [pack([(each - mean) / spread for each in sequences])]
    for layer in layers:
        states.append(layer.run(states[-1]))
    by_layer = [each if isinstance(each, list) else np.asarray(each) for each in states[1:]]
    pooled = np.vstack(
        [
            PooledReadout().features(np.hstack(own)[: len(x)])
            for x, *own in zip(sequences, *by_layer, strict=True)
        ]
    )
    classes, targets = np.unique(train.y, return_inverse=True)
    wanted = 2 * np.eye(len(classes))[targets] - 1
    readout = nodes.Ridge(RIDGE * len(train)).fit(pooled[: len(train)], wanted)
    return float(np.mean(classes[readout.run(pooled[len(train) :]).argmax(axis=1)] != test.y))


def padded(sequences):
    """One array: given a list, the JAX back end compiles anew for every sequence."""
    longest = max(map(len, sequences))
    return np.array([np.pad(each, [(0, longest - len(each)), (0, 0)]) for each in sequences])


def with_luxloop(train: Dataset, test: Dataset, **options) -> float:
    model = ReservoirClassifier(DelayReservoir(LAYERS, NODES), **options)
    return 1 - model.fit(train.x, train.y).score(test.x, test.y)


def main() -> None:
    data, peer = load_dataset("vowels"), f"ReservoirPy {reservoirpy.__version__}"
    rivals = {peer: partial(with_reservoirpy, *data)}
    if find_spec("jax"):
        from reservoirpy.jax.nodes import Reservoir

        rivals[f"{peer}, JAX"] = partial(with_reservoirpy, *data, Reservoir, padded)
    for board in ("twin", "ideal"):
        rivals[board] = partial(with_luxloop, *data, board=board, ridge=RIDGE)
        rivals[f"{board}, also choosing the ridge"] = partial(with_luxloop, *data, board=board)
    results = race(rivals)
    for name, (seconds, error) in results.items():
        ratio = "" if name == peer else f", {results[peer][0] / seconds:4.1f} times as fast"
        print(f"{name:32}{1000 * seconds:5.0f} ms, error {error:.2%}{ratio}")


if __name__ == "__main__":
    main()
