"""From a file or folder to a data set."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from luxloop.host.data.dataset import Dataset
from luxloop.host.data.formats.cochleagrams import has_ti46_name, read_cochleagram
from luxloop.host.data.formats.containers import load_mat, load_npz
from luxloop.host.data.formats.layouts import read_arrays
from luxloop.host.data.formats.long_csv import read_long_csv
from luxloop.host.data.formats.pieces import Part, Piece, assemble
from luxloop.host.data.formats.sources import FORMAT_LIST, choose_files, format_of
from luxloop.host.data.formats.uci_vowels import read_uci_vowels
from luxloop.host.data.formats.uea import read_ts
from luxloop.spec.errors import InputError
from luxloop.support.progress import track


def read_sequences(path: Path, *, need_labels: bool) -> tuple[Dataset, Dataset | None]:
    """Read a file or folder. The second item is its test part, if it has a split of its own.

    Data with no labels is refused if ``need_labels`` is set, and otherwise has ``y=None``.
    Whatever is wrong with the data raises `InputError`.
    """
    files: dict[Path, Part | None] = {path: None}
    notes: list[str] = []
    if path.is_dir():
        files, notes = choose_files(path, many=not need_labels)
    pieces = []
    for file, part in track(files.items(), f"Reading {path.name}", len(files)):
        for piece in _read_file(file, need_labels):
            if part and piece.part not in (None, part):
                raise InputError(
                    f"{file}: its name says {part!r}, but its own split has {piece.part!r} "
                    "sequences; name this file alone, or remove its split"
                )
            pieces.append(replace(piece, part=part or piece.part))
    return assemble(pieces, notes)


def _read_file(path: Path, need_labels: bool) -> list[Piece]:
    kind = format_of(path)
    if kind is None:
        raise InputError(f"{path}: not a {FORMAT_LIST} file")
    return _READERS[kind](path, need_labels)


def _read_npz(path: Path, need_labels: bool) -> list[Piece]:
    with load_npz(path) as arrays:
        return read_arrays(arrays, need_labels)


def _read_mat(path: Path, need_labels: bool) -> list[Piece]:
    arrays = load_mat(path)
    if has_ti46_name(path) or ("spec" in arrays and "x" not in arrays):
        return read_cochleagram(arrays, need_labels)
    return read_arrays(arrays, need_labels)


_READERS: dict[str, Callable[[Path, bool], list[Piece]]] = {
    "ae": read_uci_vowels,
    "csv": read_long_csv,
    "mat": _read_mat,
    "npz": _read_npz,
    "ts": read_ts,
}
