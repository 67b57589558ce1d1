"""The scikit-learn regressor: scaling, a reservoir on a board, and a readout of every step."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin, clone
from sklearn.metrics import r2_score

from luxloop.boards.opening import Board
from luxloop.driver.calibration import Calibration
from luxloop.host import defaults
from luxloop.host.learning import clock
from luxloop.host.learning.designs import takes
from luxloop.host.learning.extrapolation import LINE_MARGIN, MODEL_MARGIN, linear_margins
from luxloop.host.learning.free_running import is_next_step
from luxloop.host.learning.input_range import FarInput, InputRange
from luxloop.host.learning.layouts import Columns, check_no_sentinel, is_several, read_series
from luxloop.host.learning.model_file import REGRESSOR, Stored
from luxloop.host.learning.past_inputs import PastInputs
from luxloop.host.learning.readouts import Readout
from luxloop.host.learning.readouts.framewise import StepReadout
from luxloop.host.learning.realtime import RealTimeEstimator
from luxloop.host.learning.reservoirs import DelayReservoir, DrivenReservoir, Reservoir
from luxloop.host.learning.ridge import RidgeFit
from luxloop.host.learning.series_targets import STRENGTHS, SeriesTargets
from luxloop.host.learning.setup import Setup
from luxloop.host.learning.targets import Targets
from luxloop.host.workers import one_thread
from luxloop.physics.bench import Bench
from luxloop.physics.experiment import Experiment
from luxloop.spec.arrays import Floats
from luxloop.spec.checks import check_array, whole_number
from luxloop.spec.errors import InputError, LimitError, TooLongError

_LONGEST_WASHOUT = 100
# Version 1 did not store its warm-up. No reservoir has settled within this many steps.
_LEAST_WARM_UP = 5
# A series' states are held whole, and this many take 2 GB.
_MOST_STATES = 250_000_000
# A model is linear if the reservoir explains less than this share of the targets' variance. Its
# direct path may then go on alone outside the training range.
_LINEAR_SHARE = 0.02
_TASK_WASHOUT = 200
# A reservoir that lowers the direct path's loss by less than this share needs no warming up.
_IDLE_SHARE = 0.05


class ReservoirRegressor(RegressorMixin, RealTimeEstimator):
    """Maps a series to another, step by step, with ridge regression on the states of a reservoir.

    ``X`` is one series, as a ``(steps, channels)`` array or data frame or as ``(steps,)``, or a
    list of them. ``y`` is the same, with a column for each target. Every series starts the
    reservoir from rest; `stream`, `partial_fit` and `generate` carry one on.

    Parameters
    ----------
    reservoir : DelayReservoir, CellularReservoir, EchoStateReservoir or NoReservoir
        By default a delay reservoir of 1 x 50, with the long memory that series need.
    washout : int, optional
        Steps at the start of each series that are neither trained on nor scored. By default a
        tenth of them, up to 100.
    ridge : float, optional
        The ridge strength. By default it is cross-validated on five unbroken stretches.
    direct : bool, optional
        Whether a linear fit to past inputs comes first, and the reservoir learns what that leaves.
        By default it does, except on a built-in task, which is there to measure the reservoir.
    match_clock : bool
        Whether a delay reservoir gets a delay of ``nodes + 1`` slots, as from `match_clock`.
    board, bench, calibration, seed
        As for `ReservoirClassifier`.

    Attributes
    ----------
    scaler_, readout_, direct_, n_features_in_, feature_names_in_
        What training found.
    reservoir_, experiment_, bench_, provenance_
        As for `ReservoirClassifier`. They hold the matched clock.
    washout_
        The steps that it needs to warm up: those that it remembers, up to the washout of training.
    recipe_
        How `load_series` made the training data, if that was given to `fit`.

    Examples
    --------
    >>> train, test = load_series("narma10")
    >>> ReservoirRegressor().fit(train.x, train.y).score(test.x, test.y) > 0.8
    True
    """

    file_format = REGRESSOR
    target_spread_: Floats | None
    _margin, _harmless = MODEL_MARGIN, 1e-6

    def __init__(
        self,
        reservoir: Reservoir | None = None,
        *,
        washout: int | None = None,
        ridge: float | None = None,
        direct: bool | None = None,
        match_clock: bool = True,
        board: str | Board = "twin",
        bench: Bench | None = None,
        calibration: Calibration | None = None,
        seed: int = 0,
    ) -> None:
        self.reservoir = reservoir
        self.washout = washout
        self.ridge = ridge
        self.direct = direct
        self.match_clock = match_clock
        self.board = board
        self.bench = bench
        self.calibration = calibration
        self.seed = seed

    def fit(
        self, X: Any, y: Any, channels: Sequence[str] = (), recipe: Mapping[str, Any] | None = None
    ) -> Self:
        """Train. A `Series`' ``channels`` and ``recipe`` let `luxloop predict` read its like."""
        given = {name: vars(self)[name] for name in ("reservoir", "washout", "direct")}
        with self._changing():
            # The task's defaults hold for this training alone.
            self.__dict__.update(self._task_defaults(recipe or {}, X))
            self._fit(X, y, channels, dict(recipe or {}))
            self.__dict__.update(given)
        return self

    def _task_defaults(self, recipe: Mapping[str, Any], X: Any) -> dict[str, Any]:
        """The parameters that the built-in series of ``recipe``, or of the reservoir, sets."""
        usual: dict[str, Any] = {}
        if task := recipe.get("task"):
            steps = min(map(len, self._read(X, None)[0]))
            usual["washout"] = min(max(_TASK_WASHOUT, recipe.get("lags", 0)), steps // 2)
        elif not (task := getattr(self.reservoir, "task", None)):
            return {}
        unset = {n: v for n, v in (usual | {"direct": False}).items() if getattr(self, n) is None}
        return {"reservoir": self.reservoir_for(task), **unset}

    def _fit(self, X: Any, y: Any, channels: Sequence[str], recipe: dict[str, Any]) -> None:
        series, columns = self._read(X, None)
        columns = self._named(columns, channels)
        wanted, target_columns = self._read_targets(y, series, None, several=is_several(X))
        check_no_sentinel(series, columns, "X")
        washouts = self._washouts(series)
        known = SeriesTargets.of(series, wanted, washouts)
        self._strengths(STRENGTHS)
        draw, scaler, inputs = self._start_training(series)
        clock.warn_of(self.setup)
        readout, targets, direct = self._after_direct_path(known, inputs)
        following = scaler.apply(wanted) if is_next_step(series, wanted) else None
        fit = self._train_readouts(readout, draw, inputs, targets, following)
        self.readout_ = readout.with_fit(fit.rescaled(known.spread, 0.0 if direct else known.mean))
        self.direct_ = direct and known.in_real_units(direct)
        self.target_columns_, self.target_spread_ = target_columns, known.spread
        self.target_range_, self.margins_ = (
            InputRange.of(wanted),
            np.full(columns.count, MODEL_MARGIN),
        )
        if direct is not None and self._is_linear:
            with one_thread():
                self.margins_ = linear_margins(inputs, targets, direct.window)
        self.flat_ = np.ndim(y[0] if is_several(X) else np.asarray(y)) == 1
        self.recipe_, self.trained_on_ = recipe, np.unique(known.stretches.keys)
        self._record(draw, scaler, columns, inputs, [*series, *wanted])
        self.washout_ = int(min(*washouts, self._memory()))
        self.last_inputs_ = self._recent(inputs[-1])

    def encode(
        self, sequences: Sequence[Floats], inputs: Sequence[Floats], y: Any, folds: int, fitted: int
    ) -> tuple[Readout, Targets]:
        wanted, _ = self._read_targets(y, sequences, None, several=True)
        known = SeriesTargets.of(sequences, wanted, self._washouts(sequences), folds, fitted)
        return self._after_direct_path(known, inputs, fitted)[:2]

    def reservoir_for(self, task: str) -> Reservoir:
        """The reservoir, with a built-in series' gains in place of those left unset."""
        return _with_gains(self._given_setup(), task)

    def washout_of(self, steps: int, name: str = "the series") -> int:
        """How many of a series' ``steps`` are left out."""
        if self.washout is None:
            return min(steps // 10, _LONGEST_WASHOUT)
        if (washout := whole_number("washout", self.washout, least=0)) >= steps:
            raise InputError(
                f"{name} has {steps:,} steps, and a washout of {washout:,} leaves nothing"
            )
        return washout

    def states(self, X: Any) -> Any:
        """A ``(steps, layers * nodes)`` array; or, for a list of series, a list of them."""
        states = list(self.stream_states(X))
        return states if is_several(X) else states[0]

    def predict(self, X: Any, *, strict: bool = True) -> Any:
        """The targets at every step, shaped as ``y`` was. Those of the washout are poor.

        Input too far outside the training range is refused; or, if not ``strict``, clipped.
        So is a series that ends within the washout: `stream` takes one in pieces.
        """
        outputs = self._outputs(self._from_rest(X, "refuse" if strict else "warn"))
        outputs = [each[:, 0] if self.flat_ else each for each in outputs]
        return outputs if is_several(X) else outputs[0]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R squared after the washout, which is 1 - NMSE; the mean of it, for several targets."""
        inputs, several = self._from_rest(X, "warn"), is_several(X)
        targets, _ = self._read_targets(y, inputs, self.target_columns_, several=several)
        washouts = [max(given, self.washout_) for given in self._washouts(inputs)]

        def scored(series: Sequence[Floats]) -> Floats:
            return np.concatenate([each[n:] for each, n in zip(series, washouts, strict=True)])

        weights = None
        if sample_weight is not None:
            given = zip(sample_weight if several else [sample_weight], inputs, strict=True)
            weights = scored([np.broadcast_to(each, len(steps)) for each, steps in given])
        return float(
            r2_score(scored(targets), scored(self._outputs(inputs)), sample_weight=weights)
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    @property
    def _is_linear(self) -> bool:
        direct = self.direct_
        return direct is not None and direct.fit.loss - self.readout_.fit.loss < _LINEAR_SHARE

    def _memory(self) -> float:
        """The past steps that its answer depends on."""
        direct, loss = self.direct_, self.readout_.fit.loss
        if direct is not None and direct.fit.loss - loss < max(_IDLE_SHARE * loss, self._harmless):
            return direct.window - 1
        return self.memory_

    def _trusted_margin(self) -> Floats:
        return self.margins_

    def _from_rest(self, X: Any, far: FarInput) -> list[Floats]:
        """As `_inputs`, for series that must outlast the warm-up."""
        inputs = self._inputs(X, far)
        if (steps := min(map(len, inputs))) <= self.washout_:
            raise InputError(
                f"a series of {steps:,} steps ends within the {self.washout_:,} in which the "
                "reservoir warms up: give earlier steps too, or push pieces to model.stream()"
            )
        return inputs

    def _suited(self, setup: Setup) -> Setup:
        setup = replace(setup, reservoir=_with_gains(setup, None))
        return clock.matched(setup) if self.match_clock else setup

    def _design(self, sequences: Sequence[Floats]) -> Reservoir:
        """Node biases that were not asked for give way to data that needs every channel."""
        reservoir, given = self.setup.reservoir, self._given_setup().reservoir
        taps = reservoir.input_taps()
        if not taps.constant or given.input_taps().constant:
            return reservoir
        with self.opened_board() as board:
            fits = takes(board, taps.channels(sequences[0].shape[1]), 1)
        return reservoir if fits else clone(reservoir).set_params(node_bias=0.0)

    def untrained_readout(self) -> Readout:
        return StepReadout()

    def _read(self, X: Any, trained: Columns | None) -> tuple[list[Floats], Columns]:
        series, columns = read_series(X, trained, type(self).__name__, several=is_several(X))
        if trained:
            _check_length(self.experiment_, series)
        return series, columns

    def _read_targets(
        self, y: Any, series: Sequence[Floats], trained: Columns | None, *, several: bool
    ) -> tuple[list[Floats], Columns]:
        targets, columns = read_series(y, trained, type(self).__name__, name="y", several=several)
        if len(targets) != len(series):
            raise InputError(f"X has {len(series)} series, but y has {len(targets)}")
        for index, (wanted, steps) in enumerate(zip(targets, series, strict=True)):
            if len(wanted) != len(steps):
                place = f"[{index}]" * several
                raise InputError(
                    f"y{place} has {len(wanted):,} steps, but X{place} has {len(steps):,}"
                )
        check_no_sentinel(targets, columns, "y", self.target_range_ if trained else None)
        return [np.asarray(each, np.float64) for each in targets], columns

    def _washouts(self, series: Sequence[Floats]) -> list[int]:
        names = ["X"] if len(series) == 1 else [f"X[{n}]" for n in range(len(series))]
        return [self.washout_of(len(each), name) for each, name in zip(series, names, strict=True)]

    def _draw(self, reservoir: Reservoir, sequences: Sequence[Floats]) -> Experiment | None:
        try:
            experiment = super()._draw(reservoir, sequences)
        except TooLongError as error:
            raise LimitError(f"the series {error.problem}") from None
        _check_length(experiment, sequences)
        return experiment

    def _after_direct_path(
        self,
        known: SeriesTargets,
        inputs: Sequence[Floats],
        fitted: int | None = None,
    ) -> tuple[Readout, Targets, PastInputs | None]:
        """The readout, what the direct path leaves it to learn, and that path."""
        usual = isinstance(self.setup.reservoir, DrivenReservoir)
        targets = replace(known.targets, strengths=self._strengths(STRENGTHS))
        with one_thread():
            wanted = usual if self.direct is None else self.direct
            direct = known.fit_past_inputs(inputs[:fitted]) if wanted else None
        if direct is None:
            return StepReadout(), targets, None
        rest = [rows - direct.predict(x) for rows, x in zip(targets.rows, inputs, strict=True)]
        # With the same past inputs, the readout can take the linear part out of the states.
        return StepReadout(direct.window), replace(targets, rows=rest), direct

    def _outputs(self, inputs: Sequence[Floats]) -> list[Floats]:
        outputs = self._scores(inputs)
        if self.direct_ is not None:
            for rows, steps in zip(outputs, inputs, strict=True):
                rows[self._is_extrapolated(steps)] = 0
                rows += self.direct_.predict(steps)
        return outputs

    def _output_variance(self, outputs: Floats) -> Floats:
        spread = self.target_spread_
        return (outputs.var(axis=0) if spread is None else spread**2) + 1e-300

    def _check_readout(self, features: int) -> None:
        channels, spread, recent = self.columns_.count, self.target_spread_, self.last_inputs_
        count = len(self.readout_.fit.bias if spread is None else spread)
        self.readout_.fit.check("damaged", features, count)
        if self.direct_ is not None:
            self.direct_.fit.check("damaged direct path", self.direct_.window * channels, count)
        generated = 0 if self.generator_ is None else len(self.generator_.weights)
        if self.generator_ is not None:
            most = len(self.stream_readout()[0].weights) + channels
            self.generator_.check("damaged generator", np.clip(generated, channels, most), channels)
        for name, values, shape in (
            ("margins", self.margins_, (channels,)),
            ("target_spread", spread, (count,)),
            ("target_range", np.zeros(self.target_range_.low.shape), (count,)),
            ("gram", self.gram_, (features + 1,) * 2),
            ("generator_gram", self.generator_gram_, (generated + 1,) * 2),
            ("last_inputs", recent, (0 if recent is None else len(recent), channels)),
        ):
            if values is not None:
                check_array(f"damaged: its {name!r}", values, shape)

    def _stored(self) -> tuple[dict[str, Any], dict[str, Any]]:
        # A clock that a calibration or an open board held must not move once they are gone.
        matches = bool(self.match_clock) and isinstance(self.board, str) and not self.calibration
        header: dict[str, Any] = {
            "washout": self.washout,
            "warm_up": self.washout_,
            "match_clock": matches,
            "flat": self.flat_,
        }
        header |= {"recipe": self.recipe_, "targets": self.target_columns_.names, "direct": None}
        arrays = {} if self.target_spread_ is None else {"target_spread": self.target_spread_}
        arrays["margins"] = self.margins_
        arrays["target_range"] = np.array([self.target_range_.low, self.target_range_.high])
        if (path := self.direct_) is not None:
            header["direct"] = {
                "window": path.window,
                "ridge": path.fit.strength,
                "loss": path.fit.loss,
            }
            arrays |= {"direct_weights": path.fit.weights, "direct_bias": path.fit.bias}
        more_header, more_arrays = self._real_time_entries()
        return header | more_header, arrays | more_arrays

    def _restore(self, stored: Stored) -> None:
        header, arrays = stored.header, stored.arrays
        self.washout, self.match_clock = header["washout"], header["match_clock"]
        self.flat_, self.recipe_ = header["flat"], header["recipe"]
        self.target_columns_ = Columns(len(stored.fit.bias), tuple(header.get("targets", ())))
        self.target_spread_, self.direct_ = arrays.get("target_spread"), None
        if path := header.get("direct"):
            fit = RidgeFit(
                arrays["direct_weights"], arrays["direct_bias"], path["ridge"], path["loss"]
            )
            self.direct_ = PastInputs(path["window"], fit)
        self.direct = bool(path)
        self._restore_real_time(header, arrays)
        self.readout_ = StepReadout(path["window"] if path else 0).with_fit(stored.fit)
        self.washout_ = header.get("warm_up", _LEAST_WARM_UP if self.experiment_ else 0)
        # Before version 3, every linear model had the widest margin, and none its targets' range.
        margin = LINE_MARGIN if self._is_linear else MODEL_MARGIN
        self.margins_ = arrays.get("margins", np.full(len(self.scaler_.mean), margin))
        self.target_range_ = InputRange.unbounded(len(stored.fit.bias))
        if "target_range" in arrays:
            self.target_range_ = InputRange(*arrays["target_range"])
        elif self.gram_ is not None and (spread := self.target_spread_) is not None:
            mean = self.stream_readout()[0].bias
            self.target_range_ = InputRange(mean - 4 * spread, mean + 4 * spread)


def _with_gains(setup: Setup, task: str | None) -> Reservoir:
    given, plants = setup.reservoir.get_params(), dict(setup.plant.series_defaults)
    known = {n: given[n] for n in ("nodes", "alpha", "beta", "bias") if given.get(n) is not None}
    # A plant's own bias counts as given, since its gains were chosen with that one for all nodes.
    known = {name: plants[name] for name in plants.keys() & {"bias"}} | known
    usual = DelayReservoir.for_series(task, dc_coupled=setup.is_dc_coupled, **known)
    return setup.reservoir.suited_to(usual.suited_to(defaults.FOR_LABELS).get_params() | plants)


def _check_length(experiment: Experiment | None, series: Sequence[Floats]) -> None:
    nodes, steps = experiment.layers * experiment.nodes if experiment else 1, max(map(len, series))
    if nodes * steps > _MOST_STATES:
        raise LimitError(
            f"with {nodes:,} nodes, a series has at most {_MOST_STATES // nodes:,} steps, not "
            f"{steps:,}: cut it into a list of shorter ones"
        )
