"""Estimates a project's resource use and logic delay with Yosys, when there is no Vivado."""

from dataclasses import dataclass
from pathlib import Path

from luxloop.boards.building.synthesis import LogicPath, Netlist
from luxloop.boards.vc707.project import BLACK_BOX, CLOCK_NETS, VERILOG

DEVICE = {
    "LUT": 303_600,
    "Flip-flops": 607_200,
    "RAMB36": 1030,
    "DSP48E1": 2800,
    "BUFG": 32,
    "MMCM": 14,
}


@dataclass(frozen=True)
class SynthesisEstimate:
    """Resources used and available, without the XDMA core; each clock's critical path."""

    netlist: Netlist
    resources: dict[str, dict[str, int]]
    paths: dict[str, LogicPath]


def estimate(folder: Path) -> SynthesisEstimate:
    """Synthesise the project in ``folder`` with Yosys."""
    netlist = Netlist([folder / VERILOG, folder / BLACK_BOX])
    resources = {name: {"used": n, "of": DEVICE[name]} for name, n in netlist.resources().items()}
    paths = {domain: netlist.longest_path(net) for domain, net in CLOCK_NETS.items()}
    return SynthesisEstimate(netlist, resources, paths)
