"""The scikit-learn regressor: scaling, a reservoir on a board, and a readout of every step."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted

from luxloop.boards.opening import Board
from luxloop.driver.calibration import Calibration
from luxloop.host.learning import clock
from luxloop.host.learning.estimator import ReservoirEstimator, job_seed, readout_rows
from luxloop.host.learning.model_file import REGRESSOR, Stored
from luxloop.host.learning.readout import FOLDS, STEP
from luxloop.host.learning.reservoirs import DelayReservoir, Reservoir
from luxloop.host.learning.ridge import FoldedRidge, RidgeFit
from luxloop.host.learning.scaling import Scaler
from luxloop.host.learning.series_inputs import check_series, check_targets, is_several
from luxloop.host.learning.setup import Setup
from luxloop.host.workers import one_thread
from luxloop.physics.bench import Bench
from luxloop.physics.experiment import Experiment
from luxloop.spec.arrays import Floats
from luxloop.spec.checks import positive_number, whole_number
from luxloop.spec.errors import InputError, LimitError, TooLongError

# Lower than a classifier's: with no noise, a smooth series is best fitted with hardly any penalty.
_STRENGTHS = np.logspace(-12, 2, 57)
_LONGEST_WASHOUT = 100
_FEWEST_STEPS = 2 * FOLDS
_BLOCK_STEPS = 4096
# A series' states are held whole, and this many take 2 GB.
_MOST_STATES = 250_000_000


class ReservoirRegressor(RegressorMixin, ReservoirEstimator):
    """Maps a series to another, step by step.

    ``x`` is one series, as ``(steps, channels)`` or ``(steps,)``, or a list of such arrays. ``y``
    is the same, with a column for each target. Every series starts the reservoir from rest.

    Parameters
    ----------
    reservoir : as for `ReservoirClassifier`; by default a delay reservoir of 1 x 50 with the long
        memory that series need.
    washout : steps at the start of each series that are neither trained on nor scored; by default
        a tenth of them, up to 100.
    ridge : the ridge strength; by default it is cross-validated on five stretches of the training
        data, each of them unbroken.
    match_clock : whether to give a delay reservoir a delay of ``nodes + 1`` slots, as the function
        `match_clock` does.
    board, bench, calibration, seed : as for `ReservoirClassifier`.

    Attributes
    ----------
    scaler_, readout_ : what training found.
    experiment_, bench_, provenance_ : as for `ReservoirClassifier`. They hold the matched clock.
    recipe_ : how `load_series` made the training data, if that was given to `fit`.
    """

    file_format = REGRESSOR

    def __init__(
        self,
        reservoir: Reservoir | None = None,
        *,
        washout: int | None = None,
        ridge: float | None = None,
        match_clock: bool = True,
        board: str | Board = "twin",
        bench: Bench | None = None,
        calibration: Calibration | None = None,
        seed: int = 0,
    ) -> None:
        self.reservoir = reservoir
        self.washout = washout
        self.ridge = ridge
        self.match_clock = match_clock
        self.board = board
        self.bench = bench
        self.calibration = calibration
        self.seed = seed

    @property
    def setup(self) -> Setup:
        setup = super().setup
        if self.reservoir is None:
            setup = replace(
                setup, reservoir=DelayReservoir.for_series(dc_coupled=setup.is_dc_coupled)
            )
        return clock.matched(setup) if self.match_clock else setup

    def fit(
        self, x: Any, y: Any, channels: Sequence[str] = (), recipe: Mapping[str, Any] | None = None
    ) -> Self:
        """Train. A `Series`' ``channels`` and ``recipe`` let `luxloop predict` read its like."""
        several = is_several(x)
        series, _ = check_series("x", x, several=several)
        targets, flat = check_targets(y, series, several=several)
        wanted = np.concatenate(self._washed(targets))
        if len(wanted) < _FEWEST_STEPS:
            raise InputError(
                f"training needs {_FEWEST_STEPS} steps or more after the washout, not {len(wanted)}"
            )
        given = None if self.ridge is None else np.array([positive_number("ridge", self.ridge)])
        experiment = self.check(series)
        clock.warn_of(self.setup)
        self._warn_of_resonance(experiment)
        scaler = Scaler.fit(series)
        with one_thread(), self._opened(experiment) as board:
            rows = self._rows(board, experiment, scaler.apply(series), "Training")
            kept = (each[self.washout_of(len(each)) :] for each in rows)
            self.readout_ = _regress(kept, wanted, _STRENGTHS if given is None else given)
        self.flat_, self.recipe_ = flat, dict(recipe or {})
        self._record(scaler, experiment, channels, series, targets)
        return self

    def check(self, x: Any) -> Experiment | None:
        """Raise `InputError` unless the board could run ``x``; return what it would run."""
        series, _ = check_series("x", x, several=is_several(x))
        try:
            experiment = self._draw(series)
        except TooLongError as error:
            raise LimitError(f"the series {error.problem}") from None
        _check_length(experiment, series)
        return experiment

    def washout_of(self, steps: int) -> int:
        """How many of a series' ``steps`` are left out."""
        if self.washout is None:
            return min(steps // 10, _LONGEST_WASHOUT)
        if (washout := whole_number("washout", self.washout, least=0)) >= steps:
            raise InputError(f"a washout of {washout:,} leaves nothing of {steps:,} steps")
        return washout

    def states(self, x: Any) -> Any:
        """A ``(steps, layers * nodes)`` array; or, for a list of series, a list of them."""
        states = list(self._stream(self._scaled(x)))
        return states if is_several(x) else states[0]

    def predict(self, x: Any) -> Any:
        """The targets at every step, shaped as ``y`` was. Those of the washout are poor."""
        outputs = [each[:, 0] if self.flat_ else each for each in self._outputs(self._scaled(x))]
        return outputs if is_several(x) else outputs[0]

    def score(self, x: Any, y: Any, sample_weight: Any = None) -> float:
        """R squared after the washout, which is 1 - NMSE; the mean of it, for several targets."""
        inputs, several = self._scaled(x), is_several(x)
        targets, _ = check_targets(y, inputs, several=several, columns=len(self.readout_.bias))
        weights = None
        if sample_weight is not None:
            by_step = sample_weight if several else [sample_weight]
            spread = [np.broadcast_to(w, len(s)) for w, s in zip(by_step, inputs, strict=True)]
            weights = np.concatenate(self._washed(spread))
        true, given = (np.concatenate(self._washed(v)) for v in (targets, self._outputs(inputs)))
        return float(r2_score(true, given, sample_weight=weights))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array = tags.input_tags.three_d_array = True
        tags.target_tags.multi_output = True
        return tags

    def _scaled(self, x: Any) -> list[Floats]:
        check_is_fitted(self)
        series, _ = check_series("x", x, several=is_several(x), channels=len(self.scaler_.mean))
        _check_length(self.experiment_, series)
        return self._scale(series)

    def _washed(self, series: Sequence[Floats]) -> list[Floats]:
        return [each[self.washout_of(len(each)) :] for each in series]

    def _rows(
        self, board: Board, experiment: Experiment | None, inputs: list[Floats], task: str
    ) -> Iterable[Floats]:
        states = self._run(board, experiment, inputs, task, job_seed(self.seed, inputs))
        return readout_rows(experiment, STEP, states, inputs)

    def _outputs(self, inputs: list[Floats]) -> list[Floats]:
        with one_thread(), self._opened(self.experiment_) as board:
            rows = self._rows(board, self.experiment_, inputs, "Running")
            outputs: list[Floats] = [r @ self.readout_.weights + self.readout_.bias for r in rows]
            self._check_limit(board)
        return outputs

    def _stored(self) -> Stored:
        # A clock that a calibration or an open board held must not move once they are gone.
        matches = bool(self.match_clock) and isinstance(self.board, str) and not self.calibration
        own = {"washout": self.washout, "match_clock": matches, "flat": self.flat_}
        return Stored(self.readout_, STEP, own | {"recipe": self.recipe_}, {})

    def _restore(self, stored: Stored) -> None:
        header = stored.header
        self.washout, self.match_clock = header["washout"], header["match_clock"]
        self.readout_, self.flat_, self.recipe_ = stored.fit, header["flat"], header["recipe"]


def _check_length(experiment: Experiment | None, series: Sequence[Floats]) -> None:
    nodes, steps = experiment.layers * experiment.nodes if experiment else 1, max(map(len, series))
    if nodes * steps > _MOST_STATES:
        raise LimitError(
            f"with {nodes:,} nodes, a series has at most {_MOST_STATES // nodes:,} steps, not "
            f"{steps:,}: cut it into a list of shorter ones"
        )


def _regress(rows: Iterable[Floats], wanted: Floats, strengths: Floats) -> RidgeFit:
    """Folds are stretches of time: a step's neighbours are so like it that they would give it away.

    Targets are standardised, so that each counts alike in the choice of strength.
    """
    size = np.abs(wanted).max(axis=0)
    size[size == 0] = 1
    mean, spread = (wanted / size).mean(axis=0), (wanted / size).std(axis=0)
    spread[spread == 0] = 1
    standard = (wanted / size - mean) / spread
    edges = [len(wanted) * fold // FOLDS for fold in range(FOLDS + 1)]
    regression, done = FoldedRidge(folds=FOLDS, outputs=wanted.shape[1]), 0
    for series in rows:
        for fold in range(FOLDS):
            last = min(edges[fold + 1], done + len(series))
            for start in range(max(edges[fold], done), last, _BLOCK_STEPS):
                end = min(start + _BLOCK_STEPS, last)
                regression.add(fold, series[start - done : end - done], standard[start:end])
        done += len(series)
    fit = regression.solve(strengths)
    return replace(fit, weights=fit.weights * spread * size, bias=(fit.bias * spread + mean) * size)
