"""The small TOML files that describe instruments."""

import tomllib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from luxloop.spec.errors import InputError

_CLI_OPTIONS = {
    "sample_rate": "--sample-rate",
    "awg_rate": "--sample-rate",
    "dac_limit": "--dac-limit",
}


@contextmanager
def reading_settings(path: Path) -> Iterator[dict[str, Any]]:
    """Yield a TOML file's table. Any `InputError` in the block gets the file's name."""
    try:
        yield tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except ValueError as error:
        raise InputError(f"{path}: not TOML ({error})") from None


def check_names(table: object, known: Collection[str], needed: Collection[str] = ()) -> None:
    """Validate that ``table`` has only ``known`` keys, and all the ``needed`` ones."""
    if not isinstance(table, dict):
        raise InputError(f"must be a table, not {table!r}")
    for name in table:
        if name in _CLI_OPTIONS:
            raise InputError(f"{name} is not set here: give {_CLI_OPTIONS[name]}, or a calibration")
        if name not in known:
            raise InputError(f"there is no setting {name!r}: choose {', '.join(known)}")
    if missing := [name for name in needed if name not in table]:
        raise InputError(f"{missing[0]} is missing")
