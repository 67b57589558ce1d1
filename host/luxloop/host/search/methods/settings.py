"""Searches over settings: Bayesian optimisation, random search, and a sweep over a grid."""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
from scipy.stats import qmc
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

from luxloop.host.learning.settings.setup import Setup
from luxloop.host.search.objective import Candidate
from luxloop.host.search.run_folder import Record
from luxloop.host.search.space import SettingSpace
from luxloop.host.search.trials import Steps, Trials, check_budget
from luxloop.physics.experiment import Experiment
from luxloop.spec.errors import InputError

History = list[tuple[Candidate, float]]


def lowest_of(history: History) -> Candidate:
    if not history:
        raise InputError("no candidate lay within all the ranges: widen them")
    return min(history, key=lambda entry: entry[1])[0]


class SettingSearch:
    """The space and the budget of a search over settings. The lowest loss in the space wins."""

    holds_out = False
    usual_budget, usual_batch = 30, 1
    is_grid = False

    def __init__(
        self,
        start: Setup,
        experiment: Experiment,
        *,
        over: Sequence[str] | None,
        budget: int | None,
        batch: int | None,
    ) -> None:
        self.space = SettingSpace(over, start, experiment, grid=self.is_grid)
        self.over, self.first_layer = self.space.describe(), self.space.first_layer
        self.axes, self.extremes = self.space.axes, self.space.corners()
        self.budget, self.batch = budget or self.usual_budget, batch or self.usual_batch
        check_budget(self.budget, 2, "the start, and one other point")

    def _within_space(self, candidates: list[Candidate], records: list[Record]) -> History:
        pairs = zip(candidates, records, strict=True)
        return [(each, record["loss"]) for each, record in pairs if self.space.locate(each)]


class _BatchSearch(SettingSearch, ABC):
    """Proposes batches from the history alone, so it resumes without replaying them."""

    def search(self, trials: Trials) -> Steps[Candidate]:
        history: History = []
        while trials.count < self.budget:
            count = min(self._batch_size(trials.count), self.budget - trials.count)
            known = trials.recorded(count)
            proposed = known if all(known) else self._propose(trials, history, count)
            candidates: list[Any] = [old or new for old, new in zip(known, proposed, strict=True)]
            records = yield from trials.evaluate(candidates)
            history += self._within_space(candidates, records)
        return lowest_of(history)

    @abstractmethod
    def _batch_size(self, done: int) -> int: ...

    @abstractmethod
    def _propose(self, trials: Trials, history: History, count: int) -> list[Candidate]: ...


class RandomSearch(_BatchSearch):
    def _batch_size(self, done: int) -> int:
        return self.budget

    def _propose(self, trials: Trials, history: History, count: int) -> list[Candidate]:
        points = trials.random().random((count - 1, len(self.space.axes)))
        return [self.space.start, *map(self.space.candidate, points)]


class Sweep(_BatchSearch):
    """The start, and every point of the finest even grid that the budget allows."""

    is_grid = True
    usual_budget = 1 + 9**3

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        axes = len(self.space.axes)
        self.steps = int((self.budget - 1) ** (1 / axes) + 1e-9)
        if self.steps < 2:
            raise InputError(
                f"a sweep over {axes} settings needs a budget of at least {1 + 2**axes}"
            )
        if not options["budget"]:
            self.steps = min(self.steps, 9)
        self.budget = 1 + self.steps**axes

    def _batch_size(self, done: int) -> int:
        return self.budget

    def _propose(self, trials: Trials, history: History, count: int) -> list[Candidate]:
        points = product(np.linspace(0, 1, self.steps).tolist(), repeat=len(self.space.axes))
        return [self.space.start, *map(self.space.candidate, points)]


class BayesianSearch(_BatchSearch):
    """A Latin hypercube, and then expected improvement under a Gaussian process of the log loss."""

    def _batch_size(self, done: int) -> int:
        return self.batch if done else max(2 * len(self.space.axes) + 4, self.batch)

    def _propose(self, trials: Trials, history: History, count: int) -> list[Candidate]:
        from bayes_opt import BayesianOptimization
        from bayes_opt.acquisition import ExpectedImprovement

        space, random = self.space, trials.random(trials.count)
        if not history:
            points = qmc.LatinHypercube(len(space.axes), seed=random).random(count - 1)
            return [space.start, *map(space.candidate, points)]
        names = [axis.name for axis in space.axes]
        optimiser = BayesianOptimization(
            None,
            dict.fromkeys(names, (0.0, 1.0)),
            ExpectedImprovement(xi=0.0),
            random_state=int(random.integers(1 << 32)),
            verbose=0,
        )
        # A length for each axis, since some settings hardly matter; and the bench is noisy.
        smooth = Matern([0.5] * len(names), (0.03, 10.0), nu=2.5)
        kernel = ConstantKernel(1.0, (0.1, 100.0)) * smooth + WhiteKernel(1e-3, (1e-6, 0.3))
        optimiser.set_gp_params(kernel=kernel, n_restarts_optimizer=1)

        # Settings are rounded, so a point can come up twice. The library takes each only once.
        seen = {tuple(space.locate(candidate) or ()): loss for candidate, loss in history}
        lowest, proposals = min(seen.values()), []

        def register(point: tuple[float, ...], loss: float) -> None:
            optimiser.register(dict(zip(names, point, strict=True)), -math.log(max(loss, 1e-12)))

        for entry in seen.items():
            register(*entry)
        for _ in range(count):
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                suggested = optimiser.suggest()
            proposal = space.candidate([float(suggested[name]) for name in names])
            if tuple(space.locate(proposal) or ()) in seen:
                proposal = space.candidate(random.random(len(names)))
            if (point := tuple(space.locate(proposal) or ())) and point not in seen:
                # The rest of a batch takes this point for no better than the best so far.
                seen[point] = lowest
                register(point, lowest)
            proposals.append(proposal)
        return proposals
