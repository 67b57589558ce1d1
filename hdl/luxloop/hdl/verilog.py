"""Emits Verilog."""

import re
from typing import Any

from amaranth.back import rtlil, verilog

from luxloop.spec.build import TOP_NAME

_BLANK_MEMORY = re.compile(
    r"^ *cell \$meminit_v2 .*\n(?: *(?:parameter|connect \\ADDR) .*\n)*"
    r" *connect \\DATA \d+'0+\n(?: *connect .*\n)* *end\n",
    re.MULTILINE,
)


def to_verilog(component: Any, *, name: str = TOP_NAME) -> str:
    """The Verilog of ``component``, whose memories must not rely on starting as all zeros.

    Amaranth would write a line for each of some 700,000 memory words, which no tool reads quickly.
    """
    return from_rtlil(rtlil.convert(component, name=name, emit_src=False))


def from_rtlil(text: str) -> str:
    """As `to_verilog`, for a design that a platform has already elaborated."""
    netlist = _BLANK_MEMORY.sub("", text)
    return str(verilog._convert_rtlil_text(netlist, strip_internal_attrs=True))
