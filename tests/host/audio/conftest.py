import zlib

import numpy as np
import pytest
import soundfile


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("LUXLOOP_CACHE", str(folder))
    return folder


def synthesise(seed=0, rate=16_000, seconds=0.2):
    """A burst of harmonics below 3 kHz: the same sound at any rate, and another for each seed."""
    random = np.random.default_rng(seed)
    time = np.arange(round(seconds * rate)) / rate
    harmonics = random.uniform(100, 240) * np.arange(1, 13)
    phases = 2 * np.pi * (np.outer(time, harmonics) + random.random(12))
    return 0.05 * np.sin(np.pi * time / seconds) ** 2 * (np.sin(phases) @ random.random(12))


@pytest.fixture
def voice():
    return synthesise


@pytest.fixture
def record(tmp_path):
    """Write a different short recording under each name, and return their paths."""

    def write(*names, rate=16_000):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            samples = synthesise(zlib.crc32(name.encode()), rate, seconds=0.1)
            soundfile.write(tmp_path / name, samples, rate, format="WAV")
        return [tmp_path / name for name in names]

    return write
