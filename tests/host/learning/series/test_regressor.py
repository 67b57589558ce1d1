from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone, is_regressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit, cross_val_score

from luxloop.host import (
    Bench,
    Calibration,
    CellularReservoir,
    DelayReservoir,
    EchoStateReservoir,
    NoReservoir,
    ReservoirClassifier,
    ReservoirRegressor,
    Series,
    evaluate_series,
    match_clock,
    open_board,
)
from luxloop.host.learning.settings.clock import ClockWarning
from luxloop.spec.errors import InputError

U = np.random.default_rng(0).uniform(-1, 1, 900)
Y = np.roll(U, 1) + 0.5 * np.roll(U, 2)
SMALL = DelayReservoir.for_series(nodes=20)


def calibrated(**values):
    return Calibration(Bench(**values), (), {})


@pytest.mark.parametrize(
    ("reservoir", "board"),
    [
        (None, "twin"),
        (SMALL, "rtl"),
        (SMALL, "twin:ulx3s"),
        (SMALL, "ideal"),
        (CellularReservoir(), "twin"),
        (CellularReservoir(), "chip"),
        (EchoStateReservoir(), "twin"),
    ],
)
def test_it_learns_and_is_the_same_once_loaded(reservoir, board, tmp_path):
    model = ReservoirRegressor(reservoir, board=board, washout=20).fit(U[:600], Y[:600])
    assert model.score(U[600:], Y[600:]) > 0.9
    model.save(tmp_path / "model.npz")
    loaded = ReservoirRegressor.load(tmp_path / "model.npz")
    np.testing.assert_array_equal(loaded.predict(U[600:]), model.predict(U[600:]))
    assert loaded.washout == 20


def test_a_stored_model_still_opens_and_only_as_a_regressor():
    path = Path(__file__).with_name("regressor_v1.npz")
    assert ReservoirRegressor.load(path).score(U, Y) > 0.99
    with pytest.raises(InputError, match="is a ReservoirRegressor"):
        ReservoirClassifier.load(path)


def test_results_have_the_form_of_the_data():
    model = ReservoirRegressor(SMALL).fit(U, Y)
    flat = model.predict(U)
    assert (flat.shape, model.states(U).shape) == ((900,), (900, 20))
    for same in (U[:, None], U.tolist(), U[:, None].tolist()):
        np.testing.assert_array_equal(model.predict(same), flat)
    assert [each.shape for each in model.predict([U, U[:7]])] == [(900,), (7,)]
    assert [each.shape for each in model.states(U.reshape(2, -1, 1))] == [(450, 20)] * 2

    both = np.column_stack([1e-200 * Y, 1e6 + Y**2, np.zeros(900)])
    model.fit([U[:500], U[500:]], [both[:500], both[500:]])
    given = model.predict(U)[100:]
    np.testing.assert_allclose(1e200 * given[:, 0], Y[100:], atol=0.2)
    np.testing.assert_array_equal(given[:, 2], 0)


def test_the_readout_is_ridge_regression_after_the_washout():
    spoiled = np.r_[np.full(30, 1e6), Y[30:]]
    model = ReservoirRegressor(SMALL, board="ideal", washout=30, ridge=1e-3, direct=False).fit(
        U, spoiled
    )
    states = model.states(U)
    peer = Ridge(alpha=1e-3 * 870).fit(states[30:], Y[30:])
    np.testing.assert_allclose(model.predict(U), peer.predict(states), atol=1e-9)
    assert model.score(U, spoiled) == pytest.approx(peer.score(states[30:], Y[30:]))


def test_the_strength_is_chosen_on_unbroken_stretches():
    """Shuffled folds would find that unrelated random walks explain one another."""
    walks = np.random.default_rng(1).normal(size=(1000, 41)).cumsum(axis=0)
    model = ReservoirRegressor(NoReservoir(), washout=0).fit(walks[:, 1:], walks[:, 0])
    assert model.readout_.fit.strength > 1e-2
    assert model.readout_.fit.loss > 0.3


def test_scikit_learn_can_search_it_and_the_clock_follows_the_nodes():
    model = ReservoirRegressor(SMALL, direct=False)
    assert is_regressor(model)
    assert cross_val_score(clone(model), U, Y, cv=TimeSeriesSplit(2)).min() > 0.95
    search = GridSearchCV(model, {"reservoir__nodes": [1, 30]}, cv=TimeSeriesSplit(2))
    best = search.fit(U[:, None], Y).best_estimator_
    assert best.bench_.delay_samples == pytest.approx(31 * best.experiment_.samples_per_node)
    assert best.bench is None


def test_the_test_part_decides_nothing():
    train, test = Series(U[:600, None], Y[:600]), Series(U[600:, None], Y[600:])
    other = replace(test, x=3 * test.x, y=-test.y)
    first, second = (evaluate_series(ReservoirRegressor(SMALL), train, t) for t in (test, other))
    np.testing.assert_array_equal(
        first.model.readout_.fit.weights, second.model.readout_.fit.weights
    )
    assert len(first.targets) == 240
    assert first.error < 1e-6 and first.baseline_error < 1e-6


@pytest.mark.parametrize(
    ("x", "y", "settings", "message"),
    [
        (U, Y[1:], {}, "y has 899 steps, but X has 900"),
        ([U, U], [Y], {}, "X has 2 series, but y has 1"),
        ([U, U], [Y, np.full(900, np.nan)], {}, r"y\[1\] has NaN"),
        (U, None, {}, "requires y"),
        ([U], None, {}, "requires y"),
        ("words", Y, {}, "X: "),
        ([], [], {}, "0 sample"),
        (U, ["a"] * 900, {}, "y: .*strings"),
        (U[:9], Y[:9], {}, "10 steps or more"),
        (U, Y, {"washout": 900}, "leaves nothing"),
        ([U, U[:50]], [Y, Y[:50]], {"washout": 50}, r"X\[1\] has 50 steps"),
        (U, Y, {"ridge": 0}, "greater than 0"),
        (U, Y, {"reservoir": DelayReservoir(1, 600)}, "302.8 MHz.*at most 405 nodes"),
        (U, Y, {"reservoir": DelayReservoir(1, 200, samples_per_node=16)}, "fewer samples a node"),
    ],
)
def test_bad_input_is_named(x, y, settings, message):
    with pytest.raises(InputError, match=message):
        ReservoirRegressor(**settings).fit(x, y)


@pytest.mark.parametrize(
    ("nodes", "slot", "expected"),
    [(50, None, 31), (50, 32, 32), (200, 8, 8), (247, 8, 6), (405, 8, 4)],
)
def test_a_simulated_clock_is_moved_within_the_converters_limit(nodes, slot, expected):
    model = ReservoirClassifier(
        DelayReservoir(1, nodes, samples_per_node=slot), bench=Bench(noise=0)
    )
    copy = match_clock(model)
    assert copy.reservoir.samples_per_node == expected
    assert copy.bench.delay_samples == pytest.approx((nodes + 1) * expected)
    assert copy.bench.sample_rate <= (250e6 if slot == 32 else 205e6)
    assert (copy.bench.noise, model.bench.sample_rate) == (0, 205e6)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("held", ["calibration", "board"])
def test_a_clock_that_is_not_ours_stays_and_the_user_is_told_the_frequency(held):
    def fit(nodes, **values):
        where = (
            calibrated(**values) if held == "calibration" else open_board("twin", Bench(**values))
        )
        return ReservoirRegressor(DelayReservoir.for_series(nodes=nodes), **{held: where}).fit(U, Y)

    model = fit(50)
    assert (model.experiment_.samples_per_node, model.bench_.sample_rate) == (32, 205e6)
    with pytest.warns(ClockWarning, match="203.46 slots, not 201.* 202.5189 MHz, for 8 samples"):
        fit(200)
    assert fit(200, sample_rate=202.5189e6).experiment_.samples_per_node == 8
    with pytest.warns(ClockWarning):
        assert fit(203).experiment_.samples_per_node == 9  # with 8, each node would hear itself


def test_a_clock_that_an_open_board_held_stays_in_the_saved_model(tmp_path):
    model = ReservoirRegressor(board=open_board("twin")).fit(U, Y)
    model.save(tmp_path / "model.npz")
    loaded = ReservoirRegressor.load(tmp_path / "model.npz")
    np.testing.assert_array_equal(loaded.predict(U), model.predict(U))


def test_a_loop_with_no_fibre_has_its_delay_set():
    bench = ReservoirRegressor(SMALL, board="twin:ulx3s").fit(U, Y).bench_
    assert (bench.sample_rate, bench.delay_samples) == (205e6, pytest.approx(21 * 8))


def test_the_clock_can_be_left_alone():
    model = ReservoirRegressor(SMALL, match_clock=False).fit(U, Y)
    assert (model.bench_, model.experiment_.samples_per_node) == (Bench(), 8)
