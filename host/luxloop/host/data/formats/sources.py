"""Which format a file has, and which files of a folder make up its data."""

import re
from itertools import islice
from pathlib import Path, PurePath

from luxloop.host.audio.suffixes import AUDIO_SUFFIXES
from luxloop.host.data.formats import cochleagrams, uci_vowels
from luxloop.host.data.formats.columns import has_sequence_column
from luxloop.host.data.formats.folders import visible_files
from luxloop.host.data.formats.pieces import PART_WORDS, Part
from luxloop.host.data.formats.table import read_table
from luxloop.host.data.wording import abridge
from luxloop.spec.errors import InputError

_FORMATS = {".csv": "csv", ".tsv": "csv", ".ts": "ts", ".npz": "npz", ".mat": "mat"}
FORMAT_LIST = ".csv, .tsv, .ts, .npz, .mat, ae.train or ae.test"


def format_of(path: Path) -> str | None:
    """The format that a file's name promises."""
    return "ae" if uci_vowels.part_named(path) else _FORMATS.get(path.suffix.casefold())


def recognises(path: Path) -> bool:
    """Whether ``path`` is for `read_sequences`, as opposed to audio or a manifest of audio."""
    if not path.is_dir():
        return _holds_sequences(path)
    files = visible_files(path)
    if recordings := sum(_is_audio(file.name) for file in files):
        return sum(map(cochleagrams.has_ti46_name, files)) > recordings
    return any(map(_holds_sequences, files))


def choose_files(folder: Path, *, many: bool) -> tuple[dict[Path, Part | None], list[str]]:
    """The files to read, each with its part, and a note of any data files that are left out.

    Several files that are neither cochleagrams nor a training and a test file may be copies of
    the same data, so they are refused unless ``many`` is set.
    """
    found = [file for file in visible_files(folder) if _holds_sequences(file)]
    if not found:
        raise InputError(f"{folder}: holds no {FORMAT_LIST} file")
    parts = {file: _part_named(file.relative_to(folder)) for file in found}

    def listed(files: list[Path]) -> str:
        return abridge(str(file.relative_to(folder)) for file in files)

    chosen = [file for file in found if cochleagrams.has_ti46_name(file)]
    if not chosen:
        chosen = [file for file in found if parts[file] or not _is_stray_table(file)] or found
        marked = [file for file in chosen if parts[file]]
        is_pair = len(marked) == 2 and parts[marked[0]] != parts[marked[1]]
        chosen = marked if is_pair else chosen
        if len(set(map(format_of, chosen))) > 1 or not (is_pair or many or len(chosen) == 1):
            raise InputError(
                f"{folder}: holds several data files ({listed(chosen)}); name one of them, or a "
                "folder with one 'train' and one 'test' file of the same format, or a folder of "
                "cochleagrams named like s1_u1_d0.mat"
            )
    left_out = sorted(set(found) - set(chosen))
    notes = [f"{folder}: left out {listed(left_out)}"] if left_out else []
    has_split = {parts[file] for file in chosen} == {"train", "test"}
    return {file: parts[file] if has_split else None for file in chosen}, notes


def _part_named(relative: Path) -> Part | None:
    for name in reversed(relative.parts):
        words = map(str.casefold, re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name))
        if parts := [PART_WORDS[word] for word in words if word in PART_WORDS]:
            return parts[-1]
    return None


def _is_audio(name: str) -> bool:
    return PurePath(name).suffix.lower() in AUDIO_SUFFIXES


def _holds_sequences(path: Path) -> bool:
    kind = format_of(path)
    return kind is not None and not (kind == "csv" and _is_manifest(path))


def _is_manifest(path: Path) -> bool:
    column = None
    try:
        table = read_table(path)
        column = table.column("path", "file", "filename")
        if column is None:
            return False
        names = [cells[column] for _, cells in islice(table.rows(), 20)]
    except InputError:
        # Either reader meets the same fault, and reports it.
        return column is not None
    # Features made from recordings may name their source too, but they do so on every frame.
    is_long = has_sequence_column(table) and len(set(names)) < len(names)
    return any(map(_is_audio, names)) and not is_long


def _is_stray_table(path: Path) -> bool:
    try:
        return format_of(path) == "csv" and not has_sequence_column(read_table(path))
    except InputError:
        return True
