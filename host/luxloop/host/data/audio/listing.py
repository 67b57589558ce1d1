"""Recordings that have been found and labelled, but not yet read."""

import unicodedata
from dataclasses import dataclass
from pathlib import Path

from luxloop.host.data.formats.pieces import PART_WORDS

TRAIN, TEST, VALIDATION = "train", "test", "validation"

# What people call the parts of a split, in folder names and in manifests.
PART_NAMES = {**PART_WORDS, **dict.fromkeys(["val", "valid", "validation", "dev"], VALIDATION)}


@dataclass(frozen=True, slots=True)
class Entry:
    """One recording's path and metadata."""

    path: Path
    label: str | None = None
    speaker: str | None = None
    part: str | None = None
    fold: int | None = None

    def __post_init__(self) -> None:
        # macOS spells accents in file names as separate characters, and keyboards do not.
        for name in ("label", "speaker"):
            if text := getattr(self, name):
                object.__setattr__(self, name, unicodedata.normalize("NFC", text))


@dataclass(frozen=True)
class Listing:
    """The recordings of one source. Either all of them have a part, or none has.

    Attributes
    ----------
    babble : recordings outside ``entries`` that the source keeps for making babble.
    """

    entries: list[Entry]
    notes: tuple[str, ...] = ()
    babble: tuple[Path, ...] = ()

    @property
    def is_split(self) -> bool:
        return self.entries[0].part is not None

    def part(self, name: str) -> list[Entry]:
        """Return the entries of one part, or all of them if there is no split."""
        return [entry for entry in self.entries if entry.part in (name, None)]
