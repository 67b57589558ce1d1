"""``rtl``: the gateware's Verilog under Verilator."""

from typing import Any

from luxloop.boards.simulated import SimulatedKind
from luxloop.boards.vc707.limits import FASTEST_RATE, SLOWEST_RATE
from luxloop.physics.bench import Bench
from luxloop.sim.plant import CellPlant, Plant
from luxloop.spec.build import Build


class RtlKind(SimulatedKind):
    """``simulation`` are options of `luxloop.sim.rtl.board.Rtl`."""

    name = "rtl"

    def __init__(self, **simulation: Any) -> None:
        self._simulation = simulation

    def transport(self, plant: Plant, chip: CellPlant, bench: Bench) -> Any:
        from luxloop.sim.rtl.board import Rtl

        # The core counts samples, not seconds. Only the ratio of its clock to the link's is set
        # here, and the link's time-outs need that to be one that a card could give.
        rate = min(max(bench.sample_rate, SLOWEST_RATE), FASTEST_RATE)
        return Rtl(plant, Build(), chip, sample_rate=rate, **self._simulation)
