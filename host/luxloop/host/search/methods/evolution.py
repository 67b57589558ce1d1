"""CMA-ES over masks."""

import math

from luxloop.host.search.masks import EarlyStop, MaskSpace
from luxloop.host.search.methods.base import Method, SearchOptions
from luxloop.host.search.objective import Candidate
from luxloop.host.search.space import mask_layers
from luxloop.host.search.trials import Steps, Trials
from luxloop.spec.errors import InputError

_GENERATIONS = 40
_PATIENCE = 15
_INITIAL_SIGMA = 0.4  # in units of a mask's rms weight
# A full covariance has as many entries as this squared, and needs about as many evaluations.
_MAX_WEIGHTS_FOR_FULL_COVARIANCE = 100
_MIN_POPULATION = 4


class EvolutionSearch(Method):
    """CMA-ES. A generation costs one run per member, and one to validate its mean."""

    holds_out = True

    def __init__(self, options: SearchOptions) -> None:
        experiment, budget = options.experiment, options.budget
        self.layers = mask_layers(options.over, experiment.layers)
        self.over, self.first_layer = [f"mask{layer}" for layer in self.layers], self.layers[0]
        self.weights = sum(experiment.masks[layer].size for layer in self.layers)
        if self.weights < 2:
            raise InputError("CMA-ES needs at least two weights to search")
        population = 4 + int(3 * math.log(self.weights))
        affordable = min(population, budget - 2) if budget else population
        self.batch = options.batch or max(affordable, _MIN_POPULATION)
        if self.batch < _MIN_POPULATION:
            raise InputError(f"a generation needs a batch of at least {_MIN_POPULATION}")
        self.budget = budget or _GENERATIONS * (self.batch + 1) + 1
        self._check_budget(self.batch + 2, "the start, a generation, and its mean")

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
        strategy = CMAEvolutionStrategy(space.start, _INITIAL_SIGMA, options)
        stop, mean = EarlyStop(_PATIENCE), Candidate()
        while True:
            # A mean is validated along with the generation around it, which keeps the workers busy.
            vectors = strategy.ask() if trials.count + self.batch + 2 <= self.budget else []
            members = [space.candidate(vector) for vector in vectors]
            check, *records = yield from trials.evaluate(members, to_validate=[mean])
            if stop.should_stop(mean, check["held_out_loss"]) or not vectors:
                return stop.best
            strategy.tell(vectors, [record["loss"] for record in records])
            mean = space.candidate(strategy.mean)
