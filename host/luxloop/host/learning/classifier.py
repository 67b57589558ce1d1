"""The scikit-learn classifier: scaling, a reservoir on a board, and a readout."""

from __future__ import annotations

import ast
import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from sklearn.base import ClassifierMixin

from luxloop.boards.opening import Board
from luxloop.driver.calibration import Calibration
from luxloop.driver.clipping import ClippingWarning
from luxloop.host.audio.ear_design import FRAME_SECONDS
from luxloop.host.data.inputs import check_labels, decisions, encode_labels, is_by_frame
from luxloop.host.data.labels import meaning, require_distinct_classes, spelled_as
from luxloop.host.learning.augmentation import weigh_copies
from luxloop.host.learning.confidence import Confidence, HeldOutSample
from luxloop.host.learning.draw import Draw
from luxloop.host.learning.estimator import ReservoirEstimator
from luxloop.host.learning.input_range import InputRange
from luxloop.host.learning.layouts import Columns, check_no_sentinel
from luxloop.host.learning.model_file import CLASSIFIER, Stored
from luxloop.host.learning.overlaps import Overlaps
from luxloop.host.learning.readouts import Readout, as_readout
from luxloop.host.learning.readouts.framewise import StepReadout
from luxloop.host.learning.recordings import front_end_of, heard_through, training_copies
from luxloop.host.learning.reservoirs import Reservoir
from luxloop.host.learning.ridge import STRENGTHS
from luxloop.host.learning.scaling import Scaler
from luxloop.host.learning.targets import FOLDS, Rows, Targets, one_against_rest, stratified_folds
from luxloop.host.learning.training import gather_training
from luxloop.host.workers import one_thread
from luxloop.physics.bench import Bench
from luxloop.spec.arrays import Flags, Floats, Indices, Labels
from luxloop.spec.checks import check_array
from luxloop.spec.errors import InputError, SequenceError
from luxloop.support.progress import track

if TYPE_CHECKING:
    from luxloop.host.audio.training_copies import TrainingCopies

# By these factors of the longest training recording, one is unknown; and is refused as one word.
_UNKNOWN_LENGTH, _REFUSED_LENGTH = 1.5, 2.0
_LEAST_LONGEST = 45  # frames: what the longest counts as, so that slow speech is not refused


class Decisions(NamedTuple):
    """An item for each sequence; from a model that labels frames, an array for each.

    Attributes
    ----------
    labels : the best class, even of an unknown input.
    margins : by how much its score beat the next.
    probabilities : of each class; None from a model that luxloop 0.2.0 saved.
    unknown : whether the input is unlike the training data, so that its label is not to be trusted.
    """

    labels: Labels
    margins: Floats
    probabilities: Floats | None
    unknown: Flags


class ReservoirClassifier(ClassifierMixin, ReservoirEstimator):
    """Labels sequences, with ridge regression on the states of a reservoir.

    ``X`` is a list of ``(frames, channels)`` arrays or data frames, of any lengths; or a table
    whose rows are sequences of one channel. ``y`` has a label for each sequence; or a list with one
    for each frame, and then so do the predictions, whatever ``readout`` is.

    Parameters
    ----------
    reservoir : DelayReservoir, CellularReservoir, EchoStateReservoir or NoReservoir
        By default a delay reservoir that suits the data: 6 x 50; or 1 x 600 for recordings, and
        for few channels.
    readout : str or Readout
        "pooled", "mean", "vote", on the chip board "diffusion", or one of your own.
    ridge : float, optional
        The ridge strength. By default it is cross-validated on the training data.
    copies : int, optional
        Of each recording, so many are trained on too, with seeded noise, babble, echo and speed. By
        default 2 to 8, by the size of the data; 0 turns them off.
    board : str or board
        A name such as "twin", "rtl" or "ideal", or what `open_board` gave.
    bench : Bench, optional
        The true values of a simulated bench; by default the calibration's, or else nominal.
    calibration : Calibration, optional
        What `calibrate` measured. A real board needs it.
    seed : int
        Of the masks, the copies and the simulated noise.

    Attributes
    ----------
    classes_, scaler_, readout_, confidence_, copies_, n_features_in_, feature_names_in_
        What training found.
    reservoir_
        The reservoir, with the settings that were chosen for it.
    experiment_
        The masks and settings that run on the board; None with no reservoir.
    bench_, front_end_, provenance_
        The bench, the cochlear model if there was one, and the data, versions and time.

    Examples
    --------
    >>> train, test = load_dataset("vowels")
    >>> ReservoirClassifier().fit(train.x, train.y).score(test.x, test.y) > 0.95
    True
    """

    file_format = CLASSIFIER
    _harmless = 0.01

    def __init__(
        self,
        reservoir: Reservoir | None = None,
        *,
        readout: str | Readout = "pooled",
        ridge: float | None = None,
        copies: int | None = None,
        board: str | Board = "twin",
        bench: Bench | None = None,
        calibration: Calibration | None = None,
        seed: int = 0,
    ) -> None:
        self.reservoir = reservoir
        self.readout = readout
        self.ridge = ridge
        self.copies = copies
        self.board = board
        self.bench = bench
        self.calibration = calibration
        self.seed = seed

    def fit(self, X: Any, y: Any, channels: Sequence[str] = ()) -> Self:
        """Train. Any names of ``channels`` are kept, to match files and data frames by."""
        sequences, columns = self._read(X, None)
        columns = self._named(columns, channels)
        check_no_sentinel(sequences, columns, "X")
        classes, numbers = encode_labels(check_labels(y, sequences), len(sequences))
        overlaps = Overlaps.of(sequences, by_frame=is_by_frame(numbers))
        readout, targets = self._encode(y, len(sequences), overlaps, FOLDS)
        draw, scaler, inputs = self._start_training(sequences)
        copies = training_copies(sequences, self.copies, self.seed, by_frame=readout.by_frame)
        with self._changing():
            self._train(readout, draw, scaler, inputs, copies, targets)
            self.classes_, self.front_end_ = classes, front_end_of(sequences[0])
            self.trained_on_ = overlaps.stored_keys()
            self._record(draw, scaler, columns, inputs, [*sequences, decisions(numbers)])
        return self

    def encode(
        self, sequences: Sequence[Floats], inputs: Sequence[Floats], y: Any, folds: int, fitted: int
    ) -> tuple[Readout, Targets]:
        overlaps = Overlaps.of(sequences[:fitted], by_frame=is_by_frame(check_labels(y, sequences)))
        return self._encode(y, len(sequences), overlaps, folds)

    def _encode(self, y: Any, count: int, fitted: Overlaps, folds: int) -> tuple[Readout, Targets]:
        classes, numbers = encode_labels(y, count)
        require_distinct_classes(classes)
        readout = self.untrained_readout()
        if readout.by_frame and not is_by_frame(numbers):
            raise InputError(f"the {readout.kind} readout needs a label for each frame")
        if is_by_frame(numbers) and not readout.by_frame:
            readout = StepReadout()
        groups = fitted.groups(numbers[: fitted.count])
        if groups.max() < 1:
            raise InputError(
                "every sequence is the same, or shares a stretch of frames with all the others, "
                "so nothing can be held out to train against"
            )
        assigned = np.pad(
            stratified_folds(numbers[: fitted.count], groups, folds), (0, count - fitted.count)
        )
        rows = one_against_rest(numbers, len(classes))
        return readout, Targets(rows, assigned.tolist(), self._strengths(STRENGTHS))

    def class_scores(self, X: Any, *, on_host: bool = False) -> Any:
        """A ``(sequences, classes)`` array; the highest score in each row wins.

        The FPGA computes them if it can, unless ``on_host`` asks for floating point. A model that
        labels frames gives a list of ``(frames, classes)`` arrays.
        """
        scores = self._scores(self._inputs(X, "refuse"), on_host=on_host)
        return scores if self.readout_.by_frame else np.array(scores)

    def decision_function(self, X: Any) -> Any:
        """`class_scores`; but for two classes, as scikit-learn wants, the second less the first."""
        scores = self.class_scores(X)
        return _each(scores, lambda s: s[:, 1] - s[:, 0]) if len(self.classes_) == 2 else scores

    def predict(self, X: Any, *, strict: bool = True) -> Labels:
        """A label for each sequence; or, from a model that labels frames, an array for each.

        Input far outside the training range is refused; or, if not ``strict``, clipped.
        """
        return self._labels(self._inputs(X, "refuse" if strict else "warn"))

    def classify(self, X: Any) -> Decisions:
        """All that the model has to say of each sequence, from one run of the board."""
        return self.classify_with_novelty(X)[0]

    def classify_with_novelty(self, X: Any) -> tuple[Decisions, Floats]:
        """`classify`; and each decision's novelty, above 1 of which an input is unknown."""
        return self._classify(self._inputs(X, "accept" if self._judges_sound else "refuse"))

    def _classify(self, inputs: Sequence[Floats]) -> tuple[Decisions, Floats]:
        scores, confidence = self._scores(inputs), self.confidence_
        table = np.vstack(scores)
        novelty = confidence.novelty(table, inputs) if confidence else np.zeros(len(table))
        found: list[Any] = [
            self.classes_[table.argmax(axis=1)],
            np.diff(np.sort(table, axis=1)[:, -2:])[:, 0],
            confidence and confidence.probabilities(table),
            novelty > 1,
        ]
        if self.readout_.by_frame:
            ends = np.cumsum(list(map(len, inputs)))[:-1]
            found = [_by_sequence(each, ends) for each in found]
        else:
            found[-1] |= np.array(list(map(len, inputs))) > self.longest_word_
        return Decisions(*found), novelty

    def predict_proba(self, X: Any) -> Floats:
        """For each sequence or frame, the probability of each class, given that it is of one."""
        probabilities = self._classify(self._inputs(X, "refuse"))[0].probabilities
        if probabilities is None:
            raise InputError("a model from luxloop 0.2.0 has no probabilities: train it again")
        return probabilities

    def predict_with_margin(self, X: Any) -> tuple[Labels, Floats]:
        """The labels, and by how much each beat the runner-up's score."""
        found = self._classify(self._inputs(X, "refuse"))[0]
        return found.labels, found.margins

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of sequences, or of frames, that get the right label."""
        inputs = self._inputs(X, "warn")
        labels, predicted = spelled_as(self.classes_, check_labels(y, inputs)), self._labels(inputs)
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

    def untrained_readout(self) -> Readout:
        return as_readout(self.readout)

    def _labels(self, inputs: Sequence[Floats]) -> Labels:
        found = self._scores(inputs)
        scores = found if self.readout_.by_frame else np.array(found)
        return _each(scores, lambda s: self.classes_[s.argmax(axis=1)])  # type: ignore[no-any-return]

    def _train(
        self,
        readout: Readout,
        draw: Draw,
        scaler: Scaler,
        inputs: Sequence[Floats],
        copies: TrainingCopies | None,
        targets: Targets,
    ) -> None:
        """Copies stream past a batch at a time, each with its original's targets and fold."""
        sample, self.copies_ = (
            HeldOutSample(readout, inputs, targets),
            copies.count if copies else 0,
        )
        # On matrices this small, more threads gain little, and on a busy machine lose tenfold.
        with one_thread(), self._opened(draw.experiment) as board:

            def rows(scaled: Sequence[Floats], title: str) -> Iterator[Rows]:
                return readout.rows(draw.experiment, self._run(board, draw, scaled, title), scaled)

            training = gather_training(readout, sample.watch(rows(inputs, "Training")), targets)
            if not copies:
                weight, trained = 0.0, training.trained()
            else:
                clip = InputRange.of(inputs).widened(self._margin).clip
                batches = (list(map(clip, scaler.apply(batch))) for batch in copies.batches())
                features = chain.from_iterable(rows(batch, "A batch") for batch in batches)
                shown = track(features, "Training copies", len(copies))
                # The originals have warned of any clipping; each batch need not do so again.
                with warnings.catch_warnings(action="ignore", category=ClippingWarning):
                    of_copies = gather_training(readout, shown, targets.repeated(copies.count))
                weight, training, trained = weigh_copies(training, of_copies, sample)
            self.readout_, self.copy_weight_ = trained, weight
            self.confidence_: Confidence | None = sample.confidence(training, trained.fit.strength)

    def _more_training(self, sequences: Sequence[Floats], y: Any) -> Iterable[Sequence[Floats]]:
        by_frame = y is not None and is_by_frame(check_labels(y, sequences))
        copies = training_copies(sequences, self.copies, self.seed, by_frame=by_frame)
        return copies.batches() if copies else ()

    def _read(self, X: Any, trained: Columns | None) -> tuple[list[Floats], Columns]:
        sequences, columns = super()._read(X, trained)
        front_end = self.front_end_ if trained else front_end_of(sequences[0])
        return heard_through(front_end, sequences), columns

    @property
    def _judges_sound(self) -> bool:
        """The front end sets a recording's level, so a wild one is unknown, not in other units."""
        return bool(getattr(self, "front_end_", None) and self.confidence_)

    @property
    def longest_word_(self) -> float:
        """The most frames of a known word; infinity for other data, or from a file of 0.2.0."""
        if self.front_end_ is None or self.readout_.by_frame:
            return math.inf
        return _UNKNOWN_LENGTH * float(
            max(self.provenance_.get("longest_sequence", math.inf), _LEAST_LONGEST)
        )

    def _check_range(self, sequences: Sequence[Floats], inputs: Sequence[Floats]) -> None:
        for index, frames in enumerate(inputs):
            if len(frames) > _REFUSED_LENGTH / _UNKNOWN_LENGTH * self.longest_word_:
                raise SequenceError(
                    index,
                    f"lasts {len(frames) * FRAME_SECONDS:.1f} s, which is too long to be one of "
                    "this model's words: `listen` finds and labels each word of a recording",
                )
        if not self._judges_sound:
            super()._check_range(sequences, inputs)

    def _check_readout(self, features: int) -> None:
        count, confidence = len(self.classes_), self.confidence_
        self.readout_.fit.check("damaged", features, count)
        if confidence is not None:
            pooled = len(confidence.precision)
            shapes = (
                (),
                (),
                (count, count),
                *([(count, pooled), (pooled,) * 2] if pooled else [(0,)] * 2),
            )
            for (name, values), shape in zip(confidence.as_stored().items(), shapes, strict=True):
                check_array(f"damaged: its {name!r}", values, shape)

    def _stored(self) -> tuple[dict[str, Any], dict[str, Any]]:
        header = {
            "front_end": self.front_end_ and asdict(self.front_end_),
            "copies": {"asked": self.copies, "made": self.copies_, "weight": self.copy_weight_},
        }
        confidence = self.confidence_.as_stored() if self.confidence_ else {}
        return header, _saved(self.classes_) | confidence

    def _restore(self, stored: Stored) -> None:
        copies = stored.header.get("copies", {"asked": 0, "made": 0})
        self.copies, self.copies_ = copies["asked"], copies["made"]
        self.copy_weight_ = copies.get("weight", float(self.copies_ > 0))
        self.confidence_ = Confidence.from_stored(stored.arrays)
        self.readout, arrays = stored.header["readout"]["kind"], stored.arrays
        self.readout_, self.front_end_ = as_readout(self.readout).with_fit(stored.fit), None
        if "classes" in arrays:
            self.classes_ = arrays["classes"]
        else:
            literals = arrays["class_literals"].tolist()
            self.classes_ = np.fromiter(map(ast.literal_eval, literals), object)
        if stored.header["front_end"]:
            from luxloop.host.audio.front_end import FrontEnd

            self.front_end_ = FrontEnd(**stored.header["front_end"])


def _each(scores: Any, function: Callable[[Floats], Any]) -> Any:
    """``function`` of an array of scores; or, of a list of them, an array of the results."""
    if isinstance(scores, list):
        return np.fromiter(map(function, scores), object, len(scores))
    return function(scores)


def _by_sequence(table: Any, ends: Indices) -> Any:
    return None if table is None else np.fromiter(np.split(table, ends), object, len(ends) + 1)


def _saved(classes: Labels) -> dict[str, Labels]:
    """Labels that are not all of one NumPy type are kept as Python literals, not pickled."""
    if classes.dtype != object:
        return {"classes": classes}
    for label in classes:
        try:
            survives = ast.literal_eval(repr(label)) == label
        except (SyntaxError, ValueError):
            survives = False
        if not survives:
            raise InputError(
                f"the label {label!r} cannot be saved without a pickle: "
                "train with text, numbers, or tuples of them"
            )
    return {"class_literals": np.array([repr(label) for label in classes])}
