"""The compiled kernels take short cuts. These are the plain formulas that they must equal."""

import hashlib

import numpy as np
import pytest

from luxloop.host import Bench, DelayReservoir, open_board
from luxloop.sim.twin import arithmetic, products


def signed(random, bits, shape=()):
    """Any values of this width, half of them at or beside its ends."""
    high = 1 << (bits - 1)
    ends = random.choice([-high, 1 - high, high - 2, high - 1], shape)
    return np.where(random.random(shape) < 0.5, ends, random.integers(-high, high, shape))


@pytest.mark.parametrize(("frames", "width", "nodes"), [(1, 1, 1), (5, 13, 17), (4, 255, 48)])
def test_sums_of_products_are_exact(frames, width, nodes):
    random = np.random.default_rng(width)
    operands, mask = signed(random, 16, (frames, width)), signed(random, 16, (nodes, 256))
    operands[0], mask[0] = 32767, -32768
    found = products.sum_products(operands.astype("i2"), products.tile_masks([mask])[0], nodes)
    np.testing.assert_array_equal(found, ((operands @ mask[:, :width].T).ravel() + 2**13) >> 14)


def test_the_drive_follows_its_formula():
    random = np.random.default_rng(0)
    for shift in range(32):
        totals = signed(random, 38, 500) >> random.integers(0, 38, 500)
        gain, offset = int(signed(random, 18)), int(signed(random, 16))
        exact = offset + (((((totals + 2**13) >> 14) * gain >> shift) + 1) >> 1)
        codes, clipped = arithmetic.drive(arithmetic.round_sums(totals), gain, shift, offset)
        np.testing.assert_array_equal(codes, exact.clip(-32768, 32767))
        assert clipped == np.count_nonzero(codes != exact)


def test_feedback_follows_its_formula():
    random = np.random.default_rng(0)
    for gain in (0, 0, 0, 1, -1, *signed(random, 18, 100).tolist()):
        held, heard = signed(random, 16, 300) >> random.integers(3), signed(random, 14, 301)
        (tap0, tap1), limit = signed(random, 16, 2).tolist(), int(random.choice([8191, 32767]))
        echo = (tap0 * heard[1:] + tap1 * heard[:-1] + 2**11) >> 12
        exact, dac = held + ((echo * gain + 2**15) >> 16), held.astype("i2")
        limited = arithmetic.add_feedback(dac, heard.astype("i2"), tap0, tap1, gain, limit)
        np.testing.assert_array_equal(dac, exact.clip(-limit, limit))
        assert limited == np.count_nonzero(dac != exact)


@pytest.mark.parametrize("rails", [(-8191, 8190), (-8192, 8190), (-8191, 8191)])
@pytest.mark.parametrize("slot", [5, 8])
def test_the_average_follows_its_formula(slot, rails):
    random = np.random.default_rng(slot)
    samples = signed(random, 14, (200, slot)).clip(*rails)
    samples[0], samples[1] = rails
    for settle in range(slot):
        kept, scale = samples[:, settle:], int(random.choice([10923, 16384, 131071]))
        states, clipped = arithmetic.average(samples.astype("i2").ravel(), slot, settle, scale)
        exact = (kept.sum(axis=1) * scale + 2**13) >> 14
        np.testing.assert_array_equal(states, exact.clip(-32768, 32767))
        assert clipped == np.isin(kept, [-8192, 8191]).any(axis=1).sum()


def test_the_ideal_boards_sine_holds_at_any_size():
    angles = np.random.default_rng(0).normal(size=(3000, 1)) * np.logspace(-3, 9, 3000)[:, None]
    experiment = DelayReservoir(1, 1, alpha=0, beta=1, bias=0, masks=[[[1]]]).draw(1, seed=0)
    usual, absurd = open_board("ideal").run(experiment, [angles, 1e200 * angles], seed=0)
    np.testing.assert_allclose(usual, np.sin(angles), rtol=0, atol=1e-15)
    assert np.abs(absurd).max() <= 1


@pytest.mark.parametrize(
    ("bandwidth", "expected"), [(125e6, "a32c7b7f0103"), (20e6, "a2bce8eab238")]
)
def test_a_seed_gives_the_states_that_it_always_has(bandwidth, expected):
    """Stored runs and published figures rest on this."""
    random = np.random.RandomState(0)
    masks = [random.uniform(-1, 1, (20, width)) for width in (3, 20)]
    experiment = DelayReservoir(2, 20, alpha=[0.9, 0.5], masks=masks).draw(3, seed=0)
    sequences = [random.normal(size=(frames, 3)) for frames in (30, 1, 17)]
    board = open_board("twin", Bench(bandwidth=bandwidth))
    codes = np.concatenate([*board.run_codes(experiment, sequences, seed=7)])
    assert hashlib.sha256(codes.astype("<i2").tobytes()).hexdigest()[:12] == expected
