"""Searches over settings: Bayesian optimisation, and random search to measure it against."""

import math
import warnings
from collections.abc import Sequence

from scipy.stats import qmc
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

from luxloop.host.learning.classifier import ReservoirClassifier
from luxloop.host.search.objective import Candidate
from luxloop.host.search.space import SettingSpace
from luxloop.host.search.trials import Steps, Trials
from luxloop.spec.errors import InputError
from luxloop.spec.experiment import DelayExperiment

_BUDGET = 30

History = list[tuple[Candidate, float]]


class SettingSearch:
    """Evaluates the start and then batches of proposals; the lowest loss in the space wins."""

    holds_out = False

    def __init__(
        self,
        start: ReservoirClassifier,
        experiment: DelayExperiment,
        *,
        over: Sequence[str] | None,
        budget: int | None,
        batch: int | None,
    ) -> None:
        self.space = SettingSpace(over or ("alpha", "beta"), start, experiment)
        self.over, self.first_layer = self.space.describe(), self.space.first_layer
        self.extremes = self.space.corners()
        self.budget, self.batch = budget or _BUDGET, batch or 1
        if self.budget < 2:
            raise InputError("the budget must be at least 2: the start, and one other point")

    def search(self, trials: Trials) -> Steps[Candidate]:
        history: History = []
        while trials.count < self.budget:
            count = min(self._batch_size(trials.count), self.budget - trials.count)
            candidates = trials.recorded(count) or self._propose(trials, history, count)
            records = yield from trials.evaluate(candidates)
            history += [
                (candidate, record["loss"])
                for candidate, record in zip(candidates, records, strict=True)
                if self.space.locate(candidate) is not None
            ]
        return min(history, key=lambda entry: entry[1])[0]

    def _batch_size(self, done: int) -> int:
        raise NotImplementedError

    def _propose(self, trials: Trials, history: History, count: int) -> list[Candidate]:
        raise NotImplementedError


class RandomSearch(SettingSearch):
    def _batch_size(self, done: int) -> int:
        return self.budget

    def _propose(self, trials: Trials, history: History, count: int) -> list[Candidate]:
        points = trials.random().random((count - 1, len(self.space.axes)))
        return [self.space.start, *map(self.space.candidate, points)]


class BayesianSearch(SettingSearch):
    """A Latin hypercube, and then expected improvement under a Gaussian process of the log loss."""

    def _batch_size(self, done: int) -> int:
        return self.batch if done else max(2 * len(self.space.axes) + 4, self.batch)

    def _propose(self, trials: Trials, history: History, count: int) -> list[Candidate]:
        from bayes_opt import BayesianOptimization
        from bayes_opt.acquisition import ExpectedImprovement

        space, random = self.space, trials.random(trials.count)
        if not trials.count:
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
            if (point := tuple(space.locate(proposal) or ())) not in seen:
                # The rest of a batch takes this point for no better than the best so far.
                seen[point] = lowest
                register(point, lowest)
            proposals.append(proposal)
        return proposals
