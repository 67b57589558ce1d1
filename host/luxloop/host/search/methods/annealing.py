"""Coupled Simulated Annealing with variance control, after Xavier-de-Souza and others."""

from typing import Any

import numpy as np

from luxloop.host.search.methods.settings import History, SettingSearch, lowest_of
from luxloop.host.search.objective import Candidate
from luxloop.host.search.trials import Steps, Trials
from luxloop.spec.arrays import Floats
from luxloop.spec.errors import InputError

_TARGET_SHARE = 0.99  # of the largest variance that acceptance probabilities can have
_CONTROL_RATE = 0.05
_ITERATIONS_A_CYCLE = 20


class CoupledAnnealers:
    """Annealers in the cube from -1 to 1, which share one chance of taking a step uphill.

    Nearly all of that chance goes to whichever is worst off, so that one explores while the others
    descend. The acceptance temperature needs no schedule: it is steered to keep things that way.
    """

    def __init__(self, points: Floats, costs: Floats, random: np.random.Generator) -> None:
        self.points, self.costs = points.copy(), costs.copy()
        self.iteration = 0
        self.acceptance_temperature = 1.0
        self.target_variance = _TARGET_SHARE * (len(points) - 1) / len(points) ** 2
        self._random = random

    @property
    def generation_temperature(self) -> float:
        return 1 / (1 + self.iteration // _ITERATIONS_A_CYCLE)

    def acceptance(self) -> Floats:
        """Each annealer's chance of taking a worse probe. They sum to 1."""
        weights = np.exp((self.costs - self.costs.max()) / self.acceptance_temperature)
        return weights / weights.sum()  # type: ignore[no-any-return]

    def ask(self) -> Floats:
        """A probe for each annealer: a Cauchy step, reflected at the cube's faces."""
        steps = self.generation_temperature * self._random.standard_cauchy(self.points.shape)
        return np.abs((self.points + steps - 1) % 4 - 2) - 1

    def tell(self, probes: Floats, costs: Floats) -> None:
        taken = (costs < self.costs) | (self._random.random(len(costs)) < self.acceptance())
        self.points[taken], self.costs[taken] = probes[taken], costs[taken]
        too_even = self.acceptance().var() < self.target_variance
        self.acceptance_temperature *= 1 - _CONTROL_RATE if too_even else 1 + _CONTROL_RATE
        # Annealers with equal costs would cool it for ever.
        self.acceptance_temperature = max(self.acceptance_temperature, 1e-300)
        self.iteration += 1


class AnnealingSearch(SettingSearch):
    """The first annealer begins at the start, and the others at random."""

    usual_budget, usual_batch = 5000, 5

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        if self.batch < 2 or self.budget < self.batch:
            raise InputError(
                f"coupled annealing needs a batch of at least 2 probes, and a budget of at least "
                f"one batch ({self.batch})"
            )

    def search(self, trials: Trials) -> Steps[Candidate]:
        space, random = self.space, trials.random()
        probes: Floats = random.uniform(-1, 1, (self.batch, len(space.axes)))
        candidates = [space.candidate((probe + 1) / 2) for probe in probes]
        if space.locate(space.start):
            candidates[0] = space.start
        annealers: CoupledAnnealers | None = None
        history: History = []
        while True:
            records = yield from trials.evaluate(candidates)
            history += self._within_space(candidates, records)
            costs = np.array([record["loss"] for record in records])
            # An annealer goes on from what was evaluated, which a limit on the gain may have moved.
            for index, candidate in enumerate(candidates):
                if point := space.locate(candidate):
                    probes[index] = 2 * np.array(point) - 1
            if annealers is None:
                annealers = CoupledAnnealers(probes, costs, random)
            else:
                annealers.tell(probes, costs)
            if trials.count + self.batch > self.budget:
                return lowest_of(history)
            probes = annealers.ask()
            candidates = [space.candidate((probe + 1) / 2) for probe in probes]
