"""A transport to a Verilated design that is reached through its UART pins alone."""

import ctypes
import weakref
from collections.abc import Sequence
from ctypes import c_char_p, c_double, c_int64, c_size_t, c_void_p
from pathlib import Path

from luxloop.sim.rtl.library import SIMULATED_BIT_CYCLES, shared_library, standalone_verilog
from luxloop.spec.build import Build
from luxloop.spec.errors import BoardError

_WATCHDOG_BITS = 5000


class UartPins:
    """Simulates ``sources``, which hold a module ``luxloop`` with the ports of `Standalone`.

    A bit from the host lasts ``bit_cycles`` of its clock. Time passes only within `read`.
    """

    def __init__(self, sources: Sequence[Path], bit_cycles: float) -> None:
        self.watchdog = round(_WATCHDOG_BITS * bit_cycles)
        self._library = library = ctypes.CDLL(str(shared_library(sources, "pins.cpp")))
        library.board_open.argtypes, library.board_open.restype = [c_double], c_void_p
        library.board_close.argtypes = library.board_cycles.argtypes = [c_void_p]
        library.board_write.argtypes = [c_void_p, c_char_p, c_size_t]
        library.board_read.argtypes = [c_void_p, c_char_p, c_size_t, c_int64]
        library.board_read.restype = library.board_cycles.restype = c_int64
        self._board = library.board_open(bit_cycles)
        self._finalizer = weakref.finalize(self, library.board_close, self._board)

    @property
    def cycles(self) -> int:
        return int(self._library.board_cycles(self._handle))

    def write(self, data: bytes) -> None:
        self._library.board_write(self._handle, data, len(data))

    def read(self, count: int) -> bytes:
        data = ctypes.create_string_buffer(count)
        received = self._library.board_read(self._handle, data, count, self.watchdog)
        return data.raw[:received]

    def close(self) -> None:
        self._finalizer()

    @property
    def _handle(self) -> int:
        if not self._finalizer.alive:
            raise BoardError("the rtl board is closed")
        return int(self._board)


def simulated_standalone(build: Build) -> UartPins:
    """Return a transport to a simulated `Standalone`, at its UART's highest baud rate."""
    return UartPins([standalone_verilog(build)], SIMULATED_BIT_CYCLES)
