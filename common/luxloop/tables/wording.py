"""Lists of names: their order, and their short form in messages."""

import re
from collections.abc import Iterable


def abridge(names: Iterable[object], limit: int = 5) -> str:
    """Join the first ``limit`` names for a message, with a count of the rest."""
    listed = [str(name) for name in names]
    rest = f" and {len(listed) - limit} more" if len(listed) > limit else ""
    return ", ".join(listed[:limit]) + rest


def natural_order(name: str) -> tuple[list[str | int], str]:
    """A sort key that compares runs of digits as numbers and ignores case."""
    parts = re.split(r"([0-9]+)", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name
