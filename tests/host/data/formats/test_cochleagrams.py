from itertools import product

import numpy as np
import pytest
from scipy.io import savemat

from luxloop.host.audio.cochlea.cochleagram import Cochleagram
from luxloop.host.data.formats.read import read_sequences
from luxloop.host.data.formats.sources import holds_sequences
from luxloop.spec.errors import InputError


@pytest.fixture
def specs(tmp_path):
    rng = np.random.default_rng(0)
    specs = []
    for take, digit in product((1, 2, 10), (0, 9)):
        specs.append(1e-4 * rng.random((5, 6 + take)))
        savemat(tmp_path / f"s3_u{take}_d{digit}.mat", {"spec": specs[-1]})
    return specs


def test_names_give_labels_speakers_and_folds(tmp_path, specs, write):
    (tmp_path / "s3_u2_d9.mat").rename(tmp_path / "S3_U2_D9.MAT")
    for stray in ("._s3_u1_d0.mat", "README.txt", "example.wav", "results.mat"):
        write(stray, "stray")
    assert holds_sequences(tmp_path)
    data, test = read_sequences(tmp_path, need_labels=True)
    np.testing.assert_equal(data.x, [spec.T for spec in specs])
    assert all(isinstance(x, Cochleagram) and x.front_end is None for x in data.x)
    assert (data.y.tolist(), data.speakers.tolist()) == (["0", "9"] * 3, ["3"] * 6)
    assert (data.folds.tolist(), test) == ([0, 0, 1, 1, 2, 2], None)
    assert data.notes == (f"{tmp_path}: left out results.mat",)


def test_any_name_will_do_for_prediction(tmp_path):
    for name in ("first.mat", "second.mat"):
        savemat(tmp_path / name, {"spec": np.ones((5, 7))})
    data, _ = read_sequences(tmp_path, need_labels=False)
    assert ([x.shape for x in data.x], data.y) == ([(7, 5)] * 2, None)
    with pytest.raises(InputError, match=r"first\.mat: no label; name it like"):
        read_sequences(tmp_path / "first.mat", need_labels=True)


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"spec": np.ones((7, 5))}, "7 channels, where other sequences have 5; .*swapped"),
        ({"spec": np.full((5, 7), np.nan)}, "frame 1, channel 1 is nan"),
        ({"spec": np.ones((5, 0))}, "empty"),
        ({"spec": np.ones((5, 7, 2))}, r"not \(channels, frames\)"),
        ({"other": 1}, "no array is named 'spec'"),
    ],
)
def test_the_one_broken_file_is_named(tmp_path, specs, variables, message):
    savemat(tmp_path / "s3_u1_d0.mat", variables)
    with pytest.raises(InputError, match=rf"s3_u1_d0\.mat.*{message}"):
        read_sequences(tmp_path, need_labels=True)
