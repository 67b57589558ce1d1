"""A stand-in for Xilinx's XDMA driver in streaming mode, at the calls that reach the kernel.

Its rules are those of `XDMA/linux-kernel/xdma/cdev_sgdma.c` in Xilinx/dma_ip_drivers. Each
comment names the function there that the rule comes from.
"""

import ctypes
import errno
import io
import mmap
import os

import numpy as np

from luxloop.driver.transports import xdma

ERESTARTSYS = 512
GRANULARITY = 64  # bytes, of a descriptor's length


class KernelCrash(BaseException):
    pass


def _error(number):
    return OSError(number, os.strerror(number))


class XdmaDriver:
    """The nodes of `device`, with the transport `board` behind them.

    With `failure`, every transfer ends with that error number.
    """

    device = "/stand-in/xdma0"

    def __init__(self, board, monkeypatch, *, short_counts=False, failure=None):
        self._board, self._short_counts, self._failure = board, short_counts, failure
        self._random, self._nodes = np.random.default_rng(0), {}
        self.time_outs = self.shortened = self.largest = 0
        driver, real_open = self, os.open

        class File(io.FileIO):
            def readinto(self, buffer):
                return driver._transfer(self.fileno(), buffer, "c2h")

            def write(self, buffer):
                return driver._transfer(self.fileno(), buffer, "h2c")

            def close(self):
                if not self.closed:
                    del driver._nodes[self.fileno()]
                super().close()

        def open_node(path, flags, *rest, **more):
            if not str(path).startswith(self.device):
                return real_open(path, flags, *rest, **more)
            # char_sgdma_open
            way = path.split("_")[-2]
            if way == "c2h" and way in self._nodes.values():
                raise _error(errno.EBUSY)
            assert not flags & os.O_TRUNC, "reads would end at each `tlast`"
            # sgdma_fops has no `poll`, so a node is always ready, as the null device is.
            self._nodes[number := real_open(os.devnull, flags)] = way
            return number

        monkeypatch.setattr(os, "open", open_node)
        monkeypatch.setattr(xdma, "FileIO", File)
        for name in ("readv", "writev", "preadv", "pwritev"):
            monkeypatch.setattr(os, name, self._vectored(getattr(os, name)))

    def _vectored(self, real):
        """cdev_read_iter and cdev_write_iter queue the transfer, and async_io_handler ends it."""

        def call(number, *rest):
            if number in self._nodes:
                raise KernelCrash("`ki_complete` is null for a synchronous caller")
            return real(number, *rest)

        return call

    def _transfer(self, number, buffer, way):
        # char_sgdma_read_write
        if self._nodes[number] != way:
            raise _error(errno.EINVAL)
        # char_sgdma_map_user_buf_to_sgl pins the pages for writing, whichever way the data goes.
        if memoryview(buffer).readonly:
            raise _error(errno.EFAULT)
        # check_transfer_align. There is a descriptor for each page, so each must be whole blocks.
        address, size = ctypes.addressof(ctypes.c_char.from_buffer(buffer)), len(buffer)
        if address % mmap.PAGESIZE or size % GRANULARITY:
            raise _error(errno.EINVAL)
        if self._failure:
            raise _error(self._failure)
        # xdma_xfer_submit (libxdma.c) may count short, and reports nothing of what timed out.
        if self._short_counts:
            size = GRANULARITY * int(self._random.integers(1, size // GRANULARITY + 1))
        self.shortened += size < len(buffer)
        self.largest = max(self.largest, size)
        if way == "h2c":
            self._board.write(bytes(buffer[:size]))
        elif len(data := self._board.read(size)) == size:
            buffer[:size] = data
        else:
            self.time_outs += 1
            raise _error(ERESTARTSYS)
        return size
