"""Validation of the numbers that users give, with consistent messages."""

import math
from numbers import Integral, Real

from luxloop.spec.errors import InputError


def whole_number(name: str, value: object, *, least: int) -> int:
    """Return ``value`` as an int. Raise `InputError` unless it is an integer >= ``least``."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def finite_number(name: str, value: object, *, least: float = -math.inf) -> float:
    """Return ``value`` as a float. Raise `InputError` unless it is finite and >= ``least``."""
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise InputError(f"{name} must be a finite number, not {value!r}")
    if float(value) < least:
        raise InputError(f"{name} must be at least {least:g}, not {value!r}")
    return float(value)


def check_array(name: str, values: object, shape: tuple[int, ...]) -> None:
    """Raise `InputError` unless ``values`` is an array of finite numbers with this shape."""
    import numpy as np

    if not isinstance(values, np.ndarray) or values.dtype.kind not in "fiu":
        raise InputError(f"{name} must be an array of numbers")
    if values.shape != shape:
        raise InputError(f"{name} must have shape {shape}, not {values.shape}")
    if not np.isfinite(values).all():
        raise InputError(f"{name} must not hold NaN or infinity")


def positive_number(name: str, value: object) -> float:
    """Return ``value`` as a float. Raise `InputError` unless it is finite and positive."""
    number = finite_number(name, value)
    if number <= 0:
        raise InputError(f"{name} must be greater than 0, not {value!r}")
    return number
