"""The folder of the built-in data sets, and their download on first use."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from luxloop.spec.errors import InputError
from luxloop.support.files import cache_folder
from luxloop.support.progress import track

_TIMEOUT_SECONDS = 30


class DownloadError(Exception):
    """A download failed, or its content is not as expected."""


def data_folder() -> Path:
    """Return ``$LUXLOOP_DATA``, or else the folder ``data`` in the cache."""
    return Path(os.environ.get("LUXLOOP_DATA") or cache_folder() / "data").expanduser()


@contextmanager
def folder_errors(path: Path, expected: str) -> Iterator[None]:
    """Turn an `OSError` into an `InputError` that says which files the data folder needs."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"{error.filename or path}: {error.strerror}; LUXLOOP_DATA must name a folder that "
            f"holds {expected}, or one that it can be downloaded to"
        ) from error


@contextmanager
def fetch(url: str, destination: Path, title: str, remedy: str) -> Iterator[Path]:
    """Yield the downloaded file, in a temporary folder beside ``destination``.

    The caller validates it and moves it into place. A `DownloadError`, here or in the caller,
    becomes an `InputError` that ends with ``remedy``: how to install the data by hand.
    """
    destination.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".download-", dir=destination.parent) as scratch:
        try:
            yield _http_get(url, Path(scratch, "download"), title)
        except DownloadError as error:
            raise InputError(
                f"{url}: {error}. Try again, or fetch it by other means and {remedy}"
            ) from error


def _http_get(url: str, path: Path, title: str) -> Path:
    import pooch

    try:
        for _ in track([url], f"Downloading {title}", 1):
            pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS)(url, str(path), None)
    except OSError as error:
        if (response := getattr(error, "response", None)) is not None:
            raise DownloadError(f"the server answered {response.status_code}") from error
        cause = error.strerror or type(error).__name__
        raise DownloadError(f"the download failed ({cause})") from error
    return path
