"""The scikit-learn classifier: scaling, a reservoir on a board, and a readout."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from luxloop.boards.opening import Board
from luxloop.driver.calibration import Calibration
from luxloop.host.data.inputs import (
    check_labels,
    check_sequences,
    decisions,
    encode_labels,
    is_by_frame,
)
from luxloop.host.data.labels import meaning
from luxloop.host.learning import diffusion
from luxloop.host.learning.estimator import ReservoirEstimator, job_seed, readout_rows
from luxloop.host.learning.model_file import CLASSIFIER, Stored, label_arrays, stored_labels
from luxloop.host.learning.readout import STEP, Readout, check_kind, gather, strengths_to_try
from luxloop.host.learning.reservoirs import Reservoir
from luxloop.host.learning.scaling import Scaler
from luxloop.host.workers import one_thread
from luxloop.physics.bench import Bench
from luxloop.physics.experiment import Experiment
from luxloop.spec.arrays import Floats, Labels
from luxloop.spec.checks import positive_number
from luxloop.spec.errors import InputError, SequenceError
from luxloop.support.progress import track

if TYPE_CHECKING:
    from luxloop.host.audio.front_end import FrontEnd

_FEW_SEQUENCES = 1000


class ReservoirClassifier(ClassifierMixin, ReservoirEstimator):
    """Labels sequences. ``x`` is a list of ``(frames, channels)`` arrays of any lengths.

    ``y`` has a label for each sequence; or a list with one for each frame, and then so do the
    predictions, whatever ``readout`` is.

    Parameters
    ----------
    reservoir : a `DelayReservoir` (by default, 6 x 50), a `CellularReservoir`, an
        `EchoStateReservoir` or a `NoReservoir`.
    readout : ``"pooled"``, ``"mean"``, ``"vote"``, or on the chip board ``"diffusion"``.
    ridge : the ridge strength; by default it is cross-validated on the training data.
    board : ``"twin"``, ``"rtl"``, ``"ideal"``, ``"chip"``, or a board that is already open.
    bench : the true values of a simulated bench; by default the calibration's, or else nominal.
    calibration : what `calibrate` measured. A real board needs it.
    seed : of the masks and the simulated noise.

    Attributes
    ----------
    classes_, scaler_, readout_ : what training found.
    experiment_ : the masks and settings that run on the board; None with no reservoir.
    bench_ : the bench that it was trained on, as far as that was known.
    front_end_ : what made the training data from recordings, if anything.
    provenance_ : the data, board, versions and time of training.
    """

    file_format = CLASSIFIER

    def __init__(
        self,
        reservoir: Reservoir | None = None,
        *,
        readout: str = "pooled",
        ridge: float | None = None,
        board: str | Board = "twin",
        bench: Bench | None = None,
        calibration: Calibration | None = None,
        seed: int = 0,
    ) -> None:
        self.reservoir = reservoir
        self.readout = readout
        self.ridge = ridge
        self.board = board
        self.bench = bench
        self.calibration = calibration
        self.seed = seed

    def fit(self, x: Any, y: Any, channels: Sequence[str] = ()) -> Self:
        """Train. Any names of ``channels`` are kept, for `luxloop predict` to check files by."""
        sequences = check_sequences(x)
        front_end = _front_end(sequences, getattr(sequences[0], "front_end", None))
        classes, targets = encode_labels(check_labels(y, sequences), len(sequences))
        kind = check_kind(self.readout, targets)
        ridge = None if self.ridge is None else positive_number("ridge", self.ridge)
        experiment = self.check(sequences)
        self._warn_of_resonance(experiment)
        scaler = Scaler.fit(sequences)
        inputs = scaler.apply(sequences)
        # On matrices this small, more threads gain little, and on a busy machine lose tenfold.
        with one_thread(), self._opened(experiment) as board:
            states = self._run(board, experiment, inputs, "Training", job_seed(self.seed, inputs))
            regression = gather(kind, readout_rows(experiment, kind, states, inputs), targets)
            self.readout_ = Readout(kind, regression.solve(strengths_to_try(ridge)))
        self.classes_, self.front_end_ = classes, front_end
        self._record(scaler, experiment, channels, sequences, [decisions(targets)])
        return self

    def check(self, x: Any) -> Experiment | None:
        """Raise `InputError` unless the board could run ``x``; return what it would run."""
        sequences = check_sequences(x)
        if self.readout == "diffusion":
            diffusion.check_board(self.reservoir, self.board)
        few_rows = self.readout == "pooled" and len(sequences) <= _FEW_SEQUENCES
        advice = f"; more cells need pooled, and at most {_FEW_SEQUENCES:,} sequences"
        return self._draw(sequences, few_rows=few_rows, advice=advice)

    def states(self, x: Any) -> list[Floats]:
        """A ``(frames, layers * nodes)`` array for each sequence, with the first layer first."""
        return list(self.stream_states(x))

    def stream_states(self, x: Any) -> Iterator[Floats]:
        """As `states`, but one sequence at a time."""
        return self._stream(self._scaled(x))

    def class_scores(self, x: Any, *, on_host: bool = False) -> Any:
        """An ``(sequences, classes)`` array; the highest score in each row wins.

        The FPGA computes them if it can, unless ``on_host`` asks for floating point. A model that
        labels frames gives a list of ``(frames, classes)`` arrays.
        """
        inputs = self._scaled(x)
        readout, experiment = self.readout_, self.experiment_
        if readout.kind == "diffusion":
            diffusion.check_board(self.reservoir, self.board)
        with self._opened(experiment) as board:
            seed, held = job_seed(self.seed, inputs), readout.for_fpga(board)
            if held is not None and not on_host and board.takes_whole(experiment, inputs):
                results = board.classify(experiment, held, inputs, seed=seed)
                shown = track(results, f"Running on {board.name}", len(inputs))
                scores = [readout.combine(result.outputs, result.votes) for result in shown]
            else:
                states = self._run(board, experiment, inputs, "Running", seed)
                if readout.kind == "diffusion" and not on_host:
                    return diffusion.scores(board, experiment, states, readout, seed)
                rows = readout_rows(experiment, readout.kind, states, inputs)
                scores = [readout.scores(each) for each in rows]
            self._check_limit(board)
        return scores if readout.kind == STEP else np.array(scores)

    def decision_function(self, x: Any) -> Any:
        """`class_scores`; but for two classes, as scikit-learn wants, the second less the first."""
        scores = self.class_scores(x)
        return _each(scores, lambda s: s[:, 1] - s[:, 0]) if len(self.classes_) == 2 else scores

    def predict(self, x: Any) -> Labels:
        """A label for each sequence; or, from a model that labels frames, an array for each."""
        return self.predict_with_margin(x)[0]

    def predict_with_margin(self, x: Any) -> tuple[Labels, Floats]:
        """The labels, and by how much each beat the runner-up's score."""
        scores = self.class_scores(x)
        labels = _each(scores, lambda s: self.classes_[s.argmax(axis=1)])
        return labels, _each(scores, lambda s: np.diff(np.sort(s, axis=1)[:, -2:])[:, 0])

    def score(self, x: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of sequences, or of frames, that get the right label."""
        sequences = check_sequences(x)
        labels, predicted = check_labels(y, sequences), self.predict(sequences)
        if is_by_frame(labels) != is_by_frame(predicted):
            unit = "frame" if is_by_frame(predicted) else "sequence"
            raise InputError(f"this model labels each {unit}, and y must too")
        if is_by_frame(labels) and sample_weight is not None:
            sample_weight = np.repeat(sample_weight, [len(each) for each in labels])
        true, given = decisions(labels).tolist(), decisions(predicted).tolist()
        known, asked = set(self.classes_.tolist()), set(true)
        if known.isdisjoint(asked) and set(map(meaning, known)) & set(map(meaning, asked)):
            raise InputError(
                f"y has labels such as {true[0]!r}, but the model's are like {given[0]!r}: "
                "give both the same type and spelling"
            )
        right = [a == b for a, b in zip(given, true, strict=True)]
        return float(np.average(right, weights=sample_weight))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        return tags

    def _scaled(self, x: Any) -> list[Floats]:
        check_is_fitted(self)
        sequences = check_sequences(x, channels=len(self.scaler_.mean))
        _front_end(sequences, self.front_end_)
        return self._scale(sequences)

    def _stored(self) -> Stored:
        front_end = self.front_end_ and asdict(self.front_end_)
        fit, kind = self.readout_.fit, self.readout_.kind
        return Stored(fit, kind, {"front_end": front_end}, label_arrays(self.classes_))

    def _restore(self, stored: Stored) -> None:
        self.readout = check_kind(stored.kind)
        self.readout_, self.classes_ = (
            Readout(stored.kind, stored.fit),
            stored_labels(stored.arrays),
        )
        self.front_end_ = None
        if stored.header["front_end"]:
            from luxloop.host.audio.front_end import FrontEnd

            self.front_end_ = FrontEnd(**stored.header["front_end"])


def _each(scores: Any, function: Callable[[Floats], Any]) -> Any:
    """``function`` of an array of scores; or, of a list of them, an array of the results."""
    if isinstance(scores, list):
        return np.fromiter(map(function, scores), object, len(scores))
    return function(scores)


def _front_end(sequences: Sequence[Floats], expected: FrontEnd | None) -> FrontEnd | None:
    """``expected``, once no sequence is known to come from another front end."""
    for index, frames in enumerate(sequences):
        found = getattr(frames, "front_end", None)
        if expected is not None and found not in (None, expected):
            raise SequenceError(
                index, f"was heard through {found}, not {expected}: load it with that front_end"
            )
    return expected
