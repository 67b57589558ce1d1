"""What a regressor does in real time: streams, learning as it goes, and generation."""

import math
import warnings
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from luxloop.driver.board import Board
from luxloop.driver.streams import CannotStreamError, FrameReadout, Streamed, StreamJob
from luxloop.host.learning import adaptive, free_running
from luxloop.host.learning.copies import Stretches
from luxloop.host.learning.draw import Draw
from luxloop.host.learning.estimator import ReservoirEstimator
from luxloop.host.learning.input_range import InputRange
from luxloop.host.learning.layouts import Columns, is_several
from luxloop.host.learning.past_inputs import PastInputs
from luxloop.host.learning.readouts import Readout
from luxloop.host.learning.ridge import RidgeFit
from luxloop.host.learning.stream import Piece, Stream
from luxloop.host.learning.targets import Targets
from luxloop.host.workers import one_thread
from luxloop.physics.bench import Bench
from luxloop.physics.experiment import DelayExperiment
from luxloop.spec.arrays import Floats
from luxloop.spec.checks import positive_number, whole_number
from luxloop.spec.errors import InputError, LimitError, LuxloopWarning

_RUN_IN = 1000  # steps that are replayed for a reservoir that cannot say how long it remembers
_MOST_RECURSIVE = 1000  # features whose Gram matrix, of up to 8 MB, is kept
_MOST_GENERATED = 10_000_000
_STRAY_MARGIN = 0.15  # of the training range's width


class RealTimeEstimator(ReservoirEstimator):
    """The part of `ReservoirRegressor` that `docs/realtime.md` describes."""

    direct_: PastInputs | None
    flat_: bool
    target_columns_: Columns
    target_spread_: Floats | None
    generator_: RidgeFit | None
    gram_: Floats | None
    washout_: int
    last_inputs_: Floats | None

    @abstractmethod
    def fit(self, X: Any, y: Any) -> Self: ...

    @abstractmethod
    def _read_targets(
        self, y: Any, series: Sequence[Floats], trained: Columns | None, *, several: bool
    ) -> tuple[list[Floats], Columns]: ...

    @property
    @abstractmethod
    def _is_linear(self) -> bool: ...

    def stream(self, *, rate: float = 0.0, symbols: Any = None, on_host: bool = False) -> Stream:
        """A `Stream`, whose ``push(rows)`` predicts a series that comes in pieces.

        Parameters
        ----------
        rate : for least mean squares, the share of a typical step's error that its update removes.
        symbols : the evenly spaced values that the targets take, to learn from decisions.
        on_host : apply and train the readout in floating point, though the FPGA could.
        """
        check_is_fitted(self, "readout_")
        return Stream(self, rate, symbols, on_host=on_host)

    def partial_fit(self, X: Any, y: Any, *, forgetting: float = 1.0) -> Self:
        """Learn from more steps of the last series, by recursive least squares.

        Each step multiplies the weight of those before it by ``forgetting``. An untrained model is
        trained as by `fit`, which settles its scaling, its ridge strength, its direct path, and
        the readout that `generate` uses.
        """
        if positive_number("forgetting", forgetting) > 1:
            raise InputError(f"forgetting must be at most 1, not {forgetting:g}")
        if not hasattr(self, "readout_"):
            return self.fit(X, y)
        if self.gram_ is None:
            raise InputError(
                f"partial_fit needs a model of at most {_MOST_RECURSIVE:,} features that was "
                "trained by this release of luxloop"
            )
        piece = self.piece(self.last_inputs_, X, y, strict=False)
        new, wanted = piece.inputs[piece.replayed :], piece.targets
        trusted = InputRange.of([new, np.array([self.range_.low, self.range_.high])])
        with one_thread(), self._opened(self.experiment_) as board:
            states = self._run(board, self.draw_, [piece.inputs], "Training")
            (rows,) = self.readout_.rows(self.experiment_, states, [piece.inputs])
            first = max(piece.replayed, self.washout_)
            features, settled = rows[first:], wanted[first - piece.replayed :]
            gram = adaptive.with_rows(self.gram_, features, forgetting)
            settled = settled - (self.direct_.predict(piece.inputs)[first:] if self.direct_ else 0)
            fit = adaptive.recursive_least_squares(
                self.readout_.fit, gram, features, settled, forgetting
            )
        self.readout_ = self.readout_.with_fit(fit)
        seen = Stretches.of(self._read(X, self.columns_)[0][0], wanted).keys
        self.gram_, self.range_, self.trained_on_ = (
            gram,
            trusted,
            np.union1d(self.trained_on_, seen),
        )
        self.last_inputs_ = self._recent(piece.inputs)
        self._take_witness()
        return self

    def generate(self, history: Any, steps: int) -> Floats:
        """The ``(steps, channels)`` rows that follow ``history``, each fed back as the next input.

        The model must have been trained to give the next row, as by ``fit(x[:-1], x[1:])``.
        """
        return self.run_free(history, steps)[0]

    def run_free(self, history: Any, steps: int) -> tuple[Floats, bool]:
        """As `generate`; and whether the FPGA closed the loop."""
        check_is_fitted(self, "readout_")
        fit, draw = self.generator_, self.draw_
        if fit is None:
            raise InputError(
                "this model cannot generate: train one whose targets are its inputs a step later, "
                "with fit(x[:-1], x[1:]) or --horizon 1"
            )
        if whole_number("steps", steps, least=1) > _MOST_GENERATED:
            raise LimitError(f"at most {_MOST_GENERATED:,} steps are generated, not {steps:,}")
        inputs = self._one_series(history, strict=True)
        # `washout_` may be shorter: a direct path can predict with no help from the reservoir.
        if len(inputs) <= (needed := min(self.memory_, free_running.LONGEST_WARM_UP)):
            raise InputError(
                f"the history has {len(inputs):,} steps, and the reservoir needs "
                f"{needed + 1:,} to warm up"
            )
        (past,) = self._clipped([inputs[-self.memory_ - 1 :]])
        seed, streamed = self._noise_seed([past]), None
        with one_thread(), self._opened(draw.experiment) as board:
            if draw.experiment is not None:
                self._check_bench(board, [past])
                if draw.taps.count == 1:
                    job = free_running.fed_back_job(draw, fit, past, steps)
                    streamed = self._on_fpga(board, job, seed, "closes the loop")
                elif board.gateware:
                    _tell("closes the loop", "the FPGA cannot feed input taps back")
            if streamed is None:
                outputs = free_running.generate_from_host(board, draw, fit, past, steps, seed)
            else:
                outputs = streamed.outputs[-steps:]
        if (astray := self.range_.widened(_STRAY_MARGIN).outside(outputs).any(axis=1)).any():
            message = (
                f"the generated series leaves the range of the training data at step "
                f"{astray.argmax() + 1:,}, and cannot be trusted from about there"
            )
            warnings.warn(message, LuxloopWarning, stacklevel=3)
        spread = np.where(np.isfinite(self.scaler_.spread), self.scaler_.spread, 0.0)
        return outputs * spread + self.scaler_.mean, streamed is not None

    @property
    def memory_(self) -> int:
        """How many past steps bear on a prediction, and so are replayed before new ones."""
        experiment, bench, frames = self.experiment_, self.bench_, 0.0
        if bench is None and isinstance(experiment, DelayExperiment):
            slots = (experiment.nodes + 1) * experiment.samples_per_node
            bench = Bench(delay=slots / Bench().sample_rate)
        if experiment is not None:
            frames = experiment.washout(bench or Bench(), experiment.layers)
        steps = int(frames if math.isfinite(frames) else _RUN_IN) + int(self.draw_.taps.lags[-1])
        return max(steps, self.direct_.window - 1 if self.direct_ else 0)

    def state_readout(self) -> tuple[FrameReadout, float | None]:
        """The readout's part that reads the states; and their total variance in training."""
        fit, experiment, gram = self.readout_.fit, self.experiment_, self.gram_
        count = self.draw_.taps.channels(len(self.scaler_.mean))
        count = experiment.layers * experiment.nodes if experiment else count
        weights = fit.weights[:count].copy()
        if gram is None:
            return FrameReadout(weights, fit.bias.copy(), np.zeros(count)), None
        centre = gram[-1, :count] / gram[-1, -1]
        power = float(np.trace(gram[:count, :count]) / gram[-1, -1] - centre @ centre)
        return FrameReadout(weights, fit.bias + centre @ weights, centre), power

    def piece(self, past: Floats | None, X: Any, y: Any, *, strict: bool) -> Piece:
        """The rows ``X`` after the scaled inputs ``past``."""
        new, fit = self._one_series(_as_rows(X, self.columns_), strict=strict), self.readout_.fit
        targets = np.full((len(new), len(fit.bias)), np.nan)
        if y is not None:
            y = _as_rows(y, self.target_columns_)
            ((targets,), _) = self._read_targets(y, [new], self.target_columns_, several=False)
        inputs = new if past is None else np.concatenate([past, new])
        no_states = [np.empty((len(inputs), 0))]
        (rows,) = self.readout_.rows(self.experiment_, no_states, self._clipped([inputs]))
        rest, is_read = rows[:], np.ones((len(inputs), 1))
        direct = rest @ fit.weights[len(fit.weights) - rest.shape[1] :]
        if self.direct_ is not None:
            is_read[self.range_.outside(inputs).any(axis=1) & self._is_linear] = 0
            direct = direct * is_read + self.direct_.predict(inputs)
        return Piece(inputs, len(inputs) - len(new), targets, direct, is_read)

    def play(
        self, inputs: Floats, job: Callable[[Floats], StreamJob], *, on_host: bool
    ) -> tuple[Streamed, bool]:
        """Run the ``job`` of the tapped ``inputs``, on the FPGA if it can be; say if it was."""
        (inputs,), experiment = self._clipped([inputs]), self.experiment_
        planned, streamed = job(self.draw_.taps.apply(inputs)), None
        readout, learning = planned.readout, planned.learning
        with one_thread(), self._opened(experiment) as board:
            if experiment is not None:
                self._check_bench(board, [inputs])
            if experiment is not None and not on_host:
                task = None if learning is None else "trains the readout"
                streamed = self._on_fpga(board, planned, self._noise_seed([inputs]), task)
            if streamed is not None:
                return streamed, True
            (states,) = self._run(board, self.draw_, [inputs], "Running")
            if experiment is not None:
                self._check_limit(board)
        if learning is None:
            return Streamed(readout.outputs(states), readout), False
        return adaptive.least_mean_squares(states, readout, learning), False

    def _on_fpga(
        self, board: Board, job: StreamJob, seed: int, task: str | None
    ) -> Streamed | None:
        """None if the host must do the ``task``. A user with an FPGA is told why."""
        assert self.experiment_ is not None
        try:
            streamed = board.stream(self.experiment_, job, seed=seed)
        except CannotStreamError as error:
            if task and board.gateware:
                _tell(task, str(error))
            return None
        self._check_limit(board)
        return streamed

    def _one_series(self, X: Any, *, strict: bool) -> Floats:
        if is_several(X):
            raise InputError("give the rows of one series, not a list of series")
        return self._inputs(X, strict=strict)[0]

    def _recent(self, inputs: Floats) -> Floats:
        return inputs[max(len(inputs) - self.memory_, 0) :].copy()

    def _train_readouts(
        self,
        readout: Readout,
        draw: Draw,
        inputs: Sequence[Floats],
        targets: Targets,
        next_inputs: Sequence[Floats] | None,
    ) -> RidgeFit:
        """The fit of ``readout``. The same states train any generator."""
        with one_thread(), self._opened(draw.experiment) as board:
            states, second = self._run(board, draw, inputs, "Training"), None
            if next_inputs is not None:
                wanted = replace(targets, rows=next_inputs)
                second = free_running.GeneratorTraining(board, draw, inputs, wanted)
                states = second.watch(states)
            regression = targets.gather(readout.rows(draw.experiment, states, inputs))
            fit, seed = regression.solve(targets.strengths), self._noise_seed(inputs) + len(inputs)
            self.generator_ = None if second is None else second.solve(seed)
            self.gram_ = regression.gram() if len(fit.weights) <= _MOST_RECURSIVE else None
        return fit

    def _real_time_entries(self) -> tuple[dict[str, Any], dict[str, Any]]:
        header: dict[str, Any] = {}
        arrays = {"gram": self.gram_, "last_inputs": self.last_inputs_}
        if (fit := self.generator_) is not None:
            header["generator"] = {"ridge": fit.strength, "loss": fit.loss}
            arrays |= {"generator_weights": fit.weights, "generator_bias": fit.bias}
        return header, {name: each for name, each in arrays.items() if each is not None}

    def _restore_real_time(self, header: Mapping[str, Any], arrays: Mapping[str, Any]) -> None:
        self.generator_ = None
        self.gram_, self.last_inputs_ = arrays.get("gram"), arrays.get("last_inputs")
        if fit := header.get("generator"):
            weights, bias = arrays["generator_weights"], arrays["generator_bias"]
            self.generator_ = RidgeFit(weights, bias, fit["ridge"], fit["loss"])


def _as_rows(given: Any, columns: Columns) -> Any:
    """One step may come as a number, or as a flat row with a value for each column."""
    if is_several(given) or np.ndim(given) != (columns.count > 1):
        return given
    return given.to_frame().T if hasattr(given, "to_frame") else np.reshape(given, (1, -1))


def _tell(task: str, why: str) -> None:
    warnings.warn(f"the host {task}, and not in real time: {why}", LuxloopWarning, stacklevel=4)
