"""A regressor's error on the end of a series, always beside the same readout with no reservoir."""

from dataclasses import dataclass

import numpy as np
from sklearn.base import clone

from luxloop.host.data.series import Series
from luxloop.host.data.tasks import SYMBOLS
from luxloop.host.learning.evaluation import ErrorOverSeeds, over_seeds
from luxloop.host.learning.regressor import ReservoirRegressor
from luxloop.host.learning.reservoirs import NoReservoir
from luxloop.host.learning.series_inputs import check_series, check_targets
from luxloop.spec.arrays import Floats
from luxloop.spec.checks import whole_number
from luxloop.spec.errors import InputError

NMSE, SYMBOL_ERROR_RATE = "nmse", "ser"
_TASK_WASHOUT = 200
# Training inputs that run before the test part, or the washout's if that is longer.
_RUN_IN = 1000


@dataclass(frozen=True, eq=False)
class SeriesEvaluation(ErrorOverSeeds):
    """The outcome of `evaluate_series`.

    Attributes
    ----------
    metric : ``"nmse"``, or ``"ser"`` for the symbol error rate.
    targets : the ``(steps, targets)`` that were tested.
    predictions : for each seed, what they were taken to be.
    baseline_predictions : likewise with no reservoir, which has no seed.
    model : the first seed's model.
    """

    metric: str
    targets: Floats
    predictions: list[Floats]
    baseline_predictions: Floats
    model: ReservoirRegressor

    @property
    def errors(self) -> list[float]:
        return [error_of(self.metric, self.targets, given) for given in self.predictions]

    @property
    def baseline_error(self) -> float:
        return error_of(self.metric, self.targets, self.baseline_predictions)

    @property
    def capacities(self) -> list[float]:
        """For each seed, the sum of `recall` over the targets."""
        return [float(recall(self.targets, given).sum()) for given in self.predictions]

    @property
    def baseline_capacity(self) -> float:
        return float(recall(self.targets, self.baseline_predictions).sum())


def evaluate_series(
    model: ReservoirRegressor,
    train: Series,
    test: Series,
    *,
    repeats: int = 1,
    workers: int | None = None,
    scheduler: str | None = None,
) -> SeriesEvaluation:
    """Train copies of ``model`` with ``repeats`` seeds from its own upward, and test them.

    A test part with a ``lead`` is scored whole, and any other after its washout. See `evaluate`
    for ``workers`` and ``scheduler``.
    """
    whole_number("repeats", repeats, least=1)
    for part in (train, test):
        if not isinstance(part, Series):
            raise InputError(f"data must be a Series(x, y), not a {type(part).__name__}")
    if model.washout is None and train.task:
        washout = max(_TASK_WASHOUT, train.recipe.get("lags", 0))
        model = clone(model).set_params(washout=min(washout, len(train) // 2))
    (targets,), _ = check_targets(
        test.y, check_series("x", test.x, several=False)[0], several=False
    )
    targets = targets[unscored(model, test) :]
    if constant := np.flatnonzero(np.ptp(targets, axis=0) == 0).tolist():
        name = repr(test.targets[constant[0]]) if test.targets else constant[0]
        raise InputError(f"target {name} is constant in the test part, so it has no NMSE")
    model.check(train.x)
    given, trained = over_seeds(_held_out, (train, test), model, repeats, workers, scheduler)
    baseline = given[0]
    if not isinstance(model.reservoir, NoReservoir):
        plain = clone(model).set_params(reservoir=NoReservoir(), ridge=None)
        baseline, _ = _held_out((train, test), plain)
    return SeriesEvaluation(metric_of(train), targets, list(given), baseline, trained[0])


def metric_of(series: Series) -> str:
    return SYMBOL_ERROR_RATE if series.task == "channel-equalisation" else NMSE


def error_of(metric: str, targets: Floats, given: Floats) -> float:
    """The share of wrong symbols; or each target's squared error over its variance, averaged."""
    if metric == SYMBOL_ERROR_RATE:
        decided = SYMBOLS[np.digitize(given, (SYMBOLS[:-1] + SYMBOLS[1:]) / 2)]
        return float(np.mean(decided != targets))
    size = np.ptp(targets, axis=0)  # so that squares neither overflow nor vanish
    return float(np.mean(((given - targets) / size) ** 2 / (targets / size).var(axis=0)))


def recall(targets: Floats, given: Floats) -> Floats:
    """The squared correlation of each target with its prediction."""
    targets, given = targets - targets.mean(axis=0), given - given.mean(axis=0)
    power = (targets**2).sum(axis=0) * (given**2).sum(axis=0)
    return np.asarray((targets * given).sum(axis=0) ** 2 / np.where(power > 0, power, np.inf))


def unscored(model: ReservoirRegressor, test: Series) -> int:
    """The first steps of ``test`` that meet a reservoir which has not warmed up."""
    return model.washout_of(len(test)) if test.lead is None else 0


def predict_after_lead(model: ReservoirRegressor, test: Series) -> Floats:
    """The ``(steps, targets)`` of ``test``, from a reservoir that has just heard its lead."""
    x = test.x
    if test.lead is not None:
        x = np.concatenate([test.lead[-max(_RUN_IN, model.washout or 0) :], x])
    return np.reshape(model.predict(x)[-len(test) :], (len(test), -1))


def _held_out(
    parts: tuple[Series, Series], model: ReservoirRegressor
) -> tuple[Floats, ReservoirRegressor]:
    train, test = parts
    model.fit(train.x, train.y, train.channels, train.recipe)
    return predict_after_lead(model, test)[unscored(model, test) :], model
