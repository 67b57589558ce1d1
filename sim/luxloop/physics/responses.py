"""A loop with one nonlinear element, as three linear responses and a static curve."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from luxloop.spec.arrays import Floats
from luxloop.spec.checks import finite_number, positive_number
from luxloop.spec.errors import InputError

# Enough to resolve the ripple of any taps, and the lowest corners.
FREQUENCIES = np.concatenate([np.geomspace(1e-7, 1e-3, 60), np.linspace(1.2e-3, 0.5, 700)])
# Entries of a curve's lookup table per spline interval.
_OVERSAMPLING = 16


@dataclass(frozen=True)
class Response:
    """A short FIR filter in series with up to two slow poles.

    Attributes
    ----------
    taps, start : ``taps[k]`` weighs the input of ``start + k`` samples ago. ``start`` may be < 0.
    low_pass : ``k`` in ``y[n] = k y[n-1] + (1 - k) x[n]``; 0 for none.
    high_pass : ``k`` of the running mean that AC coupling subtracts; 1 for DC coupling.
    """

    taps: tuple[float, ...] = (1.0,)
    start: int = 0
    low_pass: float = 0.0
    high_pass: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "taps", _validate_numbers("taps", self.taps, min_length=1))
        if not (0 <= self.low_pass < 1 and 0 < self.high_pass <= 1 and self.start % 1 == 0):
            raise InputError("a response needs poles between 0 and 1, and a whole start")

    @property
    def settling(self) -> float:
        """The sum of its poles' time constants, in samples."""
        return sum(-1 / np.log(k) for k in (self.low_pass, self.high_pass) if 0 < k < 1)

    @property
    def dc_gain(self) -> float:
        return sum(self.taps) if self.high_pass == 1 else 0.0

    @property
    def peak_gain(self) -> float:
        return float(np.abs(self.spectrum()).max())

    def times(self, factor: float) -> "Response":
        """Return the response scaled by ``factor``."""
        return replace(self, taps=tuple(factor * tap for tap in self.taps))

    def then(self, other: "Response") -> "Response":
        """Return the cascade of this response and ``other``.

        Only the dominant poles are kept: the slower low-pass, and the higher high-pass corner.
        """
        poles = max(self.low_pass, other.low_pass), min(self.high_pass, other.high_pass)
        return Response(tuple(np.convolve(self.taps, other.taps)), self.start + other.start, *poles)

    def spectrum(self, frequencies: Floats = FREQUENCIES) -> NDArray[np.complex128]:
        """Return the complex frequency response. Frequencies are in cycles per sample."""
        z = np.exp(-2j * np.pi * frequencies)
        gain = np.polyval(self.taps[::-1], z) * z**self.start
        gain *= (1 - self.low_pass) / (1 - self.low_pass * z)
        if self.high_pass < 1:
            gain *= self.high_pass * (1 - z) / (1 - self.high_pass * z)
        return np.asarray(gain)

    def apply_poles(self, x: Floats) -> Floats:
        """Filter ``x`` by the poles alone, along its last axis, with zero initial state."""
        from scipy.signal import lfilter

        if self.low_pass:
            x = lfilter([1 - self.low_pass], [1, -self.low_pass], x)
        if self.high_pass < 1:
            x = lfilter([self.high_pass, -self.high_pass], [1, -self.high_pass], x)
        return x

    def apply(self, x: Floats) -> Floats:
        """Filter ``x`` along its last axis, with zero padding at both ends."""
        from scipy.ndimage import convolve1d

        x, count, before = self.apply_poles(x), x.shape[-1], max(self.start, 0)
        padded = np.pad(x, [(0, 0)] * (x.ndim - 1) + [(before, before - self.start)])
        causal = convolve1d(padded, self.taps, mode="constant", origin=-(len(self.taps) // 2))
        return np.asarray(causal[..., before - self.start :][..., :count])


@dataclass(frozen=True)
class Curve:
    """A cubic spline through ``levels``, at the drives ``first + step * k``; flat beyond them."""

    first: float
    step: float
    levels: tuple[float, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "levels", _validate_numbers("levels", self.levels, min_length=4))
        finite_number("first", self.first)
        positive_number("step", self.step)

    @property
    def last(self) -> float:
        """The drive at the last knot."""
        return self.first + self.step * (len(self.levels) - 1)

    @cached_property
    def _spline(self) -> Any:
        from scipy.interpolate import CubicSpline

        return CubicSpline(np.linspace(self.first, self.last, len(self.levels)), self.levels)

    @cached_property
    def table(self) -> tuple[float, float, Floats]:
        """A lookup table to interpolate: the first drive, entries per unit drive, the levels."""
        offsets = np.arange(_OVERSAMPLING * (len(self.levels) - 1) + 2) * self.step / _OVERSAMPLING
        return self.first, _OVERSAMPLING / self.step, self(self.first + offsets)

    def __call__(self, drive: ArrayLike) -> Floats:
        return np.asarray(self._spline(np.clip(drive, self.first, self.last)))

    def slope(self, drive: ArrayLike) -> Floats:
        """Return the derivative at each drive."""
        inside = np.clip(drive, self.first, self.last)
        return np.asarray(self._spline(inside, 1) * (inside == drive))


@dataclass(frozen=True)
class Responses:
    """A loop's linear responses and static curve, in the drive and state units of `Loop`::

        echo[n]  = echo_offset + feedback(level)[n - floor(delay_samples)] + feedback_noise[n]
        level[n] = light * curve(phase + drive(dac)[n] + loop.alpha_at(decibels) * echo[n])
        adc[n + latency] = adc_offset + detector(level)[n] + noise[n]

    The taps of ``feedback`` hold the delay's fraction, and at mid-slope its largest gain is 1.
    ``feedback_noise`` is white, and its rms is stated as `Loop.noise` is.
    """

    drive: Response
    feedback: Response
    detector: Response
    curve: Curve
    echo_offset: float = 0.0
    adc_offset: float = 0.0
    feedback_noise: float = 0.0

    def __post_init__(self) -> None:
        for name in ("echo_offset", "adc_offset", "feedback_noise"):
            finite_number(name, getattr(self, name))

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any] | None) -> "Responses":
        """Rebuild the responses from the output of `dataclasses.asdict`."""
        try:
            values = dict(stored or {})
            values |= {name: Response(**values[name]) for name in ("drive", "feedback", "detector")}
            values["curve"] = Curve(**values["curve"])
            return cls(**values)
        except (KeyError, TypeError) as error:
            raise InputError(f"the responses are incomplete or damaged ({error})") from None

    @property
    def paths(self) -> tuple[Response, Response, Response]:
        return self.drive, self.feedback, self.detector

    @cached_property
    def direct(self) -> Response:
        """The open-loop small-signal response from DAC to ADC, for a curve of slope 1."""
        return self.drive.then(self.detector)


def _validate_numbers(name: str, values: ArrayLike, *, min_length: int) -> tuple[float, ...]:
    array = np.asarray(values, np.float64)
    if array.ndim != 1 or len(array) < min_length or not np.isfinite(array).all():
        raise InputError(f"{name} must be a list of at least {min_length} finite numbers")
    return tuple(array.tolist())
