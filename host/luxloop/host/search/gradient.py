"""Gradient descent on masks, through a model of the loop. The board only checks the progress."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from luxloop.host.learning.estimator import ReservoirEstimator
from luxloop.host.learning.readouts import Readout
from luxloop.host.learning.targets import UNUSED, Targets
from luxloop.host.search.masks import EarlyStop, MaskSearch, MaskSpace
from luxloop.host.search.objective import Candidate, Problem
from luxloop.host.search.smooth_loop import SmoothLoop
from luxloop.host.search.trials import Steps, Trials, check_budget
from luxloop.physics.experiment import DelayExperiment, Experiment
from luxloop.spec.arrays import Floats, Indices
from luxloop.spec.errors import InputError

_BUDGET = 21
_PATIENCE = 5
_STEPS_A_CHECK = 10
_LEARNING_RATE = 0.1  # Adam's, in units of a mask's rms weight
_SEQUENCES_A_STEP = 600
_FITTED_SHARE = 0.7


class GradientSearch(MaskSearch):
    def __init__(
        self,
        start: ReservoirEstimator,
        experiment: Experiment,
        *,
        over: Sequence[str] | None,
        budget: int | None,
        batch: int | None,
    ) -> None:
        super().__init__(start, experiment, over)
        if not isinstance(experiment, DelayExperiment):
            raise InputError("gradient descent needs a delay reservoir: use cma for other masks")
        if batch is not None:
            raise InputError("gradient descent checks one candidate at a time: it takes no batch")
        self.budget, self.batch = budget or _BUDGET, 1
        check_budget(self.budget, 2, "the start, and one check")

    def search(self, trials: Trials) -> Steps[Candidate]:
        space, stop, candidate = self.space(trials), EarlyStop(_PATIENCE), Candidate()
        zeros = np.zeros_like(space.start)
        adam: dict[str, Any] = {"weights": space.start, "mean": zeros, "square": zeros, "steps": 0}
        while True:
            (check,) = yield from trials.evaluate([], checked=[candidate])
            if stop.should_stop(candidate, check["held_out_loss"]) or trials.count == self.budget:
                return stop.best
            leg = _Leg(space, adam, check["ridge"], trials.random(trials.count))
            adam = yield from trials.compute(_descend, leg)
            candidate = space.candidate(adam["weights"])


@dataclass(frozen=True, eq=False)
class _Leg:
    """The steps from one check to the next."""

    space: MaskSpace
    adam: dict[str, Any]
    ridge: float
    random: np.random.Generator


def _descend(problem: Problem, leg: _Leg) -> dict[str, Any]:
    start, random = problem.start, leg.random
    experiment = problem.experiment(start)
    assert isinstance(experiment, DelayExperiment)
    loop = SmoothLoop.of(
        experiment, start.setup.known_bench, ideal=start.setup.capabilities.is_ideal
    )
    whole = problem.targets
    weights, mean, square, steps = (leg.adam[k] for k in ("weights", "mean", "square", "steps"))
    for _ in range(_STEPS_A_CHECK):
        chosen = random.permutation(problem.searched)[:_SEQUENCES_A_STEP]
        inputs = [problem.inputs[n] for n in chosen]
        inputs = [x + problem.input_noise * random.standard_normal(x.shape) for x in inputs]
        changed = leg.space.masks(weights)
        masks = [changed.get(layer, mask) for layer, mask in enumerate(experiment.masks)]
        targets = replace(
            whole, rows=[whole.rows[n] for n in chosen], folds=[whole.folds[n] for n in chosen]
        )
        batch = Batch(inputs, targets, problem.readout, leg.ridge, int(steps))
        gradient = leg.space.gradient(batch.differentiate(loop, masks, experiment.betas)[1])
        steps = int(steps) + 1
        mean, square = 0.9 * mean + 0.1 * gradient, 0.99 * square + 0.01 * gradient**2
        size = np.sqrt(square / (1 - 0.99**steps)) + 1e-12
        weights = weights - _LEARNING_RATE * mean / (1 - 0.9**steps) / size
    return {"weights": weights, "mean": mean, "square": square, "steps": steps}


class Batch:
    """Sequences, of which the first fit a readout and the rest score it, as in cross-validation.

    The gradient passes through that fit as well. Of a single series, a stretch that moves with
    ``turn`` is scored.
    """

    def __init__(
        self,
        inputs: Sequence[Floats],
        targets: Targets,
        readout: Readout,
        ridge: float,
        turn: int = 0,
    ) -> None:
        self._inputs, self._readout, self._ridge = inputs, readout, ridge
        self._starts: Indices = np.cumsum([0, *map(len, inputs)])
        counts = [1 if readout.one_row else len(frames) for frames in inputs]
        self._row_starts = np.cumsum([0, *counts])
        rows = zip(targets.rows, targets.folds, counts, strict=True)
        wanted, folds = zip(
            *((np.broadcast_to(t, (n, t.shape[-1])), np.broadcast_to(f, n)) for t, f, n in rows),
            strict=True,
        )
        used = np.flatnonzero(np.concatenate(folds) != UNUSED)
        fitted = min(max(round(_FITTED_SHARE * len(inputs)), 1), len(inputs) - 1)
        self._fitted_rows = self._row_starts[fitted]
        if len(inputs) == 1:
            self._fitted_rows = round(_FITTED_SHARE * len(used))
            used = np.roll(used, turn * (len(used) - self._fitted_rows))
        self._used, self._targets = used, np.vstack(wanted)[used]

    def differentiate(
        self, loop: SmoothLoop, masks: Sequence[Floats], betas: Sequence[float]
    ) -> tuple[float, dict[int, Floats]]:
        """The mean squared error, and its gradient with respect to each layer's mask."""
        operands, slopes = [np.concatenate(self._inputs)], []
        for layer, (mask, beta) in enumerate(zip(masks, betas, strict=True)):
            states, slope = loop.forward(layer, operands[-1] @ (beta * mask.T), self._starts)
            operands.append(states)
            slopes.append(slope)
        loss, by_states = self._through_readout(np.hstack(operands[1:]))

        gradients, from_above = {}, np.zeros(())
        for layer, direct in reversed(list(enumerate(np.hsplit(by_states, len(masks))))):
            by_drive = loop.backward(layer, direct + from_above, slopes[layer], self._starts)
            gradients[layer] = betas[layer] * by_drive.T @ operands[layer]
            from_above = by_drive @ (betas[layer] * masks[layer])
        return loss, gradients

    def _through_readout(self, states: Floats) -> tuple[float, Floats]:
        readout, parts = self._readout, np.split(states, self._starts[1:-1])
        rows = np.concatenate([each[:] for each in readout.rows(None, parts, self._inputs)])
        by_rows = np.zeros_like(rows)
        loss, by_rows[self._used] = self._through_ridge(rows[self._used])
        by_parts = np.split(by_rows, self._row_starts[1:-1])
        return loss, np.concatenate(list(map(readout.features_gradient, by_parts, parts)))

    def _through_ridge(self, rows: Floats) -> tuple[float, Floats]:
        fitted = self._fitted_rows
        x, y = (
            rows - rows[:fitted].mean(axis=0),
            self._targets - self._targets[:fitted].mean(axis=0),
        )
        x_fit, x_score = x[:fitted], x[fitted:]
        gram = x_fit.T @ x_fit
        gram[np.diag_indices_from(gram)] += self._ridge * fitted
        factor = cho_factor(gram, overwrite_a=True, check_finite=False)
        weights = cho_solve(factor, x_fit.T @ y[:fitted], check_finite=False)
        errors = x @ weights - y
        by_outputs = 2 * errors[fitted:] / errors[fitted:].size
        adjoint = cho_solve(factor, x_score.T @ by_outputs, check_finite=False)
        by_rows = np.vstack(
            [-errors[:fitted] @ adjoint.T - x_fit @ adjoint @ weights.T, by_outputs @ weights.T]
        )
        by_rows[:fitted] -= by_rows.sum(axis=0) / fitted  # through the mean that was removed
        return float(np.mean(errors[fitted:] ** 2)), by_rows
