"""Reading of a file or folder of sequences, in whichever format it has."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from luxloop.host.data.dataset import Dataset
from luxloop.host.data.formats.layouts import read_array_file
from luxloop.host.data.formats.long_table import read_long_table
from luxloop.host.data.formats.pieces import DataPart, Part, assemble
from luxloop.host.data.formats.sources import choose_files, detect_format
from luxloop.host.data.formats.uci_vowels import read_uci_vowels
from luxloop.host.data.formats.uea import read_ts
from luxloop.spec.errors import InputError
from luxloop.support.progress import track
from luxloop.tables.table import AUTO_DIALECT, Dialect


def read_sequences(
    path: Path, *, need_labels: bool, dialect: Dialect = AUTO_DIALECT, inputs: Sequence[str] = ()
) -> tuple[Dataset, Dataset | None]:
    """Read a path that `holds_sequences`. Return its data, and its test part if it has one.

    Data with no labels is refused if ``need_labels`` is set, and otherwise has ``y=None``.
    ``inputs`` names a long table's channels. Whatever is wrong with the data raises `InputError`.
    """
    readers: dict[str | None, Callable[[Path, bool], list[DataPart]]] = {
        "ae": read_uci_vowels,
        "arrays": read_array_file,
        "table": partial(read_long_table, dialect=dialect, inputs=inputs),
        "ts": read_ts,
    }
    files: dict[Path, Part | None] = {path: None}
    notes: list[str] = []
    if path.is_dir():
        files, notes = choose_files(path, dialect, many=not need_labels)
    pieces = []
    for file, part in track(files.items(), f"Reading {path.name}", len(files)):
        for piece in readers[detect_format(file)](file, need_labels):
            if part and piece.part not in (None, part):
                raise InputError(
                    f"{file}: its name says {part!r}, but its own split has {piece.part!r} "
                    "sequences; name this file alone, or remove its split"
                )
            pieces.append(replace(piece, part=part or piece.part))
    return assemble(pieces, notes)
