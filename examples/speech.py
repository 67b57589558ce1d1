"""Trains on spoken digits, saves the model, and labels a recording with it."""

import soundfile

from luxloop.host import DelayReservoir, ReservoirClassifier, evaluate, load_dataset, show_progress
from luxloop.host.data.fsdd import fsdd_folder

with show_progress():
    # A folder of your own recordings, with a folder for each word, loads in the same way.
    data, _ = load_dataset("digits-200")
    model = ReservoirClassifier(DelayReservoir(layers=2, nodes=100))
    result = evaluate(model, data)
    model.fit(data.x, data.y).save("digits.npz")
print(f"{result.protocol}: error {result.error:.1%}, no reservoir {result.baseline_error:.1%}")

model = ReservoirClassifier.load("digits.npz")
samples, rate = soundfile.read(fsdd_folder() / "7_jackson_30.wav")
(label,), (margin,) = model.predict_with_margin([model.front_end_.hear(samples, rate)])
print(f"Heard {label}, by a margin of {margin:.2f}")
