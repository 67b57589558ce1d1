"""What a classifier does with sequences that came from recordings.

The audio modules are imported only when there is audio, since they are slow to load.
"""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING

from luxloop.host import defaults
from luxloop.host.audio.cochlea.cochleagram import Cochleagram
from luxloop.spec.arrays import Floats
from luxloop.spec.checks import whole_number
from luxloop.spec.errors import DataWarning, InputError, LimitError, SequenceError

if TYPE_CHECKING:
    from luxloop.host.audio.augmentation.augmenter import Augmenter
    from luxloop.host.audio.front_end import FrontEnd
    from luxloop.host.audio.source import AudioSource


def front_end_of(frames: Floats) -> FrontEnd | None:
    """The cochlear front end that computed these features, if one did."""
    return frames.front_end if isinstance(frames, Cochleagram) else None


def source_of(frames: Floats) -> AudioSource | None:
    """The sound behind unchanged features."""
    return frames.source if isinstance(frames, Cochleagram) else None


def original_of(frames: Floats) -> bytes | None:
    """The content key of the clean recording, if noise was added to this one."""
    return frames.original if isinstance(frames, Cochleagram) else None


def recompute_features(front_end: FrontEnd | None, sequences: Sequence[Floats]) -> list[Floats]:
    """``sequences``, with any that came from another front end computed again from their sound."""
    features, sources = list(sequences), {}
    for index, frames in enumerate(sequences):
        if front_end is None or (found := front_end_of(frames)) in (None, front_end):
            continue
        if (source := source_of(frames)) is None:
            raise SequenceError(
                index, f"has features from {found}, not {front_end}: load it with that front_end"
            )
        sources[index] = source
    if front_end and sources:
        for index, frames in zip(
            sources, front_end.recompute_features([*sources.values()]), strict=True
        ):
            frames.original = original_of(features[index])
            features[index] = frames
    return features


def count_copies(sequences: Sequence[Floats], wanted: int | None, *, by_frame: bool) -> int:
    """The augmented copies of each recording: ``wanted``, or else as many as suit the data."""
    if wanted is not None and whole_number("copies", wanted, least=0) > defaults.MAX_COPIES:
        raise LimitError(f"copies must be at most {defaults.MAX_COPIES}, not {wanted:,}")
    if wanted == 0 or not sequences:
        return int(wanted or 0)
    sources = []
    if front_end_of(sequences[0]) is None:
        why = "this data is not recordings"
    elif by_frame:
        why = "a change of speed would not keep a label for each frame"
    elif None in (sources := list(map(source_of, sequences))):
        why = f"sequence {sources.index(None)} was changed after it left the front end"
    else:
        fewest, most = defaults.COPIES
        return int(wanted or min(max(defaults.COPIES_IN_ALL // len(sequences), fewest), most))
    if wanted:
        raise InputError(f"training copies cannot be made, since {why}")
    if sources:
        warnings.warn(f"No training copies are made, since {why}.", DataWarning, stacklevel=3)
    return 0


def training_copies(sequences: Sequence[Floats], count: int, seed: int) -> Augmenter:
    """The augmented copies of recordings that `count_copies` has accepted."""
    from luxloop.host.audio.augmentation.augmenter import Augmenter

    front_end, sources = front_end_of(sequences[0]), list(filter(None, map(source_of, sequences)))
    assert front_end is not None
    return Augmenter(front_end, sources, count, seed)
