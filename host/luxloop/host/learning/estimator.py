"""What the classifier and the regressor share: a trained readout, and a file to keep it in."""

import os
import warnings
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from luxloop.boards.opening import Board, open_board
from luxloop.host.learning import model_file
from luxloop.host.learning.bench_check import check_without_twins
from luxloop.host.learning.copies import Keys
from luxloop.host.learning.layouts import Columns
from luxloop.host.learning.model import ReservoirModel
from luxloop.host.learning.readouts import Readout
from luxloop.host.learning.targets import Targets
from luxloop.host.learning.witness import Witness
from luxloop.host.workers import one_thread
from luxloop.physics.bench import Bench
from luxloop.physics.experiment import Experiment
from luxloop.physics.plants.own import OwnPlant
from luxloop.spec.arrays import Floats
from luxloop.spec.checks import check_array, positive_number
from luxloop.spec.errors import InputError, LuxloopWarning
from luxloop.support.progress import track

# The frames that are played on two benches to compare them.
_SAMPLE_FRAMES = 5000
# By this share of the readout's own error, another bench may add to it.
_TOLERATED_GROWTH = 0.2


@dataclass
class _HeldBoard:
    board: Board
    is_checked: bool = False


class ReservoirEstimator(ReservoirModel):
    """A subclass turns its ``y`` into targets, and the readout's outputs into predictions."""

    file_format: ClassVar[str]
    ridge: float | None
    readout_: Readout
    trained_on_: Keys
    # A mean squared move of the outputs that changes no answer to speak of.
    _harmless: ClassVar[float]
    _held: _HeldBoard | None = None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the trained model to one file, which holds no pickle."""
        check_is_fitted(self, "readout_")
        model_file.write_model(Path(path), self, *self._stored())

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, board: str | Board | None = None) -> Self:
        """Read a saved model. It runs on the board that it was trained on, unless given another."""
        return model_file.read_model(Path(path), [cls], board)  # type: ignore[no-any-return]

    def pinned(self, X: Any = None) -> Self:
        """An untrained copy with no setting left unset, so that a search can change any one.

        With training data ``X``, it has the `design` for that.
        """
        setup = self.setup
        values = {
            "reservoir": setup.reservoir if X is None else self.design(X),
            "bench": setup.bench,
            "calibration": setup.calibration,
        }
        held = {"match_clock": False} if "match_clock" in self.get_params() else {}
        return clone(clone(self).set_params(**values, **held))  # type: ignore[no-any-return]

    @contextmanager
    def kept_open(self) -> Iterator[Self]:
        """This trained model, for many small calls: its board stays open, and is checked once."""
        with self._opened(self.experiment_) as board:
            held = copy(self)
            if board is not None:
                self.setup.check_trained_on(self.provenance_["board"], self.plant_)
                held._held = _HeldBoard(board)
            yield held

    def _opened(self, experiment: Experiment | None) -> AbstractContextManager[Any]:
        return nullcontext(self._held.board) if self._held else super()._opened(experiment)

    @abstractmethod
    def encode(
        self, sequences: Sequence[Floats], inputs: Sequence[Floats], y: Any, folds: int, fitted: int
    ) -> tuple[Readout, Targets]:
        """For a search: the readout to train on the scaled ``inputs``, and its targets.

        Only the first ``fitted`` sequences are spread over ``folds``, and steer anything.
        """

    @abstractmethod
    def _stored(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """The entries of the header, and the arrays, that only this kind of model has."""

    @abstractmethod
    def _restore(self, stored: model_file.Stored) -> None:
        """Take the readout and the entries of `_stored` from a file."""

    def _check_shapes(self) -> None:
        """Refuse a model from a file if its parts do not fit together."""
        channels, experiment, taps = self.columns_.channels, self.experiment_, self.draw_.taps
        for name, values in (vars(self.scaler_) | vars(self.range_)).items():
            check_array(f"damaged: its inputs' {name}", np.zeros(values.shape), (channels,))
        nodes = width = taps.channels(channels)
        if experiment is not None:
            nodes = experiment.layers * experiment.nodes
            for layer, mask in enumerate(experiment.masks):
                shape = experiment.nodes, experiment.nodes if layer else width
                check_array(f"damaged: its mask{layer}", mask, shape)
        frames = min(self.provenance_.get("longest_sequence", 100), 1000)
        (rows,) = self.readout_.rows(
            experiment, [np.ones((frames, nodes))], [np.ones((frames, channels))]
        )
        self._check_readout(rows[:].shape[1])

    @abstractmethod
    def _check_readout(self, features: int) -> None:
        """As `_check_shapes`, for the entries of `_stored` and the readout's weights."""

    def _strengths(self, usual: Floats) -> Floats:
        return usual if self.ridge is None else np.array([positive_number("ridge", self.ridge)])

    def _named(self, columns: Columns, channels: Sequence[str]) -> Columns:
        if not len(channels) or columns.are_frames:
            return columns
        if len(channels) != columns.count:
            raise InputError(f"there are {len(channels)} names for {columns.count} channels")
        return replace(columns, names=tuple(channels))

    def _scores(self, inputs: Sequence[Floats], *, on_host: bool = False) -> list[Floats]:
        """The readout's scores for each sequence of scaled input."""
        readout, experiment, inputs = self.readout_, self.experiment_, self._clipped(inputs)
        with one_thread(), self._opened(experiment) as board:
            if experiment is None:
                states = self._run(board, self.draw_, inputs, "Running")
                return list(map(readout.scores, readout.rows(None, states, inputs)))
            if not (self._held and self._held.is_checked):
                self._check_bench(board, inputs)
            if self._held:
                self._held.is_checked = True
            scores: list[Floats] = []
            for seed, job in enumerate(self.draw_.taps.jobs(inputs), self._noise_seed(inputs)):
                given = None if on_host else readout.scores_on(board, experiment, job, seed)
                if given is None:
                    title, untapped = f"Running on {board.name}", inputs[len(scores) :][: len(job)]
                    states = track(board.run(experiment, job, seed=seed), title, len(job))
                    given = list(map(readout.scores, readout.rows(experiment, states, untapped)))
                scores += given
                self._check_limit(board)
        return scores

    def _record(self, *found: Any) -> None:
        super()._record(*found)
        self._take_witness()

    def _take_witness(self) -> None:
        self.witness_ = None
        if self.plant_ and self.bench_ and isinstance(self.bench_.plant, OwnPlant):
            with self.opened_board() as board:
                self.witness_ = Witness.take(partial(self._outputs_on, board), self.range_)

    def _outputs_on(self, board: Board, inputs: Sequence[Floats], seed: int) -> Floats:
        with warnings.catch_warnings(action="ignore", category=LuxloopWarning):
            rows = self.readout_.rows(
                self.experiment_, self.draw_.play(board, inputs, seed), inputs
            )
            return np.concatenate([self.readout_.fit.outputs(each[:]) for each in rows])

    def _output_variance(self, outputs: Floats) -> Floats | float:
        """What the readout's loss is a share of."""
        return 1.0

    def _check_bench(self, board: Board, inputs: Sequence[Floats]) -> None:
        """Refuse a bench on which the outputs move by more than the readout's own error excuses.

        Some of the input is played on twins of both benches, so that a twin's own flaws cancel.
        """
        if self.witness_ is not None:
            moved = self.witness_.moved(partial(self._outputs_on, board))
            self._check_move(moved, self.witness_.outputs)
            return
        if self.bench_ == board.bench or check_without_twins(self.bench_, board.bench):
            return
        step = -(-sum(map(len, inputs)) // _SAMPLE_FRAMES)
        sample = [frames[:_SAMPLE_FRAMES] for frames in inputs[::step]]

        def outputs(bench: Bench | None, seed: int) -> Floats:
            with closing(open_board(board.twin, bench)) as twin:
                return self._outputs_on(twin, sample, seed)

        usual, again = outputs(self.bench_, 0), outputs(self.bench_, 1)
        self._check_move((outputs(board.bench, 1) - usual) ** 2 - (again - usual) ** 2, usual)

    def _check_move(self, squares: Floats, usual: Floats) -> None:
        moved = squares / self._output_variance(usual)
        loss, added = self.readout_.fit.loss, float(moved.mean())
        if added > max(_TOLERATED_GROWTH * loss, self._harmless):
            raise InputError(
                f"this bench would spoil the model, whose mean squared error would go from "
                f"{loss:.2g} to about {loss + added:.2g}: train it again for this bench"
            )

    def _check_limit(self, board: Board) -> None:
        """The sample that `_check_bench` plays may miss the rare peaks that a lower limit cuts."""
        was, now = self.bench_, board.bench
        if board.limit_cut_in and was and now and now.dac_limit != was.dac_limit:
            raise InputError(
                f"a DAC limit of {now.dac_limit:g} cut into the drive, and this model was "
                f"trained with {was.dac_limit:g}: train it again with this limit"
            )
