"""The seeded inputs on which the stored outputs of 0.3.0 were computed."""

import numpy as np


def noise_series():
    return np.random.RandomState(0).uniform(0, 0.5, (160, 1))


def circle(steps):
    phase = 0.3 * np.arange(steps)
    return np.column_stack([np.sin(phase), 5 + 2 * np.cos(phase)])


def ramp(steps):
    return 0.01 * np.arange(steps) + np.random.RandomState(1).normal(0, 0.05, steps)


def whistles(count, seed):
    """Rising and falling sweeps at 8 kHz, and their labels."""
    random, time = np.random.RandomState(seed), np.linspace(0, 0.4, 3200)
    labels = ["up", "down"] * (count // 2)
    sounds = []
    for label in labels:
        hertz = random.uniform(700, 900) + (1500 if label == "up" else -1000) * time
        tone = np.hanning(len(time)) * np.sin(2 * np.pi * np.cumsum(hertz) / 8000)
        sounds.append(tone + random.normal(0, 0.002, len(time)))
    return sounds, labels


def shot_job():
    random = np.random.RandomState(2)
    return [random.normal(size=(frames, 3)) for frames in (4, 6)]
