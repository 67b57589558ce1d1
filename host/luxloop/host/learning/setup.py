"""A reservoir, and where it runs."""

from dataclasses import dataclass

from luxloop.boards.opening import Board, known_bench
from luxloop.driver.calibration import Calibration
from luxloop.host.learning.reservoirs import Reservoir
from luxloop.physics.bench import Bench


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
    def is_dc_coupled(self) -> bool:
        """The ideal board never is, whatever its bench."""
        bench = self.known_bench
        return isinstance(bench, Bench) and bench.coupling is None and self.board != "ideal"
