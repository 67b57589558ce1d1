"""What all estimators share: scaled input, played through a reservoir on a board."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted

from luxloop.boards.opening import Board, board_name, using_board
from luxloop.driver.calibration import Calibration
from luxloop.host import defaults
from luxloop.host.data.inputs import fingerprint
from luxloop.host.learning.designs import DESIGNS, usual_filters
from luxloop.host.learning.draw import Draw
from luxloop.host.learning.input_range import FarInput, InputRange
from luxloop.host.learning.layouts import Columns, check_no_sentinel, read_sequences
from luxloop.host.learning.readouts import Readout
from luxloop.host.learning.reservoirs import KINDS, DelayReservoir, DrivenReservoir, Reservoir
from luxloop.host.learning.reservoirs.base import MOST_NODES
from luxloop.host.learning.scaling import Scaler
from luxloop.host.learning.setup import Setup
from luxloop.physics.bench import Bench
from luxloop.physics.experiment import Experiment
from luxloop.spec.arrays import Floats
from luxloop.spec.checks import whole_number
from luxloop.spec.errors import DataWarning, InputError, LimitError, SequenceError
from luxloop.support.progress import track
from luxloop.support.provenance import provenance

_FEW_ROWS = 1000


class ReservoirModel(BaseEstimator, ABC):
    """A subclass has these parameters, and does something of its own with the states."""

    reservoir: Reservoir | None
    board: str | Board
    bench: Bench | None
    calibration: Calibration | None
    seed: int
    # In widths of the training range: how far outside it an input is still trusted.
    _margin: ClassVar[float] = 2.0

    @property
    def setup(self) -> Setup:
        """The reservoir, board and bench that the parameters come to, with no setting unset."""
        return self._suited(self._given_setup())

    def _given_setup(self) -> Setup:
        reservoir = DelayReservoir() if self.reservoir is None else self.reservoir
        if not isinstance(reservoir, Reservoir):
            names = ", ".join(each.__name__ for each in KINDS.values())
            raise InputError(f"reservoir must be one of {names}, not {reservoir!r}")
        return Setup(reservoir, reservoir.board_for(self.board), self.bench, self.calibration)

    def design(self, X: Any) -> Reservoir:
        """The reservoir that training on ``X`` would use: `setup`'s, unless the data chooses."""
        return self._design(self._read(X, None)[0])

    def open_loop(self) -> Self:
        """An untrained copy whose reservoir has no feedback."""
        if (reservoir := self._given_setup().reservoir.open_loop()) is None:
            raise InputError("with no reservoir there is no loop to open: leave the controls out")
        return clone(self).set_params(reservoir=reservoir)  # type: ignore[no-any-return]

    def check(self, X: Any) -> Experiment | None:
        """Raise `InputError` unless the board could run ``X``; return what it would run."""
        sequences = self._read(X, None)[0]
        return self._draw(self._design(sequences), sequences)

    def stream_states(self, X: Any) -> Iterator[Floats]:
        """A ``(frames, layers * nodes)`` array for each sequence in turn, the first layer first."""
        inputs = self._inputs(X, "warn")

        def play() -> Iterator[Floats]:
            with self._opened(self.experiment_) as board:
                yield from self._run(board, self.draw_, self._clipped(inputs), "Running")

        return play()

    def states(self, X: Any) -> Any:
        """As `stream_states`, but a list."""
        return list(self.stream_states(X))

    def jobs(self, X: Any, tested: Any, y: Any = None) -> list[tuple[Any, list[Floats]]]:
        """What the board will be given to train on ``X`` and ``y``, and to predict ``tested``."""
        sequences = self._read(X, None)[0]
        draw, scaler, inputs = self._start_training(sequences)
        if draw.experiment is None:
            return []
        trusted = InputRange.of(inputs).widened(self._margin)
        batches = [*self._more_training(sequences, y), self._read(tested, None)[0]]
        later = [list(map(trusted.clip, scaler.apply(batch))) for batch in batches]
        return [(draw.experiment, job) for part in (inputs, *later) for job in draw.taps.jobs(part)]

    def _more_training(self, sequences: Sequence[Floats], y: Any) -> Iterable[Sequence[Floats]]:
        """Batches of sequences that are made from the training data, and trained on after it."""
        return ()

    def opened_board(self) -> AbstractContextManager[Board]:
        setup = self.setup
        uncalibrated = "calibration" not in setup.reservoir.hardware_options
        return using_board(setup.board, setup.bench, setup.calibration, uncalibrated=uncalibrated)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags

    @abstractmethod
    def untrained_readout(self) -> Readout: ...

    def _suited(self, setup: Setup) -> Setup:
        """``setup``, with this estimator's own values for the reservoir's unset settings."""
        usual = {**defaults.FOR_LABELS, **setup.plant.label_defaults}
        return replace(setup, reservoir=setup.reservoir.suited_to(usual)).with_settling()

    def _read(self, X: Any, trained: Columns | None) -> tuple[list[Floats], Columns]:
        return read_sequences(X, trained, type(self).__name__)

    def _design(self, sequences: Sequence[Floats]) -> Reservoir:
        setup = self._given_setup()
        given: Any = setup.reservoir
        if given.leaves_design_open() and (filters := given.filters or usual_filters(sequences)):
            with self.opened_board() as board:
                usual = DESIGNS[filters](sequences, setup, board, given.taps)
            setup = replace(setup, reservoir=setup.reservoir.suited_to(usual))
        return self._suited(setup).reservoir

    def _draw(self, reservoir: Reservoir, sequences: Sequence[Floats]) -> Experiment | None:
        """The experiment, once the board and the readout are known to take it."""
        seed, taps = whole_number("seed", self.seed, least=0), reservoir.input_taps()
        readout, inputs = self.untrained_readout(), sequences[0].shape[1]
        if not isinstance(reservoir, DrivenReservoir):
            readout.check(None, None)
            return None
        with self.opened_board() as board:
            layers, nodes = reservoir.size()
            board.check_size(inputs=inputs, layers=layers, nodes=nodes)
            width = taps.channels(inputs)
            try:
                board.check_size(inputs=width, layers=layers, nodes=nodes)
            except LimitError as error:
                bias = ", and one for the nodes' biases" * taps.constant
                raise LimitError(f"{error}: {taps.bins(inputs)} for each of {taps}{bias}") from None
            few_rows = readout.one_row and len(sequences) <= _FEW_ROWS
            if layers * nodes > (reservoir.most_nodes if few_rows else MOST_NODES):
                raise LimitError(
                    f"a readout takes at most {MOST_NODES:,} nodes in all, not {layers * nodes:,}; "
                    f"more cells need the pooled one, and at most {_FEW_ROWS:,} sequences"
                )
            experiment = reservoir.draw(inputs, seed)
            board.check(experiment, [np.broadcast_to(0.0, (len(x), width)) for x in sequences])
            readout.check(board, experiment)
        return experiment

    def _start_training(self, sequences: Sequence[Floats]) -> tuple[Draw, Scaler, list[Floats]]:
        """What will be played, the scaling and the scaled input."""
        reservoir = self._design(sequences)
        experiment = self._draw(reservoir, sequences)
        reservoir.warn_of(experiment, self.setup.known_bench)
        scaler = Scaler.fit(sequences)
        inputs = scaler.apply(sequences)
        if (fitted := reservoir.fitted_to(inputs, self.seed)) is not reservoir:
            experiment = self._draw(fitted, sequences)
        return Draw(reservoir, experiment), scaler, inputs

    def _record(
        self,
        draw: Draw,
        scaler: Scaler,
        columns: Columns,
        inputs: Sequence[Floats],
        data: Sequence[Any],
    ) -> None:
        """Keep what training found. ``data`` is all that it was given, for its hash."""
        self.reservoir_, self.experiment_ = draw
        self.scaler_, self.columns_, experiment = scaler, columns, draw.experiment
        self.bench_ = self.setup.known_bench
        self.plant_ = self.setup.plant.name if experiment and experiment.uses_loop else None
        self.range_ = InputRange.of(inputs)
        self.provenance_: dict[str, Any] = provenance() | {
            "board": board_name(self.setup.board) if experiment else board_name(self.board),
            "utterances": len(inputs),
            "longest_sequence": max(map(len, inputs)),
            "data_sha256": fingerprint(data),
        }

    @property
    def draw_(self) -> Draw:
        return Draw(self.reservoir_, self.experiment_)

    @property
    def n_features_in_(self) -> int:
        return self.columns_.count

    @property
    def feature_names_in_(self) -> Any:
        if not self.columns_.names:
            raise AttributeError("the training data did not name its columns")
        return np.array(self.columns_.names, object)

    @property
    def channels_(self) -> tuple[str, ...]:
        return self.columns_.channel_names

    def _inputs(self, X: Any, far: FarInput) -> list[Floats]:
        """Scaled input, once it has passed every check. All use of a trained model starts here."""
        check_is_fitted(self, "scaler_")
        sequences, _ = self._read(X, self.columns_)
        if self.experiment_ is not None:
            self.setup.check_trained_on(self.provenance_["board"], self.plant_)
        inputs = self.scaler_.apply(sequences)
        try:
            if far != "accept":
                self._check_range(sequences, inputs)
        except SequenceError as error:
            if far == "refuse":
                raise
            message = f"{error}. It is used here, but predict would refuse it."
            warnings.warn(message, DataWarning, stacklevel=3)
        check_no_sentinel(sequences, self.columns_, "X", self.range_.unscaled(self.scaler_))
        return inputs

    def _check_range(self, sequences: Sequence[Floats], inputs: Sequence[Floats]) -> None:
        if self.experiment_ is not None:  # with no reservoir, nothing folds back
            margin = self._trusted_margin()
            self.range_.check(sequences, inputs, self.scaler_, margin, self.channels_)

    def _trusted_margin(self) -> Floats | float:
        return self._margin

    @contextmanager
    def _changing(self) -> Iterator[None]:
        """If the block raises an error, the model is left as it was."""
        before = dict(vars(self))
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    def _clipped(self, inputs: Sequence[Floats]) -> list[Floats]:
        """Input that is not refused saturates, and so cannot fold back."""
        if self.experiment_ is None:
            return list(inputs)
        return list(map(self.range_.widened(self._margin).clip, inputs))

    def _opened(self, experiment: Experiment | None) -> AbstractContextManager[Any]:
        return nullcontext() if experiment is None else self.opened_board()

    def _run(
        self, board: Board, draw: Draw, inputs: Sequence[Floats], title: str
    ) -> Iterator[Floats]:
        if draw.experiment is None:
            return map(draw.taps.apply, inputs)
        states = draw.play(board, inputs, self._noise_seed(inputs))
        return track(states, f"{title} on {board.name}", len(inputs))

    def _noise_seed(self, inputs: Sequence[Floats]) -> int:
        """The same batch always meets the same noise, and training and test data never do."""
        return int(self.seed) << 64 | int(fingerprint(inputs)[:16], 16)
