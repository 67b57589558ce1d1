import numpy as np
import pytest

from luxloop.host.audio.cochlea.ear import run_ear
from luxloop.host.audio.cochlea.ear_design import centre_frequencies
from luxloop.host.audio.front_end import FrontEnd


def test_is_within_one_percent_of_the_lyon_package_on_speech(fsdd):
    oracle = pytest.importorskip("lyon.calc", reason="lyon runs only on x86-64 Linux").LyonCalc()
    front_end = FrontEnd(compression=1)
    paths = sorted(fsdd.glob("[0-9]*.wav"))[::130]
    for path, ours in zip(paths, front_end.read(paths), strict=True):
        samples = front_end.level * front_end.waveform(path).astype(np.float64)
        theirs = oracle.lyon_passive_ear(samples, 16_000, 256)
        assert ours.shape == theirs.shape
        assert abs(ours - theirs).max() < 0.01 * theirs.max()


@pytest.mark.parametrize("level", [1e-4, 0.05, 1])
def test_matches_the_lyon_package_over_the_whole_band(level):
    oracle = pytest.importorskip("lyon.calc", reason="lyon runs only on x86-64 Linux").LyonCalc()
    hiss = level * np.random.default_rng(0).normal(size=8000)
    theirs = oracle.lyon_passive_ear(hiss, 16_000, 256)
    assert abs(run_ear([hiss])[0] - theirs).max() < 0.01 * theirs.max()


@pytest.mark.parametrize("hertz", [300, 1000, 5000])
def test_a_tone_excites_its_own_place(hertz):
    (response,) = run_ear([0.01 * np.sin(2 * np.pi * hertz / 16_000 * np.arange(4096))])
    assert response.shape == (16, 86)
    assert abs(response[-1].argmax() - abs(centre_frequencies() - hertz).argmin()) <= 3


def test_no_bit_depends_on_the_rest_of_the_batch(voice):
    recordings = [voice(seed, seconds=0.05 + seed % 7 / 100) for seed in range(80)]
    recordings[3], recordings[9] = np.zeros(100), recordings[9] * 1000
    alone = [run_ear([samples])[0] for samples in recordings]
    assert alone[3].shape == (0, 86)
    for count in (3, 7, 20, 80):
        for ours, expected in zip(run_ear(recordings[:count]), alone, strict=False):
            np.testing.assert_array_equal(ours, expected)


def test_long_silence_does_not_decay_to_denormals(voice):
    (response,) = run_ear([np.concatenate([voice(), np.zeros(6 * 16_000)])])
    assert response[-1].min() > 1e6 * np.finfo(np.float32).tiny
    assert response[-1].max() < 1e-9 * response.max()
