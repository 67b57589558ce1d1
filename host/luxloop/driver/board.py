"""What the estimators ask of any board. `docs/extending.md` shows how to write one."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

from luxloop.driver.scores import LinearReadout, Scores
from luxloop.physics.bench import Bench
from luxloop.physics.experiment import Experiment
from luxloop.physics.plant import PlantModel
from luxloop.spec.arrays import Floats
from luxloop.spec.errors import InputError


class ClockRange(NamedTuple):
    """Sample rates in hertz: those that a board runs as it is, and the most of any build of it."""

    slowest: float
    fastest: float
    ceiling: float


class Capabilities:
    """What can be asked of a kind of board before one is open, and of an open one.

    Attributes
    ----------
    is_ideal : whether it computes a reservoir's bare equations. A readout that was trained on those
        cannot read a bench's states, nor the other way round.
    has_diffusion_readout : whether `Board.read_out` works.
    plays_in_shots : whether it gains by hearing of jobs ahead, through `Board.expect`.
    clock : its sample rates; None if it has no limits of its own.
    """

    name: str
    is_ideal = False
    has_diffusion_readout = False
    plays_in_shots = False
    clock: ClockRange | None = None


class Board(Capabilities, ABC):
    """Whatever can run a reservoir. A subclass needs only a ``name`` and `run`.

    Attributes
    ----------
    bench : what is known of its bench, if it has one.
    plant : what a simulated board is closed around, which a calibration may not know.
    twin : the name of the board that simulates it around any bench.
    """

    bench: Bench | None = None
    plant: PlantModel | None = None
    twin = "twin"

    def __repr__(self) -> str:
        return f"<{self.name} board{f' around {self.plant.name}' if self.plant else ''}>"

    def __sklearn_clone__(self) -> Self:
        """Copies of an estimator share its board: there is only the one."""
        return self

    @abstractmethod
    def run(
        self,
        experiment: Experiment,
        sequences: Sequence[Floats],
        *,
        seed: int,
        first_layer: int = 0,
    ) -> Iterator[Floats]:
        """The ``(frames, layers * nodes)`` states of each sequence, as they arrive.

        With ``first_layer``, the sequences are the states of the layer before that one, and the
        result holds only the layers from there on.
        """

    def expect(self, jobs: Sequence[tuple[Experiment, Sequence[Floats]]]) -> None:
        """Learn of the jobs that `run` is about to be given, so as to play them together."""

    def check_size(self, *, inputs: int, layers: int, nodes: int) -> None:
        """Raise `LimitError` if the board cannot hold such a reservoir."""

    def check(
        self, experiment: Experiment, sequences: Sequence[Floats], *, first_layer: int = 0
    ) -> None:
        """Raise `InputError` if the board cannot run this job. Nothing is played."""

    def score(
        self,
        experiment: Experiment,
        readout: LinearReadout,
        sequences: Sequence[Floats],
        *,
        seed: int,
    ) -> Iterator[Scores] | None:
        """Each sequence's scores, if the board can apply this readout to this job; else None."""
        return None

    def read_out(
        self, experiment: Experiment, states: Floats, weights: Floats, *, seed: int
    ) -> Floats:
        """``states @ weights`` as a cellular chip computes it: by masking, and then diffusion."""
        raise InputError(f"the {self.name} board has no diffusion readout: use the chip board")

    @property
    def limit_cut_in(self) -> bool:
        """Whether the DAC's limit changed any sample of the latest job."""
        return False

    def close(self) -> None:
        """Let go of any device."""
