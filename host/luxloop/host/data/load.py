"""From the name that a user gives to the data behind it.

The audio modules are imported only when there is audio, since numba, libsndfile and pooch take
longer to load than most other data does.
"""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from luxloop.host.data import digits, formats
from luxloop.host.data.dataset import Dataset
from luxloop.host.data.labels import match_labels
from luxloop.host.data.listing import TEST, Listing
from luxloop.host.data.manifest import is_manifest
from luxloop.host.data.vowels import load_vowels
from luxloop.host.data.waveforms import load_waveforms
from luxloop.host.defaults import TASKS
from luxloop.spec.errors import InputError

if TYPE_CHECKING:
    from luxloop.host.audio.front_end import FrontEnd
    from luxloop.host.audio.noise import Noise

BUILT_IN = ("vowels", *digits.NAMES, "waveform")

Source = str | os.PathLike[str]


def load_dataset(
    source: Source,
    *,
    test: Source | None = None,
    noise: Noise | None = None,
    front_end: FrontEnd | None = None,
) -> tuple[Dataset, Dataset | None]:
    """Labelled data: the training part, and the test part or None if there is no split.

    Parameters
    ----------
    source : a built-in name, a file or a folder.
    test : where the test part comes from. Of sources that have their own split, ``source`` gives
        its training part and ``test`` its test part.
    noise : added to both parts; for recordings only.
    front_end : for recordings; by default `FrontEnd.suited_to` the training part.
    """
    train_at = _locate(source)
    test_at = None if test is None else _locate(test)
    is_audio = _is_audio(train_at)
    if test_at is not None and _is_audio(test_at) != is_audio:
        audio, other = (train_at, test_at) if is_audio else (test_at, train_at)
        raise InputError(
            f"{audio} is audio and {other} is not; training and test data must be of one kind"
        )
    if is_audio:
        from luxloop.host.data.speech import hear_labelled

        test_listing = None if test_at is None else _list_labelled(test_at)
        train_part, test_part = hear_labelled(
            _list_labelled(train_at), test_listing, noise, front_end
        )
    else:
        if noise is not None:
            raise InputError(
                f"{train_at}: noise can be added only to recordings; this is not audio"
            )
        train_part, test_part = _read_sequences(train_at, need_labels=True)
        if test_at is not None:
            whole, own_test_part = _read_sequences(test_at, need_labels=True)
            test_part = whole if own_test_part is None else own_test_part
            test_part.check_channels(train_part.channels, source=test_at, of=train_at)
        if test_part is not None:
            train_part = _noting_overlap(train_part, test_part)
    if test_part is not None:
        train_part, test_part = match_labels(train_part, test_part)
    return _noting_namesake(train_part, train_at), test_part


def load_inputs(source: Source, *, front_end: FrontEnd | None = None) -> Dataset:
    """Sequences to classify, with labels only if all have one.

    That is the test part of a built-in set with a split, and everything in any other source.
    Pass the ``front_end`` of the model that is to classify them.
    """
    at = _locate(source)
    if _is_audio(at):
        from luxloop.host.data.recordings import list_all
        from luxloop.host.data.speech import hear_inputs

        listing = list_all(at) if isinstance(at, Path) else _list_labelled(at)
        entries = listing.entries if isinstance(at, Path) else listing.part(TEST)
        inputs = hear_inputs(entries, listing.notes, front_end)
    else:
        inputs, test_part = _read_sequences(at, need_labels=False)
        if test_part is not None:
            inputs = inputs.joined(test_part) if isinstance(at, Path) else test_part
    return _noting_namesake(inputs, at)


def load_tuning_set(
    name: Source, *, noise: Noise | None = None, front_end: FrontEnd | None = None
) -> Dataset | None:
    """The recordings that ``digits-500`` or ``digits-200`` keeps apart for searches, else None."""
    built_in = _built_in_name(name)
    if built_in is None or built_in not in digits.SUBSETS:
        return None
    from luxloop.host.data.fsdd import fsdd_folder
    from luxloop.host.data.speech import hear_tuning_set

    return hear_tuning_set(digits.list_tuning_digits(built_in, fsdd_folder()), noise, front_end)


def _built_in_name(source: Source) -> str | None:
    # `Path("./digits")` forgets its dot, so a path that exists is always taken for a path.
    is_path = not isinstance(source, str) and os.path.lexists(source)
    return os.fspath(source) if os.fspath(source) in BUILT_IN and not is_path else None


def _locate(source: Source) -> str | Path:
    """A built-in name, or a path that exists."""
    if name := _built_in_name(source):
        return name
    if not os.path.lexists(source):
        if os.fspath(source) in TASKS:
            raise InputError(
                f"{os.fspath(source)} is a series, and this needs labelled sequences: give it to "
                "`luxloop train`, or tune a ReservoirRegressor with scikit-learn's GridSearchCV"
            )
        raise InputError(
            f"{os.fspath(source) or repr('')}: no such file or folder, and not a built-in data set "
            f"({', '.join([*BUILT_IN, *TASKS])})"
        )
    return Path(source)


def _is_audio(at: str | Path) -> bool:
    if isinstance(at, Path):
        return not formats.recognises(at) or is_manifest(at)
    return at in digits.NAMES


def _list_labelled(at: str | Path) -> Listing:
    if isinstance(at, Path):
        from luxloop.host.data.recordings import list_labelled

        return list_labelled(at)
    from luxloop.host.data.fsdd import fsdd_folder

    return digits.list_digits(at, fsdd_folder())


def _read_sequences(at: str | Path, *, need_labels: bool) -> tuple[Dataset, Dataset | None]:
    if isinstance(at, Path):
        return formats.read_sequences(at, need_labels=need_labels)
    return load_waveforms() if at == "waveform" else load_vowels()


def _noting_namesake(data: Dataset, at: str | Path) -> Dataset:
    if isinstance(at, Path) or not os.path.lexists(at):
        return data
    note = f"{at} is the built-in data set; write ./{at} for the one in the current folder."
    return replace(data, notes=(*data.notes, note))


def _noting_overlap(train: Dataset, test: Dataset) -> Dataset:
    trained_on = {hash(frames.tobytes()) for frames in train.x}
    if repeated := sum(hash(frames.tobytes()) in trained_on for frames in test.x):
        note = f"{repeated} test sequences are also trained on, so the error is too low."
        return replace(train, notes=(*train.notes, note))
    return train
