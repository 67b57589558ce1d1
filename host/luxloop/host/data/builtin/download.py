"""Where data sets lie, and their download on first use."""

import os
from pathlib import Path

from luxloop.support.files import cache_folder
from luxloop.support.progress import track

_TIMEOUT_SECONDS = 30


def data_folder() -> Path:
    return Path(os.environ.get("LUXLOOP_DATA") or cache_folder() / "data").expanduser()


def download(url: str, path: Path, what: str) -> str | None:
    """Fetch ``url`` to ``path``. Returns why that failed, if it did."""
    import pooch

    try:
        for _ in track([url], f"Downloading {what}", 1):
            pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS)(url, str(path), None)
    except OSError as error:
        if (response := getattr(error, "response", None)) is not None:
            return f"the server answered {response.status_code}"
        return f"the download failed ({error.strerror or type(error).__name__})"
    return None
