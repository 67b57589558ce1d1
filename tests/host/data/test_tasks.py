"""The built-in series follow their definitions, and the twin reaches the figures it should."""

import numpy as np
import pytest

from luxloop.host import DelayReservoir, ReservoirRegressor, evaluate_series, load_series
from luxloop.host.data.builtin import tasks
from luxloop.host.evaluation.metrics import nmse, recall, symbol_error_rate
from luxloop.spec.errors import InputError
from support import luxloop_json


@pytest.mark.parametrize(("nodes", "most"), [(50, 0.168), (200, 0.125)])
def test_narma10_on_the_twin_at_the_nominal_noise(nodes, most):
    results = [luxloop_json("train", "narma10", "--nodes", nodes, "--seed", s) for s in range(3)]
    assert np.mean([result["error"] for result in results]) <= most
    first = results[0]
    assert (first["board"], first["metric"], first["test_count"]) == ("twin", "nmse", 20_000)
    assert first["delay_slots"] == pytest.approx(nodes + 1)
    assert 100e6 <= first["sample_rate"] <= 205e6
    assert first["baseline_error"] == first["controls"]["past_inputs_and_products"] < 0.05
    assert 0.14 < first["controls"]["past_inputs"] < 0.16


def test_a_dc_coupled_loop_gets_a_bias_that_gives_the_same_operating_point():
    fabric, ideal = (
        luxloop_json("train", "narma10", "--board", b) for b in ("twin:ulx3s", "ideal")
    )
    assert fabric["error"] == pytest.approx(ideal["error"], abs=0.005)


def test_narma10_obeys_its_equation_even_where_it_was_drawn_again():
    draws = []

    class Counting(tasks.Random):
        def uniform(self, *arguments):
            draws.append(arguments)
            return super().uniform(*arguments)

    u, y = tasks.narma10(30_000, Counting(4))
    assert len(draws) > 1
    assert y.max() < 2 and u.min() >= 0 and u.max() <= 0.5
    recent = np.convolve(y, np.ones(10), "valid")[:-1]
    expected = 0.3 * y[9:-1] + 0.05 * y[9:-1] * recent + 1.5 * u[10:] * u[1:-9] + 0.1
    np.testing.assert_allclose(y[10:], expected, rtol=1e-12)


def test_mackey_glass_obeys_its_equation_and_is_forecast_at_the_horizon():
    train, _ = load_series("mackey-glass", horizon=84)
    x = train.x[:, 0]
    slope = (x[17:-4] - 8 * x[18:-3] + 8 * x[20:-1] - x[21:]) / 12
    np.testing.assert_allclose(
        slope, 0.2 * x[2:-19] / (1 + x[2:-19] ** 10) - 0.1 * x[19:-2], atol=5e-4
    )
    assert x.std() == pytest.approx(0.226, abs=0.005)
    np.testing.assert_array_equal(train.y[:-84], x[84:])
    assert len(train) == 5000 - 83


def test_the_channel_has_its_echoes_and_its_signal_to_noise_ratio():
    (u, wanted), (noisy, _) = (tasks.channel(50_000, tasks.Random(0), snr) for snr in (300, 12))
    assert 10 * np.log10(u.var() / (noisy - u).var()) == pytest.approx(12, abs=0.1)
    d = {lag: wanted[12 - lag] for lag in range(-2, 8)}  # about step 10, whose target is d[2]
    q = 0.08 * d[-2] - 0.12 * d[-1] + d[0] + 0.18 * d[1] - 0.1 * d[2] + 0.091 * d[3]
    q += -0.05 * d[4] + 0.04 * d[5] + 0.03 * d[6] + 0.01 * d[7]
    assert u[10] == pytest.approx(q + 0.036 * q**2 - 0.011 * q**3)


def test_the_metrics():
    symbols = np.array([[-3.0], [-1], [1], [3]])
    assert symbol_error_rate(symbols, np.array([[-9.0], [-0.1], [2.1], [2.1]])) == 0.25
    assert nmse(1e200 * symbols, 1e200 * (symbols + 1)) == pytest.approx(0.2)
    both = np.hstack([symbols, symbols])
    assert recall(both, np.hstack([5 - 2 * symbols, 0 * symbols])).tolist() == [1, 0]


def test_each_task_is_learned_and_stands_beside_its_strongest_rival():
    glass = luxloop_json("train", "mackey-glass")
    assert glass["baseline_error"] < 1e-5 and glass["error"] < 3e-4
    assert glass["controls"]["persistence"] == pytest.approx(0.021, rel=0.1)
    noisy, clear = (
        luxloop_json("train", "channel-equalisation", "--snr", snr, "--steps", 40_000)
        for snr in (12, 28)
    )
    assert noisy["metric"] == "ser"
    assert clear["error"] < 2e-3 < 0.05 < noisy["error"] < 0.15
    assert luxloop_json("train", "channel-equalisation")["baseline_error"] < 0.006
    memory = luxloop_json("train", "memory-capacity")
    assert memory["lags"] == 100
    assert 30 < memory["capacity"] < 50 < 99.9 < memory["baseline_capacity"]


def test_a_linear_loop_with_no_noise_recalls_about_as_many_steps_as_it_has_nodes():
    train, test = load_series("memory-capacity", lags=30)
    np.testing.assert_array_equal(train.y[7:, 6], train.x[:-7, 0])
    linear = DelayReservoir(1, 10, alpha=0.9, beta=1e-3, bias=0)
    result = evaluate_series(ReservoirRegressor(linear, board="ideal"), train, test)
    assert 9 < result.capacities[0] < 10.1


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ("narma10", {"snr": 3}, "snr has no effect with narma10"),
        ("narma10", {"steps": 10**9}, "at most 2,000,000 steps"),
        ("narma10", {"test_share": 1.0}, "between 0 and 1"),
        ("mackey-glass", {"horizon": 0}, "at least 1"),
        ("mackey-glass", {"horizon": 9000}, "too few"),
        ("channel-equalisation", {"snr": float("nan")}, "finite"),
        ("memory-capacity", {"lags": 5000}, "at most 2,000 lags"),
    ],
)
def test_options_that_make_no_sense_are_refused(task, options, message):
    with pytest.raises(InputError, match=message):
        load_series(task, **options)
