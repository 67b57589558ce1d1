"""The scikit-learn classifier: scaling, a reservoir on a board, and a readout."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from luxloop.host.board.opening import Board, board_name, using_board
from luxloop.host.data.labels import meaning
from luxloop.host.learning import model_file
from luxloop.host.learning.inputs import check_utterances, encode_labels, fingerprint, label_array
from luxloop.host.learning.readout import check_kind, train_readout
from luxloop.host.learning.reservoirs import DelayReservoir, NoReservoir, Reservoir
from luxloop.host.learning.scaling import Scaler
from luxloop.host.progress import track
from luxloop.host.provenance import provenance
from luxloop.host.workers import one_thread
from luxloop.spec.arrays import Floats, Labels
from luxloop.spec.bench import Bench
from luxloop.spec.checks import positive_number, whole_number
from luxloop.spec.errors import InputError, UtteranceError
from luxloop.spec.experiment import DelayExperiment

if TYPE_CHECKING:
    from luxloop.host.audio.front_end import FrontEnd


class ReservoirClassifier(ClassifierMixin, BaseEstimator):
    """Labels utterances. ``x`` is a list of ``(frames, channels)`` arrays of any lengths.

    Parameters
    ----------
    reservoir : a `DelayReservoir` (by default, 6 x 50) or a `NoReservoir`.
    readout : ``"pooled"``, ``"mean"`` or ``"vote"``.
    ridge : the ridge strength; by default it is cross-validated on the training data.
    board : ``"twin"``, ``"rtl"``, ``"ideal"``, or a board that is already open.
    bench : the bench behind a board that is given by name; by default the nominal one.
    seed : of the masks and the simulated noise.

    Attributes
    ----------
    classes_, scaler_, readout_ : what training found.
    experiment_ : the masks and settings that run on the board; None with no reservoir.
    front_end_ : what made the training data from recordings, if anything.
    provenance_ : the data, board, versions and time of training.
    """

    def __init__(
        self,
        reservoir: Reservoir | None = None,
        *,
        readout: str = "pooled",
        ridge: float | None = None,
        board: str | Board = "twin",
        bench: Bench | None = None,
        seed: int = 0,
    ) -> None:
        self.reservoir = reservoir
        self.readout = readout
        self.ridge = ridge
        self.board = board
        self.bench = bench
        self.seed = seed

    def fit(self, x: Any, y: Any, channels: Sequence[str] = ()) -> Self:
        """Train. Any names of ``channels`` are kept, for `luxloop predict` to check files by."""
        utterances = check_utterances(x)
        front_end = _front_end(utterances, getattr(utterances[0], "front_end", None))
        classes, targets = encode_labels(y, len(utterances))
        kind = check_kind(self.readout)
        ridge = None if self.ridge is None else positive_number("ridge", self.ridge)
        experiment = self.check(utterances)
        scaler = Scaler.fit(utterances)
        states = self._run(experiment, scaler.apply(utterances), "Training")
        # On matrices this small, more threads gain little, and on a busy machine lose tenfold.
        with one_thread():
            self.readout_ = train_readout(kind, states, targets, ridge=ridge)
        self.classes_, self.scaler_, self.experiment_ = classes, scaler, experiment
        self.front_end_, self.channels_ = front_end, tuple(channels)
        self.provenance_: dict[str, Any] = provenance() | {
            "board": board_name(self.board),
            "utterances": len(utterances),
            "data_sha256": fingerprint([*utterances, targets]),
        }
        return self

    def check(self, x: Any) -> DelayExperiment | None:
        """Raise `InputError` unless the board could run ``x``; return what it would run."""
        utterances = check_utterances(x)
        seed = whole_number("seed", self.seed, least=0)
        reservoir = DelayReservoir() if self.reservoir is None else self.reservoir
        if isinstance(reservoir, NoReservoir):
            return None
        if not isinstance(reservoir, DelayReservoir):
            raise InputError(
                f"reservoir must be a DelayReservoir or NoReservoir, not {reservoir!r}"
            )
        with using_board(self.board, self.bench) as board:
            (layers, nodes), inputs = reservoir.size(), utterances[0].shape[1]
            board.check_size(inputs=inputs, layers=layers, nodes=nodes)
            experiment = reservoir.draw(inputs, seed)
            board.check(experiment, utterances)
        return experiment

    def states(self, x: Any) -> list[Floats]:
        """A ``(frames, layers * nodes)`` array for each utterance, with the first layer first."""
        return list(self.stream_states(x))

    def stream_states(self, x: Any) -> Iterator[Floats]:
        """As `states`, but one utterance at a time."""
        check_is_fitted(self)
        utterances = check_utterances(x, channels=len(self.scaler_.mean))
        _front_end(utterances, self.front_end_)
        trained_on, asked = self.provenance_["board"], board_name(self.board)
        if self.experiment_ is not None and (trained_on == "ideal") != (asked == "ideal"):
            raise InputError(
                f"a model trained on the {trained_on} board cannot run on the {asked} board, "
                "whose states differ: train it again there"
            )
        return self._run(self.experiment_, self.scaler_.apply(utterances), "Running")

    def class_scores(self, x: Any) -> Floats:
        """An ``(utterances, classes)`` array; the highest score in each row wins."""
        states = self.stream_states(x)
        return np.array([self.readout_.scores(frames) for frames in states])

    def decision_function(self, x: Any) -> Floats:
        """`class_scores`; but for two classes, as scikit-learn wants, the second less the first."""
        scores = self.class_scores(x)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, x: Any) -> Labels:
        return self.predict_with_margin(x)[0]

    def predict_with_margin(self, x: Any) -> tuple[Labels, Floats]:
        """The labels, and by how much each beat the runner-up's score."""
        scores = self.class_scores(x)
        ranked = np.sort(scores, axis=1)
        return self.classes_[scores.argmax(axis=1)], ranked[:, -1] - ranked[:, -2]

    def score(self, x: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of utterances that get the right label."""
        predicted, labels = self.predict(x), label_array(y)
        if len(labels) != len(predicted):
            raise InputError(f"there are {len(labels)} labels for {len(predicted)} utterances")
        known, asked = set(self.classes_.tolist()), set(labels.tolist())
        if known.isdisjoint(asked) and set(map(meaning, known)) & set(map(meaning, asked)):
            raise InputError(
                f"y has labels such as {labels[:1].tolist()[0]!r}, but the model's are like "
                f"{self.classes_[:1].tolist()[0]!r}: give both the same type and spelling"
            )
        right = [a == b for a, b in zip(predicted.tolist(), labels.tolist(), strict=True)]
        return float(np.average(right, weights=sample_weight))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the trained model to one file, which holds no pickle."""
        check_is_fitted(self)
        model_file.write_model(Path(path), self)

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, board: str | Board | None = None) -> Self:
        """Read a saved model. It runs on the board that it was trained on, unless given another."""
        model = cls()
        model_file.read_model(Path(path), model)
        model.board = model.board if board is None else board
        return model

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        return tags

    def _run(
        self, experiment: DelayExperiment | None, inputs: list[Floats], task: str
    ) -> Iterator[Floats]:
        if experiment is None:
            yield from inputs
            return
        with using_board(self.board, self.bench) as board:
            states = board.run(experiment, inputs, seed=job_seed(self.seed, inputs))
            yield from track(states, f"{task} on {board.name}", len(inputs))


def job_seed(seed: int, inputs: Sequence[Floats]) -> int:
    """The same batch always meets the same noise, and training and test data never do."""
    return int(seed) << 64 | int(fingerprint(inputs)[:16], 16)


def _front_end(utterances: Sequence[Floats], expected: FrontEnd | None) -> FrontEnd | None:
    """``expected``, once no utterance is known to come from another front end."""
    for index, frames in enumerate(utterances):
        found = getattr(frames, "front_end", None)
        if expected is not None and found not in (None, expected):
            raise UtteranceError(
                index, f"was heard through {found}, not {expected}: load it with that front_end"
            )
    return expected
