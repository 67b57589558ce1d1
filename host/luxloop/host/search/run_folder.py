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

from luxloop.host.search.resumable import FolderKind, parse_record
from luxloop.support.files import naming_failure, write_atomically, write_json

Record = dict[str, Any]

_KIND = FolderKind("search", "luxloop-run", version=1)
_HEADER, _LOG, _RESULT = "search.json", "evaluations.jsonl", "result.json"


@dataclass(frozen=True, repr=False)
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

    def __repr__(self) -> str:
        ended = "not ended" if self.result is None else f"error {self.result['error']:.4g}"
        return f"<Run: {self.search.get('method')}, {len(self.evaluations)} evaluations, {ended}>"


def read_run(path: str | os.PathLike[str]) -> Run:
    """Read a run folder, whether its search has ended, was cut short or is going on."""
    folder = Path(path)
    header = _KIND.read_header(folder)
    log, result = folder / _LOG, folder / _RESULT
    return Run(
        header.get("search", {}),
        header.get("provenance", {}),
        [
            parse_record(line, f"{log}, line {number}", "seed", "number", "settings", "loss")
            for number, line in enumerate(_whole_lines(log).splitlines(), start=1)
        ],
        parse_record(result.read_bytes(), result, "error") if result.exists() else None,
    )


def begun_in(path: Path) -> Record:
    """The description of the search in a folder; empty if none was begun there."""
    return _KIND.read_header(path).get("search", {}) if (path / _HEADER).is_file() else {}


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
        with (
            naming_failure(self.path / _LOG),
            (self.path / _LOG).open("a", encoding="utf-8") as log,
        ):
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
def open_run(path: Path, search: Record, *, extensible: bool = False) -> Iterator[RunFolder]:
    """Hold the folder for ``search``: a new one, or one in which that same search was begun.

    If it is ``extensible``, it may have been begun with a smaller budget, and then goes on.
    """
    budget = begun_in(path).get("budget")
    grows = extensible and isinstance(budget, int) and budget < search["budget"]
    with _KIND.hold(path, search | {"budget": budget} if grows else search) as header:
        if grows:
            with naming_failure(path):
                (path / _RESULT).unlink(missing_ok=True)
            header["search"]["budget"] = search["budget"]
            write_json(path / _HEADER, header)
        run = read_run(path)
        if (path / _LOG).exists():
            os.truncate(path / _LOG, len(_whole_lines(path / _LOG)))
        yield RunFolder(path, run)


def _whole_lines(log: Path) -> bytes:
    """The log, less any last line that a kill cut short."""
    content = log.read_bytes() if log.exists() else b""
    return content[: content.rfind(b"\n") + 1]
