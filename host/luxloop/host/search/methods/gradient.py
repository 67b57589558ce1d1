"""Gradient descent on masks, biases and gains. The board's score decides what is kept."""

from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from luxloop.host.learning.linear.targets import UNUSED, Targets
from luxloop.host.learning.reservoirs import DelayReservoir
from luxloop.host.learning.reservoirs.axes import Axis
from luxloop.host.learning.running.runner import check_runs
from luxloop.host.learning.settings.setup import Setup
from luxloop.host.search.differentiation.backpropagation import Batch
from luxloop.host.search.differentiation.parameters import ALPHA, GAINS, NODE_BIAS, ParameterVector
from luxloop.host.search.differentiation.smooth_loop import SmoothLoop
from luxloop.host.search.masks import EarlyStop
from luxloop.host.search.objective import Candidate, Problem, noting_clipping
from luxloop.host.search.space import mask_layers
from luxloop.host.search.trials import Steps, Trials, check_budget
from luxloop.physics.bench import Bench
from luxloop.physics.experiment import DelayExperiment, Experiment
from luxloop.spec.arrays import Floats
from luxloop.spec.errors import InputError, LimitError

BUDGET = 21
_MAX_ALPHAS = (0.97, 0.95, 0.9, 0.8, 0.6, 0.4)
_MIN_CHECKS_TO_WAIT = 5
SEQUENCES_A_STEP = 600
STEPS_OF_A_SERIES, _WASHOUT = 10_000, 200
# Measured states cost a run of the board each, and are for masks that are nearly right.
_MEASURED_STEPS_A_CHECK, _MEASURED_RATE = 10, 0.1


class GradientSearch:
    """Both passes go through a model of the loop, and the board only checks the progress."""

    holds_out, is_grid, is_measured = True, False, False
    axes: Sequence[Axis] = ()
    extremes: Sequence[Candidate] = ()

    def __init__(
        self,
        start: Setup,
        experiment: Experiment,
        *,
        over: Sequence[str] | None,
        budget: int | None,
        batch: int | None,
    ) -> None:
        if not isinstance(experiment, DelayExperiment):
            raise InputError("gradient descent needs a delay reservoir: use cma for other masks")
        if batch is not None:
            raise InputError("gradient descent checks one candidate at a time: it takes no batch")
        if not (readout := start.readout).has_gradient:
            raise InputError(f"the {readout.kind} readout has no gradient: search masks with cma")
        _loop(start, experiment)
        names = [name.strip().replace("_", "-") for name in over or self._usual(start, experiment)]
        masks = [name for name in names if name not in GAINS]
        self.layers = mask_layers(masks, experiment.layers, others=GAINS)
        self.gains = [name for name in GAINS if name in names]
        if NODE_BIAS in self.gains:
            _check_room_for_biases(start, experiment)
        if self.is_measured and ALPHA in self.gains:
            raise InputError("in-situ training holds the attenuator: train alpha with gradient")
        if not all(experiment.betas):
            raise InputError("at a beta of 0 the masks have no effect, and so no gradient")
        self.over = [f"mask{layer}" for layer in self.layers] + self.gains
        self.first_layer = 0 if self.gains else self.layers[0]
        self.budget, self.batch = budget or BUDGET, 1
        check_budget(self.budget, 2, "the start, and one check")

    def search(self, trials: Trials) -> Steps[Candidate]:
        start = Candidate()
        descent = Descent(self, trials, start)
        yield from descent.check(start)
        patience = max(_MIN_CHECKS_TO_WAIT, self.budget // 4)
        yield from descent.run(self.budget, patience, is_measured=self.is_measured)
        return descent.best

    def _usual(self, start: Setup, experiment: DelayExperiment) -> list[str]:
        """All that can be trained here. Beta would only repeat what the masks do."""
        names = ["masks"]
        is_held = self.is_measured or experiment.optical_alpha is not None
        is_held |= (start.site.known_bench or Bench()).plant.attenuator().is_fixed
        if any(experiment.alphas) and not is_held:
            names.append(ALPHA)
        try:
            _check_room_for_biases(start, experiment)
        except LimitError:
            return names
        return [*names, NODE_BIAS]


class InSituSearch(GradientSearch):
    """The board plays the forward pass of every step, and the model gives only the backward one."""

    is_measured = True


class Descent:
    """One seed's steps of Adam from the candidate ``base``, with a check after every few."""

    def __init__(self, method: GradientSearch, trials: Trials, base: Candidate) -> None:
        start, channels = base.applied_to(trials.problem.start), trials.problem.inputs[0].shape[1]
        assert isinstance(start.reservoir, DelayReservoir)
        most = _most_alpha(start, trials.problem) if ALPHA in method.gains else 0.0
        trained = method.layers, method.gains
        self._space = ParameterVector(start.reservoir, channels, start.seed, *trained, most)
        self._trials, self._base, self._stop, self._ridge = trials, base, EarlyStop(0), 0.0
        zeros = np.zeros_like(self._space.start)
        self._adam = {"weights": self._space.start, "mean": zeros, "square": zeros, "steps": 0}
        self._best_adam, self.best = self._adam, base

    def check(self, candidate: Candidate) -> Steps[bool]:
        """Score ``candidate`` on the board. Returns whether it is time to stop."""
        (record,) = yield from self._trials.evaluate([], checked=[candidate])
        should_stop = self._stop.should_stop(candidate, record["held_out_loss"])
        self._ridge, self.best = record["ridge"], self._stop.best
        if self.best is candidate:
            self._best_adam = self._adam
        return should_stop

    def run(self, budget: int, patience: int, *, is_measured: bool) -> Steps[None]:
        """Go on from the best so far, until ``budget`` is spent or ``patience`` checks fail."""
        trials, self._adam = self._trials, self._best_adam
        self._stop.wait_for(patience)
        while trials.count < budget:
            random = trials.random(trials.count)
            leg = _Leg(self._space, self._base, self._adam, self._ridge, random, is_measured)
            self._adam = yield from trials.compute(_descend, leg)
            found = self._space.candidate(np.asarray(self._adam["weights"]))
            settings = {**self._base.settings, **found.settings}
            if (yield from self.check(replace(found, settings=settings))):
                return


@dataclass(frozen=True, eq=False)
class _Leg:
    """The steps from one check to the next."""

    space: ParameterVector
    base: Candidate
    adam: dict[str, Any]
    ridge: float
    random: np.random.Generator
    is_measured: bool


def _descend(problem: Problem, leg: _Leg) -> dict[str, Any]:
    start, space, random = leg.base.applied_to(problem.start), leg.space, leg.random
    weights, mean, square, steps = (leg.adam[k] for k in ("weights", "mean", "square", "steps"))
    loop, recipe = _loop(start, space.experiment(weights)), problem.recipe
    count = _MEASURED_STEPS_A_CHECK if leg.is_measured else recipe.steps_a_check
    with start.site.lease() if leg.is_measured else nullcontext() as board, noting_clipping():
        for step in range(int(steps) + 1, int(steps) + count + 1):
            experiment, (inputs, targets) = space.experiment(weights), _sample(problem, random)
            batch = Batch(
                inputs, space.taps, targets, problem.readout, leg.ridge, recipe.fitted_share
            )
            rate: Floats | float = recipe.rate_at(step)
            if board is None:
                found = batch.differentiate(loop, experiment, random)
            else:
                played = board.run(experiment, batch.played, seed=int(random.integers(1 << 32)))
                found = batch.differentiate(loop, experiment, None, np.concatenate(list(played)))
                rate = min(rate, _MEASURED_RATE * recipe.rate) * space.held(ALPHA)
            # That of the loss's logarithm, which keeps its size as the loss falls.
            gradient = space.gradient(experiment, found) / (found.loss + 1e-300)
            mean, square = 0.9 * mean + 0.1 * gradient, 0.99 * square + 0.01 * gradient**2
            size = np.sqrt(square / (1 - 0.99**step)) + 1e-12
            weights = weights - rate * mean / (1 - 0.9**step) / size
            weights = space.within_limits(weights, found.operands, loop.room)
    return {"weights": weights, "mean": mean, "square": square, "steps": step}


def _sample(problem: Problem, random: np.random.Generator) -> tuple[list[Floats], Targets]:
    """Some of the searched sequences, with noise; of a long series, a stretch."""
    whole, noise, inputs, rows, folds = problem.targets, problem.recipe.input_noise, [], [], []
    for n in random.permutation(problem.searched)[:SEQUENCES_A_STEP]:
        x, wanted, used = problem.inputs[n], whole.rows[n], whole.folds[n]
        if np.all(used == UNUSED):
            continue
        if np.ndim(used) and len(x) > STEPS_OF_A_SERIES:
            # Around a step that is trained on, since copies of earlier stretches are not.
            centre = random.choice(np.flatnonzero(used != UNUSED))
            first = np.clip(centre - STEPS_OF_A_SERIES // 2, 0, len(x) - STEPS_OF_A_SERIES)
            x, wanted, used = (
                each[first:][:STEPS_OF_A_SERIES].copy() for each in (x, wanted, used)
            )
            used[:_WASHOUT] = UNUSED
        inputs.append(x + noise * random.standard_normal(x.shape) if noise else x)
        rows.append(wanted)
        folds.append(used)
    return inputs, Targets(rows, folds, whole.strengths)


def _loop(start: Setup, experiment: DelayExperiment) -> SmoothLoop:
    return SmoothLoop.of(experiment, start.site.known_bench, ideal=start.site.capabilities.is_ideal)


def _most_alpha(start: Setup, problem: Problem) -> float:
    """The strongest feedback that the bench reaches, and at which passes can still be joined."""
    longest = max(problem.inputs, key=len)
    for alpha in _MAX_ALPHAS:
        with suppress(InputError):
            check_runs(start.with_reservoir(alpha=alpha), [longest])
            return alpha
    return 0.0


def _check_room_for_biases(start: Setup, experiment: DelayExperiment) -> None:
    inputs = experiment.inputs + (not start.reservoir.input_taps().constant)
    with start.site.lease() as board:
        board.check_size(inputs=inputs, layers=experiment.layers, nodes=experiment.nodes)
