"""Synthesis for the 7 series with Yosys. It shows what maps where; it cannot prove timing.

``python -m luxloop.boards.synthesis`` prints the report for the Virtex-7 build.
"""

import json
import re
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from luxloop.hdl.toolchain import YOSYS
from luxloop.hdl.top import Top
from luxloop.hdl.verilog import TOP_NAME, to_verilog
from luxloop.spec.build import Build

_PIPELINE_REGISTERS = ("AREG", "BREG", "MREG", "PREG")


@dataclass(frozen=True)
class Cell:
    name: str  # starts with the path of the block that it came from
    kind: str
    parameters: dict[str, str]

    @property
    def fully_pipelined(self) -> bool:
        """Whether a DSP48E1 uses its input, product and output registers."""
        return all(int(self.parameters.get(name, "0"), 2) for name in _PIPELINE_REGISTERS)


def synthesise(component: Any) -> list[Cell]:
    """The cells that ``synth_xilinx`` makes of ``component``."""
    script = (
        f"read_verilog design.v; synth_xilinx -family xc7 -flatten -abc9 -noiopad -top {TOP_NAME}; "
        "write_json netlist.json"
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "design.v").write_text(to_verilog(component))
        YOSYS.run(["-q", "-p", script], folder=folder)
        cells = json.loads((folder / "netlist.json").read_text())["modules"][TOP_NAME]["cells"]
    return [
        Cell(name.removeprefix("$flatten\\"), cell["type"], cell["parameters"])
        for name, cell in cells.items()
        if cell["type"] != "$scopeinfo"
    ]


def array_slices(cells: list[Cell]) -> list[Cell]:
    """The DSP48E1 slices of the multiply-accumulate array."""
    return [
        cell for cell in cells if cell.kind == "DSP48E1" and re.search("masker.*array", cell.name)
    ]


def main() -> None:
    build = Build()
    cells = synthesise(Top(build=build))
    for kind, count in sorted(Counter(cell.kind for cell in cells).items()):
        print(f"{kind:10} {count:6}")
    pipelined = sum(cell.fully_pipelined for cell in array_slices(cells))
    print(
        f"{pipelined} of {build.lanes} array multipliers are DSP48E1 with A, B, M and P registers"
    )


if __name__ == "__main__":
    main()
