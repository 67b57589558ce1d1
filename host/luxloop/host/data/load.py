"""From the name that a user gives to the data behind it."""

from luxloop.host.data.dataset import Dataset
from luxloop.host.data.vowels import load_vowels
from luxloop.spec.errors import InputError


def load_dataset(source: str) -> tuple[Dataset, Dataset | None]:
    """Return the training and test parts of a built-in data set."""
    if source != "vowels":
        raise InputError(f"{source}: not a built-in data set (vowels)")
    return load_vowels()
