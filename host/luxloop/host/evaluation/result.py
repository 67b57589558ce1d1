"""`evaluate`: a model's error over seeds, beside its rivals and controls."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from statistics import fmean, stdev
from typing import TYPE_CHECKING, Any

from sklearn.base import clone

from luxloop.boards.opening import board_name, is_shareable
from luxloop.host import defaults
from luxloop.host.data.series import Series
from luxloop.host.evaluation import metrics
from luxloop.host.evaluation.classification import Classification
from luxloop.host.evaluation.regression import Regression
from luxloop.host.evaluation.task import Control, Task
from luxloop.host.learning.estimator import ReservoirEstimator
from luxloop.host.workers import Workers, open_workers
from luxloop.spec.arrays import Indices, Labels
from luxloop.spec.checks import whole_number
from luxloop.spec.errors import InputError, LimitError
from luxloop.support.progress import track

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """The outcome of `evaluate`.

    Attributes
    ----------
    predictions : for each seed, the answers to `targets`.
    rivals : the simple methods with no reservoir, by name. The best of them is the baseline.
    open_loop : the same reservoir with no feedback, if controls were asked for.
    fitted : the first seed's model; after cross-validation, that of the last fold.
    """

    task: Task
    predictions: list[Any]
    rivals: dict[str, Control]
    open_loop: Control | None
    fitted: ReservoirEstimator

    @property
    def errors(self) -> list[float]:
        """One for each seed: the share of wrong labels or symbols, or the NMSE."""
        return self._errors_of(self.predictions)

    @property
    def error(self) -> float:
        return fmean(self.errors)

    @property
    def spread(self) -> float | None:
        """The standard deviation of the error over seeds, if there were several."""
        return stdev(self.errors) if len(self.predictions) > 1 else None

    @property
    def baseline(self) -> Control:
        """The strongest rival."""
        return min(self.rivals.values(), key=lambda rival: self._errors_of(rival.predictions))

    @property
    def baseline_predictions(self) -> Any:
        return self.baseline.predictions[0]

    @property
    def baseline_error(self) -> float:
        return self._errors_of(self.baseline.predictions)[0]

    @property
    def controls(self) -> dict[str, float]:
        """The error of each rival and control."""
        every = self.rivals | ({"open_loop": self.open_loop} if self.open_loop else {})
        return {name: fmean(self._errors_of(each.predictions)) for name, each in every.items()}

    @property
    def model(self) -> Any:
        """The first seed's model, if there was a test set; None after cross-validation."""
        return None if self.task.test is None else self.fitted

    @property
    def targets(self) -> Any:
        """The true label of each sequence or frame that was tested; or ``(steps, targets)``."""
        return self.task.targets

    labels = targets

    @property
    def protocol(self) -> str:
        return self.task.protocol

    @property
    def metric(self) -> str:
        return self.task.metric.name

    @property
    def readout(self) -> str:
        return self.fitted.readout_.kind

    @property
    def capacities(self) -> list[float]:
        """Of a series, for each seed: the sum of each target's squared correlation."""
        return [metrics.memory_capacity(self.targets, given) for given in self.predictions]

    @property
    def baseline_capacity(self) -> float:
        return metrics.memory_capacity(self.targets, self.baseline_predictions)

    @cached_property
    def details(self) -> dict[str, Any]:
        """Such as the balanced error. That on new speakers takes a cross-validation of its own."""
        return self.task.details(self.predictions, self.baseline_predictions, self.fitted)

    def _errors_of(self, predictions: Sequence[Any]) -> list[float]:
        return [self.task.metric.of(self.targets, given) for given in predictions]

    def confusion(self) -> tuple[Labels, Indices]:
        """The classes, and counts by true class (rows) and given class (columns) over all seeds."""
        return metrics.confusion(self.targets, self.predictions)

    def summary(self) -> dict[str, Any]:
        """The figures, as `luxloop train --json` gives them."""
        return {
            **{name: getattr(self, name) for name in ("metric", "error", "errors", "spread")},
            **{"baseline_error": self.baseline_error, "controls": self.controls},
            "rivals": {name: rival.description for name, rival in self.rivals.items()},
            **{"test_count": len(self.targets), "protocol": self.protocol, "readout": self.readout},
            **self.details,
        }

    def plot(self) -> Figure:
        """The confusion matrix; or a series' predictions over its targets."""
        return next(iter(self.plots(None).values()))

    def plots(self, trained: ReservoirEstimator | None) -> dict[str, Figure]:
        """Every picture by name, with those that need a ``trained`` model if one is given."""
        metric, setup = self.task.metric, self.fitted.setup
        ours, rivals = metric.text(self.errors), metric.text([self.baseline_error])
        source = board_name(setup.board) if self.fitted.experiment_ else "no reservoir"
        title = (
            f"{metric.heading} {ours} ({source})\n"
            f"No reservoir ({self.baseline.description}): {rivals}"
        )
        return self.task.figures(title, self.predictions, self.baseline_predictions, trained)

    def __repr__(self) -> str:
        text = self.task.metric.text
        return (
            f"<Evaluation: {self.task.metric.heading} {text(self.errors)}, with no reservoir "
            f"{text([self.baseline_error])}; {len(self.targets)} tested ({self.protocol})>"
        )


def evaluate(
    model: ReservoirEstimator,
    train: Any,
    test: Any = None,
    *,
    folds: int | str | None = None,
    repeats: int = 1,
    controls: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Evaluation:
    """Train copies of a model, and test them beside the simple methods with no reservoir.

    Parameters
    ----------
    model : ReservoirClassifier or ReservoirRegressor
        It is left as it is.
    train, test : Dataset or Series
        With no ``test``, a `Dataset` is cross-validated. Copies of training data are not scored.
    folds : int or "speaker", optional
        By default the data's own folds, or five.
    repeats : int
        How many seeds, from the model's own upward.
    controls : bool
        Whether to test the same reservoir with its loop open too.
    workers, scheduler : optional
        Local processes for the seeds, by default one a core; or a Dask scheduler's address.
    """
    task = open_task(model, train, test, folds)
    with workers_for(model, task, workers, scheduler) as pool:
        return run_task(task, seeded(task.prepare(model), repeats), pool, controls=controls)


evaluate_series = evaluate


def open_task(
    model: Any, train: Any, test: Any, folds: int | str | None, *, new_speakers: bool = True
) -> Task:
    if not isinstance(train, Series):
        return Classification(train, test, folds, new_speakers=new_speakers)
    if folds is not None:
        raise InputError("folds have no effect with a series, which is split in time")
    return Regression(train, test, model)


def run_task(
    task: Task, models: Sequence[Any], workers: Workers, *, controls: bool = False
) -> Evaluation:
    """``models`` are untrained, one for each seed."""
    opened = [model.open_loop() for model in models] if controls else []
    if models[0].setup.capabilities.plays_in_shots:
        with models[0].opened_board() as board:
            board.expect([job for model in (*models, *opened) for job in task.jobs(model)])
    calls = [partial(task.held_out, clone(model)) for model in (*models, *opened)]
    results = workers(calls)
    shown = track(results, "Seeds", len(calls)) if len(calls) > 1 else results
    predictions, fitted = zip(*islice(shown, len(models)), strict=True)
    without = [given for given, _ in shown]
    open_loop = Control("open loop", without) if without else None
    rivals = task.rivals(models[0]) | task.tapped_rival(fitted[0])
    return Evaluation(task, list(predictions), rivals, open_loop, fitted[0])


def seeded(model: Any, count: int) -> list[Any]:
    """Copies of ``model``, with seeds from its own upward."""
    if whole_number("repeats", count, least=1) > defaults.MOST_REPEATS:
        raise LimitError(f"repeats must be at most {defaults.MOST_REPEATS:,}, not {count:,}")
    return [clone(model).set_params(seed=model.seed + repeat) for repeat in range(count)]


def workers_for(
    model: ReservoirEstimator, task: Task, count: int | None, scheduler: str | None
) -> Any:
    if scheduler is not None:
        task.leave_the_disk(model)
    return open_workers(count, scheduler, shareable=is_shareable(model.setup.board))
