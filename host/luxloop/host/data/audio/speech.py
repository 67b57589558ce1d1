"""Feature extraction: turns listed recordings into data sets of cochleagrams."""

import math
import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from luxloop.host.audio.augmentation.mixer import MAX_SOURCES, MIN_SOURCES, Mixer
from luxloop.host.audio.augmentation.noise import Noise
from luxloop.host.audio.cochlea.cochleagram import Cochleagram
from luxloop.host.audio.front_end import BrokenRecordingsError, FrontEnd
from luxloop.host.data.audio.listing import TEST, TRAIN, Entry, Listing
from luxloop.host.data.dataset import Dataset
from luxloop.host.data.inputs import content_key
from luxloop.spec.arrays import Labels

_BABBLE_SHARE = 0.1
_MIN_KEPT_IN_CLASS = 2


def labelled_features(
    source: Listing,
    test_source: Listing | None,
    noise: Noise | None,
    front_end: FrontEnd | None,
    denoise: bool | None,
) -> tuple[Dataset, Dataset | None]:
    """Compute the cochleagrams of the training part, and of the test part if there is one."""
    train = source.part(TRAIN)
    test = (test_source or source).part(TEST) if test_source or source.is_split else []
    notes = [*source.notes, *(test_source.notes if test_source else ())]
    # Chosen from the training data alone, so that nothing leaks from the test data.
    if front_end is None:
        front_end = FrontEnd.suited_to(_paths(train), denoise=denoise)
        if front_end.bandwidth != FrontEnd().bandwidth:
            notes.append(
                f"Only sound below {front_end.bandwidth:g} Hz is used, since the lowest sample "
                f"rate in the training data is {2 * front_end.bandwidth:g} Hz."
            )

    mixer = None
    if noise is not None:
        test_paths = {os.path.realpath(entry.path) for entry in test}
        candidates = source.babble or _paths(train)
        babble = [path for path in candidates if os.path.realpath(path) not in test_paths]
        if noise.path is None and not source.babble and not test:
            train, babble = _reserve_babble(train, noise.seed)
            notes.append(
                f"{len(babble)} recordings are set aside to make babble, and are neither trained "
                "nor tested on."
            )
        mixer = Mixer(noise, front_end, babble)

    parts: dict[str, Dataset] = {}
    broken: dict[Path, str] = {}
    for part, entries in ((TRAIN, train), (TEST, test)):
        try:
            if entries:
                parts[part] = _features(entries, front_end, notes, mixer, part)
        except BrokenRecordingsError as error:
            broken |= error.problems
    if broken:
        raise BrokenRecordingsError(broken)
    return parts[TRAIN], parts.get(TEST)


def tuning_features(
    source: Listing, noise: Noise | None, front_end: FrontEnd | None, denoise: bool | None
) -> Dataset:
    """Compute the cochleagrams of a tuning set, with its own draw of the noise."""
    front_end = front_end or FrontEnd.suited_to(_paths(source.entries), denoise=denoise)
    mixer = Mixer(noise, front_end, source.babble) if noise else None
    return _features(source.entries, front_end, source.notes, mixer, "tuning")


def input_features(source: Listing, front_end: FrontEnd | None, *, skip_broken: bool) -> Dataset:
    """Compute the cochleagrams of recordings to classify, with no added noise."""
    front_end = front_end or FrontEnd.suited_to(_paths(source.entries))
    try:
        return _features(source.entries, front_end, source.notes)
    except BrokenRecordingsError as error:
        readable = [entry for entry in source.entries if entry.path not in error.problems]
        if not (skip_broken and readable):
            raise
        problems = tuple(error.problems.values())
    return replace(_features(readable, front_end, source.notes + problems), broken=problems)


def noisy_features(
    front_end: FrontEnd, paths: list[Path], mixer: Mixer, part: str
) -> list[Cochleagram]:
    """Compute noisy cochleagrams. Each keeps its clean content key, for finding duplicates."""
    noisy = front_end.read(paths, noise=mixer.noise_for(part, paths))
    for each, clean in zip(noisy, front_end.read(paths), strict=True):
        each.original = content_key(clean)
    return noisy


def _features(
    entries: list[Entry],
    front_end: FrontEnd,
    notes: Sequence[str],
    mixer: Mixer | None = None,
    part: str = "",
) -> Dataset:
    """Build the data set of ``entries``. With a ``mixer``, ``part`` seeds the noise."""
    paths = _paths(entries)
    return Dataset(
        x=list(noisy_features(front_end, paths, mixer, part) if mixer else front_end.read(paths)),
        y=_array_if_complete([entry.label for entry in entries]),
        names=[str(path) for path in paths],
        speakers=_array_if_complete([entry.speaker for entry in entries]),
        folds=_array_if_complete([entry.fold for entry in entries]),
        notes=tuple(dict.fromkeys(notes)),
    )


def _paths(entries: list[Entry]) -> list[Path]:
    return [entry.path for entry in entries]


def _array_if_complete(values: Sequence[object]) -> Labels | None:
    return None if None in values else np.array(values)


def _reserve_babble(entries: list[Entry], seed: int) -> tuple[list[Entry], list[Path]]:
    """Split off a stratified sample for babble, leaving each class at least two recordings."""
    classes = defaultdict(list)
    for index in np.random.default_rng(seed).permutation(len(entries)):
        classes[entries[index].label].append(int(index))
    queue = [
        ((rank + 0.5) / len(members), index)
        for members in classes.values()
        for rank, index in enumerate(members[_MIN_KEPT_IN_CLASS:])
    ]
    queue.sort(key=lambda turn: turn[0])
    count = min(max(math.ceil(_BABBLE_SHARE * len(entries)), MIN_SOURCES), MAX_SOURCES)
    reserved = {index for _, index in queue[:count]}
    kept = [entry for index, entry in enumerate(entries) if index not in reserved]
    return kept, [entries[index].path for index in sorted(reserved)]
