"""How long a model that runs free stays near the truth, beside rivals with no reservoir."""

from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure

from luxloop.host.figures import PLAIN, new_figure
from luxloop.host.learning.copies import Stretches
from luxloop.host.learning.past_inputs import PastInputs, Window
from luxloop.host.learning.regressor import ReservoirRegressor
from luxloop.host.learning.scaling import Scaler
from luxloop.host.learning.series_targets import SeriesTargets
from luxloop.host.workers import one_thread
from luxloop.spec.arrays import Floats

# A forecast is valid until its rms error, in standard deviations of each channel, passes this.
THRESHOLD = 0.4
_LONGEST, _SHORTEST = 1000, 20  # steps of a forecast that is scored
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


def valid_times(model: ReservoirRegressor, x: Floats, first: int, starts: int) -> ValidTimes | None:
    """Of forecasts from ``x[first:]``, after all that the model was trained on; None with no room.

    The rivals are trained on what comes before them.
    """
    x = np.asarray(x, np.float64)
    trained = np.flatnonzero(Stretches.of(x[:-1], x[1:]).among(model.trained_on_))
    first = max(first, model.settling_ + 1, _SHORTEST, *(trained[-1:] + 2))
    if (horizon := min(_LONGEST, (len(x) - first) // 2)) < _SHORTEST:
        return None
    places = np.unique(np.linspace(first, len(x) - horizon, starts).astype(int))
    scaler = Scaler.fit([x[:first]])
    z = (x - scaler.mean) / scaler.spread

    def valid(forecasts: Floats) -> list[int]:
        errors = forecasts - z[places[:, None] + np.arange(horizon)]
        is_valid = np.sqrt(np.mean(errors**2, axis=2)) <= THRESHOLD
        return np.cumprod(is_valid, axis=1).sum(axis=1).tolist()  # type: ignore[no-any-return]

    histories = (x[max(place - model.memory_ - 1, 0) : place] for place in places)
    ours = (np.array([model.generate(h, horizon) for h in histories]) - scaler.mean) / scaler.spread
    rivals = {"persistence": valid(z[places - 1, None])}
    known = SeriesTargets.of([z[: first - 1]], [z[1:first]], [model.washout_of(first - 1)])
    for products in (False, True):
        with one_thread():
            if path := known.fit_past_inputs([z[: first - 1]], products=products):
                path = known.in_real_units(path)
                pasts = z[np.maximum(places[:, None] + np.arange(-path.window, 0), 0)]
                rivals[str(path)] = valid(_run_free(path, pasts, horizon))
    return ValidTimes(valid(ours), rivals, horizon)


def _run_free(path: PastInputs, pasts: Floats, steps: int) -> Floats:
    """From ``(starts, window, channels)``, the ``(starts, steps, channels)`` that follow."""
    window, rows = path.window, np.pad(pasts, ((0, 0), (0, steps), (0, 0)))
    for step in range(steps):
        joined = rows[:, step : step + window].reshape(-1, rows.shape[2])
        terms = Window(joined, window, path.products)[window - 1 :: window]
        rows[:, step + window] = path.fit.outputs(terms).clip(-_RUN_AWAY, _RUN_AWAY)
    return rows[:, window:]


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
