"""What a regressor does in real time: streams, learning as it goes, and generation."""

import math
import warnings
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from luxloop.driver.board import Board
from luxloop.driver.streams import CannotStreamError, FrameReadout, Learning, Streamed, StreamJob
from luxloop.host.learning import adaptive, free_running
from luxloop.host.learning.copies import Stretches
from luxloop.host.learning.draw import Draw
from luxloop.host.learning.estimator import ReservoirEstimator
from luxloop.host.learning.extrapolation import linear_margins
from luxloop.host.learning.input_range import FarInput, InputRange
from luxloop.host.learning.layouts import Columns, is_several
from luxloop.host.learning.past_inputs import PastInputs
from luxloop.host.learning.readouts import Readout
from luxloop.host.learning.ridge import RidgeFit
from luxloop.host.learning.stream import Piece, Stream, StreamReadout
from luxloop.host.learning.targets import UNUSED, Targets
from luxloop.host.workers import one_thread
from luxloop.physics.bench import Bench
from luxloop.physics.experiment import DelayExperiment
from luxloop.spec.arrays import Flags, Floats
from luxloop.spec.checks import positive_number, whole_number
from luxloop.spec.errors import DataWarning, InputError, LimitError, LuxloopWarning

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
    generator_gram_: Floats | None
    margins_: Floats
    target_range_: InputRange
    washout_: int
    last_inputs_: Floats | None

    @abstractmethod
    def fit(self, X: Any, y: Any) -> Self: ...

    @abstractmethod
    def _read_targets(
        self, y: Any, series: Sequence[Floats], trained: Columns | None, *, several: bool
    ) -> tuple[list[Floats], Columns]: ...

    def stream(self, *, rate: float = 0.0, symbols: Any = None, on_host: bool = False) -> Stream:
        """A `Stream`, whose ``push(rows)`` predicts a series that comes in pieces.

        Parameters
        ----------
        rate : for least mean squares, the share of a typical step's error that its update removes.
        symbols : the evenly spaced values that the targets take, to learn from decisions.
        on_host : apply and train the readout in floating point, though the FPGA could.
        """
        check_is_fitted(self, "readout_")
        return Stream(copy(self), rate, symbols, on_host=on_host)

    def partial_fit(self, X: Any, y: Any, *, forgetting: float = 1.0) -> Self:
        """Learn from more steps of the last series, by recursive least squares.

        Each step multiplies the weight of those before it by ``forgetting``. An untrained model is
        trained as by `fit`, which settles its scaling, its ridge strengths and its window.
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
        inputs, targets = self._continued(self.last_inputs_, X, y, "warn", needs_targets=True)
        new = ~np.isnan(targets[:, 0])
        learned = new & (np.arange(len(inputs)) >= self.washout_)
        with self._changing(), one_thread(), self._opened(self.experiment_) as board:
            if self.experiment_ is not None:
                self._check_bench(board, [inputs])
            (states,) = self._run(board, self.draw_, [inputs], "Training")
            (rows,) = self.readout_.rows(self.experiment_, [states], [inputs])
            self._learn(rows[:][learned], targets[learned], forgetting)
            self._learn_to_generate(states[learned], inputs[learned], targets[learned], forgetting)
            seen = Stretches.of(
                self._read(_as_rows(X, self.columns_), self.columns_)[0][0], targets[new]
            )
            self.trained_on_ = np.union1d(self.trained_on_, seen.keys)
            self._narrow_margins(inputs, targets, learned)
            self.range_ = self.range_.including(inputs[new])
            self.target_range_ = self.target_range_.including(targets[new])
            self.last_inputs_ = self._recent(inputs)
        self._take_witness()
        return self

    def _narrow_margins(self, inputs: Floats, targets: Floats, learned: Flags) -> None:
        if self.direct_ is not None and (self.margins_ > self._margin).any():
            assert self.target_spread_ is not None
            residuals = (targets - self.direct_.predict(inputs)) / self.target_spread_
            left = Targets([residuals], [np.where(learned, 0, UNUSED)], np.empty(0))
            found = linear_margins([inputs], left, self.direct_.window)
            self.margins_ = np.minimum(self.margins_, found)

    def _learn(self, rows: Floats, targets: Floats, forgetting: float) -> None:
        assert self.gram_ is not None
        self.gram_, fit = adaptive.with_rows(self.gram_, rows, forgetting), self.readout_.fit
        moved = np.zeros((len(self.gram_), len(fit.bias)))
        if (direct := self.direct_) is not None:
            # The direct path's inputs are the last of the readout's features.
            own = slice(len(fit.weights) - len(direct.fit.weights), None)
            line = adaptive.recursive_least_squares(
                direct.fit, self.gram_[own, own], rows[:, own], targets, forgetting
            )
            moved[own] = np.vstack([line.weights - direct.fit.weights, line.bias - direct.fit.bias])
            targets, self.direct_ = (
                targets - direct.fit.outputs(rows[:, own]),
                replace(direct, fit=line),
            )
        self.readout_ = self.readout_.with_fit(
            adaptive.recursive_least_squares(fit, self.gram_, rows, targets, forgetting, moved)
        )

    def _learn_to_generate(
        self, states: Floats, inputs: Floats, targets: Floats, forgetting: float
    ) -> None:
        """A generator that cannot learn is dropped, since it would give the old series."""
        fit, gram, self.generator_ = self.generator_, self.generator_gram_, None
        if fit is not None and gram is not None:
            rows = np.hstack([states[:, : len(fit.weights) - len(fit.bias)], inputs])
            self.generator_gram_ = gram = adaptive.with_rows(gram, rows, forgetting)
            following = (targets - self.scaler_.mean) / self.scaler_.spread
            self.generator_ = adaptive.recursive_least_squares(
                fit, gram, rows, following, forgetting
            )

    def generate(self, history: Any, steps: int) -> Floats:
        """The ``(steps, channels)`` rows that follow ``history``, each fed back as the next input.

        The model must have been trained to give the next row, as by ``fit(x[:-1], x[1:])``.
        """
        return self.run_free(history, steps)[0]

    def run_free(self, history: Any, steps: int) -> tuple[Floats, bool]:
        """As `generate`; and whether the FPGA closed the loop."""
        outputs, on_fpga = self.run_free_unchecked(history, steps)
        trusted = self.range_.widened(_STRAY_MARGIN).unscaled(self.scaler_)
        if (astray := ~(trusted.clip(outputs) == outputs).all(axis=1)).any():
            raise InputError(
                f"the generated series leaves the range of the training data at step "
                f"{astray.argmax() + 1:,}, so this model cannot carry it on: generate fewer steps, "
                "or train with more nodes, more channels or another seed"
            )
        return outputs, on_fpga

    def run_free_unchecked(self, history: Any, steps: int) -> tuple[Floats, bool]:
        """As `run_free`, wherever the series goes. It is for scoring against the truth."""
        check_is_fitted(self, "readout_")
        fit, draw = self.generator_, self.draw_
        if fit is None:
            raise InputError(
                "this model cannot generate: train one whose targets are its inputs a step later, "
                "with fit(x[:-1], x[1:]) or --horizon 1"
            )
        if whole_number("steps", steps, least=1) > _MOST_GENERATED:
            raise LimitError(f"at most {_MOST_GENERATED:,} steps are generated, not {steps:,}")
        inputs = self._one_series(history, "refuse")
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
                    try:
                        streamed = board.stream(draw.experiment, job, seed=seed)
                        self._check_limit(board)
                    except CannotStreamError as error:
                        _tell(board, "closes the loop", error)
                else:
                    _tell(board, "closes the loop", "the FPGA cannot feed input taps back")
            if streamed is None:
                outputs = free_running.generate_from_host(board, draw, fit, past, steps, seed)
            else:
                outputs = streamed.outputs[-steps:]
        return self.scaler_.undo(outputs), streamed is not None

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

    def stream_readout(self) -> tuple[StreamReadout, Floats | None]:
        """All weights, about the features' means in training; and the features' variances."""
        fit, experiment, gram = self.readout_.fit, self.experiment_, self.gram_
        count = self.draw_.taps.channels(len(self.scaler_.mean))
        count = experiment.layers * experiment.nodes if experiment else count
        centre, variances = np.zeros(len(fit.weights)), None
        if gram is not None:
            centre = gram[-1, :-1] / gram[-1, -1]
            variances = gram.diagonal()[:-1] / gram[-1, -1] - centre**2
        (weights, direct), bias = np.split(fit.weights.copy(), [count]), fit.outputs(centre)
        if self.direct_ is not None:
            direct += self.direct_.fit.weights
            bias += self.direct_.fit.outputs(centre[count:])
        return StreamReadout(weights, bias, centre[:count], direct, centre[count:]), variances

    def piece(self, past: Floats | None, X: Any, y: Any, far: FarInput) -> Piece:
        """The rows ``X`` after the scaled inputs ``past``."""
        inputs, targets = self._continued(past, X, y, far, needs_targets=False)
        replayed, no_states = 0 if past is None else len(past), [np.empty((len(inputs), 0))] * 2
        given = [inputs, *self._clipped([inputs])]
        seen, clipped = (each[:] for each in self.readout_.rows(self.experiment_, no_states, given))
        is_read = 1.0 - self._is_extrapolated(inputs, replayed)[:, None]
        # The reservoir's readout sees clipped input, and has no say where the line goes on alone.
        fit, centre = self.readout_.fit, self.stream_readout()[0].centre
        own = replace(
            fit,
            weights=fit.weights[len(centre) :],
            bias=fit.bias + centre @ fit.weights[: len(centre)],
        )
        correction = is_read * own.outputs(clipped) - own.outputs(seen)
        return Piece(inputs, replayed, targets, seen, is_read, correction)

    def play_on_fpga(
        self, inputs: Floats, steps: slice, readout: FrameReadout, learning: Learning | None
    ) -> Streamed:
        """Stream these ``steps`` of ``inputs``. Their noise does not depend on where they end."""
        if self.experiment_ is None:
            raise CannotStreamError("there is no reservoir")
        (inputs,) = self._clipped([inputs])
        job = StreamJob(self.draw_.taps.apply(inputs)[steps], readout, learning)
        seed = self._noise_seed([inputs]) + (steps.start or 0)
        with one_thread(), self._opened(self.experiment_) as board:
            self._check_bench(board, [inputs])
            streamed: Streamed = board.stream(self.experiment_, job, seed=seed)
            self._check_limit(board)
        return streamed

    def play_for_host(self, inputs: Floats, why: CannotStreamError | None) -> Floats:
        """The states of ``inputs``. A user with an FPGA is told ``why`` it does not learn."""
        (inputs,) = self._clipped([inputs])
        with one_thread(), self._opened(self.experiment_) as board:
            if self.experiment_ is not None:
                self._check_bench(board, [inputs])
            (states,) = self._run(board, self.draw_, [inputs], "Running")
            if self.experiment_ is not None:
                self._check_limit(board)
                if why is not None:
                    _tell(board, "trains the readout", why)
        return states

    def _continued(
        self, past: Floats | None, X: Any, y: Any, far: FarInput, *, needs_targets: bool
    ) -> tuple[Floats, Floats]:
        """The scaled inputs ``past`` and then ``X``; and their targets, or NaN if not given."""
        new = self._one_series(_as_rows(X, self.columns_), far)
        inputs = new if past is None else np.concatenate([past, new])
        targets = np.full((len(inputs), self.target_columns_.count), np.nan)
        if y is not None or needs_targets:
            y = y if y is None else _as_rows(y, self.target_columns_)
            ((targets[-len(new) :],), _) = self._read_targets(
                y, [new], self.target_columns_, several=False
            )
        return inputs, targets

    def _is_extrapolated(self, inputs: Floats, first: int = 0) -> Flags:
        """The steps that the direct path answers alone. A warning counts those from ``first``."""
        follows = (self.margins_ > self._margin) & (self.experiment_ is not None)
        outside = self.range_.outside(inputs) @ follows
        if count := outside[first:].sum():
            message = (
                f"{count:,} steps lie outside the training range, and are answered by the linear "
                "path alone."
            )
            warnings.warn(message, DataWarning, stacklevel=1)
        return np.asarray(outside)

    def _one_series(self, X: Any, far: FarInput) -> Floats:
        if is_several(X):
            raise InputError("give the rows of one series, not a list of series")
        return self._inputs(X, far)[0]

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
            self.generator_, gram = (None, None) if second is None else second.solve(seed)
            is_recursive = len(fit.weights) <= _MOST_RECURSIVE
            self.gram_, self.generator_gram_ = (
                (regression.gram(), gram) if is_recursive else (None, None)
            )
        return fit

    def _real_time_entries(self) -> tuple[dict[str, Any], dict[str, Any]]:
        header: dict[str, Any] = {}
        arrays = {"gram": self.gram_, "last_inputs": self.last_inputs_}
        if (fit := self.generator_) is not None:
            header["generator"] = {"ridge": fit.strength, "loss": fit.loss}
            arrays |= {"generator_weights": fit.weights, "generator_bias": fit.bias}
            arrays["generator_gram"] = self.generator_gram_
        return header, {name: each for name, each in arrays.items() if each is not None}

    def _restore_real_time(self, header: Mapping[str, Any], arrays: Mapping[str, Any]) -> None:
        self.generator_, self.generator_gram_ = None, arrays.get("generator_gram")
        self.gram_, self.last_inputs_ = arrays.get("gram"), arrays.get("last_inputs")
        if fit := header.get("generator"):
            weights, bias = arrays["generator_weights"], arrays["generator_bias"]
            self.generator_ = RidgeFit(weights, bias, fit["ridge"], fit["loss"])


def _as_rows(given: Any, columns: Columns) -> Any:
    """One step may come as a number, or as a flat row with a value for each column."""
    if is_several(given) or np.ndim(given) != (columns.count > 1):
        return given
    return given.to_frame().T if hasattr(given, "to_frame") else np.reshape(given, (1, -1))


def _tell(board: Board, task: str, why: object) -> None:
    if board.gateware:
        message = f"the host {task}, and not in real time: {why}"
        warnings.warn(message, LuxloopWarning, stacklevel=4)
