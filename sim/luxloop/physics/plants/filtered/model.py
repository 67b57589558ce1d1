"""Ring-down time, echo cancellation and node equation, derived from a loop's `Responses`."""

import math
from abc import abstractmethod
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from luxloop.physics import step_response
from luxloop.physics.loop import RESIDUE, Loop
from luxloop.physics.node_equation import NodeEquation
from luxloop.physics.plant import SummingPlant
from luxloop.physics.plants.filtered.loop import FilteredLoop
from luxloop.physics.responses import FREQUENCIES, Responses
from luxloop.spec.arrays import Floats

# With a larger fraction of the echo left, cancelling is hardly quicker than waiting.
_WORST_CANCEL_ERROR = 0.8
# In state units. Canceller feeds the ADC's resting level back too, which would move the bias.
_MAX_AT_REST = 0.02


class Filtered(SummingPlant):
    """A plant with `Responses`."""

    can_be_probed = True

    @abstractmethod
    def responses(self, loop: Loop) -> Responses:
        """Return the linear responses and the static curve."""

    def open(self, loop: Loop) -> FilteredLoop:
        return FilteredLoop(loop, self.responses(loop))

    def filter_time(self, loop: Loop) -> float:
        drive, feedback, detector = self.responses(loop).paths
        taps = (len(drive.taps) + len(detector.taps)) / -math.log(RESIDUE)
        poles = drive.settling + max(feedback.settling, detector.settling)
        return (poles + taps) / loop.sample_rate

    def round_trip(self, loop: Loop) -> float:
        feedback = self.responses(loop).feedback
        lag = feedback.low_pass / (1 - feedback.low_pass) + feedback.start + len(feedback.taps)
        return loop.delay + lag / loop.sample_rate

    def emptying_time(self, loop: Loop, alpha: float, bias: float) -> float:
        gain = abs(self.delivered_alpha(loop, alpha))
        return super().emptying_time(loop, gain, bias) if gain < 1 else math.inf

    def cancelling_time(self, loop: Loop, alpha: float) -> float | None:
        """Return the ring-down time of the residual echo that the two taps fail to cancel."""
        responses = self.responses(loop)
        error = max(loop.cancel_error, fit_canceller(responses).error)
        level = responses.curve(loop.phase + self.operating_point(loop, 0.0, 0.0)[1])
        at_rest = responses.adc_offset + responses.detector.dc_gain * level
        if error > _WORST_CANCEL_ERROR or abs(at_rest) > _MAX_AT_REST:
            return None
        return super().emptying_time(loop, alpha * error, 0.0)

    def digital_path(self, loop: Loop) -> tuple[float, float]:
        responses = self.responses(loop)
        if not loop.loop_gain:
            return step_response.centre(responses.direct), 1 / responses.direct.peak_gain
        best = fit_canceller(responses)
        return loop.delay_samples - loop.whole_delay - best.lag, best.gain

    def settle(self, loop: Loop) -> int:
        return step_response.rise(self.responses(loop).direct)[1]

    def arrival(self, loop: Loop) -> float:
        return step_response.arrival_of(self.responses(loop).direct)

    def node_equation(self, loop: Loop) -> NodeEquation:
        """Return the curve about the operating point and one slow pole, ignoring the taps."""
        responses = self.responses(loop)
        sign, rest = self.operating_point(loop, math.ulp(1.0), 0.0)
        first, steps, levels = responses.curve.table
        table = np.concatenate([[first - loop.phase - rest, steps], sign * levels])
        direct = responses.direct
        poles = direct.low_pass or None, direct.high_pass if direct.high_pass < 1 else None
        return NodeEquation(_level, _slope, table, 1.0, *poles)


class Canceller(NamedTuple):
    """Canceller settings: lag past the loop's whole delay, gain, and worst relative residual."""

    lag: float
    gain: float
    error: float


@lru_cache(8)
def fit_canceller(responses: Responses) -> Canceller:
    """Fit the two-tap echo canceller that minimises the peak residual over frequency."""
    from scipy.optimize import minimize

    echo = responses.feedback.spectrum()
    direct = responses.drive.spectrum() * responses.detector.spectrum()
    z = np.exp(-2j * np.pi * FREQUENCIES)

    def residual(values: Floats) -> float:
        whole, fraction = divmod(values[0], 1)
        taps = values[1] * z**whole * (1 - fraction + fraction * z)
        return float(np.abs(echo - taps * direct).max() / np.abs(echo).max())

    lag = step_response.centre(responses.feedback) - step_response.centre(responses.direct)
    gain = np.abs(echo).sum() / np.abs(direct).sum()
    guess = lag, gain
    simplex = [guess, (lag + 0.4, gain), (lag, 0.85 * gain)]
    best = minimize(residual, guess, method="Nelder-Mead", options={"initial_simplex": simplex})
    return Canceller(float(best.x[0]), float(best.x[1]), float(best.fun))


@register_jitable
def _level(drive: float, table: Floats) -> Any:
    """Interpolate ``table``, which holds the first drive, entries per unit drive, then levels."""
    place = min(max((drive - table[0]) * table[1], 0.0), len(table) - 4.0)
    below = int(place)
    return table[below + 2] + (place - below) * (table[below + 3] - table[below + 2])


@register_jitable
def _slope(drive: float, table: Floats) -> Any:
    half = 0.5 / table[1]
    return (_level(drive + half, table) - _level(drive - half, table)) * table[1]
