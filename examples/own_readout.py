"""A readout of your own is one class. Defining it makes its name known, to model files too."""

import numpy as np

from luxloop.host import DelayReservoir, Readout, ReservoirClassifier, evaluate, load_dataset


class RangeReadout(Readout):
    """A sequence gives one row: the mean, the lowest and the highest state of each node."""

    kind, one_row = "range", True

    def features(self, states):
        return np.concatenate([states.mean(axis=0), states.min(axis=0), states.max(axis=0)])[None]


train, test = load_dataset("vowels")
result = evaluate(ReservoirClassifier(DelayReservoir(2, 50), readout="range"), train, test)
print(f"error {result.error:.1%}, and with no reservoir {result.baseline_error:.1%}")

result.model.save("range.npz")
assert (ReservoirClassifier.load("range.npz").predict(test.x) == result.predictions[0]).all()
