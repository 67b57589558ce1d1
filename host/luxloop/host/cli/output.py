"""How commands speak: results on standard output, and everything else on standard error."""

import json
import os
import sys
import warnings
from collections.abc import Iterable, Mapping, Sequence
from io import TextIOWrapper

import click

from luxloop.boards.sharing import release_boards
from luxloop.spec.errors import DataWarning, InputError, LuxloopError, LuxloopWarning
from luxloop.support.outputs import WriteWarning

BAD_INPUT = 2
FAILED = 1
INTERRUPTED = 130
_UNWRITTEN = "luxloop.unwritten"


class Commands(click.Group):
    """Turns the errors that are meant for users into a message and an exit status."""

    def invoke(self, ctx: click.Context) -> None:
        ctx.call_on_close(release_boards)
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, TextIOWrapper):  # users' text may be more than it can encode
                stream.reconfigure(errors="backslashreplace")
        try:
            with warnings.catch_warnings():
                warnings.showwarning = _show
                # Whatever filters the environment sets, the notes must be whole.
                warnings.simplefilter("always", LuxloopWarning)
                super().invoke(ctx)
            if ctx.meta.get(_UNWRITTEN):
                ctx.exit(BAD_INPUT)
        except (LuxloopError, OSError) as error:
            echo(f"Error: {error}", err=True)
            ctx.exit(BAD_INPUT if isinstance(error, InputError | OSError) else FAILED)
        except KeyboardInterrupt as interruption:
            status("Interrupted.", *getattr(interruption, "__notes__", ()))
            ctx.exit(INTERRUPTED)


def note(*lines: str) -> None:
    """Say something that bears on the result: once, and in the JSON too."""
    for line in lines:
        if line not in _notes():
            _notes().append(line)
            status(line)


def echo(text: str = "", *, err: bool = False) -> bool:
    """Print a line. False if its reader has gone, as ``head`` does; later lines then go nowhere."""
    try:
        click.echo(text, err=err)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), (sys.stderr if err else sys.stdout).fileno())
        return False
    return True


def status(*lines: str) -> None:
    """Say what is going on, such as that a file was written."""
    for line in lines:
        echo(line, err=True)


def _notes() -> list[str]:
    notes: list[str] = click.get_current_context().meta.setdefault("luxloop.notes", [])
    return notes


def _show(message: Warning | str, *_: object, **__: object) -> None:
    if isinstance(message, WriteWarning):
        click.get_current_context().meta[_UNWRITTEN] = True
    prefix = {DataWarning: "", WriteWarning: "Error: "}.get(type(message), "Warning: ")  # type: ignore[arg-type]
    note(f"{prefix}{message}")


def print_json(result: Mapping[str, object]) -> None:
    echo(json.dumps({**result, "notes": _notes()}, allow_nan=False))


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Plain columns, never wrapped or cut short, so that they also suit `grep` and `awk`."""
    from rich.cells import cell_len

    lines = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for number, line in enumerate(lines):
        padded = (cell + " " * (w - cell_len(cell)) for cell, w in zip(line, widths, strict=True))
        echo(click.style("  ".join(padded).rstrip(), bold=number == 0))


def printable(text: str) -> str:
    """File names and labels are users' text: they must not steer the terminal."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)
