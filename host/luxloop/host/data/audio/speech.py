"""From listed recordings to data sets of cochleagrams, with noise if it is asked for."""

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
    """The training part, and the test part if there is one."""
    train = source.part(TRAIN)
    test = (test_source or source).part(TEST) if test_source or source.is_split else []
    notes = [*source.notes, *(test_source.notes if test_source else ())]
    # From training data alone, like every other choice.
    if front_end is None:
        front_end = FrontEnd.suited_to(_paths(train), denoise=denoise)
        if front_end.bandwidth != FrontEnd().bandwidth:
            notes.append(
                f"Only sound below {front_end.bandwidth:g} Hz is used, since the lowest sample "
                f"rate in the training data is {2 * front_end.bandwidth:g} Hz."
            )

    under_test = {os.path.realpath(entry.path) for entry in test}
    mixer = None
    if noise is not None:
        babble = _outside(under_test, source.babble or _paths(train))
        if noise.path is None and not source.babble and not test:
            train, babble = _set_babble_aside(train, noise.seed)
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
    """Like a training part, but with noise of its own."""
    front_end = front_end or FrontEnd.suited_to(_paths(source.entries), denoise=denoise)
    mixer = Mixer(noise, front_end, source.babble) if noise else None
    return _features(source.entries, front_end, source.notes, mixer, "tuning")


def input_features(
    entries: list[Entry], notes: Sequence[str], front_end: FrontEnd | None, *, skip_broken: bool
) -> Dataset:
    """Recordings as they are, with no noise."""
    front_end = front_end or FrontEnd.suited_to(_paths(entries))
    try:
        return _features(entries, front_end, notes)
    except BrokenRecordingsError as error:
        whole = [entry for entry in entries if entry.path not in error.problems]
        if not (skip_broken and whole):
            raise
        problems = tuple(error.problems.values())
    return replace(_features(whole, front_end, [*notes, *problems]), broken=problems)


def with_noise(
    front_end: FrontEnd, paths: list[Path], mixer: Mixer, part: str
) -> list[Cochleagram]:
    """Copies of a recording get noise of their own, so each remembers what it was without."""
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
    paths = _paths(entries)
    return Dataset(
        x=list(with_noise(front_end, paths, mixer, part) if mixer else front_end.read(paths)),
        y=_if_complete([entry.label for entry in entries]),
        names=[str(path) for path in paths],
        speakers=_if_complete([entry.speaker for entry in entries]),
        folds=_if_complete([entry.fold for entry in entries]),
        notes=tuple(dict.fromkeys(notes)),
    )


def _paths(entries: list[Entry]) -> list[Path]:
    return [entry.path for entry in entries]


def _outside(real_paths: set[str], paths: Sequence[Path]) -> list[Path]:
    return [path for path in paths if os.path.realpath(path) not in real_paths]


def _if_complete(values: Sequence[object]) -> Labels | None:
    return None if None in values else np.array(values)


def _set_babble_aside(entries: list[Entry], seed: int) -> tuple[list[Entry], list[Path]]:
    """Take from each class in proportion to its size, but never its last recordings."""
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
    aside = {index for _, index in queue[:count]}
    kept = [entry for index, entry in enumerate(entries) if index not in aside]
    return kept, [entries[index].path for index in sorted(aside)]
