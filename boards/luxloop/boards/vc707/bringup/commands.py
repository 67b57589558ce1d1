"""Commands for the card's queue, sent in batches that each cost one round trip."""

import time
from collections.abc import Iterable
from typing import NamedTuple

from luxloop.boards.vc707 import registers
from luxloop.boards.vc707.limits import LINK_RATE
from luxloop.boards.vc707.registers import Op, SpiChip, pack, unpack
from luxloop.driver.link import Link
from luxloop.spec.errors import BoardError
from luxloop.spec.messages import Kind

_STUCK_SECONDS = 30


class CardError(BoardError):
    """The converter card could not be set up. The message says what to check."""


class Command(NamedTuple):
    op: Op
    operand: int
    keep: bool = False  # its result


def spi(
    chip: SpiChip, bits: int, *, first: bool = True, last: bool = True, keep: bool = False
) -> Command:
    fields = pack(registers.TRANSFER_FIELDS, bits=bits, first=first, last=last, chip=chip)
    return Command(Op.SPI, fields, keep)


def i2c(*octets: int, listen: bool = False) -> list[Command]:
    """One transaction. Each result is a byte as it was on the bus, then 0 if it was acknowledged.

    With ``listen``, a last byte is left to the other side.
    """
    octets += (0xFF,) * listen
    ends = [{"first": place == 0, "last": place == len(octets) - 1} for place in range(len(octets))]
    return [
        Command(Op.I2C, pack(registers.TRANSFER_FIELDS, bits=octet << 1 | 1, **end), keep=True)
        for octet, end in zip(octets, ends, strict=True)
    ]


def pause(seconds: float) -> Command:
    return Command(Op.COUNT, round(seconds * LINK_RATE))


class Queue:
    """The card's queue, on a stopped board.

    Attributes
    ----------
    state : the fields of ``card_state``, after the latest batch.
    """

    def __init__(self, link: Link) -> None:
        self._link, (self._address, _) = link, link.locate("card_command")
        self._turn = unpack(registers.COMMAND_FIELDS, link.read("card_command"))["turn"]
        self._finish(0)  # whatever another host left in it
        self._control = {name: self.state[name] for name in registers.CONTROL_FIELDS}

    def control(self, **changes: int) -> Command:
        """A command that changes some controls. Such commands must run in the order of making."""
        self._control |= changes
        return Command(Op.CONTROL, pack(registers.CONTROL_FIELDS, **self._control))

    def frame(self) -> Command:
        return self.control(dac_frame=1 - self._control["dac_frame"])

    def run(self, commands: Iterable[Command]) -> list[int]:
        """Carry the commands out, and return the results that they keep."""
        results: list[int] = []
        sent = kept = 0
        for op, operand, keep in commands:
            if sent == registers.QUEUE_DEPTH or kept + keep > registers.RESULTS:
                results += self._finish(kept, writes=sent)
                sent = kept = 0
            self._turn ^= 1
            word = pack(
                registers.COMMAND_FIELDS, op=op, operand=operand, keep=keep, turn=self._turn
            )
            self._link.send(Kind.WRITE, self._address, word.to_bytes(4, "little"))
            sent, kept = sent + 1, kept + keep
        return results + self._finish(kept, writes=sent)

    def _finish(self, kept: int, writes: int = 0) -> list[int]:
        """The results are asked for at once, and again if the queue turns out to be busy."""
        names = ["card_state", *(f"card_result{n}" for n in reversed(range(kept)))]
        deadline = time.monotonic() + _STUCK_SECONDS
        while time.monotonic() < deadline:
            for name in names:
                self._link.send(Kind.READ, self._link.locate(name)[0])
            replies = [self._link.receive().argument for _ in range(writes + len(names))]
            state, *results = replies[writes:]
            self.state, writes = unpack(registers.STATE_FIELDS, state), 0
            if not self.state["busy"]:
                return results
        raise CardError("the card's commands never finish: press the board's CPU RESET button")
