"""What the kinds of real board share: a transport, with one of the FPGA boards behind it."""

from abc import abstractmethod
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache

from luxloop.boards.checkup import check_link, describe_gateware
from luxloop.boards.fpga import fpga_behind, fpga_named, needs_calibration
from luxloop.boards.kind import BoardKind, Checks, Request
from luxloop.boards.vc707.board import CLOCK, read_wiring
from luxloop.driver.attenuator import ManualAttenuator
from luxloop.driver.driver import Driver
from luxloop.driver.link import Link
from luxloop.spec.errors import InputError, LinkError
from luxloop.spec.messages import Transport


class ConnectedKind(BoardKind):
    """Its name is ``KIND:ADDRESS``, and then any sockets, as in ``xdma:0,adc=B,dac=-D``.

    Attributes
    ----------
    usual_fpga : the board that is expected, until one answers.
    if_silent, if_damaged : remedies for a link that brings nothing, or errors.
    """

    clock = CLOCK
    usual_fpga: str
    if_silent = "check that luxloop's bitstream is loaded"
    if_damaged: str

    @abstractmethod
    def transport_at(self, address: str) -> Callable[[], Transport]:
        """What opens the transport. A malformed address is refused at once."""

    def opener(self, name: str) -> Callable[[], Transport]:
        read_wiring(name)
        return self.transport_at(name.split(",")[0].partition(":")[2])

    def open(self, request: Request) -> Driver:
        with ExitStack() as stack:
            try:
                transport = self.opener(request.name)()
            except InputError as error:
                if request.calibration or request.uncalibrated:
                    raise
                more = f"A board that drives optics also {needs_calibration(request)}"
                raise InputError(f"{error}. {more}") from None
            stack.callback(transport.close)
            fpga = fpga_behind(link := self._link(transport, f"{request.name}: "))
            fpga.check_sockets(request)
            board = fpga.bring_up(link, request, request.attenuator or _knob_of(request.name))
            stack.pop_all()
        return board

    def checks(self, request: Request, opened: ExitStack) -> Checks:
        open_transport, fpga = self.opener(request.name), fpga_named(self.usual_fpga)
        transport = cache(open_transport)
        link = cache(lambda: self._link(transport()))

        def device() -> str:
            opened.callback(transport().close)
            return "present, and free"

        def gateware() -> str:
            nonlocal fpga
            fpga = fpga_behind(link())
            return describe_gateware(link(), fpga.describe(link()))

        yield "device", device
        yield "gateware", gateware
        yield "link", lambda: check_link(link(), self.if_damaged)
        yield from fpga.checks(link, request)

    def _link(self, transport: Transport, prefix: str = "") -> Link:
        try:
            return Link(transport)
        except LinkError as error:
            raise LinkError(f"{prefix}{error}: {self.if_silent}") from None


@cache
def _knob_of(name: str) -> ManualAttenuator:
    """One for each board, however often it is opened, so that it asks only for changes."""
    return ManualAttenuator()
