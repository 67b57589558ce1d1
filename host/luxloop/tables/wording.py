"""Pieces of the messages that readers give."""

from collections.abc import Iterable


def abridge(names: Iterable[object], limit: int = 5) -> str:
    """The first few names, and a count of the rest."""
    listed = [str(name) for name in names]
    rest = f" and {len(listed) - limit} more" if len(listed) > limit else ""
    return ", ".join(listed[:limit]) + rest
