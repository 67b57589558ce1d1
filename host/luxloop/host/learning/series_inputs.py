"""Checks of what users pass to the regressor as ``x`` and ``y``."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from luxloop.host.data.inputs import check_sequences
from luxloop.spec.arrays import Floats
from luxloop.spec.errors import InputError, SequenceError


def is_several(x: Any) -> bool:
    """Whether ``x`` is a list of series. Lists of plain numbers are the rows of one."""
    if isinstance(x, np.ndarray) and x.dtype != object:
        return x.ndim == 3
    if not isinstance(x, list | tuple | np.ndarray) or getattr(x, "ndim", 1) != 1 or not len(x):
        return False
    first = x[0]
    if isinstance(first, list | tuple):
        return bool(first) and not np.isscalar(first[0])
    return getattr(first, "ndim", 0) > 0


def check_series(
    name: str, given: Any, *, several: bool, channels: int | None = None
) -> tuple[list[Floats], bool]:
    """Finite ``(steps, channels)`` arrays, and whether they were given as 1-D ones."""
    try:
        arrays = [np.asanyarray(each) for each in (given if several else [given])]
    except (TypeError, ValueError):
        raise InputError(f"{name} must be an array of numbers, or a list of such arrays") from None
    try:
        if wrong := [index for index, each in enumerate(arrays) if each.ndim not in (1, 2)]:
            shape = arrays[wrong[0]].shape
            raise SequenceError(wrong[0], f"has shape {shape}, not (steps,) or (steps, columns)")
        columns = [each[:, None] if each.ndim == 1 else each for each in arrays]
        return check_sequences(columns, channels=channels), arrays[0].ndim == 1
    except SequenceError as error:
        raise InputError(f"{_place(name, error.index, several)} {error.problem}") from None


def check_targets(
    y: Any, series: Sequence[Floats], *, several: bool, columns: int | None = None
) -> tuple[list[Floats], bool]:
    """As `check_series`, once ``y`` is known to have a row for each step of ``series``."""
    targets, flat = check_series("y", y, several=several, channels=columns)
    if len(targets) != len(series):
        raise InputError(f"x has {len(series)} series, but y has {len(targets)}")
    for index, (wanted, steps) in enumerate(zip(targets, series, strict=True)):
        if len(wanted) != len(steps):
            raise InputError(
                f"{_place('y', index, several)} has {len(wanted):,} steps, "
                f"but {_place('x', index, several)} has {len(steps):,}"
            )
    return [np.asarray(each, np.float64) for each in targets], flat


def _place(name: str, index: int, several: bool) -> str:
    return f"{name}[{index}]" if several else name
