"""CMA-ES over masks."""

import math
from collections.abc import Sequence

from luxloop.host.learning.reservoirs.axes import Axis
from luxloop.host.learning.settings.setup import Setup
from luxloop.host.search.masks import EarlyStop, MaskSpace
from luxloop.host.search.objective import Candidate
from luxloop.host.search.space import mask_layers
from luxloop.host.search.trials import Steps, Trials, check_budget
from luxloop.physics.experiment import Experiment
from luxloop.spec.errors import InputError

_GENERATIONS = 40
_PATIENCE = 15
_FIRST_STEP = 0.4  # in units of a mask's rms weight
# A full covariance has as many entries as this squared, and needs about as many evaluations.
_MAX_WEIGHTS_FOR_FULL_COVARIANCE = 100
_SMALLEST_POPULATION = 4


class EvolutionSearch:
    """Each generation costs a run for each member, and one to check its mean on held-out data."""

    holds_out, is_grid = True, False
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
        self.layers = mask_layers(over, experiment.layers)
        self.over, self.first_layer = [f"mask{layer}" for layer in self.layers], self.layers[0]
        self.weights = sum(experiment.masks[layer].size for layer in self.layers)
        if self.weights < 2:
            raise InputError("CMA-ES needs at least two weights to search")
        usual = 4 + int(3 * math.log(self.weights))
        self.batch = batch or max(min(usual, (budget or usual + 2) - 2), _SMALLEST_POPULATION)
        if self.batch < _SMALLEST_POPULATION:
            raise InputError(f"a generation needs a batch of at least {_SMALLEST_POPULATION}")
        self.budget = budget or _GENERATIONS * (self.batch + 1) + 1
        check_budget(self.budget, self.batch + 2, "the start, a generation, and its mean")

    def search(self, trials: Trials) -> Steps[Candidate]:
        from cma import CMAEvolutionStrategy
        from cma.sigma_adaptation import CMAAdaptSigmaCSA

        space, random = MaskSpace(trials.start, self.layers), trials.random()
        options = {
            "popsize": self.batch,
            "CMA_diagonal": self.weights > _MAX_WEIGHTS_FOR_FULL_COVARIANCE,
            # With these three, `cma` leaves NumPy's global generator alone.
            "randn": lambda *shape: random.standard_normal(shape),
            "seed": math.nan,
            "AdaptSigma": CMAAdaptSigmaCSA,
            "verbose": -9,
        }
        strategy = CMAEvolutionStrategy(space.start, _FIRST_STEP, options)
        stop, mean = EarlyStop(_PATIENCE), Candidate()
        while True:
            # A mean is checked along with the generation around it, which keeps the workers busy.
            vectors = strategy.ask() if trials.count + self.batch + 2 <= self.budget else []
            members = [space.candidate(vector) for vector in vectors]
            check, *records = yield from trials.evaluate(members, checked=[mean])
            if stop.should_stop(mean, check["held_out_loss"]) or not vectors:
                return stop.best
            strategy.tell(vectors, [record["loss"] for record in records])
            mean = space.candidate(strategy.mean)
