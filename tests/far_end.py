"""A simulated board behind named pipes or a pseudo-terminal, for the real transports to reach."""

import os
import select
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from threading import Event

from luxloop.boards.opening import get_kind, open_rtl
from luxloop.driver.driver import Driver
from luxloop.spec.messages import BLOCK_BYTES

_LONG, _BRIEF = 60, 0.002  # seconds


def open_transport(name):
    return get_kind(name).opener(name)()


class FarEnd:
    """The board's side of a link of this `kind`. `name` is what `--board` takes."""

    def __init__(self, kind):
        self._stack = stack = ExitStack()
        self.close = stack.close
        if kind == "xdma":
            device = f"{stack.enter_context(tempfile.TemporaryDirectory())}/xdma0"
            paths = [f"{device}_{way}_0" for way in ("h2c", "c2h")]
            for path in paths:
                os.mkfifo(path)
            ends = self._incoming, self._outgoing = [os.open(path, os.O_RDWR) for path in paths]
        else:
            ends = os.openpty()
            self._incoming = self._outgoing = ends[0]
            device = os.ttyname(ends[1])
        for end in ends:
            stack.callback(os.close, end)
        self.name = f"{kind}:{device}"

    def hear(self, count, seconds=_LONG):
        """`count` bytes from the host, or those that came before it paused for `seconds`."""
        data = b""
        while len(data) < count and select.select([self._incoming], [], [], seconds)[0]:
            data += os.read(self._incoming, count - len(data))
        return data

    def say(self, data):
        while data:
            data = data[os.write(self._outgoing, data) :]


class Through:
    """The real transport of `kind` to `rtl`, whose controls it also has.

    Simulated time passes only as the host asks for bytes, so a busy machine changes no outcome.
    """

    def __init__(self, kind, rtl):
        self._rtl, self._far, self._thread = rtl, FarEnd(kind), ThreadPoolExecutor(1)
        self._near = open_transport(self._far.name)
        self._unit = BLOCK_BYTES if kind == "xdma" else 1

    def __getattr__(self, name):
        return getattr(self._rtl, name)

    def write(self, data):
        heard = self._thread.submit(self._far.hear, len(data) + -len(data) % self._unit)
        self._near.time_out = _LONG
        self._near.write(data)
        self._rtl.write(heard.result())

    def read(self, count):
        due = self._rtl.read(count)
        self._thread.submit(self._far.say, due)
        self._near.time_out = _LONG
        data = self._near.read(len(due))
        self._near.time_out = _BRIEF
        return data + self._near.read(count - len(data))

    def close(self):
        for part in (self._near, self._far, self._rtl):
            part.close()
        self._thread.shutdown()


def open_through(kind, bench=None, **options):
    """As `open_rtl`, but through a real transport."""
    direct = open_rtl(bench, serial=kind == "serial", **options)
    rtl = direct.link.transport
    wiring = {"attenuator": rtl.plant.attenuate, "restart": rtl.restart, "watch": direct.watch}
    return Driver(Through(kind, rtl), name=kind, bench=direct.bench, **wiring)


@contextmanager
def serving(kind, write, read):
    """The name of a board that runs by itself, as a real one does. `read` must not wait long."""
    far, over = FarEnd(kind), Event()

    def serve():
        reply = b""
        while not over.is_set():
            if request := far.hear(1 << 16, 0 if reply else _BRIEF):
                write(request)
            if request or reply:
                far.say(reply := read(4096))

    with ThreadPoolExecutor(1) as thread:
        served = thread.submit(serve)
        try:
            yield far.name
        finally:
            over.set()
            served.result(_LONG)
            far.close()
