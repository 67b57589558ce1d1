"""Sequences that the gateware takes in several passes, against one unbroken pass."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

from luxloop.boards.opening import open_board, open_rtl, open_twin
from luxloop.driver import passes
from luxloop.driver.clipping import ClippingWarning
from luxloop.driver.program import compile_program
from luxloop.host import CellularReservoir, DelayReservoir, ReservoirClassifier
from luxloop.physics.bench import Bench
from luxloop.physics.experiment import DelayExperiment
from luxloop.spec.errors import TooLongError
from luxloop.spec.formats import VALUES_PER_WORD
from support import QUICK_BENCH, closeness, random_experiment, random_readout, random_sequences


def matched(nodes, **values):
    return Bench(sample_rate=(nodes + 1) * 8 / Bench.delay, **values)


def unbroken(board, experiment, sequences, first_layer=0):
    """The twin's core has no limit on a pass. Only its buffers and messages do, so avoid them."""
    program = compile_program(experiment, board.bench, board.link.build)
    # A job that is under way has set the core up.
    job = board.run(experiment, [sequences[0][:1]] * 3, seed=0, first_layer=first_layer)
    next(job)
    core, states = board.link.transport._core, []
    for frames in sequences:
        codes, _ = program.encode(frames, first_layer)
        padded = np.pad(codes, ((0, 0), (0, -codes.shape[1] % VALUES_PER_WORD)))
        states.append(program.decode(np.hstack(list(core.run(padded, first_layer)[1]))))
    return states


def distance(bench, reservoir, lengths, first_layer=0, watch=False):
    experiment = reservoir.draw(1, seed=0)
    width = experiment.masks[first_layer].shape[1]
    sequences = random_sequences(np.random.default_rng(0), width, lengths)
    sequences = [frames / np.sqrt(width) for frames in sequences]
    board = open_twin(quiet := replace(bench, noise=0.0))
    board.watch = watch
    assert max(map(len, sequences)) > passes.longest(experiment, board.link.build, 0)
    cut = list(board.run(experiment, sequences, seed=0, first_layer=first_layer))
    assert list(map(len, cut)) == lengths
    whole, noisy = (
        unbroken(open_twin(each), experiment, sequences, first_layer) for each in (quiet, bench)
    )
    return closeness(whole, cut, noisy, experiment.layers - first_layer)


def test_a_hundred_thousand_steps_are_close_to_an_unbroken_run():
    assert distance(matched(50), DelayReservoir.for_series("narma10"), [100_000]) < 0.2


CASES = {
    "wide": (matched(200), DelayReservoir(1, 200, alpha=0.95, beta=0.05, bias=0), [769, 5, 2000]),
    "deep": (Bench(), DelayReservoir(6, 100), [256, 257, 1000]),
    "deep and slow": (matched(50), DelayReservoir(6, 50, alpha=0.9, beta=0.05, bias=0), [1500]),
    "layer by layer": (Bench(), DelayReservoir(6, 50, alpha=0.9, beta=0.1), [1500, 9]),
    "an alpha each": (Bench(), DelayReservoir(3, 100, alpha=[0.3, 0.9, -0.5], beta=0.1), [1200]),
    "low corner": (Bench(coupling=2e3), DelayReservoir(2, 100, alpha=-0.5), [2000]),
    "no gap": (matched(50), DelayReservoir(1, 50, alpha=0.8, gap=0), [5000]),
}


@pytest.mark.parametrize("case", CASES)
def test_passes_are_close_to_an_unbroken_run(case):
    assert distance(*CASES[case]) < 0.2


@pytest.mark.parametrize("case", ["wide", "deep and slow", "low corner"])
def test_a_twentieth_of_the_washout_would_not_do(case, monkeypatch):
    washout = DelayExperiment.washout
    monkeypatch.setattr(DelayExperiment, "washout", lambda *arguments: washout(*arguments) // 20)
    assert distance(*CASES[case]) > 0.2


@pytest.mark.parametrize("alpha", [0.3, 0.9])
def test_from_a_later_layer(alpha):
    assert distance(Bench(), DelayReservoir(4, 100, alpha=alpha, beta=0.1), [1100], 1) < 0.2


def test_on_a_bench_that_is_probed_between_passes():
    assert distance(matched(50), DelayReservoir.for_series(), [12_000], watch=True) < 0.2


def test_a_loop_that_only_digital_feedback_closes():
    """It has no noise, so the bound is a fifth of what the nominal noise causes in one node."""
    bench, experiment = matched(50), DelayReservoir.for_series("narma10").draw(1, seed=0)
    sequences = random_sequences(np.random.default_rng(0), 1, [3000])
    (cut,) = open_board("twin:ulx3s", bench).run(experiment, sequences, seed=0)
    (whole,) = unbroken(open_board("twin:ulx3s", bench), experiment, sequences)
    assert np.std(cut - whole) < Bench.noise / 5


def test_the_verilog_gives_the_twins_words():
    random = np.random.default_rng(0)
    experiment = random_experiment(
        random, inputs=2, layers=2, nodes=5, samples_per_node=4, settle=1
    )
    sequences = random_sequences(random, 2, [2500, 3])
    twin, rtl = (
        np.concatenate(list(board(QUICK_BENCH).run_codes(experiment, sequences, seed=1)))
        for board in (open_twin, open_rtl)
    )
    assert twin.shape == (2503, 10)
    np.testing.assert_array_equal(twin, rtl)


def test_cells_that_forget_give_the_unbroken_states():
    experiment = CellularReservoir(array="fabric").draw(2, seed=0)
    sequences = random_sequences(np.random.default_rng(0), 2, [5000])
    (cut,) = open_twin().run(experiment, sequences, seed=0)
    np.testing.assert_array_equal(cut, unbroken(open_twin(), experiment, sequences)[0])


@pytest.mark.parametrize(
    ("reservoir", "message"),
    [
        (CellularReservoir(template=(0, 0.1, 1.1)), "may never forget"),
        (CellularReservoir(template=(0, 0, 0.992), array="fabric", rows=20), "frames to forget"),
        (DelayReservoir(1, 50, alpha=0.99), "frames to forget: lower alpha"),
        (DelayReservoir(2, 50, alpha=0.99), "frames to forget: lower alpha"),
    ],
)
def test_a_memory_that_outlasts_a_pass_is_refused(reservoir, message):
    sequences = [np.ones((3, 1)), np.ones((3000, 1))]
    with pytest.raises(TooLongError, match=f"sequence 1 has 3,000 frames.*{message}") as refusal:
        open_twin().check(reservoir.draw(1, seed=0), sequences)
    assert str(pickle.loads(pickle.dumps(refusal.value))) == str(refusal.value)


def test_clipping_in_passes_reaches_the_user():
    experiment = DelayReservoir(1, 10, beta=1e-3).draw(1, seed=0)
    with pytest.warns(ClippingWarning, match="input values were clipped"):
        list(open_twin().run(experiment, [np.full((3000, 1), 100.0)], seed=0))


def test_long_recordings_are_classified_on_the_host_since_the_fpga_cannot_join_passes():
    random = np.random.default_rng(0)
    x = [size * random.normal(size=(n, 1)) for n in (900, 2100, 4500) for size in (0.2, 1)]
    model = ReservoirClassifier(DelayReservoir(2, 10, beta=1), bench=QUICK_BENCH).fit(x, [0, 1] * 3)
    assert model.predict(x[::-1]).tolist() == [1, 0] * 3
    readout = random_readout(random, model.experiment_, "MEAN", 2)
    with pytest.raises(TooLongError, match="cannot join passes"):
        open_twin().classify(model.experiment_, readout, x, seed=0)
