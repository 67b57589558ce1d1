"""Fits three responses and a free static curve to recordings, by damped Gauss-Newton steps::

    x[n]   = rest + shift + drive(u)[n] + gain * feedback(level)[n - delay]
    level  = curve(x) - curve(rest + shift)
    answer = detector(level) + a slow trend

The model runs free: its echo is of its own level, never of the ADC's. Each recording has its own
``gain``, and its own ``shift``, which takes up drift and any DC in the feedback.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Self

import numpy as np
from scipy.linalg import block_diag

from luxloop.host.lab.fit_kernels import add_filtered, close_loop
from luxloop.host.lab.recorder import detrended, trend_basis
from luxloop.host.lab.small_signal import lagged
from luxloop.physics.responses import Curve, Response
from luxloop.spec.arrays import Floats

PATHS = ("drive", "feedback", "detector")
EVERYTHING = (*PATHS, "curve", "shift", "gain")
_POLES = ("low_pass", "high_pass")
# Where the data say nothing: the rms of a tap at lag 0 and far off, and of a third difference.
_NEAR_SPREAD, _FAR_SPREAD, _BEND_SPREAD = 0.2, 0.01, 0.01
_UNSEEN_WEIGHT = 3e-4
_NUDGE = 1e-6


@dataclass(frozen=True, eq=False)
class FitRecord:
    """A recording, aligned and scaled for the fit. ``weights`` are 0 where the ADC clipped."""

    drive: Floats
    answer: Floats
    weights: Floats
    rest: float
    decibels: float
    shift: float = 0.0
    gain: float = 0.0

    @cached_property
    def trend(self) -> Floats:
        return np.linalg.qr(self.weights[:, None] * trend_basis(len(self.weights)))[0]


@dataclass(frozen=True, eq=False)
class LoopFit:
    """A model, and its runs. The first run's ``shift`` is held, and so is any tap that is 0."""

    drive: Response
    feedback: Response
    detector: Response
    curve: Curve
    delay: int
    runs: tuple[FitRecord, ...]

    def signals(self, run: FitRecord) -> tuple[Floats, Floats]:
        """The curve's input and its level."""
        rest, feedback = run.rest + run.shift, self.feedback
        x, at_rest = rest + self.drive.apply(run.drive), float(self.curve(rest))
        if run.gain:
            first, steps, table = self.curve.table
            taps, lag = run.gain * np.array(feedback.taps), self.delay + feedback.start
            poles = feedback.low_pass, feedback.high_pass
            x = close_loop(x, table, first, steps, at_rest, taps, lag, *poles)
        return x, self.curve(x) - at_rest

    def missed(self, run: FitRecord) -> Floats:
        """The answer less the model's, trend and all."""
        return run.answer - self.detector.apply(self.signals(run)[1])

    def residual(self, run: FitRecord) -> Floats:
        missed = run.weights * self.missed(run)
        return np.asarray(missed - run.trend @ (run.trend.T @ missed))

    @cached_property
    def squared_error(self) -> float:
        return sum(float(np.sum(self.residual(run) ** 2)) for run in self.runs)

    def with_runs(self, *runs: FitRecord) -> Self:
        return replace(self, runs=runs)

    def placed(self, run: FitRecord, *more: str, steps: int = 8) -> FitRecord:
        """``run``, with its shift fitted to this model, and its gain if ``more`` names that."""
        fit = self.with_runs(run).refined(("shift", *more), steps, holds_first=False)
        return fit.runs[0]

    def refined(self, names: Collection[str], steps: int, *, holds_first: bool = True) -> Self:
        """With the parts ``names`` fitted. It stops early once a step gains under 1 %."""
        fit, damping = self, 1e-6
        free = self._free(names, holds_first)
        for _ in range(steps):
            values = fit._values()
            prior, offset = fit._prior(fit._variance)
            normal, gradient = fit._normal_equations(free)
            normal += (prior.T @ prior)[np.ix_(free, free)]
            gradient -= (prior.T @ (prior @ values - offset))[free]
            scale = np.diag(np.diag(normal) + 1e-9)
            cost = fit.squared_error + np.sum((prior @ values - offset) ** 2)
            for _ in range(6):
                moved = values.copy()
                moved[free] += np.linalg.solve(normal + damping * scale, gradient)
                trial = fit._with_values(moved)
                gained = cost - trial.squared_error - np.sum((prior @ moved - offset) ** 2)
                if gained > 0:
                    fit = trial
                    break
                damping *= 20
            if gained < 0.01 * cost and (damping < 1e-3 or gained <= 0):
                break
            damping = max(damping / 10, 1e-7)
        return fit

    def thinned(self, share: float) -> Self:
        """Without the taps that others can stand in for, at the cost of ``share`` of the answer.

        Each step drops the tap whose loss adds least to the squared error, and moves the rest.
        """
        values, free = self._values(), self._free(PATHS, holds_first=True)
        for mask in self._split(free)[:3]:
            mask[-2:] = False
        prior = self._prior(self._variance)[0]
        normal = self._normal_equations(free)[0] + (prior.T @ prior)[free][:, free]
        # Even at frequencies that the answer does not show, a response should not change much.
        inverse = np.linalg.inv(normal + _UNSEEN_WEIGHT * np.diag(np.diag(normal)))
        taps = values[free]
        budget = share**2 * sum(np.sum((r.weights * detrended(r.answer)) ** 2) for r in self.runs)
        while True:
            costs = np.where(taps != 0, taps**2 / np.maximum(np.diag(inverse), 1e-30), np.inf)
            if (budget := budget - costs[least := int(costs.argmin())]) < 0:
                values[free] = taps
                return self._with_values(values)
            column = inverse[least] / inverse[least, least]
            taps, inverse = taps - column * taps[least], inverse - np.outer(column, inverse[least])
            taps[least] = inverse[least] = inverse[:, least] = 0

    @property
    def _variance(self) -> float:
        return max(self.squared_error / sum(len(run.drive) for run in self.runs), 1e-7)

    @property
    def _paths(self) -> tuple[Response, Response, Response]:
        return self.drive, self.feedback, self.detector

    def _values(self) -> Floats:
        """Each path's taps and two poles; the curve's levels; each run's shift and gain."""
        paths = [(*path.taps, path.low_pass, path.high_pass) for path in self._paths]
        return np.concatenate([*paths, self.curve.levels, *((r.shift, r.gain) for r in self.runs)])

    def _split(self, values: np.ndarray) -> list[np.ndarray]:
        sizes = [len(path.taps) + 2 for path in self._paths] + [len(self.curve.levels)]
        return np.split(values, np.cumsum(sizes))

    def _with_values(self, values: Floats) -> Self:
        *paths, levels, own = self._split(values)
        drive, feedback, detector = map(_changed, self._paths, paths)
        pairs = zip(self.runs, own.reshape(-1, 2).tolist(), strict=True)
        runs = tuple(replace(run, shift=shift, gain=gain) for run, (shift, gain) in pairs)
        curve = replace(self.curve, levels=tuple(levels))
        return type(self)(drive, feedback, detector, curve, self.delay, runs)

    def _free(self, names: Collection[str], holds_first: bool) -> np.ndarray:
        """Which of `_values` may move. A path that is DC coupled stays so."""
        free: np.ndarray = self._values() != 0
        *paths, levels, own = self._split(free)
        for name, path, mask in zip(PATHS, self._paths, paths, strict=True):
            mask[-1] = path.high_pass < 1
            mask &= name in names and (name != "feedback" or any(run.gain for run in self.runs))
        levels[:], own[::2] = "curve" in names, "shift" in names
        own[1::2] &= "gain" in names
        own[0] &= not holds_first
        return free

    def _prior(self, variance: float) -> tuple[Floats, Floats]:
        """Rows whose product with `_values` should be near the second result."""
        ridges = [np.eye(len(p.taps), len(p.taps) + 2) / _spreads(p)[:, None] for p in self._paths]
        bends = np.diff(np.eye(len(self.curve.levels)), 3, axis=0) / _BEND_SPREAD
        rows = np.sqrt(variance) * block_diag(*ridges, bends, np.zeros((1, 2 * len(self.runs))))
        # The drive's gain at DC stays 1, so that the curve keeps its place under the data.
        rows[-1, : len(self.drive.taps)] = 100
        return rows, np.append(np.zeros(len(rows) - 1), 100)

    def _normal_equations(self, free: np.ndarray) -> tuple[Floats, Floats]:
        *shared, own = self._split(free)
        normal, gradient = np.zeros((len(free), len(free))), np.zeros(len(free))
        for index, run in enumerate(self.runs):
            mine = own * (np.arange(len(own)) // 2 == index)
            masks = [shared[0], shared[1] & bool(run.gain), *shared[2:]]
            if (used := np.concatenate([*masks, mine])).any():
                columns = self._derivatives(run, [*masks, own[2 * index : 2 * index + 2]])
                columns = columns * run.weights[:, None]
                trend = run.trend.T @ columns
                normal[np.ix_(used, used)] += columns.T @ columns - trend.T @ trend
                gradient[used] += columns.T @ self.residual(run)
        return normal[np.ix_(free, free)], gradient[free]

    def _derivatives(self, run: FitRecord, masks: Sequence[np.ndarray]) -> np.ndarray:
        """Of the answer, with a column for each value that ``masks`` mark."""
        (x, level), rest = self.signals(run), run.rest + run.shift
        slope = self.curve.slope(x)
        feedback = replace(self.feedback, start=self.delay + self.feedback.start)
        edges = np.cumsum([mask.sum() for mask in masks])
        levels = np.zeros((len(x), edges[-1]), np.float32)
        of_drive, of_feedback, _, of_curve, own = np.split(levels, edges[:-1], axis=1)
        of_drive[:] = _of_path(self.drive, run.drive, masks[0]) * slope[:, None]
        of_feedback[:] = _of_path(feedback, level, masks[1]) * (run.gain * slope[:, None])
        if masks[3].any():
            first, steps, table = self.curve.table
            places = np.rint((np.append(x, rest) - first) * steps).clip(0, len(table) - 1)
            basis = _basis(len(self.curve.levels))[places.astype(int)]
            of_curve[:] = basis[:-1] - basis[-1]
        by_shift, by_gain = slope - self.curve.slope(rest), slope * feedback.apply(level)
        own[:] = np.column_stack([by_shift, by_gain])[:, masks[4]]

        if run.gain:
            _add(levels, levels, run.gain * slope, feedback)
        answers = np.zeros_like(levels)
        _add(answers, levels, np.ones(len(x)), self.detector)
        answers[:, edges[1] : edges[2]] = _of_path(self.detector, level, masks[2])
        return answers


def _spreads(path: Response) -> Floats:
    return _FAR_SPREAD + _NEAR_SPREAD * np.exp(-np.abs(path.start + np.arange(len(path.taps))) / 3)


def _changed(path: Response, values: Floats) -> Response:
    """A pole that is being fitted never quite vanishes, since it would then be held."""
    lowest = _NUDGE ** (1 / 2) if path.low_pass else 0, 0.5
    highest = 0.9999, 1 if path.high_pass == 1 else 1 - _NUDGE
    return Response(tuple(values[:-2]), path.start, *np.clip(values[-2:], lowest, highest).tolist())


def _of_path(path: Response, signal: Floats, mask: np.ndarray) -> Floats:
    """The derivatives of ``path.apply(signal)`` by its taps and poles."""
    columns = [lagged(path.through_poles(signal), path.start, len(path.taps))[:, mask[:-2]]]
    for pole in np.compress(mask[-2:], _POLES):
        nudged = replace(path, **{pole: (value := getattr(path, pole)) * (1 - _NUDGE)})
        columns.append((path.apply(signal) - nudged.apply(signal))[:, None] / (value * _NUDGE))
    return np.hstack(columns)


def _add(total: np.ndarray, source: np.ndarray, gains: Floats, path: Response) -> None:
    weights = gains.astype(np.float32), np.array(path.taps, np.float32)
    add_filtered(total, source, *weights, path.start, path.low_pass, path.high_pass)


@cache
def _basis(knots: int) -> np.ndarray:
    """A column for each level of a curve: its table, were that level 1 and the others 0."""
    tables = [Curve(0.0, 1.0, tuple(levels)).table[2] for levels in np.eye(knots)]
    return np.array(np.column_stack(tables), np.float32)
