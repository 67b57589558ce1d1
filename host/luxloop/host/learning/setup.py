"""A reservoir, and where it runs."""

from dataclasses import dataclass, replace
from typing import Any, Self

from sklearn.base import clone

from luxloop.boards.opening import Board, board_name, capabilities, find_kind, known_bench
from luxloop.driver.board import Capabilities
from luxloop.driver.calibration import Calibration
from luxloop.host.learning.reservoirs import Reservoir
from luxloop.physics.bench import MEASURED_PLANTS, PLANTS, Bench
from luxloop.physics.plant import PlantModel
from luxloop.spec.errors import InputError


@dataclass(frozen=True, eq=False)
class Setup:
    """An estimator's parameters, with defaults filled in. ``advice`` is for the user's clock."""

    reservoir: Reservoir
    board: str | Board
    bench: Bench | None
    calibration: Calibration | None
    advice: str | None = None

    @property
    def known_bench(self) -> Bench | None:
        return known_bench(self.board, self.bench, self.calibration)

    @property
    def capabilities(self) -> Capabilities:
        return capabilities(self.board)

    @property
    def plant(self) -> PlantModel:
        """What was measured; or else what is between the converters."""
        known = self.known_bench or Bench()
        if known.plant.is_measured:
            return known.plant
        if isinstance(self.board, str):
            return (self.bench or known).plant
        return self.board.plant or known.plant

    @property
    def is_dc_coupled(self) -> bool:
        """Whether a modulator's resting light is fed back. On the ideal board it never is."""
        bench = self.known_bench
        if bench is None or self.capabilities.is_ideal:
            return False
        return bench.coupling is None and "coupling" not in bench.plant.unused

    def with_settling(self) -> Self:
        """If ``settle`` is unset: up to half of a slot is dropped, as far as a step needs that."""
        reservoir: Any = self.reservoir
        slot, bench = getattr(reservoir, "samples_per_node", None), self.known_bench
        if bench is None or not isinstance(slot, int) or reservoir.settle is not None:
            return self
        if (settle := min(bench.plant.settle(bench), slot // 2)) <= slot // 4:
            return self
        return replace(self, reservoir=clone(reservoir).set_params(settle=settle))

    def check_trained_on(self, board: str, plant: str | None) -> None:
        """Refuse a model from that board and plant if its readout could not read these states.

        ``plant`` is None for a reservoir that has no loop.
        """
        kind, here = find_kind(board), board_name(self.board)
        if board != here and bool(kind and kind.is_ideal) != self.capabilities.is_ideal:
            raise InputError(
                f"a model trained on the {board} board cannot run on the {here} board, "
                "whose states differ: train it again there"
            )
        # A measured plant has no name of its own, so the outputs must decide.
        is_named = not self.plant.is_measured and plant not in MEASURED_PLANTS
        if is_named and plant not in (None, self.plant.name):
            how = "choose it in the bench"
            if plant not in PLANTS:
                how = "in Python, load the model with board=open_board('twin', plant=...)"
            raise InputError(
                f"this model was trained on the plant {plant}, not {self.plant.name}: {how}"
            )
