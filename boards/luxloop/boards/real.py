"""Opens real boards: ``xdma:N`` and ``serial:PORT``."""

import re
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, partial
from typing import Any

from luxloop.boards.vc707.bringup import Wiring, match_latency, set_up_card
from luxloop.driver.attenuator import Attenuator, ManualAttenuator, no_attenuator
from luxloop.driver.driver import Driver
from luxloop.physics.bench import Bench
from luxloop.physics.digital_loop import fabric_bench
from luxloop.spec.build import Converters
from luxloop.spec.errors import InputError, LinkError
from luxloop.spec.messages import Transport
from luxloop.spec.serial import BAUD

REAL = ("xdma:", "serial:")

_BAUDS = range(9600, 12_000_001)


def parse_name(name: str) -> tuple[Callable[[], Transport], Wiring]:
    """What opens the board's transport, and the card's sockets: ``xdma:0,adc=B,dac=-D``."""
    device, *sockets = name.split(",")
    chosen: dict[str, Any] = {}
    for socket in sockets:
        match = re.fullmatch(r"(adc|dac)=(-?)(.*)", socket.strip())
        if match is None or match[1] in chosen:
            raise InputError(f"{name}: choose each socket once, as in {device},adc=B,dac=-D")
        chosen |= {match[1]: match[3].upper(), f"invert_{match[1]}": bool(match[2])}
    return _opener(device), Wiring(**chosen)


def open_transport(name: str) -> Transport:
    return parse_name(name)[0]()


def _opener(name: str) -> Callable[[], Transport]:
    kind, _, place = name.partition(":")
    if kind == "xdma":
        from luxloop.driver.transports.xdma import Xdma

        if not re.fullmatch(r"[0-9]+|.*/.+", place):
            raise InputError(f"{name}: give the card's number, as in xdma:0")
        return partial(Xdma, place if "/" in place else f"/dev/xdma{place}")

    from luxloop.driver.transports.uart import Uart

    match = re.fullmatch(r"([^@]+)(?:@([0-9]{1,9}))?", place)
    if match is None or (baud := int(match[2] or BAUD)) not in _BAUDS:
        raise InputError(
            f"{name}: give a port and any baud rate, like serial:/dev/ttyUSB0 or serial:COM3@115200"
        )
    return partial(Uart, match[1], baud)


def open_real(
    name: str,
    bench: Bench | None,
    known: Bench | None,
    *,
    uncalibrated: bool,
    attenuator: Attenuator | None,
) -> Driver:
    """``known`` is what a calibration measured. `open_board` explains the rest."""
    needed = known is None and not uncalibrated
    make_one = f"needs a calibration: make one with `luxloop calibrate --board {name}`"
    if needed and name.startswith("xdma:"):
        raise InputError(f"{name} is a real board, and {make_one}")
    with ExitStack() as stack:
        try:
            transport = open_transport(name)
        except InputError as error:
            if needed:
                raise InputError(f"{error}. A board that drives optics also {make_one}") from None
            raise
        stack.callback(transport.close)
        try:
            board = Driver(
                transport,
                name=name,
                bench=as_known(bench, known),
                attenuator=attenuator or _knob_of(name),
            )
        except LinkError as error:
            raise LinkError(f"{name}: {error}: {silence_remedy(name)}") from None
        converters, wiring = board.link.build.converters, parse_name(name)[1]
        if converters != Converters.FMC151 and wiring != Wiring():
            raise InputError(f"{name}: this board has no converter card, and so no sockets")
        if converters == Converters.FABRIC:
            board = fabric_driver(transport, name, bench, known)
        elif needed:
            raise InputError(f"{name} is a real board, and {make_one}")
        elif converters == Converters.FMC151:
            rate = set_up_card(board.link, wanted_rate(bench, known), wiring)
            board.bench = replace(board.bench, sample_rate=rate)
            match_latency(board.link, board.bench if known else None)
        stack.pop_all()
    return board


def silence_remedy(name: str) -> str:
    remedy = "check that luxloop's bitstream is loaded"
    return remedy + (", and was built for this baud rate" if name.startswith("serial:") else "")


def wanted_rate(bench: Bench | None, known: Bench | None) -> float | None:
    """None, for the bitstream's own rate, unless a calibration or the user names another."""
    if known is not None:
        return known.sample_rate
    return None if bench is None or bench.sample_rate == Bench().sample_rate else bench.sample_rate


def fabric_driver(
    transport: Transport, name: str, bench: Bench | None, known: Bench | None
) -> Driver:
    """The driver of a board whose loop is in the fabric, real or simulated. It cannot drift."""
    if known is not None:
        raise InputError(
            f"the loop of {name} is in the fabric, and takes no calibration: a model that was "
            "trained with one is for an optical loop, so train another on twin:ulx3s"
        )
    return Driver(
        transport, name=name, bench=fabric_bench(bench), attenuator=no_attenuator, watch=False
    )


def as_known(bench: Bench | None, known: Bench | None) -> Bench:
    """What the driver works by: a calibration's values, within any lower DAC limit."""
    bench = bench or known or Bench()
    known = known or bench
    if known.sample_rate != bench.sample_rate:
        raise InputError(
            f"the calibration was made at {known.sample_rate:g} Hz, not {bench.sample_rate:g} Hz"
        )
    return replace(known, dac_limit=min(known.dac_limit, bench.dac_limit))


@cache
def _knob_of(name: str) -> ManualAttenuator:
    """One for each board, however often it is opened, so that it asks only for changes."""
    return ManualAttenuator()
