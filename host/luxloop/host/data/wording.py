"""Pieces of the messages that readers give."""

import warnings
from collections.abc import Iterable

from luxloop.spec.errors import DataWarning
from luxloop.tables.wording import abridge

__all__ = ["AS_A_SERIES", "abridge", "warn_of"]

AS_A_SERIES = (
    "to train on it as one series, give --target or --horizon: --target COLUMN predicts a column "
    "from the others, and --horizon 1 forecasts one step ahead"
)


def warn_of(notes: Iterable[str]) -> None:
    """Issue each note once, at the line that called the loader."""
    for note in dict.fromkeys(notes):
        warnings.warn(note, DataWarning, stacklevel=3)
