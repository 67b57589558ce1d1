"""Error on held-out data, always beside the same readout with no reservoir."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from luxloop.boards.opening import is_shareable
from luxloop.host.data.dataset import Dataset
from luxloop.host.data.inputs import check_labels, check_sequences, decisions, encode_labels
from luxloop.host.learning.classifier import ReservoirClassifier
from luxloop.host.learning.clock import Model
from luxloop.host.learning.estimator import ReservoirEstimator
from luxloop.host.learning.readout import stratified_folds
from luxloop.host.learning.reservoirs import NoReservoir
from luxloop.host.workers import Task, open_workers
from luxloop.spec.arrays import Indices, Labels
from luxloop.spec.checks import whole_number
from luxloop.spec.errors import InputError, SequenceError, TooLongError
from luxloop.support.progress import track

DEFAULT_FOLDS = 5
BY_SPEAKER = "speaker"


class ErrorOverSeeds(ABC):
    @property
    @abstractmethod
    def errors(self) -> list[float]:
        """One for each seed."""

    @property
    def error(self) -> float:
        return float(np.mean(self.errors))

    @property
    def spread(self) -> float | None:
        """The standard deviation of the error over seeds, if there were several."""
        errors = self.errors
        return float(np.std(errors, ddof=1)) if len(errors) > 1 else None


@dataclass(frozen=True, eq=False)
class Evaluation(ErrorOverSeeds):
    """The outcome of `evaluate`. Errors are fractions.

    Attributes
    ----------
    protocol : how the data was held out, in words.
    readout : the kind that was trained.
    labels : the true label of each sequence, or each frame, that was tested.
    predictions : for each seed, the label that each was given.
    baseline_predictions : likewise with no reservoir, which has no seed.
    model : the first seed's model, if there was a test set; None after cross-validation.
    """

    protocol: str
    readout: str
    labels: Labels
    predictions: list[Labels]
    baseline_predictions: Labels
    model: ReservoirClassifier | None

    @property
    def errors(self) -> list[float]:
        return [float(np.mean(given != self.labels)) for given in self.predictions]

    @property
    def baseline_error(self) -> float:
        return float(np.mean(self.baseline_predictions != self.labels))

    def confusion(self) -> tuple[Labels, Indices]:
        """The classes, and counts by true class (rows) and given class (columns) over all seeds."""
        seen = np.concatenate([self.labels, *self.predictions])
        classes, numbers = encode_labels(seen, len(seen), for_training=False)
        true, *given = numbers.reshape(-1, len(self.labels))
        counts = np.zeros((len(classes), len(classes)), np.intp)
        np.add.at(counts, (true, np.array(given)), 1)
        return classes, counts


def evaluate(
    model: ReservoirClassifier,
    train: Dataset,
    test: Dataset | None = None,
    *,
    folds: int | str | None = None,
    repeats: int = 1,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Evaluation:
    """Train copies of ``model`` with ``repeats`` seeds from its own upward, and test them.

    With no ``test``, ``train`` is cross-validated; see `assign_folds`. Each fold trains afresh,
    so that what it holds out steers neither the scaling nor the ridge strength. Seeds are shared
    among ``workers`` local processes, by default one a core, or a Dask ``scheduler``'s workers.
    """
    whole_number("repeats", repeats, least=1)
    if test is not None and folds is not None:
        raise InputError("give either a test set or folds, not both")
    tested = check_data(model, train, test)
    if test is None:
        protocol, assigned = assign_folds(train, folds)
        places = [np.flatnonzero(assigned == fold) for fold in np.unique(assigned)]
        splits = [(train.without(held), train.take(held)) for held in places]
    else:
        protocol, places, splits = "test set", [np.arange(len(test))], [(train, test)]
    order = np.argsort(np.concatenate(places))
    baseline = clone(model).set_params(reservoir=NoReservoir(), ridge=None)
    if baseline.readout == "diffusion":
        baseline.readout = "mean"
    given, trained = over_seeds(_held_out, splits, model, repeats, workers, scheduler)
    predictions = [decisions(labels[order]) for labels in given]
    same = isinstance(model.reservoir, NoReservoir)
    return Evaluation(
        protocol=protocol,
        readout=trained[0].readout_.kind,
        labels=decisions(tested),
        predictions=predictions,
        baseline_predictions=predictions[0]
        if same
        else decisions(_held_out(splits, baseline)[0][order]),
        model=None if test is None else trained[0],
    )


def seeded(model: Model, count: int) -> list[Model]:
    """Copies of ``model``, with seeds from its own upward."""
    return [clone(model).set_params(seed=model.seed + repeat) for repeat in range(count)]


def over_seeds(
    function: Callable[[Any, Any], tuple[Any, Any]],
    data: Any,
    model: ReservoirEstimator,
    repeats: int,
    workers: int | None,
    scheduler: str | None,
) -> Iterator[tuple[Any, ...]]:
    """The first and the second results of ``function(data, copy)``, for a copy with each seed."""
    copies = seeded(model, repeats)
    with open_workers(workers, scheduler, shareable=is_shareable(model.board_in_use)) as pool:
        results = pool.run([Task(function, data, copy) for copy in copies])
        return zip(*(track(results, "Seeds", repeats) if repeats > 1 else results), strict=True)


def _held_out(
    splits: list[tuple[Dataset, Dataset]], model: ReservoirClassifier
) -> tuple[Labels, ReservoirClassifier]:
    parts = track(splits, "Folds", len(splits)) if len(splits) > 1 else splits
    given = [model.fit(a.x, a.y, a.channels).predict(b.x) for a, b in parts]
    return np.concatenate(given), model


def check_data(model: ReservoirClassifier, train: Dataset, test: Dataset | None) -> Labels:
    """Refuse, before anything runs, data that would fail later. Returns the labels to test."""
    for part in (train,) if test is None else (train, test):
        if not isinstance(part, Dataset):
            raise InputError(f"data must be a Dataset(x, y), not a {type(part).__name__}")
        if part.y is None:
            raise InputError("the data has no labels")
        with naming(part):
            check_sequences(part.x, channels=None if part is train else train.x[0].shape[1])
            labels = check_labels(part.y, part.x)
            encode_labels(labels, len(part), for_training=part is train)
            model.check(part.x)
    return labels


def assign_folds(data: Dataset, folds: int | str | None) -> tuple[str, Indices]:
    """A description, and the fold of each sequence.

    ``folds`` is a number of folds, which classes are spread evenly over; ``"speaker"`` to leave one
    speaker out at a time; or None for the data's own folds if it has any, and otherwise five.
    """
    classes, targets = encode_labels(data.y, len(data))
    if folds == BY_SPEAKER:
        if data.speakers is None or len(np.unique(data.speakers)) < 2:
            raise InputError(
                "leaving one speaker out needs data that names two speakers or more, "
                "such as a manifest or a CSV file with a speaker column"
            )
        speakers, assigned = np.unique(data.speakers, return_inverse=True)
        protocol = f"leave one speaker out, of {len(speakers)}"
    elif data.folds is not None and folds in (None, len(np.unique(data.folds))):
        protocol, assigned = f"{len(np.unique(data.folds))} folds, the data's own", data.folds
    else:
        count = min(DEFAULT_FOLDS, len(data)) if folds is None else folds
        count = whole_number("folds", count, least=2)
        if count > len(data):
            raise InputError(f"{len(data)} sequences cannot fill {count} folds")
        protocol, assigned = f"{count} folds", stratified_folds(targets, count)
    if targets.dtype == object:
        return protocol, assigned
    for fold in np.unique(assigned):
        if len(np.unique(targets[assigned != fold])) < 2:
            raise InputError(f"one fold leaves only a single class to train on ({protocol})")
    if all(len(np.unique(assigned[targets == number])) == 1 for number in range(len(classes))):
        raise InputError(
            f"no class is in more than one fold, so none could be learned ({protocol})"
        )
    return protocol, assigned


@contextmanager
def naming(data: Dataset) -> Iterator[None]:
    """In errors about one of ``data``'s sequences, give its name in place of its number."""
    try:
        yield
    except SequenceError as error:
        problem = error.problem
        if isinstance(error, TooLongError) and getattr(data.x[error.index], "front_end", None):
            problem += "; or cut the recording shorter, in which a frame is 16 ms"
        raise InputError(f"{data.names[error.index]}: {problem}") from None
