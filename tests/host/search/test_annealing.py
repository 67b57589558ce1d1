import numpy as np
import pytest

from luxloop.host.search.methods.annealing import CoupledAnnealers

PROBES, ITERATIONS, SEEDS = 5, 1000, 20


def rastrigin(points):
    x = 5.12 * points
    return (10 + x**2 - 10 * np.cos(2 * np.pi * x)).sum(axis=-1)


def start(seed, dimensions=9):
    random = np.random.default_rng(seed)
    points = random.uniform(-1, 1, (PROBES, dimensions))
    return CoupledAnnealers(points, rastrigin(points), random), random


def coupled(seed):
    annealers, lowest, variances = start(seed)[0], np.inf, []
    for _ in range(ITERATIONS):
        probes = annealers.ask()
        annealers.tell(probes, costs := rastrigin(probes))
        lowest = min(lowest, costs.min())
        variances.append(annealers.acceptance().var())
    return lowest, variances


def uncoupled(seed, chance):
    """The same starts and steps, but each annealer goes uphill by `chance(rise, cycle)` alone."""
    (annealers, random), lowest = start(seed), np.inf
    for annealers.iteration in range(ITERATIONS):
        costs = rastrigin(probes := annealers.ask())
        rise, cycle = np.maximum(costs - annealers.costs, 0), 1 / annealers.generation_temperature
        taken = (rise == 0) | (random.random(PROBES) < chance(rise, cycle))
        annealers.points[taken], annealers.costs[taken] = probes[taken], costs[taken]
        lowest = min(lowest, costs.min())
    return lowest


def test_the_worst_annealer_is_likeliest_to_go_uphill():
    annealers = CoupledAnnealers(np.zeros((3, 1)), np.log([1.0, 2.0, 5.0]), None)
    np.testing.assert_allclose(annealers.acceptance(), [1 / 8, 2 / 8, 5 / 8])


def test_probes_stay_in_the_cube_and_small_steps_stay_near():
    annealers, _ = start(0, dimensions=1000)
    assert abs(annealers.ask()).max() <= 1
    annealers.iteration = 20 * 999
    assert np.median(abs(annealers.ask() - annealers.points)) == pytest.approx(1e-3, rel=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_the_acceptance_variance_tracks_its_target(seed):
    assert np.median(coupled(seed)[1][200:]) == pytest.approx(0.99 * 4 / 25, rel=0.01)


def test_coupling_beats_lone_annealers_unless_their_temperature_suits_the_cost():
    def alone(chance):
        return np.mean([uncoupled(seed, chance) for seed in range(SEEDS)])

    together = np.mean([coupled(seed)[0] for seed in range(SEEDS)])
    even_shares = alone(lambda rise, cycle: 1 / PROBES)
    metropolis = [
        alone(lambda rise, cycle, first=first: np.exp(-rise * np.log2(1 + cycle) / first))
        for first in (0.1, 1, 10, 100)
    ]
    assert together < even_shares / 1.5
    assert together < np.mean(metropolis)
    assert together < 1.25 * min(metropolis)
