"""Finds the recordings that a user means by a file or a folder."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from luxloop.host.audio.recording import is_recording
from luxloop.host.data.formats.folders import visible_files
from luxloop.host.data.listing import VALIDATION, Entry, Listing
from luxloop.host.data.manifest import MANIFEST_SUFFIXES, is_manifest, read_manifest
from luxloop.host.data.recording_labels import label_by_layout
from luxloop.host.data.wording import abridge
from luxloop.spec.errors import InputError

_PAPERWORK = ("readme", "license", "licence", "copying", "citation")


def list_labelled(source: Path) -> Listing:
    """The recordings to train or test on. The notes account for every one that is left out."""
    if _is_table(source):
        listing = read_manifest(source, need_labels=True)
    else:
        recordings, manifests, others = _sort_files(source)
        if len(manifests) > 1:
            raise InputError(
                f"{source}: holds more than one manifest ({abridge(m.name for m in manifests)}); "
                "name the one to train on, and any other with --test"
            )
        if manifests:
            listing = read_manifest(manifests[0], need_labels=True)
            listed = {os.path.realpath(entry.path) for entry in listing.entries}
            unlisted = [path for path in recordings if os.path.realpath(path) not in listed]
            listing = _noting(listing, source, "left out, as not in the manifest", unlisted)
        else:
            listing = _label(source, recordings, keep_all=False)
            listing = _noting(listing, source, "not read, as not audio", others)
            listing = _noting(
                listing, source, "folders with no recording", _bare(source, recordings)
            )
    unused = [entry.path for entry in listing.entries if entry.part == VALIDATION]
    return _noting(listing, source, "left out, as the validation part", unused)


def list_all(source: Path) -> Listing:
    """Every recording, with labels where they are beyond doubt."""
    if _is_table(source):
        return read_manifest(source, need_labels=False)
    recordings, manifests, others = _sort_files(source)
    listing = Listing([Entry(path) for path in recordings])
    if manifests:
        listed = [read_manifest(manifest, need_labels=False) for manifest in manifests]
        known = {os.path.realpath(entry.path): entry for one in listed for entry in one.entries}
        entries = [
            replace(known.get(os.path.realpath(path), Entry(path)), path=path)
            for path in recordings
        ]
        listing = Listing(entries, tuple(note for one in listed for note in one.notes))
    else:
        # Prediction needs no labels, so a layout that gives none is no fault.
        with suppress(InputError):
            listing = _label(source, recordings, keep_all=True)
    return _noting(listing, source, "not read, as not audio", others)


def _is_table(source: Path) -> bool:
    return source.suffix.lower() in MANIFEST_SUFFIXES and source.is_file()


def _sort_files(source: Path) -> tuple[list[Path], list[Path], list[Path]]:
    """The recordings, the manifests, and the other files that are worth a mention."""
    if not source.is_dir():
        return [source], [], []
    recordings, others = [], []
    for path in visible_files(source):
        if is_recording(path):
            recordings.append(path)
        elif not path.name.casefold().startswith(_PAPERWORK):
            others.append(path)
    manifests = [path for path in others if is_manifest(path)]
    if not recordings and not manifests:
        raise InputError(f"{source}: holds no recordings, and no other data that luxloop reads")
    return recordings, manifests, [path for path in others if path not in manifests]


def _bare(source: Path, recordings: list[Path]) -> list[Path]:
    used = {path.relative_to(source).parts[:1] for path in recordings}
    folders = sorted(path for path in source.glob("[!._]*") if path.is_dir())
    return [folder for folder in folders if (folder.name,) not in used]


def _label(source: Path, recordings: list[Path], *, keep_all: bool) -> Listing:
    if source.is_dir():
        return label_by_layout(source, recordings, keep_all=keep_all)
    try:
        return label_by_layout(source.parent, recordings, keep_all=keep_all)
    except InputError:
        raise InputError(
            f"{source}: is one recording, with no label; give a folder of recordings"
        ) from None


def _noting(listing: Listing, source: Path, fate: str, paths: list[Path]) -> Listing:
    if not paths:
        return listing
    note = f"{source}: {fate}: {abridge(path.name for path in paths)}."
    return replace(listing, notes=(*listing.notes, note))
