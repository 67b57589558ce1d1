"""Matching of labels that are spelled differently but name the same class."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from unicodedata import normalize

import numpy as np

from luxloop.host.data.dataset import Dataset
from luxloop.host.data.inputs import is_by_frame, label_array
from luxloop.host.data.wording import abridge
from luxloop.spec.arrays import Labels
from luxloop.spec.errors import InputError


def meaning(label: object) -> str | float:
    """Return a label's canonical form: ``Yes`` becomes ``yes``, and ``07`` becomes ``7.0``."""
    text = normalize("NFKC", str(label))
    if text.removeprefix("-").replace(".", "", 1).isdecimal():
        return float(text)
    return re.sub(r"(?<=\w)\.$", "", " ".join(text.casefold().split()))


def require_consistent_spelling(
    role: str, texts: Sequence[str | None], place: Callable[[int], str]
) -> None:
    """Raise `InputError` for two spellings of one name, such as ``Yes`` and ``yes``.

    ``place`` gives the location of an index, for the message.
    """
    firsts: dict[str | float, int] = {}
    for index, text in enumerate(texts):
        if text is not None and texts[first := firsts.setdefault(meaning(text), index)] != text:
            here, there = place(index), place(first)
            there = there.removeprefix(here.rpartition(", ")[0] + ", ")
            raise InputError(
                f"{here}: the {role} {str(text)!r} is {str(texts[first])!r} in "
                f"{there}; spell them alike, or give them names that differ by more"
            )


def require_distinct_classes(classes: Labels) -> None:
    """Apply `require_consistent_spelling` to classes that were given in Python."""
    texts = [each for each in classes.tolist() if isinstance(each, str)]
    require_consistent_spelling("label", texts, lambda _: "y")


def respell_labels(classes: Labels, y: object) -> Labels:
    """Return the labels ``y``, with each text respelled as the matching one of ``classes``."""
    labels = label_array(y)
    if is_by_frame(labels):
        return np.fromiter((respell_labels(classes, each) for each in labels), object, len(labels))
    known = sorted({each for each in classes.tolist() if isinstance(each, str)})
    texts = list({each for each in labels.tolist() if isinstance(each, str)})
    if texts == (spellings := match_class_names(known, texts)):
        return labels
    spelled = dict(zip(texts, spellings, strict=True))
    return label_array([spelled.get(each, each) for each in labels.tolist()])


def match_class_names(classes: Iterable[object], labels: Iterable[object]) -> list[str]:
    """Return ``labels`` as text, each respelled as the matching one of ``classes``."""
    names = [str(each) for each in classes]
    spelled = {meaning(name): name for name in names}
    return [
        text if text in names else spelled.get(meaning(text), text) for text in map(str, labels)
    ]


def match_labels(train: Dataset, test: Dataset) -> tuple[Dataset, Dataset]:
    """Give the labels of both parts one type, so that 1 from one file equals "1" from another."""
    assert train.y is not None and test.y is not None
    train_y, test_y = train.y, test.y
    by_frame = {is_by_frame(labels) for labels in (train_y, test_y)}
    if len(by_frame) > 1:
        raise InputError("one of the training and test data labels each frame, and one does not")
    if True in by_frame:
        return train, test
    if (train_y.dtype.kind in "biuf") != (test_y.dtype.kind in "biuf"):
        train_y, test_y = _as_text(train_y), _as_text(test_y)
    if train_y.dtype.kind == "U":
        test_y = np.array(match_class_names(np.unique(train_y), test_y))
    notes = [*train.notes, *test.notes]
    unseen = np.setdiff1d(test_y, train_y)
    if len(unseen) == len(np.unique(test_y)):
        raise InputError(
            f"the test labels ({abridge(unseen)}) have none in common with the training labels "
            f"({abridge(np.unique(train_y))}); name the classes alike in both"
        )
    if len(unseen):
        notes.append(
            f"Test labels that training lacks, and that count as errors: {abridge(unseen)}."
        )
    shared = tuple(dict.fromkeys(notes))
    return replace(train, y=train_y, notes=shared), replace(test, y=test_y, notes=shared)


def _as_text(labels: Labels) -> Labels:
    """Convert labels to text, writing whole floats as integers."""
    whole = labels.dtype.kind == "f" and (labels == labels.round()).all()
    return (labels.astype(np.int64) if whole else labels).astype(str)
