"""Sequences that share a stretch of frames are never on both sides of a split."""

import numpy as np
import pytest

from luxloop.host import (
    Dataset,
    DelayReservoir,
    NoReservoir,
    ReservoirClassifier,
    ReservoirRegressor,
    evaluate,
)
from luxloop.host.evaluation.folds import assign_folds, stratified_split
from luxloop.spec.errors import DataWarning, InputError
from support import luxloop_json

pytestmark = pytest.mark.usefixtures("in_scratch_folder")
SOURCES = {
    "noise": lambda random, n: random.normal(size=(n, 3)),
    "tiny": lambda random, n: 1e-9 * random.normal(size=(n, 1)),
    "bits": lambda random, n: random.integers(2, size=(n, 1)),
    "walk": lambda random, n: np.round(random.normal(size=(n, 1)).cumsum(axis=0)),
    "spikes": lambda random, n: random.random((n, 8)) < 0.03,
}


def slow_noise(random, n):
    """Its windows are much like their neighbours, and so give them away."""
    white = random.normal(size=(n + 29, 3))
    return np.lib.stride_tricks.sliding_window_view(white, 30, axis=0).mean(axis=2)


def windows(source, *, takes, count, length, stride, seed=0):
    """Shuffled windows, the take of each, and where in it each starts."""
    random = np.random.default_rng(seed)
    whole = [source(random, length + (count - 1) * stride) for _ in range(takes)]
    take, start = np.divmod(random.permutation(takes * count), count)
    x = [whole[n][first : first + length] for n, first in zip(take, start * stride, strict=True)]
    return x, take, start * stride


def test_shuffled_windows_of_noise_score_at_chance():
    x, take, _ = windows(slow_noise, takes=40, count=15, length=40, stride=2)
    np.savez("windows.npz", x=x, y=take % 2)
    result = luxloop_json("train", "windows.npz", "--masks", "kernels", "--nodes", 150)
    assert 0.33 < result["error"] < 0.67
    assert any("560 sequences" in line and "share their fold" in line for line in result["notes"])


def test_the_ridges_own_folds_keep_a_take_together():
    x, take, _ = windows(slow_noise, takes=40, count=15, length=40, stride=2)
    model = ReservoirClassifier(DelayReservoir(1, 150), board="ideal").fit(x, take % 2)
    assert model.readout_.fit.loss > 0.9


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("folds", [None, 3])
def test_a_take_is_in_one_fold_and_chance_joins_nothing(source, folds):
    x, take, _ = windows(SOURCES[source], takes=12, count=10, length=120, stride=15)
    assigned = assign_folds(Dataset(x, take % 2), folds)[1]
    assert len(set(zip(take, assigned, strict=True))) == 12
    assert np.ptp(np.bincount(assigned, take % 2) / np.bincount(assigned)) == 0
    apart = windows(SOURCES[source], takes=600, count=1, length=120, stride=1)[0]
    assert np.bincount(assign_folds(Dataset(apart, np.arange(600) % 2), 600)[1]).max() == 1


@pytest.mark.parametrize("by_frame", [False, True])
def test_short_windows_that_overlap_by_half_are_found(by_frame):
    x, take, _ = windows(SOURCES["noise"], takes=10, count=20, length=10, stride=5)
    y = [np.full(10, each) for each in take % 2] if by_frame else take % 2
    assert len(set(zip(take, assign_folds(Dataset(x, y), None)[1], strict=True))) == 10


def test_a_stretch_in_the_middle_of_other_noise_is_found():
    random = np.random.default_rng(0)
    shared, group = random.normal(size=(20, 12, 2)), random.permutation(100) % 20
    x = [np.insert(random.normal(size=(30, 2)), random.integers(30), shared[n], 0) for n in group]
    assert len(set(zip(group, assign_folds(Dataset(x, group % 2), None)[1], strict=True))) == 20


@pytest.mark.parametrize("kind", ["padding", "silence", "sine", "sawtooth", "preamble"])
def test_what_does_not_vary_or_only_cycles_joins_nothing(kind):
    random = np.random.default_rng(0)

    def common():
        steps = random.integers(50) + np.arange(130)
        return {
            "padding": np.zeros(random.integers(20, 60)),
            "silence": np.full(50, 0.25),
            "sine": np.sin(2 * np.pi * steps / 50),
            "sawtooth": steps % 8,
            "preamble": np.sqrt(np.arange(40)),
        }[kind]

    x = [np.r_[common(), random.normal(size=10), common()][:, None] for _ in range(200)]
    assert np.bincount(assign_folds(Dataset(x, np.arange(200) % 2), 200)[1]).max() == 1


def test_one_long_take_is_cut_in_time_and_no_frame_is_in_two_folds():
    x, _, start = windows(slow_noise, takes=1, count=1000, length=40, stride=5)
    data = Dataset(x, start // 150 % 2)
    with pytest.warns(DataWarning, match="lie across a cut"):
        assigned = assign_folds(data, None)[1]
    used, overlap = assigned >= 0, np.abs(start - start[:, None]) <= 40 - 4
    assert used.mean() > 0.85 and assigned.max() == 4
    assert not (overlap & (assigned != assigned[:, None]))[np.ix_(used, used)].any()
    assert not overlap[np.ix_(*stratified_split(4, data))].any()
    result = evaluate(ReservoirClassifier(DelayReservoir(1, 150), board="ideal"), data)
    assert len(result.targets) == used.sum() and 0.35 < result.error < 0.65


def test_test_windows_that_overlap_training_are_not_scored():
    x, take, _ = windows(slow_noise, takes=10, count=10, length=40, stride=4)
    data, is_tested = Dataset(x, take % 2), (take < 2) | (np.arange(100) % 5 == 0)
    train, test = data.take(np.flatnonzero(~is_tested)), data.take(np.flatnonzero(is_tested))
    model = ReservoirClassifier(NoReservoir())
    with pytest.warns(DataWarning, match="also in the training data"):
        result = evaluate(model, train, test)
    assert len(result.targets) == 20
    result.model.save("model.npz")
    np.savez("test.npz", x=test.x, y=test.y)
    scored = luxloop_json("predict", "model.npz", "test.npz")
    assert (scored["test_count"], scored["error"]) == (20, result.error)
    with pytest.raises(InputError, match="none is left"):
        evaluate(model, data.take(np.arange(80)), data.take(np.arange(80, 100)))


def test_short_windows_of_a_series_do_not_choose_the_ridge():
    x, _, _ = windows(lambda r, n: r.normal(size=(n, 41)), takes=1, count=30, length=12, stride=2)
    model = ReservoirRegressor(NoReservoir(), washout=0)
    assert model.fit([w[:, 1:] for w in x], [w[:, 0] for w in x]).readout_.fit.loss > 0.9


def test_a_channel_that_counts_time_within_each_window_hides_no_overlap():
    x, take, _ = windows(SOURCES["noise"], takes=20, count=12, length=60, stride=2)
    timed = [np.column_stack([np.arange(60) / 60, frames]).astype("f4") for frames in x]
    folds = assign_folds(Dataset(timed, take % 2), None)[1]
    assert {len(set(folds[take == number])) for number in range(20)} == {1}
