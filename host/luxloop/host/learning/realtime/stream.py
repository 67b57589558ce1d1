"""A trained regressor that takes its series a piece at a time, and may learn as it goes."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from luxloop.driver.streams.job import (
    TARGET_HEADROOM,
    CannotStreamError,
    FrameReadout,
    Learning,
    Streamed,
    StreamJob,
)
from luxloop.host.learning.fitted.extrapolation import MODEL_MARGIN
from luxloop.host.learning.fitted.regressor import FittedRegressor
from luxloop.host.learning.linear.adaptive import least_mean_squares
from luxloop.host.learning.running.feature_map import OnFarInput, refuse, warn
from luxloop.host.learning.running.runner import Runner, open_runner
from luxloop.host.learning.settings.setup import Setup
from luxloop.host.workers import one_thread
from luxloop.spec.arrays import Floats
from luxloop.spec.checks import check_array, finite_number
from luxloop.spec.errors import InputError

# Past this share of the error, each update would overshoot by more than it corrects.
_UNSTABLE_RATE = 2.0
# The weights have diverged if an output is so many times further from the mean than any target.
_DIVERGENCE = 50
_CURVATURE_ROWS = 1000
_TYPICAL_TARGET_RANGE = 4.0  # standard deviations of the training targets


@dataclass(frozen=True, eq=False)
class StreamReadout(FrameReadout):
    """All of a stream's weights. It adds ``(past - direct_centre) @ direct`` to the outputs.

    ``past`` holds the inputs that the readout sees beside the states, as for a direct path.
    """

    direct: Floats
    direct_centre: Floats


@dataclass(frozen=True, eq=False)
class _Rows:
    """The rows of one call, after the replayed ones that bring the reservoir's state back.

    Attributes
    ----------
    inputs : scaled and clipped, as the reservoir gets them.
    past : the inputs that the readout sees at each step.
    uses_states : 0 where the direct path answers alone, and otherwise 1.
    correction : what is added to each output where an input lies outside the training range.
    """

    inputs: Floats
    past: Floats
    uses_states: Floats
    correction: Floats


class Stream:
    """Predicts a series piece by piece, and can learn online. See `ReservoirRegressor.stream`.

    It keeps the weights that the model had when it was opened, and never changes the model.

    Attributes
    ----------
    rate : may be changed between calls.
    readout : all its weights, which may be read and replaced between calls.
    on_fpga : whether the FPGA applied the readout in the latest call.
    late : how often the host has fallen behind the FPGA.
    """

    def __init__(
        self,
        model: FittedRegressor,
        setup: Setup,
        *,
        rate: float = 0.0,
        symbols: ArrayLike | None = None,
        on_host: bool = False,
    ) -> None:
        self._model, self._setup, self._on_host = model, setup, on_host
        fit, gram, nodes = model.readout.fit, model.gram, model.feature_map.state_count
        # Features are centred on their means in training, which least mean squares needs.
        centre = np.zeros(len(fit.weights)) if gram is None else gram[-1, :-1] / gram[-1, -1]
        self._variances = None if gram is None else gram.diagonal()[:-1] / gram[-1, -1] - centre**2
        (weights, direct), bias = np.split(fit.weights.copy(), [nodes]), fit.outputs(centre)
        input_bias = fit.bias + centre[:nodes] @ weights
        self._input_part = replace(fit, weights=direct.copy(), bias=input_bias)
        if model.direct is not None:
            direct += model.direct.fit.weights
            bias += model.direct.fit.outputs(centre[nodes:])
        self.readout = StreamReadout(weights, bias, centre[:nodes], direct, centre[nodes:])
        self._shapes = {name: each.shape for name, each in vars(self.readout).items()}
        self._spread = np.ones_like(bias) if model.target_spread is None else model.target_spread
        self._past: Floats | None = None
        self._last_target = bias
        # The latest rows that were learned from: their scaled inputs, and then their errors.
        self._errors = np.empty((0, model.feature_map.columns.channels + len(bias)))
        self.rate, self._symbols = rate, _checked_symbols(symbols)
        self.on_fpga, self.late = False, 0
        self._check_settings()

    def push(self, X: ArrayLike, y: ArrayLike | None = None, *, strict: bool = True) -> Floats:
        """The predictions for the rows ``X``, which carry on from the last call's.

        A new stream starts from rest, so those of its first ``model.washout_`` rows are poor.

        With a rate, each row is learned from after it is predicted: from its row of ``y``; or else,
        if the stream has symbols, from the one that is nearest to the prediction. A call that is
        refused leaves the stream as it was.
        """
        return self.advance(X, y, refuse if strict else warn)

    def advance(self, X: object, y: object, on_far: OnFarInput) -> Floats:
        """As `push`, with a function that is told of input far from the training data."""
        self._check_settings()
        model, replayed = self._model, 0 if self._past is None else len(self._past)
        inputs, targets = model.read_continuation(self._past, X, y, on_far)
        self._check_curvature(X, inputs[replayed:], on_far)
        rows, learning = self._rows(inputs, replayed), None
        if self.rate and (y is not None or self._symbols is not None):
            learning = self._learning(targets - rows.correction, max(replayed, model.warm_up))
        with open_runner(self._setup, model.feature_map) as runner, one_thread():
            runner.check_bench(model, [rows.inputs])
            from_fpga = None if self._on_host else self._play_on_fpga(runner, rows, learning)
            streamed = from_fpga or self._play_on_host(runner, rows, learning)
        if learning is not None:
            self._check_stability(streamed, learning)
            self.readout = replace(self.readout, **vars(streamed.readout))
            self._last_target = self._last_target if y is None else learning.targets[-1]
        self._past, self.on_fpga = model.recent(inputs), from_fpga is not None
        self.late += streamed.late
        outputs = (streamed.outputs + rows.correction)[replayed:]
        if learning is not None and y is not None and model.extrapolates:
            errors = np.hstack([inputs[replayed:], targets[replayed:] - outputs])
            self._errors = np.vstack([self._errors, errors])[-_CURVATURE_ROWS:]
        return outputs[:, 0] if model.is_flat else outputs

    def _check_curvature(self, X: object, inputs: Floats, on_far: OnFarInput) -> None:
        """Before extrapolating, see whether the errors of the latest learned rows show a bend."""
        mapped = self._model.feature_map
        if len(self._errors) and mapped.input_range.widened(MODEL_MARGIN).outside(inputs).any():
            learned, errors = np.hsplit(self._errors, [mapped.columns.channels])
            self._model.with_margins_for(learned, errors).read_continuation(None, X, None, on_far)

    def _rows(self, inputs: Floats, replayed: int) -> _Rows:
        """Split scaled input into what the reservoir and the direct path each get."""
        model, no_states = self._model, [np.empty((len(inputs), 0))] * 2
        (clipped,) = model.feature_map.clip([inputs])
        features = model.readout.rows(model.feature_map.experiment, no_states, [inputs, clipped])
        past, clipped_past = (each[:] for each in features)
        uses_states = 1.0 - model.is_extrapolated(inputs, replayed)[:, None]
        # The reservoir's readout sees clipped input, and has no say where the line goes on alone.
        on_inputs = self._input_part.outputs
        correction = uses_states * on_inputs(clipped_past) - on_inputs(past)
        return _Rows(clipped, past, uses_states, correction)

    def _learning(self, targets: Floats, first: int) -> Learning:
        """The settings of least mean squares on the states, from the step ``first`` on."""
        nodes = len(self.readout.weights)
        if self._variances is None or (power := self._variances[:nodes].sum()) <= 0:
            raise InputError("this model does not hold the spread of its states: train it again")
        if self._symbols is not None and len(self.readout.direct):
            raise InputError(
                "decisions need a readout of the states alone: train with direct=False"
            )
        # The bias learns as fast as an average node's weight.
        constant = float(np.sqrt(power / nodes))
        rates = (np.arange(len(targets)) >= first) * self.rate / (power + constant**2)
        return Learning(targets, rates, constant, self._symbols)

    def _play_on_fpga(
        self, runner: Runner, rows: _Rows, learning: Learning | None
    ) -> Streamed | None:
        """Apply and train the readout on the FPGA. Returns None if the host must do it."""
        tapped = self._model.feature_map.taps.apply(rows.inputs)
        seed = runner.noise_seed([rows.inputs])
        try:
            if learning is None:
                streamed = runner.stream(self._model, StreamJob(tapped, self.readout), seed)
                return replace(streamed, outputs=self._with_direct_path(streamed.outputs, rows))
            if len(self.readout.direct):
                raise CannotStreamError(
                    "the FPGA cannot learn a direct path: train with direct=False"
                )
            return self._learn_on_fpga(runner, tapped, learning, seed)
        except CannotStreamError as reason:
            if learning is not None:
                runner.warn_of_host("trains the readout", reason)
            return None

    def _learn_on_fpga(
        self, runner: Runner, tapped: Floats, learning: Learning, seed: int
    ) -> Streamed:
        """Run least mean squares on the FPGA, widening its number format as the targets grow.

        A target that is too large ends a job. Its row is predicted in the old format, so that no
        output depends on it.
        """
        readout: FrameReadout = self.readout
        outputs, late, first, latest = np.empty((0, len(readout.bias))), 0, 0, self._last_target
        steps = np.arange(len(tapped))
        while True:
            reach = np.maximum(_TYPICAL_TARGET_RANGE * self._spread, np.abs(latest - readout.bias))
            distances = np.abs(learning.targets - readout.bias)
            too_large = (distances > TARGET_HEADROOM * reach).any(axis=1)
            too_large &= (learning.rates > 0) & (steps >= first) & (self._symbols is None)
            end = int(too_large.argmax()) if too_large.any() else len(steps)
            played = slice(max(first - self._model.memory, 0), end + 1)
            rates = learning.rates * ((first <= steps) & (steps < end))
            part = replace(learning, targets=learning.targets[played], rates=rates[played])
            job = StreamJob(tapped[played], readout, replace(part, reach=reach))
            streamed = runner.stream(self._model, job, seed + first)
            outputs = np.vstack([outputs, streamed.outputs[len(outputs) - played.start :]])
            readout, late = streamed.readout, late + streamed.late
            if end == len(steps) or streamed.saturated:
                return Streamed(outputs, readout, late, streamed.saturated)
            first, latest = end, learning.targets[end]

    def _play_on_host(self, runner: Runner, rows: _Rows, learning: Learning | None) -> Streamed:
        """As the FPGA would, but in floating point and with the direct path learning too."""
        readout, nodes = self.readout, len(self.readout.weights)
        (states,) = runner.states(self._model.feature_map, [rows.inputs])
        runner.check_dac_limit(self._model)
        if learning is None or self._variances is None:
            return Streamed(self._with_direct_path(readout.outputs(states), rows), readout)
        # The past inputs get as large a share of each update as the states do.
        power, direct_power = (each.sum() for each in np.split(self._variances, [nodes]))
        scale = np.sqrt(power / direct_power) if direct_power > 0 else 1.0
        past = scale * (rows.past - readout.direct_centre)
        features = np.hstack([rows.uses_states * (states - readout.centre), past])
        # A trend leaves the training range, and the usual step would then overshoot.
        added_power = np.maximum(scale**2 * direct_power, (past**2).sum(axis=1))
        rates = learning.rates / (1 + added_power / (power + learning.constant**2))
        weights = np.vstack([readout.weights, readout.direct / scale])
        joint = FrameReadout(weights, readout.bias, np.zeros(len(weights)))
        streamed = least_mean_squares(features, joint, replace(learning, rates=rates))
        weights, direct = np.split(streamed.readout.weights, [nodes])
        learned = replace(readout, weights=weights, direct=direct * scale)
        return replace(streamed, readout=replace(learned, bias=streamed.readout.bias))

    def _with_direct_path(self, of_states: Floats, rows: _Rows) -> Floats:
        """Add the direct path's outputs to those of the states."""
        readout = self.readout
        direct = (rows.past - readout.direct_centre) @ readout.direct + readout.bias
        return rows.uses_states * (of_states - readout.bias) + direct

    def _check_stability(self, streamed: Streamed, learning: Learning) -> None:
        """Raise `InputError` if the weights have diverged, or the FPGA has saturated."""
        mean, learned = self.readout.bias, learning.rates > 0
        distances = np.nan_to_num(np.abs(np.vstack([self._last_target, learning.targets]) - mean))
        limits = _DIVERGENCE * np.maximum(np.maximum.accumulate(distances)[1:], self._spread)
        if streamed.saturated or not (np.abs(streamed.outputs - mean) <= limits)[learned].all():
            raise InputError(f"the weights ran away at a rate of {self.rate:g}: lower it")

    def _check_settings(self) -> None:
        """Check what the user may have changed since the last call."""
        if finite_number("rate", self.rate, least=0) >= _UNSTABLE_RATE:
            raise InputError(f"rate must be below {_UNSTABLE_RATE:g}, not {self.rate:g}")
        if not isinstance(self.readout, StreamReadout):
            raise InputError("give new weights as dataclasses.replace(stream.readout, weights=...)")
        for name, values in vars(self.readout).items():
            check_array(f"stream.readout.{name}", values, self._shapes[name])


def _checked_symbols(symbols: ArrayLike | None) -> Floats | None:
    """The symbols in rising order, which must be evenly spaced."""
    if symbols is None:
        return None
    levels = np.unique([finite_number("a symbol", each) for each in np.ravel(symbols).tolist()])
    if len(levels) < 2 or not np.allclose(np.diff(levels), levels[1] - levels[0], atol=0):
        raise InputError("symbols must be two or more evenly spaced numbers")
    return levels
