"""ADC link training: centres each lane in its data eye, and aligns the lanes by bit slip."""

from collections.abc import Sequence
from dataclasses import dataclass

from luxloop.boards.vc707.bringup import chips
from luxloop.boards.vc707.bringup.commands import CardError, Command, CommandQueue
from luxloop.boards.vc707.limits import LINK_RATE
from luxloop.boards.vc707.registers import (
    ADC_LANES,
    DELAY_FIELDS,
    TAP_SECONDS,
    TAPS,
    WATCH_FIELDS,
    Op,
    pack,
    unpack,
)
from luxloop.spec.formats import ADC_BITS

_MIN_EYE_TAPS = 8  # taps
_WATCH_CYCLES = 128  # link cycles for each tap
# The toggle pattern puts 1, 0, 0, 1 on each lane. What a watch sees of it, as the odd bit and the
# even bit, tells by how many half cycles the lane is late, modulo 4.
_LATENESS = {0b01: 0, 0b11: 1, 0b10: 2, 0b00: 3}


@dataclass(frozen=True)
class Eye:
    """A lane's sampling point. ``taps`` and ``width`` are in taps, ``lateness`` in half cycles."""

    taps: int
    width: int
    lateness: int


def train(queue: CommandQueue, rate: float) -> list[Eye]:
    """Scan the input delays, set each lane, and verify the result on a ramp through every code."""
    scan = [queue.control(adc_ramp=0), *chips.adc_pattern(chips.TOGGLE)]
    for taps in range(TAPS):
        scan += [_delay((1 << ADC_LANES) - 1, taps, 0), Command(Op.WATCH, _WATCH_CYCLES, keep=True)]
    watches = [unpack(WATCH_FIELDS, result) for result in queue.run(scan)]
    bit_taps = 1 / (2 * rate * TAP_SECONDS)
    eyes = [
        find_eye([_lateness(watch, lane) for watch in watches], bit_taps)
        for lane in range(ADC_LANES)
    ]
    if narrow := [lane for lane, eye in enumerate(eyes) if eye.width < _MIN_EYE_TAPS]:
        widths = ", ".join(f"lane {lane} has {eyes[lane].width}" for lane in narrow)
        raise CardError(
            f"each lane of the ADC needs an eye of {_MIN_EYE_TAPS} taps, but {widths}: press the "
            "card fully home, and check that its clock is clean and strong enough"
        )

    slips = align_lanes([eye.lateness for eye in eyes])
    whole_ramp = round((1 << ADC_BITS) / rate * LINK_RATE) + _WATCH_CYCLES
    (result,) = queue.run(
        [
            *(_delay(1 << lane, eye.taps, slips[lane]) for lane, eye in enumerate(eyes)),
            queue.control(adc_ramp=1),
            *chips.adc_pattern(chips.RAMP),
            Command(Op.WATCH, whole_ramp, keep=True),
            *chips.adc_pattern(chips.LIVE),
        ]
    )
    if result != pack(WATCH_FIELDS, ones=1, zeros=(1 << ADC_BITS) - 2):
        raise CardError(
            "the ADC's test ramp arrives with errors, although each lane has an eye: press the "
            "card fully home, and check that its clock is steady"
        )
    return eyes


def find_eye(scan: Sequence[int | None], bit_taps: float) -> Eye:
    """Find the tap furthest from any edge. ``scan`` has each tap's lateness; None if unstable.

    The taps span only about one bit, so an eye is seldom seen whole. But edges come once a bit.
    """
    edges = [float(tap) for tap, late in enumerate(scan) if late is None]
    edges += [tap - 0.5 for tap in range(1, len(scan)) if scan[tap - 1] != scan[tap]]
    edges = [edge + bits * bit_taps for edge in edges for bits in (-1, 0, 1)] or [-0.5, TAPS - 0.5]
    best = max(range(len(scan)), key=lambda tap: min(abs(tap - edge) for edge in edges))
    if (lateness := scan[best]) is None:
        return Eye(best, 0, 0)
    width = min(edge for edge in edges if edge > best) - max(edge for edge in edges if edge < best)
    return Eye(best, round(width), lateness)


def align_lanes(lateness: Sequence[int]) -> list[int]:
    """Return the bit slips that delay all lanes by the same whole number of cycles."""
    choices = [[(target - late) % 4 for late in lateness] for target in (0, 2)]
    return min(choices, key=lambda slips: (max(slips) - min(slips), max(slips)))


def _lateness(watch: dict[str, int], lane: int) -> int | None:
    """Decode a lane's lateness from a watch of the toggle pattern; None if it was unstable."""
    ones, zeros = (watch[name] >> 2 * lane & 0b11 for name in ("ones", "zeros"))
    return _LATENESS[ones] if ones ^ zeros == 0b11 else None


def _delay(lanes: int, taps: int, slip: int) -> Command:
    """Return a command that sets the input delay and the bit slip of a mask of lanes."""
    return Command(Op.DELAY, pack(DELAY_FIELDS, lanes=lanes, taps=taps, slip=slip))
