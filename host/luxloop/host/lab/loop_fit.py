"""Fits three linear filters and a static spline curve to recordings, by Levenberg-Marquardt::

    x[n]   = rest + shift + drive(u)[n] + gain * feedback(level)[n - delay]
    level  = curve(x) - curve(rest + shift)
    output = detector(level) + a slow trend

It is an output-error fit: the model feeds back its own level, never the measured one. Each run
has its own ``gain`` and bias ``shift``; the shift absorbs drift and any DC in the feedback.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Self

import numpy as np
from scipy.linalg import block_diag

from luxloop.host.lab.fit_kernels import add_filtered, close_loop
from luxloop.host.lab.recorder import detrend, state_rms, trend_basis
from luxloop.host.lab.small_signal import lag_matrix
from luxloop.physics.responses import Curve, Response
from luxloop.spec.arrays import Floats

_PATHS = ("drive", "feedback", "detector")
ALL_PARAMETERS = (*_PATHS, "curve", "shift", "gain")
_POLES = ("low_pass", "high_pass")
# The prior: standard deviations of a tap at lag 0, a distant tap, and the curve's third difference.
_NEAR_TAP_STD, _FAR_TAP_STD, _CURVE_STD = 0.2, 0.01, 0.01
# Pruning: the error that it may add, as a fraction of the output's rms; and its ridge strength.
_PRUNING_ERROR, _PRUNING_RIDGE = 1.5e-3, 3e-4
_POLE_STEP = 1e-6  # relative, for finite differences


@dataclass(frozen=True, eq=False)
class FitRun:
    """A recording, aligned and scaled for the fit. ``weights`` are 0 where the ADC clipped."""

    drive: Floats
    output: Floats
    weights: Floats
    rest: float
    decibels: float
    shift: float = 0.0
    gain: float = 0.0

    @cached_property
    def trend(self) -> Floats:
        """An orthonormal basis of the weighted slow trends, which the fit ignores."""
        return np.linalg.qr(self.weights[:, None] * trend_basis(len(self.weights)))[0]


@dataclass(frozen=True, eq=False)
class LoopFit:
    """A model and the runs that it is fitted to. A tap of exactly 0 is held fixed."""

    drive: Response
    feedback: Response
    detector: Response
    curve: Curve
    delay: int
    runs: tuple[FitRun, ...]

    @property
    def paths(self) -> tuple[Response, Response, Response]:
        return self.drive, self.feedback, self.detector

    def simulate(self, run: FitRun) -> tuple[Floats, Floats]:
        """Return the curve's input and its level, for each sample of ``run``."""
        rest, feedback = run.rest + run.shift, self.feedback
        x, at_rest = rest + self.drive.apply(run.drive), float(self.curve(rest))
        if run.gain:
            taps, lag = run.gain * np.array(feedback.taps), self.delay + feedback.start
            poles = feedback.low_pass, feedback.high_pass
            x = close_loop(x, self.curve.table, at_rest, taps, lag, poles)
        return x, self.curve(x) - at_rest

    def raw_residual(self, run: FitRun) -> Floats:
        """Return the measured output less the modelled one."""
        return run.output - self.detector.apply(self.simulate(run)[1])

    def residual(self, run: FitRun) -> Floats:
        """Return the weighted and detrended residual, which the fit minimises."""
        weighted = run.weights * self.raw_residual(run)
        return np.asarray(weighted - run.trend @ (run.trend.T @ weighted))

    def misfit(self, run: FitRun, noise: float) -> float:
        """Return the residual's `state_rms` beyond ``noise``, as a fraction of the output's."""
        rms = state_rms(self.residual(run)) / run.weights.max()
        return math.sqrt(max(rms**2 - noise**2, 0)) / max(state_rms(run.output), 1e-12)

    @cached_property
    def squared_error(self) -> float:
        return sum(float(np.sum(self.residual(run) ** 2)) for run in self.runs)

    def with_runs(self, *runs: FitRun) -> Self:
        return replace(self, runs=runs)

    def fit_run(self, run: FitRun, *more: str, steps: int = 8) -> FitRun:
        """Fit the run's shift to this model, and its gain too if ``more`` names that."""
        return self.with_runs(run).refine(("shift", *more), steps, fix_first_shift=False).runs[0]

    def refine(self, names: Collection[str], steps: int, *, fix_first_shift: bool = True) -> Self:
        """Fit the parameters ``names``, stopping early once a step lowers the cost by under 1 %."""
        fit, damping = self, 1e-6
        free = self._free_mask(names, fix_first_shift)
        for _ in range(steps):
            values = fit._values()
            prior, offset = fit._prior()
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

    def prune_taps(self) -> Self:
        """Zero the taps that the others can replace, which makes the twin faster.

        As in Optimal Brain Surgeon, each step removes the tap that adds least to the squared
        error, and adjusts the rest.
        """
        values, free = self._values(), self._free_mask(_PATHS, fix_first_shift=True)
        for mask in self._split(free)[:3]:
            mask[-2:] = False
        prior = self._prior()[0]
        normal = self._normal_equations(free)[0] + (prior.T @ prior)[free][:, free]
        # Even at frequencies that the drive did not excite, a response should not change much.
        inverse = np.linalg.inv(normal + _PRUNING_RIDGE * np.diag(np.diag(normal)))
        taps = values[free]
        energy = sum(np.sum((run.weights * detrend(run.output)) ** 2) for run in self.runs)
        budget = _PRUNING_ERROR**2 * energy
        while True:
            costs = np.where(taps != 0, taps**2 / np.maximum(np.diag(inverse), 1e-30), np.inf)
            if (budget := budget - costs[least := int(costs.argmin())]) < 0:
                values[free] = taps
                return self._with_values(values)
            column = inverse[least] / inverse[least, least]
            taps, inverse = taps - column * taps[least], inverse - np.outer(column, inverse[least])
            taps[least] = inverse[least] = inverse[:, least] = 0

    def _values(self) -> Floats:
        """Return the parameter vector: paths' taps and poles, curve levels, runs' shifts, gains."""
        paths = [(*path.taps, path.low_pass, path.high_pass) for path in self.paths]
        return np.concatenate([*paths, self.curve.levels, *((r.shift, r.gain) for r in self.runs)])

    def _split(self, values: np.ndarray) -> list[np.ndarray]:
        """Split a parameter vector into views: three paths, the curve, and the runs."""
        sizes = [len(path.taps) + 2 for path in self.paths] + [len(self.curve.levels)]
        return np.split(values, np.cumsum(sizes))

    def _with_values(self, values: Floats) -> Self:
        *paths, levels, per_run = self._split(values)
        drive, feedback, detector = map(_update_path, self.paths, paths)
        pairs = zip(self.runs, per_run.reshape(-1, 2).tolist(), strict=True)
        runs = tuple(replace(run, shift=shift, gain=gain) for run, (shift, gain) in pairs)
        curve = replace(self.curve, levels=tuple(levels))
        return type(self)(drive, feedback, detector, curve, self.delay, runs)

    def _free_mask(self, names: Collection[str], fix_first_shift: bool) -> np.ndarray:
        """Return the mask of the free parameters. A path that is DC coupled stays so."""
        free: np.ndarray = self._values() != 0
        *paths, levels, per_run = self._split(free)
        for name, path, mask in zip(_PATHS, self.paths, paths, strict=True):
            mask[-1] = path.high_pass < 1
            mask &= name in names and (name != "feedback" or any(run.gain for run in self.runs))
        levels[:], per_run[::2] = "curve" in names, "shift" in names
        per_run[1::2] &= "gain" in names
        per_run[0] &= not fix_first_shift
        return free

    def _prior(self) -> tuple[Floats, Floats]:
        """Return ``A`` and ``b`` of the regularisation term ``|A @ values - b|**2``."""
        variance = max(self.squared_error / sum(len(run.drive) for run in self.runs), 1e-7)
        ridges = [np.eye(len(p.taps), len(p.taps) + 2) / _tap_std(p)[:, None] for p in self.paths]
        bends = np.diff(np.eye(len(self.curve.levels)), 3, axis=0) / _CURVE_STD
        rows = np.sqrt(variance) * block_diag(*ridges, bends, np.zeros((1, 2 * len(self.runs))))
        # The drive's gain at DC stays 1, so that the curve keeps its place under the data.
        rows[-1, : len(self.drive.taps)] = 100
        return rows, np.append(np.zeros(len(rows) - 1), 100)

    def _normal_equations(self, free: np.ndarray) -> tuple[Floats, Floats]:
        """Return ``J.T @ J`` and ``J.T @ residual`` of the free parameters, over all runs."""
        *shared, per_run = self._split(free)
        normal, gradient = np.zeros((len(free), len(free))), np.zeros(len(free))
        for index, run in enumerate(self.runs):
            this_run = per_run * (np.arange(len(per_run)) // 2 == index)
            masks = [shared[0], shared[1] & bool(run.gain), *shared[2:]]
            if (used := np.concatenate([*masks, this_run])).any():
                columns = self._jacobian(run, [*masks, per_run[2 * index : 2 * index + 2]])
                columns = columns * run.weights[:, None]
                trend = run.trend.T @ columns
                normal[np.ix_(used, used)] += columns.T @ columns - trend.T @ trend
                gradient[used] += columns.T @ self.residual(run)
        return normal[np.ix_(free, free)], gradient[free]

    def _jacobian(self, run: FitRun, masks: Sequence[np.ndarray]) -> np.ndarray:
        """Return the output's derivatives, with a column for each parameter in ``masks``."""
        (x, level), rest = self.simulate(run), run.rest + run.shift
        slope = self.curve.slope(x)
        feedback = replace(self.feedback, start=self.delay + self.feedback.start)
        edges = np.cumsum([mask.sum() for mask in masks])
        levels = np.zeros((len(x), edges[-1]), np.float32)
        of_drive, of_feedback, _, of_curve, per_run = np.split(levels, edges[:-1], axis=1)
        of_drive[:] = _path_jacobian(self.drive, run.drive, masks[0]) * slope[:, None]
        of_feedback[:] = _path_jacobian(feedback, level, masks[1]) * (run.gain * slope[:, None])
        if masks[3].any():
            first, steps, table = self.curve.table
            places = np.rint((np.append(x, rest) - first) * steps).clip(0, len(table) - 1)
            basis = _spline_basis(len(self.curve.levels))[places.astype(int)]
            of_curve[:] = basis[:-1] - basis[-1]
        by_shift, by_gain = slope - self.curve.slope(rest), slope * feedback.apply(level)
        per_run[:] = np.column_stack([by_shift, by_gain])[:, masks[4]]

        if run.gain:
            _add_filtered(levels, levels, run.gain * slope, feedback)
        outputs = np.zeros_like(levels)
        _add_filtered(outputs, levels, np.ones(len(x)), self.detector)
        outputs[:, edges[1] : edges[2]] = _path_jacobian(self.detector, level, masks[2])
        return outputs


def _tap_std(path: Response) -> Floats:
    """Return the prior's standard deviation for each tap."""
    lags = path.start + np.arange(len(path.taps))
    return _FAR_TAP_STD + _NEAR_TAP_STD * np.exp(-np.abs(lags) / 3)


def _update_path(path: Response, values: Floats) -> Response:
    """Set a path's taps and poles. A free pole never quite vanishes, as it would then be fixed."""
    lowest = _POLE_STEP ** (1 / 2) if path.low_pass else 0, 0.5
    highest = 0.9999, 1 if path.high_pass == 1 else 1 - _POLE_STEP
    return Response(tuple(values[:-2]), path.start, *np.clip(values[-2:], lowest, highest).tolist())


def _path_jacobian(path: Response, signal: Floats, mask: np.ndarray) -> Floats:
    """Return the derivatives of ``path.apply(signal)`` by its taps and poles."""
    columns = [lag_matrix(path.apply_poles(signal), path.start, len(path.taps))[:, mask[:-2]]]
    for pole in np.compress(mask[-2:], _POLES):
        nudged = replace(path, **{pole: (value := getattr(path, pole)) * (1 - _POLE_STEP)})
        columns.append((path.apply(signal) - nudged.apply(signal))[:, None] / (value * _POLE_STEP))
    return np.hstack(columns)


def _add_filtered(total: np.ndarray, source: np.ndarray, gains: Floats, path: Response) -> None:
    """Call `add_filtered` with the taps and poles of ``path``."""
    weights = gains.astype(np.float32), np.array(path.taps, np.float32)
    add_filtered(total, source, *weights, path.start, (path.low_pass, path.high_pass))


@cache
def _spline_basis(knots: int) -> np.ndarray:
    """Return the cardinal splines as columns: a curve's table with one level 1, the rest 0."""
    tables = [Curve(0.0, 1.0, tuple(levels)).table[2] for levels in np.eye(knots)]
    return np.array(np.column_stack(tables), np.float32)
