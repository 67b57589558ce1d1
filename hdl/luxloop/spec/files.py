"""Where luxloop keeps what it can make again, and how it writes files."""

import json
import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from platformdirs import user_cache_path

from luxloop.spec.errors import InputError


def cache_folder() -> Path:
    """``$LUXLOOP_CACHE``, or the user's cache folder. Everything in it is safe to delete."""
    return Path(os.environ.get("LUXLOOP_CACHE") or user_cache_path("luxloop")).absolute()


def check_writable(path: Path, *, keeping: Iterable[str | Path | None] = ()) -> None:
    """Refuse, before any long work, a file that cannot be written or is one of ``keeping``."""
    try:
        if path.is_dir():
            raise InputError(f"{path}: is a folder; name a file")
        if path.exists() and any(k and Path(k).exists() and path.samefile(k) for k in keeping):
            raise InputError(f"{path}: is an input, and would be overwritten")
        folder = next(parent for parent in path.absolute().parents if parent.exists())
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from error
    if not folder.is_dir() or not os.access(folder, os.W_OK | os.X_OK):
        raise InputError(f"{path}: cannot be written, as {folder} is not a writable folder")


@contextmanager
def write_atomically(path: Path) -> Iterator[BinaryIO]:
    """Open a file that takes the place of ``path`` only once it is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        with partial.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, content: object) -> None:
    with write_atomically(path) as file:
        file.write(json.dumps(content, indent=2).encode() + b"\n")
