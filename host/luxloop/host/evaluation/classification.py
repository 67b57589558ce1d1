"""The task of labelling sequences, or each of their frames."""

from __future__ import annotations

import hashlib
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import clone

from luxloop.host.data.dataset import Dataset
from luxloop.host.data.formats.export import export_states
from luxloop.host.data.inputs import (
    check_labels,
    check_sequences,
    decisions,
    encode_labels,
    fingerprint,
    label_array,
)
from luxloop.host.data.labels import require_distinct_classes, spelled_as
from luxloop.host.evaluation import metrics
from luxloop.host.evaluation.folds import (
    BY_SPEAKER,
    assign_folds,
    by_speaker,
    one_in,
    without_copies,
)
from luxloop.host.evaluation.task import Control, DescentRecipe, SearchData, Task
from luxloop.host.learning.classifier import ReservoirClassifier
from luxloop.host.learning.input_range import RangeError
from luxloop.host.learning.readouts import as_readout
from luxloop.host.learning.recordings import front_end_of
from luxloop.host.learning.reservoirs import NoReservoir
from luxloop.host.learning.targets import UNUSED
from luxloop.spec.arrays import Labels
from luxloop.spec.errors import DataWarning, InputError, SequenceError, TooLongError
from luxloop.support.progress import track

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_RESERVED = 4  # one in this many is for a search, if the data has no split
_HELD_OUT = 5  # one in this many of those is for stopping it
_MOST_SPEAKER_FOLDS = 10


class Classification(Task):
    """With no ``test``, each fold trains afresh, so that what it holds out steers nothing.

    ``new_speakers`` is whether `details` also cross-validates by speaker, if the data names any.
    """

    metric = metrics.ERROR_RATE
    descent = DescentRecipe(rate=0.1, steps_a_check=10, input_noise=0.3, fitted_share=0.7)

    def __init__(
        self,
        train: Dataset,
        test: Dataset | None = None,
        folds: int | str | None = None,
        *,
        new_speakers: bool = True,
    ) -> None:
        if test is not None and folds is not None:
            raise InputError("give either a test set or folds, not both")
        self._check(train, None)
        self.train, self.folds, self._new_speakers = train, folds, new_speakers
        self.test = test
        if test is None:
            self.protocol, assigned = assign_folds(train, folds)
            train = replace(train, y=spelled_as(encode_labels(train.y, len(train))[0], train.y))
            tested, assigned = (
                train.take(np.flatnonzero(assigned != UNUSED)),
                assigned[assigned != UNUSED],
            )
            places = [np.flatnonzero(assigned == fold) for fold in np.unique(assigned)]
            self._splits = [(tested.without(held), tested.take(held)) for held in places]
        else:
            self._check(test, train)
            test = replace(test, y=spelled_as(decisions(label_array(train.y)), test.y))
            self.test = tested = without_copies(test, train, "test", "training")
            self.protocol, places = "test set", [np.arange(len(self.test))]
            self._splits = [(train, self.test)]
        self._order = np.argsort(np.concatenate(places))
        self.targets = label_array(decisions(label_array(tested.y)))

    def prepare(self, model: ReservoirClassifier) -> ReservoirClassifier:
        if not isinstance(model, ReservoirClassifier):
            raise InputError(f"labels need a ReservoirClassifier, not a {type(model).__name__}")
        with naming(self.train):
            designed = model.pinned(self.train.x)
        for part in filter(None, (self.train, self.test)):
            with naming(part):
                designed.check(part.x)
        return model

    def leave_the_disk(self, model: ReservoirClassifier) -> None:
        for frames in self.train.x if model.copies != 0 else ():
            if source := getattr(frames, "source", None):
                source.hold()

    def fit(self, model: ReservoirClassifier) -> ReservoirClassifier:
        return model.fit(self.train.x, self.train.y, self.train.channels)

    def held_out(self, model: ReservoirClassifier) -> tuple[Labels, ReservoirClassifier]:
        count = len(self._splits)
        splits = track(self._splits, "Folds", count) if count > 1 else self._splits
        given = [self._predict(model.fit(a.x, a.y, a.channels), b.x, b) for a, b in splits]
        return decisions(np.concatenate(given)[self._order]), model

    def jobs(self, model: ReservoirClassifier) -> list[Any]:
        return [job for train, test in self._splits for job in model.jobs(train.x, test.x, train.y)]

    def rivals(self, model: ReservoirClassifier) -> dict[str, Control]:
        readout = as_readout(model.readout).without_reservoir()
        plain = clone(model).set_params(readout=readout)
        if not isinstance(model.reservoir, NoReservoir):
            plain.set_params(reservoir=NoReservoir(), ridge=None)
        predictions, trained = self.held_out(plain)
        found = {"no_reservoir": Control(trained.readout_.kind, [predictions])}
        if trained.copies_:  # on clean words, they cost so small a model more than they give
            bare = self.held_out(clone(plain).set_params(copies=0))[0]
            found["no_reservoir_no_copies"] = Control(f"{readout.kind}, no copies", [bare])
        return found

    def details(self, predictions: Sequence[Labels], rival: Labels, model: Any) -> dict[str, Any]:
        classes, counts = metrics.confusion(self.targets, predictions)
        if missed := [str(c) for c, n in zip(classes, counts.sum(axis=0), strict=True) if not n]:
            warnings.warn(f"Never predicted: {', '.join(missed[:10])}.", DataWarning, stacklevel=1)
        balanced = partial(metrics.balanced_error_rate, self.targets)
        trained_on = decisions(label_array(self.train.y))
        found = {
            "copies": model.copies_,
            "copy_weight": model.copy_weight_,
            "classes": list(map(str, classes)),
            "confusion": counts.tolist(),
            "uneven": metrics.is_uneven(self.targets) or metrics.is_uneven(trained_on),
            "balanced_error": fmean(map(balanced, predictions)),
            "baseline_balanced_error": balanced(rival),
        }
        if (task := self._on_new_speakers()) is not None:
            error, rivals = partial(self.metric.of, task.targets), task.rivals(model).values()
            found["new_speaker_error"] = error(task.held_out(clone(model))[0])
            found["baseline_new_speaker_error"] = min(error(r.predictions[0]) for r in rivals)
        return found

    def figures(
        self, title: str, predictions: Sequence[Labels], rival: Labels, model: Any
    ) -> dict[str, Figure]:
        from luxloop.host.evaluation import plots

        matrix = plots.confusion_figure(*metrics.confusion(self.targets, predictions), title)
        if model is None:
            return {"confusion": matrix}
        return {"confusion": matrix, "states": plots.states_figure(model, self.test or self.train)}

    def export_states(self, path: Path, model: ReservoirClassifier) -> None:
        train, test = self.train, self.test
        parts = {"train": train} if test is None else {"train": train, "test": test}
        everything = train if test is None else train.joined(test)
        export_states(
            path,
            [s.astype("f4") for part in parts.values() for s in model.stream_states(part.x)],
            labels=everything.y,
            names=everything.names,
            speakers=everything.speakers,
            split=None if test is None else [name for name, part in parts.items() for _ in part.x],
        )

    def for_search(self, tuning: Dataset | None) -> tuple[Dataset, Task, str]:
        train = self.train
        if tuning is not None:
            self._check(tuning, train)
            tuning = without_copies(tuning, self.test or train, "tuning", "tested")
            return tuning, self, f"{len(tuning)} sequences set apart for it"
        if self.test is not None:
            return train, self, f"the {len(train)} training sequences"
        reserved, whose = one_in(_RESERVED, train)[0], "a quarter of each class"
        if self.folds == BY_SPEAKER:
            if len(speakers := np.unique(train.speakers)) < 3:
                raise InputError("a search and then leaving one speaker out needs three speakers")
            chosen = speakers[: max(len(speakers) // _RESERVED, 1)]
            reserved = np.flatnonzero(np.isin(train.speakers, chosen))
            whose = f"those of {', '.join(map(str, chosen))}"
        tuning = train.take(reserved)
        labels = decisions(label_array(tuning.y)).tolist()
        if len(reserved) < 2 or not 2 <= len(set(labels)) < len(labels):
            raise InputError(
                f"the data has no split, and the share that a search may see ({whose}) is too "
                f"small: it needs {2 * _RESERVED} sequences a class, or a test set"
            )
        rest = without_copies(train.without(reserved), tuning, "tested", "searched")
        tested = Classification(rest, None, self.folds, new_speakers=self._new_speakers)
        return tuning, tested, f"{len(reserved)} sequences that are never tested on ({whose})"

    def search_data(self, tuning: Dataset, model: Any, *, holds_out: bool) -> SearchData:
        held, searched = np.empty(0, np.intp), np.arange(len(tuning))
        if holds_out:
            held, searched = one_in(_HELD_OUT, tuning)
        if holds_out and not len(held):
            raise InputError(
                f"the search may see only {len(tuning)} sequences; to hold some out and know when "
                f"to stop, it needs {_HELD_OUT} of a class, or {_HELD_OUT * _RESERVED} with no "
                "test set"
            )
        data = tuning.take(np.concatenate([searched, held]))
        return SearchData(check_sequences(data.x), data.y, len(searched))

    def fingerprint(self, *parts: Dataset) -> str:
        digest = hashlib.sha256()
        for part in parts:
            known = decisions(label_array(part.y)), part.speakers, part.folds
            columns = [np.asarray(column).tolist() for column in known]
            digest.update((fingerprint(check_sequences(part.x)) + repr(columns)).encode())
        return digest.hexdigest()

    def place(self, model: Any, data: Dataset, error: SequenceError) -> str:
        return _place(data, error)

    def _check(self, data: Dataset, train: Dataset | None) -> None:
        if not isinstance(data, Dataset):
            raise InputError(f"data must be a Dataset(x, y), not a {type(data).__name__}")
        if data.y is None:
            raise InputError("the data has no labels")
        with naming(data):
            channels = None if train is None else check_sequences(train.x[:1])[0].shape[1]
            labels = check_labels(data.y, check_sequences(data.x, channels=channels))
            require_distinct_classes(
                encode_labels(labels, len(data), for_training=train is None)[0]
            )

    def _on_new_speakers(self) -> Classification | None:
        """None if the data has no speakers to leave out, or if those tested are new already."""
        known = self.train.speakers
        if not self._new_speakers or known is None:
            return None
        if not any(
            b.speakers is None or np.isin(b.speakers, np.asarray(a.speakers)).any()
            for a, b in self._splits
        ):
            return None
        try:
            return Classification(by_speaker(self.train, _MOST_SPEAKER_FOLDS))
        except InputError:  # such as with one speaker, or where the speaker is the label
            return None


def _place(data: Dataset, error: SequenceError) -> str:
    problem = error.problem
    if isinstance(error, RangeError):
        channel = repr(data.channels[error.channel]) if data.channels else error.channel + 1
        problem = f"row {error.frame + 1}, column {channel}: {error.cause}"
    if isinstance(error, TooLongError) and front_end_of(data.x[error.index]):
        problem += "; or cut the recording shorter, in which a frame is 16 ms"
    return f"{data.names[error.index]}: {problem}"


@contextmanager
def naming(data: Dataset) -> Iterator[None]:
    """In errors about one of the sequences of ``data``, give its name in place of its number."""
    try:
        yield
    except SequenceError as error:
        raise InputError(_place(data, error)) from None
