from collections import Counter

import numpy as np
import pytest
import soundfile

from luxloop.host.audio.augmentation.mixer import Mixer
from luxloop.host.audio.augmentation.noise import Noise
from luxloop.host.audio.front_end import FrontEnd
from luxloop.host.data.load import load_dataset
from luxloop.spec.errors import InputError


@pytest.fixture
def tones(tmp_path):
    """Recording k is a tone that falls in bin 100 * (k + 1), so any mixture can be taken apart."""
    paths = [tmp_path / f"tone{index}.wav" for index in range(12)]
    for index, path in enumerate(paths):
        tone = 0.5 * np.sin(2 * np.pi * 100 * (index + 1) * np.arange(4000) / 4000)
        soundfile.write(path, tone / (index + 1), 16_000, "FLOAT")
    return paths


def shares_of_tones(mixer, paths, index):
    mixed = mixer.noise_for("train", paths)[index].add(FrontEnd().waveform(paths[index]))
    return 2 * abs(np.fft.rfft(mixed)[100:1201:100] / len(mixed)) ** 2


@pytest.mark.parametrize("snr", [-5, 3, 20])
def test_babble_is_eight_other_recordings_at_the_ratio_asked_for(tones, snr):
    mixer = Mixer(Noise(snr), FrontEnd(), tones)
    for index in range(len(tones)):
        shares = shares_of_tones(mixer, tones, index)
        others = np.delete(shares, index)
        assert 10 * np.log10(shares[index] / others.sum()) == pytest.approx(snr, abs=0.01)
        assert np.count_nonzero(others > 1e-6) == 8
        assert shares.sum() == pytest.approx(1, abs=1e-3)


def test_a_noise_file_is_looped_and_its_pauses_are_passed_over(tmp_path, tones):
    hum = soundfile.read(tones[5])[0]
    soundfile.write(tmp_path / "short.wav", hum[:400], 16_000)
    soundfile.write(tmp_path / "pauses.wav", np.r_[np.tile(hum, 4), np.zeros(48_000)], 16_000)
    short = Mixer(Noise(0, tmp_path / "short.wav"), FrontEnd(), [])
    assert shares_of_tones(short, tones, 0)[[0, 5]] == pytest.approx(0.5, abs=1e-3)
    for seed in range(10):
        pauses = Mixer(Noise(0, tmp_path / "pauses.wav", seed), FrontEnd(), [])
        assert shares_of_tones(pauses, tones, 0)[0] == pytest.approx(0.5, abs=0.02)


def test_split_data_takes_seeded_babble_from_training_alone(tmp_path, record, voice):
    record(*(f"train/{label}/{take}.wav" for label in "ab" for take in range(3)))
    changed, _ = record("test/a/0.wav", "test/b/0.wav")

    def last_of_each_part(noise):
        return np.array([part.x[-1] for part in load_dataset(tmp_path, noise=noise)])

    noisy = last_of_each_part(Noise(3))
    for other in (None, Noise(3, seed=1)):
        assert (last_of_each_part(other) != noisy).any(axis=(1, 2)).all()
    soundfile.write(changed, voice(), 16_000)
    np.testing.assert_array_equal(last_of_each_part(Noise(3)), noisy)


def test_data_with_no_split_gives_up_a_share_for_babble(tmp_path, record, voice):
    sizes = {"a": 32, "b": 16, "rare": 2}
    paths = record(*(f"{label}/{take}.wav" for label in sizes for take in range(sizes[label])))
    data, _ = load_dataset(tmp_path, noise=Noise(3))
    assert Counter(data.y) == {"a": 29, "b": 14, "rare": 2}
    assert "5 recordings are set aside" in data.notes[-1]

    for name in data.names[1:]:
        soundfile.write(name, voice(), 16_000)
    np.testing.assert_array_equal(load_dataset(tmp_path, noise=Noise(3))[0].x[0], data.x[0])
    assert len(load_dataset(tmp_path, noise=Noise(3, paths[0]))[0]) == 50


def test_too_few_recordings_for_babble(tmp_path, record):
    record("a/0.wav", "a/1.wav", "b/0.wav", "b/1.wav")
    with pytest.raises(InputError, match="give a noise file"):
        load_dataset(tmp_path, noise=Noise(3))


def test_noise_on_data_that_is_not_audio():
    with pytest.raises(InputError, match=r"vowels: .*not audio"):
        load_dataset("vowels", noise=Noise(3))


@pytest.mark.parametrize("settings", [{"snr": np.nan}, {"snr": "3"}, {"snr": 3, "seed": -1}])
def test_refuses_bad_settings(settings):
    with pytest.raises(InputError, match="must be"):
        Noise(**settings)
