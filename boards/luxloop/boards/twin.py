"""``twin``: a fast model of the gateware, exact to the bit."""

from luxloop.boards.simulated import SimulatedKind
from luxloop.physics.bench import Bench
from luxloop.physics.stepping import CellPlant, Plant
from luxloop.sim.twin.board import Twin
from luxloop.spec.build import Build


class TwinKind(SimulatedKind):
    name = "twin"

    def transport(self, plant: Plant, chip: CellPlant, bench: Bench) -> Twin:
        return Twin(plant, Build(), chip)
