"""Japanese Vowels, which ships in the package. `japanese_vowels.md` has its credit and layout."""

from importlib.resources import files

import numpy as np

from luxloop.host.data.dataset import Dataset


def load_vowels() -> tuple[Dataset, Dataset]:
    """Return the 270 training and 370 test sequences, labelled by speaker from 1 to 9."""
    return _load_part("train"), _load_part("test")


def _load_part(part: str) -> Dataset:
    resource = files("luxloop.host.data.builtin") / "japanese_vowels.npz"
    with resource.open("rb") as file, np.load(file, allow_pickle=False) as stored:
        millionths, lengths = stored[f"{part}_millionths"], stored[f"{part}_lengths"]
        labels = stored[f"{part}_labels"].astype(np.int64)
    return Dataset(
        x=np.split(millionths / 1e6, np.cumsum(lengths)[:-1]),
        y=labels,
        names=[f"vowels {part} {index}" for index in range(len(labels))],
    )
