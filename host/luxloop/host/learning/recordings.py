"""What a classifier does with sequences that came from recordings.

The audio modules are imported only when there is audio, since they are slow to load.
"""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from luxloop.host import defaults
from luxloop.spec.arrays import Floats
from luxloop.spec.checks import whole_number
from luxloop.spec.errors import DataWarning, InputError, LimitError, SequenceError

if TYPE_CHECKING:
    from luxloop.host.audio.front_end import FrontEnd
    from luxloop.host.audio.training_copies import TrainingCopies


def front_end_of(frames: Floats) -> FrontEnd | None:
    return getattr(frames, "front_end", None)


def heard_through(front_end: FrontEnd | None, sequences: Sequence[Floats]) -> list[Floats]:
    """``sequences``, with any that came from another front end made again from their sound."""
    heard, sources = list(sequences), {}
    for index, frames in enumerate(sequences):
        if front_end is None or (found := front_end_of(frames)) in (None, front_end):
            continue
        if (source := getattr(frames, "source", None)) is None:
            raise SequenceError(
                index, f"has features from {found}, not {front_end}: load it with that front_end"
            )
        sources[index] = source
    if front_end and sources:
        for index, frames in zip(sources, front_end.hear_again([*sources.values()]), strict=True):
            frames.original = getattr(heard[index], "original", None)
            heard[index] = frames
    return heard


def training_copies(
    sequences: Sequence[Floats], wanted: Any, seed: int, *, by_frame: bool
) -> TrainingCopies | None:
    """``wanted`` of each recording; or, if that is None, as many as suit the data."""
    if wanted is not None and whole_number("copies", wanted, least=0) > defaults.MOST_COPIES:
        raise LimitError(f"copies must be at most {defaults.MOST_COPIES}, not {wanted:,}")
    if wanted == 0:
        return None
    front_end, sources = front_end_of(sequences[0]), []
    if front_end is None:
        why = "this data is not recordings"
    elif by_frame:
        why = "a change of speed would not keep a label for each frame"
    elif None in (sources := [getattr(frames, "source", None) for frames in sequences]):
        why = f"sequence {sources.index(None)} was changed after it left the front end"
    else:
        from luxloop.host.audio.training_copies import TrainingCopies

        fewest, most = defaults.COPIES
        count = wanted or min(max(defaults.COPIES_IN_ALL // len(sequences), fewest), most)
        return TrainingCopies(front_end, sources, int(count), int(seed))  # type: ignore[arg-type]
    if wanted:
        raise InputError(f"training copies cannot be made, since {why}")
    if sources:
        warnings.warn(f"No training copies are made, since {why}.", DataWarning, stacklevel=3)
    return None
