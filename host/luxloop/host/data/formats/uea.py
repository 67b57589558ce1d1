"""The `.ts` format of the UEA and UCR archives."""

from collections.abc import Iterator
from pathlib import Path
from unicodedata import normalize

import numpy as np

from luxloop.host.data.dataset import Dataset
from luxloop.host.data.formats.pieces import DataPart
from luxloop.host.data.labels import meaning
from luxloop.host.data.wording import abridge
from luxloop.spec.arrays import Floats
from luxloop.spec.errors import InputError
from luxloop.tables.cells import parse_numbers
from luxloop.tables.text import open_text

_Tags = dict[str, list[str]]


def read_ts(path: Path, need_labels: bool) -> list[DataPart]:
    """Read one sequence from each line: channels, then the label, with colons between."""
    x, labels, names = [], [], []
    padded = 0
    with open_text(path) as file:
        lines = (
            (f"{path}, line {number}", text)
            for number, text in enumerate(map(str.strip, file), 1)
            if text and text[0] not in "#%"
        )
        tags = _read_header(path, lines)
        has_labels = _bool_tag(path, tags, "classlabel")
        has_targets = _bool_tag(path, tags, "targetlabel")
        if _bool_tag(path, tags, "timestamps"):
            raise InputError(
                f"{path}: has time stamps; resample it evenly and save it with @timeStamps false"
            )
        if need_labels and not has_labels:
            found = "regression targets" if has_targets else "no labels"
            raise InputError(f"{path}: has {found}; training needs '@classLabel true'")
        is_equal = _bool_tag(path, tags, "equallength")
        length = _int_tag(path, tags, "serieslength") if is_equal else None
        channels = 1 if _bool_tag(path, tags, "univariate") else _int_tag(path, tags, "dimensions")
        for place, text in lines:
            fields = text.split(":")
            last = fields.pop().strip() if has_labels or has_targets else ""
            if not fields or len(fields) != (channels or len(fields)):
                raise InputError(
                    f"{place}: {len(fields)} channels, where {channels or 'at least 1'} should be; "
                    "is the line cut short, or its label missing?"
                )
            if has_labels:
                labels.append(_validate_label(last, tags["classlabel"][1:], place))
            sequence, written = _read_sequence(fields, place)
            if written != (length or written):
                raise InputError(f"{place}: {written} frames, but the header promises {length}")
            padded += written > len(sequence)
            x.append(sequence)
            names.append(f"{path}, sequence {len(x)}")
    if not x:
        raise InputError(f"{path}: no sequences after @data")
    notes = (f"{path}: took missing values at the end of {padded} sequences for padding",)
    y = np.array(labels) if has_labels else None
    return [DataPart(path, Dataset(x, y, names, notes=notes if padded else ()))]


def _read_header(path: Path, lines: Iterator[tuple[str, str]]) -> _Tags:
    """Consume the lines up to ``@data``, and return each tag's words."""
    tags: _Tags = {}
    for place, text in lines:
        if not text.startswith("@"):
            raise InputError(
                f"{place}: {text[:40]!r} comes before @data, but is neither a tag such as "
                "@classLabel nor a # comment"
            )
        tag, *words = text.split()
        if tag.casefold() != "@data":
            tags[tag[1:].casefold()] = words
        elif words:
            raise InputError(f"{place}: start the sequences on the line after @data")
        elif "classlabel" not in tags and "targetlabel" not in tags:
            raise InputError(f"{place}: no '@classLabel true' or '@classLabel false' before @data")
        else:
            return tags
    raise InputError(f"{path}: no @data line; the file is cut short or not in the UEA format")


def _bool_tag(path: Path, tags: _Tags, tag: str) -> bool:
    word = "".join(tags.get(tag, ["false"])[:1])
    if word.casefold() not in ("true", "false"):
        raise InputError(f"{path}: @{tag} is {word!r}; write true or false")
    return word.casefold() == "true"


def _int_tag(path: Path, tags: _Tags, tag: str) -> int | None:
    if tag not in tags:
        return None
    text = " ".join(tags[tag])
    if not text.isdecimal():
        raise InputError(f"{path}: @{tag} is {text!r}; write a whole number")
    return int(text)


def _validate_label(label: str, declared: list[str], place: str) -> str:
    """Check that the header declares a label, and return it Unicode-normalised."""
    # The archives' own tools ignore case here, so published files rely on that.
    if meaning(label) not in map(meaning, declared):
        raise InputError(
            f"{place}: the label {label[:40]!r} is not among those after '@classLabel true' "
            f"({abridge(declared) or 'none'}); add it there, unless the line is cut short"
        )
    return normalize("NFC", label)


def _read_sequence(fields: list[str], place: str) -> tuple[Floats, int]:
    """Parse one line's channels. Return its frames, and their number before removing padding."""
    channels = [field.split(",") for field in fields]
    written = len(channels[0])
    for index, words in enumerate(channels):
        if len(words) != written:
            raise InputError(
                f"{place}: channel {index + 1} has {len(words)} values, but channel 1 has {written}"
            )
    frames = list(zip(*channels, strict=True))
    while len(frames) > 1 and all(word.strip().casefold() in ("?", "nan") for word in frames[-1]):
        frames.pop()
    width = len(channels)
    numbers = parse_numbers(
        [word for frame in frames for word in frame],
        lambda index: f"{place}, channel {index % width + 1}, frame {index // width + 1}",
    )
    return np.array(numbers).reshape(-1, width), written
