"""What each column of a long-format table is for."""

import re
from dataclasses import dataclass

from luxloop.host.data.formats.folders import natural_order
from luxloop.host.data.formats.numerals import MISSING
from luxloop.host.data.formats.table import Table
from luxloop.host.data.wording import abridge
from luxloop.spec.errors import InputError

_ID = r"( ?(id|no|nr|num|number|index|idx|name))?"
_UNIT = r"( (s|ms|us|ns|secs?|seconds))?"
# For each role, patterns from the most to the least certain. A column that matches one is never a
# channel, even if another column takes the role: a second copy of the label would leak it.
_ROLES = {
    "sequence": ["sequence", f"(sequence|seq|series|utterance){_ID}", "id"],
    "label": ["label", f"(labels?|class|target){_ID}"],
    "speaker": ["speaker", f"(speaker|subject){_ID}"],
    "split": ["split"],
    "order": [f"frame{_ID}", f"(time ?)?step{_ID}", f"time( ?stamp)?{_ID}{_UNIT}", f"t{_UNIT}"],
    "unused": [r"unnamed \d+( \d+)?|index|fold|path|file ?(name)?"],
}
# Loose, so that a channel of "$5" or "#DIV/0!" is refused and not passed over as text.
_MEANT_AS_NUMBER = re.compile(r"\W*(\d|inf(inity)?$)|#", re.I)


@dataclass(frozen=True)
class Columns:
    """Indices into a table's header. ``channels`` is in the natural order of their names."""

    sequence: int
    label: int | None
    speaker: int | None
    split: int | None
    order: int | None
    channels: list[int]
    unused: list[int]


def has_sequence_column(table: Table) -> bool:
    """Whether the table could be in long format."""
    return bool(matching(table, "sequence"))


def find_columns(table: Table) -> Columns:
    """Assign the columns by name. Any other that has a name and is not text is a channel."""
    place = f"{table.path}, line {table.header_line}"
    matches = {role: matching(table, role) for role in _ROLES}
    if not matches["sequence"]:
        raise InputError(
            f"{place}: no column is named 'sequence' (found {abridge(map(repr, table.header))}); "
            "a table of frames needs the header sequence, label, then its channels, and a list "
            "of recordings needs a 'path' column that names audio files; `luxloop train` takes "
            "one long series with --target or --horizon"
        )
    for name in filter(None, table.header):
        table.column(name.casefold())  # refuses a name that appears twice
    matched = {index for indices in matches.values() for index in indices}
    others = {index for index, name in enumerate(table.header) if name} - matched
    text = text_columns(table, others)
    channels = list(others - text)
    if not channels:
        raise InputError(f"{place}: no channel: no column of numbers among {abridge(table.header)}")
    label, speaker, split, order = (
        next(iter(matches[role]), None) for role in ("label", "speaker", "split", "order")
    )
    sequence = matches["sequence"][0]
    # Sorted, so that files which are read at different times agree whatever their column order.
    channels.sort(key=lambda index: natural_order(table.header[index]))
    unused = sorted((matched | text) - {sequence, label, speaker, split, order})
    return Columns(sequence, label, speaker, split, order, channels, unused)


def plain_name(name: str) -> str:
    """A column name in lower case, with no unit in brackets and spaces for punctuation."""
    return re.sub(r"[\W_]+", " ", re.sub(r"[(\[].*", "", name.casefold())).strip()


def text_columns(table: Table, candidates: set[int]) -> set[int]:
    """Those that hold words, such as remarks, and never a number."""
    has_words: set[int] = set()
    for _, cells in table.rows():
        candidates = {index for index in candidates if not _MEANT_AS_NUMBER.match(cells[index])}
        if not candidates:
            break
        has_words.update(index for index in candidates if cells[index].casefold() not in MISSING)
    return candidates & has_words


def matching(table: Table, role: str) -> list[int]:
    """The columns whose names suit ``role``, from the most to the least certain."""
    names = list(map(plain_name, table.header))
    return [
        index
        for pattern in _ROLES[role]
        for index, name in enumerate(names)
        if re.fullmatch(pattern, name)
    ]
