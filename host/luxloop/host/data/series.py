"""Series with a target at every step: a built-in task or a table, split in time."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from luxloop.host.data import tasks
from luxloop.host.data.formats.series_csv import SeriesTable, read_series_csv
from luxloop.host.defaults import TASKS
from luxloop.spec.arrays import Floats
from luxloop.spec.checks import finite_number, whole_number
from luxloop.spec.errors import InputError

Source = str | os.PathLike[str]

# What each task takes, with its defaults; and under None, what a table takes.
_USUAL = {"steps": 10_000, "test_share": 0.5}
_TAKES: dict[str | None, dict[str, Any]] = {
    # Rare peaks make much of its error, so a short test would measure luck.
    "narma10": {"steps": 25_000, "test_share": 0.8},
    "mackey-glass": _USUAL | {"horizon": 1},
    "channel-equalisation": {"steps": 100_000, "test_share": 0.95, "snr": 20.0},
    "memory-capacity": _USUAL | {"lags": 100},
    None: {"target": (), "inputs": (), "time": None, "horizon": 0, "test_share": 0.2},
}
_FEWEST_STEPS, _MOST_STEPS, _MOST_LAGS, _MOST_TARGET_VALUES = 20, 2_000_000, 2000, 5 * 10**7
_MOST_DECIBELS = 300
_STRETCH = 20  # steps in a row that two series do not share by chance


@dataclass(frozen=True, eq=False)
class Series:
    """Inputs and targets, with a row for each step.

    Attributes
    ----------
    x : ``(steps, channels)``.
    y : ``(steps,)`` for one target, and ``(steps, targets)`` for more.
    lead : the inputs just before ``x``, if they are known. They can warm a reservoir up.
    channels, targets : the names of the columns.
    recipe : the task and the options of `load_series` that made it.
    notes : what the user should know about how the data was read.
    """

    x: Floats
    y: Floats
    lead: Floats | None = None
    channels: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    recipe: Mapping[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.x)

    @property
    def task(self) -> str | None:
        return self.recipe.get("task")


def load_series(
    source: Source, *, test: Source | None = None, seed: int = 0, **options: Any
) -> tuple[Series, Series]:
    """The training part of a series, and the test part that follows it.

    Parameters
    ----------
    source : ``narma10``, ``mackey-glass``, ``channel-equalisation``, ``memory-capacity``, or a
        CSV file with a row for each step.
    test : a second file to test on, in place of the end of the first.
    seed, steps : of a built-in series.
    test_share : the share of steps, at the end, that is tested.
    horizon : how many steps ahead the targets are; for files and ``mackey-glass``.
    target, inputs, time : a file's columns, by name. With a horizon, the targets are by default all
        columns of numbers, and are inputs too.
    snr : of ``channel-equalisation``, in decibels.
    lags : how far back ``memory-capacity`` asks.
    """
    task = source if isinstance(source, str) and source in TASKS else None
    given = {name: value for name, value in options.items() if value is not None}
    unused = [name for name in given if name not in _TAKES[task]]
    if unused := unused + ["test"] * bool(task and test is not None):
        raise InputError(f"{unused[0]} has no effect with {task or 'a series from a file'}")
    if test is not None and "test_share" in given:
        raise InputError("give a test file or a test share, not both")
    recipe = _TAKES[task] | given
    horizon = whole_number("horizon", recipe.get("horizon", 0), least=int(task == "mackey-glass"))
    if task:
        whole = _generate(task, recipe | {"seed": whole_number("seed", seed, least=0)})
        if os.path.lexists(task):
            note = f"{task} is the built-in series; write ./{task} for the one in this folder."
            whole = replace(whole, notes=(note,))
    else:
        whole = _read(Path(source), recipe)
    if test is None:
        return _split(whole, recipe["test_share"], horizon, source)
    other = _read(Path(test), whole.recipe)
    notes = whole.notes + other.notes
    if np.array_equal(other.x, whole.x):
        notes += ("The test series is also trained on, so the error is too low.",)
    elif shared := np.isin(_stretches(other), _stretches(whole)).sum():
        steps = shared + _STRETCH - 1
        notes += (f"{steps:,} or more test steps are also trained on, so the error is too low.",)
    return replace(whole, notes=notes), other


def _stretches(series: Series) -> NDArray[np.uint64]:
    """A hash of each `_STRETCH` steps in a row, but for those in which a step is repeated."""
    rows = np.column_stack([series.x, series.y]).astype(np.float64).view(np.uint64)
    odd = np.random.default_rng(0).integers(1 << 63, size=rows.shape[1] + _STRETCH, dtype="u8") | 1
    steps: NDArray[np.uint64] = (rows ^ rows >> 32) @ odd[_STRETCH:]
    if len(steps) < _STRETCH:
        return steps[:0]
    moving = sliding_window_view(steps[1:] != steps[:-1], _STRETCH - 1).all(axis=1)
    return np.asarray((sliding_window_view(steps, _STRETCH) @ odd[:_STRETCH])[moving], np.uint64)


def load_series_inputs(
    source: Source, recipe: Mapping[str, Any]
) -> tuple[Series, list[str] | None]:
    """A series to run a model on, read as its training data was, and the time of each step.

    ``y`` holds only the steps whose targets are known, which may be none. A built-in name gives its
    test part.
    """
    task, name = recipe.get("task"), os.fspath(source)
    if task is not None and name == task:
        return load_series(task, **{k: v for k, v in recipe.items() if k != "task"})[1], None
    path, channels = Path(source), recipe.get("inputs", ())
    if not path.exists():
        own = f"; the model was trained on {task}" if task else ""
        raise InputError(f"{path}: no such file{own}")
    targets, time = recipe.get("target", ()), recipe.get("time")
    table = read_series_csv(path, time=time, needed=channels, optional=targets, others=not channels)
    x = table.values(channels or table.names)
    y: Floats = np.empty(0)
    if targets and len(table.named(targets)) == len(targets):
        _, y = _pair(table, channels, targets, recipe["horizon"])
    channels = tuple(channels or table.names)
    return Series(x, y, None, channels, tuple(targets), recipe, table.notes), table.times


def _generate(task: str, recipe: dict[str, Any]) -> Series:
    steps = whole_number("steps", recipe["steps"], least=_FEWEST_STEPS)
    if steps + recipe.get("horizon", 0) > _MOST_STEPS:
        raise InputError(f"a built-in series has at most {_MOST_STEPS:,} steps, with its horizon")
    random, targets = tasks.Random(np.random.MT19937(recipe["seed"])), ["y"]
    if task == "narma10":
        x, y = tasks.narma10(steps, random)
    elif task == "mackey-glass":
        values = tasks.mackey_glass(steps + recipe["horizon"], random)
        x, y = values[:steps], values[-steps:]
    elif task == "channel-equalisation":
        if abs(snr := finite_number("snr", recipe["snr"])) > _MOST_DECIBELS:
            raise InputError(f"snr must be within {_MOST_DECIBELS} dB of 0, not {snr:g}")
        x, y = tasks.channel(steps, random, snr)
    else:
        lags, most = whole_number("lags", recipe["lags"], least=1), _MOST_TARGET_VALUES // steps
        if lags > (most := min(most, _MOST_LAGS)):
            raise InputError(f"{steps:,} steps take at most {most:,} lags, not {lags:,}")
        x, y = tasks.memory(steps, random, lags)
        targets = [f"lag {lag + 1}" for lag in range(lags)]
    return Series(x[:, None], y, None, ("u",), tuple(targets), {"task": task} | recipe)


def _read(path: Path, recipe: Mapping[str, Any]) -> Series:
    target, inputs, horizon = _names(recipe["target"]), _names(recipe["inputs"]), recipe["horizon"]
    if not path.exists():
        raise InputError(f"{path}: no such file, and not a built-in series ({', '.join(TASKS)})")
    if not target and not horizon:
        raise InputError(f"{path}: name a target column, or a horizon to forecast at")
    table = read_series_csv(path, time=recipe["time"], needed=[*target, *inputs], others=not inputs)
    targets = table.named(target) or table.names
    channels = table.named(inputs) or [n for n in table.names if horizon or n not in targets]
    if not channels:
        raise InputError(f"{path}: no column is left as an input; give a horizon to forecast at")
    if not horizon and (both := [name for name in targets if name in channels]):
        raise InputError(f"{path}: {both[0]!r} is both an input and a target; give a horizon")
    x, y = _pair(table, channels, targets, horizon)
    if len(y) < _FEWEST_STEPS:
        raise InputError(f"{path}: {len(y)} steps have a target, and {_FEWEST_STEPS} are needed")
    named = {**recipe, "target": targets, "inputs": channels}
    notes = (f"{path}: from {', '.join(channels)} to {', '.join(targets)}", *table.notes)
    return Series(x[: len(y)], y, None, tuple(channels), tuple(targets), named, notes)


def _pair(
    table: SeriesTable, channels: Sequence[str], targets: Sequence[str], horizon: int
) -> tuple[Floats, Floats]:
    """Every row's inputs, and the targets of those rows that have one ``horizon`` rows on."""
    y = table.values(targets)[horizon:]
    return table.values(channels), y[:, 0] if len(targets) == 1 else y


def _names(given: str | Sequence[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def _split(whole: Series, share: float, horizon: int, source: Source) -> tuple[Series, Series]:
    if not 0 < finite_number("test_share", share) < 1:
        raise InputError(f"test_share must lie between 0 and 1, not {share:g}")
    first = len(whole) - round(share * len(whole))
    # No target that is trained on lies beyond the first input that is tested.
    end = first - max(horizon - 1, 0)
    if end < 2 or len(whole) - first < 2:
        raise InputError(f"{source}: {len(whole):,} steps are too few to train on and to test")
    train = replace(whole, x=whole.x[:end], y=whole.y[:end])
    return train, replace(whole, x=whole.x[first:], y=whole.y[first:], lead=whole.x[:first])
