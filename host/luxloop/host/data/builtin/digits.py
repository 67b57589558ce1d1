"""The built-in subsets of the Free Spoken Digit Dataset."""

from itertools import product
from pathlib import Path

from luxloop.host.data.audio.listing import TEST, TRAIN, Entry, Listing

_DIGITS = "0123456789"
_SPEAKERS = ("george", "jackson", "lucas", "nicolas", "theo", "yweweler")
_TAKES = range(50)
_OFFICIAL_TEST_TAKES = range(5)
_SUBSET_TAKES = range(10)
_TUNING_TAKES = range(10, 20)
_BABBLE_TAKES = range(20, 50)

# The speakers of each subset, and its number of cross-validation folds.
SUBSETS = {
    "digits-500": (("george", "jackson", "lucas", "nicolas", "theo"), 10),
    "digits-200": (("jackson", "nicolas"), 5),
}
NAMES = ("digits", *SUBSETS)


def list_digits(name: str, folder: Path, *, tuning: bool = False) -> Listing:
    """List the recordings of a built-in set, in order of digit, speaker and take.

    With ``tuning``, list a set of the same shape as a subset, which shares no recording with it.
    """

    def path(digit: str, speaker: str, take: int) -> Path:
        return folder / f"{digit}_{speaker}_{take}.wav"

    entries = []
    if name not in SUBSETS:
        for digit, speaker, take in product(_DIGITS, _SPEAKERS, _TAKES):
            part = TEST if take in _OFFICIAL_TEST_TAKES else TRAIN
            entries.append(Entry(path(digit, speaker, take), digit, speaker, part))
        return Listing(entries)
    speakers, folds = SUBSETS[name]
    takes = _TUNING_TAKES if tuning else _SUBSET_TAKES
    for digit, speaker, take in product(_DIGITS, speakers, takes):
        fold = takes.index(take) * folds // len(takes)
        entries.append(Entry(path(digit, speaker, take), digit, speaker, fold=fold))
    babble = tuple(path(*each) for each in product(_DIGITS, _SPEAKERS, _BABBLE_TAKES))
    return Listing(entries, babble=babble)
