"""Online learning never sees a target early, learns with all its weights, and never saturates."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import Ridge

from luxloop.host import DelayReservoir, EchoStateReservoir, ReservoirRegressor, load_series
from luxloop.spec.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore:the host trains the readout")
X, NOISE = np.random.default_rng(0).normal(size=(2, 1300))
UNITS = (1e-9, 1e-4, 1.0, 1e9)
# The FPGA learns a readout of the states alone, and the host any other.
ROUTES = {"fpga": (False, False), "host": (False, True), "direct path": (True, False)}


@pytest.fixture(scope="module")
def narma():
    return load_series("narma10", steps=6000, test_share=0.5)


def nmse(wanted, given):
    return np.mean((given - wanted) ** 2) / wanted.var()


def warm_stream(y, route, rate=0.05):
    direct, on_host = ROUTES[route]
    model = ReservoirRegressor(DelayReservoir(nodes=20), direct=direct).fit(X[:1000], y[:1000])

    def opened():
        stream = model.stream(rate=rate, on_host=on_host)
        stream.push(X[900:1000])
        return stream

    return opened


def pushed(stream, x, y, size):
    starts = range(0, len(x), size)
    return np.concatenate([stream.push(x[n : n + size], y[n : n + size]) for n in starts])


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("unit", UNITS)
def test_noise_cannot_be_predicted_in_any_unit_or_size_of_piece(unit, route):
    y = unit * NOISE
    opened = warm_stream(y, route)
    for size in (1, 2, 7, 100):
        given = pushed(stream := opened(), X[1000:1100], y[1000:1100], size)
        assert 0.8 < nmse(y[1000:1100], given) < 1.4, size
        assert stream.on_fpga == (route == "fpga")


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("unit", UNITS)
def test_no_output_depends_on_its_own_target_or_a_later_one(unit, route):
    random, y = np.random.default_rng(1), unit * (np.tanh(X + np.roll(X, 1)) + 0.1 * NOISE)
    opened = warm_stream(y, route)
    for size in (1, 3, 24):
        x, wanted = X[1000:1024], y[1000:1024]
        usual = pushed(opened(), x, wanted, size)
        for factor in (1e-3, 5, 300):
            step, changed = random.integers(23), wanted.copy()
            changed[step:] = unit * factor * random.uniform(0.5, 1, 24 - step)
            given = pushed(opened(), x, changed, size)
            np.testing.assert_array_equal(given[: step + 1], usual[: step + 1])
            assert (given[step + 1 :] != usual[step + 1 :]).any()


@pytest.mark.parametrize("size", [10, 1600])
def test_the_fpga_follows_a_large_jump_as_floating_point_does(narma, size):
    train, test = narma
    model = ReservoirRegressor(DelayReservoir.for_series("narma10"), direct=False)
    model.fit(train.x, train.y)
    y, given = test.y[:1600] + 20 * (np.arange(1600) >= 55), {}
    for on_host in (False, True):
        stream = model.stream(rate=0.05, on_host=on_host)
        stream.push(train.x[-200:])
        given[on_host] = pushed(stream, test.x[:1600], y, size)
        assert stream.on_fpga != on_host
    assert (given[False][1400:].mean() - test.y.mean()) / 20 == pytest.approx(0.75, abs=0.03)
    np.testing.assert_allclose(given[False], given[True], atol=0.3)


def test_a_target_that_symbols_leave_no_room_for_is_refused():
    symbols = np.sign(X)
    model = ReservoirRegressor(direct=False).fit(X[:1000], symbols[:1000])
    with pytest.raises(InputError, match="too far from the others"):
        model.stream(rate=0.05, symbols=[-1, 1]).push(X[1000:], 70 * symbols[1000:])


@pytest.mark.parametrize("change", ["partial_fit", "fit"])
def test_a_stream_keeps_the_weights_that_it_was_opened_with(narma, change):
    train, test = narma
    outputs = []
    for is_changed in (False, True):
        model = ReservoirRegressor().fit(train.x, train.y)
        stream = model.stream()
        stream.push(train.x[-300:])
        if is_changed:
            getattr(model, change)(test.x[:500], 3 * test.y[:500])
        outputs.append(stream.push(test.x))
    np.testing.assert_array_equal(*outputs)
    assert nmse(test.y, outputs[1]) < 0.14


def test_a_stream_takes_another_readout_whole(narma):
    train, test = narma
    model = ReservoirRegressor(board="ideal").fit(train.x, train.y)
    stream = model.stream()
    stream.readout = model.partial_fit(test.x, test.y / 2, forgetting=0.99).stream().readout
    np.testing.assert_allclose(stream.push(test.x), model.predict(test.x), atol=1e-9)
    for weights in (np.zeros((3, 1)), np.full((50, 1), np.nan)):
        stream.readout = replace(stream.readout, weights=weights)
        with pytest.raises(InputError, match=r"stream\.readout\.weights must"):
            stream.push(test.x)


def test_a_stream_learns_its_direct_path():
    """The lag is far longer than the reservoir remembers."""
    x = np.random.default_rng(2).normal(size=12_000)
    y = np.roll(x, 45)
    model = ReservoirRegressor(DelayReservoir(nodes=20, alpha=0.3)).fit(x[:2000], y[:2000])
    given = model.stream(rate=0.1).push(x[2000:], -y[2000:], strict=False)
    assert nmse(-y[-1000:], given[-1000:]) < 0.01


def test_a_stream_learns_the_input_weights_of_an_echo_state_readout():
    model = ReservoirRegressor(EchoStateReservoir(nodes=10), direct=False).fit(X, X)
    stream = model.stream(rate=0.3)
    before = stream.readout.direct.item()
    stream.push(X, -X)
    assert stream.readout.direct.item() < before - 0.5


def test_a_stream_learns_along_a_trend_without_running_away():
    x = 0.01 * np.arange(3000) + 0.05 * np.random.default_rng(3).normal(size=3000)
    model = ReservoirRegressor().fit(x[:999], x[1:1000])
    given = model.stream(rate=0.5).push(x[900:-1], x[901:])
    assert np.abs(given - x[901:])[100:].max() < 0.3


def test_partial_fit_follows_a_change_of_gain_as_a_new_fit_does(narma):
    train, test = narma
    model = ReservoirRegressor().fit(train.x[:1000], train.y[:1000])
    model.partial_fit(train.x[1000:], train.y[1000:] / 2, forgetting=0.998)
    assert 1 - model.score(test.x, test.y / 2) < 0.16


def test_partial_fit_with_a_direct_path_is_two_ridge_regressions_of_all_so_far(narma):
    x, y = narma[0].x, np.r_[narma[0].y[:1000], narma[0].y[1000:] / 2]
    model = ReservoirRegressor(board="ideal", ridge=1e-3, washout=60).fit(x[:1000], y[:1000])
    for steps in np.split(np.arange(1000, 3000), [1, 2, 700]):
        model.partial_fit(x[steps], y[steps])
    (z,), direct = model.scaler_.apply([x]), model.direct_
    past = np.hstack([np.roll(z, lag) for lag in range(direct.window)])[60:].astype(float)
    line = Ridge(direct.fit.strength * len(past)).fit(past, y[60:]).predict(past)
    features = np.hstack([model.states(x)[60:], past])
    rest = Ridge(1e-3 * len(past)).fit(features, y[60:] - line).predict(features)
    np.testing.assert_allclose(model.predict(x)[60:], line + rest, atol=1e-4)


def test_partial_fit_reaches_what_is_generated():
    def circle(speed):
        return np.column_stack([np.sin(speed * np.arange(1500)), np.cos(speed * np.arange(1500))])

    slow, fast = circle(0.3), circle(0.4)
    model = ReservoirRegressor(board="ideal").fit(slow[:-1], slow[1:])
    model.partial_fit(fast[:1399], fast[1:1400], forgetting=0.99)
    np.testing.assert_allclose(model.generate(fast[:1400], 20), fast[1400:1420], atol=0.1)
