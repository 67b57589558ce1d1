"""The decoder of the register map."""

from typing import Any

from amaranth import Module
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from luxloop.spec.build import Build
from luxloop.spec.registers import REGISTER_BITS, REGISTERS, Access, constants


def register_signals(build: Build, access: Access) -> Any:
    """A signature with one signal for each register of a kind, as wide as its range needs."""
    members = {}
    for register in REGISTERS:
        if register.access is access:
            low, high = register.bounds(build)
            members[register.name] = Out(range(low, high + 1), init=register.initial(build))
    return wiring.Signature(members)


class RegisterFile(wiring.Component):
    """Holds the settings, and reads any register. Outputs follow inputs by one cycle.

    Members
    -------
    value : In(32)
        What ``write`` stores at ``address``. The caller first checks the flags below.
    content : Out(32)
        What is at ``address``.
    exists, writable, in_range : Out(1)
    """

    def __init__(self, *, build: Build) -> None:
        self._build = build
        super().__init__(
            {
                "address": In(REGISTER_BITS),
                "value": In(REGISTER_BITS),
                "write": In(1),
                "content": Out(REGISTER_BITS),
                "exists": Out(1),
                "writable": Out(1),
                "in_range": Out(1),
                "settings": Out(register_signals(build, Access.SETTING)),
                "status": In(register_signals(build, Access.STATUS)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        fixed = constants(self._build)
        exists = self.address < len(REGISTERS)
        m.d.sync += [self.exists.eq(exists), self.writable.eq(0)]
        with m.Switch(self.address[: len(REGISTERS).bit_length()]):
            for address, register in enumerate(REGISTERS):
                with m.Case(address):
                    if register.access is Access.CONSTANT:
                        m.d.sync += self.content.eq(fixed[register.name])
                    elif register.access is Access.STATUS:
                        m.d.sync += self.content.eq(getattr(self.status, register.name))
                    else:
                        setting = getattr(self.settings, register.name)
                        low, high = register.bounds(self._build)
                        value = self.value.as_signed()
                        m.d.sync += [
                            self.content.eq(setting),
                            self.writable.eq(exists),
                            self.in_range.eq((value >= low) & (value <= high)),
                        ]
                        with m.If(self.write):
                            m.d.sync += setting.eq(self.value)
        return m
