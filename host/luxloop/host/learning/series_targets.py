"""The targets of a series as ridge regression gets them: standardised, and in unbroken folds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from luxloop.host.learning.copies import Stretches
from luxloop.host.learning.overlaps import Overlaps
from luxloop.host.learning.past_inputs import PastInputs
from luxloop.host.learning.targets import FOLDS, UNUSED, Targets, folds_in_time
from luxloop.spec.arrays import Floats
from luxloop.spec.errors import InputError

# Lower than a classifier's: with no noise, a smooth series is best fitted with hardly any penalty.
STRENGTHS = np.logspace(-12, 2, 57)
_FEWEST_STEPS = 2 * FOLDS


@dataclass(frozen=True, eq=False)
class SeriesTargets:
    """``targets`` are ``(y - mean) / spread``, so that each counts alike in the choice of strength.

    ``longest`` is the most past inputs that the series have room for.
    """

    targets: Targets
    mean: Floats
    spread: Floats
    stretches: Stretches
    longest: int

    @classmethod
    def of(
        cls,
        series: Sequence[Floats],
        y: Sequence[Floats],
        washouts: Sequence[int],
        folds: int = FOLDS,
        fitted: int | None = None,
    ) -> "SeriesTargets":
        """Washouts and repeated stretches are not used. Only the first ``fitted`` series steer."""
        lengths = [len(each) for each in series]
        stretches = Stretches.of(np.concatenate(series), np.concatenate(y))
        repeated = stretches.repeated()
        if len(series) > 1:  # they may be short windows of one take
            tables = list(map(np.column_stack, zip(series, y, strict=True)))
            repeated |= Overlaps.of(tables).stretches.repeated()
        used = np.split(~repeated, np.cumsum(lengths)[:-1])
        for flags, washout in zip(used, washouts, strict=True):
            flags[:washout] = False
        pairs = list(zip(y, used, strict=True))[:fitted]
        wanted = np.concatenate([rows[flags] for rows, flags in pairs])
        if sum(lengths) < _FEWEST_STEPS or len(wanted) < folds:
            raise InputError(
                f"training needs {_FEWEST_STEPS} steps or more, and {folds} after the washout: "
                f"there are {sum(lengths)} samples, and {len(wanted)} after it"
            )
        # In units of each target's size, so that squares neither overflow nor vanish.
        size = np.abs(wanted).max(axis=0)
        size[size == 0] = 1
        mean, spread = (wanted / size).mean(axis=0), (wanted / size).std(axis=0)
        spread[spread == 0] = 1
        assigned = folds_in_time(used[: len(pairs)], folds)
        assigned += [np.where(flags, 0, UNUSED) for flags in used[len(pairs) :]]
        targets = Targets([(rows / size - mean) / spread for rows in y], assigned, STRENGTHS)
        longest = max(*washouts, max(lengths) // 10) + 1
        return cls(targets, mean * size, spread * size, stretches, longest)

    def fit_past_inputs(
        self, inputs: Sequence[Floats], *, products: bool = False
    ) -> PastInputs | None:
        """Of the standardised targets of the first series, whose scaled ``inputs`` are given."""
        return PastInputs.train(
            inputs, self.targets[: len(inputs)], self.longest, products=products
        )

    def in_real_units(self, path: PastInputs) -> PastInputs:
        return replace(path, fit=path.fit.rescaled(self.spread, self.mean))
