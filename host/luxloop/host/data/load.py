"""From the name that a user gives to the data behind it.

The audio modules are imported only when there is audio, since numba, libsndfile and pooch take
longer to load than most other data does.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from luxloop.host.data.audio.listing import TEST, Listing
from luxloop.host.data.builtin import digits
from luxloop.host.data.builtin.vowels import load_vowels
from luxloop.host.data.builtin.waveforms import load_waveforms
from luxloop.host.data.dataset import Dataset
from luxloop.host.data.formats.read import read_sequences
from luxloop.host.data.formats.sources import recognises
from luxloop.host.data.labels import match_labels
from luxloop.host.data.wording import warn_of
from luxloop.host.defaults import TASKS
from luxloop.spec.errors import InputError
from luxloop.tables.table import Dialect

if TYPE_CHECKING:
    from luxloop.host.audio.augmentation.noise import Noise
    from luxloop.host.audio.front_end import FrontEnd

BUILT_IN = ("vowels", *digits.NAMES, "waveform")

DataSource = str | os.PathLike[str]


def load_dataset(
    source: DataSource,
    *,
    test: DataSource | None = None,
    noise: Noise | None = None,
    front_end: FrontEnd | None = None,
    denoise: bool | None = None,
    inputs: Sequence[str] | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    sheet: str | None = None,
) -> tuple[Dataset, Dataset | None]:
    """Labelled data: the training part, and the test part or None if there is no split.

    Parameters
    ----------
    source : a built-in name, a file or a folder.
    test : where the test part comes from. Of sources that have their own split, ``source`` gives
        its training part and ``test`` its test part.
    noise : added to both parts; for recordings only.
    front_end : for recordings; by default `FrontEnd.suited_to` the training part.
    denoise : whether that front end suppresses noise; by default, unless the sounds are steady.
    inputs : the columns of a long table that are its channels; by default all that can be.
    decimal : a table's decimal mark, ``"."`` or ``","``, where its numbers leave that in doubt.
    date_order : ``"dmy"``, ``"mdy"`` or ``"ymd"``, where its dates do.
    sheet : the sheet of a workbook that has several.

    The notes on a user's own data are issued as a `DataWarning` each, and kept in ``notes``.
    """
    dialect, inputs = (
        Dialect(decimal, date_order, sheet),
        [inputs] if isinstance(inputs, str) else inputs,
    )
    train_at = _locate(source)
    test_at = None if test is None else _locate(test)
    is_audio = _is_audio(train_at, dialect)
    if test_at is not None and _is_audio(test_at, dialect) != is_audio:
        audio, other = (train_at, test_at) if is_audio else (test_at, train_at)
        raise InputError(
            f"{audio} is audio and {other} is not; training and test data must be of one kind"
        )
    if is_audio:
        from luxloop.host.data.audio.speech import labelled_features

        test_listing = None if test_at is None else _list_labelled(test_at, dialect)
        train_part, test_part = labelled_features(
            _list_labelled(train_at, dialect), test_listing, noise, front_end, denoise
        )
    else:
        if noise is not None:
            raise InputError(
                f"{train_at}: noise can be added only to recordings; this is not audio"
            )
        train_part, test_part = _read_sequences(train_at, dialect, inputs or (), need_labels=True)
        if test_at is not None:
            whole, own_test_part = _read_sequences(test_at, dialect, inputs or (), need_labels=True)
            test_part = whole if own_test_part is None else own_test_part
            test_part.check_channels(train_part.channels, source=test_at, of=train_at)
    if absent := [name for name in inputs or () if name.casefold() not in train_part.channels]:
        raise InputError(f"{train_at}: no column is named {absent[0]!r}, to take as an input")
    if test_part is not None:
        train_part, test_part = match_labels(train_part, test_part)
    namesake = _namesake(train_at)
    is_own = isinstance(train_at, Path) or isinstance(test_at, Path)
    warn_of(train_part.notes * is_own + namesake)
    return replace(train_part, notes=train_part.notes + namesake), test_part


def load_inputs(
    source: DataSource,
    *,
    front_end: FrontEnd | None = None,
    channels: Sequence[str] = (),
    skip_broken: bool = False,
    decimal: str | None = None,
    date_order: str | None = None,
    sheet: str | None = None,
) -> Dataset:
    """Sequences to classify, with labels only if all have one.

    That is the test part of a built-in set with a split, and everything in any other source.
    Pass the ``front_end`` and the ``channels`` of the model that is to classify them. With
    ``skip_broken``, recordings that cannot be read are left out and listed in ``broken``, unless
    that leaves none. The other arguments are those of `load_dataset`.
    """
    at, dialect = _locate(source), Dialect(decimal, date_order, sheet)
    if _is_audio(at, dialect):
        from luxloop.host.data.audio.recordings import list_all
        from luxloop.host.data.audio.speech import input_features

        listing = list_all(at, dialect) if isinstance(at, Path) else _list_labelled(at, dialect)
        entries = listing.entries if isinstance(at, Path) else listing.part(TEST)
        inputs = input_features(entries, listing.notes, front_end, skip_broken=skip_broken)
    else:
        inputs, test_part = _read_sequences(at, dialect, channels, need_labels=False)
        if test_part is not None:
            inputs = inputs.joined(test_part) if isinstance(at, Path) else test_part
    warn_of(inputs.notes * isinstance(at, Path) + _namesake(at))
    return replace(inputs, notes=inputs.notes + _namesake(at))


def load_tuning_set(
    name: DataSource,
    *,
    noise: Noise | None = None,
    front_end: FrontEnd | None = None,
    denoise: bool | None = None,
) -> Dataset | None:
    """The recordings that ``digits-500`` or ``digits-200`` keeps apart for searches, else None."""
    built_in = _built_in_name(name)
    if built_in is None or built_in not in digits.SUBSETS:
        return None
    from luxloop.host.data.audio.speech import tuning_features
    from luxloop.host.data.fsdd import fsdd_folder

    return tuning_features(
        digits.list_tuning_digits(built_in, fsdd_folder()), noise, front_end, denoise
    )


def _built_in_name(source: DataSource) -> str | None:
    # `Path("./digits")` forgets its dot, so a path that exists is always taken for a path.
    is_path = not isinstance(source, str) and os.path.lexists(source)
    return os.fspath(source) if os.fspath(source) in BUILT_IN and not is_path else None


def _locate(source: DataSource) -> str | Path:
    """A built-in name, or a path that exists."""
    if name := _built_in_name(source):
        return name
    if not os.path.lexists(source):
        if os.fspath(source) in TASKS:
            raise InputError(
                f"{os.fspath(source)} is a series, not labelled sequences: load it as one"
            )
        raise InputError(
            f"{os.fspath(source) or repr('')}: no such file or folder, and not a built-in data set "
            f"({', '.join([*BUILT_IN, *TASKS])})"
        )
    return Path(source)


def _is_audio(at: str | Path, dialect: Dialect) -> bool:
    if isinstance(at, Path):
        return not recognises(at, dialect)
    return at in digits.NAMES


def _list_labelled(at: str | Path, dialect: Dialect) -> Listing:
    if isinstance(at, Path):
        from luxloop.host.data.audio.recordings import list_labelled

        return list_labelled(at, dialect)
    from luxloop.host.data.fsdd import fsdd_folder

    return digits.list_digits(at, fsdd_folder())


def _read_sequences(
    at: str | Path, dialect: Dialect, inputs: Sequence[str], *, need_labels: bool
) -> tuple[Dataset, Dataset | None]:
    if isinstance(at, Path):
        return read_sequences(at, need_labels=need_labels, dialect=dialect, inputs=inputs)
    return load_waveforms() if at == "waveform" else load_vowels()


def _namesake(at: str | Path) -> tuple[str, ...]:
    if isinstance(at, Path) or not os.path.lexists(at):
        return ()
    return (f"{at} is the built-in data set; write ./{at} for the one in the current folder.",)
