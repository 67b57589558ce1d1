"""Trains on spoken digits, saves the model, labels a recording with it, and listens."""

import numpy as np
import soundfile

from luxloop.host import ReservoirClassifier, evaluate, listen, load_dataset, show_progress
from luxloop.host.data.fsdd import fsdd_folder

with show_progress():
    # A folder of your own recordings, with a folder for each word, loads in the same way.
    data, _ = load_dataset("digits-200")
    train, test = data.take(data.folds.nonzero()[0]), data.without(data.folds.nonzero()[0])
    result = evaluate(ReservoirClassifier(), train, test)
    result.model.save("digits.npz")
print(f"{result.protocol}: error {result.error:.1%}, no reservoir {result.baseline_error:.1%}")

model = ReservoirClassifier.load("digits.npz")
takes = [soundfile.read(fsdd_folder() / f"{digit}_jackson_30.wav")[0] for digit in "714"]
(label,), (margin,) = model.predict_with_margin([model.front_end_.hear(takes[0], 8000)])
print(f"Heard {label}, by a margin of {margin:.2f}")

for word in listen(model, (np.pad(take, 2000) for take in takes), 8000):
    print(f"{word.label} at {word.start:.1f} s")
