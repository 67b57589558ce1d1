from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from luxloop.host.audio.augmentation.noise import Noise
from luxloop.host.audio.front_end import FrontEnd
from luxloop.host.data.builtin.digits import list_digits
from luxloop.host.data.load import load_dataset, load_inputs, load_tuning_set


def takes(paths):
    return np.array([int(Path(path).stem.split("_")[2]) for path in paths])


def test_digits_has_the_official_split(fsdd):
    train, test = load_dataset("digits")
    assert (set(takes(train.names)), set(takes(test.names))) == ({*range(5, 50)}, {*range(5)})
    assert Counter(train.y) == dict.fromkeys("0123456789", 270)
    for name, label, speaker in zip(test.names, test.y, test.speakers, strict=True):
        assert Path(name).name.startswith(f"{label}_{speaker}_")
    assert train.x[0].front_end == FrontEnd(level=0.001, bandwidth=4000, denoise=True)
    inputs = load_inputs("digits")
    assert inputs.names == test.names
    np.testing.assert_array_equal(np.vstack(inputs.x), np.vstack(test.x))


@pytest.mark.parametrize(
    ("name", "speakers", "takes_in_fold"),
    [("digits-500", "george jackson lucas nicolas theo", 1), ("digits-200", "jackson nicolas", 2)],
)
def test_subsets_are_folded_by_take_and_tuned_elsewhere(fsdd, name, speakers, takes_in_fold):
    data, test = load_dataset(name)
    assert test is None
    for part, first_take in ((data, 0), (load_tuning_set(name), 10)):
        assert Counter(part.speakers) == dict.fromkeys(speakers.split(), 100)
        assert set(takes(part.names) - first_take) == set(range(10))
        np.testing.assert_array_equal(part.folds, (takes(part.names) - first_take) // takes_in_fold)
    assert set(takes(list_digits(name, fsdd).babble)) == set(range(20, 50))


def test_babble_costs_a_subset_no_recordings(fsdd):
    clean, noisy = (load_dataset("digits-200", noise=noise)[0] for noise in (None, Noise(3)))
    assert noisy.names == clean.names
    assert not any(map(np.array_equal, clean.x, noisy.x))


@pytest.mark.parametrize("name", ["digits", "vowels", "some/folder"])
def test_other_data_has_no_tuning_set(name):
    assert load_tuning_set(name) is None
