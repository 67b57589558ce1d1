"""Tables that list recordings: path, label, and optionally speaker and split."""

import os
import re
from dataclasses import replace
from pathlib import Path

from luxloop.host.data.audio.listing import PART_NAMES, TEST, TRAIN, Entry, Listing
from luxloop.host.data.audio.recording_labels import split_by_folder
from luxloop.host.data.formats.roles import KEYWORDS, MANIFEST_ROLES
from luxloop.host.data.labels import require_consistent_spelling
from luxloop.spec.errors import InputError
from luxloop.tables.table import Dialect, Table
from luxloop.tables.text import read_text_table
from luxloop.tables.times import named

# What spreadsheets, R and pandas write in a cell that has no value. "none" may be a label.
_MISSING = frozenset({"", "NA", "N/A", "#N/A", "NaN", "nan", "NULL"})
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f]")


def read_manifest(path: Path, dialect: Dialect, *, need_labels: bool) -> Listing:
    """List the recordings in row order. Relative paths start at the manifest's folder."""
    table = read_text_table(path, dialect, KEYWORDS)
    columns = _find_columns(table, required=("path", "label") if need_labels else ("path",))
    needed = [role for role in columns if role != "speaker"] if need_labels else ["path"]
    entries, absent = [], []
    listed: dict[str, int] = {}
    for number, cells in enumerate(zip(*map(table.text, columns.values()), strict=True)):
        place = table.place(number)
        row = {
            role: cell for role, cell in zip(columns, cells, strict=True) if cell not in _MISSING
        }
        if blank := [role for role in needed if role not in row]:
            raise InputError(f"{place}: no {blank[0]} is given; fill it in, or remove the row")
        for role, text in row.items():
            if _CONTROL_CHARACTER.search(text):
                raise InputError(f"{place}: the {role} {text!r} holds a control character")
        # Not Unicode-normalised, since the file system may store accents decomposed.
        written = str(table.cells[columns["path"]].iloc[number]).strip()
        recording = path.parent / written.replace("\\", "/")
        # Unlike `Path.is_file`, this does not raise for a name that is too long.
        if need_labels and not os.path.isfile(recording):  # noqa: PTH113
            absent.append(f"{place}: there is no file {recording}")
        if (first := listed.setdefault(os.path.realpath(recording), number)) != number:
            raise InputError(f"{place}: {written} is already listed on {table.line(first)}")
        part = PART_NAMES.get(row["split"].casefold()) if "split" in needed else None
        if "split" in needed and part is None:
            raise InputError(
                f"{place}: the split is {row['split']!r}, not train, test or validation"
            )
        entries.append(Entry(recording, row.get("label"), row.get("speaker"), part))
    if absent:
        raise InputError("\n".join(absent))
    speakers = [entry.speaker for entry in entries]
    if need_labels:
        for role, values in (("label", [entry.label for entry in entries]), ("speaker", speakers)):
            require_consistent_spelling(role, values, table.place)
        entries = _resolve_split(path, entries)
    used = ", ".join(table.names[at] for at in columns.values())
    notes = [f"{path}: read as a manifest, with the columns {used}."]
    if "speaker" in columns and None in speakers:
        place = table.place(speakers.index(None))
        notes.append(f"{place}: no speaker is given, so speakers are not used.")
    return Listing(entries, tuple(notes))


def _find_columns(table: Table, required: tuple[str, ...]) -> dict[str, int]:
    """Return the column index of each role that the manifest has."""
    columns = {}
    for role, patterns in MANIFEST_ROLES.items():
        found = table.find(role) or named(table, patterns)
        if len(found) > 1:
            first, second = (table.names[at] for at in found[:2])
            raise InputError(
                f"{table.header_place}: either {first!r} or {second!r} could be the {role}; "
                f"rename the right one to {role!r}"
            )
        if found:
            columns[role] = found[0]
        elif role in required:
            raise InputError(
                f"{table.header_place}: no column is named {role!r}; a manifest of recordings has "
                "the header path,label and may add speaker and split"
            )
    return columns


def _resolve_split(path: Path, entries: list[Entry]) -> list[Entry]:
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
