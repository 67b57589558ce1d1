"""CSV files that list recordings: path, label, and optionally speaker and split."""

import os
import re
from dataclasses import replace
from pathlib import Path

from luxloop.host.data.formats.columns import has_sequence_column
from luxloop.host.data.formats.table import Table, read_table
from luxloop.host.data.labels import meaning
from luxloop.host.data.listing import PART_NAMES, TEST, TRAIN, Entry, Listing
from luxloop.host.data.recording_labels import split_by_folder
from luxloop.spec.errors import InputError

MANIFEST_SUFFIXES = (".csv", ".tsv")

_COLUMN_NAMES = {
    "path": ("path", "file", "filename", "file_name", "file name", "filepath", "file_path"),
    "label": ("label", "class", "category", "word", "digit"),
    "speaker": ("speaker", "speaker_id"),
    "split": ("split", "set", "subset"),
}
# What spreadsheets, R and pandas write in a cell that has no value.
_MISSING = frozenset({"", "NA", "N/A", "#N/A", "NaN", "nan", "NULL"})
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f]")


def is_manifest(path: Path) -> bool:
    """Whether a file is a table with a column of paths, and not one of frames."""
    if path.suffix.lower() not in MANIFEST_SUFFIXES or not path.is_file():
        return False
    if path.stat().st_size == 0:
        return False
    table = read_table(path)
    return table.column(*_COLUMN_NAMES["path"]) is not None and not has_sequence_column(table)


def read_manifest(path: Path, *, need_labels: bool) -> Listing:
    """The recordings in the order of the rows. Relative paths start at the manifest's folder."""
    table = read_table(path)
    columns = _find_columns(table, required=("path", "label") if need_labels else ("path",))
    needed = [role for role in columns if role != "speaker"] if need_labels else ["path"]
    entries = []
    lines: dict[str, int] = {}
    for line, cells in table.rows():
        place = f"{path}, line {line}"
        row = {role: cells[at] for role, at in columns.items() if cells[at] not in _MISSING}
        for role in needed:
            if role not in row:
                raise InputError(f"{place}: no {role} is given; fill it in, or remove the row")
        for role, text in row.items():
            if _CONTROL_CHARACTER.search(text):
                raise InputError(f"{place}: the {role} {text!r} holds a control character")
        recording = _find_recording(place, path.parent, row["path"])
        if (first := lines.setdefault(os.path.realpath(recording), line)) != line:
            raise InputError(f"{place}: {row['path']} is already listed on line {first}")
        part = _part(place, row["split"]) if need_labels and "split" in row else None
        entries.append(Entry(recording, row.get("label"), row.get("speaker"), part))
    if not entries:
        raise InputError(f"{path}: there are no rows below the header")
    if need_labels:
        _require_one_spelling(path, entries, list(lines.values()))
        entries = _settle_split(path, entries)
    used = ", ".join(table.header[at] for at in columns.values())
    notes = [f"{path}: read as a manifest, with the columns {used}."]
    speakers = [entry.speaker for entry in entries]
    if "speaker" in columns and None in speakers:
        line = list(lines.values())[speakers.index(None)]
        notes.append(f"{path}, line {line}: no speaker is given, so speakers are not used.")
    return Listing(entries, tuple(notes))


def _find_columns(table: Table, required: tuple[str, ...]) -> dict[str, int]:
    place = f"{table.path}, line {table.header_line}"
    columns = {}
    for role, names in _COLUMN_NAMES.items():
        found = [at for name in names if (at := table.column(name)) is not None]
        if len(found) > 1 and table.column(role) is None:
            first, second = (table.header[at] for at in found[:2])
            raise InputError(
                f"{place}: either {first!r} or {second!r} could be the {role}; "
                f"rename the right one to {role!r}"
            )
        if found:
            columns[role] = found[0]
        elif role in required:
            raise InputError(
                f"{place}: no column is named {role!r}; a manifest of recordings has the header "
                "path,label and may add speaker and split"
            )
    return columns


def _find_recording(place: str, folder: Path, written: str) -> Path:
    recording = folder / written.replace("\\", "/")
    # Unlike `Path.is_file`, this does not raise for a name that is too long.
    if not os.path.isfile(recording):  # noqa: PTH113
        raise InputError(f"{place}: there is no file {recording}")
    return recording


def _part(place: str, written: str) -> str:
    if written.casefold() not in PART_NAMES:
        raise InputError(f"{place}: the split is {written!r}, not train, test or validation")
    return PART_NAMES[written.casefold()]


def _require_one_spelling(path: Path, entries: list[Entry], lines: list[int]) -> None:
    """Stop at ``Yes`` beside ``yes``, or ``07`` beside ``7.0``, which would be two classes."""
    seen: dict[tuple[str, str | float], tuple[str, int]] = {}
    for entry, line in zip(entries, lines, strict=True):
        for role, text in (("label", entry.label), ("speaker", entry.speaker)):
            if text is None:
                continue
            first, first_line = seen.setdefault((role, meaning(text)), (text, line))
            if first != text:
                raise InputError(
                    f"{path}, line {line}: the {role} {text!r} is {first!r} on line {first_line}; "
                    "spell them alike, or give them names that differ by more"
                )


def _settle_split(path: Path, entries: list[Entry]) -> list[Entry]:
    """Take the split from the column; failing that, from top-level train and test folders."""
    parts = {entry.part for entry in entries}
    if {TRAIN, TEST} <= parts:
        return entries
    if len(parts) > 1:
        absent = TRAIN if TEST in parts else TEST
        raise InputError(f"{path}: the split column has no {absent!r} rows; add some, or remove it")
    if parts != {None}:
        return [replace(entry, part=None) for entry in entries]
    paths = [entry.path for entry in entries]
    found, _ = split_by_folder(path, paths, [file.absolute().parts[:-1] for file in paths])
    return [replace(entry, part=part) for entry, part in zip(entries, found, strict=True)]
