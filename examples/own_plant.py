"""A plant of your own: a saturating amplifier in a delay loop. No other file changes."""

import numpy as np

from luxloop.host import DelayReservoir, ReservoirClassifier, load_dataset, open_board
from luxloop.physics.plants.own import check_plant


class TanhLoop:
    """``y = tanh(drive + gain * y(t - delay))``, with noise at the ADC."""

    latency = 80
    delay = 1000  # samples
    gain = 0.0

    def attenuate(self, decibels):
        self.gain = 5 * 10 ** (-decibels / 10)

    def restart(self, seed):
        self.line = np.zeros(self.delay)
        self.random = np.random.default_rng(seed)

    def step(self, dac):
        signal = np.concatenate([self.line, dac / 3500])
        for start in range(0, len(dac), self.delay):
            trip = signal[start + self.delay : start + 2 * self.delay]
            trip[:] = np.tanh(trip + self.gain * signal[start : start + len(trip)])
        self.line = signal[-self.delay :]
        codes = 4096 * signal[self.delay :] + self.random.normal(0, 10, len(dac))
        return np.rint(codes).astype(np.int16)


if __name__ == "__main__":
    check_plant(TanhLoop())
    train, test = load_dataset("vowels")
    board = open_board("twin", plant=TanhLoop())
    model = ReservoirClassifier(DelayReservoir(2, 50), board=board).fit(train.x, train.y)
    print(f"error {1 - model.score(test.x, test.y):.1%}")
