"""What can be said of a written project with no Vivado."""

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
class Estimate:
    """``resources`` holds how many are used, the XDMA core aside, and how many the device has."""

    netlist: Netlist
    resources: dict[str, tuple[int, int]]
    paths: dict[str, LogicPath]


def estimate(folder: Path) -> Estimate:
    netlist = Netlist([folder / VERILOG, folder / BLACK_BOX])
    resources = {name: (used, DEVICE[name]) for name, used in netlist.resources().items()}
    paths = {domain: netlist.longest_path(net) for domain, net in CLOCK_NETS.items()}
    return Estimate(netlist, resources, paths)
