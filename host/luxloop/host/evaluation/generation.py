"""How long a model that runs free stays near the truth, beside rivals with no reservoir."""

from dataclasses import dataclass
from itertools import product
from statistics import fmean

import numpy as np
from matplotlib.figure import Figure

from luxloop.host.figures import PLAIN, new_figure
from luxloop.host.learning.fitted.regressor import FittedRegressor
from luxloop.host.learning.fitted.series_data import SeriesTargets
from luxloop.host.learning.inputs.duplicates import Stretches
from luxloop.host.learning.inputs.scaling import Scaler
from luxloop.host.learning.linear.past_inputs import PastInputs, Window
from luxloop.host.learning.realtime.generation import LONGEST_WARM_UP, run_free
from luxloop.host.learning.running.runner import Runner
from luxloop.host.workers import one_thread
from luxloop.spec.arrays import Flags, Floats, Indices

# A forecast is valid until its rms error, in standard deviations of each channel, passes this.
THRESHOLD = 0.4
_LONGEST, _SHORTEST = 1000, 20  # steps of a forecast that is scored
_WINDOWS, _STRENGTHS, _MAX_TERMS, _TRIALS = (1, 2, 3, 5, 10, 20), (1e-9, 1e-6, 1e-3), 250, 10
_RUN_AWAY = 1e3
_SHOWN = 20_000


@dataclass(frozen=True, eq=False)
class ValidTimes:
    """In steps, for each start. No forecast is followed for more than ``horizon``."""

    model: list[int]
    rivals: dict[str, list[int]]
    horizon: int

    @property
    def baseline(self) -> str:
        return max(self.rivals, key=lambda name: float(np.median(self.rivals[name])))


def valid_times(
    model: FittedRegressor, runner: Runner, x: Floats, first: int, starts: int
) -> ValidTimes | None:
    """Of forecasts from ``x[first:]``, after all that the model was trained on; None with no room.

    The rivals are trained on what comes before them.
    """
    x = np.asarray(x, np.float64)
    trained = np.flatnonzero(Stretches.of(x[:-1], x[1:]).among(model.trained_on))
    first = int(max(first, LONGEST_WARM_UP + 1, *(trained[-1:] + 2)))
    if (horizon := min(_LONGEST, (len(x) - first) // 2)) < _SHORTEST:
        return None
    places = np.unique(np.linspace(first, len(x) - horizon, starts).astype(int))
    scaler = Scaler.fit([x[:first]])
    z = (x - scaler.mean) / scaler.spread
    truth = z[places[:, None] + np.arange(horizon)]

    def valid(forecasts: Floats) -> list[int]:
        return np.cumprod(_is_valid(forecasts, truth), axis=1).sum(axis=1).tolist()  # type: ignore[no-any-return]

    histories = (x[max(place - model.memory - 1, 0) : place] for place in places)
    forecasts = np.array([run_free(model, runner, each, horizon).series for each in histories])
    ours = (forecasts - scaler.mean) / scaler.spread
    rivals = {"persistence": valid(z[places - 1, None])}
    with one_thread():
        for products in (False, True):
            if path := _best_rival(z[:first], products=products):
                rivals[str(path)] = _valid_steps(path, z, places, horizon)
    return ValidTimes(valid(ours), rivals, horizon)


def _best_rival(z: Floats, *, products: bool) -> PastInputs | None:
    """The window and the ridge strength that run free for longest within the training data.

    Those with the least error a step ahead are often unstable, and would be too weak a rival.
    """
    horizon, channels = min(_LONGEST, len(z) // 4), z.shape[1]
    terms = {
        w: w * channels * (w * channels + 3) // 2 if products else w * channels for w in _WINDOWS
    }
    windows = [w for w in _WINDOWS if terms[w] <= _MAX_TERMS and w <= horizon]
    if not windows:
        return None
    known = SeriesTargets.of([z[:-1]], [z[1:]], [windows[-1]])
    regression = known.targets.gather([Window(z[:-1], windows[-1], products)])
    narrow = {w: regression.first_features(terms[w]) for w in windows}
    paths = [
        known.in_real_units(PastInputs(w, narrow[w].solve(np.array([strength])), products))
        for w, strength in product(windows, _STRENGTHS)
    ]
    places = np.linspace(horizon, len(z) - horizon, _TRIALS).astype(int)
    return max(paths, key=lambda path: fmean(_valid_steps(path, z, places, horizon)))


def _valid_steps(path: PastInputs, z: Floats, places: Indices, horizon: int) -> list[int]:
    """Of ``path``, run free from each of ``places``."""
    window, steps = path.window, np.zeros(len(places), np.intp)
    past = z[np.maximum(places[:, None] + np.arange(-window, 0), 0)]
    for step in range(horizon):
        terms = Window(past.reshape(-1, z.shape[1]), window, path.products)[window - 1 :: window]
        given = path.fit.outputs(terms).clip(-_RUN_AWAY, _RUN_AWAY)
        steps += (steps == step) & _is_valid(given, z[places + step])
        if steps.max() <= step:
            break
        past = np.concatenate([past[:, 1:], given[:, None]], axis=1)
    return steps.tolist()


def _is_valid(forecasts: Floats, truth: Floats) -> Flags:
    return np.sqrt(np.mean((forecasts - truth) ** 2, axis=-1)) <= THRESHOLD  # type: ignore[no-any-return]


def attractor_figure(data: Floats, generated: Floats, names: tuple[str, ...], title: str) -> Figure:
    """The first channel against the last; or a single one against its own past."""
    figure = new_figure(9, 4.5)
    panels = figure.subplots(1, 2, sharex=True, sharey=True)
    lag = 0 if data.shape[1] > 1 else min(_decorrelation(data[:, 0]), len(generated) - 1)
    for axes, rows, label in zip(panels, (data, generated), ("Data", "Generated"), strict=True):
        shown = rows[-_SHOWN:]
        axes.plot(shown[lag:, 0], shown[: len(shown) - lag, -1], linewidth=0.3)
        axes.set_title(label)
        axes.set_xlabel(names[0], **PLAIN)
    panels[0].set_ylabel(names[-1] + f", {lag} steps before" * (lag > 0), **PLAIN)
    figure.suptitle(title, **PLAIN)
    return figure


def _decorrelation(values: Floats) -> int:
    """The first lag at which the autocorrelation is negative, or 1."""
    centred = values[-_SHOWN:] - values[-_SHOWN:].mean()
    lags = range(1, min(len(centred) // 2, _LONGEST))
    return next((lag for lag in lags if centred[lag:] @ centred[:-lag] < 0), 1)
