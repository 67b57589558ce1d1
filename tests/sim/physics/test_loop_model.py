"""The physics, against equations and against the figures that it is built from."""

from dataclasses import replace

import numpy as np
import pytest

from luxloop.host import DelayReservoir, load_dataset, open_board
from luxloop.host.learning.inputs.scaling import Scaler
from luxloop.physics.bench import Bench
from luxloop.physics.loop import RESIDUE
from luxloop.physics.plants.modulator.loop import OpticalLoop
from luxloop.spec.errors import InputError
from support import closeness, layer_rms, random_experiment, random_sequences

PERFECT = Bench(noise=0, bandwidth=None, coupling=None, extinction=None)


def paper_equations(u, mask, alpha, beta):
    x = np.zeros((len(u) + 2, len(mask)))  # with two frames of rest in front
    for n, frame in enumerate(u, start=1):
        x[n + 1, 1:] = np.sin(alpha * x[n, :-1] + beta * (mask @ frame)[1:])
        x[n + 1, 0] = np.sin(alpha * x[n - 1, -1] + beta * (mask @ frame)[0])
    return x[2:]


def deep_paper_equations(u, experiment):
    layers = [u]
    for mask, beta in zip(experiment.masks, experiment.betas, strict=True):
        layers.append(paper_equations(layers[-1], mask, experiment.alpha, beta))
    return np.hstack(layers[1:])


def with_delay(bench, samples):
    return replace(bench, delay=samples / bench.sample_rate)


def respond(bench, radians, alpha=0.0):
    return OpticalLoop(bench, alpha=alpha).respond(radians * bench.dac_codes_per_radian)


@pytest.mark.parametrize(("nodes", "slot", "alpha"), [(50, 8, 0.9), (7, 4, -0.5), (200, 8, 0.6)])
def test_a_perfect_bench_reproduces_the_papers_equations(nodes, slot, alpha):
    random = np.random.default_rng(nodes)
    u, mask = random.normal(size=(30, 12)), random.uniform(-1, 1, (nodes, 12))
    drive = np.repeat(0.7 * (u @ mask.T).ravel(), slot)
    light = respond(with_delay(PERFECT, (nodes + 1) * slot), drive, alpha)
    states = light.reshape(30, nodes, slot).mean(axis=2)
    np.testing.assert_allclose(states, paper_equations(u, mask, alpha, 0.7), atol=5e-6)


@pytest.mark.parametrize(("board", "tolerance"), [("ideal", 1e-12), ("twin", 5e-3)])
def test_boards_reproduce_the_deep_equations(board, tolerance):
    random = np.random.default_rng(1)
    experiment = random_experiment(random, inputs=5, layers=3, nodes=20, bias=0.0, alpha=0.6)
    sequences = random_sequences(random, 5, [12, 9])
    bench = None if board == "ideal" else with_delay(PERFECT, 21 * 8)
    states = open_board(board, bench).run(experiment, sequences, seed=0)
    for found, u in zip(states, sequences, strict=True):
        np.testing.assert_allclose(found, deep_paper_equations(u, experiment), atol=tolerance)


def test_ideal_with_a_bench_follows_its_fractional_delay():
    experiment = random_experiment(
        np.random.default_rng(0), inputs=1, layers=1, nodes=1, alpha=0.5, bias=0.0
    )
    pulse = np.zeros((206, 1))
    pulse[0] = 1e-4
    (states,) = open_board("ideal", Bench()).run(experiment, [pulse], seed=0)
    np.testing.assert_allclose(states[202:, 0] / states[0], [0, 0.26875, 0.23125, 0], atol=1e-6)


def test_an_echo_comes_back_after_the_fractional_delay():
    pulse = np.zeros(2000)
    pulse[0] = 0.01
    echo = respond(PERFECT, pulse, alpha=0.5)[1620:1640]
    assert echo.sum() == pytest.approx(0.005, rel=1e-3)
    assert np.average(np.arange(1620, 1640), weights=echo) == pytest.approx(1627.7, abs=0.01)


def test_the_result_does_not_depend_on_block_size():
    random = np.random.default_rng(0)
    dac = random.integers(-32768, 32768, 40_000).astype(np.int16)
    bench = Bench(drift=5e3, phase=0.3)
    whole = OpticalLoop(bench, alpha=0.9, seed=4).respond(dac)
    loop = OpticalLoop(bench, alpha=0.9, seed=4)
    cuts = np.concatenate([np.arange(1, 600), np.sort(random.integers(600, len(dac), 200))])
    np.testing.assert_array_equal(np.concatenate([*map(loop.respond, np.split(dac, cuts))]), whole)


def test_noise_is_white_of_the_nominal_size_and_follows_the_seed():
    silence = np.zeros(600_000, np.int16)
    first, second = (OpticalLoop(Bench(), seed=seed).step(silence) / 4096 for seed in (0, 1))
    assert first.reshape(-1, 6).mean(axis=1).std() == pytest.approx(0.002, rel=0.02)
    for other in (second, np.roll(first, 1), np.roll(first, 512), np.roll(first, 1 << 16)):
        assert abs(np.corrcoef(first, other)[0, 1]) < 0.01


def test_v_pi_phase_and_extinction():
    bench = replace(PERFECT, v_pi=3.0, dac_full_scale=12.0, phase=0.25, extinction=10.0)
    codes = np.arange(-32768, 32768, 97)
    expected = 0.9 / 1.1 * np.sin(0.25 + np.pi * (codes / 32768 * 12) / 3)
    np.testing.assert_allclose(OpticalLoop(bench).respond(codes), expected, atol=3e-6)
    assert 32767 / Bench().dac_codes_per_radian > 2 * np.pi


@pytest.mark.parametrize(("name", "corner"), [("coupling", 100e3), ("bandwidth", 2e6)])
def test_each_filter_halves_the_power_at_its_corner(name, corner):
    tone = 0.01 * np.sin(2 * np.pi * corner * np.arange(41_000) / 205e6)
    light = respond(replace(PERFECT, **{name: corner}), tone)[20_500:]
    assert light.var() / tone.var() == pytest.approx(0.5, abs=0.01)


def test_drift_turns_the_phase():
    light = respond(replace(PERFECT, drift=100.0), np.zeros(205_000))
    assert light[-1] == pytest.approx(np.sin(0.1), abs=3e-4)


def test_the_adc_rounds_and_clips():
    bench = replace(PERFECT, adc_full_scale=0.5)
    dac = np.array([0, 1000, -1000, 5000, -5000], np.int16)
    middle = round(np.sin(1000 / bench.dac_codes_per_radian) * 16384)
    assert OpticalLoop(bench).step(dac).tolist() == [0, middle, -middle, 8191, -8192]


@pytest.mark.parametrize("alpha", [0.0, 0.1, 0.3, 0.95, -0.3, -0.95])
@pytest.mark.parametrize("coupling", [None, 5e3, 100e3])
def test_the_gap_empties_the_loop(alpha, coupling):
    bench = replace(Bench(), noise=0, coupling=coupling)
    gap = int(bench.emptying_time(alpha) * bench.sample_rate)
    steps = np.random.default_rng(0).uniform(-0.5, 1.5, 4000)
    light = respond(bench, np.concatenate([np.repeat(steps, 8), np.zeros(gap + 4000)]), alpha)
    assert np.abs(light[-4000:]).max() < RESIDUE


@pytest.mark.parametrize(
    ("data", "step", "nodes", "alpha"),
    [("vowels", 9, 50, 0.3), ("vowels", 9, 50, 0.95), ("digits", 90, 100, 0.9)],
)
@pytest.mark.parametrize("gap", [None, 0])
def test_shuffled_sequences_keep_their_states_unless_the_gap_is_zero(
    request, data, step, nodes, alpha, gap
):
    if data == "digits":
        request.getfixturevalue("fsdd")
    train, _ = load_dataset(data)
    sequences = Scaler.fit(train.x).apply(train.x[::step])
    experiment = DelayReservoir(6, nodes, alpha=alpha, gap=gap).draw(train.x[0].shape[1], seed=0)
    order = np.random.default_rng(0).permutation(len(sequences))
    quiet = open_board("twin", Bench(noise=0))
    reference = list(quiet.run(experiment, sequences, seed=0))
    shuffled = list(quiet.run(experiment, [sequences[index] for index in order], seed=0))
    restored = [shuffled[index] for index in np.argsort(order)]
    noisy = list(open_board("twin").run(experiment, sequences, seed=0))
    for frames in (slice(None), slice(1)):
        parts = ([states[frames] for states in each] for each in (reference, restored, noisy))
        assert (closeness(*parts, layers=6) < 0.2) == (gap is None)


def test_a_run_from_a_later_layer_continues_the_whole_run():
    random = np.random.default_rng(0)
    experiment = random_experiment(random, inputs=4, layers=3, nodes=30)
    sequences = random_sequences(random, 4, [8, 11])
    for board in (open_board("twin", Bench(noise=0)), open_board("ideal")):
        whole = list(board.run(experiment, sequences, seed=0))
        rest = list(board.run(experiment, [s[:, :30] for s in whole], seed=0, first_layer=1))
        assert layer_rms([s[:, 30:] for s in whole], rest, layers=2).max() < 3e-4


@pytest.mark.parametrize(
    "values", [{"delay": 7.94}, {"noise": -1}, {"latency": 0}, {"coupling": 0}, {"v_pi": np.nan}]
)
def test_an_impossible_bench_is_refused(values):
    with pytest.raises(InputError, match=next(iter(values))):
        Bench(**values)
