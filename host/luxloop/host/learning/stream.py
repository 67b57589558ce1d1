"""A trained regressor that takes its series a piece at a time."""

from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from luxloop.driver.streams import (
    TARGET_HEADROOM,
    CannotStreamError,
    FrameReadout,
    Learning,
    Streamed,
)
from luxloop.host.learning.adaptive import least_mean_squares
from luxloop.host.learning.input_range import FarInput
from luxloop.spec.arrays import Floats
from luxloop.spec.checks import check_array, finite_number
from luxloop.spec.errors import InputError

# Past this share of the error, each update would overshoot by more than it corrects.
_UNSTABLE_RATE = 2.0
# An output so many times further from the mean than the targets are has run away.
_RUNAWAY = 50
_USUAL_REACH = 4.0  # standard deviations of the training targets


@dataclass(frozen=True, eq=False)
class StreamReadout(FrameReadout):
    """All of a stream's weights. It adds ``(past - direct_centre) @ direct`` to the outputs.

    ``past`` holds the inputs that the readout sees beside the states, as for a direct path.
    """

    direct: Floats
    direct_centre: Floats


@dataclass(frozen=True, eq=False)
class Piece:
    """New rows, after the ``replayed`` ones that bring the state back.

    Attributes
    ----------
    inputs : all of them, scaled.
    targets : of all of them; NaN where they are not known.
    past : the inputs that the readout sees at each.
    is_read : whether the states count towards each output.
    correction : what is added to each output where an input lies outside the training range.
    """

    inputs: Floats
    replayed: int
    targets: Floats
    past: Floats
    is_read: Floats
    correction: Floats


class Source(Protocol):
    """What a `Stream` needs of its model."""

    flat_: bool
    target_spread_: Floats | None

    @property
    def memory_(self) -> int: ...

    @property
    def washout_(self) -> int: ...

    def stream_readout(self) -> tuple[StreamReadout, Floats | None]: ...

    def piece(self, past: Floats | None, X: Any, y: Any, far: FarInput) -> Piece: ...

    def play_on_fpga(
        self, inputs: Floats, steps: slice, readout: FrameReadout, learning: Learning | None
    ) -> Streamed: ...

    def play_for_host(self, inputs: Floats, why: CannotStreamError | None) -> Floats: ...


class Stream:
    """Made by `ReservoirRegressor.stream`. It keeps the model as it was then, and leaves it so.

    Attributes
    ----------
    rate : may be changed between calls.
    readout : all its weights, which may be read and replaced between calls.
    on_fpga : whether the FPGA applied the readout in the latest call.
    late : how often the host has fallen behind the FPGA.
    """

    def __init__(self, model: Source, rate: float, symbols: Any, *, on_host: bool) -> None:
        self._model, self._on_host = model, on_host
        self._past: Floats | None = None
        self.readout, self._variances = model.stream_readout()
        self._shapes = {name: each.shape for name, each in vars(self.readout).items()}
        self._last_target = self.readout.bias
        self.rate, self._symbols = rate, _checked(symbols)
        self.on_fpga, self.late = False, 0
        self._checked_rate()

    def push(self, X: Any, y: Any = None, *, strict: bool = True) -> Floats:
        """The predictions for the rows ``X``, which carry on from the last call's.

        A new stream starts from rest, so those of its first ``model.washout_`` rows are poor.

        With a rate, each row is learned from after it is predicted: from its row of ``y``; or else,
        if the stream has symbols, from the one that is nearest to the prediction. A call that is
        refused leaves the stream as it was.
        """
        self._check_readout()
        piece = self._model.piece(self._past, X, y, "refuse" if strict else "warn")
        learning, why = self._learning(piece, has_targets=y is not None), None
        try:
            done = None if self._on_host else self._play_on_fpga(piece, learning)
        except CannotStreamError as error:
            done, why = None, error if learning else None
        if (streamed := done) is None:
            streamed = self._on_states(
                self._model.play_for_host(piece.inputs, why), piece, learning
            )
        if learning is not None:
            self._check_stability(streamed, learning)
            self.readout = replace(self.readout, **vars(streamed.readout))
            self._last_target = np.where(y is None, self._last_target, learning.targets[-1])
        self._past = piece.inputs[max(len(piece.inputs) - self._model.memory_, 0) :]
        self.on_fpga, self.late = done is not None, self.late + streamed.late
        outputs = (streamed.outputs + piece.correction)[piece.replayed :]
        return outputs[:, 0] if self._model.flat_ else outputs

    def _play_on_fpga(self, piece: Piece, learning: Learning | None) -> Streamed:
        readout = self.readout
        if learning is None:
            streamed = self._model.play_on_fpga(piece.inputs, slice(None), readout, None)
            return replace(streamed, outputs=self._with_direct_path(streamed.outputs, piece))
        if len(readout.direct):
            raise CannotStreamError("the FPGA cannot learn a direct path: train with direct=False")
        return self._learn_on_fpga(piece.inputs, learning)

    def _learn_on_fpga(self, inputs: Floats, learning: Learning) -> Streamed:
        """A target too large for the number format ends a job, and the next has a wider one.

        The row of that target is predicted in the old format, so that no output depends on it.
        """
        readout: FrameReadout = self.readout
        outputs, late, first, latest = np.empty((0, len(readout.bias))), 0, 0, self._last_target
        while True:
            reach = np.maximum(_USUAL_REACH * self._spread(), np.abs(latest - readout.bias))
            fits = ~(np.abs(learning.targets - readout.bias) > TARGET_HEADROOM * reach).any(axis=1)
            too_large = first + np.flatnonzero((~fits & (learning.rates > 0))[first:])
            end = int(too_large[0]) if len(too_large) and self._symbols is None else len(inputs)
            steps = slice(max(first - self._model.memory_, 0), end + 1)
            is_learned = (first <= np.arange(len(inputs))) & (np.arange(len(inputs)) < end)
            rates = (learning.rates * is_learned)[steps]
            job = replace(learning, targets=learning.targets[steps], rates=rates, reach=reach)
            streamed = self._model.play_on_fpga(inputs, steps, readout, job)
            outputs = np.vstack([outputs, streamed.outputs[len(outputs) - steps.start :]])
            readout, late = streamed.readout, late + streamed.late
            if end == len(inputs) or streamed.saturated:
                return Streamed(outputs, readout, late, streamed.saturated)
            first, latest = end, learning.targets[end]

    def _on_states(self, states: Floats, piece: Piece, learning: Learning | None) -> Streamed:
        """As the FPGA would, but in floating point and with the direct path learning too."""
        readout = self.readout
        if learning is None:
            return Streamed(self._with_direct_path(readout.outputs(states), piece), readout)
        assert self._variances is not None
        # The past inputs get as large a share of each update as the states do.
        power, direct_power = (
            each.sum() for each in np.split(self._variances, [len(readout.centre)])
        )
        scale = np.sqrt(power / direct_power) if direct_power > 0 else 1.0
        past = scale * (piece.past - readout.direct_centre)
        features = np.hstack([piece.is_read * (states - readout.centre), past])
        # A trend leaves the training range, and the usual step would then overshoot.
        extra = np.maximum(scale**2 * direct_power, (past**2).sum(axis=1))
        rates = learning.rates / (1 + extra / (power + learning.constant**2))
        weights = np.vstack([readout.weights, readout.direct / scale])
        joint = FrameReadout(weights, readout.bias, np.zeros(len(weights)))
        streamed = least_mean_squares(features, joint, replace(learning, rates=rates))
        weights, direct = np.split(streamed.readout.weights, [len(readout.weights)])
        learned = replace(
            readout, weights=weights, bias=streamed.readout.bias, direct=direct * scale
        )
        return replace(streamed, readout=learned)

    def _with_direct_path(self, of_states: Floats, piece: Piece) -> Floats:
        readout = self.readout
        direct = (piece.past - readout.direct_centre) @ readout.direct + readout.bias
        return piece.is_read * (of_states - readout.bias) + direct

    def _learning(self, piece: Piece, *, has_targets: bool) -> Learning | None:
        rate, nodes = self._checked_rate(), len(self.readout.weights)
        if not rate or not (has_targets or self._symbols is not None):
            return None
        if self._variances is None or (power := self._variances[:nodes].sum()) <= 0:
            raise InputError("this model does not hold the spread of its states: train it again")
        if self._symbols is not None and len(self.readout.direct):
            raise InputError(
                "decisions need a readout of the states alone: train with direct=False"
            )
        learns = np.arange(len(piece.inputs)) >= max(piece.replayed, self._model.washout_)
        # The bias learns as fast as an average node's weight.
        constant = float(np.sqrt(power / nodes))
        rates, reach = learns * rate / (power + constant**2), _USUAL_REACH * self._spread()
        return Learning(piece.targets - piece.correction, rates, constant, self._symbols, reach)

    def _spread(self) -> Floats:
        assert self._model.target_spread_ is not None
        return self._model.target_spread_

    def _check_stability(self, streamed: Streamed, learning: Learning) -> None:
        mean, learned = self.readout.bias, learning.rates > 0
        misses = np.nan_to_num(np.abs(np.vstack([self._last_target, learning.targets]) - mean))
        reach = np.maximum(np.maximum.accumulate(misses)[1:], self._spread())
        if (
            streamed.saturated
            or not (np.abs(streamed.outputs - mean) <= _RUNAWAY * reach)[learned].all()
        ):
            raise InputError(f"the weights ran away at a rate of {self.rate:g}: lower it")

    def _check_readout(self) -> None:
        if not isinstance(self.readout, StreamReadout):
            raise InputError("give new weights as dataclasses.replace(stream.readout, weights=...)")
        for name, shape in self._shapes.items():
            check_array(f"stream.readout.{name}", getattr(self.readout, name), shape)

    def _checked_rate(self) -> float:
        if (rate := finite_number("rate", self.rate, least=0)) >= _UNSTABLE_RATE:
            raise InputError(f"rate must be below {_UNSTABLE_RATE:g}, not {rate:g}")
        return rate


def _checked(symbols: Any) -> Floats | None:
    if symbols is None:
        return None
    levels = np.unique([finite_number("a symbol", each) for each in np.ravel(symbols).tolist()])
    if len(levels) < 2 or not np.allclose(np.diff(levels), levels[1] - levels[0], atol=0):
        raise InputError("symbols must be two or more evenly spaced numbers")
    return levels
