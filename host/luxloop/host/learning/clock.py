"""Matches the clock to N nodes, so that a round trip lasts N + 1 slots.

Each node is then fed by its neighbour of one step ago, and the loop remembers for longest.
"""

import math
import warnings
from dataclasses import replace
from typing import Any, TypeVar

from sklearn.base import clone

from luxloop.driver.board import ClockRange
from luxloop.host import defaults
from luxloop.host.learning.setup import Setup
from luxloop.physics.bench import Bench
from luxloop.spec.build import Build
from luxloop.spec.checks import whole_number
from luxloop.spec.errors import LimitError, LuxloopWarning
from luxloop.spec.formats import SHORTEST_FEEDBACK

Model = TypeVar("Model", bound=Any)

_SLOTS = range(Build.min_samples_per_node, Build.max_samples_per_node + 1)
# In slots: how far the delay may be from N + 1 and count as matched, and how near to N is too near.
_MATCHED, _RESONANT = 0.25, 0.5
# Of its rate: how far down the clock of a bench that is on no board's clock is taken to go.
_TRIM = 0.8


class ClockWarning(LuxloopWarning):
    """The clock does not match the nodes, or matches them only in a way that the user must know."""


def match_clock(model: Model, *, keep_rate: bool = False, keep_slot: bool = False) -> Model:
    """An untrained copy of ``model`` whose loop has a delay of ``nodes + 1`` slots.

    It takes the longest slot that the board's clock allows, and trims the sample rate of a
    simulated bench to suit. A rate that is calibrated, not nominal, or that of an open board stays.
    Then the nearest ``samples_per_node`` is taken, and a `ClockWarning` gives the frequency to set
    if that is not near enough. A loop that is closed by digital feedback alone has its delay set.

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
    reservoir: Any = setup.reservoir
    bench = setup.known_bench
    if bench is None or not hasattr(reservoir, "samples_per_node"):
        return setup
    slots, given = reservoir.size()[1] + 1, reservoir.samples_per_node
    usual = bench.plant.series_defaults.get("samples_per_node", defaults.SAMPLES_PER_NODE)
    slot = whole_number("samples_per_node", usual if given is None else given, least=1)
    keep_slot |= slot not in (usual, defaults.SAMPLES_PER_NODE) or reservoir.settle is not None
    clock, is_open = _clock(setup, bench), not isinstance(setup.board, str)
    keep_rate |= is_open or bool(setup.calibration)
    keep_rate |= bench.sample_rate != bench.nominal("sample_rate")

    if not bench.plant.knows_delay(bench):
        return setup
    if bench.loop_gain == 0 and not is_open:
        setup, slot = _with_digital_delay(setup, bench, slots, slot, keep_slot)
    elif keep_rate:
        slot = slot if keep_slot else _nearest_slot(bench, slots)
        setup = replace(setup, advice=_advice(bench, clock, slots, slot, keep_slot))
    else:
        slot = slot if keep_slot else _best_slot(bench, clock, slots)
        rate = slots * slot / bench.delay
        if rate > (clock.ceiling if keep_slot else clock.fastest):
            raise LimitError(_too_short(bench, clock, slots, slot))
        if rate < clock.slowest and not keep_slot and bench.plant.sums_feedback:
            setup, slot = _with_digital_delay(setup, bench, slots, int(usual), keep_slot)
            setup = replace(setup, advice=f"{_too_long(clock, slots)}: the digital delay is used")
        else:
            setup = _with_bench(setup, sample_rate=rate)
    return replace(setup, reservoir=clone(reservoir).set_params(samples_per_node=slot))


def _clock(setup: Setup, bench: Bench) -> ClockRange:
    """The board's, unless the bench is one that no build of the board could drive."""
    clock, rate = setup.capabilities.clock, bench.sample_rate
    if clock is None:
        return ClockRange(0.0, rate, math.inf)
    if rate > clock.ceiling:
        return ClockRange(_TRIM * rate, rate, math.inf)
    return clock._replace(fastest=max(clock.fastest, rate))


def _with_digital_delay(
    setup: Setup, bench: Bench, slots: int, slot: int, keep_slot: bool
) -> tuple[Setup, int]:
    """The FPGA's delay line has a shortest and a longest length, which may move the slot."""
    if not keep_slot:
        least = math.ceil((bench.latency + SHORTEST_FEEDBACK) / slots)
        slot = max(min(slot, (bench.latency + Build().longest_feedback) // slots), least, _SLOTS[0])
    return _with_bench(setup, delay=slots * slot / bench.sample_rate, loop_gain=0.0), slot


def _with_bench(setup: Setup, **changes: float) -> Setup:
    def changed(bench: Bench | None) -> Bench | None:
        return bench and replace(bench, **changes)  # type: ignore[arg-type]

    if (calibration := setup.calibration) is None:
        return replace(setup, bench=changed(setup.known_bench))
    calibration = replace(calibration, bench=changed(calibration.bench) or calibration.bench)
    return replace(setup, bench=changed(setup.bench), calibration=calibration)


def _best_slot(bench: Bench, clock: ClockRange, slots: int) -> int:
    """The slot whose matched rate is nearest to the clock's fastest, from below if there is one."""
    return min(max(math.floor(clock.fastest * bench.delay / slots), _SLOTS[0]), _SLOTS[-1])


def _nearest_slot(bench: Bench, slots: int) -> int:
    def miss(slot: int) -> tuple[bool, float]:
        delay = bench.delay_samples / slot
        return abs(delay - (slots - 1)) < _RESONANT, abs(delay - slots)

    return min(_SLOTS, key=miss)


def _advice(bench: Bench, clock: ClockRange, slots: int, slot: int, keep_slot: bool) -> str | None:
    delay = bench.delay_samples / slot
    if abs(delay - slots) <= _MATCHED:
        return None
    found = f"at {_hertz(bench.sample_rate)} the delay is {delay:.2f} slots, not {slots}"
    if bench.loop_gain == 0:
        return f"{found}: open the board with a delay of {slots * slot / bench.sample_rate:.9g} s"
    # A clock that the board runs as it is should stay in that range. Any other moves least.
    best = _best_slot(bench, clock, slots)
    slot = min(slot, best) if keep_slot or bench.sample_rate < clock.slowest else best
    if (rate := slots * slot / bench.delay) > clock.fastest:
        return f"{found}; {_too_short(bench, clock, slots, slot)}"
    if rate < clock.slowest <= bench.sample_rate and not keep_slot:
        return f"{found}; {_too_long(clock, slots)}: use more nodes{_digital_offer(bench)}"
    return (
        f"{found}: to match it, set the clock to {_hertz(rate, '.4f')}, for "
        f"{slot} samples a node, and calibrate a real bench again"
    )


def _too_long(clock: ClockRange, slots: int) -> str:
    return f"the fibre is too long to match {slots - 1} nodes at {_hertz(clock.slowest)} or more"


def _too_short(bench: Bench, clock: ClockRange, slots: int, slot: int) -> str:
    return (
        f"matching {slots - 1} nodes of {slot} samples needs a clock of "
        f"{_hertz(slots * slot / bench.delay, '.1f')}, and this one reaches "
        f"{_hertz(clock.fastest)}: use at most "
        f"{math.floor(clock.fastest * bench.delay / slot) - 1} nodes a layer"
        f"{', fewer samples a node' * (slot > _SLOTS[0])}{_digital_offer(bench)}, "
        "or leave the clock alone (--no-match-clock, match_clock=False)"
    )


def _digital_offer(bench: Bench) -> str:
    return ", or the digital delay (--digital-delay, loop_gain=0)" * bench.plant.sums_feedback


def _hertz(rate: float, form: str = "g") -> str:
    unit, name = (1e9, "GHz") if rate >= 1e9 else (1e6, "MHz") if rate >= 1e6 else (1e3, "kHz")
    return f"{rate / unit:{form}} {name}"
