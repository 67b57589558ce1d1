"""Writes the Vivado project, and runs Vivado on it."""

import re
import shutil
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

from luxloop.boards.building.build_folder import write_build_files
from luxloop.sim.toolchain import fpga_extra
from luxloop.spec.build import TOP_NAME
from luxloop.spec.errors import ToolError

with fpga_extra():
    from amaranth.back import rtlil

    from luxloop.boards.vc707.gateware.pcie import black_box
    from luxloop.boards.vc707.gateware.top import Options, VC707Top
    from luxloop.boards.vc707.platform import CONFIGURATION, VC707Platform
    from luxloop.hdl.verilog import from_rtlil

__all__ = ["Options", "run_vivado", "write_project"]

VERILOG, BITSTREAM, SCRIPT, LOG = f"{TOP_NAME}.v", f"{TOP_NAME}.bit", "build.tcl", "vivado.log"
BLACK_BOX = "xdma_black_box.v"  # for tools other than Vivado
_REPORTS = [f"{name}.rpt" for name in ("utilisation", "timing", "crossings", "drc")]
_PRODUCTS = [BITSTREAM, LOG, "vivado.jou", "vivado", "unplaced.dcp", "routed.dcp", *_REPORTS]
CLOCK_NETS = {"link": "link_clk", "sample": "sample_clk"}
_ADC_CLOCK = "fmc151_0__adc_clk__p"
_PAD = re.compile(r"wire .*\b(input|output|inout) \d+ +\\(\w+__(?:io|p|n))$", re.MULTILINE)
_PATH_ENDS = {"input": ["from"], "output": ["to"], "inout": ["from", "to"]}


@dataclass(frozen=True)
class PortBit:
    """One bit of a top-level port."""

    name: str
    pin: str
    properties: Mapping[str, str]
    direction: str


class NetlistPlatform(VC707Platform):
    """A platform whose `prepare` returns only Verilog, without every memory word listed."""

    def toolchain_prepare(self, fragment: Any, name: str, **overrides: Any) -> str:
        text, _ = rtlil.convert_fragment(
            fragment, name=name, emit_src=False, propagate_domains=False
        )
        self._directions = {name: direction for direction, name in _PAD.findall(text)}
        return from_rtlil(text)

    def ports(self) -> list[PortBit]:
        """Return the top-level port bits of the design that was last prepared."""
        return [
            PortBit(name, pin, properties, self._directions[name.partition("[")[0]])
            for name, pin, properties in self.iter_port_constraints_bits()
        ]


def write_project(folder: Path, options: Options | None = None) -> None:
    """Write all that Vivado needs into ``folder``, and remove any bitstream of an older design."""
    options, platform = options or Options(), NetlistPlatform()
    verilog = platform.prepare(VC707Top(options), TOP_NAME)
    ports = platform.ports()
    clocks = {port.name: rate for port, rate in platform.iter_port_clock_constraints()}
    contents = {
        VERILOG: verilog,
        BLACK_BOX: black_box(),
        "pins.xdc": _pin_constraints(ports),
        "clocks.xdc": _clock_constraints(ports, clocks | {_ADC_CLOCK: options.sample_rate}),
        **{name: (files(__package__) / name).read_text() for name in (SCRIPT, "crossings.xdc")},
    }
    write_build_files(folder, {name: text.encode() for name, text in contents.items()}, _PRODUCTS)
    (folder / BITSTREAM).unlink(missing_ok=True)


def run_vivado(folder: Path) -> Path:
    """Build the project in ``folder``, and return its bitstream, which has then met timing."""
    if (vivado := shutil.which("vivado")) is None:
        raise ToolError(
            f"vivado is not on PATH. Where it is, run: vivado -mode batch -source {SCRIPT}"
        )
    write_build_files(folder, {}, _PRODUCTS)
    bitstream, log = folder / BITSTREAM, folder / LOG
    bitstream.unlink(missing_ok=True)
    with log.open("wb") as output:
        status = subprocess.call(
            [Path(vivado).absolute(), "-mode", "batch", "-nolog", "-nojournal", "-source", SCRIPT],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
        )
    if status or not bitstream.exists():
        lines = log.read_text(errors="replace").splitlines()
        causes = [line for line in lines if line.startswith("ERROR")][:10] or lines[-10:]
        raise ToolError("\n".join([f"Vivado made no bitstream; its log is {log}", *causes]))
    return bitstream


def _pin_constraints(ports: list[PortBit]) -> str:
    lines = [
        f"set_property {name} {value} [get_ports {{{port.name}}}]\n"
        for port in ports
        for name, value in {"PACKAGE_PIN": port.pin, **port.properties}.items()
    ]
    compress = "set_property BITSTREAM.GENERAL.COMPRESS TRUE [current_design]\n"
    return "".join([CONFIGURATION, compress, *lines])


def _clock_constraints(ports: list[PortBit], clocks: Mapping[str, float]) -> str:
    lines = [
        f"create_clock -name {name} -period {1e9 / rate:.3f} [get_ports {{{name}}}]"
        for name, rate in clocks.items()
    ]
    lines += [
        "",
        "# The ADC's lanes are trained, the DAC's leave from serialisers beside their own clock,",
        "# and the other pins are slow.",
    ]
    lines += [
        f"set_false_path -{way} [get_ports {{{port.name}}}]"
        for port in ports
        if "IOSTANDARD" in port.properties and port.name.replace("__n", "__p") not in clocks
        for way in _PATH_ENDS[port.direction]
    ]
    return "\n".join([*lines, ""])
