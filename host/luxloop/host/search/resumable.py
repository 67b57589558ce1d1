"""Folders in which long work is recorded, so that the same work, and no other, can resume."""

import json
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from luxloop.spec.errors import InputError, LuxloopWarning
from luxloop.support.files import check_writable, write_json
from luxloop.support.provenance import provenance, versions

# A JSON object.
Record = dict[str, Any]


@dataclass(frozen=True)
class FolderKind:
    """A kind of resumable folder. Its header, ``<work>.json``, describes it under key ``work``."""

    work: str
    format: str
    version: int

    def read_header(self, folder: Path) -> Record:
        """Read the header, and validate its format and version."""
        file = self.header_file(folder)
        if not file.is_file():
            raise InputError(f"{folder}: not a run folder, since it has no {file.name}")
        header = parse_record(file.read_bytes(), file, "format", "version")
        if header["format"] != self.format:
            raise InputError(f"{folder}: not a luxloop run folder")
        if header["version"] != self.version:
            raise InputError(
                f"{folder}: this run has format version {header['version']}, and this luxloop "
                f"reads up to {self.version}: upgrade luxloop"
            )
        return header

    @contextmanager
    def hold(self, folder: Path, description: Record) -> Iterator[Record]:
        """Lock a new folder, or one in which the same work was begun, and yield its header."""
        file, work = self.header_file(folder), self.work
        check_writable(file)
        if not file.exists() and any(not p.name.startswith(".") for p in folder.glob("*")):
            raise InputError(f"{folder}: holds other files; a {work} needs a new or empty folder")
        folder.mkdir(parents=True, exist_ok=True)
        try:
            # The system releases this lock however the process ends.
            lock = FileLock(folder / ".lock").acquire(timeout=0)
        except Timeout:
            raise InputError(f"{folder}: is in use by a {work} that is still running") from None
        with lock:
            if not file.exists():
                about = {"format": self.format, "version": self.version, work: description}
                write_json(file, about | {"provenance": provenance()})
            header = self.read_header(folder)
            if difference := next(_differences(header.get(work, {}), description, work), None):
                raise InputError(
                    f"{folder}: holds a different {work} ({difference}); use another folder"
                )
            made_by = header.get("provenance", {}).get("versions", {}).get("luxloop")
            if made_by != (ours := versions()["luxloop"]):
                message = (
                    f"{folder} was begun by luxloop {made_by}, and this is {ours}: what it holds "
                    "is reported as it was measured then. Use another folder to measure it anew."
                )
                warnings.warn(message, LuxloopWarning, stacklevel=1)
            yield header

    def header_file(self, folder: Path) -> Path:
        return folder / f"{self.work}.json"


def parse_record(text: bytes, place: object, *keys: str) -> Record:
    """Parse a JSON object that must have ``keys``. Errors name ``place``."""
    try:
        record = json.loads(text)
    except ValueError as error:
        raise InputError(f"{place}: is damaged ({error})") from None
    if not isinstance(record, dict) or not record.keys() >= set(keys):
        raise InputError(f"{place}: is damaged, or not luxloop's: it needs {', '.join(keys)}")
    return record


def _differences(stored: object, asked: object, name: str) -> Iterator[str]:
    """Describe each difference. Keys that ``stored`` lacks are ignored, so older runs resume."""
    if isinstance(stored, dict) and isinstance(asked, dict):
        for key, value in stored.items():
            yield from _differences(value, asked.get(key), key)
    elif stored != asked and name.endswith("sha256"):
        yield f"other {name.removesuffix('_sha256').replace('_', ' ')}"
    elif stored != asked:
        yield f"{name} was {stored}, and is now {asked}"
