"""An FPGA board that runs luxloop's gateware, whichever transport reaches it."""

from collections.abc import Callable, Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

from luxloop.boards.checkup import check_light
from luxloop.boards.kind import Checks, Request
from luxloop.driver.attenuator import Attenuator
from luxloop.driver.driver import Driver
from luxloop.driver.link import Link
from luxloop.spec.build import Converters
from luxloop.spec.errors import InputError

# Each is imported when it is first needed.
FPGAS = {
    "vc707": "luxloop.boards.vc707.board:Vc707",
    "ulx3s": "luxloop.boards.ulx3s.board:Ulx3s",
}


class Built(NamedTuple):
    """The result of a build: values for JSON, and lines to print."""

    report: dict[str, Any]
    lines: list[str]


class Fpga:
    """By itself, this is gateware whose converters need no bring-up, as under Verilator.

    Attributes
    ----------
    converters : what its bitstream reports, by which the host knows it.
    build_options : the options of ``luxloop build`` that it takes.
    twin, rtl, simulation : the names of the boards that simulate it, and a few words on how.
    """

    converters = Converters.SIMULATED
    build_options: tuple[str, ...] = ()
    twin, rtl, simulation = "twin", "rtl", "noise on"

    def describe(self, link: Link) -> str:
        return "simulated converters"

    def check_sockets(self, request: Request) -> None:
        if "," in request.name:
            raise InputError(f"{request.name}: this board has no converter card, and so no sockets")

    def bring_up(self, link: Link, request: Request, attenuator: Attenuator) -> Driver:
        """A driver for the real board. Its DAC stays silent until its limit is known."""
        if request.calibration is None and not request.uncalibrated:
            raise InputError(f"{request.name} is a real board, and {needs_calibration(request)}")
        bench = request.known_bench
        return Driver(
            link.transport,
            name=request.name,
            bench=bench,
            attenuator=attenuator,
            needs_dac_limit=request.calibration is None and not bench.is_stated("dac_limit"),
        )

    def checks(self, link: Callable[[], Link], request: Request) -> Checks:
        """What ``doctor`` runs once the link is known to be sound."""
        yield "light", lambda: check_light(link(), request, is_real=True)

    def build(self, folder: Path, status: Callable[[str], None], **options: Any) -> Built:
        """Build its gateware, and tell ``status`` of each long step."""
        raise NotImplementedError


def fpga_named(name: str) -> Fpga:
    if name not in FPGAS:
        raise InputError(f"there is no FPGA board {name!r}: choose {' or '.join(FPGAS)}")
    return resolve_name(FPGAS[name])()  # type: ignore[no-any-return]


def fpga_behind(link: Link) -> Fpga:
    known = (each for each in map(fpga_named, FPGAS) if each.converters == link.build.converters)
    return next(known, Fpga())


def needs_calibration(request: Request) -> str:
    return f"needs a calibration: make one with `luxloop calibrate --board {request.name}`"


def named_resources(resources: Mapping[str, tuple[int, int]]) -> dict[str, dict[str, int]]:
    return {name: {"used": used, "of": total} for name, (used, total) in resources.items()}
