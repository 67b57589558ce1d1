"""What the classifier and the regressor share: scaled input, played on a board."""

import os
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from luxloop.boards.opening import Board, board_name, using_board
from luxloop.driver.calibration import Calibration
from luxloop.driver.driver import Driver
from luxloop.host.data.inputs import fingerprint
from luxloop.host.lab.likeness import difference
from luxloop.host.lab.resonance import ResonanceWarning, advice
from luxloop.host.learning import model_file
from luxloop.host.learning.reservoirs import (
    KINDS,
    DelayReservoir,
    DrivenReservoir,
    EchoStateReservoir,
    NoReservoir,
    Reservoir,
)
from luxloop.host.learning.scaling import Scaler
from luxloop.host.learning.setup import Setup
from luxloop.physics.bench import Bench
from luxloop.physics.experiment import DelayExperiment, Experiment
from luxloop.spec.arrays import Floats
from luxloop.spec.checks import whole_number
from luxloop.spec.errors import InputError, LimitError
from luxloop.support.progress import track
from luxloop.support.provenance import provenance

# Beyond this, a readout's Gram matrices take gigabytes, unless it has few rows to work in.
_MOST_NODES = 4000


class ReservoirEstimator(BaseEstimator, ABC):
    """A subclass has these parameters, and trains a readout of its own kind."""

    file_format: ClassVar[str]

    reservoir: Reservoir | None
    ridge: float | None
    board: str | Board
    bench: Bench | None
    calibration: Calibration | None
    seed: int

    @property
    def board_in_use(self) -> str | Board:
        """``board``; but an ordinary reservoir has no hardware, and runs on ``ideal``."""
        return "ideal" if isinstance(self.reservoir, EchoStateReservoir) else self.board

    @property
    def setup(self) -> Setup:
        """The reservoir, board and bench that the parameters come to."""
        reservoir = DelayReservoir() if self.reservoir is None else self.reservoir
        return Setup(reservoir, self.board_in_use, self.bench, self.calibration)

    @property
    def known_bench(self) -> Bench | None:
        return self.setup.known_bench

    def opened_board(self) -> AbstractContextManager[Board]:
        setup, no_loop = self.setup, getattr(self.reservoir, "kind", None) == "cellular"
        return using_board(setup.board, setup.bench, setup.calibration, uncalibrated=no_loop)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the trained model to one file, which holds no pickle."""
        check_is_fitted(self)
        model_file.write_model(Path(path), self, self._stored())

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, board: str | Board | None = None) -> Self:
        """Read a saved model. It runs on the board that it was trained on, unless given another."""
        model = cls()
        model_file.read_model(Path(path), model, model._restore)
        model.board = model.board if board is None else board
        return model

    @abstractmethod
    def _stored(self) -> model_file.Stored:
        """The readout, and whatever else only this kind of model keeps in its file."""

    @abstractmethod
    def _restore(self, stored: model_file.Stored) -> None:
        """The inverse of `_stored`."""

    def _draw(
        self, sequences: Sequence[Floats], *, few_rows: bool = False, advice: str = ""
    ) -> Experiment | None:
        """The experiment, once the board is known to take it. ``advice`` is for too many nodes."""
        seed, reservoir = whole_number("seed", self.seed, least=0), self.setup.reservoir
        if isinstance(reservoir, NoReservoir):
            return None
        if not isinstance(reservoir, DrivenReservoir):
            names = ", ".join(each.__name__ for each in KINDS.values())
            raise InputError(f"reservoir must be a {names} or NoReservoir, not {reservoir!r}")
        with self.opened_board() as board:
            (layers, nodes), inputs = reservoir.size(), sequences[0].shape[1]
            board.check_size(inputs=inputs, layers=layers, nodes=nodes)
            if layers * nodes > _MOST_NODES and not (few_rows and reservoir.kind == "cellular"):
                raise LimitError(
                    f"a readout takes at most {_MOST_NODES:,} nodes in all, "
                    f"not {layers * nodes:,}{advice}"
                )
            experiment = reservoir.draw(inputs, seed)
            board.check(experiment, sequences)
        return experiment

    def _record(
        self,
        scaler: Scaler,
        experiment: Experiment | None,
        channels: Sequence[str],
        sequences: Sequence[Floats],
        targets: Sequence[Any],
    ) -> None:
        self.scaler_, self.experiment_, self.channels_ = scaler, experiment, tuple(channels)
        self.bench_ = self.known_bench
        self.provenance_: dict[str, Any] = provenance() | {
            "board": board_name(self.board_in_use),
            "utterances": len(sequences),
            "data_sha256": fingerprint([*sequences, *targets]),
        }

    def _scale(self, sequences: Sequence[Floats]) -> list[Floats]:
        """Scaled input, once the board is known to give states like those of training."""
        trained_on, asked = self.provenance_["board"], board_name(self.board_in_use)
        if self.experiment_ is not None and (trained_on == "ideal") != (asked == "ideal"):
            raise InputError(
                f"a model trained on the {trained_on} board cannot run on the {asked} board, "
                "whose states differ: train it again there"
            )
        was, now = self.bench_, self.known_bench
        is_loop = isinstance(self.experiment_, DelayExperiment)
        if is_loop and was and now and (differs := difference(was, now)):
            raise InputError(
                f"this model was trained with {differs}: train it again for this bench"
            )
        return self.scaler_.apply(sequences)

    def _check_limit(self, board: Any) -> None:
        was, limited = self.bench_, isinstance(board, Driver) and board.clipping.limited
        if limited and was and board.bench.dac_limit != was.dac_limit:
            raise InputError(
                f"a DAC limit of {board.bench.dac_limit:g} cut into the drive, and this model was "
                f"trained with {was.dac_limit:g}: train it again with this limit"
            )

    def _warn_of_resonance(self, experiment: Experiment | None) -> None:
        bench = self.known_bench
        if not (isinstance(experiment, DelayExperiment) and bench and any(experiment.alphas)):
            return
        if text := advice(bench, experiment.samples_per_node, experiment.nodes):
            warnings.warn(text, ResonanceWarning, stacklevel=3)

    def _opened(self, experiment: Experiment | None) -> AbstractContextManager[Any]:
        return nullcontext() if experiment is None else self.opened_board()

    def _stream(self, inputs: list[Floats]) -> Iterator[Floats]:
        with self._opened(self.experiment_) as board:
            yield from self._run(
                board, self.experiment_, inputs, "Running", job_seed(self.seed, inputs)
            )

    def _run(
        self,
        board: Board,
        experiment: Experiment | None,
        inputs: list[Floats],
        task: str,
        seed: int,
    ) -> Iterator[Floats]:
        if experiment is None:
            return iter(inputs)
        states = board.run(experiment, inputs, seed=seed)
        return track(states, f"{task} on {board.name}", len(inputs))


def load_model(path: Path, *, board: str | None = None) -> ReservoirEstimator:
    """A saved classifier or regressor, whichever it is."""
    from luxloop.host.learning.classifier import ReservoirClassifier
    from luxloop.host.learning.regressor import ReservoirRegressor

    is_regressor = model_file.format_of(path) == ReservoirRegressor.file_format
    return (ReservoirRegressor if is_regressor else ReservoirClassifier).load(path, board=board)


def readout_rows(
    experiment: Experiment | None, kind: str, states: Iterable[Floats], inputs: Sequence[Floats]
) -> Iterator[Floats]:
    """What the readout sees of each sequence. One on the chip has only the states."""
    if experiment is None or not experiment.readout_sees_input or kind == "diffusion":
        return iter(states)
    return (np.concatenate(pair, axis=1) for pair in zip(states, inputs, strict=True))


def job_seed(seed: int, inputs: Sequence[Floats]) -> int:
    """The same batch always meets the same noise, and training and test data never do."""
    return int(seed) << 64 | int(fingerprint(inputs)[:16], 16)
