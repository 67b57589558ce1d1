"""The folder in which a search is recorded, and from which it resumes. See `docs/tuning.md`."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from filelock import FileLock, Timeout

from luxloop.host.provenance import provenance
from luxloop.spec.errors import InputError
from luxloop.spec.files import check_writable, write_atomically, write_json

FORMAT = "luxloop-run"
VERSION = 1

Record = dict[str, Any]

_HEADER, _LOG, _RESULT, _LOCK = "search.json", "evaluations.jsonl", "result.json", ".lock"


@dataclass(frozen=True)
class Run:
    """What a run folder holds.

    Attributes
    ----------
    search : everything that decides the search's course.
    provenance : when it began, and with which versions.
    evaluations : a record of each run of the board.
    result : the summary; None until the search has ended.
    """

    search: Record
    provenance: Record
    evaluations: list[Record]
    result: Record | None


def read_run(path: str | os.PathLike[str]) -> Run:
    """Read a run folder, whether its search has ended, was cut short or is going on."""
    folder = Path(path)
    if not (folder / _HEADER).is_file():
        raise InputError(f"{folder}: not a run folder, since it has no {_HEADER}")
    header = _parse((folder / _HEADER).read_bytes(), folder / _HEADER, "format", "version")
    if header["format"] != FORMAT:
        raise InputError(f"{folder}: not a luxloop run folder")
    if header["version"] != VERSION:
        raise InputError(
            f"{folder}: this run has format version {header['version']}, and this luxloop reads "
            f"up to {VERSION}: upgrade luxloop"
        )
    log, result = folder / _LOG, folder / _RESULT
    return Run(
        header.get("search", {}),
        header.get("provenance", {}),
        [
            _parse(line, f"{log}, line {number}", "seed", "number", "settings", "loss")
            for number, line in enumerate(_whole_lines(log).splitlines(), start=1)
        ],
        _parse(result.read_bytes(), result, "error") if result.exists() else None,
    )


class RunFolder:
    """A run folder that this process holds. `open_run` makes one."""

    def __init__(self, path: Path, run: Run) -> None:
        self.path = path
        self.result = run.result
        self._records = {(each["seed"], each["number"]): each for each in run.evaluations}

    @property
    def evaluations(self) -> list[Record]:
        return [self._records[key] for key in sorted(self._records)]

    def find(self, seed: int, number: int) -> Record | None:
        return self._records.get((seed, number))

    def append(self, record: Record) -> None:
        with (self.path / _LOG).open("a", encoding="utf-8") as log:
            log.write(json.dumps(record) + "\n")
        self._records[record["seed"], record["number"]] = record

    def load_arrays(self, name: str) -> dict[str, Any] | None:
        """A checkpoint; None if it is missing or damaged, since it can be computed again."""
        try:
            with np.load(self._checkpoint(name), allow_pickle=False) as archive:
                return dict(archive)
        except (OSError, EOFError, ValueError, BadZipFile):
            return None

    def save_arrays(self, name: str, arrays: Mapping[str, Any]) -> None:
        with write_atomically(self._checkpoint(name)) as file:
            np.savez(file, allow_pickle=False, **arrays)

    def finish(self, result: Record) -> None:
        write_json(self.path / _RESULT, result)
        self.result = result

    def _checkpoint(self, name: str) -> Path:
        return self.path / "checkpoints" / f"{name}.npz"


@contextmanager
def open_run(path: Path, search: Record) -> Iterator[RunFolder]:
    """Hold the folder for ``search``: a new one, or one in which that same search was begun."""
    check_writable(path / _HEADER)
    if not (path / _HEADER).exists() and any(not p.name.startswith(".") for p in path.glob("*")):
        raise InputError(f"{path}: holds other files; a search needs a new or empty folder")
    path.mkdir(parents=True, exist_ok=True)
    try:
        # The system lets go of this lock however the process ends.
        lock = FileLock(path / _LOCK).acquire(timeout=0)
    except Timeout:
        raise InputError(f"{path}: is in use by a search that is still running") from None
    with lock:
        if not (path / _HEADER).exists():
            header = {"format": FORMAT, "version": VERSION, "search": search}
            write_json(path / _HEADER, header | {"provenance": provenance()})
        run = read_run(path)
        if difference := next(_differences(run.search, search, "search"), None):
            raise InputError(f"{path}: holds a different search ({difference}); use another folder")
        if (path / _LOG).exists():
            os.truncate(path / _LOG, len(_whole_lines(path / _LOG)))
        yield RunFolder(path, run)


def _whole_lines(log: Path) -> bytes:
    """The log, less any last line that a kill cut short."""
    content = log.read_bytes() if log.exists() else b""
    return content[: content.rfind(b"\n") + 1]


def _parse(text: bytes, place: object, *keys: str) -> Record:
    try:
        record = json.loads(text)
    except ValueError as error:
        raise InputError(f"{place}: is damaged ({error})") from None
    if not isinstance(record, dict) or not record.keys() >= set(keys):
        raise InputError(f"{place}: is damaged, or not luxloop's: it needs {', '.join(keys)}")
    return record


def _differences(stored: Any, asked: Any, name: str) -> Iterator[str]:
    """Keys that only a later release records are not compared, so that older runs resume."""
    if isinstance(stored, dict) and isinstance(asked, dict):
        for key, value in stored.items():
            yield from _differences(value, asked.get(key), key)
    elif stored != asked and name.endswith("sha256"):
        yield f"other {name.removesuffix('_sha256').replace('_', ' ')}"
    elif stored != asked:
        yield f"{name} was {stored}, and is now {asked}"
