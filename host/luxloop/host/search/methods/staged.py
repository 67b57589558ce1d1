"""The default search: settings, then masks on a model of the loop, then masks on the board."""

from collections.abc import Sequence

from luxloop.host.learning.settings.setup import Setup
from luxloop.host.search.methods.gradient import (
    BUDGET,
    SEQUENCES_A_STEP,
    STEPS_OF_A_SERIES,
    Descent,
    GradientSearch,
)
from luxloop.host.search.methods.settings import BayesianSearch
from luxloop.host.search.objective import Candidate
from luxloop.host.search.trials import Steps, Trials, check_budget
from luxloop.physics.experiment import Experiment
from luxloop.spec.arrays import Floats
from luxloop.spec.errors import InputError

# Each stage gets the evaluations that about this many states allow, so that its time is bounded
# and its course is still the same on every machine.
_STATES_FOR_SETTINGS, _STATES_FOR_MASKS = 1_500_000_000, 60_000_000
_MIN_RUNS, _MAX_RUNS = 6, 30
_MIN_CHECKS, _MEASURED_CHECKS = 4, 8
_PATIENCE = 5
# With less, what is held out cannot tell trained masks from those that learned the data by heart.
_MIN_SEQUENCES, _MIN_STEPS = 200, 500


class StagedSearch:
    """The stages that suit the data. A smaller budget cuts them short; more goes to the last.

    A series whose masks can be trained skips the settings: those that suit a random mask best are
    a worse start. Only a series goes on in situ, as its errors are small enough to show the
    model's own.
    """

    is_grid, first_layer = False, 0

    def __init__(
        self,
        start: Setup,
        experiment: Experiment,
        sequences: Sequence[Floats],
        *,
        budget: int | None,
        batch: int | None,
    ) -> None:
        width, frames = experiment.layers * experiment.nodes, sum(map(len, sequences))
        is_series, capabilities = len(sequences) == 1, start.site.capabilities
        a_step = STEPS_OF_A_SERIES if is_series else frames * SEQUENCES_A_STEP // len(sequences)
        checks = _STATES_FOR_MASKS // (min(frames, a_step) * width)
        enough = frames >= _MIN_STEPS if is_series else len(sequences) >= _MIN_SEQUENCES
        self._masks = _gradient(start, experiment) if enough and checks >= _MIN_CHECKS else None
        self._checks, self.holds_out = min(checks, BUDGET - 1), self._masks is not None
        self._in_situ = is_series and not (capabilities.is_ideal or capabilities.plays_in_shots)

        runs = min(max(_STATES_FOR_SETTINGS // (frames * width), _MIN_RUNS), _MAX_RUNS)
        if self._masks:
            runs = 0 if is_series else min(runs, _MAX_RUNS // 2)
        later = 1 + bool(runs) + self._checks + _MEASURED_CHECKS * self._in_situ
        self.budget = budget or runs + later * self.holds_out
        check_budget(self.budget, 2, "the start, and one other point")
        over = ["alpha", "beta", "bias"] if experiment.uses_loop else None
        first = min(runs, self.budget) if self._masks else self.budget
        self._settings = None
        if first:
            self._settings = BayesianSearch(start, experiment, over=over, budget=first, batch=batch)
        stages = [stage for stage in (self._settings, self._masks) if stage]
        self.axes, self.extremes, self.batch = stages[0].axes, stages[0].extremes, stages[0].batch
        self.over = [name for stage in stages for name in stage.over]

    def search(self, trials: Trials) -> Steps[Candidate]:
        best = start = Candidate()
        if self._settings:
            best = yield from self._settings.search(trials)
        if self._masks is None or trials.count + 2 > self.budget:
            return best
        descent = Descent(self._masks, trials, best)
        for candidate in dict.fromkeys((start, best)):
            yield from descent.check(candidate)
        if self._in_situ:
            end = min(trials.count + self._checks, self.budget)
            yield from descent.run(end, _PATIENCE, is_measured=False)
        patience = max(_PATIENCE, self.budget // 6)
        yield from descent.run(self.budget, patience, is_measured=self._in_situ)
        return descent.best


def _gradient(start: Setup, experiment: Experiment) -> GradientSearch | None:
    """None where there is no derivative: of the reservoir, the plant or the readout."""
    try:
        return GradientSearch(start, experiment, over=None, budget=None, batch=None)
    except InputError:
        return None
