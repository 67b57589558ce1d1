"""A trained regressor that takes its series a piece at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from luxloop.driver.streams import FrameReadout, Learning, Streamed, StreamJob
from luxloop.spec.arrays import Floats
from luxloop.spec.checks import finite_number
from luxloop.spec.errors import InputError

# Past this share of the error, each update would overshoot by more than it corrects.
_UNSTABLE_RATE = 2.0
# An output so many times further from the mean than the targets are has run away.
_RUNAWAY = 50


@dataclass(frozen=True, eq=False)
class Piece:
    """New rows, after the ``replayed`` ones that bring the state back.

    Attributes
    ----------
    inputs : all of them, scaled.
    targets : of the new rows; NaN if they are not known.
    direct : the part of each output that comes from past inputs, and not from the states.
    is_read : whether the states count towards each output.
    """

    inputs: Floats
    replayed: int
    targets: Floats
    direct: Floats
    is_read: Floats


class Source(Protocol):
    """What a `Stream` needs of its model."""

    flat_: bool
    target_spread_: Floats | None

    @property
    def memory_(self) -> int: ...

    @property
    def washout_(self) -> int: ...

    def state_readout(self) -> tuple[FrameReadout, float | None]: ...

    def piece(self, past: Floats | None, X: Any, y: Any, *, strict: bool) -> Piece: ...

    def play(
        self, inputs: Floats, job: Callable[[Floats], StreamJob], *, on_host: bool
    ) -> tuple[Streamed, bool]: ...


class Stream:
    """Made by `ReservoirRegressor.stream`. It leaves its model as it is.

    Attributes
    ----------
    rate : may be changed between calls.
    readout : the weights of the states, which may be read and replaced between calls.
    on_fpga : whether the FPGA applied the readout in the latest call.
    late : how often the host has fallen behind the FPGA.
    """

    def __init__(self, model: Source, rate: float, symbols: Any, *, on_host: bool) -> None:
        self._model, self._on_host, self._past = model, on_host, None
        self.readout, self._power = model.state_readout()
        self.rate, self._symbols = rate, _checked(symbols)
        self.on_fpga, self.late = False, 0
        self._checked_rate()

    def push(self, X: Any, y: Any = None, *, strict: bool = True) -> Floats:
        """The predictions for the rows ``X``, which carry on from the last call's.

        A new stream starts from rest, so those of its first ``model.washout_`` rows are poor.

        With a rate, each row is learned from after it is predicted: from its row of ``y``; or else,
        if the stream has symbols, from the one that is nearest to the prediction.
        """
        model = self._model
        if not isinstance(self.readout, FrameReadout):
            raise InputError("give new weights as dataclasses.replace(stream.readout, weights=...)")
        piece = model.piece(self._past, X, y, strict=strict)
        learning = self._learning(piece, has_targets=y is not None)
        streamed, self.on_fpga = model.play(
            piece.inputs,
            lambda tapped: StreamJob(tapped, self.readout, learning),
            on_host=self._on_host,
        )
        if learning is not None and self._has_run_away(streamed.outputs, learning):
            raise InputError(f"the weights ran away at a rate of {self.rate:g}: lower it")
        if learning is not None:
            self.readout = streamed.readout
        self._past = piece.inputs[max(len(piece.inputs) - model.memory_, 0) :]  # type: ignore[assignment]
        self.late += streamed.late
        outputs = (streamed.outputs * piece.is_read + piece.direct)[piece.replayed :]
        return outputs[:, 0] if model.flat_ else outputs

    def _learning(self, piece: Piece, *, has_targets: bool) -> Learning | None:
        rate = self._checked_rate()
        if not rate or not (has_targets or self._symbols is not None):
            return None
        if not self._power:
            raise InputError("this model does not hold the spread of its states: train it again")
        if self._symbols is not None and piece.direct.any():
            raise InputError(
                "decisions need a readout of the states alone: train with direct=False"
            )
        targets = np.pad(piece.targets, ((piece.replayed, 0), (0, 0)), constant_values=np.nan)
        learns = np.arange(len(targets)) >= max(piece.replayed, self._model.washout_)
        # The bias learns as fast as an average node's weight.
        constant = float(np.sqrt(self._power / len(self.readout.weights)))
        rates = learns * rate / (self._power + constant**2)
        return Learning(targets - piece.direct, rates, constant, self._symbols)

    def _has_run_away(self, outputs: Floats, learning: Learning) -> bool:
        mean, spread = self.readout.bias, self._model.target_spread_
        reach = np.nan_to_num(np.abs(learning.targets - mean)).max(axis=0)
        reach = np.maximum(reach, 1.0 if spread is None else spread)
        return not (np.abs(outputs - mean) <= _RUNAWAY * reach)[learning.rates > 0].all()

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
