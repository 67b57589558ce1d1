"""The scikit-learn transformer: a reservoir's states, for a readout of your own choice."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from luxloop.boards.opening import Board
from luxloop.driver.calibration import Calibration
from luxloop.host.learning.layouts import check_no_sentinel
from luxloop.host.learning.model import ReservoirModel
from luxloop.host.learning.readouts import Readout, as_readout
from luxloop.host.learning.reservoirs import Reservoir
from luxloop.host.workers import one_thread
from luxloop.physics.bench import Bench
from luxloop.spec.arrays import Floats


class ReservoirTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ReservoirModel):
    """Turns each sequence into one row of features, for any scikit-learn model.

    ``X`` is as for `ReservoirClassifier`. Fitting finds the scaling and draws the masks; the board
    runs only in `transform`.

    Parameters
    ----------
    reservoir, board, bench, calibration, seed
        As for `ReservoirClassifier`.
    pooling : str or Readout
        Whose features: "pooled" for the mean state of each third, side by side, or "mean" for that
        of the whole sequence.

    Examples
    --------
    >>> train, test = load_dataset("vowels")
    >>> model = make_pipeline(ReservoirTransformer(DelayReservoir(2, 50)), SVC())
    >>> model.fit(train.x, train.y).score(test.x, test.y) > 0.9
    True
    """

    def __init__(
        self,
        reservoir: Reservoir | None = None,
        *,
        pooling: str | Readout = "pooled",
        board: str | Board = "twin",
        bench: Bench | None = None,
        calibration: Calibration | None = None,
        seed: int = 0,
    ) -> None:
        self.reservoir = reservoir
        self.pooling = pooling
        self.board = board
        self.bench = bench
        self.calibration = calibration
        self.seed = seed

    def fit(self, X: Any, y: Any = None) -> Self:
        sequences, columns = self._read(X, None)
        check_no_sentinel(sequences, columns, "X")
        draw, scaler, inputs = self._start_training(sequences)
        self._record(draw, scaler, columns, inputs, sequences)
        played = draw.experiment
        width = played.layers * played.nodes if played else draw.taps.channels(columns.channels)
        self._n_features_out = len(self._pooled([np.zeros((len(inputs[0]), width))], inputs[:1])[0])
        return self

    def transform(self, X: Any) -> Floats:
        """A ``(sequences, features)`` array. Input far outside the training range is refused."""
        inputs = self._inputs(X, "refuse")
        with one_thread(), self._opened(self.experiment_) as board:
            return self._pooled(self._run(board, self.draw_, inputs, "Running"), inputs)

    def untrained_readout(self) -> Readout:
        return as_readout(self.pooling)

    def _pooled(self, states: Any, inputs: list[Floats]) -> Floats:
        rows = self.untrained_readout().rows(self.experiment_, states, inputs)
        return np.array([each[:].mean(axis=0) for each in rows], np.float64)
