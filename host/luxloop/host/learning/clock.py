"""Matches the clock to N nodes, so that a round trip lasts N + 1 slots.

Each node then hears its neighbour of one step ago, and the loop remembers for longest.
"""

from __future__ import annotations

import math
import warnings
from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

from sklearn.base import clone

from luxloop.driver.calibration import Calibration
from luxloop.host import defaults
from luxloop.host.learning.reservoirs import DelayReservoir
from luxloop.host.learning.setup import Setup
from luxloop.physics.bench import Bench
from luxloop.spec.build import Build
from luxloop.spec.card import FASTEST_RATE
from luxloop.spec.checks import whole_number
from luxloop.spec.errors import LimitError, LuxloopWarning

if TYPE_CHECKING:
    from luxloop.host.learning.estimator import ReservoirEstimator

Model = TypeVar("Model", bound="ReservoirEstimator")

_SLOTS = range(Build.min_samples_per_node, Build.max_samples_per_node + 1)
# In slots: how far the delay may be from N + 1 and count as matched, and how near to N is too near.
_MATCHED, _RESONANT = 0.25, 0.5


class ClockWarning(LuxloopWarning):
    """The clock is not luxloop's to set, and no slot length matches it to the nodes."""


def match_clock(model: Model, *, keep_rate: bool = False, keep_slot: bool = False) -> Model:
    """An untrained copy of ``model`` whose loop has a delay of ``nodes + 1`` slots.

    It moves the sample rate of a simulated bench, and shortens the default slot if the rate would
    pass 250 MHz. A rate that is calibrated, not nominal, or that of an open board stays. Then the
    nearest ``samples_per_node`` is taken, and a `ClockWarning` gives the frequency to set if that
    is not near enough. A loop that is closed by digital feedback alone has its delay set.

    Parameters
    ----------
    keep_rate, keep_slot : hold the sample rate or ``samples_per_node``, though it is the default.
    """
    copy: Model = clone(model)
    if "match_clock" in copy.get_params():
        copy.set_params(match_clock=False)
    setup = matched(copy.setup, keep_rate=keep_rate, keep_slot=keep_slot)
    warn_of(setup)
    copy.set_params(reservoir=setup.reservoir, bench=setup.bench, calibration=setup.calibration)
    return copy


def warn_of(setup: Setup) -> None:
    if setup.advice:
        warnings.warn(setup.advice, ClockWarning, stacklevel=3)


def matched(setup: Setup, *, keep_rate: bool = False, keep_slot: bool = False) -> Setup:
    """See `match_clock`."""
    if not (
        isinstance(setup.bench, Bench | None) and isinstance(setup.calibration, Calibration | None)
    ):
        return setup  # for the board to refuse
    reservoir, bench = setup.reservoir, setup.known_bench
    if not isinstance(reservoir, DelayReservoir) or bench is None:
        return setup
    slots = reservoir.size()[1] + 1
    slot = whole_number("samples_per_node", reservoir.samples_per_node, least=1)
    keep_slot |= slot != defaults.SAMPLES_PER_NODE or reservoir.settle is not None
    is_open = not isinstance(setup.board, str)
    if bench.loop_gain == 0 and not is_open:
        return _with_bench(setup, delay=slots * slot / bench.sample_rate)

    if keep_rate or is_open or setup.calibration or bench.sample_rate != Bench.sample_rate:
        slot = slot if keep_slot else _nearest_slot(bench, slots)
        setup = replace(setup, advice=_advice(bench, slots, slot))
    else:
        longest = _longest_slot(bench, slots)
        if longest < (slot if keep_slot else _SLOTS[0]):
            raise LimitError(_too_fast(bench, slots, slot if keep_slot else _SLOTS[0]))
        slot = min(slot, longest)
        setup = _with_bench(setup, sample_rate=slots * slot / bench.delay)
    return replace(setup, reservoir=clone(reservoir).set_params(samples_per_node=slot))


def _with_bench(setup: Setup, **changes: float) -> Setup:
    def changed(bench: Bench | None) -> Bench | None:
        return bench and replace(bench, **changes)  # type: ignore[arg-type]

    if (calibration := setup.calibration) is None:
        return replace(setup, bench=changed(setup.known_bench))
    calibration = replace(calibration, bench=changed(calibration.bench) or calibration.bench)
    return replace(setup, bench=changed(setup.bench), calibration=calibration)


def _longest_slot(bench: Bench, slots: int) -> int:
    return math.floor(FASTEST_RATE * bench.delay / slots)


def _nearest_slot(bench: Bench, slots: int) -> int:
    def miss(slot: int) -> tuple[bool, float]:
        delay = bench.delay_samples / slot
        return abs(delay - (slots - 1)) < _RESONANT, abs(delay - slots)

    return min(_SLOTS, key=miss)


def _advice(bench: Bench, slots: int, slot: int) -> str | None:
    delay = bench.delay_samples / slot
    if abs(delay - slots) <= _MATCHED:
        return None
    found = f"at {bench.sample_rate / 1e6:g} MHz the delay is {delay:.2f} slots, not {slots}"
    if bench.loop_gain == 0:
        return f"{found}: open the board with a delay of {slots * slot / bench.sample_rate:.9g} s"
    if (slot := min(slot, _longest_slot(bench, slots))) < _SLOTS[0]:
        return f"{found}; {_too_fast(bench, slots, _SLOTS[0])}"
    return (
        f"{found}: to match it, set the clock to {slots * slot / bench.delay / 1e6:.4f} MHz, for "
        f"{slot} samples a node, and calibrate a real bench again"
    )


def _too_fast(bench: Bench, slots: int, slot: int) -> str:
    return (
        f"matching {slots - 1} nodes of {slot} samples needs a clock of "
        f"{slots * slot / bench.delay / 1e6:.1f} MHz, and the converters reach "
        f"{FASTEST_RATE / 1e6:g}: use at most {_longest_slot(bench, slot) - 1} nodes a layer, "
        f"{'fewer samples a node, ' * (slot > _SLOTS[0])}"
        "or leave the clock alone (--no-match-clock, match_clock=False)"
    )
