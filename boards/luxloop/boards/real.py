"""Old names, for tests that have yet to move to the kinds of board."""

from typing import Any

from luxloop.boards.kind import Request
from luxloop.boards.opening import kind_of
from luxloop.boards.ulx3s.board import digital_driver


def open_transport(name: str) -> Any:
    return kind_of(name).opener(name)()  # type: ignore[attr-defined]


def fabric_driver(transport: Any, name: str, bench: Any, known: None) -> Any:
    return digital_driver(transport, Request(name, bench))
