"""Numbers written as text."""

import math
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from luxloop.spec.errors import InputError

MISSING = frozenset({"", "?", "nan", "na", "n/a", "#n/a", "null", "none"})
_MAY_BE_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")


def parse_numbers(words: Sequence[str], place: Callable[[int], str]) -> list[float]:
    """Finite numbers. ``place`` describes the position of a word, given its index."""
    numbers = list(map(_parse, words))
    if all(map(math.isfinite, numbers)):
        return numbers
    index = next(index for index, number in enumerate(numbers) if not math.isfinite(number))
    raise _not_a_number(words[index], place(index))


def _not_a_number(word: str, place: str) -> InputError:
    """The error for a word that stands where a finite number should."""
    if word.strip().casefold() in MISSING:
        return InputError(
            f"{place}: the value is missing ({word.strip()!r}); fill it in, or remove the frame"
        )
    return InputError(
        f"{place}: {word[:40]!r} is not a finite number; write a plain one, such as -1234.5"
    )


def _parse(word: str) -> float:
    try:
        # Python would take the name "1_2" for twelve.
        return math.nan if "_" in word else float(word)
    except ValueError:
        return math.nan


class DecimalMarks:
    """Reads the numbers of a table, which may use decimal points or decimal commas but not both."""

    def __init__(self, path: Path, delimiter: str):
        self._path = path
        self._delimiter = delimiter
        self._first: dict[str, tuple[int, str]] = {}
        self._proven: set[str] = set()

    def parse(self, cells: Sequence[str], line: int, columns: Sequence[str]) -> list[float]:
        """The numbers in some cells of one line. ``columns`` names the cells."""
        numbers = [_parse(cell.replace(",", ".")) for cell in cells]
        if not all(map(math.isfinite, numbers)):
            index = [math.isfinite(number) for number in numbers].index(False)
            place = f"{self._path}, line {line}, column {columns[index]!r}"
            raise _not_a_number(cells[index], place)
        joined = "".join(cells)
        for mark in ".,":
            if mark not in self._proven and mark in joined:
                marked = [cell for cell in cells if mark in cell]
                self._first.setdefault(mark, (line, marked[0]))
                if not all(map(_MAY_BE_THOUSANDS.fullmatch, marked)):
                    self._proven.add(mark)
        return numbers

    def check(self) -> None:
        """After the last line, refuse the table if a mark could have separated thousands."""
        if len(self._first) > 1:
            (line, cell), (later_line, later_cell) = self._first.values()
            raise InputError(
                f"{self._path}, line {later_line}: {later_cell!r} and {cell!r} on line {line} use "
                "different marks; write all numbers with a decimal point and no thousands separator"
            )
        for mark, (line, cell) in self._first.items():
            # A point can group thousands only where the comma is the decimal mark, and there
            # spreadsheets save with semicolons.
            if mark not in self._proven and (mark == "," or self._delimiter == ";"):
                raise InputError(
                    f"{self._path}, line {line}: {cell!r} could be {cell.replace(mark, '')} or a "
                    "number with three decimals; save with commas between cells, decimal points "
                    "and no thousands separator"
                )
