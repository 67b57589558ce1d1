"""The built-in sets that are cut from the Free Spoken Digit Dataset."""

from dataclasses import dataclass
from itertools import product
from pathlib import Path

from luxloop.host.data.audio.listing import TEST, TRAIN, Entry, Listing

_SPEAKERS = ("george", "jackson", "lucas", "nicolas", "theo", "yweweler")
_TAKES = range(50)
_OFFICIAL_TEST_TAKES = range(5)
_SUBSET_TAKES = range(10)
_TUNING_TAKES = range(10, 20)
_BABBLE_TAKES = range(20, 50)


@dataclass(frozen=True)
class _Subset:
    speakers: tuple[str, ...]
    folds: int


SUBSETS = {
    "digits-500": _Subset(("george", "jackson", "lucas", "nicolas", "theo"), folds=10),
    "digits-200": _Subset(("jackson", "nicolas"), folds=5),
}
NAMES = ("digits", *SUBSETS)


def list_digits(name: str, folder: Path) -> Listing:
    """The recordings of a built-in set, by digit, speaker and take."""
    if name in SUBSETS:
        return _list_subset(SUBSETS[name], folder, _SUBSET_TAKES)
    return Listing(
        [
            Entry(path, digit, speaker, part=TEST if take in _OFFICIAL_TEST_TAKES else TRAIN)
            for path, digit, speaker, take in _recordings(folder, _SPEAKERS, _TAKES)
        ]
    )


def list_tuning_digits(name: str, folder: Path) -> Listing:
    """A set of the same shape as the subset ``name``, which shares no recording with it."""
    return _list_subset(SUBSETS[name], folder, _TUNING_TAKES)


def _list_subset(subset: _Subset, folder: Path, takes: range) -> Listing:
    entries = [
        Entry(path, digit, speaker, fold=takes.index(take) * subset.folds // len(takes))
        for path, digit, speaker, take in _recordings(folder, subset.speakers, takes)
    ]
    babble = tuple(path for path, *_ in _recordings(folder, _SPEAKERS, _BABBLE_TAKES))
    return Listing(entries, babble=babble)


def _recordings(
    folder: Path, speakers: tuple[str, ...], takes: range
) -> list[tuple[Path, str, str, int]]:
    return [
        (folder / f"{digit}_{speaker}_{take}.wav", digit, speaker, take)
        for digit, speaker, take in product("0123456789", speakers, takes)
    ]
