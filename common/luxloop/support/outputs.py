"""The files that users name as outputs. One may replace only an older output of its own kind."""

import json
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from luxloop.spec.errors import InputError, LuxloopWarning, WriteError
from luxloop.support.files import check_writable, write_atomically

Sources = Iterable[str | Path | None]


@dataclass(frozen=True)
class OutputKind:
    """A kind of file that luxloop writes.

    Attributes
    ----------
    name : as in "not a model that luxloop wrote".
    recognises : whether a file is of this kind. It may raise anything for one that is not.
    is_data : whether luxloop reads such files from a folder of data.
    """

    name: str
    recognises: Callable[[Path], bool]
    is_data: bool = False

    def holds(self, path: Path) -> bool:
        """Whether ``path`` is a file of this kind."""
        try:
            return path.is_file() and self.recognises(path)
        except Exception:  # parsers raise many kinds of error on a foreign file
            return False

    def may_replace(self, path: Path) -> bool:
        """Whether ``path`` is absent, of this kind, or empty as a new temporary file is."""
        return not path.exists() or self.holds(path) or (path.is_file() and not path.stat().st_size)

    def check(self, path: Path, *, reading: Sources = ()) -> None:
        """Raise `InputError` if ``path`` is unwritable, an input, or a file of another kind.

        ``reading`` are the files and folders that the run reads.
        """
        check_writable(path)
        sources = [Path(source) for source in reading if source and Path(source).exists()]
        if path.exists() and any(self._is_input(path, source) for source in sources):
            raise InputError(f"{path}: is an input, and would be overwritten: choose another name")
        if not self.may_replace(path):
            raise InputError(
                f"{path}: exists, and is not a {self.name} that luxloop wrote: "
                "choose another name, or remove it"
            )

    def writing(self, path: Path) -> AbstractContextManager[BinaryIO]:
        """Check ``path``, and open it with `write_atomically`."""
        self.check(path)
        return write_atomically(path)

    def _is_input(self, path: Path, source: Path) -> bool:
        within = self.is_data and source.resolve() in path.resolve().parents
        return within or path.samefile(source)


class WriteWarning(LuxloopWarning):
    """A file could not be written, but the results are there. A command then exits with 2."""


@contextmanager
def warn_on_write_error() -> Iterator[None]:
    """Turn a failed write into a `WriteWarning`, so that finished results are still returned."""
    try:
        yield
    except (WriteError, InputError) as error:
        warnings.warn(str(error), WriteWarning, stacklevel=1)


def npz_with(*arrays: str) -> Callable[[Path], bool]:
    """Return a predicate for a NumPy archive that holds these arrays."""

    def recognises(path: Path) -> bool:
        with zipfile.ZipFile(path) as archive:
            return {f"{name}.npy" for name in arrays} <= set(archive.namelist())

    return recognises


def json_of_format(name: str) -> Callable[[Path], bool]:
    """Return a predicate for a JSON object whose ``format`` is ``name``."""
    return lambda path: json.loads(path.read_bytes())["format"] == name
